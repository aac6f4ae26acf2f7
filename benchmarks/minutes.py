"""Does `--minutes` keep its promise? Timed from launching the command until it exits."""

import contextlib
from pathlib import Path

from benchmarks.day_one import measure
from benchmarks.timing import print_header, print_row


def minutes(data: Path, out: Path, short: bool) -> None:
    print_header("Timed runs", "`--minutes`", "Seconds taken", "Off by")
    for asked in (0.1,) if short else (0.5, 1, 2):
        with contextlib.chdir(data.parent):  # so that the learner's own runs are left alone
            seconds, _ = measure("-m", "storylm", "day3-train", "--minutes", asked)
        print_row(asked, f"{seconds:.0f}", f"{seconds / (60 * asked) - 1:+.0%}")
