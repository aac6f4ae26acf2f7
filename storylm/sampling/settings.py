"""The knobs of sampling."""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class Sampler:
    temperature: float = 0.8  # 0 always takes the likeliest token
    top_k: int = 40  # 0 keeps every token
    top_p: float = 0.95  # 1 keeps every token
    seed: int = 0
    max_tokens: int = 400

    def __post_init__(self) -> None:
        if not 0 <= self.temperature < math.inf:
            raise ValueError(f"temperature must be 0 or more, not {self.temperature}")
        if not 0 < self.top_p <= 1:
            raise ValueError(f"top-p must be above 0 and at most 1, not {self.top_p}")
        for name in ("top_k", "seed", "max_tokens"):
            if getattr(self, name) < 0:
                raise ValueError(f"{name.replace('_', '-')} must be 0 or more")


OPENINGS = (
    "Once upon a time",
    "One day, a little girl named Lily",
    "Tom had a big red ball.",
    "There was a small dog who",
    "The sun was shining and",
)
LOOKED_AT = "Lily had a red ball and she loved it."  # when the learner gives no sentence
