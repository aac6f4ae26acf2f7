"""The lessons and the README can't go stale: their code, commands and outputs are all checked."""

import re
import shlex
import sys
import textwrap
from pathlib import Path

import pytest
from helpers import ROOT, process, storylm, write_corpus
from rich.cells import cell_len

from storylm.tutor import workbook
from storylm.tutor.exercises import DAYS, of_day
from storylm.tutor.lessons import PAGES, source

LESSONS = [ROOT / "lessons" / f"day{day}.md" for day in DAYS]
CHECKED = [*LESSONS, ROOT / "lessons/further.md", ROOT / "lessons/teachers.md", ROOT / "README.md"]
BLOCK = re.compile(r"([^\n]*)\n+```(\w*)\n(.*?)```", re.DOTALL)
LABEL = re.compile(
    r"\*Output \((no corpus|practice stories|real stories)[^)]*\); yours will match "
    r"(exactly|roughly)"
)


def blocks(path):
    """Each fenced block: the line above it, its language and its text."""
    return BLOCK.findall(path.read_text("utf-8"))


@pytest.mark.parametrize("path", CHECKED, ids=lambda path: path.name)
def test_quoted_code_is_the_source_and_each_output_is_labelled(path):
    for above, language, text in blocks(path):
        assert language in ("sh", "python", "text"), above
        if language == "text":
            assert LABEL.match(above), above
        elif quoted := re.fullmatch(r"From `(.+\.py)`:", above):
            code = (ROOT / quoted[1]).read_text("utf-8")
            assert any(textwrap.indent(text, " " * n) in code for n in (0, 4, 8)), quoted[1]
        elif language == "python":
            assert "assert " in text or "print(" in text, (
                "a snippet must be run, or name its source"
            )
        else:
            assert not re.search(r"[$`\\|<>']|&&", text), "PowerShell would read this differently"


@pytest.mark.parametrize("page", PAGES)
def test_a_page_reads_at_80_columns_with_no_colour(page):
    out = storylm("lesson", page).out
    assert len(out) > 1500 and "\x1b" not in out and "```" not in out and ".png" not in out
    assert [line for line in out.splitlines() if cell_len(line) > 80] == []


def test_outside_uv_a_lesson_names_the_python_that_has_torch(monkeypatch):
    monkeypatch.setattr(sys, "executable", "course-python")
    assert "Start Python with course-python" in storylm("lesson", 2)
    monkeypatch.setenv("UV_RUN_RECURSION_DEPTH", "1")
    assert "Start Python with uv run python" in storylm("lesson", 2)


def test_commands_stand_out_and_python_can_be_pasted():
    out = storylm("lesson", 2).out
    assert "\n    storylm day2-model\n" in out and "\nimport torch\n" in out


@pytest.mark.parametrize("day", DAYS)
def test_a_lesson_has_every_part_and_names_its_exercises(day):
    parts = ["You need", "You will be able to", "Predict", "## Your own", "## In your own words"]
    parts += ["## What today proves", "## If you get stuck", *(e.name for e in of_day(day))]
    assert [part for part in parts if part not in source(str(day))] == []


def test_every_link_leads_somewhere():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("lessons/*.md")]:
        prose = BLOCK.sub("", page.read_text("utf-8"))
        for target in re.findall(r"\]\((?!http)([^)#]+)", prose):
            assert (page.parent / target).exists(), f"{page.name}: {target}"


def run_small(words):
    """As shown, except that whatever would train for minutes gets the smoke preset."""
    sized = {"--preset", "--steps", "--reproduce", "--run", "--minutes", "--init-from"} & set(words)
    if words[0] in ("week", "day3-train") and not sized:
        words = [*words, "--preset", "smoke"]
    for option, small in (("--preset", "smoke"), ("--minutes", "0.05")):
        if option in words and words[0] != "day2-model":
            words[words.index(option) + 1] = small
    if words[0] == "mine":
        words = [*words, "--steps", "20"]
    return storylm(*words, stdin="a\n" * 9 if words[0] == "quiz" else "")


@pytest.mark.slow
def test_every_command_runs_and_every_exact_output_is_true():
    write_corpus("mine.txt", count=200, skip=9000)
    workbook.FOLDER.mkdir()
    for exercise in of_day():
        workbook.path_of(exercise).write_text(workbook.solution(exercise), "utf-8")
    done, exact = {}, 0
    for path in CHECKED:
        printed = []
        for above, language, text in blocks(path):
            if language == "sh":
                printed = []
                for words in (shlex.split(line, comments=True) for line in text.splitlines()):
                    if words == ["uv", "run", "pytest"]:
                        continue  # .ci/run runs that one
                    assert words[:3] == ["uv", "run", "storylm"], words
                    key = tuple(words[3:])
                    if key not in done or key[:1] == ("day3-train",):
                        done[key] = run_small(words[3:] or ["status"])
                    printed.append(done[key])
            elif language == "python" and not above.startswith("From `"):
                Path("snippet.py").write_text(text, "utf-8")
                printed = [process(sys.executable, "snippet.py")]
            elif language == "text" and LABEL.match(above)[2] == "exactly":
                for line in set(text.splitlines()) - {"..."}:
                    assert any(line in result for result in printed), f"{path.name}: {line}"
                exact += 1
        for mention in re.findall(r"`uv run storylm ([^`]+)`", path.read_text("utf-8")):
            if "tinystories" in mention:
                assert "HF_HUB_OFFLINE" in storylm(*mention.split(), status=1)
            elif tuple(mention.split()) not in done:
                run_small(mention.split())
    slow, fast = (done["day3-train", "--preset", "smoke", "--lr", lr] for lr in ("0.08", "0.8"))
    slow, fast = (float(re.search(r"your model +(\S+)", run.out)[1]) for run in (slow, fast))
    assert slow < fast, "Day 3 says that the higher rate loses"
    assert exact >= 5 and len(done) >= 40
