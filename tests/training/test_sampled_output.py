import numpy as np
import pytest
import torch

from storylm.recipes import Recipe
from storylm.tokens.token_files import count_tokens, open_tokens
from storylm.training import candidates
from storylm.training.batches import Batch, windows_at
from storylm.training.candidates import CandidatePicker
from storylm.training.loss import Objective

RECIPE = Recipe(layers=1, width=32, batch=1, steps=1)


@pytest.mark.parametrize(("windows", "groups"), [(1, 1), (3, 1), (5, 2), (8, 4), (2000, 256)])
@pytest.mark.parametrize("size", [257, 4096])
def test_every_target_is_among_its_groups_candidates(windows, groups, size):
    targets = np.random.default_rng(0).integers(size, size=(windows, 256))
    picker = CandidatePicker(np.ones(size, np.int64), windows, 256)
    picked, boosts, places = picker.pick(targets, 0, 0)
    assert len(picked) == groups and boosts.shape == picked.shape
    assert (np.diff(picked) > 0).all()
    assert (picked[np.arange(256) % groups, places] == targets).all()


def sampled_loss(model, picker, inputs, targets, step=0, boosted=True):
    picked, boosts, places = map(torch.tensor, picker.pick(targets, 0, step))
    batch = Batch(torch.tensor(inputs), places, candidates=(picked, boosts * boosted))
    return Objective(model, bf16=False)(batch)


def full_loss(model, inputs, targets):
    return Objective(model, bf16=False)(Batch(torch.tensor(inputs), torch.tensor(targets)))


def test_with_every_token_a_candidate_the_groups_give_the_full_gradients(trained, monkeypatch):
    monkeypatch.setattr(candidates, "LEAST_CHANCE", 1)
    tokens, model = open_tokens("data/train.bin"), trained.model
    inputs, targets = windows_at(tokens, Recipe(1, 32, 8, 1), 0)
    picker = CandidatePicker(count_tokens(tokens, 512), 8, 256)
    assert picker.groups == 4
    values = sampled_loss(model, picker, inputs, targets), full_loss(model, inputs, targets)
    results = [[value, *torch.autograd.grad(value, list(model.parameters()))] for value in values]
    torch.testing.assert_close(*results)


@torch.no_grad()
def test_the_sampled_loss_estimates_the_full_one(trained, monkeypatch):
    for name, value in {"RIVALS": 20, "ROUND_TO": 1, "GROUP_TOKENS": 64}.items():
        monkeypatch.setattr(candidates, name, value)
    tokens, model = open_tokens("data/train.bin"), trained.model
    model.output.weight /= 2  # so that the rivals hold much of the chance
    inputs, targets = windows_at(tokens, RECIPE, 0)
    picker = CandidatePicker(count_tokens(tokens, 512), 1, 256)
    assert picker.pick(targets, 0, 0)[0].shape[1] < 128
    with_boost, without = (
        np.mean([sampled_loss(model, picker, inputs, targets, n, boosted) for n in range(50)])
        for boosted in (True, False)
    )
    full = float(full_loss(model, inputs, targets))
    assert abs(with_boost - full) < 0.15 < full - without
