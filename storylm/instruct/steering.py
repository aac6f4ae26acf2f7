"""Steering each of `ask`'s drafts towards what the request wants, and the draft still lacks.

Choosing can't find a word that no draft has. And a model that keeps reading a word in its request
keeps using it, until the story is about nothing else.
"""

import dataclasses
import functools
import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from storylm.fast.decoder import fastest_predictor
from storylm.instruct.asked import ANY_STORY, LISTS, Asked
from storylm.instruct.chat import request_ids
from storylm.instruct.marking import roles_in, unused_hints, usual_sexes
from storylm.instruct.wordings import words_of
from storylm.runs.loading import Trained
from storylm.sampling.choosing import Logits
from storylm.sampling.generation import Predictor, Texts, generate
from storylm.sampling.settings import Sampler
from storylm.sampling.stories import Story, spell_stories
from storylm.tokens.tokenizer import Tokenizer

BONUS = 0.03  # on a missing word's logit, for each token that the story has gone without it
SPELLING = 10.0  # on the logits that spell a word of several tokens rightly
COOLING = 2 / 3  # of the temperature


def request_for_the_rest(asked: Asked, story: str) -> str:
    """A plain request for the same characters, and for only the words that the story lacks."""
    missing = asked.missing(story)
    roles = {n: sex for n, sex in usual_sexes(asked).items() if n in missing} | roles_in(asked)
    cast = " and ".join(f"a {roles[n]} named {n}" if n in roles else n for n in asked.names)
    unused = dict.fromkeys(missing + unused_hints(asked, story))
    words = " and ".join(word for word in unused if word.islower() and word not in words_of(cast))
    return ANY_STORY + (cast and f" about {cast}") + (words and f" with {words}")


@functools.lru_cache(maxsize=1)
def run_ons(tokenizer: Tokenizer) -> NDArray[np.bool_]:
    """Which tokens would make the last word longer."""
    return np.array([bool(re.match(rb"[\w\x80-\xe1-]", one)) for one in tokenizer.token_bytes])


class Wanted:
    """One requested word or name in one draft, and how it moves the logits."""

    def __init__(self, word: str, is_missing: bool, tokenizer: Tokenizer) -> None:
        self.ids, self.is_missing = tokenizer.encode(f" {word}"), is_missing
        self.run_ons = run_ons(tokenizer)
        self.must_end = len(self.ids) > 1 or not word.islower()  # "jump" may still become "jumped"
        # The first token of " m", "er", "ma", "id" fits anywhere, as in "I will mermaid you".
        # So a rare word is taken for a thing, and is only helped after a word such as "a".
        is_thing = word.islower() and len(self.ids) > 1 and not word.endswith(("ed", "ing", "ly"))
        self.articles = [tokenizer.encode(f" {one}") for one in LISTS["articles"] if is_thing]
        # The model would never go on "a boy named The", so "Theo" needs more help there.
        self.naming = [] if word.islower() else tokenizer.encode(" named")

    def steer(self, logits: Logits, text: list[int], bonus: float) -> None:
        ids = self.ids
        begun = max((n for n in range(1, len(ids) + 1) if text[-n:] == ids[:n]), default=0)
        bonus *= self.is_missing
        if begun == len(ids):
            self.is_missing = False
            logits[self.run_ons] -= SPELLING * self.must_end  # or "Noah" may become "Noaha"
        elif self.is_missing and [text[-1 - begun]] == self.naming:
            logits[ids[begun]] += SPELLING
        elif not self.articles:
            logits[ids[begun]] += bonus * (1 + begun)
        elif [text[-1 - begun]] in self.articles:
            logits[ids[begun]] += SPELLING if begun else 2 * bonus  # it has fewer chances


class Steered(Predictor):
    """The bonus starts at nothing, so that a word first gets the chance of a place that fits."""

    def __init__(self, trained: Trained, asked: Asked, drafts: Sequence[Story]) -> None:
        super().__init__(trained.model)
        self.predict, tokenizer = fastest_predictor(trained.model), trained.tokenizer
        self.lengths = [len(draft.ids) for draft in drafts]
        self.wanted = [
            [Wanted(word, word in missing, tokenizer) for word in asked.wanted]
            for missing in (asked.missing(draft.text) for draft in drafts)
        ]

    def __call__(self, texts: Texts) -> Logits:
        logits = self.predict(texts).copy()
        for row, (number, text) in zip(logits, texts.items(), strict=True):
            for word in self.wanted[number]:
                word.steer(row, text, BONUS * self.lengths[number])
            self.lengths[number] += 1
        return logits


def cooled_for(asked: Asked, sampler: Sampler) -> Sampler:
    """Requested words lead the model where it slips more. They also keep its stories apart.

    So a lower temperature pays with them. With only characters, it makes the stories alike.
    """
    if set(asked.wanted) <= {*asked.names, *roles_in(asked).values()}:
        return sampler
    return dataclasses.replace(sampler, temperature=COOLING * sampler.temperature)


def write_steered(
    trained: Trained, asked: Asked, drafts: Sequence[Story], sampler: Sampler
) -> list[Story]:
    """What comes next in each draft. Half of them begin from the request as it was typed."""
    tokenizer = trained.tokenizer
    requests = [
        request_for_the_rest(asked, draft.text) if draft.ids or number % 2 else asked.text
        for number, draft in enumerate(drafts)
    ]
    rows = [
        request_ids(tokenizer, request) + draft.ids
        for request, draft in zip(requests, drafts, strict=True)
    ]
    tokens = generate(Steered(trained, asked, drafts), rows, cooled_for(asked, sampler), tokenizer)
    *_, stories = spell_stories(tokens, requests, tokenizer)
    return stories
