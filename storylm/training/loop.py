"""The training loop. It only yields rows: saving, stopping and drawing are for its callers."""

import dataclasses
import math
import time
from collections.abc import Iterator
from dataclasses import dataclass

import torch

from storylm.errors import CourseError
from storylm.sampling.settings import OPENINGS, Sampler
from storylm.sampling.writing import finished_stories
from storylm.store.runs import Row
from storylm.tokens.token_files import Tokens
from storylm.tokens.tokenizer import Tokenizer
from storylm.training import ranks
from storylm.training.evaluation import validation_loss
from storylm.training.trainer import Trainer

LOG_EVERY = 10
GLANCE_TOKENS = 8192  # validation along the way reads only this much
GLANCE_SAMPLER = Sampler(max_tokens=40)


class DivergedError(CourseError):
    def __init__(self, what: str, step: int) -> None:
        super().__init__(
            f"The {what} stopped being a finite number at step {step}, so training stopped.\n"
            "Nothing from that step on was saved, and earlier checkpoints are untouched.\n"
            "Try a lower --lr; on a GPU, try --precision fp32 or --device cpu."
        )


@dataclass(frozen=True)
class Glance:
    """A quick look at the model, every so many steps."""

    tokens: Tokens
    tokenizer: Tokenizer
    every: int

    def add_to(self, row: Row, trainer: Trainer) -> Row:
        val_loss = validation_loss(trainer.model, self.tokens[: GLANCE_TOKENS + 1])
        if not math.isfinite(val_loss):
            raise DivergedError("validation loss", row.step)
        [story] = finished_stories(trainer.model, self.tokenizer, OPENINGS[:1], GLANCE_SAMPLER)
        return dataclasses.replace(row, val_loss=val_loss, sample=story.prompt + story.text)


def train(trainer: Trainer, until: int, glance: Glance | None = None) -> Iterator[Row]:
    """Take steps up to `until`, and yield a row whenever their losses have been checked.

    On a CPU that is every step. Asking a GPU for a number makes us wait for it, so there the
    losses queue up and are read ten at a time.
    """
    recipe, unread = trainer.recipe, []
    if glance and trainer.step == 0:
        yield glance.add_to(Row(0, None, 0.0, 0.0), trainer)
    started = time.perf_counter()
    while trainer.step < until:
        unread.append(trainer.take_step())
        step = trainer.step
        looking = glance is not None and (step % glance.every == 0 or step == recipe.steps)
        if not (reads_every_step(trainer) or looking or step % LOG_EVERY == 0 or step == until):
            continue
        measures = ranks.mean(torch.stack(unread)).tolist()
        for number, (loss, size) in enumerate(measures, step - len(unread) + 1):
            if not math.isfinite(loss + size):
                raise DivergedError("gradient" if math.isfinite(loss) else "loss", number)
        unread.clear()
        trainer.seconds += time.perf_counter() - started
        row = Row(step, loss, recipe.lr * trainer.rate(step - 1), round(trainer.seconds, 3))
        yield glance.add_to(row, trainer) if glance and looking else row
        started = time.perf_counter()


def reads_every_step(trainer: Trainer) -> bool:
    return trainer.device.type == "cpu"
