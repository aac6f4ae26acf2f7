"""Speed tricks for training on a CPU. Each gives the result of its plain form in gpt.py."""

import math
from typing import Any

import torch
from torch import Tensor

from storylm.model.gpt import NORM_EPSILON, Kernels, fused_attention, normalise
from storylm.recipes import Recipe


class QuickNorm(torch.autograd.Function):
    """`normalise` with its gradient written out, which halves the passes over the numbers."""

    @staticmethod
    def forward(saved: Any, vectors: Tensor) -> Tensor:
        lengths = torch.linalg.vector_norm(vectors, dim=-1, keepdim=True)
        scales = lengths.square_().div_(vectors.shape[-1]).add_(NORM_EPSILON).rsqrt_()
        normal: Tensor = vectors * scales
        saved.save_for_backward(normal, scales)
        return normal

    @staticmethod
    def backward(saved: Any, gradient: Tensor) -> Tensor:
        """Stretching a vector changes nothing, so remove the part of the gradient along it."""
        normal, scales = saved.saved_tensors
        along = (gradient * normal).sum(dim=-1, keepdim=True)
        return torch.addcmul(gradient, normal, along, value=-1 / normal.shape[-1]).mul_(scales)


def quick_norm(vectors: Tensor) -> Tensor:
    normal: Tensor = QuickNorm.apply(vectors)
    return normal


def batched_attention(queries: Tensor, keys: Tensor, values: Tensor, seen: Tensor | None) -> Tensor:
    """Attention as two matrix products. In bf16 on a CPU, that beats the fused kernel."""
    if queries.dtype != torch.bfloat16 or seen is not None or queries.shape != keys.shape:
        return fused_attention(queries, keys, values, seen)
    time, head_width = queries.shape[-2:]
    future = queries.new_full((time, time), -math.inf).triu(1)
    scale = 1 / math.sqrt(head_width)
    scores = torch.baddbmm(future, queries.flatten(0, 1), keys.flatten(0, 1).mT, alpha=scale)
    return (scores.softmax(dim=-1) @ values.flatten(0, 1)).view_as(queries)


def choose_kernels(recipe: Recipe, device: torch.device) -> Kernels:
    if device.type != "cpu":
        return Kernels()  # a GPU has fused forms of both
    return Kernels(
        attend=batched_attention if recipe.batched_attention else fused_attention,
        normalise=quick_norm if recipe.quick_norm else normalise,
    )
