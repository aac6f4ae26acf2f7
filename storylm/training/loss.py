"""The loss: how surprised the model is, on average, by the tokens that really come next."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from storylm.device import autocast
from storylm.model.gpt import GPT
from storylm.training.batches import Batch


def cross_entropy(logits: Tensor, targets: Tensor) -> Tensor:
    """The mean of -ln(the chance given to the right token)."""
    return functional.cross_entropy(logits.flatten(0, -2), targets.flatten())


def output_loss(stream: Tensor, output: Tensor, targets: Tensor, boosts: Tensor | None) -> Tensor:
    """The output layer and its loss. The stream has one row for each target."""
    logits = functional.linear(stream, output, boosts)
    if boosts is not None:  # a target is always a candidate, so it gives its boost back
        logits.scatter_add_(1, targets[:, None], -boosts[targets, None].to(logits.dtype))
    return cross_entropy(logits.float(), targets)


def deal(rows: Tensor, groups: int) -> tuple[Tensor, ...]:
    """Row 0 to the first group, row 1 to the second, and so on round."""
    return rows.view(-1, groups, *rows.shape[1:]).unbind(1)


class Objective(nn.Module):
    """A batch in, its loss out. Being a module lets PyTorch compile it or spread it over ranks."""

    def __init__(self, model: GPT, bf16: bool) -> None:
        super().__init__()
        self.model, self.bf16 = model, bf16

    def forward(self, batch: Batch) -> Tensor:
        output, targets = self.model.output.weight, batch.targets.flatten()
        with autocast(batch.inputs.device, self.bf16):
            stream = self.model.read(batch.inputs).flatten(0, 1)
            if batch.candidates is None:
                return output_loss(stream, output, targets, None)
            picked, boosts = batch.candidates  # the targets are places among these
            groups = zip(
                deal(stream, len(picked)),
                functional.embedding(picked, output),
                deal(targets, len(picked)),
                boosts,
                strict=True,
            )
            return torch.stack([output_loss(*group) for group in groups]).mean()
