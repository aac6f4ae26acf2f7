"""Bits per byte against training seconds: ours, and the classic GPT's."""

import dataclasses
from pathlib import Path

from matplotlib.figure import Figure

from benchmarks.classic import Classic
from benchmarks.timing import Result, print_header, print_row, seconds_to_reach, timed
from storylm.recipes import preset, sized
from storylm.training.planning import Machine

TUTORIAL = Classic(5, 256, 8, 256, 1e-3, warmup=200, beta2=0.95, steps=1000)
NANOGPT = Classic(4, 128, 12, 64, 1e-3, steps=2000)
# For each budget in seconds: sizes to try at the first rate, then other rates for the best size.
SWEEPS = {
    30: ([(1, 64, 16, 64), (2, 96, 16, 64), (1, 128, 16, 64)], [6e-3, 3e-3, 1.2e-2]),
    480: ([(2, 128, 16, 128), (3, 160, 16, 128)], [4e-3, 2e-3]),
}
SHORT_SWEEPS = {5: ([(1, 64, 16, 64), (2, 96, 16, 64)], [6e-3, 3e-3])}
OURS = [(1, 64, 8, 220), (1, 64, 8, 300), (2, 96, 8, 450), (3, 96, 8, 750), (3, 96, 8, 1100)]


def sweep(
    budget: int, sizes: list[tuple[int, int, int, int]], rates: list[float], data: Path
) -> list[Result]:
    def attempt(settings: Classic) -> Result:
        return timed("classic, swept", settings, data)

    tried = {c: attempt(c) for c in (Classic(*size, rates[0], seconds=budget) for size in sizes)}
    best = min(tried, key=lambda settings: tried[settings].bits_per_byte)
    return [*tried.values(), *(attempt(dataclasses.replace(best, lr=lr)) for lr in rates[1:])]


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


def race(data: Path, out: Path, short: bool) -> None:
    print_header(
        "The race", "Contender", "Layers x width, batch x context", "Seconds", "Bits per byte"
    )
    precisions = ["bf16", "fp32"] if Machine.choose("cpu").bf16 else ["fp32"]
    sizes = [(1, 64, 8, 60), OURS[0]] if short else OURS
    ours = {
        p: [timed(f"storylm, {p}", sized(*size), data, p) for size in sizes] for p in precisions
    }
    rivals, others = {}, []
    if not short:
        rivals["the tutorial's CPU recipe"] = timed("the tutorial's CPU recipe", TUTORIAL, data)
        rivals["nanoGPT's CPU settings"] = timed("nanoGPT's CPU settings", NANOGPT, data)
    for budget, (shapes, rates) in (SHORT_SWEEPS if short else SWEEPS).items():
        tried = sweep(budget, shapes, rates, data)
        others += tried
        rivals[f"the best classic GPT in {budget} s"] = min(tried, key=lambda r: r.bits_per_byte)
    draw(
        [r for results in (*ours.values(), rivals.values(), others) for r in results],
        out / "race.png",
    )

    print_header(
        "Time to the same quality", "As good as", "Its seconds", *(f"Ours, {p}" for p in ours)
    )
    for name, rival in rivals.items():
        times = [seconds_to_reach(rival.bits_per_byte, results) for results in ours.values()]
        cells = [
            f"{t:.1f} s, {rival.seconds / t:.1f} times less" if t else "not reached" for t in times
        ]
        print_row(name, f"{rival.seconds:.0f}", *cells)


def presets(data: Path, out: Path, short: bool) -> None:
    print_header("Presets", "Preset", "Layers x width, batch x context", "Seconds", "Bits per byte")
    for name in ("smoke",) if short else ("quick", "long"):
        timed(f"`{name}`", preset(name), data)
