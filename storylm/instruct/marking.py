"""Marking a draft against its request: what it lacks, and what it gets wrong."""

import re
from collections import Counter
from collections.abc import Iterable

from storylm.instruct.asked import LISTS, WHOLE_WORD, Asked
from storylm.instruct.lexicon import GIVEN_NAMES, INTRODUCTION
from storylm.instruct.wordings import KIND_OF, RELATIONS, words_of

# What a draft loses, in the reward's rating points.
MISSING_WORD, MISSING_NAME, WRONG_ROLE, REFUSED_WORD = 2.0, 4.0, 4.0, 100.0
MISSING_HINT = 1.5  # more, for any word beyond the usual wording that is not there exactly
SLIP, FREE_USES = 0.5, 2  # of a requested word: each further use is a slip
PRONOUNS = {"he": "boy", "his": "boy", "she": "girl", "her": "girl"}
OTHER_SEX = {"boy": "[Ss]he|[Hh]er", "girl": "[Hh]e|[Hh]is"}


def first_found(ways: Iterable[str], text: str) -> str:
    return next((found[1] for way in ways if (found := re.search(way, text))), "")


def role_of(name: str, text: str) -> str:
    """What a text first says that somebody is: "dog" in "her dog Max", "boy" in "Noah, my son"."""
    name, relation = re.escape(name), "|".join(KIND_OF)
    comma = rf",(?! {name} and an? )"  # in "a dragon, Mia and a castle", it only parts a list
    ways = (
        rf"\b({relation})(?:{comma}|['’]s name is| is called| is named) {name}\b",
        rf"\b({relation})s,? (?:[A-Z]\w+,? (?:and )?)*{name}\b",
        rf"\b{name},? (?:my|our|the|who is a|is a|is my) (?:\w+ )?({relation})\b(?!['’]s)",
        rf"\b{name} the (\w+)",
        rf"(\w+),? (?:named|called) {name}\b",
        rf"\b(?i:a|my|our|his|her) (?:\w+ ){{0,3}}?(\w+)(?:{comma})? {name}\b",
    )
    kind = first_found(ways, text)
    return KIND_OF.get(kind, kind)


def roles_in(asked: Asked) -> dict[str, str]:
    """What the request says that its characters are, such as a boy or a dog."""
    introduced = {kind for kind, _ in INTRODUCTION.findall(asked.text)} - LISTS["wording"]
    kinds, roles = {*RELATIONS, *introduced, *filter(str.islower, asked.wanted)}, {}
    for name in asked.names:
        pronoun = first_found([rf"\b{re.escape(name)}(?:,|\.| and) (\w+)"], asked.text).lower()
        if (role := role_of(name, asked.text)) in kinds:
            roles[name] = role
        elif pronoun in PRONOUNS:
            roles[name] = PRONOUNS[pronoun]
    return roles


def usual_sexes(asked: Asked) -> dict[str, str]:
    """Of the names that are a girl's or a boy's. A word for the other sex makes that unsure."""
    sexes = KIND_OF | PRONOUNS
    said = {sexes.get(word, sexes.get(word.removesuffix("s"))) for word in words_of(asked.text)}
    usual = {name: GIVEN_NAMES.get(name, "") for name in asked.names}
    return {n: sex for n, sex in usual.items() if sex in RELATIONS and said <= {sex, None}}


def wrong_roles(asked: Asked, story: str) -> int:
    """Where the request does not say, Amelia may be a girl or a cat, but not a boy."""
    roles, usual, count = roles_in(asked), usual_sexes(asked), 0
    for name in asked.names:
        role = role_of(name, story)
        if name in roles:
            count += role != roles[name]
        else:
            count += {role, usual.get(name)} == set(RELATIONS)
    return count


def unused_hints(asked: Asked, story: str) -> list[str]:
    """The request's words, beyond the usual wording, that are not in the story exactly."""
    passed_over = LISTS["wording"].union(words_of(story), asked.unwanted(asked.text))
    words = dict.fromkeys(WHOLE_WORD.findall(asked.text.lower()))
    return [word for word in words if len(word) > 2 and word.isalpha() and word not in passed_over]


def slips(asked: Asked, story: str) -> int:
    """Count the habits that tuning brings, and that the reward model does not notice."""
    words = WHOLE_WORD.findall(story)
    uses = Counter(map(asked.wanted_as, words))
    count = sum(max(0, uses[word] - FREE_USES) for word in asked.wanted if word.islower())
    for name in asked.names:
        alone = rf"\b{re.escape(name)}\b[^A-Z.!?\n]*"  # up to another name, or the sentence's end
        count += 2 * len(re.findall(rf"{alone}{re.escape(name)}\b", story))  # "Mia and Mia"
        count += 2 * max(0, len(re.findall(rf"named {re.escape(name)}\b", story)) - 1)
        spellings = re.findall(rf"\b{re.escape(name)}\w+", story)  # "Ameliah"
        count += 8 * sum(spelling not in asked.names for spelling in spellings)
        if name.lower() not in asked.wanted:  # "theo". It costs less, since "will" is a word
            count += 2 * words.count(name.lower())
        if wrong := OTHER_SEX.get(role_of(name, story)):
            count += len(re.findall(rf"{alone}(?:\. )?\b(?:{wrong})\b", story))
    return count


def faults(asked: Asked, story: str) -> float:
    """How far a story is from its request. It is 0 if the story follows all of it."""
    cost = sum(MISSING_WORD if one.islower() else MISSING_NAME for one in asked.missing(story))
    cost += MISSING_HINT * len(unused_hints(asked, story)) + WRONG_ROLE * wrong_roles(asked, story)
    return cost + SLIP * slips(asked, story) + REFUSED_WORD * len(asked.unwanted(story))
