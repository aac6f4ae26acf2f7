"""The exercises: which day each belongs to, its hints, and its classic mistakes."""

import tomllib
from dataclasses import dataclass
from functools import cache
from pathlib import Path

DAYS = range(1, 6)


@dataclass(frozen=True)
class Mistake:
    """The solution with `right` changed to `wrong`. Whoever gets its results has made it too."""

    right: str
    wrong: str
    advice: str


@dataclass(frozen=True)
class Exercise:
    name: str
    day: int
    hints: list[str]
    mistakes: list[Mistake]


@cache
def by_name() -> dict[str, Exercise]:
    entries = tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))
    return {
        name: Exercise(
            name, entry["day"], entry["hints"], [Mistake(**m) for m in entry["mistakes"]]
        )
        for name, entry in entries.items()
    }


def of_day(day: int | None = None) -> list[Exercise]:
    """A day's exercises, or with no day all of them."""
    return [exercise for exercise in by_name().values() if day in (None, exercise.day)]
