"""Opening a run, training it and reporting how it ended: for Day 3, Day 6 and experiments."""

import contextlib
import functools
import statistics
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from storylm.corpus.frozen import Frozen
from storylm.corpus.stories import CORPUS_NAMES
from storylm.edits import short_names
from storylm.errors import CourseError, command
from storylm.files import in_use, locked, set_aside
from storylm.interrupts import StoppedError
from storylm.places import current_run, is_run
from storylm.runs import ranks, timing
from storylm.runs.checkpoints import START
from storylm.runs.current import make_current
from storylm.runs.draft import EDITS, Draft, draft_like, untimed_preset, with_usual_finish
from storylm.runs.folder import Execution, Row, Run, is_broken, open_run, other_code
from storylm.runs.hardware import Hardware, check_fits, explaining_memory
from storylm.runs.loop import Loop, Training
from storylm.runs.plan import MANY_EPOCHS, RecipeOptions, RunOptions, epochs, tricks_on
from storylm.runs.saved import SavedTraining
from storylm.terminal import duration, line, notice, one_line, progress_bar, say
from storylm.training.batches import BatchSource
from storylm.training.recipe import Recipe, sized

BatchesOf = Callable[[Run, Frozen], BatchSource | None]  # None means windows of the training text


@dataclass(frozen=True)
class Session:
    loop: Loop
    options: RunOptions
    hardware: Hardware
    batches_of: BatchesOf = lambda run, frozen: None
    quiet: bool = False  # show only a progress bar

    @classmethod
    def begin(cls, loop: Loop, options: RunOptions, **rest: Any) -> "Session":
        how = {name: getattr(options, name) for name in ("threads", "micro_batch", "compile")}
        return cls(loop, options, Hardware.choose(options.device, options.precision, **how), **rest)

    def execution(self, recipe: Recipe, frozen: Frozen) -> Execution:
        execution = self.hardware.execution(recipe)
        check_fits(recipe, frozen, execution)
        return execution

    def measure(self, frozen: Frozen, recipe: Recipe, seconds: float = 0.5) -> timing.TimeEstimate:
        execution = self.execution(recipe, frozen)
        with explaining_memory(self.options.again, execution.micro_batch):
            return timing.estimate_time(self.loop, recipe, frozen, execution, seconds)

    def preset_for(self, asked: RecipeOptions, frozen: Frozen) -> str:
        """The machine is timed only if no option gives the size, and no run of --run has one."""
        folder, timed = self.options.folder, None
        if asked.leaves_size_open and not (folder and is_run(folder)):
            timed = timing.choose_preset(asked, frozen, functools.partial(self.measure, frozen))
        return timed or untimed_preset(asked, frozen, self.hardware.device)

    def folder_for(self, draft: Draft) -> Path:
        if not self.options.folder:
            self.execution(draft.recipe, draft.frozen)  # before a model of that size is built
        return self.options.folder or draft.default_folder()

    def train(self, draft: Draft) -> Run:
        """Resume or create the draft's run, and train it. It has a summary if it finished."""
        if draft.asked.minutes and ranks.count() > 1:
            raise CourseError(
                "--minutes times one process.\nWith torchrun, use --preset or --steps."
            )
        folder, estimate = self.folder_for(draft), None
        with contextlib.ExitStack() as stack:
            if ranks.rank() == 0:
                stack.enter_context(in_use(draft.frozen.folder))
                draft = self.make_way(draft, folder)
                stack.enter_context(locked(folder))
                if is_run(folder):
                    draft.check_resumes(open_run(folder))
                else:
                    estimate = self.create(draft, folder)
            ranks.wait_for_all()
            return self.carry_on(open_run(folder), draft, estimate)

    def make_way(self, draft: Draft, folder: Path) -> Draft:
        """Refuse a folder that holds something else. With --fresh, rename the run that is there."""
        asked, exists = draft.asked, is_run(folder)
        if asked.init_from and folder.resolve() == asked.init_from.resolve():
            raise CourseError(f"{folder} is the run to start from.\nChoose another --run.")
        leftovers = ("tokenizer.json", START, EDITS)  # of a crash before run.json was written
        if not exists and any(path.name not in leftovers for path in folder.glob("[!.]*")):
            raise CourseError(
                f"{folder} holds other files, and is not a run.\nChoose another --run."
            )
        if exists and not self.options.fresh:
            return draft
        if exists and self.options.folder and not asked.given():
            draft = draft_like(open_run(folder), draft.frozen, asked)
        if not asked.minutes:
            self.execution(draft.recipe, draft.frozen)
        if exists:
            with locked(folder):  # refuses while another process trains it
                pass
            notice(f"The earlier run was moved to {set_aside(folder)}.")
        return draft

    def create(self, draft: Draft, folder: Path) -> timing.TimeEstimate | None:
        """Returns the recipe's speed, if planning had to measure it."""
        estimate = None
        if minutes := draft.asked.minutes:
            deadline = self.options.started + 60 * minutes
            measure = functools.partial(self.measure, draft.frozen)
            recipe, estimate = timing.plan_for(deadline, draft.asked, draft.tokenizer.size, measure)
            draft = draft.fitted_to_text(recipe)
        if draft.shrunk_from:
            notice(
                f"The text has only {len(draft.frozen.tokens('train')):,} training tokens, so the "
                f"plan shrank from {draft.shrunk_from:,} steps to {draft.recipe.steps:,}. Starting "
                "from a trained model gives better stories: see --init-from."
            )
        draft.create(folder)
        return None if draft.shrunk_from else estimate

    def carry_on(self, run: Run, draft: Draft, estimate: timing.TimeEstimate | None) -> Run:
        options, recipe, frozen = self.options, run.record.recipe, draft.frozen
        execution, batches = self.execution(recipe, frozen), self.batches_of(run, frozen)
        if not self.quiet:
            show_plan(run, frozen, execution)
            if run.record.minutes:
                line(f"The same run as a fixed command:\n  {fixed_command(recipe, frozen)}")
        training = SavedTraining(run, frozen, execution, options)
        training.batches = batches or training.batches
        difference = other_code(run)
        if training.finished and run.summary():
            if not self.quiet:
                say("This run has already finished. To train it again, add --fresh.")
            if difference:
                notice(f"{difference} The scores below are from then.")
            return run
        if difference:
            raise CourseError(
                f"{difference}\nTo resume it, put the code back as it was. "
                "To train today's code, leave out --run, or add --fresh."
            )
        if not (training.finished or self.quiet):
            if training.step:
                say(f"Resuming from step {training.step:,}.")
            estimate = estimate or self.measure(frozen, recipe)
            seconds = estimate.seconds(recipe.steps, training.step)
            say(f"Estimated time: {duration(seconds)} to finish.")
        self.follow(training)
        return self.conclude(training)

    def follow(self, training: Training) -> list[Row]:
        """Run the loop under a progress bar, with a line for each evaluation. Returns the rows."""
        recipe, rows = training.recipe, list[Row]()

        def show(row: Row) -> None:
            rows.append(row)
            if row.loss is not None:
                loss = statistics.mean(row.loss for row in rows[-10:] if row.loss is not None)
                speed = row.step * recipe.batch * recipe.context / max(row.seconds, 1e-3)
                bar.set_description_str(f"loss {loss:.3f}, {speed:,.0f} tokens/s", refresh=False)
                bar.update(row.step - bar.n)
            if row.val_loss is not None and not self.quiet:
                bar.clear()
                sample = one_line(row.sample or "")[:44]
                line(f"step {row.step:>5}  validation {row.val_loss:.3f}  {sample}")

        training.on_row = show
        layout = "{percentage:3.0f}%|{bar}| {n}/{total} {desc}, {remaining} left"
        steps, done = recipe.steps, training.step
        bar = progress_bar(total=steps, initial=done, bar_format=layout, smoothing=0.02)
        with explaining_memory(self.options.again, training.execution.micro_batch), bar:
            self.loop(training)
        return rows

    def conclude(self, training: SavedTraining) -> Run:
        run = training.run
        if ranks.rank():
            return run
        size = run.config.vocab_size
        broken = training.finished and is_broken(training.summarise().val_loss, size)
        if not (current_run() or self.quiet or run.record.tuning or broken):
            make_current(run.folder)  # a folder's first run, even if it was stopped
        saved = f"Stopped and saved at step {training.step:,}."
        if training.interrupted and (self.quiet or not training.finished):
            raise StoppedError(f"{saved}\nResume:  {self.resume(run)}")
        if not training.finished:
            say(saved)
        return run

    def resume(self, run: Run) -> str:
        return run.resume if run.record.tuning else command(*self.options.again)


def fixed_command(recipe: Recipe, frozen: Frozen) -> str:
    """The command that trains a timed run's recipe on any machine, however long it takes."""
    size = {name: getattr(recipe, name) for name in ("layers", "width", "batch", "steps")}
    usual, given = sized(**size), list(size.items())
    if recipe.head_width != usual.head_width:
        given.append(("heads", recipe.width // recipe.head_width))
    for name in ("context", "seed", "lr"):
        if getattr(recipe, name) != getattr(usual, name):
            given.append((name, getattr(recipe, name)))
    expected = tricks_on(with_usual_finish(sized(**size, context=recipe.context), frozen))
    given += [("without", trick) for trick in expected if trick not in tricks_on(recipe)]
    words = [word for name, value in given for word in (f"--{name}", value)]
    return command("day3_train", *words, data=frozen.folder)


def show_plan(run: Run, frozen: Frozen, execution: Execution) -> None:
    recipe, source = run.record.recipe, CORPUS_NAMES[run.record.source]
    times = epochs(recipe, len(frozen.tokens("train")))
    ranks_note = f", {execution.ranks} ranks" if execution.ranks > 1 else ""
    line(f"run:    {run.folder}")
    say(f"model:  {recipe.layers} x {recipe.width} (layers x width), {run.parameters:,} parameters")
    if run.record.edits:
        say(f"edited: {short_names(run.record.edits)}")
    say(
        f"plan:   {recipe.steps:,} steps of {recipe.batch} x {recipe.context} tokens, "
        f"{times:.2f} epochs over {source}"
    )
    if recipe.simple_steps:
        say(f"finish: {recipe.simple_steps:,} of them on simple stories, which raises the loss")
    precision = "bf16" if execution.bf16 else "fp32"
    say(f"device: {execution.device}, {precision}, {execution.threads} threads{ranks_note}")
    if times > MANY_EPOCHS:
        notice(
            f"This run reads its text {times:.0f} times over, and may start to memorise it. "
            "The best checkpoint by validation is kept as well as the last."
        )
