"""Training one contender, alone and in a new process, and scoring it."""

import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import cast

import numpy as np
import psutil
import torch

from benchmarks.classic import Classic, train_classic
from storylm.device import reuse_memory
from storylm.model.gpt import GPT
from storylm.recipes import Recipe
from storylm.store.frozen import check_frozen
from storylm.training.evaluation import evaluate
from storylm.training.loop import train
from storylm.training.planning import Machine
from storylm.training.trainer import Trainer


@dataclass(frozen=True)
class Result:
    family: str
    settings: str
    seconds: float
    bits_per_byte: float

    def cells(self) -> tuple[str, ...]:
        return self.family, self.settings, f"{self.seconds:.1f}", f"{self.bits_per_byte:.3f}"


def clock() -> float:
    """The wall clock; but on one thread, CPU time, which leaves out what a busy host takes away."""
    return time.process_time() if torch.get_num_threads() == 1 else time.perf_counter()


def train_and_score(family: str, settings: Recipe | Classic, data: Path, precision: str) -> Result:
    frozen = check_frozen(data)
    tokens, size = frozen.tokens("train"), frozen.tokenizer.size
    if isinstance(settings, Classic):
        reuse_memory()  # the baselines get this trick too
        classic, seconds = train_classic(settings, tokens, size, clock)
        model, label = cast(GPT, classic), str(settings)
    else:
        trainer = Trainer(
            settings, tokens, size, Machine.choose("cpu", precision).execution(settings)
        )
        started = clock()
        list(train(trainer, settings.steps))
        model, seconds = trainer.model, clock() - started
        label = (
            f"{settings.layers} x {settings.width}, {settings.batch} x 256, {settings.steps} steps"
        )
    score = evaluate(model, frozen.tokens("val"), frozen.corpus.val.bytes)
    return Result(family, label, seconds, score.bits_per_byte)


def stolen_seconds() -> float:
    """On a shared virtual machine: how long the host has kept each core from us."""
    return float(getattr(psutil.cpu_times(), "steal", 0)) / (psutil.cpu_count() or 1)


def timed(family: str, settings: Recipe | Classic, data: Path, precision: str = "auto") -> Result:
    stolen, started = stolen_seconds(), time.monotonic()
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        result = pool.submit(train_and_score, family, settings, data, precision).result()
    share = (stolen_seconds() - stolen) / (time.monotonic() - started)
    warning = f" (disturbed: {share:.0%} of the CPU went elsewhere)" * (
        share > 0.05 and torch.get_num_threads() > 1
    )
    print_row(family, result.settings + warning, *result.cells()[2:])
    return result


def print_row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_header(title: str, *cells: str) -> None:
    print(f"\n## {title}\n")
    print_row(*cells)
    print_row(*["---"] * len(cells))


def seconds_to_reach(bits_per_byte: float, results: list[Result]) -> float | None:
    """Between the two finished runs on either side, on a log scale of time. Never beyond them."""
    frontier: list[Result] = []
    for result in sorted(results, key=lambda result: result.seconds):
        if not frontier or result.bits_per_byte < frontier[-1].bits_per_byte:
            frontier.append(result)
    if bits_per_byte < frontier[-1].bits_per_byte:
        return None
    scores, times = [-r.bits_per_byte for r in frontier], np.log([r.seconds for r in frontier])
    return float(np.exp(np.interp(-bits_per_byte, scores, times)))
