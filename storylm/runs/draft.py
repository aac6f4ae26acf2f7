"""A draft is what a new run would be made of. It finds an existing run like it, or creates one."""

import contextlib
import functools
import hashlib
import itertools
import json
import re
from dataclasses import dataclass, field, replace
from pathlib import Path

from storylm.corpus.frozen import Frozen
from storylm.edits import Edits, sources, todays_edits
from storylm.errors import CourseError, command
from storylm.files import write_over
from storylm.model.gpt import GPT
from storylm.places import RUNS, is_run
from storylm.runs import plan
from storylm.runs.checkpoints import START, Tensors, serialised, starting_weights, weights_sha256
from storylm.runs.folder import Run, RunRecord, differences, open_run, other_code, readable_runs
from storylm.runs.loading import Trained, load_trained
from storylm.runs.plan import RecipeOptions, usual_preset
from storylm.runs.upgrading import carries_over
from storylm.tokens.tokenizer import Tokenizer, with_roles
from storylm.training.recipe import PRESETS, Recipe
from storylm.training.simple import finish_steps

START_DATA = "start train.bin"  # among the inputs: what the starting weights were last trained on
DECIDING_INPUTS = ("tokenizer", "train.bin", "val.bin", "start", "tuning")
EDITS = "edits"  # in a run: copies of the edited files, to read and never to run
OUR_NAME = re.compile(r".+-[0-9a-f]{8}(-edit\d+)?")  # of a run that the learner did not name


def with_usual_finish(recipe: Recipe, frozen: Frozen) -> Recipe:
    """Only stories get the simple finish, and not in a run that may learn them by heart."""
    tokens = len(frozen.tokens("train"))
    if plan.epochs(recipe, tokens) <= plan.MANY_EPOCHS and frozen.is_like_tinystories:
        return replace(recipe, simple_steps=finish_steps(recipe, tokens))
    return recipe


@dataclass(frozen=True)
class Draft:
    label: str  # the start of the folder's name
    recipe: Recipe
    frozen: Frozen
    asked: RecipeOptions = field(default_factory=RecipeOptions)
    start: Tensors | None = None  # weights to begin with
    more_inputs: dict[str, str] = field(default_factory=dict)
    own_tokenizer: Tokenizer | None = None  # if it is not the data's
    tuning: dict[str, float | str] | None = None
    shrunk_from: int | None = None  # steps, if the text is too small for them
    origin: str | None = None  # the name of the run that `start` is from
    private: bool = False  # was that run?
    experiment: bool = False  # set when --fresh starts an experiment again

    @property
    def edits(self) -> Edits:
        return todays_edits(tuning=bool(self.tuning))

    @property
    def tokenizer(self) -> Tokenizer:
        return self.own_tokenizer or self.frozen.tokenizer

    @functools.cached_property
    def inputs(self) -> dict[str, str]:
        inputs = self.frozen.fingerprints() | self.more_inputs
        if self.own_tokenizer:
            inputs["grown tokenizer"] = self.own_tokenizer.sha256
        if self.start:
            inputs["start"] = weights_sha256(self.start)
        return inputs

    def after(self, source: Run) -> "Draft":
        return replace(self, origin=source.folder.resolve().name, private=source.record.private)

    def fitted_to_text(self, recipe: Recipe) -> "Draft":
        fitted = plan.fit_to_text(recipe, self.asked, len(self.frozen.tokens("train")))
        shrunk_from = None if fitted == recipe else recipe.steps
        return replace(self, recipe=self.with_finish(fitted), shrunk_from=shrunk_from)

    def with_finish(self, recipe: Recipe) -> Recipe:
        return with_usual_finish(recipe, self.frozen) if self.asked.wants_finish else recipe

    def is_like(self, run: Run) -> bool:
        """Is that its recipe and data? A timed run has whatever size its timing gave it."""
        record, recipe = run.record, self.recipe
        if record.minutes != self.asked.minutes:
            return False
        if record.minutes:
            stored = record.recipe
            if not self.asked.splits(self.asked.width or stored.width):
                return False
            recipe = self.asked.recipe(stored.layers, stored.width, stored.batch, stored.steps)
            recipe = self.with_finish(recipe)
        other = {key for key in DECIDING_INPUTS if record.inputs.get(key) != self.inputs.get(key)}
        is_same = recipe == record.recipe and not other
        return is_same or carries_over(run, self.label, recipe, other)

    def existing(self) -> Run | None:
        runs = (run for run in readable_runs() if OUR_NAME.fullmatch(run.folder.name))
        return next((run for run in runs if self.is_like(run) and not other_code(run)), None)

    def default_folder(self) -> Path:
        """The matching run's folder, or else a new name, made from the recipe and the inputs."""
        if run := self.existing():
            return run.folder
        timed = [self.asked.given()] if self.asked.minutes else []  # its recipe is not known yet
        identity = json.dumps([vars(self.recipe), self.inputs, *timed], sort_keys=True)
        name = f"{self.label}-{hashlib.sha256(identity.encode()).hexdigest()[:8]}"
        if not self.edits:
            return RUNS / name
        folders = (RUNS / f"{name}-edit{number}" for number in itertools.count(1))
        return next(folder for folder in folders if not is_run(folder))

    def check_resumes(self, run: Run) -> None:
        """Refuse options that contradict the run. One that is not given takes the run's value."""
        if self.is_like(run):
            return
        asked, record, wanted = self.asked, run.record, self.recipe
        if asked.minutes or not (asked.preset or asked.init_from):
            wanted = replace(record.recipe, **asked.changes(record.recipe.width))
        before = {**vars(record.recipe), **record.inputs, "minutes": record.minutes}
        inputs = {name: self.inputs[name] for name in DECIDING_INPUTS if name in self.inputs}
        if changes := differences(before, before | vars(wanted) | inputs | asked.given("minutes")):
            raise CourseError(
                f"{run.folder} was started differently, so it can't be resumed like this:\n  "
                + "\n  ".join(changes)
                + "\nGive its first options and data, choose another --run, or add --fresh."
            )

    def create(self, folder: Path) -> Run:
        """run.json is written last: until it is there, the folder is not a run."""
        files, size = {folder / "tokenizer.json": self.tokenizer.saved}, self.tokenizer.size
        if self.start:
            files[folder / START] = serialised(self.start)
        files |= {folder / EDITS / name: sources()[name] for name in self.edits}
        write_over(files, may_be_ours=True)  # a crash can leave them behind
        parameters = None
        if self.edits:  # the sum in config.py may no longer hold
            parameters = sum(p.numel() for p in GPT(self.recipe.config(size)).parameters())
        record = RunRecord(
            self.recipe,
            self.inputs,
            size,
            str(self.frozen.folder),
            self.frozen.corpus.source.kind,
            self.asked.minutes,
            experiment=self.experiment or self.asked.is_experiment,
            tuning=self.tuning,
            edits=self.edits,
            parameters=parameters,
            origin=self.origin,
            private=self.private or self.frozen.corpus.source.kind == "files",
            own_text=not self.frozen.is_like_tinystories,
        )
        Run(folder, record).save_record()
        return Run(folder, record)


def load_source(folder: Path, frozen: Frozen) -> Trained:
    """The model that a new run on that data is to start from."""
    source = load_trained(open_run(folder))
    if source.tokenizer.sha256 != frozen.tokenizer.sha256:
        raise CourseError(
            f"{folder} uses another tokenizer than {frozen.folder}, so the ids would mean nothing "
            "to it.\nBorrow its tokenizer first",
            fix=command("day1_tokenizer", "--init-from", folder, data=frozen.folder),
        )
    return source


def draft_for(asked: RecipeOptions, frozen: Frozen, label: str) -> Draft:
    """What Day 3's options make of that preset. With --minutes, timing settles the size later."""
    if asked.minutes:
        return Draft(f"{asked.minutes:g}min", asked.recipe(*asked.ladder()[0]), frozen, asked)
    recipe = asked.recipe(*PRESETS[label])
    if not asked.init_from:
        return Draft(label, recipe, frozen, asked).fitted_to_text(recipe)
    source = load_source(asked.init_from, frozen)
    record, tokens = source.run.record, len(frozen.tokens("train"))
    if asked.extend:
        label, recipe = "extended", plan.extending(record.recipe, asked, asked.extend)
    else:
        label, recipe = "continued", plan.continuing(record.recipe, asked, recipe.tokens, tokens)
    known = {START_DATA: record.inputs["train.bin"]}
    draft = Draft(label, recipe, frozen, asked, source.model.state_dict(), known).after(source.run)
    if asked.extend and record.recipe.simple_steps:  # or the new steps would undo its finish
        return replace(draft, recipe=draft.with_finish(recipe))
    return draft


def draft_like(run: Run, frozen: Frozen, asked: RecipeOptions) -> Draft:
    """An existing run again, from its beginning."""
    record = run.record
    kept = {name: record.inputs[name] for name in (START_DATA, "tuning") if name in record.inputs}
    grown = with_roles(frozen.tokenizer) if "grown tokenizer" in record.inputs else None
    start = starting_weights(run)
    draft = Draft(run.folder.name, record.recipe, frozen, asked, start, kept, grown, record.tuning)
    private = bool(start) and record.private
    return replace(draft, origin=record.origin, private=private, experiment=record.experiment)


def begun_preset(asked: RecipeOptions, frozen: Frozen, finished: bool = True) -> str | None:
    """The preset under which these options already have a run, perhaps on another device."""
    for name in ("quick", "gpu") if not asked.minutes else ():
        with contextlib.suppress(CourseError):  # the options may not suit both
            run = draft_for(asked, frozen, name).existing()
            if run and (finished or not run.summary()):
                return name
    return None


def untimed_preset(asked: RecipeOptions, frozen: Frozen, device: str) -> str:
    return asked.preset or begun_preset(asked, frozen) or usual_preset(device)
