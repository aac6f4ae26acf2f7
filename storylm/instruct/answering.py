"""Answering a request: the model alone, or the best of its drafts."""

import dataclasses
import functools
import math
from collections.abc import Iterator, Sequence

from storylm.errors import CourseError, check_text, command
from storylm.fast.decoder import write_stories
from storylm.instruct.asked import Asked, read_request
from storylm.instruct.chat import request_ids
from storylm.instruct.marking import faults
from storylm.instruct.steering import write_steered
from storylm.instruct.wordings import EXAMPLES
from storylm.reward.drafts import Search, best_of
from storylm.reward.judge import Judge
from storylm.runs.folder import Run
from storylm.runs.loading import Trained
from storylm.sampling.settings import Sampler
from storylm.sampling.stories import Story
from storylm.terminal import notice

TRIES = 20  # at a story with no refused word
# Tuning and steering make slips commoner, so `ask` chooses more often than Day 7, and keeps fewer.
STRETCH, COPIES = 20, 8  # tokens between two choices, and copies of each draft that is kept
SEEDS = 1_000_000  # that the command picks among


def require_tuned(run: Run) -> Run:
    if not run.takes_requests:
        raise CourseError(
            f"{run.folder} only continues text: it was never tuned to follow a request.\n"
            "Make a tuned copy of it",
            fix=command("day6_instruct", "--init-from", run.folder),
        )
    return run


def checked_ids(trained: Trained, request: str) -> list[int]:
    require_tuned(trained.run)
    check_text(request)
    if not request.strip():
        raise CourseError(f'The request is empty.\nTry: "{EXAMPLES[0]}"')
    ids, context = request_ids(trained.tokenizer, request), trained.model.config.context
    if len(ids) > context // 2:
        raise CourseError(
            f"That request takes {len(ids):,} of the {context} tokens that the model can see.\n"
            f"Keep it to {context // 2}, to leave room for a story: a name and up to three words."
        )
    return ids


def answer(trained: Trained, requests: Sequence[str], sampler: Sampler) -> Iterator[list[Story]]:
    """The model alone: Day 5's loop, unchanged. Only the prompt is different."""
    ids = [checked_ids(trained, request) for request in requests]
    return write_stories(trained.model, trained.tokenizer, requests, sampler, ids)


def checked_request(trained: Trained, request: str) -> Asked:
    """Warns of a rare word. It need not for a name, since tuning teaches the model to spell any."""
    checked_ids(trained, request)
    asked, encode = read_request(request, trained.tokenizer), trained.tokenizer.encode
    if rare := [f'"{w}"' for w in asked.wanted if w.islower() and len(encode(f" {w}")) > 1]:
        notice(
            f"The model has no token for {' or '.join(rare)}. It has to copy such a word piece by "
            "piece, and often gets it wrong."
        )
    return asked


def best_answer(
    trained: Trained, asked: Asked, sampler: Sampler, count: int, judge: Judge | None
) -> Story:
    """The best of `count` drafts. With no judge, only the request decides.

    One draft is the model alone, so it is not steered.
    """

    def score(drafts: Sequence[Story]) -> list[float]:
        rewards = judge.rewards(drafts) if judge else [0.0] * len(drafts)
        return [r - faults(asked, draft.text) for r, draft in zip(rewards, drafts, strict=True)]

    steered = functools.partial(write_steered, trained, asked)
    search = Search(steered, STRETCH, math.ceil(count / COPIES))
    for number in range(TRIES):
        seeded = dataclasses.replace(sampler, seed=sampler.seed + number * SEEDS)
        if count == 1:
            *_, [story] = answer(trained, [asked.text], seeded)
        else:
            story = best_of(trained, "", seeded, count, score, search)
        if not (unwanted := asked.unwanted(story.text)):
            return story
    raise CourseError(
        f'In {TRIES} tries, the model wrote no story without "{unwanted[0]}" or the like.\n'
        "Refuse less, or raise the temperature."
    )
