"""Bits per byte against training seconds: against the classic GPT, and without each trick.

The contenders train in turns, each in its own process.
"""

import multiprocessing
from collections.abc import Iterator
from dataclasses import dataclass, replace
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np
import torch
from matplotlib.figure import Figure

from benchmarks import print_header, print_row
from benchmarks.classic import Classic, ClassicGPT, train_classic
from day3_train import train
from storylm.corpus.frozen import check_frozen
from storylm.fast.memory import reuse_memory
from storylm.runs.hardware import Hardware
from storylm.runs.loop import Training
from storylm.training.evaluation import evaluate
from storylm.training.recipe import PRESETS, TRICKS, Recipe, sized

TURNS = 20
COLUMNS = ("Layers x width, batch x context", "Seconds", "Bits per byte")
LENGTHS = (1, 0.25, 0.6, 1.25)  # of the full recipe's runs, to reach both sides of every row
TUTORIAL = Classic(5, 256, 8, 256, 1e-3, warmup=200, beta2=0.95, steps=1000)
NANOGPT = Classic(4, 128, 12, 64, 1e-3, steps=2000)
# For each budget in seconds: sizes to try at the first rate, then other rates for the best one.
SWEEPS = {
    30: ([(1, 64, 16, 64), (2, 96, 16, 64), (1, 128, 16, 64)], [6e-3, 3e-3, 1.2e-2]),
    480: ([(2, 128, 16, 128), (3, 160, 16, 128)], [4e-3, 2e-3]),
}
SHORT_SWEEPS = {5: ([(1, 64, 16, 64), (2, 96, 16, 64)], [6e-3, 3e-3])}
OURS = [(1, 64, 8, 50), (1, 64, 8, 110), (1, 64, 8, 150), (1, 96, 8, 400), (2, 96, 8, 650)]
OURS += [(2, 128, 12, 480), (2, 128, 12, 660), PRESETS["quick"]]


@dataclass(frozen=True)
class Contender:
    family: str
    settings: Recipe | Classic
    precision: str = "auto"


@dataclass(frozen=True)
class Result:
    family: str
    settings: str
    seconds: float
    bits_per_byte: float

    def cells(self) -> tuple[str, ...]:
        return self.family, self.settings, f"{self.seconds:.1f}", f"{self.bits_per_byte:.3f}"


def turns(pipe: Connection) -> Iterator[float]:
    """Give the share of the run to reach in this turn, and then wait for the next turn."""
    for turn in range(TURNS + 1):  # turn 0 is for setting up
        yield turn / TURNS
        pipe.send(None)
        pipe.recv()


def contend(contender: Contender, data: Path, pipe: Connection) -> None:
    """A contender's own process. After its last turn, it sends its result."""
    frozen, settings = check_frozen(data), contender.settings
    tokens, size = frozen.tokens("train"), frozen.tokenizer.size

    class InTurns(Training):
        def steps(self) -> Iterator[int]:
            for share in turns(pipe):
                self.until = round(self.recipe.steps * share)
                yield from super().steps()

    if isinstance(settings, Classic):
        reuse_memory()  # the baselines get this trick too
        torch.manual_seed(0)
        model: Any = ClassicGPT(settings, size)
        seconds, length = train_classic(model, tokens, turns(pipe)), f"lr {settings.lr:g}"
    else:
        execution = Hardware.choose("cpu", contender.precision).execution(settings)
        train(run := InTurns(settings, tokens, size, execution))
        model, seconds, length = run.model, run.seconds, f"{settings.steps} steps"
    score = evaluate(model, frozen.tokens("val"), frozen.corpus.val.bytes, settings.context)
    shape = f"{settings.layers} x {settings.width}, {settings.batch} x {settings.context}"
    pipe.send(Result(contender.family, f"{shape}, {length}", seconds, score.bits_per_byte))


def timed(contenders: list[Contender], data: Path) -> list[Result]:
    """One trains at a time, but they take turns, so a slow spell of the machine hits all alike."""
    spawn, pipes = multiprocessing.get_context("spawn"), []
    for contender in contenders:
        ours, theirs = spawn.Pipe()
        with theirs:  # once only the contender holds this end, its crash is an error here
            spawn.Process(target=contend, args=(contender, data, theirs), daemon=True).start()
        ours.recv()
        pipes.append(ours)

    def give_turn(pipe: Connection) -> Any:
        pipe.send(None)
        return pipe.recv()

    for _ in range(TURNS + 1):
        results = [give_turn(pipe) for pipe in pipes]
    for result in results:
        print_row(*result.cells())
    return results


def seconds_to_reach(bits_per_byte: float, results: list[Result]) -> float | None:
    """Between the two finished runs on either side, on a log scale of time. Never beyond them."""
    frontier: list[Result] = []
    for result in sorted(results, key=lambda result: result.seconds):
        if not frontier or result.bits_per_byte < frontier[-1].bits_per_byte:
            frontier.append(result)
    if bits_per_byte < frontier[-1].bits_per_byte:
        return None
    scores, times = [-r.bits_per_byte for r in frontier], np.log([r.seconds for r in frontier])
    return float(np.exp(np.interp(-bits_per_byte, scores, times)))


def draw(results: list[Result], out: Path) -> None:
    figure = Figure(figsize=(7.5, 4.2), layout="constrained")
    axes = figure.subplots()
    for family in dict.fromkeys(result.family for result in results):
        points = sorted((r.seconds, r.bits_per_byte) for r in results if r.family == family)
        style = "o-" if family.startswith("storylm") else "x" if "swept" in family else "s"
        axes.plot([x for x, _ in points], [y for _, y in points], style, label=family)
    axes.set(xscale="log", xlabel="training seconds", ylabel="validation bits per byte")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.grid(alpha=0.25, which="both")
    axes.legend(frameon=False, loc="lower left")
    figure.savefig(out, dpi=120)


def best_of(results: dict[Contender, Result], family: str) -> Contender:
    return min((c for c in results if c.family == family), key=lambda c: results[c].bits_per_byte)


def race(data: Path, out: Path, short: bool) -> None:
    print_header("The race", "Contender", *COLUMNS)
    precisions = ["bf16", "fp32"] if Hardware.choose("cpu").bf16 else ["fp32"]
    sizes = OURS[:2] if short else OURS
    first = [Contender(f"storylm, {p}", sized(*size), p) for p in precisions for size in sizes]
    if not short:
        first.append(Contender("the tutorial's CPU recipe", TUTORIAL))
        first.append(Contender("nanoGPT's CPU settings", NANOGPT))
    sweeps = SHORT_SWEEPS if short else SWEEPS
    families = {budget: f"classic, swept for {budget} s" for budget in sweeps}
    for budget, (shapes, rates) in sweeps.items():
        for shape in shapes:
            first.append(Contender(families[budget], Classic(*shape, rates[0], seconds=budget)))
    results = dict(zip(first, timed(first, data), strict=True))
    second = []
    for budget, (_, rates) in sweeps.items():
        best = best_of(results, families[budget])
        assert isinstance(best.settings, Classic)
        second += [Contender(best.family, replace(best.settings, lr=lr)) for lr in rates[1:]]
    results |= zip(second, timed(second, data), strict=True)
    draw(list(results.values()), out / "race.png")

    columns = (f"Ours, {precision}" for precision in precisions)
    print_header("Time to the same quality", "As good as the best of", "Its seconds", *columns)
    ours = [[r for r in results.values() if r.family == f"storylm, {p}"] for p in precisions]
    for family in dict.fromkeys(c.family for c in results if isinstance(c.settings, Classic)):
        rival = results[best_of(results, family)]
        times = [seconds_to_reach(rival.bits_per_byte, runs) for runs in ours]
        cells = [
            f"{t:.1f} s, {rival.seconds / t:.1f} times less" if t else "not reached" for t in times
        ]
        print_row(family, f"{rival.seconds:.0f}", *cells)


def ablation(data: Path, out: Path, short: bool) -> None:
    """Each row takes the same steps. Its cost is its time, over the full recipe's for its score."""
    print_header("Ablation runs", "Option", *COLUMNS)
    layers, width, batch, steps = PRESETS["smoke" if short else "quick"]
    recipes = [sized(layers, width, batch, round(steps * length)) for length in LENGTHS]
    recipe, bf16 = recipes[0], Hardware.choose("cpu").bf16
    contenders = [Contender("every trick", each) for each in recipes]
    for name, changes in list(TRICKS.items())[: 2 if short else None]:
        if bf16 or name != "batched-attention":  # which acts only in bf16
            changed = replace(recipe, **changes)
            contenders.append(Contender(f"`--without {name}`", changed))
    if bf16:
        contenders.append(Contender("`--precision fp32`", recipe, "fp32"))
    results = timed(contenders, data)
    full, rows = results[: len(LENGTHS)], results[len(LENGTHS) :]
    print_header("Ablation", "Option", "Seconds", "Bits per byte", "Time for equal quality")
    for row in (full[0], *rows):
        needed = seconds_to_reach(row.bits_per_byte, full)
        print_row(row.family, *row.cells()[2:], f"{row.seconds / needed:.2f}" if needed else "-")
