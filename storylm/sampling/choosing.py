"""From a score for every token to the one token that gets written."""

import numpy as np
import torch
from numpy.typing import NDArray

from storylm.sampling.settings import Sampler

Logits = NDArray[np.float32]  # (rows, vocab_size)
Chances = NDArray[np.float64]
COLDEST = 1e-6  # below this, dividing by the temperature could overflow


def keep_top_p(chances: Chances, top_p: float) -> Chances:
    """Of chances sorted from high to low, keep the fewest that add up to `top_p` or more."""
    before = chances.cumsum(axis=-1) - chances  # the total of all likelier tokens
    kept = chances * (before < top_p) if top_p < 1 else chances
    return np.asarray(kept / kept.sum(axis=-1, keepdims=True))


def top_k(logits: Logits, count: int) -> tuple[NDArray[np.intp], Logits]:
    """Each row's best tokens and their logits, best first. Only those few get sorted."""
    scores, tokens = torch.from_numpy(logits).topk(count)
    return tokens.numpy(), scores.numpy()


def shortlist(logits: Logits, sampler: Sampler) -> tuple[NDArray[np.intp], Chances]:
    """The tokens still in the running, likeliest first, and their chances."""
    vocab_size = logits.shape[-1]
    count = 1 if sampler.temperature < COLDEST else min(sampler.top_k or vocab_size, vocab_size)
    tokens, scores = top_k(logits, count)
    behind = (scores - scores[:, :1]).astype(np.float64)  # the best, so that exp can't overflow
    weights = np.exp(behind / max(sampler.temperature, COLDEST))
    return tokens, keep_top_p(weights / weights.sum(axis=-1, keepdims=True), sampler.top_p)


def choose(logits: Logits, sampler: Sampler, dice: list[float]) -> list[int]:
    """Lay each row's chances end to end from 0 to 1, and take the token where its die lands."""
    tokens, chances = shortlist(logits, sampler)
    ends = chances.cumsum(axis=-1)
    passed = (ends < np.array(dice)[:, None] * ends[:, -1:]).sum(axis=-1)
    return [int(row[place]) for row, place in zip(tokens, passed, strict=True)]
