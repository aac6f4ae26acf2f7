"""Day 3: train the GPT. Ctrl-C saves, and the same command carries on."""

import argparse
import dataclasses
import time
from pathlib import Path
from typing import TYPE_CHECKING

from storylm import script
from storylm.errors import DEFAULT_DATA, command, without
from storylm.recipes import PRESETS, TRICKS
from storylm.script import positive, whole
from storylm.store.frozen import check_frozen
from storylm.store.runs import current_run, make_current, open_run
from storylm.views.scores import practice_notice
from storylm.views.terminal import duration, heading, line, notice, say

if TYPE_CHECKING:  # torch takes seconds to load, so each step imports what it needs
    from storylm.training.opening import Order
    from storylm.training.pace import Pace
    from storylm.training.session import Session


def parse(arguments: list[str]) -> argparse.Namespace:
    parser = script.Parser("day3_train", __doc__, data=None)
    parser.add_argument("--preset", choices=PRESETS, help="default: gpu on CUDA, else quick")
    parser.option("--minutes", positive, "N", "measure this machine, and fill that time")
    parser.option("--steps", whole(1), "N", "the length of the run")
    parser.option("--seed", whole(0), "N", "for the starting weights and the batches (default: 0)")
    parser.option("--lr", positive, "X", "experiment: the peak learning rate")
    parser.option("--width", whole(1), "N", "experiment: numbers per token, a multiple of 32")
    parser.option("--layers", whole(1, 1000), "N", "experiment: how many blocks")
    parser.option("--batch", whole(1), "N", "experiment: windows of text in each step")
    parser.add_argument("--without", choices=TRICKS, action="append", help="switch a trick off")
    parser.option("--init-from", script.run_folder, "RUN", "continue that run's model on this data")

    parser.option(
        "--run", script.run_folder, "DIR", "the run's folder (default: named after the recipe)"
    )
    parser.option("--stop-after", whole(1), "N", "save and stop after N more steps")
    parser.flag("--fresh", "start again; the earlier run is renamed, not deleted")
    parser.flag("--reproduce", "train a finished run again, and compare the weights")
    parser.flag("--overfit", "memorise one batch, and save nothing")

    parser.add_argument("--device", choices=script.DEVICES, default="auto")
    parser.add_argument("--precision", choices=("auto", "bf16", "fp32"), default="auto")
    parser.option("--threads", whole(1, 1024), "N", "CPU threads (default: one for each core)")
    parser.option("--micro-batch", whole(1), "N", "windows in memory at once")
    parser.option("--eval-every", whole(1), "N", "steps between evaluations and checkpoints")
    parser.flag("--compile", "use torch.compile, which takes a while to start")
    options = parser.parse_args(arguments)
    parser.at_most_one(options, "reproduce", "overfit", "fresh")
    for size in ("preset", "steps", "overfit"):
        parser.at_most_one(options, "minutes", size)
    for size in ("minutes", "width", "layers", "overfit"):
        parser.at_most_one(options, "init_from", size)
    return options


def carry_on(session: "Session", pace: "Pace | None", options: argparse.Namespace) -> bool:
    """Train until the end, or until asked to stop. Returns whether Ctrl-C was pressed."""
    from storylm.training.pace import measure_pace
    from storylm.training.signals import stop_requests
    from storylm.views.training import follow

    trainer, recipe = session.trainer, session.run.record.recipe
    if trainer.step:
        say(f"Resuming from step {trainer.step:,}.")
    pace = pace or measure_pace(recipe, session.frozen, trainer.execution, seconds=0.5)
    say(f"Estimated time: {duration(pace.seconds(recipe.steps, trainer.step))} to finish.")
    if options.compile and (reason := trainer.compile()):
        notice(f"torch.compile failed ({reason}), so training goes on without it.")
    if changes := session.record_execution():
        notice(f"Since this run began, {changes}. A rerun may differ from it in the last digits.")
    with stop_requests() as stop:
        follow(session.advance(options.stop_after, options.eval_every, stop), trainer)
    return stop.is_set()


def train(order: "Order", options: argparse.Namespace, same: list[str]) -> str | None:
    from storylm.training import ranks
    from storylm.training.planning import explaining_memory
    from storylm.training.session import Session, source_sha256
    from storylm.views.training import show_first_story, show_plan, show_result

    again = command("day3_train", *same)
    heading("Day 3: training")
    practice_notice(order.frozen.corpus.source.kind, order.frozen.folder)
    with order.open(options.run, options.fresh) as run:
        execution = order.checked_execution(run.record.recipe)
        show_plan(run, order.frozen, execution)
        if run.record.minutes:
            line(f"The same run as a fixed command:  {order.fixed_command(run.record.recipe)}")
        with explaining_memory(same, execution.micro_batch):
            session = Session(run, order.frozen, execution)
            for note in order.notes + session.notes:
                notice(note)
            summary = run.summary() if session.trained else None
            interrupted = not session.trained and carry_on(session, order.pace, options)
        if ranks.rank():
            return None
        if summary:
            say("This run has already finished. To train it again, add --fresh.")
            if run.record.stretches[-1].source_sha256 != source_sha256():
                notice("The model or training code has changed since it was trained.")
        elif session.trained:
            summary = session.finish()
    earlier = current_run()
    if earlier is None or (summary and not order.request.is_experiment):
        make_current(run.folder)
    if summary is None:
        saved = f"Stopped and saved at step {session.trainer.step:,}."
        if interrupted:
            raise script.StoppedError(f"{saved}\nResume:  {again}")
        say(saved)
        return again
    show_result(run, order.frozen, summary)
    show_first_story(run)
    is_current = (current_run() or Path()).resolve() == run.folder.resolve()
    if is_current and earlier and earlier.resolve() != run.folder.resolve():
        back = command("runs", "--use", earlier)
        notice(f"Days 4 and 5 will now use this run.\nTo go back:  {back}")
    return command("day4_checkpoint", *(() if is_current else ("--run", run.folder)))


def main(arguments: list[str]) -> str | None:
    started = time.monotonic()
    options = parse(arguments)
    known = options.run and (options.run / "run.json").exists()
    data = open_run(options.run).data_folder(options.data) if known else options.data

    from storylm.training import ranks
    from storylm.training.experiments import MEMORISING_STEPS
    from storylm.training.opening import Order
    from storylm.training.planning import Machine, Request, explaining_memory
    from storylm.views.experiments import show_memorising, show_reproduction

    request = Request(**{f.name: getattr(options, f.name) for f in dataclasses.fields(Request)})
    how = {name: getattr(options, name) for name in ("threads", "micro_batch", "compile")}
    machine = Machine.choose(options.device, options.precision, **how)
    same = without(arguments, "--fresh", "--stop-after")
    with ranks.joined(machine.device), explaining_memory(same, machine.most_windows):
        if options.reproduce and (options.run or not request.given()):
            run = open_run(options.run)
            show_reproduction(run, run.frozen_data(options.data))
            return command("day4_checkpoint")
        order = Order(request, check_frozen(data or DEFAULT_DATA), machine, started)
        if options.reproduce:
            show_reproduction(open_run(order.default_folder()), order.frozen)
            return command("day4_checkpoint")
        if options.overfit:
            recipe = dataclasses.replace(order.recipe, steps=options.steps or MEMORISING_STEPS)
            show_memorising(recipe, order.frozen, order.checked_execution(recipe))
            return command("day3_train", data=order.frozen.folder)
        return train(order, options, same)


if __name__ == "__main__":
    script.run(main)
