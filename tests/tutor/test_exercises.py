"""The tutor's commands, as a learner who keeps to the fifteen exercises meets them."""

import json
import re
from pathlib import Path

import pytest
from helpers import read_json, storylm

from storylm.tutor import examiner, workbook
from storylm.tutor.exercises import BONUS_DAY, DAYS, by_name, of_day, required
from storylm.tutor.progress import NOT_STARTED, PASSED, PATH, WRONG, Progress
from storylm.tutor.quiz import questions

ALL, BY_NAME = of_day(), by_name()


def with_body(name, body):
    return workbook.stub(BY_NAME[name]).replace("raise NotImplementedError", body)


def write(name, source):
    workbook.FOLDER.mkdir(exist_ok=True)
    workbook.path_of(BY_NAME[name]).write_text(source, "utf-8")


def status():
    return json.loads(storylm("status", "--json").out)


@pytest.mark.slow
def test_an_endless_loop_is_stopped_and_the_learners_work_is_kept(monkeypatch):
    monkeypatch.setattr(examiner, "PATIENCE", 3)
    endless = with_body("is_validation", "while True: print('again')")
    write("is_validation", endless)
    write("count_pairs", storylm("solution", "count_pairs").out)
    result = storylm("check", 1, status=1)
    assert "loop that never ends" in result and "1 of 3 passed" in result
    storylm("lesson", 1)
    assert Path("exercises/is_validation.py").read_text("utf-8") == endless
    assert list(status()["days"][0]["exercises"].values()) == [WRONG, PASSED, NOT_STARTED]
    write("count_pairs", "# edited")
    assert status()["days"][0]["exercises"]["count_pairs"] == "changed since checked"


def test_hints_come_one_at_a_time():
    counts = [storylm("hint", "softmax").out.count("Hint ") for _ in range(4)]
    assert counts == [1, 2, 3, 3]


@pytest.mark.parametrize(
    "words",
    [
        "status",
        "lesson 1",
        "lesson 1 --part 1",
        "hint softmax",
        "solution softmax --take",
        "check softmax",
    ],
)
def test_the_next_command_keeps_the_data_folder(words):
    assert storylm(*words.split(), "--data", "mine").out.endswith(" --data mine\n")


def test_status_keeps_lessons_exercises_and_files_apart(trained):
    found = status()
    assert [day["lesson"] for day in found["days"]] == [NOT_STARTED] * 5
    assert [day["files"] for day in found["days"]] == ["data ready"] * 2 + ["run ready"] * 3
    assert found["corpus"] == "files" and found["next"] == "storylm lesson 1"
    assert storylm().out == storylm("status").out
    assert storylm("lesson", 1).out.endswith("storylm check 1\n")
    Path("data/val.bin").unlink()
    assert status()["next"] == "storylm day1-look"


@pytest.mark.parametrize("day", DAYS)
def test_a_quiz_explains_every_answer_and_records_the_score(day):
    asked = questions(day)
    answers = ["zzz", next(c for c in asked[0].choices if c != asked[0].answer)]
    result = storylm("quiz", day, stdin="\n".join(answers + [q.answer for q in asked[1:]]))
    assert all(question.why in result for question in asked)
    assert status()["days"][day - 1]["quiz"] == f"{len(asked) - 1} of {len(asked)}"
    assert "Nothing was recorded" in storylm("quiz", day, status=1)


@pytest.mark.parametrize(
    "damage",
    [{"lessons": 1}, {"lessons": ["1"]}, {"hints": {"softmax": "2"}}, {"marks": {"top_p": ["x"]}}],
)
def test_a_wrong_type_in_the_progress_file_is_reported_with_its_name(damage):
    storylm("hint", "softmax")
    PATH.write_text(json.dumps(read_json(PATH) | damage))
    for arguments in (["status"], ["lesson", 1], ["check", 1], ["hint", "softmax"]):
        assert f"{PATH} is damaged" in storylm(*arguments, status=1)


def test_the_bonus_day_has_its_own_key_and_is_never_the_next_step():
    for exercise in of_day(BONUS_DAY):
        storylm("solution", exercise.name, "--take")
    assert "2 of 2 passed" in storylm("check", BONUS_DAY)
    found = status()
    assert found["bonus"]["exercises"] == {"build_example": PASSED, "masked_loss": PASSED}
    assert len(found["days"]) == 5 and found["next"] == "storylm lesson 1"


def test_the_week_is_finished_without_the_optional_exercises_and_the_build_parts(trained):
    with Progress.changing() as progress:
        progress.lessons, progress.quizzes = list(DAYS), {str(day): "3 of 3" for day in DAYS}
        for exercise in required():
            write(exercise.name, workbook.solution(exercise))
            progress.note(exercise, PASSED, workbook.path_of(exercise).read_bytes())
    assert {one.name for one in ALL} - set(progress.marks) == {"atomic_save", "pad_left"}
    result = storylm("check", 4)
    assert "atomic_save.py (optional)" in result and result.out.endswith("lesson other-code\n")
    assert "4 opened 1 of 1 passed" in storylm("status")
    assert status()["learn_merges"] == status()["days"][4]["exercises"]["pad_left"] == NOT_STARTED


@pytest.mark.slow
def test_the_fifteen_exercises_alone_train_a_model_and_finish_the_week(trained):
    assert "needs every exercise" in storylm("mine", status=1)
    for exercise in ALL:
        ran = (
            f"def {exercise.name}(*given):\n    print('ran {exercise.name}')\n    return f(*given)"
        )
        solved = workbook.solution(exercise).replace(f"def {exercise.name}(", "def f(")
        write(exercise.name, f"{solved}\n{ran}")
    result = storylm("mine", "--steps", 60)
    assert len(ALL) == 15 and all(f"ran {exercise.name}\n" in result.out for exercise in ALL)
    assert float(re.search(r"scores\s+([\d.]+)", result.out)[1]) < 2.5
    held, of = map(int, re.search(r"Of (\d+) stories.* back (\d+)", result.out).groups()[::-1])
    assert 0 < held < of / 10
    assert "Loss (up) against step" in result and "unigram" in result
    assert not Path("exercises/my_gpt.py").exists()

    finished = {"lessons": list(DAYS), "quizzes": {str(day): "3 of 3" for day in DAYS}}
    PATH.write_text(json.dumps(read_json(PATH) | finished))
    write("mlp", "class MLP: (")
    storylm("check", "mlp", status=1)
    assert status()["build"]["mlp"] == WRONG and status()["next"] == "storylm lesson other-code"
