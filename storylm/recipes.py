"""Recipes: every setting that decides which weights a run ends with."""

import dataclasses
from dataclasses import dataclass
from typing import Any

from storylm.errors import CourseError


@dataclass(frozen=True)
class Shape:
    """The sizes of a GPT."""

    vocab_size: int
    layers: int
    width: int
    head_width: int
    hidden_width: int  # inside the feed-forward layer
    context: int

    @property
    def heads(self) -> int:
        return self.width // self.head_width

    @property
    def block_weights(self) -> int:
        """Four square matrices for attention, and three wide ones for the feed-forward layer."""
        return self.layers * self.width * (4 * self.width + 3 * self.hidden_width)

    @property
    def parameters(self) -> int:
        gains = self.layers * 2 * (self.width + self.head_width) + self.width
        return self.block_weights + 2 * self.vocab_size * self.width + gains


@dataclass(frozen=True)
class Recipe:
    """A run is named after the fields that differ from these defaults, so a default never changes.

    Retune in `sized`, and give a new field the default that older runs behaved as.
    """

    layers: int
    width: int
    batch: int  # windows in a step
    steps: int
    seed: int = 0
    context: int = 256
    head_width: int = 32
    hidden_multiple: int = 2

    lr: float = 0.04  # the peak learning rate of the block matrices; the next three multiply it
    embedding_rate: float = 5.0
    output_rate: float = 0.4
    gain_rate: float = 0.25
    momentum: float = 0.95  # Muon's
    adam_momentum: float = 0.8
    muon_rounds: int = 3  # the usual five are no better for their time
    weight_decay: float = 0.0  # of the block matrices, as a multiple of their learning rate
    table_decay: float = 0.0008  # of the embedding and the output layer, per step at the peak
    warmup_steps: int = 15
    decay_share: float = 0.6  # the rate falls to zero over this last part of the run

    # Speed tricks: see TRICKS below.
    head_start: bool = False
    muon: bool = True
    sampled_share: float = 0.9
    quick_norm: bool = True
    batched_attention: bool = True
    reuse_memory: bool = True

    def __post_init__(self) -> None:
        if self.width % self.head_width:
            lower = max(self.head_width, self.width - self.width % self.head_width)
            raise CourseError(
                f"A width of {self.width} does not divide into heads of {self.head_width}.\n"
                f"Try --width {lower} or --width {lower + self.head_width}."
            )

    @property
    def tokens(self) -> int:
        return self.steps * self.batch * self.context

    def shape(self, vocab_size: int) -> Shape:
        hidden = self.hidden_multiple * self.width
        return Shape(vocab_size, self.layers, self.width, self.head_width, hidden, self.context)

    def essentials(self) -> dict[str, Any]:
        """The fields that are not at their defaults."""
        values = {field: getattr(self, field.name) for field in dataclasses.fields(self)}
        return {field.name: value for field, value in values.items() if value != field.default}


# What `--without NAME` changes. Tables that start at random need larger steps.
TRICKS: dict[str, dict[str, Any]] = {
    "head-start": {"head_start": False, "embedding_rate": 5.0, "output_rate": 0.4},
    "muon": {"muon": False},
    "sampled-output": {"sampled_share": 0.0},
    "quick-norm": {"quick_norm": False},
    "batched-attention": {"batched_attention": False},
    "reuse-memory": {"reuse_memory": False},
}


def sized(layers: int, width: int, batch: int, steps: int) -> Recipe:
    """The tuned recipe for a size: every other setting follows from these four numbers."""
    recipe = Recipe(layers, width, batch, steps)
    return dataclasses.replace(
        recipe,
        head_start=True,
        embedding_rate=0.7,
        output_rate=0.2,
        adam_momentum=0.6,
        warmup_steps=5,
        decay_share=0.8,
        lr=round(5 / max(width, 64), 4),  # a wider model needs smaller steps
        momentum=0.9 if steps < 1000 else 0.95,  # a short run can't afford a long memory
        weight_decay=round(min(0.1, recipe.tokens / 80e6), 3),  # a long one must forget its start
        sampled_share=0.96 if batch < 32 else 0.0,  # large batches are for GPUs, and large models
    )


# Layers, width, batch and steps.
PRESETS = {
    "smoke": (1, 64, 4, 60),
    "quick": (3, 128, 16, 600),
    "long": (5, 192, 16, 1500),
    "gpu": (8, 256, 32, 3000),
}


def preset(name: str) -> Recipe:
    return sized(*PRESETS[name])


# Layers, width, batch, and about the fewest steps at which that size beats the one before it.
# The rungs above `long` are extrapolated.
LADDER = (
    (1, 64, 8, 0),
    (1, 96, 8, 180),
    (2, 96, 8, 320),
    (2, 128, 12, 450),
    (3, 128, 16, 700),
    (4, 160, 16, 1300),
    (5, 192, 16, 1900),
    (8, 256, 32, 2500),
    (8, 384, 32, 8000),
)
