"""Is one setting really better? Its scores are paired by seed, and judged by Student's t."""

import itertools
import math
import statistics
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

import numpy as np

CONFIDENCE = 0.95  # that all the intervals of an experiment hold at once
NO_RIVAL = (
    "There is nothing to compare yet. Edit the code and run this command again, or give --vary."
)
NEGLIGIBLE = 0.001  # bits per byte: rounding alone moves a run by about this much


@dataclass(frozen=True)
class SeedResult:
    run: str
    seed: int
    bits_per_byte: float | None  # None if it diverged
    seconds: float


@dataclass
class Setting:
    """One setting's results. If a seed diverged there is no mean, as the rest would flatter it."""

    name: str
    parameters: int
    runs: list[SeedResult]
    mean: float | None = field(init=False)
    standard_deviation: float | None = field(init=False)
    seconds: float = field(init=False)

    def __post_init__(self) -> None:
        scores, is_sound = self.scores, not self.diverged
        self.mean = statistics.mean(scores) if is_sound else None
        self.standard_deviation = statistics.stdev(scores) if is_sound and scores[1:] else None
        self.seconds = statistics.mean(trial.seconds for trial in self.runs)

    @property
    def scores(self) -> list[float]:
        return [trial.bits_per_byte for trial in self.runs if trial.bits_per_byte is not None]

    @property
    def diverged(self) -> int:
        return len(self.runs) - len(self.scores)


@dataclass(frozen=True)
class Difference:
    """The second's score less the first's."""

    first: str
    second: str
    mean: float
    interval: tuple[float, float] | None  # None with one seed
    better: str | None


@dataclass(frozen=True)
class Comparison:
    """What `experiment --json` prints."""

    settings: list[Setting]
    differences: list[Difference]
    winner: str | None
    verdict: str
    confidence: float = CONFIDENCE


def t_multiplier(confidence: float, freedom: int) -> float:
    """How many standard errors an interval needs on each side, with so many degrees of freedom.

    Write Student's t as sqrt(freedom) * tan(angle). The angle's density is then in proportion to
    cos(angle) ** (freedom - 1), which can simply be added up.
    """
    edges = np.linspace(0, math.pi / 2, 100_001)
    area = np.append(0, np.cumsum(np.cos((edges[:-1] + edges[1:]) / 2) ** (freedom - 1)))
    return math.sqrt(freedom) * math.tan(np.interp(confidence * area[-1], area, edges))


def difference(first: Setting, second: Setting, reach: float | None, twins: bool) -> Difference:
    gaps = [b - a for a, b in zip(first.scores, second.scores, strict=True)]
    mean = statistics.mean(gaps)
    if reach is None:
        return Difference(first.name, second.name, mean, None, None)
    margin = reach * statistics.stdev(gaps) / math.sqrt(len(gaps))
    is_clear = abs(mean) > max(margin, NEGLIGIBLE) and not twins
    better = (first if mean > 0 else second).name if is_clear else None
    return Difference(first.name, second.name, mean, (mean - margin, mean + margin), better)


def compare(settings: Sequence[Setting], twins: Collection[set[str]] = ()) -> Comparison:
    """`twins` are pairs of settings with one recipe: whatever lies between them is luck.

    Every pair is another chance of a false alarm, so the pairs share the risk (Bonferroni).
    """
    sound, seeds = [one for one in settings if not one.diverged], len(settings[0].runs)
    pairs = list(itertools.combinations(sound, 2))
    risk = (1 - CONFIDENCE) / max(1, len(pairs))
    reach = t_multiplier(1 - risk, seeds - 1) if seeds > 1 else None
    differences = [difference(a, b, reach, {a.name, b.name} in twins) for a, b in pairs]
    winner, verdict = judge(sound, differences, twins) if settings[1:] else (None, NO_RIVAL)
    failures = [one for one in settings if one.diverged]
    verdict += "".join(f" {one.name} diverged in {one.diverged} of {seeds}." for one in failures)
    return Comparison(list(settings), differences, winner, verdict)


def judge(
    sound: list[Setting], differences: list[Difference], twins: Collection[set[str]]
) -> tuple[str | None, str]:
    """A winner has to beat every other setting."""
    if not sound:
        return None, "No setting wins."
    best, *others = (one.name for one in sorted(sound, key=lambda one: one.mean or 0))
    if not others:
        return best, f"{best} wins, as the only setting with no diverged run."
    by_pair = {frozenset((one.first, one.second)): one for one in differences}
    against = {name: by_pair[frozenset((best, name))] for name in others}
    close = [name for name in others if not against[name].better]
    if not close:
        lead = abs(against[others[0]].mean)
        return best, f"{best} wins: it scores {lead:.3f} bits per byte below {others[0]}."
    nearest = against[close[0]]
    if {best, close[0]} in twins:
        reason = "They have the same recipe, so the gap between them is what luck alone does."
    elif nearest.interval is None:
        reason = "One seed can't tell a difference from luck: use --seeds 3."
    elif max(map(abs, nearest.interval)) < NEGLIGIBLE:
        reason = f"They differ by less than {NEGLIGIBLE} bits per byte."
    else:
        reason = (
            f"{best} leads by {abs(nearest.mean):.3f}, but that may be luck. "
            "More --seeds would narrow the interval."
        )
    beaten = [name for name in others if name not in close]
    rest = f" It is clear that {best} beats {' and '.join(beaten)}." if beaten else ""
    return None, f"It is too close to call between {' and '.join([best, *close])}. {reason}{rest}"
