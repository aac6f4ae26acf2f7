"""Choosing a device that computes correctly, and checking that a recipe fits on it.

Some GPU drivers give wrong numbers and no error, so a GPU is compared with the CPU. The model has
scrambled weights: a new one's blocks add nothing, so its loss would be right with no causal mask.
"""

import contextlib
import copy
import functools
import math
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import psutil
import torch
from torch import Tensor

from storylm.corpus.frozen import Frozen
from storylm.device import autocast, gpus, probe_bf16, spare_optimizers_the_gpu
from storylm.edits import todays_edits
from storylm.errors import CourseError, command, first_sentence, without
from storylm.fast.decoder import fastest_predictor
from storylm.fast.muon import Muon, muon_dtype
from storylm.fast.objective import Objective
from storylm.fast.stock import fixed_ids, fixed_noise, scrambled
from storylm.model.config import Config
from storylm.model.gpt import GPT
from storylm.runs import ranks
from storylm.runs.folder import Execution
from storylm.runs.plan import usual_preset
from storylm.sampling.generation import Predictor
from storylm.terminal import notice
from storylm.training.batches import Batch
from storylm.training.loss import next_token_loss
from storylm.training.optimizer import make_optimizer, set_learning_rate
from storylm.training.recipe import Recipe, preset

VOCAB_SIZE, WINDOWS = 4096, 2
# The error allowed in any one tensor, as a share of its length, in fp32 and in bf16.
# Rounding alone gives up to 0.05 in bf16, and a GPU set to TF32 keeps only three bits more.
TOLERANCE = {False: 0.02, True: 0.15}

Results = dict[str, Tensor]


def training_results(model: GPT, recipe: Recipe, bf16: bool) -> Results:
    """The logits, and the gradients of the full and the sampled loss together."""
    ids = fixed_ids(model.config, WINDOWS, recipe.context + 1)
    on_cpu = Batch(ids[:, :-1], ids[:, 1:])
    batch = Batch(on_cpu.inputs.to(model.device), on_cpu.targets.to(model.device))
    objective = Objective(model, next_token_loss, recipe, ids.numpy().astype(np.uint16)[0], bf16)
    with autocast(model.device, bf16), objective.stand_ins:
        results = {"the logits": model(batch.inputs).detach()}
    for sample in (None, objective.draw(0, on_cpu)):
        objective(batch, sample).backward()
    gradients = {name: weights.grad for name, weights in model.named_parameters()}
    return results | {f"the gradient of {n}": g for n, g in gradients.items() if g is not None}


def update_results(model: GPT, recipe: Recipe, bf16: bool) -> Results:
    """One step of the optimizers. The gradients are fixed, as they would magnify any rounding."""
    before = copy.deepcopy(model)
    for name, weights in model.named_parameters():
        weights.grad = fixed_noise(f"d {name}", weights.numel()).view_as(weights).to(model.device)
    optimizer = Muon(make_optimizer(model, recipe), recipe, muon_dtype(model.device, bf16))
    set_learning_rate(optimizer, 1.0)
    optimizer.step()
    return {
        f"the update of {name}": (weights - before.get_parameter(name)).detach()
        for name, weights in model.named_parameters()
    }


def writing_results(predict: Predictor) -> Results:
    """The logits for a padded batch and for one prompt, before and after one more token."""
    logits, texts = [], fixed_ids(predict.model.config, 2, 24).tolist()
    for prompts in ([texts[0], texts[1][:9]], [texts[0]]):
        fresh = copy.copy(predict)
        for end in (-1, None):
            logits.append(fresh({number: ids[:end] for number, ids in enumerate(prompts)}))
    return {"the logits for writing": torch.from_numpy(np.concatenate(logits))}


def results_on(device: str, recipe: Recipe, bf16: bool, plain: bool = False) -> Results:
    if plain:
        recipe = replace(recipe, quick_norm=False, batched_attention=False)
    model = scrambled(recipe.config(VOCAB_SIZE)).eval().to(device)
    results = writing_results(Predictor(model) if plain else fastest_predictor(model))
    results = training_results(model, recipe, bf16) | results
    results |= update_results(model, recipe, bf16)
    return {name: tensor.cpu().float() for name, tensor in results.items()}


@functools.cache
def reference(recipe: Recipe) -> Results:
    return results_on("cpu", recipe, bf16=False, plain=True)


def errors(results: Results, right: Results) -> dict[str, float]:
    """For each tensor, how far it is from the right one, as a share of that one's length."""
    shares = {}
    for name, tensor in right.items():
        distance = (results.get(name, 0 * tensor) - tensor).norm()
        shares[name] = float((distance / (tensor.norm() + 1e-6)).nan_to_num(math.inf, math.inf))
    return shares


def checked_recipe(device: str) -> Recipe:
    return replace(preset(usual_preset(device)), batch=WINDOWS, sampled_share=1.0)


@functools.cache
def compare(device: str, bf16: bool) -> tuple[str | None, dict[str, float]]:
    """What came out wrong beside plain fp32 on the CPU, if anything, and each tensor's error."""
    recipe, tolerance = checked_recipe(device), TOLERANCE[bf16]
    found = errors(results_on(device, recipe, bf16), reference(recipe))
    if max(found.values()) > tolerance and todays_edits():
        # An edit may draw random numbers, and then the CPU does not agree with itself.
        again = errors(results_on("cpu", recipe, False, plain=True), reference(recipe))
        tolerance += 3 * max(again.values())
    for name, error in found.items():
        if error > tolerance:
            how = f"{error:.1%} away from the right numbers" if error < math.inf else "not finite"
            return f"{name} came out {how}", found
    return None, found


def find_fault(gpu: str, bf16: bool) -> str | None:
    """Why that GPU can't be trusted at that precision, or None if it can."""
    reference(checked_recipe(gpu))  # a failure on the CPU is not the GPU's
    try:
        return compare(gpu, bf16)[0]
    except (RuntimeError, TypeError) as failure:
        return f"it failed ({first_sentence(failure)})"


def first_sound_device(asked: str) -> str:
    """The best device that computes correctly in fp32, which scoring always uses."""
    if asked == "cpu" or (asked == "auto" and os.environ.get("STORYLM_DEVICE") == "cpu"):
        return "cpu"
    present = gpus()
    if asked not in ("auto", *present):
        raise CourseError(f"PyTorch finds no {asked} device here.\nUse --device auto, or cpu.")
    for gpu in present if asked == "auto" else [asked]:
        if not (fault := present[gpu]):
            ranks.claim(gpu)
            fault = find_fault(gpu, bf16=False)
        if not fault:
            return gpu
        if asked != "auto" or ranks.is_one_of_several():  # one rank can't move on its own
            raise CourseError(f"Can't use {gpu}: {fault}.\nUse --device cpu.")
        notice(f"Using the CPU, not {gpu}: {fault}.")
    return "cpu"


@dataclass(frozen=True)
class Hardware:
    """The options that decide how a recipe is carried out."""

    device: str
    bf16: bool
    threads: int
    micro_batch: int | None = None
    compile: bool = False

    @classmethod
    def choose(
        cls, device: str = "auto", precision: str = "auto", threads: int | None = None, **rest: Any
    ) -> "Hardware":
        """Prefers a GPU in bf16, then in fp32, then the CPU, and skips what computes wrongly."""
        spare_optimizers_the_gpu()
        chosen = first_sound_device(device)
        bf16 = precision != "fp32"
        if precision == "auto":
            bf16, fault = probe_bf16(torch.device(chosen))
        if bf16 and chosen != "cpu" and (found := find_fault(chosen, bf16=True)):
            bf16, fault = False, found
        if chosen != "cpu" and precision != "fp32" and not bf16:
            notice(f"Using fp32 on {chosen}, not bf16: {fault}.")
        return cls(chosen, bf16, threads or torch.get_num_threads(), **rest)

    def agreed(self) -> "Hardware":
        """If one rank can't use bf16, none does: their updates must be the same."""
        return replace(self, bf16=not ranks.anyone(not self.bf16, torch.device(self.device)))

    def execution(self, recipe: Recipe) -> Execution:
        count = ranks.count()
        if recipe.batch < count:
            raise CourseError(
                f"{count} ranks can't share a batch of {recipe.batch} windows.\n"
                f"Use fewer ranks, or --batch {count}."
            )
        most = self.micro_batch or (32 if self.device == "cuda" else 16)
        micro_batch = min(most, math.ceil(recipe.batch / count))
        return Execution(self.device, self.bf16, self.threads, micro_batch, count, self.compile)


def bytes_needed(config: Config, windows: int) -> int:
    """Roughly: five copies of the weights, and what the backward pass keeps for each token."""
    per_block = 20 * config.width + 4 * config.hidden_width + config.heads * config.context
    per_token = config.layers * per_block + 3 * config.vocab_size
    return 4 * (5 * config.parameters + windows * config.context * per_token)


def check_enough_tokens(recipe: Recipe, frozen: Frozen) -> None:
    tokens = len(frozen.tokens("train"))
    if tokens <= recipe.context:
        raise CourseError(
            f"{frozen.folder} has {tokens} training tokens, and one window needs "
            f"{recipe.context + 1}.\nAdd more text, or use a smaller --vocab-size on Day 1."
        )


def check_fits(recipe: Recipe, frozen: Frozen, execution: Execution) -> None:
    """Refuse a model that needs more text or more memory than there is."""
    check_enough_tokens(recipe, frozen)
    config, memory = recipe.config(frozen.tokenizer.size), psutil.virtual_memory().total
    windows = execution.micro_batch if execution.device != "cuda" else 0
    needed = bytes_needed(config, windows) + 24 * recipe.batch * recipe.context
    if needed > memory:
        raise CourseError(
            f"A model of {config.parameters:,} parameters needs about {needed / 1e9:,.0f} GB "
            f"to train like this, and this machine has {memory / 1e9:.0f} GB.\n"
            "Choose a smaller --width, --layers, --batch or --micro-batch."
        )


@contextlib.contextmanager
def explaining_memory(again: Sequence[str], micro_batch: int) -> Iterator[None]:
    """If memory runs out, give the command `again` with a smaller micro-batch."""
    try:
        yield
    except (RuntimeError, MemoryError) as error:
        signs = ("out of memory", "can't allocate memory", "not enough memory")
        if not (isinstance(error, MemoryError) or any(s in str(error).lower() for s in signs)):
            raise  # only CUDA has an exception of its own for this; MPS and the CPU just say so
        problem = "Out of memory. Earlier checkpoints are untouched."
        if micro_batch == 1:
            advice = "Even one window is too much. Choose a smaller --width or fewer --layers."
            raise CourseError(f"{problem}\n{advice}") from None
        options = (*without(again[1:], "--micro-batch"), "--micro-batch", micro_batch // 2)
        advice = "The same tokens per step, in smaller micro-batches"
        raise CourseError(f"{problem}\n{advice}", fix=command(again[0], *options)) from None
