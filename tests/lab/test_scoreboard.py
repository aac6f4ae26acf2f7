import math
from collections import Counter

import numpy as np
import pytest

from storylm.corpus.frozen import open_tokens
from storylm.lab.scoreboard import Counts, baseline_scores, minimal_pairs, run_probe


def test_baselines_are_distributions_in_the_expected_order(frozen, monkeypatch):
    monkeypatch.setattr("storylm.lab.scoreboard.CHUNK", 1000)
    counts = Counts(frozen.tokens("train"), 512)
    assert counts.counts.sum() == len(frozen.tokens("train")) - 1
    for before in (0, 5, 300):
        assert counts.bigram(np.full(512, before), np.arange(512)).sum() == pytest.approx(1)
    uniform, unigram, bigram = (score.loss for score in baseline_scores(frozen).values())
    assert uniform == math.log(512) > unigram > bigram


def test_the_probe_is_balanced_so_that_frequency_scores_at_chance(trained):
    pairs = list(minimal_pairs())
    assert len(set(pairs)) == len(pairs) > 300
    assert Counter((p.kind, p.right) for p in pairs) == Counter((p.kind, p.wrong) for p in pairs)
    counts = Counts(open_tokens("data/train.bin"), 512)
    results = run_probe(trained.model, trained.tokenizer, counts)
    assert [unigram for _, (unigram, _, _) in results.values()] == [0.5] * 4
    assert sum(size for size, _ in results.values()) == len(pairs)
    _, (_, bigram, _) = results["recalling an object"]
    assert bigram == 0.5
