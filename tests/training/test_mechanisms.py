import dataclasses
import math

import numpy as np
import pytest
import torch
from torch.nn import functional

from storylm.analysis.baselines import Counts, baseline_scores
from storylm.recipes import TRICKS, Recipe
from storylm.store.checkpoints import weights_sha256
from storylm.store.runs import Execution
from storylm.tokens.token_files import open_tokens
from storylm.training import loop
from storylm.training.batches import windows_at, windows_per_pass
from storylm.training.evaluation import Score, consecutive_windows, validation_loss
from storylm.training.optimizers import Muon, orthogonalise, schedule
from storylm.training.trainer import Trainer

RECIPE = Recipe(layers=1, width=32, batch=6, steps=12, warmup_steps=2, head_start=True)
PLAIN = Execution("cpu", bf16=False, threads=2, micro_batch=6)


def trainer_for(frozen, recipe=RECIPE, **execution):
    return Trainer(recipe, frozen.tokens("train"), 512, dataclasses.replace(PLAIN, **execution))


def losses(trainer):
    return [row.loss for row in loop.train(trainer, trainer.recipe.steps)]


def test_a_pass_reads_each_window_once_and_the_next_starts_elsewhere():
    tokens, recipe = np.arange(5000, dtype=np.uint16), dataclasses.replace(RECIPE, batch=1)
    count = windows_per_pass(5000, 256)
    first, second = (
        np.concatenate(
            [windows_at(tokens, recipe, step)[0][0] for step in range(start, start + count)]
        )
        for start in (0, count)
    )
    assert len(set(first)) == len(first) > 4400
    assert first.min() != second.min()


@pytest.mark.parametrize("length", [257, 258, 512, 513, 514])
def test_windows_never_run_off_a_short_text(length):
    for step in range(20):
        inputs, targets = windows_at(np.arange(length, dtype=np.uint16), RECIPE, step)
        assert inputs.shape == (6, 256) and (targets == inputs + 1).all()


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


def test_baselines_are_distributions_in_the_expected_order(frozen, monkeypatch):
    monkeypatch.setattr("storylm.analysis.baselines.CHUNK", 1000)
    counts = Counts(frozen.tokens("train"), 512)
    assert counts.counts.sum() == len(frozen.tokens("train")) - 1
    for before in (0, 5, 300):
        assert counts.bigram(np.full(512, before), np.arange(512)).sum() == pytest.approx(1)
    uniform, unigram, bigram = (score.loss for score in baseline_scores(frozen).values())
    assert uniform == math.log(512) > unigram > bigram


def test_the_schedule_rises_holds_and_falls():
    rates = [schedule(step, 100, 10, 0.5) for step in (0, 9, 50, 75, 99)]
    assert rates == pytest.approx([0.1, 1, 1, 0.5, 0.02])


def test_orthogonalising_comes_close_to_the_exact_answer():
    matrices = torch.randn(2, 32, 96, generator=torch.Generator().manual_seed(0))
    left, _, right = torch.linalg.svd(matrices, full_matrices=False)
    for rounds in (3, 5):
        result = orthogonalise(matrices, rounds)
        assert (
            torch.linalg.svdvals(result).min() > 0.6 and torch.linalg.svdvals(result).max() < 1.25
        )
        assert functional.cosine_similarity(result.flatten(), (left @ right).flatten(), 0) > 0.97
    assert not orthogonalise(torch.zeros(1, 4, 8), 3).any()


def test_muon_moves_as_pytorchs_does():
    start, gradients = torch.randn(2, 96, 32, generator=torch.Generator().manual_seed(0))
    ours, theirs = start.clone().requires_grad_(), start.clone().requires_grad_()
    optimizers = (
        Muon([ours], dataclasses.replace(RECIPE, muon_rounds=5), torch.float32),
        torch.optim.Muon([theirs], lr=RECIPE.lr, momentum=RECIPE.momentum, weight_decay=0),
    )
    for step in range(3):
        for weights, optimizer in zip((ours, theirs), optimizers, strict=True):
            weights.grad = gradients.roll(step)
            optimizer.step()
    assert (ours - theirs).norm() < 0.3 * (theirs - start).norm()


def test_accumulating_gradients_matches_one_big_batch(frozen):
    assert losses(trainer_for(frozen, micro_batch=4)) == pytest.approx(
        losses(trainer_for(frozen)), abs=1e-3
    )


@pytest.mark.parametrize("trick", TRICKS)
def test_training_works_without_each_trick(frozen, trick):
    recipe = dataclasses.replace(RECIPE, **TRICKS[trick])
    assert recipe != RECIPE and losses(trainer_for(frozen, recipe))[-1] < math.log(512) - 0.5


def test_reusing_memory_changes_no_weight(frozen):
    trainers = [
        trainer_for(frozen, dataclasses.replace(RECIPE, reuse_memory=on)) for on in (False, True)
    ]
    assert losses(trainers[0]) == losses(trainers[1])
    assert len({weights_sha256(trainer.model.state_dict()) for trainer in trainers}) == 1


def test_bf16_tracks_fp32_and_keeps_fp32_weights(frozen):
    trainer, plain = trainer_for(frozen, bf16=True), losses(trainer_for(frozen))
    rough = losses(trainer)
    assert rough != plain and rough == pytest.approx(plain, abs=0.05)
    assert {weights.dtype for weights in trainer.model.parameters()} == {torch.float32}


def test_the_gpu_loop_reads_losses_ten_at_a_time_and_still_names_a_bad_step(frozen, monkeypatch):
    expected = losses(trainer_for(frozen))
    monkeypatch.setattr(loop, "reads_every_step", lambda trainer: False)
    assert losses(trainer_for(frozen)) == [expected[9], expected[11]]
    trainer = trainer_for(frozen)
    trainer.loss_of = lambda part: trainer.objective(part) * (math.nan if trainer.step == 4 else 1)
    with pytest.raises(loop.DivergedError, match="at step 5"):
        losses(trainer)


def test_a_step_asks_the_device_for_no_number(frozen, monkeypatch):
    trainer = trainer_for(frozen)
    trainer.take_step()
    for name in ("item", "tolist", "cpu", "numpy", "__bool__", "__float__"):
        monkeypatch.setattr(torch.Tensor, name, lambda *a, name=name: pytest.fail(f"called {name}"))
    assert trainer.take_step().shape == (2,)
