"""`storylm experiment`: did a change help, or was it luck? Each setting trains with each seed."""

import itertools
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from storylm.corpus.frozen import check_frozen
from storylm.edits import code_name
from storylm.lab.runs import differing, recipe_settings
from storylm.lab.verdict import CONFIDENCE, Comparison, Difference, SeedResult, Setting, compare
from storylm.places import DEFAULT_DATA
from storylm.runs.checkpoints import read_index
from storylm.runs.draft import Draft, draft_for, untimed_preset
from storylm.runs.folder import Run, is_broken, open_run, other_code, readable_runs
from storylm.runs.loop import DivergedError, Loop
from storylm.runs.plan import RecipeOptions, RunOptions
from storylm.runs.session import Session
from storylm.terminal import duration, heading, line, notice, one_line, plot, say, table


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
