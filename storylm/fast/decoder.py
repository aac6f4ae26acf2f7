"""Speed trick: the stock GPT's arithmetic for one new token, in as few operations as possible.

For one token the matrices are tiny, and most of the time goes on starting each operation. So
everything fixed is multiplied together beforehand, and NumPy, whose operations start faster, does
the rest. With many stories at once, PyTorch shares the heavy parts among its threads.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from storylm.fast.stock import EPSILON, is_stock, stock_rotate
from storylm.model.gpt import GPT
from storylm.sampling.batching import CachedPredictor
from storylm.sampling.generation import Predictor, generate
from storylm.sampling.settings import Sampler
from storylm.sampling.stories import Story, spell_stories
from storylm.tokens.tokenizer import END, Tokenizer

Array = NDArray[np.float32]
CROWD = 8  # from this many stories on, PyTorch's threads earn the time they take to start


def array(tensor: Tensor) -> Array:
    return tensor.detach().contiguous().numpy()


def fold(norm: Any, *layers: nn.Linear) -> Array:
    """A norm's gains and the layers that follow it, as one matrix."""
    return array((torch.cat([layer.weight for layer in layers]) * norm.gain).T)


def normalise(vectors: Array) -> Array:
    mean_square = np.vecdot(vectors, vectors)[..., None] / vectors.shape[-1]
    normal: Array = vectors / np.sqrt(mean_square + EPSILON)
    return normal


def attend_alone(queries: Array, keys: Array, values: Array, mask: Tensor | None) -> Array:
    scores = queries @ keys.mT  # (rows, heads, 1, time)
    if mask is not None:
        scores = np.where(mask.numpy(), scores, -np.inf)
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    attended: Array = weights @ values / weights.sum(-1, keepdims=True)
    return attended


def attend_shared(queries: Array, keys: Array, values: Array, mask: Tensor | None) -> Array:
    tensors = torch.from_numpy(queries), torch.from_numpy(keys), torch.from_numpy(values)
    return functional.scaled_dot_product_attention(*tensors, mask, scale=1.0).numpy()


def shared_product(left: Array, right: Array) -> Array:
    return torch.mm(torch.from_numpy(left), torch.from_numpy(right)).numpy()


class FoldedBlock:
    def __init__(self, block: Any) -> None:
        attention, feed_forward = block.attention, block.feed_forward
        layers = attention.query, attention.key, attention.value
        self.query_key_value = fold(block.attention_norm, *layers)
        query_gain, key_gain = attention.query_norm.gain, attention.key_norm.gain
        scaled = query_gain * len(query_gain) ** -0.5  # attention's scaling
        self.gains = array(torch.stack([scaled, key_gain])[:, None])  # (2, 1, head_width)
        self.output = array(attention.output.weight.T)
        self.gate_up = fold(block.feed_forward_norm, feed_forward.gate, feed_forward.up)
        self.down = array(feed_forward.down.weight.T)


class FoldedPredictor(CachedPredictor):
    """For the stock model on a CPU."""

    def __init__(self, model: GPT) -> None:
        super().__init__(model)
        self.embedding = array(model.embedding.weight)
        self.blocks = [FoldedBlock(block) for block in model.blocks]
        self.output = fold(model.final_norm, model.output)
        positions = torch.arange(model.config.context)[:, None]  # `rotate`, as a matrix for each
        self.rotations = array(stock_rotate(torch.eye(model.config.head_width), positions))

    @torch.inference_mode()
    def last_logits(self, ids: Tensor, mask: Tensor | None) -> Array:
        return array(self.model.output(self.model.hidden_states(ids, mask, self.cache)[:, -1]))

    def decode(self, tokens: list[int], mask: Tensor | None) -> Array:
        config, cache = self.model.config, self.cache
        rows, place, gates = len(tokens), cache[0].length, config.hidden_width
        times = np.matmul if rows < CROWD else shared_product
        attend = attend_alone if rows < CROWD else attend_shared
        hidden = self.embedding[tokens]  # (rows, width)
        for block, held in zip(self.blocks, cache, strict=True):
            parts = times(normalise(hidden), block.query_key_value)
            parts = parts.reshape(rows, 3, config.heads, -1)
            both = normalise(parts[:, :2]) * block.gains  # queries and keys
            turned = (both.reshape(-1, both.shape[-1]) @ self.rotations[place]).reshape(both.shape)
            keys, values, held.length = held.keys.numpy(), held.values.numpy(), place + 1
            keys[:, :, place], values[:, :, place] = turned[:, 1], parts[:, 2]
            keys, values = keys[:, :, : held.length], values[:, :, : held.length]
            attended = attend(turned[:, 0, :, None], keys, values, mask)
            hidden += times(attended.reshape(rows, -1), block.output)
            wide = times(normalise(hidden), block.gate_up)
            half = wide[:, :gates] / 2  # SiLU(x) is x/2 * (1 + tanh(x/2)), which can't overflow
            hidden += times(half * (1 + np.tanh(half)) * wide[:, gates:], block.down)
        return times(normalise(hidden), self.output)


def fastest_predictor(model: GPT) -> Predictor:
    """An edit or a hook may know nothing of the cache, so it gets the whole text every time."""
    if not is_stock(model):
        return Predictor(model)
    return FoldedPredictor(model) if model.device.type == "cpu" else CachedPredictor(model)


def write_stories(
    model: GPT,
    tokenizer: Tokenizer,
    prompts: Sequence[str],
    sampler: Sampler,
    ids: list[list[int]] | None = None,
) -> Iterator[list[Story]]:
    """`ids` is what the model reads for each prompt, if that is not the start of a story."""
    ids = ids or [[END, *tokenizer.encode(prompt)] for prompt in prompts]
    tokens = generate(fastest_predictor(model), ids, sampler, tokenizer)
    return spell_stories(tokens, prompts, tokenizer)


def finished_stories(
    model: GPT, tokenizer: Tokenizer, prompts: Sequence[str], sampler: Sampler
) -> list[Story]:
    *_, stories = write_stories(model, tokenizer, prompts, sampler)
    return stories
