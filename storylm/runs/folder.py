"""Run folders: what a run is, how it was carried out, its log and its result."""

import contextlib
import dataclasses
import functools
import hashlib
import json
import math
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from platform import python_version
from typing import Unpack

from pydantic import NonNegativeFloat, NonNegativeInt, PositiveInt

from storylm.corpus.building import kept_folder
from storylm.corpus.frozen import Frozen, check_frozen
from storylm.corpus.stories import Kind
from storylm.edits import Edits, of_the_model, short_names, stock, todays_edits
from storylm.errors import CourseError, command
from storylm.files import fingerprint, read_record, validated, write_atomically, write_record
from storylm.model.config import Config
from storylm.places import CURRENT, DEFAULT_DATA, current_run, run_folders
from storylm.runs.upgrading import upgrade_record, upgrade_summary, was_own_text
from storylm.sampling.settings import CAREFUL, Knobs, Sampler
from storylm.tokens.tokenizer import Tokenizer, with_roles
from storylm.training.recipe import Recipe

UNTRAINED = 0.1  # nats: a model that has hardly begun may be a little worse than uniform guessing


@dataclass(frozen=True)
class Execution:
    """How a recipe is carried out. Changing it on a resume changes the weights' last digits."""

    device: str
    bf16: bool
    threads: PositiveInt
    micro_batch: PositiveInt
    ranks: PositiveInt = 1
    compile: bool = False


@dataclass(frozen=True)
class Segment:
    """Part of a run, from one step on, under one execution and one version of the libraries."""

    from_step: NonNegativeInt
    execution: Execution
    versions: dict[str, str]

    @classmethod
    def now(cls, step: int, execution: Execution) -> "Segment":
        versions = {name: version(name) for name in ("torch", "numpy", "tokenizers")}
        code = hashlib.sha256(json.dumps(stock()).encode()).hexdigest()[:12]
        return cls(step, execution, versions | {"python": python_version(), "storylm": code})

    def changes(self, later: "Segment") -> list[str]:
        return differences(*(vars(part.execution) | part.versions for part in (self, later)))


def differences(before: Mapping[str, object], after: Mapping[str, object]) -> list[str]:
    def brief(value: object) -> str:
        return "none" if value is None else str(value)[:12]

    changed = (name for name in {**before, **after} if before.get(name) != after.get(name))
    return [f"{n} was {brief(before.get(n))} and is now {brief(after.get(n))}" for n in changed]


def check_recipe(recipe: Recipe) -> None:
    """Raise ValueError for a stored setting that no option could have given."""
    may_be_zero = ("seed", "weight_decay", "table_decay", "sampled_share", "simple_steps")
    shares = ("momentum", "adam_momentum", "decay_share", "sampled_share")
    for name, value in vars(recipe).items():
        too_low = value < 0 or (value == 0 and name not in may_be_zero and value is not False)
        if too_low or not value <= 1e30 or (name in shares and value > 1):
            raise ValueError(f"recipe.{name} can't be {value}")
    if recipe.width % recipe.head_width or recipe.head_width % 2:
        raise ValueError("recipe.width does not divide into heads of an even size")


@dataclass(frozen=True)
class RunRecord:
    """The content of run.json."""

    recipe: Recipe
    inputs: dict[str, str]  # fingerprints
    vocab_size: PositiveInt
    data: str
    source: Kind  # of corpus
    minutes: float | None = None  # the request, if the recipe was planned from one
    experiment: bool = False  # was it begun with an option such as --lr?
    stretches: list[Segment] = field(default_factory=list)
    exact: bool = True  # would an undisturbed rerun give the same weights?
    tuning: dict[str, float | str] | None = None  # Day 6's settings, if that made this run
    edits: Edits = field(default_factory=dict)  # of the code that trained it; edits/ has copies
    parameters: PositiveInt | None = None  # if an edit may have changed their number
    origin: str | None = None  # the name of the run that it was continued or tuned from
    private: bool = False  # did it, or a run that it came from, train on the learner's own files?
    own_text: bool | None = None  # is its text unlike TinyStories? None: see the data
    from_earlier_release: bool = False

    def __post_init__(self) -> None:
        check_recipe(self.recipe)
        if missing := {"tokenizer", "train.bin", "val.bin"} - set(self.inputs):
            raise ValueError(f"inputs has no {min(missing)}")


@dataclass(frozen=True)
class Row:
    """One line of log.jsonl. Steps that were evaluated have the last two fields."""

    step: NonNegativeInt
    loss: float | None  # on this step's batch; step 0 has none
    lr: float
    seconds: float  # spent in training steps so far
    val_loss: float | None = None  # on the start of val.bin
    sample: str | None = None


@dataclass(frozen=True)
class Summary:
    """The scores are of the checkpoint in use, and the fingerprint is of the final weights."""

    val_loss: NonNegativeFloat
    val_bits_per_byte: NonNegativeFloat
    steps: PositiveInt
    tokens: PositiveInt
    parameters: PositiveInt
    train_seconds: NonNegativeFloat
    weights_sha256: str
    source: Kind
    scored_step: PositiveInt | None = None


@dataclass(frozen=True)
class Run:
    folder: Path
    record: RunRecord

    @property
    def config(self) -> Config:
        return self.record.recipe.config(self.record.vocab_size)

    @property
    def parameters(self) -> int:
        return self.record.parameters or self.config.parameters

    @property
    def script(self) -> str:
        return "day6_instruct" if self.record.tuning else "day3_train"

    @property
    def resume(self) -> str:
        return command(self.script, run=self.folder)

    @property
    def start_over(self) -> str:
        return command(self.script, "--run", self.folder, "--fresh", data=self.data_folder(None))

    def tokenizer(self) -> Tokenizer:
        path = self.folder / "tokenizer.json"
        known = self.record.inputs["tokenizer"], self.record.inputs.get("grown tokenizer")
        if not path.is_file() or fingerprint(path) not in known:
            raise CourseError(
                f"{path} is not the tokenizer that this run was trained with, and ids mean nothing "
                f"without it.\nCopy the right one (tok*.json in {self.record.data}) to that name."
                f"\nIts SHA-256 starts with {self.record.inputs['tokenizer'][:12]}."
            )
        tokenizer = Tokenizer(path.read_bytes())
        return with_roles(tokenizer) if "grown tokenizer" in self.record.inputs else tokenizer

    @property
    def finished(self) -> bool:
        return (self.folder / "summary.json").exists()

    def summary(self) -> Summary | None:
        path = self.folder / "summary.json"
        if not path.exists():
            return None
        return upgrade_summary(self, read_record(path, Summary, "Delete it, then", self.resume))

    def result(self) -> Summary:
        """The summary, for a command that can do nothing with an unfinished run."""
        if summary := self.summary():
            return summary
        raise CourseError(f"{self.folder} has not finished.\nFinish it first", fix=self.resume)

    def log(self) -> list[Row]:
        path = self.folder / "log.jsonl"
        try:
            lines = path.read_bytes().splitlines() if path.exists() else []
            return [validated(Row, json.loads(line)) for line in lines]
        except (ValueError, RecursionError) as error:
            raise CourseError(
                f"{path} is damaged ({error}).\nDelete it: only the loss curve is lost."
            ) from None

    def save_log(self, rows: list[Row]) -> None:
        lines = (json.dumps(dataclasses.asdict(row)) + "\n" for row in rows)
        write_atomically(self.folder / "log.jsonl", "".join(lines))

    def save_record(self) -> None:
        write_record(self.folder / "run.json", self.record)

    def data_folder(self, asked: Path | None, kept: bool = True) -> Path:
        """Where its data is. If Day 1 has replaced that data since, this is the kept copy."""
        recorded = Path(self.record.data)
        folder = asked or (recorded if os.path.isdir(recorded) else DEFAULT_DATA)
        copy = kept_folder(folder, self.record.inputs)
        return copy if kept and os.path.isdir(copy) else folder

    def frozen_data(self, asked: Path | None) -> Frozen:
        """The data that this run was trained on, checked."""
        frozen = check_frozen(self.data_folder(asked))
        for name, sha256 in frozen.fingerprints().items():
            if self.record.inputs[name] != sha256:
                raise CourseError(
                    f"{self.folder} was trained on another {name} than {frozen.folder} now holds."
                    "\nName its data with --data DIR, or train on the new data",
                    fix=command("day3_train", data=frozen.folder),
                )
        return frozen

    @functools.cached_property
    def on_own_text(self) -> bool:
        """Did it train on something other than English fairy tales? Then our examples don't fit."""
        return was_own_text(self) if self.record.own_text is None else self.record.own_text

    def sampler(self, **knobs: Unpack[Knobs]) -> Sampler:
        """The sampler of every command: the given knobs, and the run's defaults for the rest.

        The careful defaults are made for English stories. Temperature 0 is plain greedy choosing.
        """
        is_plain = self.on_own_text or knobs.get("temperature") == 0
        return Sampler(**knobs) if is_plain else Sampler(**CAREFUL | knobs)


def open_run(folder: Path | None) -> Run:
    """The run in `folder`, or else the one that runs/CURRENT names."""
    folder = folder or current_run()
    if folder is None or folder == CURRENT:
        raise CourseError(
            "There is no trained model here yet.\nTrain one", fix=command("day3_train")
        )
    if not (path := folder / "run.json").exists():
        raise CourseError(
            f"{folder} is not a run: it has no run.json.\nList them", fix=command("runs")
        )
    advice = "Restore it from a copy, or move the folder away and train again."
    run = Run(folder, read_record(path, RunRecord, advice, upgrade=upgrade_record))
    try:
        size = run.tokenizer().size
    except CourseError:  # whatever needs the tokenizer will say so
        return run
    if size != run.record.vocab_size:
        raise CourseError(f"{path} is damaged (vocab_size: it should be {size}).\n{advice}")
    return run


def other_code(run: Run, model_only: bool = False) -> str | None:
    """If today's code is not what that run was trained with, a sentence that says so."""
    then, now = run.record.edits, todays_edits(tuning=bool(run.record.tuning))
    if model_only:
        then, now = of_the_model(then), of_the_model(now)
    if not (files := dict(sorted(then.items() ^ now.items()))):
        return None
    was = "edited code" if then else "the stock code"
    return (
        f"{run.folder} was trained with {was}, which differs from today's in {short_names(files)}."
    )


def other_model(run: Run) -> str | None:
    """The same, for only those edits under which its weights would compute something else."""
    return other_code(run, model_only=True)


def is_broken(val_loss: float, vocab_size: int) -> bool:
    """Is it clearly worse than knowing nothing? A loss can blow up, and still be finite."""
    return not val_loss <= math.log(vocab_size) + UNTRAINED


def readable_runs() -> Iterator[Run]:
    """Every run in runs/ that is not damaged. `storylm runs` names those that are."""
    for folder in run_folders():
        with contextlib.suppress(CourseError, OSError):
            yield open_run(folder)
