"""Carrying a run forward: resume from its folder, and save into it."""

import dataclasses
import hashlib
import platform
import threading
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path

import safetensors.torch

from storylm.errors import CourseError
from storylm.files import write_atomically, write_record
from storylm.store import checkpoints
from storylm.store.checkpoints import OPTIMIZER, WEIGHTS, Tensors, weights_sha256
from storylm.store.frozen import Frozen
from storylm.store.runs import Execution, Row, Run, Stretch, Summary
from storylm.training import ranks
from storylm.training.evaluation import evaluate
from storylm.training.loop import LOG_EVERY, DivergedError, Glance, train
from storylm.training.optimizers import optimizer_state, restore_optimizers
from storylm.training.trainer import Trainer

START = "start.safetensors"  # the weights that an --init-from run began with
GLANCES = 10  # in a run, unless the learner asks for another frequency


def source_sha256() -> str:
    """A fingerprint of the code that decides the weights."""
    package = Path(__file__).parent.parent
    names = "batches candidates head_start loss optimizers sparse step trainer".split()
    paths = [*sorted(package.glob("model/*.py")), *(package / f"training/{n}.py" for n in names)]
    return hashlib.sha256("".join(path.read_text("utf-8") for path in paths).encode()).hexdigest()


def current_stretch(trainer: Trainer) -> Stretch:
    versions = {name: version(name) for name in ("torch", "numpy", "tokenizers")}
    versions["python"] = platform.python_version()
    return Stretch(trainer.step, trainer.execution, versions, source_sha256())


def glance_interval(steps: int) -> int:
    return max(LOG_EVERY * 2, -(-steps // (GLANCES * LOG_EVERY)) * LOG_EVERY)


def create_run(run: Run, frozen: Frozen, start: Tensors | None) -> None:
    """run.json comes last: until it is there, the folder is not a run."""
    write_atomically(run.folder / "tokenizer.json", frozen.tokenizer.saved)
    if start is not None:
        write_atomically(run.folder / START, checkpoints.serialised(start))
    run.save_record()


def starting_weights(run: Run) -> Tensors | None:
    if "start" not in run.record.inputs:
        return None
    try:
        weights = safetensors.torch.load((run.folder / START).read_bytes())
    except (OSError, safetensors.SafetensorError):
        weights = {}
    if weights_sha256(weights) != run.record.inputs["start"]:
        raise CourseError(
            f"{run.folder / START} is damaged.\nTrain again with --init-from, --fresh."
        )
    return weights


def fresh_trainer(run: Run, frozen: Frozen, execution: Execution) -> Trainer:
    trainer = Trainer(run.record.recipe, frozen.tokens("train"), frozen.tokenizer.size, execution)
    if start := starting_weights(run):
        trainer.model.load_state_dict(start)
    return trainer


class Session:
    """One sitting of a run. The caller holds the folder's lock, and only rank 0 writes."""

    def __init__(self, run: Run, frozen: Frozen, execution: Execution) -> None:
        run.tokenizer()
        self.run, self.frozen = run, frozen
        self.trainer = trainer = fresh_trainer(run, frozen, execution)
        self.notes: list[str] = []
        if known := checkpoints.read_index(run).checkpoints:
            found, self.notes = checkpoints.first_sound(run, known[::-1], (WEIGHTS, OPTIMIZER))
            trainer.model.load_state_dict(found.load(run, WEIGHTS))
            restore_optimizers(trainer.model, trainer.optimizers, found.load(run, OPTIMIZER))
            trainer.step, trainer.seconds = found.step, found.seconds
        self.rows = [row for row in run.log() if trainer.step and row.step <= trainer.step]

    @property
    def trained(self) -> bool:
        return self.trainer.step == self.run.record.recipe.steps

    def record_execution(self) -> str | None:
        """Note in run.json how the coming steps are taken. Returns what changed, if anything."""
        now = current_stretch(self.trainer)
        stretches = [part for part in self.run.record.stretches if part.from_step < now.from_step]
        changes = stretch_changes(stretches[-1], now) if stretches else []
        if changes or not stretches:
            stretches.append(now)
        exact = len(stretches) == 1 and now.execution.device == "cpu"
        record = dataclasses.replace(self.run.record, stretches=stretches, exact=exact)
        self.run = Run(self.run.folder, record)
        if ranks.rank() == 0:
            self.run.save_record()
        return ", ".join(changes) or None

    def advance(
        self, stop_after: int | None, eval_every: int | None, stop: threading.Event
    ) -> Iterator[Row]:
        """Train, saving at each evaluation and on stopping."""
        trainer, steps = self.trainer, self.run.record.recipe.steps
        until = min(steps, trainer.step + (stop_after or steps))
        every = eval_every or glance_interval(steps)
        for row in train(
            trainer, until, Glance(self.frozen.tokens("val"), self.frozen.tokenizer, every)
        ):
            stopping = ranks.anyone(stop.is_set(), trainer.device)
            if row.step % LOG_EVERY == 0 or row.val_loss is not None:
                self.rows.append(row)
            if row.step and (row.val_loss is not None or stopping or row.step == until):
                self.save(row)
            yield row
            if stopping:
                return

    def save(self, row: Row) -> None:
        model = self.trainer.model
        parts = {
            WEIGHTS: model.state_dict(),
            OPTIMIZER: optimizer_state(model, self.trainer.optimizers),
        }
        if not all(tensor.isfinite().all() for part in parts.values() for tensor in part.values()):
            raise DivergedError("model", row.step)
        if ranks.rank() == 0:
            self.run.save_log(self.rows)  # first: a resume drops rows past its checkpoint
            checkpoints.save_checkpoint(self.run, row.step, row.seconds, row.val_loss, parts)

    def finish(self) -> Summary:
        """Score the final weights on all the validation stories."""
        model, record = self.trainer.model, self.run.record
        score = evaluate(model, self.frozen.tokens("val"), self.frozen.corpus.val.bytes)
        summary = Summary(
            val_loss=score.loss,
            val_bits_per_byte=score.bits_per_byte,
            steps=record.recipe.steps,
            tokens=record.recipe.tokens,
            parameters=model.shape.parameters,
            train_seconds=round(self.trainer.seconds, 3),
            weights_sha256=weights_sha256(model.state_dict()),
            source=record.source,
        )
        write_record(self.run.folder / "summary.json", summary)
        return summary


def differences(before: dict[str, object], after: dict[str, object]) -> list[str]:
    def brief(value: object) -> str:
        return "none" if value is None else str(value)[:12]

    changed = (name for name in before | after if before.get(name) != after.get(name))
    return [f"{n} was {brief(before.get(n))} and is now {brief(after.get(n))}" for n in changed]


def stretch_changes(before: Stretch, after: Stretch) -> list[str]:
    def facts(part: Stretch) -> dict[str, object]:
        return {**vars(part.execution), **part.versions, "the code": part.source_sha256}

    return differences(facts(before), facts(after))
