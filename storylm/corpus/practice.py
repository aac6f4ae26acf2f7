"""Practice stories: made from templates, for when the real ones are out of reach.

A name, a pronoun and an object carry through each story, so attention has something to learn.
They are far easier than real stories, and their scores compare with nothing else.
"""

import random
import re
from collections.abc import Iterator, Sequence

from storylm.places import read_toml

STORIES = 8_000
PARTS = read_toml("corpus/practice.toml")
WORDS = {name: text.split() for name, text in (PARTS["words"] | PARTS["slots"]).items()}


def tell_story(chance: random.Random) -> str:
    # Only random() and multiplication: Python promises that their results never change.
    def any_of(options: Sequence[str]) -> str:
        return options[int(chance.random() * len(options))]

    def usual(options: Sequence[str]) -> str:
        """Favour the start of a list, as real text favours its common words."""
        return options[int(chance.random() * chance.random() * len(options))]

    cast: dict[str, str] = {}
    for suffix, role in (("", "name"), ("2", "friend")):
        child, he, his = ("girl", "she", "her") if chance.random() < 0.5 else ("boy", "he", "his")
        cast[role] = usual([name for name in WORDS[child] if name != cast.get("name")])
        details = {"child": child, "he": he, "his": his, "He": he.title(), "His": his.title()}
        details["town"] = any_of(WORDS["town_start"]) + any_of(WORDS["town_end"])
        for slot in PARTS["slots"]:
            details[slot] = usual([word for word in WORDS[slot] if word != cast.get(slot)])
        cast |= {slot + suffix: word for slot, word in details.items()}
    beats = PARTS["beats"]
    plot = beats["opening"] + beats[any_of(("lost", "shared", "stuck"))] + beats["ending"]
    story = " ".join(map(any_of, plot)).format(**cast).replace(" \n", "\n")
    return re.sub(r"\b([Aa]) (?=[aeiou]|honest)", r"\1n ", story)


def practice_stories(count: int = STORIES) -> Iterator[str]:
    chance = random.Random(1)
    return (tell_story(chance) for _ in range(count))
