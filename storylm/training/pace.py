"""How long a recipe will take on this machine, and the best recipe for a given time."""

import dataclasses
import itertools
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass

from storylm.device import wait_for
from storylm.recipes import LADDER, Recipe, Shape
from storylm.store.frozen import Frozen
from storylm.store.runs import Execution
from storylm.training.evaluation import validation_loss
from storylm.training.loop import GLANCE_TOKENS
from storylm.training.session import GLANCES
from storylm.training.trainer import Trainer

SECONDS_PER_SAVE = 0.1  # with its short sample
SECONDS_TO_WRAP_UP = 1.0  # the baselines, the plot and a story
FEWEST_STEPS = 20


@dataclass(frozen=True)
class Phase:
    """A stretch of a run in which every step costs the same, as shares of the run."""

    start: float
    end: float
    step_seconds: float


@dataclass(frozen=True)
class Pace:
    phases: list[Phase]
    other_seconds: float  # evaluating and saving

    def seconds(self, steps: int, done: int = 0) -> float:
        left = [(max(0, p.end - max(p.start, done / steps)), p.step_seconds) for p in self.phases]
        return steps * sum(share * seconds for share, seconds in left) + self.other_seconds

    def steps_within(self, seconds: float) -> int:
        steps = (seconds - self.other_seconds) / (self.seconds(1) - self.other_seconds)
        return max(FEWEST_STEPS, round(steps / 10) * 10)


def measure_pace(recipe: Recipe, frozen: Frozen, execution: Execution, seconds: float) -> Pace:
    """Time each phase's steps on a throwaway model, for about that long in all."""
    windows = max(1, recipe.batch // execution.ranks)
    recipe = dataclasses.replace(recipe, steps=100_000, batch=windows)
    alone = dataclasses.replace(execution, ranks=1)
    trainer = Trainer(recipe, frozen.tokens("train"), frozen.tokenizer.size, alone)

    def typical_seconds(work: Callable[[], object], allowed: float) -> float:
        work()  # the first time includes setting up
        times: list[float] = []
        while sum(times) < allowed or len(times) < 2:
            wait_for(trainer.device)
            started = time.perf_counter()
            work()
            wait_for(trainer.device)
            times.append(time.perf_counter() - started)
        return statistics.median(times)

    edges = sorted({0.0, recipe.sampled_share, 1.0})
    phases = []
    for start, end in itertools.pairwise(edges):
        trainer.step = int(start * recipe.steps) + 1
        phases.append(
            Phase(start, end, typical_seconds(trainer.take_step, seconds * (end - start)))
        )
    val = frozen.tokens("val")
    few = val[:1025]
    per_token = typical_seconds(lambda: validation_loss(trainer.model, few), 0) / len(few)
    glance = per_token * min(GLANCE_TOKENS, len(val)) + SECONDS_PER_SAVE
    return Pace(phases, (GLANCES + 1) * glance + per_token * len(val) + SECONDS_TO_WRAP_UP)


def rough_cost(shape: Shape, batch: int) -> float:
    """In proportion to a step's arithmetic. The sampled output layer scores about 400 entries."""
    return batch * (shape.block_weights + shape.width * min(400, shape.vocab_size))


def plan_for(
    deadline: float,
    build: Callable[[int, int, int, int], Recipe],
    frozen: Frozen,
    execution_of: Callable[[Recipe], Execution],
) -> tuple[Recipe, Pace]:
    """Climb to the largest size that can take enough steps by the deadline, and fill the time."""

    def measure(recipe: Recipe, seconds: float) -> Pace:
        return measure_pace(recipe, frozen, execution_of(recipe), seconds)

    rungs = [build(*rung) for rung in LADDER]
    costs = [rough_cost(rung.shape(frozen.tokenizer.size), rung.batch) for rung in rungs]
    level = 0
    while True:
        work = measure(rungs[level], 0.2).steps_within(deadline - time.monotonic()) * costs[level]
        within = [n for n, rung in enumerate(LADDER) if work / costs[n] >= rung[-1]]
        if max(within, default=0) <= level:
            break
        level = max(within)  # larger models use the processor better, so measure again from there
    measuring = min(6.0, max(1.0, (deadline - time.monotonic()) / 20))
    pace = measure(rungs[level], measuring)
    return build(*LADDER[level][:3], pace.steps_within(deadline - time.monotonic())), pace
