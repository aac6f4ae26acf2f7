"""Day 6's examples and batches: take a story, and write the request that it would answer."""

import random
import re
from dataclasses import dataclass, replace

import torch

from storylm.instruct.chat import request_ids
from storylm.instruct.lexicon import Lexicon, first_uses, name_lottery
from storylm.instruct.wordings import (
    GROUPS,
    KIND_OF,
    WORD,
    described,
    refusing,
    word_request,
    words_of,
)
from storylm.tokens.tokenizer import END, Tokenizer
from storylm.training.batches import Batch
from storylm.training.recipe import Recipe


@dataclass(frozen=True, kw_only=True)
class Tuning:
    # How much the first use of something that was asked for counts in the loss.
    word_multiplier: float = 20.0  # a word of one token
    name_multiplier: float = 6.0  # each token of anything longer, such as "girl named Zoë"
    refused_multiplier: float = -8.0  # a word that the request refused, so it gets less likely
    # What has been replaced, all through the story, can only be predicted by copying it.
    new_names: float = 0.75  # of the characters get a real name, from one of many languages
    new_words: float = 0.45  # of the requested words are replaced by another of their kind
    whole_stories: float = 0.35  # the others are cut once they have used what was asked for

    def finishing(self) -> "Tuning":
        """For the simple finish. The model can copy by then, so it gets stories that make sense."""
        return replace(self, new_words=0.0, whole_stories=1.0)


# The obvious way to fine-tune, which the lesson tries first.
NAIVE = Tuning(
    word_multiplier=1.0,
    name_multiplier=1.0,
    refused_multiplier=0.0,
    new_names=0.0,
    new_words=0.0,
    whole_stories=1.0,
)

CAST_SIZES = (0, 1, 1, 2, 2)
WORD_COUNTS = (1, 2, 2, 3, 3, 3)
CAST_ALONE = 0.25  # of the requests with a cast ask for nothing else
DESCRIBED = 0.6  # of those say what each character is
DISOBEYING = 0.2  # of the requests with words refuse one of them, and the story stops at it
REFUSING = 0.2  # of the other requests refuse a group of words, if the story has none of them
OPENING = (175, 525)  # a request's words come from a story's first so many characters
AFTERWARDS = 100  # characters that a cut story keeps after the last of them


@dataclass(frozen=True)
class Example:
    request: str
    story: str
    asked: list[str]  # as the story puts them: "kite", "Zoë", "dog named Max"
    whole: bool = True  # or cut short
    refused: str = ""  # the story's last word, if the request refused it


def choose_words(
    lexicon: Lexicon, story: str, cast: list[str], generator: random.Random
) -> list[re.Match[str]]:
    """Where up to three uncommon words are first used. A rarer word is likelier to be chosen."""
    opening = up_to_a_space(story, generator.randint(*OPENING))
    hero = story.find(cast[0]) if cast else 0  # an earlier word would crowd the hero out
    kinds = [lexicon.introduction(name, story)[0] for name in cast]
    uses = [
        use
        for word, use in first_uses(opening).items()
        if word in lexicon.trainable and word not in kinds and use.start() > hero
    ]
    uses.sort(key=lambda use: generator.expovariate((lexicon.counts[use[0]] + 30) ** -0.5))
    uses = uses[: generator.choice(WORD_COUNTS)]
    return generator.sample(uses, len(uses))


def describe_cast(
    lexicon: Lexicon, story: str, cast: list[str], swaps: dict[str, str], generator: random.Random
) -> tuple[str, list[str]]:
    """Words such as "my daughter Mia and her dog Max", and the story's own phrases for them."""
    parts, asked, whose = [], [], "my"
    is_described = generator.random() < DESCRIBED
    for name in cast:
        kind, phrase = lexicon.introduction(name, story) if is_described else ("", name)
        kind, new = KIND_OF.get(kind, kind), swaps[name]
        parts.append(described(new, kind, whose, generator) if kind else new)
        asked.append(phrase.removesuffix(name) + new)
        whose = generator.choice(["our", "my", *3 * [{"girl": "her"}.get(kind, "his")]])
    return " and ".join(parts), asked


def make_example(lexicon: Lexicon, tuning: Tuning, generator: random.Random) -> Example:
    size = generator.choice(CAST_SIZES)
    stories = (lexicon.stories, lexicon.with_heroes, lexicon.with_pairs)[size]
    story = generator.choice(stories or lexicon.stories)
    cast = lexicon.cast(story)[:size]
    is_cast_alone = cast and generator.random() < CAST_ALONE
    uses = [] if is_cast_alone else choose_words(lexicon, story, cast, generator)

    swaps: dict[str, str] = {}

    def swap(old: str, new: str, share: float) -> None:
        is_free = new.lower() not in story.lower() and new not in swaps.values()
        swaps[old] = new if is_free and generator.random() < share else old

    for use in uses:
        swap(use[0], lexicon.alike(use, generator), tuning.new_words)
    words = list(swaps.values())
    names, tickets = name_lottery()  # any for anybody, so "he" or "she" can't go by spelling
    for name in cast:
        swap(name, generator.choices(names, cum_weights=tickets)[0], tuning.new_names)

    who, phrases = describe_cast(lexicon, story, cast, swaps, generator)
    whole, refused = generator.random() < tuning.whole_stories, ""
    if uses and tuning.refused_multiplier and generator.random() < DISOBEYING:
        latest = max(uses, key=re.Match.end)
        story, whole, refused = story[: latest.end()], False, swaps[latest[0]]
        words.remove(refused)
    elif not whole:
        last = max([use.end() for use in uses] + [story.find(n) for n in cast], default=0)
        story = up_to_a_space(story, last + AFTERWARDS)
    story = WORD.sub(lambda use: swaps.get(use[0], use[0]), story)
    request = word_request(who, words, generator)
    if refused:
        request = refusing(request, refused, generator)
    elif generator.random() < REFUSING:
        group = generator.choice(GROUPS)
        if set(group).isdisjoint(words_of(story)):
            unwanted = generator.choice([group[0], generator.choice(group)])
            request = refusing(request, unwanted, generator)
    return Example(request, story, phrases + words, whole, refused)


def up_to_a_space(text: str, length: int) -> str:
    return text[:length] + re.split(r"\s", text[length:], maxsplit=1)[0]


def encode_example(
    example: Example, tokenizer: Tokenizer, tuning: Tuning
) -> tuple[list[int], list[float]]:
    """Its ids, and each one's multiplier in the loss."""
    story = tokenizer.library.encode(example.story)
    multipliers = [1.0] * len(story.ids)
    for phrase in example.asked:
        if use := re.search(rf"\b{re.escape(phrase)}\b", example.story):
            first, last = story.char_to_token(use.start()), story.char_to_token(use.end() - 1)
            assert first is not None and last is not None  # every letter is in some token
            is_word = first == last and phrase.islower()
            for place in range(first, last + 1):
                multipliers[place] = tuning.word_multiplier if is_word else tuning.name_multiplier
    if example.refused:  # only its first token, or the model would unlearn how to spell it
        count = len(tokenizer.encode(f" {example.refused}"))
        multipliers[-count:] = [tuning.refused_multiplier] + [0.0] * (count - 1)
    request = request_ids(tokenizer, example.request)
    ending = [END] if example.whole else []  # a cut story must not teach it to stop early
    return request + story.ids + ending, [0.0] * len(request) + multipliers + [1.0] * len(ending)


def packed_window(
    lexicon: Lexicon, tuning: Tuning, length: int, generator: random.Random
) -> tuple[list[int], list[float]]:
    """Examples end to end, so that no arithmetic is spent on padding."""
    ids: list[int] = []
    multipliers: list[float] = []
    while len(ids) < length:
        example = make_example(lexicon, tuning, generator)
        more_ids, more_multipliers = encode_example(example, lexicon.tokenizer, tuning)
        shared = 1 if ids[-1:] == [END] else 0  # one marker ends a story and opens the next request
        ids += more_ids[shared:]
        multipliers += more_multipliers[shared:]
    return ids[:length], multipliers[:length]


def tuning_batch(
    lexicon: Lexicon, plain: Batch, recipe: Recipe, tuning: Tuning, step: int
) -> Batch:
    """Windows of examples, and then those of `plain`."""
    generator = random.Random(f"examples {recipe.seed} {step}")
    windows = [
        packed_window(lexicon, tuning, recipe.context + 1, generator)
        for _ in range(recipe.batch - len(plain.inputs))
    ]
    ids, multipliers = (torch.tensor(part) for part in zip(*windows, strict=True))
    multipliers = torch.cat([multipliers[:, 1:], torch.ones(plain.targets.shape)])
    return Batch(
        inputs=torch.cat([ids[:, :-1], plain.inputs]),
        targets=torch.cat([ids[:, 1:], plain.targets]),
        multipliers=multipliers / multipliers.mean(),
    )
