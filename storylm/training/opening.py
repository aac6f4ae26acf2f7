"""Finding the run that a request means: an existing one to carry on, or a new one."""

import contextlib
import dataclasses
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from storylm.errors import CourseError, command
from storylm.locks import in_use, locked
from storylm.recipes import Recipe
from storylm.store.checkpoints import Trained, load_trained, weights_sha256
from storylm.store.frozen import Frozen
from storylm.store.runs import RUNS, Execution, Run, open_run, run_name, set_aside
from storylm.training import planning, ranks
from storylm.training.pace import Pace, plan_for
from storylm.training.planning import Machine, Request
from storylm.training.session import START, create_run, differences, starting_weights


@dataclass
class Order:
    """A request, worked out as far as it can be without a stopwatch."""

    request: Request
    frozen: Frozen
    machine: Machine
    started: float = dataclasses.field(default_factory=time.monotonic)

    def __post_init__(self) -> None:
        request, tokens = self.request, len(self.frozen.tokens("train"))
        self.inputs, self.source = self.frozen.fingerprints(), self.load_source()
        self.label, size = planning.preset_size(request, self.machine.device)
        self.recipe = request.recipe(*size)
        self.notes: list[str] = []
        self.pace: Pace | None = None  # if planning measured it
        if self.source:
            self.label = "continued"
            self.inputs["start"] = weights_sha256(self.source.model.state_dict())
            source = self.source.run.record.recipe
            self.recipe = planning.continuing(source, request, self.recipe.tokens, tokens)
            self.notes = list(self.source.notes)
        elif not request.minutes:
            self.recipe, self.notes = planning.fit_to_text(self.recipe, request, tokens)

    def load_source(self) -> Trained | None:
        if not self.request.init_from:
            return None
        source = load_trained(open_run(self.request.init_from))
        if source.tokenizer.sha256 != self.frozen.tokenizer.sha256:
            fix = command(
                "day1_tokenizer", "--init-from", source.run.folder, data=self.frozen.folder
            )
            raise CourseError(
                f"{source.run.folder} uses another tokenizer than {self.frozen.folder}, so the ids "
                f"would mean nothing to it.\nBorrow its tokenizer first:  {fix}"
            )
        return source

    def default_folder(self) -> Path:
        if minutes := self.request.minutes:
            asked = {"minutes": minutes, **self.request.changes()}
            return RUNS / run_name(f"{minutes:g}min", asked, self.inputs)
        return RUNS / run_name(self.label, self.recipe.essentials(), self.inputs)

    def timed_recipe(self, minutes: float) -> Recipe:
        deadline = self.started + 60 * minutes
        timed, pace = plan_for(deadline, self.request.recipe, self.frozen, self.checked_execution)
        recipe, notes = planning.fit_to_text(timed, self.request, len(self.frozen.tokens("train")))
        self.notes += notes
        self.pace = pace if recipe == timed else None
        return recipe

    def fixed_command(self, recipe: Recipe) -> str:
        """The command that trains a timed run's recipe on any machine, however long it takes."""
        size = {name: getattr(recipe, name) for name in ("layers", "width", "batch", "steps")}
        options = [*(size | self.request.given("seed", "lr")).items()]
        options += [("without", trick) for trick in self.request.without or []]
        words = [word for name, value in options for word in (f"--{name}", value)]
        return command("day3_train", *words, data=self.frozen.folder)

    def checked_execution(self, recipe: Recipe) -> Execution:
        execution = self.machine.execution(recipe)
        planning.check_fits(recipe, self.frozen, execution)
        return execution

    def check_matches(self, run: Run) -> None:
        """With no preset, the options are compared with the run's own recipe."""
        request, record = self.request, run.record
        wanted = self.recipe
        if request.minutes or not (request.preset or request.init_from):
            wanted = dataclasses.replace(record.recipe, **request.changes())
        before = {**vars(record.recipe), **record.inputs, "minutes": record.minutes}
        after = before | vars(wanted) | self.inputs | request.given("minutes")
        if changes := differences(before, after):
            raise CourseError(
                f"{run.folder} was started differently, so it can't be resumed like this:\n  "
                + "\n  ".join(changes)
                + "\nGive its first options and data, choose another --run, or add --fresh."
            )

    def prepare(self, folder: Path, fresh: bool, stack: contextlib.ExitStack) -> None:
        request = self.request
        if self.source and folder.resolve() == self.source.run.folder.resolve():
            raise CourseError(f"{folder} is the run to start from.\nChoose another --run.")
        exists = (folder / "run.json").exists()
        ours = ("tokenizer.json", START)  # what a crash before run.json can leave
        if not exists and any(p.name not in ours for p in folder.glob("[!.]*")):
            raise CourseError(
                f"{folder} holds other files, and is not a run.\nChoose another --run."
            )
        recipe, start = self.recipe, self.source.model.state_dict() if self.source else None
        if exists and fresh and not request.given():  # the same recipe, from the beginning
            old = open_run(folder)
            recipe, start = old.record.recipe, starting_weights(old)
            self.inputs |= {"start": weights_sha256(start)} if start else {}
            self.notes = []
        if not request.minutes and (fresh or not exists):
            self.checked_execution(recipe)
        if exists and fresh:
            with locked(folder):
                pass
            self.notes.append(f"The earlier run was moved to {set_aside(folder)}.")
        stack.enter_context(locked(folder))
        if (folder / "run.json").exists():
            self.check_matches(open_run(folder))
            self.notes = []
            return
        recipe = self.timed_recipe(request.minutes) if request.minutes else recipe
        record = planning.new_record(
            recipe, self.frozen, inputs=self.inputs, minutes=request.minutes
        )
        create_run(Run(folder, record), self.frozen, start)

    @contextlib.contextmanager
    def open(self, folder: Path | None, fresh: bool) -> Iterator[Run]:
        """The run, created if need be, and ours alone until the block ends."""
        if self.request.minutes and ranks.count() > 1:
            raise CourseError(
                "--minutes times one process.\nWith torchrun, use --preset or --steps."
            )
        folder = folder or self.default_folder()
        with contextlib.ExitStack() as stack:
            if ranks.rank() == 0:
                stack.enter_context(in_use(self.frozen.folder))
                self.prepare(folder, fresh, stack)
            ranks.wait_for_all()
            yield open_run(folder)
