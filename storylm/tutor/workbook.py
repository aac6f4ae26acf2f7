"""The learner's `exercises/` folder: one file for each exercise, written once and never again."""

import ast
from pathlib import Path

from storylm.errors import command
from storylm.files import write_atomically
from storylm.tutor.exercises import Exercise

FOLDER = Path("exercises")
SOLUTIONS = Path(__file__).with_name("solutions.py")
# What a file needs, by a word that shows it in the solution.
PREAMBLE = {
    "hashlib.": "import hashlib",
    "itertools.": "import itertools",
    "math.": "import math",
    "os.": "import os",
    "Counter": "from collections import Counter",
    "Callable": "from collections.abc import Callable",
    "Path": "from pathlib import Path",
    "Tensor": "\nimport torch\nfrom torch import Tensor",
    "Word": "\nWord = tuple[str, ...]\nPair = tuple[str, str]",
}


def path_of(exercise: Exercise) -> Path:
    return FOLDER / f"{exercise.name}.py"


def parts(exercise: Exercise) -> tuple[str, str]:
    """A file up to the end of the function's docstring, and the solution's body."""
    source = SOLUTIONS.read_text("utf-8")
    functions = (node for node in ast.parse(source).body if isinstance(node, ast.FunctionDef))
    function = next(node for node in functions if node.name == exercise.name)
    lines, middle = source.splitlines(keepends=True), function.body[0].end_lineno
    head, body = (
        "".join(lines[function.lineno - 1 : middle]),
        "".join(lines[middle : function.end_lineno]),
    )
    preamble = "\n".join(line for word, line in PREAMBLE.items() if word in head + body)
    return f"{preamble}\n\n\n{head}".lstrip(), body


def solution(exercise: Exercise) -> str:
    return "".join(parts(exercise))


def stub(exercise: Exercise) -> str:
    return (
        f"# Day {exercise.day}. Check it:  {command('check', exercise.day)}\n"
        f"# Stuck?  {command('hint', exercise.name)}\n\n"
        f"{parts(exercise)[0]}    raise NotImplementedError  # replace this line with your code\n"
    )


def hand_out(exercises: list[Exercise]) -> list[Path]:
    """Write the stubs that are missing."""
    missing = [exercise for exercise in exercises if not path_of(exercise).exists()]
    for exercise in missing:
        write_atomically(path_of(exercise), stub(exercise))
    return [path_of(exercise) for exercise in missing]
