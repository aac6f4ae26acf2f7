"""From a score for every token to the one token that gets written."""

import torch
from torch import Tensor

from storylm.sampling.settings import Sampler

COLDEST = 1e-6  # below this, dividing by the temperature could overflow


def keep_top_p(chances: Tensor, top_p: float) -> Tensor:
    """Of chances sorted from high to low, keep the fewest that add up to `top_p` or more."""
    before = chances.cumsum(dim=-1) - chances  # the total of all likelier tokens
    kept = chances * (before < top_p)
    return kept / kept.sum(dim=-1, keepdim=True)


def shortlist(logits: Tensor, sampler: Sampler) -> tuple[Tensor, Tensor]:
    """The tokens still in the running, likeliest first, and their chances."""
    vocab_size = logits.shape[-1]
    count = 1 if sampler.temperature < COLDEST else min(sampler.top_k or vocab_size, vocab_size)
    scores, tokens = logits.topk(count)
    chances = (scores.double() / max(sampler.temperature, COLDEST)).softmax(dim=-1)
    return tokens, keep_top_p(chances, sampler.top_p)


def choose(logits: Tensor, sampler: Sampler, dice: list[float]) -> list[int]:
    """Lay each row's chances end to end from 0 to 1, and take the token where its die lands."""
    tokens, chances = shortlist(logits, sampler)
    ends = chances.cumsum(dim=-1)
    landed = torch.tensor(dice, dtype=ends.dtype)[:, None] * ends[:, -1:]
    return tokens.gather(-1, torch.searchsorted(ends, landed)).flatten().tolist()
