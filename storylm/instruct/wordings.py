"""Requests in plain English. Many wordings keep the model from leaning on any one of them."""

import itertools
import random
import re
from collections.abc import Callable, Sequence

from storylm.places import read_toml

Filler = Callable[[random.Random, bool], str]  # gives a word, with a capital or without

TEXTS: dict[str, str] = read_toml("instruct/wordings.toml")
PARTS = {name: [option.strip() for option in text.split("|")] for name, text in TEXTS.items()}
HELD_OUT, NEVER_ASKED = PARTS.pop("held_out"), PARTS.pop("never_asked")[0].split()
ENDINGS = (".", ".", ".", "", "", "", "!", "?", ", please.", ", thanks.", ". Thank you!")
GARBLED_WORDS = 0.35  # of a garbled wording
EXAMPLES = (
    "Tell me a story about José with the words kite and tree",
    "Write a story about Mia. Use the words cake and party.",
    "I want a story with a robot and a pumpkin in it",
)
OWN_WORD = re.compile(r"(?<!{)\b[A-Za-z]+")  # of a wording, and not one of its blanks
WORD = re.compile(r"[^\W\d_]+")  # a run of letters


def words_of(text: str) -> list[str]:
    """Its different words, in lower case and in order."""
    return list(dict.fromkeys(WORD.findall(text.lower())))


def words_in(wordings: Sequence[str]) -> frozenset[str]:
    return frozenset(OWN_WORD.findall(" ".join(wordings).lower()))


WORDING_WORDS = words_in([*itertools.chain(*PARTS.values()), *ENDINGS])


def listed(words: Sequence[str], generator: random.Random) -> str:
    """As people list things: `kite, soup and moon`, `a kite, soup, the moon`, `kite soup`."""
    if (style := generator.random()) < 0.2:
        words = [generator.choice(["a ", "the ", ""]) + word for word in words]
    elif style < 0.25:
        return " ".join(words)
    joint = generator.choice([" and ", " and ", ", and ", ", "])
    return joint.join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def any_wording(hero: bool, words: bool, generator: random.Random) -> str:
    choose = generator.choice
    opening, sentences = [choose(PARTS["asking"]), choose(PARTS["stories"])], []
    if generator.random() < 0.1:
        opening = [choose(PARTS["stories"]).capitalize()]
    parts = ["hero"] if hero else []
    if words:
        parts.append("word")
    for part in parts[:: choose([1, 1, -1])]:
        if generator.random() < 0.6:
            opening.append(choose(PARTS[f"{part}_clauses"]))
        else:
            sentences.append(choose(PARTS[f"{part}_sentences"]))
    place = choose([0, 0, 0, 1, 2])
    if len(sentences) < 2 or generator.random() < 0.6:
        sentences.insert(place, " ".join(opening))
    wording, *rest = sentences
    for sentence in rest:
        joint = choose([". ", ". ", ". ", "! ", "? ", ", ", ", and "])
        wording += joint + (sentence[0].lower() + sentence[1:] if "," in joint else sentence)
    wording += choose(ENDINGS)
    return wording.lower() if generator.random() < 0.15 else wording


def word_request(
    name: str,
    words: Sequence[str],
    generator: random.Random,
    filler: Filler | None = None,
    kind: str = "character",
) -> str:
    """A request for a hero, some words or both. With a `filler`, the wording is garbled.

    People will put things in ways that no wording here does. Garbling teaches the model to find
    the name and the uncommon words wherever they stand.
    """
    wording = any_wording(bool(name), bool(words), generator)
    wording = wording.replace("{words}", listed(["{}"] * len(words), generator))
    wording = wording.replace("{s}", "s" if len(words) > 1 else "")

    def garbled(own: re.Match[str]) -> str:
        if filler is None or generator.random() > GARBLED_WORDS:
            return own[0]
        first = filler(generator, own[0].istitle())
        return first if generator.random() < 0.7 else f"{first} {filler(generator, False)}"

    return OWN_WORD.sub(garbled, wording).format(*words, name=name, kind=kind)


def refusing(request: str, word: str, generator: random.Random) -> str:
    """The request, and then something like ", nothing scary"."""
    joint, refusal = generator.choice([", ", ", ", " ", ". "]), generator.choice(PARTS["refusals"])
    refusal = refusal.capitalize() if joint == ". " else refusal
    return f"{request.rstrip('.!?')}{joint}{refusal} {word}{generator.choice(ENDINGS)}"


def held_out_request(name: str, words: Sequence[str], generator: random.Random) -> str:
    return generator.choice(HELD_OUT).format(name=name or "someone", words=listed(words, generator))
