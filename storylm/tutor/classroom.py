"""`check --in`: marking other people's exercises, in a copy, so that their folders don't change."""

import contextlib
import glob
import shutil
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

from storylm.errors import CourseError
from storylm.terminal import answering, notice, say, table
from storylm.tutor import workbook
from storylm.tutor.examiner import Examiner
from storylm.tutor.exercises import Exercise, by_name
from storylm.tutor.progress import NOT_STARTED, PASSED, PATH, TAKEN, UNFINISHED, WRONG, Progress


@dataclass
class HandIn:
    folder: str
    marks: dict[str, str] = field(default_factory=dict)
    problem: str | None = None


def mark_folder(folder: Path, exercises: list[Exercise], examiner: Examiner) -> HandIn:
    """`folder` is a learner's `exercises`, or the course folder that holds it."""
    found, home = HandIn(str(folder)), folder.absolute()
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        workbook.FOLDER.mkdir()
        try:
            home = home / workbook.FOLDER if (home / workbook.FOLDER).is_dir() else home
            for path in {PATH, *map(workbook.path_of, by_name().values())}:
                if (home / path.name).is_file():
                    shutil.copyfile(home / path.name, path)
        except OSError as error:
            return HandIn(str(folder), problem=f"It can't be read: {error.strerror}.")
        if not any(workbook.FOLDER.glob("*.py")):
            return HandIn(str(folder), problem="No exercises were found there.")
        try:
            progress = Progress.load()
        except CourseError:
            progress = Progress()
            found.problem = f"Its {PATH.name} can't be read, so a solution may have been taken."
        PATH.unlink(missing_ok=True)
        found.marks = {one.name: NOT_STARTED for one in exercises}
        present = [one for one in exercises if workbook.path_of(one).exists()]
        for exercise, state, _ in examiner.examine(present):
            found.marks[exercise.name] = progress.shown(exercise, state)
    return found


def show(marked: list[HandIn]) -> None:
    states = (PASSED, TAKEN, WRONG, UNFINISHED, NOT_STARTED)
    rows = [(one.folder, *map([*one.marks.values()].count, states)) for one in marked]
    table(("folder", *states), rows)
    for one in marked:
        if wrong := [name for name, state in one.marks.items() if state == WRONG]:
            say(f"{one.folder}: wrong in {', '.join(wrong)}")


def mark_class(names: list[str], exercises: list[Exercise], as_json: bool) -> None:
    """Windows hands on a `*` as it was typed, so a name that is no folder may be a pattern."""
    folders = []
    for name in names:
        folders += [name] if Path(name).exists() else sorted(glob.glob(name)) or [name]
    examiner = Examiner(many_checks=True)
    with answering(as_json) as answer:
        notice("This runs the code in those folders, which can do anything that you can.")
        marked = [mark_folder(Path(folder), exercises, examiner) for folder in folders]
        answer({"format_version": 1, "folders": marked}, lambda _: show(marked))
    if problems := [f"{one.folder}: {one.problem}" for one in marked if one.problem]:
        raise CourseError("\n".join([*problems, "Check the name, or ask for the folder again."]))
