"""Speed tricks for training on a CPU. Each gives the result of its plain form in gpt.py."""

import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from storylm.model.gpt import (
    GPT,
    NORM_EPSILON,
    Block,
    Kernels,
    Norm,
    fused_attention,
    normalise,
    rotate,
)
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


def rotation_matrices(model: GPT) -> Tensor:
    """`rotate` as one matrix for each position: (context, head_width, head_width)."""
    turns = model.cosines[:, None], model.sines[:, None]
    return rotate(torch.eye(model.shape.head_width), turns)


def folded_block(block: Block, stream: Tensor, rotations: Tensor, kernels: Kernels) -> Tensor:
    """A block, with each norm's gains multiplied into the matrix that follows it.

    The matrices are small and the batch is large, so that saves a pass over the batch each time.
    The stream is (time * batch, width), so that each position's rows lie together.
    """
    attention, feed_forward = block.attention, block.feed_forward
    time, head_width, _ = rotations.shape

    def after(norm: Norm, stream: Tensor, *layers: nn.Linear) -> list[Tensor]:
        normal = kernels.normalise(stream)
        return [functional.linear(normal, layer.weight * norm.gain) for layer in layers]

    parts = after(block.attention_norm, stream, attention.query, attention.key, attention.value)
    queries, keys, values = (part.view(time, -1, head_width) for part in parts)
    queries = kernels.normalise(queries) @ (attention.query_norm.gain[:, None] * rotations)
    keys = kernels.normalise(keys) @ (attention.key_norm.gain[:, None] * rotations)
    queries, keys, values = (part.transpose(0, 1)[None] for part in (queries, keys, values))
    heard = kernels.attend(queries, keys, values, None)  # (1, batch * heads, time, head_width)
    stream = stream.addmm(heard.transpose(1, 2).reshape_as(stream), attention.output.weight.T)
    gate, up = after(block.feed_forward_norm, stream, feed_forward.gate, feed_forward.up)
    return stream.addmm(functional.silu(gate) * up, feed_forward.down.weight.T)


def folded_read(model: GPT, ids: Tensor) -> Tensor:
    """`model.read(ids)`, through folded blocks."""
    batch, time = ids.shape
    stream, rotations = model.embedding(ids.T.flatten()), rotation_matrices(model)[:time]
    for block in model.blocks:
        assert isinstance(block, Block)
        stream = folded_block(block, stream, rotations, model.kernels)
    normal: Tensor = model.final_norm(stream)
    return normal.view(time, batch, -1).transpose(0, 1)


def choose_kernels(recipe: Recipe, device: torch.device) -> Kernels:
    if device.type != "cpu":
        return Kernels()  # a GPU has fused forms of both
    return Kernels(
        attend=batched_attention if recipe.batched_attention else fused_attention,
        normalise=quick_norm if recipe.quick_norm else normalise,
    )
