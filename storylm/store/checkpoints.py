"""Checkpoints: weights and optimizer state, under an index that holds their checksums."""

import hashlib
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import safetensors.torch
from torch import Tensor

from storylm.errors import CourseError, command
from storylm.files import fingerprint, move_into_place, read_record, write_atomically, write_record
from storylm.model.gpt import GPT
from storylm.store.runs import Run
from storylm.tokens.tokenizer import Tokenizer

Tensors = dict[str, Tensor]
WEIGHTS, OPTIMIZER = "weights.safetensors", "optimizer.safetensors"
OVERFIT_MARGIN = 0.02  # nats by which validation must worsen before we call it overfitting


@dataclass(frozen=True)
class Checkpoint:
    step: int
    seconds: float
    val_loss: float | None
    files: dict[str, str]  # name -> SHA-256

    def folder(self, run: Run) -> Path:
        return run.folder / "checkpoints" / str(self.step)

    def load(self, run: Run, name: str) -> Tensors:
        return safetensors.torch.load((self.folder(run) / name).read_bytes())


@dataclass(frozen=True)
class Index:
    checkpoints: list[Checkpoint]  # oldest first
    latest: int | None
    best: int | None
    recipe: dict[str, Any]  # its essentials, so that an edit of run.json is noticed


def weights_sha256(weights: Tensors) -> str:
    """One fingerprint for a whole model: its tensors' bytes, sorted by name."""
    digest = hashlib.sha256()
    for name in sorted(weights):
        digest.update(weights[name].detach().cpu().numpy().tobytes())
    return digest.hexdigest()


def serialised(tensors: Tensors) -> bytes:
    return safetensors.torch.save(
        {name: t.detach().cpu().contiguous() for name, t in tensors.items()}
    )


def read_index(run: Run) -> Index:
    def build(checkpoints: Any, **rest: Any) -> Index:
        return Index([Checkpoint(**fields) for fields in checkpoints], **rest)

    path, recipe = run.folder / "checkpoints" / "index.json", run.record.recipe.essentials()
    saved = list(path.parent.glob("[0-9]*"))  # a crash can leave the very first one unlisted
    if not (path.exists() or len(saved) > 1 or (run.folder / "summary.json").exists()):
        return Index([], None, None, recipe)
    index = read_record(path, build, run.start_over)
    if index.recipe != recipe:
        raise CourseError(
            f"The recipe in {run.folder / 'run.json'} was edited after its checkpoints were saved."
            f"\nChange it back to {index.recipe}, and use options to train another recipe."
        )
    return index


def save_checkpoint(
    run: Run, step: int, seconds: float, val_loss: float | None, parts: dict[str, Tensors]
) -> None:
    """Write a new folder, then the index, and only then delete what is no longer needed."""
    home, index = run.folder / "checkpoints", read_index(run)
    scratch, files = home / ".unfinished", {}
    try:
        for name, tensors in parts.items():
            write_atomically(scratch / name, serialised(tensors))
            files[name] = fingerprint(scratch / name)
        shutil.rmtree(home / str(step), ignore_errors=True)  # a crash's leftover, or a damaged one
        move_into_place(scratch, home / str(step))
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
    known = [earlier for earlier in index.checkpoints if earlier.step < step]
    known.append(Checkpoint(step, seconds, val_loss, files))
    scores = [(one.val_loss, one.step) for one in known if one.val_loss is not None]
    best = min(scores)[1] if scores else None
    kept = [one for one in known if one.step == best or one in known[-2:]]
    write_record(home / "index.json", Index(kept, step, best, index.recipe))
    for folder in home.iterdir():
        if folder.name.isdecimal() and int(folder.name) not in [one.step for one in kept]:
            shutil.rmtree(folder, ignore_errors=True)


def first_sound(
    run: Run, candidates: list[Checkpoint], names: tuple[str, ...]
) -> tuple[Checkpoint, list[str]]:
    """The first checkpoint whose files match their checksums, and a line on each that did not."""
    notes: list[str] = []
    for checkpoint in candidates:
        paths = [checkpoint.folder(run) / name for name in names]
        bad = [p for p in paths if not p.is_file() or fingerprint(p) != checkpoint.files[p.name]]
        notes += [f"{path} is {'damaged' if path.exists() else 'missing'}." for path in bad]
        if not bad:
            if notes:
                notes.append(f"Using the checkpoint of step {checkpoint.step} instead.")
            return checkpoint, notes
    raise CourseError("\n".join([*notes, "No other checkpoint is left.", run.start_over]))


@dataclass(frozen=True)
class Trained:
    """A run's model and tokenizer, ready to use."""

    run: Run
    checkpoint: Checkpoint
    model: GPT
    tokenizer: Tokenizer
    notes: list[str]  # what the learner should know about which checkpoint this is


def load_trained(run: Run, which: str = "auto") -> Trained:
    """Load the latest or the best checkpoint. `auto` takes the best only if the run overfitted."""
    tokenizer, index = run.tokenizer(), read_index(run)
    if not index.checkpoints:
        resume = command("day3_train", "--run", run.folder)
        raise CourseError(f"{run.folder} has no checkpoint yet.\nTrain it:  {resume}")
    candidates = index.checkpoints[::-1]
    latest = candidates[0]
    best = next((one for one in candidates if one.step == index.best), latest)
    overfitted = (latest.val_loss or 0) > (best.val_loss or 0) + OVERFIT_MARGIN
    if which == "best" or (which == "auto" and overfitted):
        candidates.sort(key=lambda one: one is not best)
    checkpoint, notes = first_sound(run, candidates, (WEIGHTS,))
    if which == "auto" and overfitted and checkpoint is best:
        notes.append(f"The run overfitted, so this is its best checkpoint, step {best.step}.")
    model = GPT(run.record.recipe.shape(run.record.vocab_size))
    model.load_state_dict(checkpoint.load(run, WEIGHTS))
    return Trained(run, checkpoint, model, tokenizer, notes)
