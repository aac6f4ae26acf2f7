import dataclasses
import math

import numpy as np
import pytest
import torch
from torch.nn import functional

from storylm.corpus.frozen import open_tokens
from storylm.training.batches import batch_at, windows_per_epoch
from storylm.training.evaluation import Score, consecutive_windows, validation_loss
from storylm.training.loss import cross_entropy
from storylm.training.optimizer import schedule
from storylm.training.recipe import sized

RECIPE = sized(layers=1, width=32, batch=6, steps=12)


def test_an_epoch_reads_each_window_once_and_the_next_starts_elsewhere():
    tokens, recipe = np.arange(5000, dtype=np.uint16), dataclasses.replace(RECIPE, batch=1)
    count = windows_per_epoch(5000, 256)
    first, second = (
        np.concatenate(
            [batch_at(tokens, recipe, step).inputs[0] for step in range(start, start + count)]
        )
        for start in (0, count)
    )
    assert len(set(first)) == len(first) > 4400
    assert first.min() != second.min()


@pytest.mark.parametrize("length", [257, 258, 512, 513, 514])
def test_windows_never_run_off_a_short_text(length):
    for step in range(20):
        batch = batch_at(np.arange(length, dtype=np.uint16), RECIPE, step)
        assert batch.inputs.shape == (6, 256) and (batch.targets == batch.inputs + 1).all()


@pytest.mark.parametrize("length", [2, 256, 257, 258, 1025, 3000])
def test_validation_predicts_every_token_once(length):
    windows = list(consecutive_windows(np.arange(length, dtype=np.uint16), 256))
    assert np.concatenate([targets.ravel() for _, targets in windows]).tolist() == [
        *range(1, length)
    ]


@torch.no_grad()
def test_validation_loss_and_bits_per_byte_follow_their_definitions(trained):
    tokens = open_tokens("data/val.bin")[:400]
    ids, model = torch.tensor(tokens.astype(int)), trained.model
    logits = torch.cat([model(ids[None, :256])[0], model(ids[None, 256:-1])[0]])
    assert validation_loss(model, tokens) == pytest.approx(
        float(functional.cross_entropy(logits, ids[1:]))
    )
    assert Score(math.log(4), tokens=10, text_bytes=40).bits_per_byte == pytest.approx(0.5)


def test_the_schedule_rises_holds_and_falls():
    rates = [schedule(step, 100, 10, 0.5) for step in (0, 9, 50, 75, 99)]
    assert rates == pytest.approx([0.1, 1, 1, 0.5, 0.02])


def test_weights_scale_each_targets_loss():
    logits, targets = torch.tensor([[0.0, 0.0], [0.0, math.log(3)]]), torch.tensor([0, 0])
    assert cross_entropy(logits, targets) == pytest.approx(math.log(8) / 2)
    assert cross_entropy(logits, targets, torch.tensor([0.0, 2.0])) == pytest.approx(math.log(4))
