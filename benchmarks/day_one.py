"""Whole commands, timed from launch to exit: Day 1 against the plain way, and `--minutes`."""

import contextlib
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

import psutil

from benchmarks import print_header, print_row
from storylm.corpus.download import MIB
from storylm.corpus.stories import story_file

PLAIN = """
import sys
from tokenizers import ByteLevelBPETokenizer
tokenizer = ByteLevelBPETokenizer()
tokenizer.train(sys.argv[1], 4096, special_tokens=["<|endoftext|>"], show_progress=False)
tokenizer.encode(open(sys.argv[1], encoding="utf-8").read())
"""


def measure(*arguments: object) -> tuple[float, int]:
    """The seconds and the peak memory of one Python process."""
    started, peak = time.perf_counter(), 0
    child = psutil.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.DEVNULL)
    while child.poll() is None:
        with contextlib.suppress(psutil.Error):
            peak = max(peak, child.memory_info().rss)
        time.sleep(0.05)
    if child.returncode:
        raise SystemExit(f"{arguments} failed.")
    return time.perf_counter() - started, peak


def three_scripts(corpus: Path) -> tuple[float, int]:
    with tempfile.TemporaryDirectory() as data:
        scripts = (("day1-data", "--from", corpus), ("day1-tokenizer",), ("day1-look",))
        costs = [measure("-m", "storylm", *words, "--data", data) for words in scripts]
    return sum(seconds for seconds, _ in costs), max(peak for _, peak in costs)


def day_one(data: Path, out: Path, short: bool) -> None:
    """Each corpus is the given stories, repeated up to its size."""
    print_header("Day 1", "Way", "MiB", "Seconds", "Peak MB")
    stories = b"".join(story_file(data, split).read_bytes() for split in ("val", "train"))

    def repeated(mib: int) -> Path:
        with (path := data.parent / "repeated.txt").open("wb") as file:
            while (left := mib * MIB - file.tell()) > 3:
                file.write(stories[:left].decode(errors="ignore").encode())
        return path

    def report(way: str, mib: int, costs: Sequence[tuple[float, int]]) -> float:
        seconds = statistics.median(seconds for seconds, _ in costs)
        print_row(way, mib, f"{seconds:.1f}", max(peak for _, peak in costs) // 10**6)
        return seconds

    mib, rounds = (1, 1) if short else (40, 3)
    corpus = repeated(mib)
    turns = [(three_scripts(corpus), measure("-c", PLAIN, corpus)) for _ in range(rounds)]
    plain = report("plain `tokenizers`", mib, [turn[1] for turn in turns])
    ours = report("the three scripts", mib, [turn[0] for turn in turns])
    if not short:
        report("the three scripts", 400, [three_scripts(repeated(400))])
    print(f"\nThe three scripts are {plain / ours:.1f} times faster.")


def minutes(data: Path, out: Path, short: bool) -> None:
    print_header("Timed runs", "`--minutes`", "Seconds taken", "Off by")
    for asked in (0.1,) if short else (0.5, 1, 2):
        with contextlib.chdir(data.parent):  # so that the learner's own runs are left alone
            seconds, _ = measure("-m", "storylm", "day3-train", "--minutes", asked)
        print_row(asked, f"{seconds:.0f}", f"{seconds / (60 * asked) - 1:+.0%}")
