"""Day 4's experiment: does a stopped run end where an undisturbed one does?"""

import os
import subprocess
import sys
import tempfile
import threading
from dataclasses import dataclass
from pathlib import Path

from storylm.errors import CourseError
from storylm.recipes import sized
from storylm.store.checkpoints import weights_sha256
from storylm.store.frozen import Frozen
from storylm.store.runs import Run, open_run
from storylm.training.loop import train
from storylm.training.planning import Machine, new_record
from storylm.training.session import Session, create_run

STEPS, STOP_AT = 20, 8


@dataclass(frozen=True)
class Endings:
    """The `weights_sha256` of three short runs."""

    undisturbed: str
    resumed: str
    forgetful: str


def final_weights(session: Session) -> str:
    list(train(session.trainer, STEPS))
    return weights_sha256(session.trainer.model.state_dict())


def resume_in_new_process(run: Run, frozen: Frozen, threads: int) -> str:
    options = ["--run", run.folder, "--data", frozen.folder.resolve(), "--threads", threads]
    result = subprocess.run(
        [sys.executable, "-m", "storylm", "day3-train", "--device", "cpu", *map(str, options)],
        cwd=run.folder.parent,  # so that the learner's runs/CURRENT stays as it is
        env=os.environ | {"PYTHONPATH": str(Path(__file__).parents[2]), "PYTHONUTF8": "1"},
        capture_output=True,
    )
    summary = open_run(run.folder).summary()
    if summary is None:
        raise CourseError(f"The second process failed:\n{result.stderr.decode(errors='replace')}")
    return summary.weights_sha256


def three_endings(frozen: Frozen) -> Endings:
    recipe = sized(layers=1, width=32, batch=2, steps=STEPS)
    execution = Machine.choose("cpu").execution(recipe)
    with tempfile.TemporaryDirectory() as scratch:
        run = Run(Path(scratch) / "stopped", new_record(recipe, frozen))
        create_run(run, frozen, None)
        undisturbed = final_weights(Session(run, frozen, execution))

        stopped = Session(run, frozen, execution)
        stopped.record_execution()
        list(stopped.advance(STOP_AT, None, threading.Event()))

        forgetful = Session(run, frozen, execution)
        for optimizer in forgetful.trainer.optimizers:
            optimizer.state.clear()
        resumed = resume_in_new_process(run, frozen, execution.threads)
        return Endings(undisturbed, resumed, final_weights(forgetful))
