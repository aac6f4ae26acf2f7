"""The loss: how surprised the model is, on average, by the tokens that really come next."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from storylm.device import autocast
from storylm.model.gpt import GPT
from storylm.model.shortcuts import folded_read
from storylm.recipes import Recipe
from storylm.training.batches import Batch, Ids

RIVALS = 400  # about this many entries are drawn beside a batch's own targets
LEAST_CHANCE = 0.02  # so that even an entry that never occurs is pushed down now and then
ROUND_TO = 64  # few different matrix sizes let the CPU reuse its tuned routines
ROWS_AT_ONCE = 1024
SMALLEST_FLOAT = 1e-38  # a chance that rounds to 0 is reported as a loss of 87, not infinity


def cross_entropy(logits: Tensor, targets: Tensor) -> Tensor:
    """The mean of -ln(the chance given to the right token)."""
    return functional.cross_entropy(logits.flatten(0, -2), targets.flatten())


class CandidatePicker:
    """Speed trick: score a batch against about a quarter of the vocabulary.

    In a small model the output layer is half the arithmetic, mostly spent on hopeless tokens. An
    entry that is scored one time in ten must stand in for the other nine, so its logit gets a
    boost of ln 10.
    """

    def __init__(self, counts: NDArray[np.int64], batch_tokens: int) -> None:
        frequencies = counts / counts.sum()
        roots = np.sqrt(frequencies)
        self.drawn = np.clip(RIVALS * roots / roots.sum(), LEAST_CHANCE, 1)
        left_out = (1 - self.drawn) * (1 - frequencies) ** batch_tokens  # nor a target
        self.boosts = -np.log1p(-left_out).astype(np.float32)

    def pick(self, targets: Ids, seed: int, step: int) -> tuple[Ids, NDArray[np.float32]]:
        """The candidates in order of id, and their boosts."""
        tickets = np.random.default_rng([seed, 1, step]).random(len(self.drawn)) / self.drawn
        tickets[targets] = 0  # a ticket below 1 is in; the nearest misses round the number up
        count = -(-np.count_nonzero(tickets < 1) // ROUND_TO) * ROUND_TO
        candidates = np.sort(np.argsort(tickets, kind="stable")[:count])
        return candidates, self.boosts[candidates]


def output_loss(stream: Tensor, output: Tensor, targets: Tensor, boosts: Tensor | None) -> Tensor:
    """The output layer and its loss. The stream has one row for each target."""
    logits = functional.linear(stream, output, boosts)
    if boosts is not None:  # a target is always a candidate, so it gives its boost back
        logits.scatter_add_(1, targets[:, None], -boosts[targets, None].to(logits.dtype))
    return cross_entropy(logits.float(), targets)


class QuickLoss(torch.autograd.Function):
    """Speed trick: `output_loss` and its gradient together, in one small reused table.

    The gradient of each logit is just its chance, less 1 for the right token.
    """

    @staticmethod
    def forward(
        saved: Any, stream: Tensor, output: Tensor, targets: Tensor, boosts: Tensor | None
    ) -> Tensor:
        of_stream, of_output = torch.empty_like(stream), torch.zeros_like(output)
        table, total = stream.new_empty(ROWS_AT_ONCE, len(output)), stream.new_zeros(())
        for start in range(0, len(stream), ROWS_AT_ONCE):
            span = slice(start, start + ROWS_AT_ONCE)
            rows, places = stream[span], targets[span, None]
            logits = torch.mm(rows, output.T, out=table[: len(rows)])
            if boosts is not None:
                logits.add_(boosts).scatter_add_(1, places, -boosts[places])
            chances = torch.softmax(logits, dim=-1, out=logits)
            right = chances.gather(1, places)
            total -= right.clamp_min(SMALLEST_FLOAT).log().sum()
            errors = chances.scatter_(1, places, right - 1)
            torch.mm(errors, output, out=of_stream[span])
            of_output.addmm_(errors.T, rows)
        saved.save_for_backward(of_stream, of_output)
        return total / len(stream)

    @staticmethod
    def backward(saved: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None, None]:
        of_stream, of_output = saved.saved_tensors
        scale = gradient / len(of_stream)
        return of_stream * scale, of_output * scale, None, None


class Objective(nn.Module):
    """A batch in, its loss out. Being a module lets PyTorch compile it or spread it over ranks."""

    def __init__(self, model: GPT, recipe: Recipe, bf16: bool) -> None:
        super().__init__()
        self.model, self.bf16 = model, bf16
        suits = model.device.type == "cpu" and not bf16  # where these two tricks are known to pay
        self.read = folded_read if suits and recipe.folded_blocks else GPT.read
        self.loss = QuickLoss.apply if suits and recipe.quick_loss else output_loss

    def forward(self, batch: Batch) -> Tensor:
        output: Tensor = self.model.output.weight
        boosts = None
        if batch.candidates is not None:  # the targets are then places among the candidates
            picked, boosts = batch.candidates
            output = functional.embedding(picked, output)
        with autocast(batch.inputs.device, self.bf16):
            stream = self.read(self.model, batch.inputs).flatten(0, 1)
            loss: Tensor = self.loss(stream, output, batch.targets.flatten(), boosts)
        return loss
