"""The words and names that requests are made of, found by counting. Some are held out."""

import copy
import functools
import itertools
import random
import re
import zlib
from collections import Counter, defaultdict
from collections.abc import Sequence

from storylm.instruct.wordings import HELD_OUT, WORD, WORDING_WORDS, words_in, words_of
from storylm.places import read_toml
from storylm.tokens.tokenizer import Tokenizer

COMMONEST = 0.2  # nobody needs to ask for a word that is in more of the stories than this
HELD_OUT_ONE_IN = 10
DECOYS = 0.3  # of the words that garble a wording are as uncommon as those that are asked for
HERO_WITHIN = 100  # characters
FEWEST_IN_A_FRAME = 8
NOUN_SHARE = 0.15  # of its uses, a word that names a thing follows "the"
PIECE = re.compile(rf"{WORD.pattern}|\S")  # a word, or a mark
INTRODUCTION = re.compile(rf"\b(?:named|called) ({WORD.pattern})")
GIVEN_NAMES = dict.fromkeys(" ".join(read_toml("instruct/given_names.toml").values()).split())
RESERVED = WORDING_WORDS | words_in(HELD_OUT)  # never asked for in training


def is_held_out(word: str) -> bool:
    """Stories may hold such a word, but no training request does."""
    return zlib.crc32(word.encode()) % HELD_OUT_ONE_IN == 0


@functools.cache
def name_lottery() -> tuple[list[str], list[float]]:
    """The training names, and cumulative weights that favour rare letters such as "ë"."""
    names = [name for name in GIVEN_NAMES if not is_held_out(name)]
    letters = Counter("".join(names))
    tickets = ((min(letters[letter] for letter in name) + 5) ** -0.7 for name in names)
    return names, list(itertools.accumulate(tickets))


class Lexicon:
    def __init__(self, stories: Sequence[str], tokenizer: Tokenizer) -> None:
        self.stories, self.tokenizer, self.counted = stories, tokenizer, len(stories)
        self.counts = Counter(word for story in stories for word in words_of(story))  # of stories
        pieces = [PIECE.findall(story) for story in stories]
        as_spelled = Counter(piece for story in pieces for piece in set(story))
        self.askable = {
            word
            for word, count in self.counts.items()
            if len(word) > 2 and word not in RESERVED
            if count < COMMONEST * len(stories) and 2 * as_spelled[word] > count  # so not a name
        }
        self.trainable = {word for word in self.askable if not is_held_out(word)}
        introduced = {name for story in stories for name in INTRODUCTION.findall(story)}
        self.names = {
            name for name in introduced if as_spelled[name] > 4 * as_spelled[name.lower()]
        }
        self.with_heroes = list(filter(self.hero, stories))
        self.unseen_names = [
            name for name in filter(is_held_out, GIVEN_NAMES) if not self.share(name)
        ]

        # Words that stand between the same two neighbours, as in "a ... girl", are of one kind.
        frames: dict[tuple[str, str], dict[str, None]] = defaultdict(dict)
        befores: dict[str, Counter[str]] = defaultdict(Counter)
        for story in pieces:
            for before, word, after in zip(story, story[1:], story[2:], strict=False):
                if word in self.trainable:
                    frames[before, after][word] = None
                    befores[word][before] += 1
        self.nouns = {
            word for word, seen in befores.items() if seen["the"] > NOUN_SHARE * seen.total()
        }
        self.frames = {frame: list(words) for frame, words in frames.items()}
        self.known = [word for word, _ in self.counts.most_common()]
        common = {word for word in self.known if self.share(word) >= COMMONEST}
        common -= words_in(HELD_OUT) | {name.lower() for name in self.names}
        self.fillers = sorted(common | WORDING_WORDS)
        self.decoys = [word for word in self.known if word in self.trainable][:3000]
        spellings = (tokenizer.encode(f" {word}") for word in self.askable - self.trainable)
        self.held_out_tokens = {ids[0] for ids in spellings if len(ids) == 1}

    def drawing_on(self, stories: Sequence[str]) -> "Lexicon":
        """The same words and names, for examples that are made from only these stories."""
        fewer = copy.copy(self)
        fewer.stories, fewer.with_heroes = stories, list(filter(self.hero, stories))
        return fewer

    def share(self, word: str) -> float:
        """The share of the stories that hold this word."""
        return self.counts[word.lower()] / self.counted

    def hero(self, story: str) -> str:
        """Its first name, if that comes early and after a space, spelled as in a request."""
        start = story[:HERO_WITHIN].rpartition(" ")[0]
        name = next((word for word in WORD.findall(start) if word in self.names), "")
        return name if name in first_uses(start) else ""

    def kind(self, name: str, story: str) -> str:
        """What the hero is: "girl", in "a little girl named Zoë"."""
        found = re.search(rf"(\w+) named {name}\b", story)
        return found[1] if found and not is_held_out(found[1]) else "character"

    def alike(self, use: re.Match[str], generator: random.Random) -> str:
        """Any word that has stood between the same neighbours. Rare ones are as likely as any."""
        story = use.string
        before = PIECE.findall(story[: use.start()][-30:])[-1:]
        after = PIECE.findall(story[use.end() :][:30])[:1]
        words = self.frames.get(("".join(before), "".join(after)), [])
        word = generator.choice(words) if len(words) >= FEWEST_IN_A_FRAME else use[0]
        return word if (word in self.nouns) == (use[0] in self.nouns) else use[0]

    def filler(self, generator: random.Random, capital: bool) -> str:
        """A word that asks for nothing. At a sentence's start, it may even look like a name."""
        word = generator.choice(self.decoys if generator.random() < DECOYS else self.fillers)
        if capital and generator.random() < 0.25:
            word = self.made_up(generator)
        return word.capitalize() if capital else word

    def made_up(self, generator: random.Random) -> str:
        """The start of one word and the end of another."""
        while True:
            start, end = generator.choices(self.known, k=2)
            word = start[: generator.randint(2, 4)] + end[-generator.randint(2, 4) :]
            is_new = not (self.share(word) or word in RESERVED or word.title() in GIVEN_NAMES)
            if is_new and self.held_out_tokens.isdisjoint(self.tokenizer.encode(f" {word}")):
                return word


def first_uses(text: str) -> dict[str, re.Match[str]]:
    """Where each word first stands, if that is after a space."""
    uses: dict[str, re.Match[str]] = {}
    for use in WORD.finditer(text):
        uses.setdefault(use[0].lower(), use)
    return {use[0]: use for use in uses.values() if text[use.start() - 1 : use.start()] == " "}
