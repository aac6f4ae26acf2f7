"""`storylm experiment`: did a change help, or was it luck?

Every setting is trained with every seed, each as an ordinary run. The scores are then paired by
seed, and judged by Student's t.
"""

import itertools
import math
import statistics
import time
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from storylm.corpus.frozen import check_frozen
from storylm.edits import code_name
from storylm.lab.runs import differing, recipe_settings
from storylm.places import DEFAULT_DATA
from storylm.runs.checkpoints import read_index
from storylm.runs.draft import Draft, draft_for, untimed_preset
from storylm.runs.folder import Run, is_broken, open_run, other_code, readable_runs
from storylm.runs.loop import DivergedError, Loop
from storylm.runs.plan import RecipeOptions, RunOptions
from storylm.runs.session import Session
from storylm.terminal import duration, heading, line, notice, one_line, plot, say, table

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


def are_twins(first: Draft, second: Draft) -> bool:
    """Would they train the same model, given the same seed?"""
    same_recipe = replace(first.recipe, seed=second.recipe.seed) == second.recipe
    same_time = first.asked.minutes == second.asked.minutes
    if first.asked.minutes:  # a timed recipe gets its finish only once it has a length
        same_recipe &= first.asked.wants_finish == second.asked.wants_finish
    return same_recipe and same_time and first.inputs == second.inputs


def with_seeds(drafts: dict[str, Draft], count: int) -> dict[str, list[Draft]]:
    """Settings share their seeds. Twins get other ones, or they would be the very same runs."""
    seeded: dict[str, list[Draft]] = {}
    for name, draft in drafts.items():
        first = draft.recipe.seed
        others = [other for other in drafts.values() if other.recipe.seed != first]
        others += itertools.chain(*seeded.values())
        taken = {other.recipe.seed for other in others if are_twins(draft, other)}
        seeds = itertools.islice((n for n in itertools.count(first) if n not in taken), count)
        seeded[name] = [
            replace(draft, recipe=replace(draft.recipe, seed=n), asked=replace(draft.asked, seed=n))
            for n in seeds
        ]
    return seeded


def seconds_left(session: Session, drafts: Sequence[Draft]) -> list[float]:
    """For each of one setting's runs that has not finished."""
    first = drafts[0]
    session.execution(first.recipe, first.frozen)  # refuses a model that is too large
    runs = [run for run in map(Draft.existing, drafts) if not (run and run.summary())]
    if not runs or first.asked.minutes:
        return [60 * (first.asked.minutes or 0)] * len(runs)
    estimate, steps = session.measure(first.frozen, first.recipe), first.recipe.steps
    return [estimate.seconds(steps, (run and read_index(run).latest) or 0) for run in runs]


def carry_out(session: Session, draft: Draft) -> tuple[Run, SeedResult]:
    session = replace(session, options=replace(session.options, started=time.monotonic()))
    try:
        run = session.train(draft)
    except DivergedError as error:
        run = open_run(session.folder_for(draft))
        return run, SeedResult(str(run.folder), draft.recipe.seed, None, error.seconds)
    return run, result_of(run)


def result_of(run: Run) -> SeedResult:
    summary = run.result()
    broken = is_broken(summary.val_loss, run.record.vocab_size)
    score = None if broken else summary.val_bits_per_byte
    return SeedResult(str(run.folder), run.record.recipe.seed, score, summary.train_seconds)


def of_other_code(drafts: Sequence[Draft]) -> list[Setting]:
    """Finished runs with the same recipe and seeds. Each version of the code is one setting."""
    by_code: dict[str, dict[int, Run]] = defaultdict(dict)
    for run, draft in itertools.product(readable_runs(), drafts):
        if draft.is_like(run) and other_code(run) and run.finished:
            by_code[code_name(run.record.edits)][draft.recipe.seed] = run
    settings = []
    for name, by_seed in by_code.items():
        if len(by_seed) == len(drafts):
            runs = [by_seed[draft.recipe.seed] for draft in drafts]
            settings.append(Setting(name, runs[0].parameters, [*map(result_of, runs)]))
        else:
            notice(
                f"The {name} has only {len(by_seed)} of these {len(drafts)} seeds, so it is left "
                "out. Put that code back and run this command again, or give fewer --seeds."
            )
    return settings


def run_experiment(
    loop: Loop, settings: dict[str, RecipeOptions], seeds: int, options: RunOptions
) -> Comparison:
    """With only one setting, compare today's code with the runs of other versions of it."""
    frozen = check_frozen(options.data or DEFAULT_DATA)
    session = Session.begin(loop, options, quiet=True)
    usual = untimed_preset(next(iter(settings.values())), frozen, session.hardware.device)
    drafts = {name: draft_for(one, frozen, one.preset or usual) for name, one in settings.items()}
    seeded = with_seeds(drafts, seeds)
    heading("An experiment")
    frozen.practice_notice()
    announce(session, seeded)
    trials: dict[str, list[SeedResult]] = {name: [] for name in drafts}
    parameters = {}
    for number, name in itertools.product(range(seeds), drafts):  # in turns, so that times compare
        run, trial = carry_out(session, seeded[name][number])
        score = "diverged" if trial.bits_per_byte is None else f"{trial.bits_per_byte:.3f}"
        line(f"{name.ljust(max(map(len, drafts)))}  seed {trial.seed}  {trial.run}  {score}")
        trials[name].append(trial)
        parameters[name] = run.parameters
    pairs = itertools.combinations(drafts, 2)
    twins = [{a, b} for a, b in pairs if are_twins(drafts[a], drafts[b])]
    results = [Setting(name, parameters[name], trials[name]) for name in drafts]
    if len(results) == 1:
        results = [*of_other_code(*seeded.values()), *results]
    return compare(results, twins)


def announce(session: Session, seeded: dict[str, list[Draft]]) -> None:
    left = [seconds for drafts in seeded.values() for seconds in seconds_left(session, drafts)]
    count = sum(map(len, seeded.values()))
    each = f"{len(seeded)} settings with {count // len(seeded)} seeds each"
    say(f"{each if len(seeded) > 1 else 'One run for each seed'}: {count} runs.")
    done = f"{count - len(left)} of them already finished. " if len(left) < count else ""
    say(f"{done}Estimated time: {duration(sum(left))}. Ctrl-C saves; this command carries on.")
    firsts = [drafts[0] for drafts in seeded.values()]
    different = differing([recipe_settings(draft.recipe) for draft in firsts])
    if also := [n for n in ("lr", "steps") if n in different and not firsts[0].asked.given(n)]:
        say(f"Each setting also gets its own {' and '.join(also)}, as it would on Day 3.")
    line()


def setting_row(setting: Setting) -> tuple[str, ...]:
    deviation = setting.standard_deviation
    return (
        one_line(setting.name),
        f"{setting.parameters:,}",
        f"{setting.seconds:.0f}",
        "diverged" if setting.mean is None else f"{setting.mean:.3f}",
        "-" if deviation is None else f"{deviation:.3f}",
    )


def difference_row(difference: Difference) -> tuple[str, ...]:
    return (
        one_line(f"{difference.second} minus {difference.first}"),
        f"{difference.mean:+.3f}",
        " to ".join(f"{end:+.3f}" for end in difference.interval or ()) or "-",
        one_line(difference.better or "too close to call"),
    )


def show_sizes(settings: list[Setting]) -> None:
    """A point for each run, so that the seeds' scatter shows."""
    heading("What size buys")
    by_size = {s.name: [(s.parameters / 1000, score) for score in s.scores] for s in settings}
    plot(by_size, "thousands of parameters", "Bits per byte")
    by_time = {
        setting.name: [(t.seconds, t.bits_per_byte) for t in setting.runs if t.bits_per_byte]
        for setting in settings
    }
    line()
    plot(by_time, "seconds of training", "Bits per byte")


def show_comparison(comparison: Comparison) -> None:
    settings = comparison.settings
    if len({setting.parameters for setting in settings}) > 1:
        show_sizes(settings)
    heading("Bits per byte: lower wins")
    headers = ("setting", "parameters", "seconds", "mean", "standard deviation")
    table(headers, map(setting_row, settings))
    if differences := comparison.differences:
        line()
        headers_of_pairs = ("paired by seed", "mean", f"{CONFIDENCE:.0%} interval", "better")
        table(headers_of_pairs, map(difference_row, differences), align="lrrl")
        widened = " They are widened, so that all hold at once." if differences[1:] else ""
        say(f"An interval that includes 0 leaves room for no difference at all.{widened}", "dim")
    line()
    say(f"Verdict: {comparison.verdict}", "bold")
