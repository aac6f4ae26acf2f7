import json
import re
from pathlib import Path

import pytest
from helpers import storylm

from storylm.tutor import examiner, workbook
from storylm.tutor.exercises import DAYS, by_name, of_day
from storylm.tutor.marking import mark, mistaken
from storylm.tutor.progress import NOT_STARTED, PASSED, WRONG
from storylm.tutor.quiz import questions
from storylm.tutor.trials import all_trials

ALL, BY_NAME, TRIALS = of_day(), by_name(), all_trials()
each_exercise = pytest.mark.parametrize("exercise", ALL, ids=BY_NAME)


def marked(exercise, source):
    return mark(exercise, source.encode(), TRIALS[exercise.name])


def with_body(name, body):
    return f"{workbook.parts(BY_NAME[name])[0]}    {body}\n"


def write(name, source):
    workbook.FOLDER.mkdir(exist_ok=True)
    workbook.path_of(BY_NAME[name]).write_text(source, "utf-8")


def status():
    return json.loads(storylm("status", "--json").out)


@each_exercise
def test_it_starts_unfinished_and_its_solution_passes(exercise):
    assert marked(exercise, workbook.stub(exercise)) == (NOT_STARTED, "")
    assert marked(exercise, storylm("solution", exercise.name).out) == (PASSED, "")


@each_exercise
def test_each_classic_mistake_gets_its_own_message(exercise):
    assert len({mistake.advice for mistake in exercise.mistakes}) == len(exercise.mistakes) > 1
    for mistake in exercise.mistakes:
        assert marked(exercise, mistaken(exercise, mistake)) == (WRONG, mistake.advice)


@pytest.mark.parametrize(
    ("name", "body", "advice"),
    [
        (
            "causal_attention",
            "return (queries @ keys.mT / keys.shape[-1] ** 0.5).softmax(-1) @ values",
            "no mask",
        ),
        ("inputs_and_targets", "x = windows[:, 0:-1]; return [x, x]", "not shifted"),
        (
            "training_step",
            "x = compute_loss(); x.backward(); optimizer.step(); return x.item()",
            "not cleared",
        ),
        ("atomic_save", "path.write_bytes(content)", "straight into the real file"),
        ("pad_left", "rows.clear()", "return statement"),
        ("schedule", "return 0.5", "Expected: 0.1"),
        ("schedule", "return stpe", "raised NameError"),
        ("schedule", "return (", "can't read line"),
        ("schedule", "raise SystemExit", "raised SystemExit"),
    ],
)
def test_mistakes_are_recognised_by_their_results_not_their_wording(name, body, advice):
    state, said = marked(BY_NAME[name], with_body(name, body))
    assert state == WRONG and advice in said


def test_another_right_answer_passes():
    body = (
        "x = compute_loss(); x.backward(); optimizer.step(); optimizer.zero_grad(); return x.item()"
    )
    assert marked(BY_NAME["training_step"], with_body("training_step", body))[0] == PASSED


def test_an_endless_loop_is_stopped_and_the_learners_work_is_kept(monkeypatch):
    monkeypatch.setattr(examiner, "PATIENCE", 3)
    endless = with_body("is_validation", "while True: print('again')")
    write("is_validation", endless)
    write("count_pairs", workbook.solution(BY_NAME["count_pairs"]))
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


def test_the_learners_functions_train_a_model_once_they_all_pass(frozen):
    assert "needs every exercise" in storylm("mine", status=1)
    for exercise in ALL:
        head, body = workbook.parts(exercise)
        write(exercise.name, f"{head}    print('ran {exercise.name}')\n{body}")
    result = storylm("mine", "--steps", 60)
    assert all(f"ran {exercise.name}\n" in result.out for exercise in ALL)
    assert float(re.search(r"scores\s+([\d.]+)", result.out)[1]) < 2.5
