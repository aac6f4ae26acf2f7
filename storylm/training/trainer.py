"""A model, its optimizers and its tokens, put together to take steps."""

import dataclasses
import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor
from torch.nn.parallel import DistributedDataParallel

from storylm.device import reuse_memory
from storylm.model.gpt import GPT, Kernels
from storylm.model.shortcuts import choose_kernels
from storylm.recipes import Recipe
from storylm.store.runs import Execution
from storylm.tokens.token_files import Tokens, count_tokens
from storylm.training import ranks
from storylm.training.batches import Batch, to_device, windows_at
from storylm.training.candidates import CandidatePicker
from storylm.training.head_start import give_head_start
from storylm.training.loss import Objective
from storylm.training.optimizers import make_optimizers, schedule
from storylm.training.step import train_step

TOKENS_COUNTED = 1 << 24  # plenty for knowing which tokens are common


class Trainer:
    def __init__(
        self,
        recipe: Recipe,
        tokens: Tokens,
        vocab_size: int,
        execution: Execution,
        kernels: Kernels | None = None,
    ) -> None:
        self.recipe, self.tokens, self.execution = recipe, tokens, execution
        self.device = torch.device(execution.device)
        torch.set_num_threads(execution.threads)
        if recipe.reuse_memory:
            reuse_memory()
        kernels = kernels or choose_kernels(recipe, self.device)
        self.model = GPT(recipe.shape(vocab_size), recipe.seed, kernels).to(self.device)
        self.optimizers = make_optimizers(self.model, recipe, execution.bf16)
        self.objective = Objective(self.model, execution.bf16)
        self.loss_of: Callable[[Batch], Tensor] = self.objective
        if execution.ranks > 1:  # averages the ranks' gradients during the backward pass
            self.loss_of = DistributedDataParallel(self.objective, broadcast_buffers=False)
        counts = count_tokens(tokens[:TOKENS_COUNTED], vocab_size)
        self.picker = CandidatePicker(counts, recipe.batch, recipe.context)
        self.step = 0  # steps taken
        self.seconds = 0.0  # and the time they took

    def parts(self, step: int) -> list[Batch]:
        """This rank's share of a step's batch, in parts of at most `micro_batch` windows."""
        recipe, execution, device = self.recipe, self.execution, self.device
        inputs, targets = windows_at(self.tokens, recipe, step)
        candidates = None
        if step < recipe.sampled_share * recipe.steps:
            picked, boosts, targets = self.picker.pick(targets, recipe.seed, step)
            candidates = to_device(picked, device), to_device(boosts, device)
        mine = np.arange(recipe.batch)[ranks.rank() % execution.ranks :: execution.ranks]
        count = math.ceil(recipe.batch / execution.ranks / execution.micro_batch)
        parts = []
        for rows in np.array_split(mine, count):  # as many on every rank, or they would deadlock
            share = len(rows) / recipe.batch * execution.ranks
            rows = rows if share else mine[:1]  # a spare part, which counts for nothing
            pair = to_device(inputs[rows], device), to_device(targets[rows], device)
            parts.append(Batch(*pair, share, candidates))
        return parts

    def rate(self, step: int) -> float:
        recipe = self.recipe
        return schedule(step, recipe.steps, recipe.warmup_steps, recipe.decay_share)

    def set_rate(self, share_of_peak: float) -> None:
        for optimizer in self.optimizers:
            for group in optimizer.param_groups:
                group["lr"] = group["peak"] * share_of_peak

    def take_step(self) -> Tensor:
        if self.step == 0 and self.recipe.head_start:  # here, so that its time counts as training
            give_head_start(self.model, self.tokens, self.recipe.seed)
            ranks.copy_first(self.model)
        self.set_rate(self.rate(self.step))
        measures = train_step(self.loss_of, self.parts(self.step), self.optimizers)
        self.step += 1
        return measures

    def compile(self) -> str | None:
        """Have PyTorch fuse the model's small operations. Returns why not, if it can't."""
        compiled = torch.compile(self.loss_of)
        try:  # compiling happens at the first call, so make one that changes no weight
            torch.autograd.backward(compiled(self.parts(self.step)[0]))
        except Exception as error:  # a missing compiler can surface as almost anything
            self.execution = dataclasses.replace(self.execution, compile=False)
            return (str(error).strip() or type(error).__name__).splitlines()[0]
        finally:
            self.model.zero_grad()
        self.loss_of = compiled
        return None
