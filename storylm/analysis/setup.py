"""What `setup_check.py` measures."""

import tomllib
from collections import defaultdict
from importlib import metadata
from typing import TYPE_CHECKING

from storylm.files import course_file

if TYPE_CHECKING:
    from storylm.training.planning import Machine

STEP_TOLERANCE = 0.05  # nats: far above bf16's rounding, and far below what a step gains


def versions() -> dict[str, tuple[str | None, list[str]]]:
    """For each direct dependency: the installed version, and the pinned ones."""
    project = tomllib.loads(course_file("pyproject.toml").read_text("utf-8"))
    pins = defaultdict(list)
    for pin in project["tool"]["uv"]["constraint-dependencies"]:
        name, version = pin.split(" ;")[0].split("==")
        pins[name].append(version)
    found: dict[str, tuple[str | None, list[str]]] = {}
    for requirement in project["project"]["dependencies"]:
        name = requirement.split(">")[0]
        try:
            found[name] = metadata.version(name), pins[name]
        except metadata.PackageNotFoundError:
            found[name] = None, pins[name]
    return found


def one_step(machine: "Machine") -> tuple[float, float]:
    """A tiny model's loss on one batch, before and after a real training step on it."""
    import numpy as np

    from storylm.recipes import Recipe
    from storylm.training.step import train_step
    from storylm.training.trainer import Trainer

    recipe = Recipe(layers=2, width=64, batch=2, steps=1, sampled_share=0)
    trainer = Trainer(recipe, np.arange(2048, dtype=np.uint16) % 97, 512, machine.execution(recipe))
    trainer.set_rate(1.0)
    parts = trainer.parts(0)
    before, after = (float(train_step(trainer.loss_of, parts, trainer.optimizers)[0]) for _ in "12")
    return before, after
