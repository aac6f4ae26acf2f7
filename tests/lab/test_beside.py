from helpers import TINY, fits, storylm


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
