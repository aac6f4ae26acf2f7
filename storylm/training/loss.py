"""The loss: how surprised the model is, on average, by the tokens that really come next."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from storylm.device import autocast
from storylm.model.gpt import GPT
from storylm.model.shortcuts import folded_read
from storylm.recipes import Recipe
from storylm.training.batches import Batch

ROWS_AT_ONCE = 1024
SMALLEST_FLOAT = 1e-38  # a chance that rounds to 0 is reported as a loss of 87, not infinity


def cross_entropy(logits: Tensor, targets: Tensor) -> Tensor:
    """The mean of -ln(the chance given to the right token)."""
    return functional.cross_entropy(logits.flatten(0, -2), targets.flatten())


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
        table = stream.new_empty(min(ROWS_AT_ONCE, len(stream)), len(output))
        total = stream.new_zeros(())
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


def deal(rows: Tensor, groups: int) -> tuple[Tensor, ...]:
    """Row 0 to the first group, row 1 to the second, and so on round."""
    return rows.view(-1, groups, *rows.shape[1:]).unbind(1)


class Objective(nn.Module):
    """A batch in, its loss out. Being a module lets PyTorch compile it or spread it over ranks."""

    def __init__(self, model: GPT, recipe: Recipe, bf16: bool) -> None:
        super().__init__()
        self.model, self.bf16 = model, bf16
        suits = model.device.type == "cpu" and not bf16  # where these two tricks are known to pay
        self.read = folded_read if suits and recipe.folded_blocks else GPT.read
        self.loss = QuickLoss.apply if suits and recipe.quick_loss else output_loss

    def forward(self, batch: Batch) -> Tensor:
        output, targets = self.model.output.weight, batch.targets.flatten()
        with autocast(batch.inputs.device, self.bf16):
            stream = self.read(self.model, batch.inputs).flatten(0, 1)
            if batch.candidates is None:
                loss: Tensor = self.loss(stream, output, targets, None)
                return loss
            picked, boosts = batch.candidates  # the targets are places among these
            groups = zip(
                deal(stream, len(picked)),
                functional.embedding(picked, output),
                deal(targets, len(picked)),
                boosts,
                strict=True,
            )
            return torch.stack([self.loss(*group) for group in groups]).mean()
