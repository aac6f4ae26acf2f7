import math
import re

import pytest
import torch
from helpers import fits, storylm

from storylm.lab import ladder
from storylm.lab.scoreboard import baseline_scores
from storylm.training.evaluation import validation_loss
from storylm.tutor.exercises import RUNGS
from storylm.tutor.solutions import my_gpt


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
