"""Practice stories: made from templates, for when the real ones are out of reach.

A name, a pronoun and an object carry through each story, so attention has something to learn.
They are far easier than real stories, and their scores compare with nothing else.
"""

import random
import re
from collections.abc import Iterator, Sequence

from storylm.corpus import practice_words as words

STORIES = 8_000

# A plot is a list of beats, and each beat is told in one of several ways.
OPENING = [
    (
        "Once upon a time, there was a {manner} {child} named {name}.",
        "Once upon a time, a {manner} {child} named {name} lived near the {home}.",
        "There was once a {manner} {child} called {name}.",
        "In the town of {town} lived a {manner} {child} named {name}.",
    ),
    (
        "{He} had a {look} {thing}, and {he} loved it very much.",
        "{name} had a {look} {thing} from the {job} in {town}.",
        "{He} liked to {game} with {his} {look} {thing}.",
        "{His} best toy was a {look} {thing}.",
    ),
    (
        "\nOne {weather} {time}, {name} {went} to the {place}.",
        "\nOne day, {he} took the {thing} to the {place}.",
        "\nThe {time} was {weather}, so {name} {went} {how} to the {place}.",
    ),
]
LOST = [
    (
        "{He} stopped to {game}. When {he} looked again, the {thing} was gone!",
        "A big wind came and blew the {thing} away.",
        "{He} sat down to eat some {food}, and {he} lost {his} {thing}.",
    ),
    ("{name} was very {sad}.", "{He} felt {sad} and began to cry.", '"Oh no!" said {name}.'),
    (
        '\nA {manner2} {animal} came by. "Why are you {sad}?" it asked {how2}.',
        '\nThen {he} saw a {manner2} {animal}. "Can I help you?" asked the {animal}.',
    ),
    ('"I lost my {thing}," said {name}.', '"My {look} {thing} is gone," {he} said.'),
    (
        "They looked behind the {spot}, but it was not there. It was under the {spot2}!",
        "The {animal} {went2} to the {spot} and found the {thing}.",
    ),
    ('\n"Thank you!" said {name}. {He} gave the {animal} some {food}.', "\n{name} hugged it."),
]
SHARED = [
    (
        "There {he} met a {child2} named {friend}.",
        "{His} friend {friend} was there, a {manner2} {child2} from {town2}.",
    ),
    (
        "{friend} was {sad} because {he2} had no toys.",
        "{friend} had a {look2} {thing2}, but it was broken. {He2} felt {sad}.",
    ),
    (
        '\n"Can I play with your {thing}?" asked {friend}.',
        '\n"I like your {look} {thing}, {name}," said {friend} {how2}.',
    ),
    (
        '{name} thought about it. "Yes, we can share," {he} said.',
        'At first {name} said, "No, it is mine!" Then {he} felt sorry.',
    ),
    (
        "{name} gave the {thing} to {friend}, and {he2} smiled.",
        "{name} and {friend} played with the {thing} all day.",
    ),
    ("\nThe two friends were {glad2}. They ate {food} by the {spot}.", "\nThey were {glad2}."),
]
STUCK = [
    (
        "Two {animal}s were stuck behind the {spot}. They were {sad}.",
        "{He} heard a noise. Three {animal}s were high up on the {spot}.",
    ),
    ('\n"Please help us!" cried the {animal}s.', '\n"We are {sad}," said the {animal}s.'),
    (
        "{name} {went2} to find the {job2}, who had a {look2} {thing2}.",
        '"I have an idea," said {name}. {He} found a {look2} {thing2} near the {spot2}.',
    ),
    (
        "With the {thing2}, {he} helped them {how2}, one by one.",
        "The {thing2} was just right. Soon the {animal}s were free.",
    ),
    ('\n"You are so {manner2}, {name}!" they said.', "\nThe {animal}s wanted to {game2}."),
]
ENDING = [
    (
        "{name} was {glad}.",
        "{name} went home to {town} with {his} {thing}.",
        "That night, {he} told {his} mom about the {place}.",
    ),
    (
        "From that day on, {he} always took good care of {his} {thing}.",
        "{He} learned that it is good to help a friend.",
        "It was the best day that {name} ever had.",
        "The end.",
    ),
]
SLOTS = {
    "manner": words.MANNERS,
    "look": words.LOOKS,
    "thing": words.THINGS,
    "animal": words.ANIMALS,
    "food": words.FOODS,
    "place": words.PLACES,
    "home": words.PLACES,
    "spot": words.HIDING_PLACES,
    "sad": words.SAD,
    "glad": words.GLAD,
    "game": words.GAMES,
    "went": words.WENT,
    "how": words.HOW,
    "weather": words.WEATHER,
    "time": words.TIMES,
    "job": words.JOBS,
}


def tell_story(chance: random.Random) -> str:
    # Only random() and multiplication: Python promises that their results never change.
    def any_of(options: Sequence[str]) -> str:
        return options[int(chance.random() * len(options))]

    def usual(options: Sequence[str]) -> str:
        """Favour the start of a list, as real text favours its common words."""
        return options[int(chance.random() * chance.random() * len(options))]

    cast: dict[str, str] = {}
    for suffix, role in (("", "name"), ("2", "friend")):
        child, he, his, names = ("boy", "he", "his", words.BOYS)
        if chance.random() < 0.5:
            child, he, his, names = ("girl", "she", "her", words.GIRLS)
        cast[role] = usual([name for name in names if name != cast.get("name")])
        details = {"child": child, "he": he, "his": his, "He": he.title(), "His": his.title()}
        details["town"] = any_of(words.TOWN_STARTS) + any_of(words.TOWN_ENDS)
        for slot, options in SLOTS.items():
            details[slot] = usual([word for word in options if word != cast.get(slot)])
        cast |= {slot + suffix: word for slot, word in details.items()}
    plot = OPENING + (LOST, SHARED, STUCK)[int(chance.random() * 3)] + ENDING
    story = " ".join(map(any_of, plot)).format(**cast).replace(" \n", "\n")
    return re.sub(r"\b([Aa]) (?=[aeiou]|honest)", r"\1n ", story)


def practice_stories(count: int = STORIES) -> Iterator[str]:
    chance = random.Random(1)
    return (tell_story(chance) for _ in range(count))
