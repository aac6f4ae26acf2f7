"""Day 2's measurements of an untrained model. Each would come out wrong on a broken one."""

import copy
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from storylm.model.gpt import GPT, Attention, attention_weights
from storylm.training.loss import cross_entropy

TOLERANCE = 1e-4


def scrambled(model: GPT) -> GPT:
    """A copy with no zero matrices. A new block adds nothing, which would hide any fault in it."""
    twin, generator = copy.deepcopy(model), torch.Generator().manual_seed(0)
    for weights in twin.parameters():
        if weights.ndim == 2:
            nn.init.normal_(weights, std=weights.shape[1] ** -0.5, generator=generator)
    return twin


def parameter_table(model: GPT) -> list[tuple[str, str, int]]:
    """Each kind of weight: its name, its shape, and how many numbers it holds in all layers."""
    rows = []
    for name, weights in model.named_parameters():
        if name.startswith("blocks.") and not name.startswith("blocks.0."):
            continue
        copies = len(model.blocks) if name.startswith("blocks.") else 1
        size = " x ".join(map(str, weights.shape)) + f", {copies} times" * (copies > 1)
        rows.append((name.replace("blocks.0.", "block: "), size, copies * weights.numel()))
    return rows


@torch.no_grad()
def trace_shapes(model: GPT, ids: Tensor) -> dict[str, tuple[int, ...]]:
    """The shape that really comes out of each stop on the way through."""
    stops = {
        "embedding": "a vector for each token",
        "blocks.0.attention.query_norm": "queries, split into heads",
        "blocks.0.attention": "what attention adds",
        "blocks.0.feed_forward.up": "widened in the feed-forward layer",
        "final_norm": "after all the blocks",
        "output": "a logit for each next token",
    }
    shapes = {"token ids": tuple(ids.shape)}
    labels = {model.get_submodule(name): label for name, label in stops.items()}

    def note(module: nn.Module, inputs: object, output: Tensor) -> None:
        shapes[labels[module]] = tuple(output.shape)

    hooks = [module.register_forward_hook(note) for module in labels]
    model(ids)
    for hook in hooks:
        hook.remove()
    return shapes


@torch.no_grad()
def starting_loss(model: GPT, inputs: Tensor, targets: Tensor) -> float:
    return float(cross_entropy(model(inputs), targets))


@dataclass(frozen=True)
class Heard:
    """What went into one layer's attention kernel, and what came out."""

    queries: Tensor
    keys: Tensor
    values: Tensor
    result: Tensor


@torch.no_grad()
def listen_in(model: GPT, ids: Tensor) -> list[Heard]:
    heard = []

    def attend(queries: Tensor, keys: Tensor, values: Tensor, seen: Tensor | None) -> Tensor:
        heard.append(
            Heard(queries, keys, values, model.kernels.attend(queries, keys, values, seen))
        )
        return heard[-1].result

    twin = copy.deepcopy(model)
    for module in twin.modules():
        if isinstance(module, Attention):
            module.attend = attend
    twin(ids)
    return heard


def attention_gap(model: GPT, ids: Tensor) -> float:
    """The largest difference between attention by hand and the model's kernel, in any layer."""
    layers = listen_in(scrambled(model), ids)
    gaps = [attention_weights(h.queries, h.keys) @ h.values - h.result for h in layers]
    return float(torch.stack(gaps).abs().max())


@torch.no_grad()
def ripples(model: GPT, ids: Tensor, changed: int) -> list[float]:
    """Change one token of a row. How far do the logits move at each position?"""
    model, other = scrambled(model), ids.clone()
    other[changed] = (ids[changed] + 1) % model.shape.vocab_size
    moved: Tensor = (model(other[None]) - model(ids[None]))[0].abs().amax(dim=-1)
    return moved.tolist()
