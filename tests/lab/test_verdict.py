import numpy as np
import pytest

from storylm.lab import verdict
from storylm.lab.verdict import SeedResult, Setting, compare, t_multiplier


def settings(*scores):
    return [
        Setting(name, 1, [SeedResult("run", seed, score, 1.0) for seed, score in enumerate(row)])
        for name, row in zip("abcde", scores, strict=False)
    ]


@pytest.mark.parametrize(
    ("confidence", "freedom", "tabled"),
    [(0.95, 1, 12.706), (0.95, 2, 4.303), (0.99, 4, 4.604), (0.95, 30, 2.042), (0.999, 1, 636.619)],
)
def test_the_multiplier_is_students(confidence, freedom, tabled):
    assert t_multiplier(confidence, freedom) == pytest.approx(tabled, abs=1e-3)


def test_pairing_finds_a_steady_gain_that_the_seeds_scatter_would_hide():
    result = compare(settings([1.0, 1.2, 1.4], [0.98, 1.179, 1.381]))
    [difference] = result.differences
    assert result.winner == difference.better == "b" and "b wins" in result.verdict
    margin = 4.303 * 0.001 / 3**0.5
    assert difference.interval == pytest.approx((-0.02 - margin, -0.02 + margin), abs=1e-6)
    assert (result.settings[0].mean, result.settings[0].standard_deviation) == pytest.approx(
        (1.2, 0.2)
    )


@pytest.mark.parametrize(("count", "seeds"), [(2, 2), (2, 3), (5, 3)])
def test_luck_alone_separates_settings_about_once_in_twenty(monkeypatch, count, seeds):
    reach = t_multiplier(1 - 0.05 / (count * (count - 1) / 2), seeds - 1)
    asked = set()
    monkeypatch.setattr(verdict, "t_multiplier", lambda *words: asked.add(words) or reach)
    scores = np.random.default_rng(0).normal(1, 0.02, (400, count, seeds)).tolist()
    alarms = [any(d.better for d in compare(settings(*rows)).differences) for rows in scores]
    assert 0.02 < np.mean(alarms) < 0.075
    assert [t_multiplier(*words) for words in asked] == [pytest.approx(reach)]


@pytest.mark.parametrize(
    ("scores", "reason"),
    [
        (([1.0], [2.0]), "One seed"),
        (([1.0, 1.1, 1.0], [1.1, 1.0, 1.1]), "may be luck"),
        (([1.0, 1.1], [1.0, 1.1]), "less than 0.001"),
        (([1.0, 1.1], [1.0001, 1.1001]), "less than 0.001"),
        (([1.0, 1.1, 1.0], [1.1, 1.0, 1.1], [2.0, 2.1, 2.0]), "a beats c"),
    ],
)
def test_too_close_to_call(scores, reason):
    result = compare(settings(*scores))
    assert result.winner is None
    assert "too close to call between a and b." in result.verdict and reason in result.verdict


def test_one_recipe_never_beats_itself_however_the_seeds_fall():
    lucky = settings([1.0, 1.1, 1.2], [1.1, 1.2, 1.3])
    assert compare(lucky).winner == "a"
    assert compare(lucky, twins=[{"a", "b"}]).winner is None


def test_a_setting_that_diverged_is_not_judged_by_its_lucky_seeds():
    result = compare(settings([1.0, 1.1, 1.2], [0.5, None, 0.5]))
    assert (result.winner, result.differences, result.settings[1].mean) == ("a", [], None)
    assert "b diverged in 1 of 3" in result.verdict
    assert compare(settings([None], [None])).winner is None
