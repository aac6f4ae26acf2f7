"""Marking one exercise: does it agree with the real thing, and if not, which mistake is it?"""

import copy
import math
import traceback
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from storylm.tutor import workbook
from storylm.tutor.exercises import Exercise, Mistake
from storylm.tutor.progress import NOT_STARTED, PASSED, WRONG
from storylm.tutor.trials import Function, Trial


@dataclass(frozen=True)
class Raised:
    kind: str
    account: str


def load_function(source: str | bytes, file: str, name: str) -> Function | None:
    namespace: dict[str, Any] = {"__name__": "exercise"}
    exec(compile(source, file, "exec"), namespace)
    return namespace.get(name)


def mistaken(exercise: Exercise, mistake: Mistake) -> str:
    head, body = workbook.parts(exercise)
    return head + body.replace(mistake.right, mistake.wrong)


def describe(error: BaseException, file: str) -> Raised:
    lines = [
        frame.lineno
        for frame in traceback.extract_tb(error.__traceback__)
        if frame.filename == file
    ]
    place = f"Line {lines[-1]}" if lines else "It"
    return Raised(
        type(error).__name__, f"{place} raised {type(error).__name__}: {str(error)[:300]}"
    )


def outcomes(function: Function | None, trial: Trial, file: str = "") -> list[Any]:
    results = []
    for case in trial.cases:
        try:
            results.append(trial.observe(function, *copy.deepcopy(case)))
        except (Exception, SystemExit) as error:
            results.append(describe(error, file))
    return results


def same(got: Any, wanted: Any) -> bool:
    if isinstance(wanted, Raised):
        return isinstance(got, Raised) and got.kind == wanted.kind
    if isinstance(wanted, Tensor):
        alike = isinstance(got, Tensor) and got.shape == wanted.shape
        return alike and torch.allclose(got.double(), wanted.double(), 1e-4, 1e-5, equal_nan=True)
    if isinstance(wanted, dict):
        alike = isinstance(got, dict) and got.keys() == wanted.keys()
        return alike and all(same(got[key], wanted[key]) for key in wanted)
    if isinstance(wanted, list | tuple):
        alike = isinstance(got, list | tuple) and len(got) == len(wanted)
        return alike and all(map(same, got, wanted))
    if isinstance(wanted, float):
        return isinstance(got, int | float) and math.isclose(
            got, wanted, rel_tol=1e-5, abs_tol=1e-7
        )
    return type(got) is type(wanted) and bool(got == wanted)


def brief(value: Any) -> str:
    if isinstance(value, Tensor) and value.numel() > 12:
        return f"a tensor of shape {tuple(value.shape)}, starting {brief(value.flatten()[:3])}"
    if isinstance(value, Tensor):
        value = value.detach()
    text = " ".join(repr(dict(value) if isinstance(value, dict) else value).split())
    return text if len(text) < 240 else text[:240] + "..."


def mark(exercise: Exercise, source: bytes, trial: Trial) -> tuple[str, str]:
    """The exercise's state, and what a teacher would say."""
    file, name = str(workbook.path_of(exercise)), exercise.name
    try:
        function = load_function(source, file, name)
    except SyntaxError as error:
        where = f"line {error.lineno}" if error.lineno else "the file (save it as UTF-8)"
        return (
            WRONG,
            f"Python can't read {where}: {error.msg}.\n{(error.text or '').strip()}".strip(),
        )
    except (Exception, SystemExit) as error:
        return WRONG, f"The file fails while loading. {describe(error, file).account}"
    if not callable(function):
        return WRONG, f"The file has no function named {name}. Delete it to get a new stub."
    got, wanted = outcomes(function, trial, file), outcomes(trial.real, trial)
    if all(same(result, Raised("NotImplementedError", "")) for result in got):
        return NOT_STARTED, ""
    if same(got, wanted):
        return PASSED, ""
    for mistake in exercise.mistakes:
        if same(got, outcomes(load_function(mistaken(exercise, mistake), "", name), trial)):
            return WRONG, mistake.advice
    case, yours, right = next(
        t for t in zip(trial.cases, got, wanted, strict=True) if not same(t[1], t[2])
    )
    given = f"Given:    {', '.join(map(brief, case))}"
    if isinstance(yours, Raised):
        return WRONG, f"{yours.account}\n{given}"
    forgot = "\nIs there a return statement?" * (yours is None)
    return WRONG, f"{given}\nExpected: {brief(right)}\nYours:    {brief(yours)}{forgot}"
