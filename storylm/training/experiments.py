"""Two experiments that train a model and keep nothing."""

import dataclasses
from collections.abc import Iterator

import torch

from storylm.device import devices, probe_bf16
from storylm.errors import CourseError
from storylm.recipes import TRICKS, Recipe
from storylm.store.frozen import Frozen
from storylm.store.runs import Execution, Row, Run
from storylm.training import ranks
from storylm.training.loop import train
from storylm.training.session import fresh_trainer
from storylm.training.trainer import Trainer

MEMORISING_STEPS = 100
MEMORISED = 0.1  # a loss below this means nine chances in ten for the right token


def memorise(recipe: Recipe, frozen: Frozen, execution: Execution) -> tuple[Trainer, Iterator[Row]]:
    """Train on one window of text, so that every step gets the same batch."""
    if ranks.count() > 1:
        raise CourseError(
            "One window can't be shared among ranks.\nRun --overfit without torchrun."
        )
    recipe = dataclasses.replace(recipe, batch=1, sampled_share=0.0)
    recipe = dataclasses.replace(recipe, **TRICKS["head-start"])  # it would do the memorising
    window = frozen.tokens("train")[: recipe.context + 1]
    trainer = Trainer(recipe, window, frozen.tokenizer.size, execution)
    return trainer, train(trainer, recipe.steps)


def retrain(run: Run, frozen: Frozen) -> tuple[Trainer, Iterator[Row]]:
    """Train a run's recipe again, as it was first carried out, if this machine can."""
    execution = dataclasses.replace(run.record.stretches[0].execution, ranks=ranks.count())
    device = execution.device if execution.device in devices() else "cpu"
    bf16 = execution.bf16 and probe_bf16(torch.device(device)).bf16
    execution = dataclasses.replace(execution, device=device, bf16=bf16)
    trainer = fresh_trainer(run, frozen, execution)
    if execution.compile:
        trainer.compile()
    return trainer, train(trainer, run.record.recipe.steps)
