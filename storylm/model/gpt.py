"""The GPT: token ids in, and for each position a score for every possible next token out.

Each position carries a vector of `width` numbers, called the stream. Every block reads the stream
and adds to it twice: attention brings in what earlier positions hold, and the feed-forward layer
works on what is now there. Other programs know this block as `qwen3`.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from storylm.model.cache import LayerCache
from storylm.recipes import Shape

NORM_EPSILON = 1e-6  # keeps a vector of zeros from being divided by zero
ROTARY_BASE = 10_000.0

Turns = tuple[Tensor, Tensor]  # the cosines and sines of each position's angles


def attention_weights(queries: Tensor, keys: Tensor) -> Tensor:
    """How much each position listens to each other one. Every row adds up to 1."""
    time, head_width = queries.shape[-2:]
    scores = queries @ keys.transpose(-2, -1) / math.sqrt(head_width)  # (..., time, time)
    future = torch.ones(time, time, dtype=torch.bool, device=scores.device).triu(1)
    return scores.masked_fill(future, -math.inf).softmax(dim=-1)


def fused_attention(queries: Tensor, keys: Tensor, values: Tensor, seen: Tensor | None) -> Tensor:
    """`attention_weights(queries, keys) @ values` in one call. `seen` can replace the mask."""
    causal = seen is None and queries.shape[-2] > 1  # a lone newest token may see every key
    return functional.scaled_dot_product_attention(queries, keys, values, seen, is_causal=causal)


def normalise(vectors: Tensor) -> Tensor:
    """Divide each vector by the root of its mean square, so that its numbers are about 1."""
    return functional.rms_norm(vectors, vectors.shape[-1:], eps=NORM_EPSILON)


@dataclass(frozen=True)
class Kernels:
    """Two functions that can be swapped for a faster form, a watched one, or your own."""

    attend: Callable[[Tensor, Tensor, Tensor, Tensor | None], Tensor] = fused_attention
    normalise: Callable[[Tensor], Tensor] = normalise


class Norm(nn.Module):
    """RMSNorm: normalise, then multiply each number by a learned gain."""

    def __init__(self, width: int, kernels: Kernels) -> None:
        super().__init__()
        self.gain = nn.Parameter(torch.ones(width))
        self.normalise = kernels.normalise

    def forward(self, vectors: Tensor) -> Tensor:
        return self.normalise(vectors) * self.gain.to(vectors.dtype)


def rotary_turns(shape: Shape) -> Turns:
    """Pair up a head's numbers like clock hands, each turning at its own speed along the text."""
    speeds = ROTARY_BASE ** -(torch.arange(0, shape.head_width, 2) / shape.head_width)
    angles = torch.arange(shape.context)[:, None] * speeds  # (context, head_width / 2)
    cosines, sines = angles.cos(), angles.sin()
    return torch.cat([cosines, cosines], dim=-1), torch.cat([-sines, sines], dim=-1)


def rotate(vectors: Tensor, turns: Turns) -> Tensor:
    """Turn each pair (x, y) to (x cos - y sin, y cos + x sin). Pairs lie half a head apart."""
    cosines, sines = turns
    partners = vectors.roll(vectors.shape[-1] // 2, dims=-1)
    return vectors * cosines + partners * sines


def split_heads(stream: Tensor, heads: int) -> Tensor:
    """Give each head its own slice of every position's vector."""
    batch, time, width = stream.shape
    sliced = stream.view(batch, time, heads, width // heads)
    return sliced.transpose(1, 2).contiguous()  # (batch, heads, time, head_width)


class Attention(nn.Module):
    def __init__(self, shape: Shape, kernels: Kernels) -> None:
        super().__init__()
        self.heads, self.attend = shape.heads, kernels.attend
        self.query = nn.Linear(shape.width, shape.width, bias=False)  # what am I looking for?
        self.key = nn.Linear(shape.width, shape.width, bias=False)  # what do I have?
        self.value = nn.Linear(shape.width, shape.width, bias=False)  # what do I hand over?
        self.query_norm = Norm(shape.head_width, kernels)
        self.key_norm = Norm(shape.head_width, kernels)
        self.output = nn.Linear(shape.width, shape.width, bias=False)

    def forward(
        self, stream: Tensor, turns: Turns, seen: Tensor | None, cache: LayerCache | None
    ) -> Tensor:
        queries = split_heads(self.query(stream), self.heads)
        keys = split_heads(self.key(stream), self.heads)
        values = split_heads(self.value(stream), self.heads)
        queries = rotate(self.query_norm(queries), turns)
        keys = rotate(self.key_norm(keys), turns)
        if cache is not None:
            keys, values = cache.extend(keys, values)
        heard = self.attend(queries, keys, values, seen)  # (batch, heads, time, head_width)
        return self.output(heard.transpose(1, 2).flatten(2))  # (batch, time, width)


class FeedForward(nn.Module):
    """Widen each position's vector, let a gate choose which numbers pass, and narrow it again."""

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.gate = nn.Linear(shape.width, shape.hidden_width, bias=False)
        self.up = nn.Linear(shape.width, shape.hidden_width, bias=False)
        self.down = nn.Linear(shape.hidden_width, shape.width, bias=False)

    def forward(self, stream: Tensor) -> Tensor:
        return self.down(functional.silu(self.gate(stream)) * self.up(stream))


class Block(nn.Module):
    def __init__(self, shape: Shape, kernels: Kernels) -> None:
        super().__init__()
        self.attention_norm = Norm(shape.width, kernels)
        self.attention = Attention(shape, kernels)
        self.feed_forward_norm = Norm(shape.width, kernels)
        self.feed_forward = FeedForward(shape)

    def forward(
        self, stream: Tensor, turns: Turns, seen: Tensor | None, cache: LayerCache | None
    ) -> Tensor:
        stream = stream + self.attention(self.attention_norm(stream), turns, seen, cache)
        return stream + self.feed_forward(self.feed_forward_norm(stream))


class GPT(nn.Module):
    cosines: Tensor
    sines: Tensor

    def __init__(self, shape: Shape, seed: int = 0, kernels: Kernels | None = None) -> None:
        super().__init__()
        self.shape, self.kernels = shape, kernels or Kernels()
        self.embedding = nn.Embedding(shape.vocab_size, shape.width)
        self.blocks = nn.ModuleList(Block(shape, self.kernels) for _ in range(shape.layers))
        self.final_norm = Norm(shape.width, self.kernels)
        self.output = nn.Linear(shape.width, shape.vocab_size, bias=False)
        for name, table in zip(("cosines", "sines"), rotary_turns(shape), strict=True):
            self.register_buffer(name, table, persistent=False)  # fixed, so never saved
        self.initialise(seed)

    @property
    def device(self) -> torch.device:
        return self.cosines.device

    def initialise(self, seed: int) -> None:
        """Draw the starting weights. The gains start at 1."""
        generator = torch.Generator().manual_seed(seed)
        for name, weights in self.named_parameters():
            if name == "embedding.weight":
                spread = 1.0
            elif name == "output.weight":
                spread = 0.001  # so every token starts about equally likely
            elif name.endswith(("attention.output.weight", "down.weight")):
                spread = 0.0  # so every block starts by adding nothing
            else:
                spread = 1 / math.sqrt(3 * self.shape.width)
            if weights.ndim == 2:
                nn.init.normal_(weights, std=spread, generator=generator)

    def read(
        self, ids: Tensor, seen: Tensor | None = None, cache: list[LayerCache] | None = None
    ) -> Tensor:
        """All but the last layer. With a cache, `ids` are the positions after those it holds."""
        start = cache[0].length if cache else 0
        end = start + ids.shape[1]
        stream: Tensor = self.embedding(ids)  # (batch, time) -> (batch, time, width)
        if torch.is_autocast_enabled(ids.device.type):
            stream = stream.bfloat16()  # half the bytes to move through every block
        turns = self.cosines[start:end].to(stream.dtype), self.sines[start:end].to(stream.dtype)
        if start and seen is None and end - start > 1:  # the kernel's own mask ignores the cache
            seen = torch.ones(end, end, dtype=torch.bool, device=ids.device).tril()[start:]
        for layer, block in enumerate(self.blocks):
            stream = block(stream, turns, seen, cache[layer] if cache else None)
        return self.final_norm(stream)

    def forward(
        self, ids: Tensor, seen: Tensor | None = None, cache: list[LayerCache] | None = None
    ) -> Tensor:
        return self.output(self.read(ids, seen, cache))  # (batch, time, vocab_size)
