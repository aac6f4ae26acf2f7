"""Batches. Each is a function of the seed and the step, so a resumed run needs no saved dice."""

import functools
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from storylm.recipes import Recipe
from storylm.tokens.token_files import Tokens

Ids = NDArray[np.int64]


@dataclass(frozen=True)
class Batch:
    inputs: Tensor  # (windows, time)
    targets: Tensor  # the same, one token later
    share: float = 1.0  # of the step's tokens, when a step is taken in parts
    candidates: tuple[Tensor, Tensor] | None = None  # see candidates.py


@functools.lru_cache(maxsize=2)
def shuffled_starts(token_count: int, context: int, seed: int, this_pass: int) -> Ids:
    """Cut the text into windows, from a new offset on each pass over it, and shuffle them."""
    dice = np.random.default_rng([seed, 0, this_pass])
    count = windows_per_pass(token_count, context)
    offset = dice.integers(token_count - count * context)
    return dice.permutation(count) * context + offset


def windows_per_pass(token_count: int, context: int) -> int:
    return max(1, (token_count - 1) // context - 1)  # one fewer leaves room for the offset


def windows_at(tokens: Tokens, recipe: Recipe, step: int) -> tuple[Ids, Ids]:
    """The inputs and targets of a step, counting from 0."""
    per_pass = windows_per_pass(len(tokens), recipe.context)
    rows = []
    for number in range(step * recipe.batch, (step + 1) * recipe.batch):
        this_pass, place = divmod(number, per_pass)
        start = shuffled_starts(len(tokens), recipe.context, recipe.seed, this_pass)[place]
        rows.append(tokens[start : start + recipe.context + 1])
    windows = np.stack(rows).astype(np.int64)
    return windows[:, :-1], windows[:, 1:]


def to_device(array: NDArray[np.generic], device: torch.device) -> Tensor:
    tensor = torch.from_numpy(np.ascontiguousarray(array))
    if device.type == "cuda":  # from pinned memory, the copy does not wait for the GPU
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)
