"""Speed trick: score each target against about a tenth of the vocabulary.

In a small model the output layer is half the arithmetic, mostly spent on hopeless tokens. So a
batch is dealt into groups, like cards, and each group is scored against its own targets and a few
rivals drawn at random. An entry that is scored one time in ten must stand in for the other nine, so
its logit gets a boost of ln 10.
"""

import math

import numpy as np
from numpy.typing import NDArray

from storylm.training.batches import Ids

GROUP_TOKENS = 512  # a smaller group has fewer different targets, but more overhead
RIVALS = 150  # about this many entries are drawn beside a group's own targets
LEAST_CHANCE = 0.01  # so that even an entry that never occurs is pushed down now and then
ROUND_TO = 32  # few different matrix sizes let the CPU reuse its tuned routines


class CandidatePicker:
    def __init__(self, counts: NDArray[np.int64], windows: int, context: int) -> None:
        wanted = max(1, windows * context // GROUP_TOKENS)
        self.groups = math.gcd(context, 1 << round(math.log2(wanted)))  # every window deals evenly
        frequencies = counts / counts.sum()
        roots = np.sqrt(frequencies)
        self.drawn = np.clip(RIVALS * roots / roots.sum(), LEAST_CHANCE, 1)
        no_target = (1 - frequencies) ** (windows * context / self.groups)
        self.boosts = -np.log1p(-(1 - self.drawn) * no_target).astype(np.float32)

    def pick(self, targets: Ids, seed: int, step: int) -> tuple[Ids, NDArray[np.float32], Ids]:
        """Each group's candidates and their boosts, and each target's place among its group's."""
        group = np.arange(self.groups)
        dealt = targets.reshape(-1, self.groups)  # a column for each group
        dice = np.random.default_rng([seed, 1, step])
        tickets = dice.random((self.groups, len(self.drawn))) / self.drawn
        tickets[group, dealt] = 0  # a ticket below 1 is in
        most = np.count_nonzero(tickets < 1, axis=1).max()
        count = min(-(-most // ROUND_TO) * ROUND_TO, len(self.drawn))  # near misses fill up
        candidates = np.sort(tickets.argpartition(count - 1)[:, :count])
        places = np.empty(tickets.shape, np.int64)
        places[group[:, None], candidates] = np.arange(count)
        return candidates, self.boosts[candidates], places[group, dealt].reshape(targets.shape)
