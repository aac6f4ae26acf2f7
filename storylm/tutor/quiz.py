"""A day's quiz."""

import queue
import sys
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from storylm.errors import CourseError, command
from storylm.places import course_file, read_toml
from storylm.terminal import heading, line, say, someone_can_type
from storylm.tutor.progress import Progress

KEYBOARD_WAIT, PIPE_WAIT = 1800, 3  # seconds, after which we take it that nobody will answer


@dataclass(frozen=True)
class Question:
    ask: str
    choices: dict[str, str]
    answer: str
    why: str


def questions(day: int) -> list[Question]:
    quizzes = read_toml(course_file("lessons/quizzes.toml"))
    return [Question(**fields) for fields in quizzes[f"day{day}"]]


def letter_in(text: str) -> str:
    return text.strip().strip(").,").lower()


def read_line(seconds: float) -> str:
    """A line of standard input, or "" if it has ended or stays silent."""
    lines: queue.SimpleQueue[str] = queue.SimpleQueue()
    stdin = sys.stdin
    threading.Thread(target=lambda: lines.put(stdin.readline()), daemon=True).start()
    try:
        return lines.get(timeout=seconds)
    except queue.Empty:
        return ""


def read_choice(question: Question) -> str | None:
    while True:
        if someone_can_type():
            line(f"Your answer ({', '.join(question.choices)}): ", end="")
        if not (typed := read_line(KEYBOARD_WAIT if someone_can_type() else PIPE_WAIT)):
            return None
        if letter_in(typed) in question.choices:
            return letter_in(typed)


def show(day: int, number: int) -> None:
    asked = questions(day)
    heading(f"Day {day}, question {number + 1} of {len(asked)}")
    say(asked[number].ask)
    for letter, choice in asked[number].choices.items():
        say(f"{letter}) {choice}", indent=2)


def run_quiz(day: int, given: Sequence[str], data: Path) -> str:
    """`given` answers the first questions, and standard input the others."""
    right, asked, answers = 0, questions(day), [letter_in(text) for text in given]
    fits = all(letter in one.choices for letter, one in zip(answers, asked, strict=False))
    if len(answers) > len(asked) or not fits:
        raise CourseError(
            f"This quiz has {len(asked)} questions. Give one letter for each, with spaces between."
            "\nSee them",
            fix=command("quiz", day, data=data),
        )
    for number, question in enumerate(asked):
        show(day, number)
        if number == len(answers):
            if not (choice := read_choice(question)):
                for later in range(number + 1, len(asked)):
                    show(day, later)
                raise CourseError(
                    "\nNo answer came. Nothing was recorded.\nPut a letter in place of each X",
                    fix=command("quiz", day, *answers, *["X"] * (len(asked) - number), data=data),
                )
            answers.append(choice)
        if answers[number] == question.answer:
            right += 1
            say(f"Yes, {question.answer}.", "bold")
        else:
            say(f"Not {answers[number]}: it is {question.answer}.", "bold")
        say(question.why)
    with Progress.changing() as progress:
        progress.quizzes[str(day)] = score = f"{right} of {len(asked)}"
    say(f"\nYou got {score}.")
    return progress.next_after(day, data)
