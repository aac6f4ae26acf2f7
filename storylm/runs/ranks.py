"""Several processes on one run, as started by `torchrun`. With one process, these do nothing."""

import contextlib
import importlib
import os
from collections.abc import Iterator

import torch
from torch import Tensor, distributed, nn

from storylm.errors import CourseError


def rank() -> int:
    return distributed.get_rank() if is_shared() else 0


def count() -> int:
    return distributed.get_world_size() if is_shared() else 1


def is_shared() -> bool:
    return distributed.is_available() and distributed.is_initialized()


def is_one_of_several() -> bool:
    """Known from the start, before the ranks have met."""
    return int(os.environ.get("WORLD_SIZE", "1")) > 1 and "LOCAL_RANK" in os.environ


def claim(gpu: str) -> None:
    """Make this rank's own GPU the one that "cuda" means."""
    if not is_one_of_several():
        return
    here = int(os.environ.get("LOCAL_WORLD_SIZE", "1"))
    if gpu != "cuda" or here > torch.cuda.device_count():
        raise CourseError(
            f"{here} ranks need a CUDA GPU each, or the CPU.\nUse fewer ranks, or --device cpu."
        )
    torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))


@contextlib.contextmanager
def joined(device: str) -> Iterator[None]:
    """Meet the other ranks. Only rank 0 prints."""
    if not is_one_of_several():
        yield
        return
    # Optimizers import this, and its default arguments would keep a group that exists by then.
    # The group's threads would never end, and one can abort the rank as Python exits.
    importlib.import_module("torch.distributed.nn")
    if device == "cuda":  # told its GPU, NCCL need not guess it at the first barrier
        own = torch.device("cuda", torch.cuda.current_device())
        distributed.init_process_group("nccl", device_id=own)
    else:
        distributed.init_process_group("gloo")
    with contextlib.ExitStack() as stack:
        stack.callback(distributed.destroy_process_group)
        if rank():
            nowhere = stack.enter_context(open(os.devnull, "w"))
            stack.enter_context(contextlib.redirect_stdout(nowhere))
            stack.enter_context(contextlib.redirect_stderr(nowhere))
        yield


def wait_for_all() -> None:
    if is_shared():
        distributed.barrier()


def copy_first(model: nn.Module) -> None:
    """Give every rank the weights of rank 0: two machines may round differently."""
    if is_shared():
        for weights in model.parameters():
            distributed.broadcast(weights.detach(), src=0)


def mean(numbers: Tensor) -> Tensor:
    if is_shared():
        distributed.all_reduce(numbers)
    return numbers / count()


def anyone(flag: bool, device: torch.device) -> bool:
    """A signal reaches each rank at its own moment, and all must stop at the same step."""
    return bool(mean(torch.tensor(float(flag), device=device))) if is_shared() else flag
