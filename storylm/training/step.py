"""One step of learning."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.optim import Optimizer

from storylm.training.batches import Batch


def train_step(
    loss_of: Callable[[Batch], Tensor], parts: list[Batch], optimizers: list[Optimizer]
) -> Tensor:
    """Make the model a little less wrong. Returns the loss and the size of its gradient."""
    losses = []
    for part in parts:  # a batch too big for memory comes in parts, and their gradients add up
        loss = loss_of(part) * part.share
        torch.autograd.backward(loss)  # for each weight: which way, and how steeply, loss rises
        losses.append(loss.detach())
    size = gradient_size(optimizers)
    for optimizer in optimizers:
        optimizer.step()  # move each weight the other way
        optimizer.zero_grad()  # or the next step would add to these gradients
    return torch.stack([torch.stack(losses).sum(), size])


def gradient_size(optimizers: list[Optimizer]) -> Tensor:
    groups = [group for optimizer in optimizers for group in optimizer.param_groups]
    return torch.nn.utils.get_total_norm([p.grad for group in groups for p in group["params"]])
