"""What Days 3 and 4 show: the ladder, the heads' habits, and two runs side by side."""

import math
import re
import shutil

import numpy as np
import pytest
import torch
from helpers import TINY, storylm
from rich.cells import cell_len

from storylm.fast.stock import scrambled, stock_rotate
from storylm.lab import ladder
from storylm.lab.inside import HeadSurvey
from storylm.lab.scoreboard import baseline_scores
from storylm.model.config import Config
from storylm.training.evaluation import validation_loss
from storylm.tutor.exercises import RUNGS
from storylm.tutor.solutions import my_gpt

CONFIG = Config(vocab_size=400, layers=2, width=64, head_width=32, hidden_width=64, context=32)
RANDOM_TEXT = np.random.default_rng(0).integers(1, 400, 3000).astype(np.uint16)


def fits(result):
    return max(cell_len(line) for line in result.out.splitlines() if "storylm" not in line) <= 80


@torch.no_grad()
def looking_back(places, head):
    """Random weights, but for one head of the first layer, which looks that many places back."""
    model, rows = scrambled(CONFIG), slice(32 * head, 32 * head + 32)
    attention, key = model.blocks[0].attention, torch.ones(32)
    model.embedding.weight[:, 0] = 5
    for layer, vector in ((attention.key, key), (attention.query, stock_rotate(key, -places))):
        layer.weight[rows] = 0
        layer.weight[rows, 0] = vector
    attention.query_norm.gain.fill_(3)
    attention.key_norm.gain.fill_(2)
    return model


@pytest.mark.parametrize("head", [0, 1])
def test_a_planted_head_is_found_for_the_habit_that_it_has(head):
    survey = HeadSurvey(looking_back(torch.tensor(1), head), RANDOM_TEXT)
    assert survey.previous.heads == [(0, head)] and survey.mention.heads == []
    assert survey.bystander() not in (None, (0, head))
    twice = np.tile(RANDOM_TEXT.reshape(-1, 8), 2).flatten()  # each next token stood 7 places back
    survey = HeadSurvey(looking_back(torch.tensor(7), head), twice)
    assert survey.previous.heads == [] and survey.mention.heads == [(0, head)]


@torch.no_grad()
def test_switching_a_head_off_is_the_same_as_zeroing_its_weights():
    survey = HeadSurvey(scrambled(CONFIG), RANDOM_TEXT)
    whole, without = survey.losses(), survey.losses((1, 0))
    survey.model.blocks[1].attention.output.weight[:, :32] = 0
    torch.testing.assert_close(without, survey.losses())
    assert not torch.allclose(whole, without)


def test_a_model_with_no_habits_is_told_so(frozen):
    storylm("day3-train", *TINY, "--plain", "--steps", 1)
    result = storylm("day2-model", "--run", "runs/CURRENT")
    assert result.out.count("Found: none") == 2 and "goes from" not in result and fits(result)


def test_without_its_data_a_run_still_shows_what_it_can(trained):
    assert "Found: layer" in storylm("day2-model", "--run", "model")
    shutil.rmtree("data")
    result = storylm("day2-model", "--run", "model")
    assert "logit lens" in result and "they are left out" in result and "Found" not in result


def test_the_data_that_is_named_is_used_even_if_it_is_the_usual_folder(frozen):
    shutil.copytree("data", "elsewhere")
    storylm("day3-train", *TINY, "--steps", 1, "--data", "elsewhere", "--run", "moved")
    shutil.rmtree("elsewhere/stories")
    assert "they are left out" in storylm("day2-model", "--run", "moved")
    assert "Found" in storylm("day2-model", "--run", "moved", "--data", "data")


def test_every_rung_learns(frozen):
    result = storylm("day3-ladder", "--steps", 15)
    losses = dict(re.findall(r"^(\w+) +(\d\.\d\d)\b", result.out, re.MULTILINE))
    assert list(losses) == list(RUNGS) and fits(result)
    assert max(map(float, losses.values())) < math.log(512) - 0.3
    too_fast = storylm("day3-ladder", "--only", "mlp", "--lr", 1e30, "--steps", 9, status=1)
    assert "lower --lr" in too_fast


@pytest.mark.parametrize("rung", RUNGS)
def test_a_rung_never_sees_ahead_and_only_the_bigram_forgets(rung):
    model, ids = ladder.assemble(rung, my_gpt, 20), torch.arange(1, 8)[None]
    change = model(ids) - model(ids.where(ids != 5, 15))
    moved = change[0].any(dim=-1).nonzero().flatten().tolist()
    assert moved == ([4] if rung == "bigram" else [4, 5, 6])


def test_the_ladder_scores_as_the_scoreboard_does(frozen):
    climb = ladder.Ladder(frozen, my_gpt, steps=10)
    ladder.initialise(model := climb.untrained("rope"))
    assert climb.row("rope", model).loss == pytest.approx(math.log(512), abs=0.01)
    climb.train(model)
    whole = validation_loss(model, climb.held_back, ladder.CONTEXT)
    assert climb.row("rope", model).loss == pytest.approx(whole, abs=1e-4)
    assert climb.counted == pytest.approx(baseline_scores(frozen)["bigram"].loss, abs=0.01)


def test_each_side_is_its_own_runs_story(trained):
    assert "No other finished run" in storylm("day4-checkpoint", "--beside", status=1)
    for name, steps in (("worse", 1), ("better", 20)):
        storylm("day3-train", *TINY, "--plain", "--steps", steps, "--run", f"runs/{name}")
    result = storylm("day4-checkpoint", "--beside")
    assert "worse" not in result.out.split("== Story")[0] and fits(result)
    header, _, first, *_ = result.out.split("== Story 1 ==\n")[1].splitlines()
    border = header.index("model")
    for name, side in (("better", first[:border]), ("model", first[border:])):
        assert len(side) > 25 and side in storylm("day5-generate", "--run", name)
    assert "worse model" in storylm("day4-checkpoint", "--beside", "worse")
