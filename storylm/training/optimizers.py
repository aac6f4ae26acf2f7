"""From gradients to changes of the weights: Muon for the block matrices, AdamW for the rest."""

import math
from collections import defaultdict
from typing import Any

import torch
from torch import Tensor
from torch.optim import AdamW, Optimizer

from storylm.model.gpt import GPT
from storylm.recipes import Recipe

NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)  # the coefficients of Keller Jordan's Muon
ADAM_SIZE_MEMORY = 0.99  # the momentum of its average of squared gradients
ADAM_BLOCK_RATE = 0.2  # of `lr`, for the block matrices when Muon is switched off


def schedule(step: int, steps: int, warmup_steps: int, decay_share: float) -> float:
    """The share of the peak learning rate at a step (from 0): up, flat, then down towards zero."""
    rising = (step + 1) / warmup_steps
    falling = (steps - step) / (decay_share * steps)
    return min(rising, 1.0, falling)


def orthogonalise(matrices: Tensor, rounds: int) -> Tensor:
    """Keep each matrix's directions, and bring all their strengths close to 1.

    Each round replaces a strength s by as + bs^3 + cs^5, which lifts the weak ones. The matrices
    come stacked and lying on their long side: (count, short, long).
    """
    a, b, c = NEWTON_SCHULZ
    square = matrices @ matrices.mT
    # No strength may start above 1. This bound is tighter than the usual one, and saves rounds.
    bound = torch.linalg.matrix_norm(square, keepdim=True).clamp_min(1e-30)
    matrices, square = matrices / bound.sqrt(), square / bound
    for done in range(rounds):
        if done:
            square = matrices @ matrices.mT
        lift = torch.baddbmm(square, square, square, beta=b, alpha=c)
        matrices = torch.baddbmm(matrices, lift, matrices, beta=a)
    return matrices


def lying(matrix: Tensor) -> Tensor:
    return matrix.T if matrix.shape[0] > matrix.shape[1] else matrix


class Muon(Optimizer):
    """Momentum, evened out so that a gradient's few loud directions don't drown the quiet ones.

    `torch.optim.Muon` always works in bf16, which most CPUs only emulate.
    """

    def __init__(self, matrices: list[Tensor], recipe: Recipe, dtype: torch.dtype) -> None:
        by_shape = defaultdict(list)  # equal shapes are stacked and orthogonalised together
        for matrix in matrices:
            by_shape[lying(matrix).shape].append(matrix)
        groups = [{"params": same, "peak": recipe.lr} for same in by_shape.values()]
        super().__init__(groups, {"lr": recipe.lr})
        self.recipe, self.dtype = recipe, dtype

    def direction(self, matrix: Tensor) -> Tensor:
        """Update the running average of the gradient, and look one step ahead along it."""
        assert matrix.grad is not None
        if not self.state[matrix]:
            self.state[matrix]["momentum"] = torch.zeros_like(matrix)
        average = self.state[matrix]["momentum"].lerp_(matrix.grad, 1 - self.recipe.momentum)
        return matrix.grad.lerp(average, self.recipe.momentum)

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            directions = torch.stack([lying(self.direction(matrix)) for matrix in group["params"]])
            updates = orthogonalise(directions.to(self.dtype), self.recipe.muon_rounds)
            for matrix, update in zip(group["params"], updates, strict=True):
                rows, columns = matrix.shape
                matrix.mul_(1 - group["lr"] * self.recipe.weight_decay)
                lying(matrix).sub_(update, alpha=group["lr"] * math.sqrt(max(1, rows / columns)))


def make_optimizers(model: GPT, recipe: Recipe, bf16: bool) -> list[Optimizer]:
    matrices: list[Tensor] = [p for p in model.blocks.parameters() if p.ndim == 2]
    gains = [p for p in model.parameters() if p.ndim == 1]
    groups: list[dict[str, Any]] = [
        {"params": [model.embedding.weight], "peak": recipe.lr * recipe.embedding_rate},
        {"params": [model.output.weight], "peak": recipe.lr * recipe.output_rate},
        {"params": gains, "peak": recipe.lr * recipe.gain_rate},
    ]
    for table in groups[:2]:
        table["weight_decay"] = recipe.table_decay / table["peak"]
    if not recipe.muon:
        peak = recipe.lr * ADAM_BLOCK_RATE
        groups.append({"params": matrices, "peak": peak, "weight_decay": recipe.weight_decay})
    betas = (recipe.adam_momentum, ADAM_SIZE_MEMORY)
    adam = AdamW(groups, betas=betas, weight_decay=0, fused=True)
    dtype = torch.bfloat16 if bf16 and model.device.type != "cpu" else torch.float32
    return [adam, Muon(matrices, recipe, dtype)] if recipe.muon else [adam]


def optimizer_state(model: GPT, optimizers: list[Optimizer]) -> dict[str, Tensor]:
    """What the optimizers remember, under names such as `output.weight/exp_avg`."""
    return {
        f"{name}/{kind}": tensor
        for name, weights in model.named_parameters()
        for optimizer in optimizers
        for kind, tensor in optimizer.state.get(weights, {}).items()
    }


def restore_optimizers(model: GPT, optimizers: list[Optimizer], saved: dict[str, Tensor]) -> None:
    by_name = dict(model.named_parameters())
    owner = {p: o for o in optimizers for group in o.param_groups for p in group["params"]}
    for key, tensor in saved.items():
        name, kind = key.split("/")
        weights = by_name[name]
        owner[weights].state[weights][kind] = tensor.to(weights.device, copy=True)
