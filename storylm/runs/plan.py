"""From the learner's options to a recipe. Nothing here loads torch."""

import dataclasses
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from storylm.errors import CourseError
from storylm.training.recipe import SIMPLE_FINISH, WITHOUT, Recipe, sized

Size = tuple[int, int, int, int]  # layers, width, batch and steps

# The steps are about the fewest at which that size beats the one before it. The rungs above `long`
# are extrapolated.
LADDER = [
    (1, 64, 8, 0),
    (1, 96, 8, 180),
    (2, 96, 8, 320),
    (2, 128, 12, 450),
    (3, 128, 16, 700),
    (4, 160, 16, 1300),
    (5, 192, 16, 1900),
    (8, 256, 32, 2500),
    (8, 384, 32, 8000),
]
MANY_EPOCHS = 5  # beyond this we warn
MOST_EPOCHS = 12  # and beyond this we shrink a plan, unless its steps were asked for
OVERFIT_MARGIN = 0.02  # nats by which validation must worsen before we call it overfitting
CONTINUING_EPOCHS = 3
CONTINUING_RATE = 0.3  # of the usual learning rate: a higher one would undo earlier training
# The head start would overwrite what a model knows, and so would the rates for random tables.
ALREADY_TRAINED: dict[str, Any] = {
    "head_start": False,
    "embedding_rate": Recipe.embedding_rate,
    "output_rate": Recipe.output_rate,
}


@dataclass(frozen=True)
class RecipeOptions:
    """The options that decide the result. None means: not given."""

    preset: str | None = None
    minutes: float | None = None
    steps: int | None = None
    seed: int | None = None
    layers: int | None = None
    width: int | None = None
    heads: int | None = None
    context: int | None = None
    batch: int | None = None
    lr: float | None = None
    without: tuple[str, ...] | None = None
    init_from: Path | None = None
    extend: int | None = None  # steps, for the run of `init_from`

    def given(self, *names: str) -> dict[str, Any]:
        values = {name: getattr(self, name) for name in names or vars(self)}
        return {name: value for name, value in values.items() if value is not None}

    @property
    def is_experiment(self) -> bool:
        return bool(self.given("layers", "width", "heads", "context", "batch", "lr", "without"))

    @property
    def wants_finish(self) -> bool:
        return SIMPLE_FINISH not in (self.without or ())

    def changes(self, width: int) -> dict[str, Any]:
        """The fields that the options set directly, in a recipe of that width."""
        changes = self.given("layers", "width", "context", "batch", "steps", "seed", "lr")
        if self.heads:
            changes["head_width"] = (self.width or width) // self.heads
        for trick in self.without or []:
            changes |= WITHOUT[trick]
        return changes

    def splits(self, width: int) -> bool:
        """RoPE turns pairs of numbers, so a head needs an even count of them."""
        return width % (2 * self.heads if self.heads else Recipe.head_width) == 0

    def ladder(self) -> list[Size]:
        return [rung for rung in LADDER if self.splits(self.width or rung[1])] or LADDER

    def recipe(self, layers: int, width: int, batch: int, steps: int) -> Recipe:
        """The default recipe for that size, with these options applied."""
        size = {"layers": layers, "width": width, "batch": batch, "steps": steps}
        recipe = sized(**size | self.given(*size, "context"))
        if not self.splits(recipe.width):
            unit = 2 * self.heads if self.heads else Recipe.head_width
            lower = max(unit, recipe.width - recipe.width % unit)
            heads = f"{self.heads} heads of an even size" if self.heads else f"heads of {unit}"
            raise CourseError(
                f"A width of {recipe.width} does not divide into {heads}.\n"
                f"Try --width {lower} or --width {lower + unit}, or other --heads."
            )
        return dataclasses.replace(recipe, **self.changes(recipe.width))

    @property
    def leaves_size_open(self) -> bool:
        sizes = ("preset", "minutes", "steps", "layers", "width", "heads", "context", "batch")
        return not self.given(*sizes, "init_from")


@dataclass(frozen=True)
class RunOptions:
    """The options that say where a run is kept, and how it is carried out."""

    again: tuple[str, ...] = ()  # the command's name and arguments, which also resume it
    started: float = 0  # when the command did, by time.monotonic
    data: Path | None = None
    folder: Path | None = None
    fresh: bool = False
    stop_after: int | None = None
    eval_every: int | None = None
    device: str = "auto"
    precision: str = "auto"
    threads: int | None = None
    micro_batch: int | None = None
    compile: bool = False


def tricks_on(recipe: Recipe) -> list[str]:
    """The names that `--without` could still switch off in this recipe."""
    return [name for name, changes in WITHOUT.items() if getattr(recipe, next(iter(changes)))]


def epochs(recipe: Recipe, train_tokens: int) -> float:
    return recipe.tokens / train_tokens


def fit_to_text(recipe: Recipe, options: RecipeOptions, train_tokens: int) -> Recipe:
    """Shrink a plan that would read a small text over and over."""
    if options.steps or epochs(recipe, train_tokens) <= MOST_EPOCHS:
        return recipe
    windows = MOST_EPOCHS * train_tokens // recipe.context
    ladder = options.ladder()
    fitting = [rung for rung in ladder if rung[1] <= recipe.width and windows / rung[2] >= rung[3]]
    layers, width, batch, _ = fitting[-1] if fitting else ladder[0]
    return options.recipe(layers, width, batch, max(1, windows // (options.batch or batch)))


def extending(source: Recipe, options: RecipeOptions, steps: int) -> Recipe:
    """More steps for a finished run. A smaller batch or a higher rate would make it worse."""
    usual = sized(source.layers, source.width, source.batch, steps, source.context)
    recipe = dataclasses.replace(
        source,
        steps=steps,
        simple_steps=0,
        seed=source.seed + 1,  # its own seed would bring the same batches again
        lr=round(min(source.lr, usual.lr * CONTINUING_RATE), 6),
        momentum=usual.momentum,
        weight_decay=usual.weight_decay,
    )
    return dataclasses.replace(recipe, **options.changes(source.width) | ALREADY_TRAINED)


def continuing(
    source: Recipe, options: RecipeOptions, most_tokens: int, train_tokens: int
) -> Recipe:
    """A short, gentle recipe for a model that is already trained."""
    tokens = min(most_tokens, CONTINUING_EPOCHS * train_tokens)
    batch = options.batch or (4 if tokens < 1_000_000 else 8)
    steps = options.steps or max(20, tokens // (batch * source.context))
    recipe = sized(source.layers, source.width, batch, steps)
    recipe = dataclasses.replace(recipe, **options.changes(source.width))
    return dataclasses.replace(
        recipe,
        **ALREADY_TRAINED,
        context=source.context,
        head_width=source.head_width,
        hidden_multiple=source.hidden_multiple,
        lr=options.lr or round(recipe.lr * CONTINUING_RATE, 6),
        sampled_share=0.0,  # a new text's rare tokens need every update
    )


def usual_preset(device: str) -> str:
    """The preset to use when the machine is not timed, as with --steps or in an experiment."""
    return "gpu" if device == "cuda" else "quick"
