"""The loss: how surprised the model is, on average, by the tokens that really come next."""

import numpy as np
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from storylm.device import autocast
from storylm.model.gpt import GPT
from storylm.training.batches import Batch, Ids

RIVALS = 400  # about this many entries are drawn beside a batch's own targets
LEAST_CHANCE = 0.02  # so that even an entry that never occurs is pushed down now and then
ROUND_TO = 64  # few different matrix sizes let the CPU reuse its tuned routines


def cross_entropy(logits: Tensor, targets: Tensor) -> Tensor:
    """The mean of -ln(the chance given to the right token)."""
    return functional.cross_entropy(logits.flatten(0, -2), targets.flatten())


class CandidatePicker:
    """Speed trick: score a batch against about a quarter of the vocabulary.

    In a small model the output layer is half the arithmetic, mostly spent on hopeless tokens. An
    entry that is scored one time in ten must stand in for the other nine, so its logit gets a
    boost of ln 10.
    """

    def __init__(self, counts: NDArray[np.int64], batch_tokens: int) -> None:
        frequencies = counts / counts.sum()
        roots = np.sqrt(frequencies)
        self.drawn = np.clip(RIVALS * roots / roots.sum(), LEAST_CHANCE, 1)
        left_out = (1 - self.drawn) * (1 - frequencies) ** batch_tokens  # nor a target
        self.boosts = -np.log1p(-left_out).astype(np.float32)

    def pick(self, targets: Ids, seed: int, step: int) -> tuple[Ids, NDArray[np.float32]]:
        """The candidates in order of id, and their boosts."""
        tickets = np.random.default_rng([seed, 1, step]).random(len(self.drawn)) / self.drawn
        tickets[targets] = 0  # a ticket below 1 is in; the nearest misses round the number up
        count = -(-np.count_nonzero(tickets < 1) // ROUND_TO) * ROUND_TO
        candidates = np.sort(np.argsort(tickets, kind="stable")[:count])
        return candidates, self.boosts[candidates]


def sampled_logits(
    stream: Tensor, output: Tensor, candidates: Tensor, boosts: Tensor, places: Tensor
) -> Tensor:
    """Logits for the candidates only. `places` says where each position's target is among them."""
    logits = functional.linear(
        stream.flatten(0, -2), functional.embedding(candidates, output), boosts
    )
    places = places.reshape(-1, 1)  # a target is always included, so it gives its boost back
    return logits.scatter_add_(1, places, -boosts[places].to(logits.dtype))


class Objective(nn.Module):
    """A batch in, its loss out. Being a module lets PyTorch compile it or spread it over ranks."""

    def __init__(self, model: GPT, bf16: bool) -> None:
        super().__init__()
        self.model, self.bf16 = model, bf16
        self.measure = cross_entropy

    def forward(self, batch: Batch) -> Tensor:
        with autocast(batch.inputs.device, self.bf16):
            if batch.candidates is None:
                logits = self.model(batch.inputs)
            else:
                stream, output = self.model.read(batch.inputs), self.model.output.weight
                logits = sampled_logits(stream, output, *batch.candidates, batch.targets)
        return self.measure(logits.float(), batch.targets)
