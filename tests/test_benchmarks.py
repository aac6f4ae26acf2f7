"""The benchmarks work and are fair. Nothing here looks at how long anything took."""

import pytest
import torch

from benchmarks.classic import Classic, ClassicGPT
from benchmarks.race import TUTORIAL, Result, seconds_to_reach


def test_time_to_quality_interpolates_and_never_extrapolates():
    results = [Result("", "", *point) for point in ((10, 1.2), (20, 1.3), (40, 1.0))]
    assert seconds_to_reach(1.1, results) == pytest.approx(20)
    assert seconds_to_reach(1.5, results) == pytest.approx(10)
    assert seconds_to_reach(0.9, results) is None


def test_the_baseline_is_the_tutorials_size_and_does_not_peek():
    assert round(sum(p.numel() for p in ClassicGPT(TUTORIAL, 4096).parameters()), -4) == 5_050_000
    model = ClassicGPT(Classic(1, 32, 1, 8, 0.1), 50)
    first, second = model(torch.tensor([[1, 2, 3], [1, 2, 4]]))
    assert first[:2].allclose(second[:2], atol=1e-6) and not first[2].allclose(second[2])
