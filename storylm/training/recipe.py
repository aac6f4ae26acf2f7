"""Recipes: every setting that decides which weights a run ends with."""

from dataclasses import dataclass
from typing import Any

from storylm.model.config import Config


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """These are the values that run. Those with none here follow from the size: see `sized`."""

    layers: int
    width: int
    batch: int  # windows in a step
    steps: int
    seed: int = 0
    context: int = 256
    head_width: int = 32
    hidden_multiple: int = 2

    lr: float  # the peak learning rate; the next three multiply it
    embedding_rate: float = 0.7
    output_rate: float = 0.2
    gain_rate: float = 0.25
    adam_momentum: float = 0.6
    weight_decay: float  # of the block matrices, as a multiple of their learning rate
    table_decay: float = 0.0008  # of the embedding and the output layer, per step at the peak
    warmup_steps: int = 5
    decay_share: float = 0.8  # the rate falls to zero over this last part of the run
    simple_steps: int = 0  # this many last steps read only simple stories: see simple.py

    # The speed tricks, each a file in storylm/fast. `--plain` switches them all off.
    head_start: bool = True
    muon: bool = True
    momentum: float  # Muon's
    muon_rounds: int = 3  # the usual five are no better for their time
    sampled_share: float  # of the steps, which use the sampled softmax
    quick_norm: bool = True
    batched_attention: bool = True
    reuse_memory: bool = True

    @property
    def tokens(self) -> int:
        return self.steps * self.batch * self.context

    @property
    def finish_start(self) -> int:
        """The steps that come before the simple finish. Without one, that is all of them."""
        return self.steps - self.simple_steps

    def config(self, vocab_size: int) -> Config:
        hidden = self.hidden_multiple * self.width
        return Config(vocab_size, self.layers, self.width, self.head_width, hidden, self.context)


def sized(layers: int, width: int, batch: int, steps: int, context: int = Recipe.context) -> Recipe:
    """The default recipe for a size."""
    tokens = steps * batch * context
    return Recipe(
        layers=layers,
        width=width,
        batch=batch,
        steps=steps,
        context=context,
        lr=round(5 / max(width, 64), 4),  # a wider model needs smaller steps
        momentum=0.9 if steps < 1000 else 0.95,  # a short run can't afford a long memory
        weight_decay=round(min(0.1, tokens / 80e6), 3),  # a long one must forget its start
        sampled_share=0.96 if batch < 32 else 0.0,  # large batches are for GPUs, and large models
    )


# Layers, width, batch and steps.
PRESETS = {
    "smoke": (1, 64, 4, 60),
    "quick": (3, 128, 16, 600),
    "medium": (3, 128, 16, 1600),
    "long": (5, 192, 16, 1500),
    "gpu": (8, 256, 32, 3000),
}


def preset(name: str) -> Recipe:
    return sized(*PRESETS[name])


# What `--without NAME` changes. Tables that start at random need larger steps.
TRICKS: dict[str, dict[str, Any]] = {
    "head-start": {"head_start": False, "embedding_rate": 5.0, "output_rate": 0.4},
    "muon": {"muon": False},
    "sampled-output": {"sampled_share": 0.0},
    "quick-norm": {"quick_norm": False},
    "batched-attention": {"batched_attention": False},
    "reuse-memory": {"reuse_memory": False},
}
SIMPLE_FINISH = "simple-finish"  # it is for better stories, where the tricks are for speed
WITHOUT = TRICKS | {SIMPLE_FINISH: {"simple_steps": 0}}
