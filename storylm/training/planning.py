"""From what the learner asked for to a recipe, and to a way of running it on this machine."""

import contextlib
import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil
import torch

from storylm.device import choose_device, is_out_of_memory, probe_bf16
from storylm.errors import CourseError, command, without
from storylm.recipes import LADDER, PRESETS, TRICKS, Recipe, Shape, sized
from storylm.store.frozen import Frozen
from storylm.store.runs import Execution, RunRecord
from storylm.training import ranks

MANY_PASSES = 5  # over the text: beyond this we warn
MOST_PASSES = 12  # and beyond this we shrink a plan, unless its steps were asked for
CONTINUING_PASSES = 3
CONTINUING_RATE = 0.3  # of the usual learning rate: a trained model has much to lose


@dataclass(frozen=True)
class Request:
    """The options that decide the result. None means: not given."""

    preset: str | None = None
    minutes: float | None = None
    steps: int | None = None
    seed: int | None = None
    layers: int | None = None
    width: int | None = None
    batch: int | None = None
    lr: float | None = None
    without: list[str] | None = None
    init_from: Path | None = None

    def given(self, *names: str) -> dict[str, Any]:
        values = {name: getattr(self, name) for name in names or vars(self)}
        return {name: value for name, value in values.items() if value is not None}

    @property
    def is_experiment(self) -> bool:
        return bool(self.given("layers", "width", "batch", "lr", "without"))

    def changes(self) -> dict[str, Any]:
        """The recipe's fields that the options set directly."""
        changes = self.given("layers", "width", "batch", "steps", "seed", "lr")
        for trick in self.without or []:
            changes |= TRICKS[trick]
        return changes

    def recipe(self, layers: int, width: int, batch: int, steps: int) -> Recipe:
        """The tuned recipe for that size, as far as the options leave it."""
        size = {"layers": layers, "width": width, "batch": batch, "steps": steps}
        return dataclasses.replace(sized(**size | self.given(*size)), **self.changes())


def passes(recipe: Recipe, train_tokens: int) -> float:
    return recipe.tokens / train_tokens


def preset_size(request: Request, device: str) -> tuple[str, tuple[int, int, int, int]]:
    name = request.preset or ("gpu" if device == "cuda" else "quick")
    return name, PRESETS[name]


def fit_to_text(recipe: Recipe, request: Request, train_tokens: int) -> tuple[Recipe, list[str]]:
    """Shrink a plan that would read a small text over and over."""
    if request.steps or passes(recipe, train_tokens) <= MOST_PASSES:
        return recipe, []
    windows = MOST_PASSES * train_tokens // recipe.context
    fitting = [rung for rung in LADDER if rung[1] <= recipe.width and windows / rung[2] >= rung[3]]
    layers, width, batch, _ = fitting[-1] if fitting else LADDER[0]
    smaller = request.recipe(layers, width, batch, max(1, windows // (request.batch or batch)))
    return smaller, [
        f"The text has only {train_tokens:,} training tokens, so the plan shrank from "
        f"{recipe.steps:,} steps to {smaller.steps:,}. Starting from a trained model gives better "
        "stories: see --init-from."
    ]


def continuing(source: Recipe, request: Request, most_tokens: int, train_tokens: int) -> Recipe:
    """A short, gentle recipe for a model that is already trained."""
    tokens = min(most_tokens, CONTINUING_PASSES * train_tokens)
    batch = request.batch or (4 if tokens < 1_000_000 else 8)
    recipe = request.recipe(
        source.layers, source.width, batch, max(20, tokens // (batch * source.context))
    )
    return dataclasses.replace(
        recipe,
        **TRICKS["head-start"],  # it would overwrite what the model knows
        context=source.context,
        head_width=source.head_width,
        hidden_multiple=source.hidden_multiple,
        lr=request.lr or round(recipe.lr * CONTINUING_RATE, 6),
        sampled_share=0.0,  # a new text's rare tokens need every update
    )


def new_record(recipe: Recipe, frozen: Frozen, **more: Any) -> RunRecord:
    fields: dict[str, Any] = {
        "inputs": frozen.fingerprints(),
        "vocab_size": frozen.tokenizer.size,
    } | more
    return RunRecord(recipe, data=str(frozen.folder), source=frozen.corpus.source.kind, **fields)


@dataclass(frozen=True)
class Machine:
    """The options that decide how a recipe is carried out."""

    device: str
    bf16: bool
    threads: int
    micro_batch: int | None = None
    compile: bool = False

    @classmethod
    def choose(
        cls, device: str = "auto", precision: str = "auto", threads: int | None = None, **rest: Any
    ) -> "Machine":
        chosen = choose_device(device)
        bf16 = probe_bf16(chosen).bf16 if precision == "auto" else precision == "bf16"
        return cls(chosen.type, bf16, threads or torch.get_num_threads(), **rest)

    @property
    def most_windows(self) -> int:
        return self.micro_batch or (32 if self.device == "cuda" else 16)

    def execution(self, recipe: Recipe) -> Execution:
        if recipe.batch < ranks.count():
            raise CourseError(
                f"{ranks.count()} ranks can't share a batch of {recipe.batch} windows.\n"
                f"Use fewer ranks, or --batch {ranks.count()}."
            )
        windows = -(-recipe.batch // ranks.count())
        micro_batch = min(windows, self.most_windows)
        return Execution(
            self.device, self.bf16, self.threads, micro_batch, ranks.count(), self.compile
        )


def bytes_needed(shape: Shape, windows: int) -> int:
    """Roughly: five copies of the weights, and what the backward pass keeps for each token."""
    per_token = shape.layers * (20 * shape.width + 4 * shape.hidden_width) + 3 * shape.vocab_size
    return 4 * (5 * shape.parameters + windows * shape.context * per_token)


def check_enough_tokens(recipe: Recipe, frozen: Frozen) -> None:
    tokens = len(frozen.tokens("train"))
    if tokens <= recipe.context:
        raise CourseError(
            f"{frozen.folder} has {tokens} training tokens, and one window needs "
            f"{recipe.context + 1}.\nAdd more text, or use a smaller --vocab-size on Day 1."
        )


def check_fits(recipe: Recipe, frozen: Frozen, execution: Execution) -> None:
    """Refuse at once what could only fail later."""
    check_enough_tokens(recipe, frozen)
    shape, memory = recipe.shape(frozen.tokenizer.size), psutil.virtual_memory().total
    windows = execution.micro_batch if execution.device != "cuda" else 0
    needed = bytes_needed(shape, windows) + 24 * recipe.batch * recipe.context
    if needed > memory:
        raise CourseError(
            f"A model of {shape.parameters:,} parameters needs about {needed / 1e9:,.0f} GB "
            f"to train like this, and this machine has {memory / 1e9:.0f} GB.\n"
            "Choose a smaller --width, --layers, --batch or --micro-batch."
        )


@contextlib.contextmanager
def explaining_memory(arguments: list[str], micro_batch: int) -> Iterator[None]:
    """Turn running out of memory into the command that needs less."""
    try:
        yield
    except (RuntimeError, MemoryError) as error:
        if not is_out_of_memory(error):
            raise
        smaller = command(
            "day3_train", *without(arguments, "--micro-batch"), "--micro-batch", micro_batch // 2
        )
        fix = f"The same tokens per step, in smaller parts:  {smaller}"
        if micro_batch == 1:
            fix = "Even one window is too much. Choose a smaller --width or fewer --layers."
        raise CourseError(f"Out of memory. Earlier checkpoints are untouched.\n{fix}") from None
