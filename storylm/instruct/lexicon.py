"""The words and names that requests are made of, found by counting. Some are held out."""

import copy
import functools
import itertools
import random
import re
import zlib
from collections import Counter, defaultdict
from collections.abc import Sequence

from storylm.instruct.wordings import HELD_OUT, KIND_OF, WORD, WORDING_WORDS, words_in, words_of
from storylm.places import read_toml
from storylm.tokens.tokenizer import Tokenizer

COMMONEST = 0.2  # nobody needs to ask for a word that is in more of the stories than this
HELD_OUT_ONE_IN = 10
HERO_WITHIN, COMPANION_WITHIN = 100, 400  # characters
FEWEST_IN_A_FRAME = 8
NOUN_SHARE = 0.15  # of its uses, a word that names a thing follows "the"
PIECE = re.compile(rf"{WORD.pattern}|\S")  # a word, or a mark
INTRODUCTION = re.compile(rf"({WORD.pattern}),? (?:named|called) ({WORD.pattern})")
GIVEN_NAMES: dict[str, str] = {  # each is for a "girl", a "boy" or "either"
    name: sex
    for sex, names in read_toml("instruct/given_names.toml").items()
    for name in names.split()
}
RESERVED = WORDING_WORDS | words_in(HELD_OUT)  # never asked for in training


def is_held_out(word: str) -> bool:
    """Stories may hold such a word, but no training request asks for it."""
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
        self.tokenizer, self.counted = tokenizer, len(stories)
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
        introduced = [pair for story in stories for pair in INTRODUCTION.findall(story)]
        self.names = {
            name for _, name in introduced if as_spelled[name] > 4 * as_spelled[name.lower()]
        }
        self.draw_on(stories)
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
        self.kinds = {kind for kind, _ in introduced if kind in self.nouns}
        self.kinds |= {"friend", "dog", "cat", *KIND_OF}  # those nouns leave out common words
        self.frames = {frame: list(words) for frame, words in frames.items()}

    def draw_on(self, stories: Sequence[str]) -> None:
        self.stories = stories
        self.with_heroes = list(filter(self.cast, stories))
        self.with_pairs = [story for story in self.with_heroes if len(self.cast(story)) == 2]

    def drawing_on(self, stories: Sequence[str]) -> "Lexicon":
        """The same words and names, for examples that are made from only these stories."""
        fewer = copy.copy(self)
        fewer.draw_on(stories)
        return fewer

    def share(self, word: str) -> float:
        """The share of the stories that hold this word."""
        return self.counts[word.lower()] / self.counted

    def cast(self, story: str) -> list[str]:
        """Its first two names, if they come early and after a space, spelled as in a request."""
        start = story[:COMPANION_WITHIN].rpartition(" ")[0]
        names = dict.fromkeys(word for word in WORD.findall(start) if word in self.names)
        uses = first_uses(start)
        cast = list(itertools.takewhile(uses.__contains__, names))[:2]
        return cast if cast and uses[cast[0]].end() < HERO_WITHIN else []

    def introduction(self, name: str, story: str) -> tuple[str, str]:
        """What a character is, and the words that say so: "dog", and "dog named Max"."""
        found = re.search(rf"(\w+),? (?:named |called )?{name}\b", story)
        return (found[1], found[0]) if found and found[1] in self.kinds else ("", name)

    def alike(self, use: re.Match[str], generator: random.Random) -> str:
        """Any word that has stood between the same neighbours. Rare ones are as likely as any."""
        story = use.string
        before = PIECE.findall(story[: use.start()][-30:])[-1:]
        after = PIECE.findall(story[use.end() :][:30])[:1]
        words = self.frames.get(("".join(before), "".join(after)), [])
        word = generator.choice(words) if len(words) >= FEWEST_IN_A_FRAME else use[0]
        return word if (word in self.nouns) == (use[0] in self.nouns) else use[0]


def first_uses(text: str) -> dict[str, re.Match[str]]:
    """Where each word first stands, if that is after a space."""
    uses: dict[str, re.Match[str]] = {}
    for use in WORD.finditer(text):
        uses.setdefault(use[0].lower(), use)
    return {use[0]: use for use in uses.values() if text[use.start() - 1 : use.start()] == " "}
