"""Growing my_gpt.py: handing it out, taking a solution, and both payoffs."""

import json
import re
import shutil
import sys
from pathlib import Path

import pytest
from helpers import ROOT, process, script, storylm

from storylm.tutor import workbook
from storylm.tutor.exercises import by_name, stages
from storylm.tutor.progress import CHANGED, NOT_STARTED, PASSED, WRONG

FILE = Path("exercises/my_gpt.py")


def states():
    return json.loads(storylm("status", "--json").out)["build"]


def edit(right, wrong):
    text = FILE.read_text("utf-8")
    assert right in text
    FILE.write_text(text.replace(right, wrong, 1), "utf-8")


def take(*names):
    for name in names:
        storylm("solution", name, "--take")


def test_day_2_hands_out_twelve_stages_once():
    storylm("lesson", 2)
    assert list(states().values()) == [NOT_STARTED] * 12
    FILE.write_text("# mine\n")
    storylm("lesson", 3)
    assert FILE.read_text() == "# mine\n" and Path("exercises/autograd.py").exists()


def test_a_solution_is_that_stage_alone():
    assert re.findall(r"^(?:class|def) (\w+)", storylm("solution", "one_head").out, re.M) == [
        "attend",
        "Head",
    ]


def test_taking_every_solution_gives_the_solved_file():
    take(*(stage.name for stage in stages()))
    assert FILE.read_text("utf-8").endswith(workbook.solved_file(stages()[0]))
    assert not workbook.ATTEMPTS.exists()


@pytest.mark.parametrize(("start", "ending"), [(b"", b"\n"), (b"\xef\xbb\xbf", b"\r\n")])
def test_taking_a_solution_keeps_the_attempt_and_the_rest(start, ending):
    storylm("lesson", 2)
    edit('raise NotImplementedError("MLP")', "self.gate = (  # stuck\n# self.up = 1\n        x = 2")
    edit('raise NotImplementedError("Block")', "pass  # Zoë's own")
    FILE.write_bytes(before := start + FILE.read_bytes().replace(b"\n", ending))
    assert "attempts" in storylm("solution", "mlp", "--take")
    text = FILE.read_text("utf-8")
    assert storylm("solution", "mlp").out in text and "Zoë's own" in text and "x = 2" not in text
    assert FILE.read_bytes().count(ending) == text.count("\n")
    edit("self.down(", "self.up(")
    take("mlp", "mlp")
    copies = sorted(workbook.ATTEMPTS.iterdir())
    assert len(copies) == 2 and copies[0].read_bytes() == before


def test_a_stage_is_judged_on_its_own_and_keeps_its_mark():
    take("mlp", "block")
    edit("* self.up", "+ self.up")
    result = storylm("check", 2, status=1)
    assert "A gate multiplies" in result and "in place of your mlp, one_head" in result
    assert [states()[name] for name in ("mlp", "block", "gpt")] == [WRONG, PASSED, NOT_STARTED]
    take("mlp", "gpt")
    assert [states()[name] for name in ("mlp", "block", "gpt")] == [CHANGED, PASSED, CHANGED]


def score_of(model, result):
    return float(re.search(rf"^{model} +([\d.]+)", result.out, re.M)[1])


@pytest.mark.slow
@pytest.mark.parametrize("answer", ["storylm/tutor/solutions", "tests/tutor/answers"])
def test_both_payoffs(trained, answer):
    workbook.FOLDER.mkdir()
    shutil.copy(ROOT / answer / "my_gpt.py", FILE)
    result = storylm("build", "train", "--steps", 40)
    assert score_of("your model", result) < score_of("unigram", result) - 1
    assert float(re.search(r"It began at ([\d.]+)\.", result.out)[1]) > score_of("unigram", result)
    assert "Loss (up) against step" in result and "through your generation loop" in result
    result = storylm("build", "load")
    assert result.out.count("ok: ") == 3 and "generate_cached writes the course's story" in result
    greedy = storylm("day5-generate", "Once upon a time", "--temperature", 0, "--max-tokens", 20)
    assert " ".join(result.out.split("likeliest token:")[1].split()[:8]) in greedy


@pytest.mark.slow
def test_a_payoff_says_what_it_lacks_and_notices_what_the_small_trials_missed(trained):
    assert "solution mlp --take" in storylm("build", "train", status=1)
    take(*(stage.name for stage in stages() if stage.day < 5))
    edit("10000 ** (-torch", "(10000 if half < 5 else 500) ** (-torch")
    result = storylm("build", "load", status=1)
    assert "FAILED: Over" in result and "Once Day 5's stage kv_cache passes" in result
    edit("(time, time, dtype=torch.bool)", "(60, 60, dtype=torch.bool)[:time, :time]")
    assert "passed its checks, but fails here" in storylm("build", "train", status=1)


@pytest.mark.slow
def test_the_files_run_by_themselves(frozen):
    storylm("lesson", 3)
    assert "until you write GPT" in script(FILE)
    workbook.write_solutions()
    result = script(FILE, 12)
    first, last = map(float, re.search(r"from (\S+) to (\S+)\.", result.out).groups())
    assert last < first - 1 and "Once upon a time" in result
    slopes = process(sys.executable, workbook.path_of(by_name()["autograd"]))
    assert "yours: 0.5 0.25 torch: 0.5 0.25" in slopes
