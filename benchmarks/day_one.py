"""Day 1's time and memory, against the plain way to train a tokenizer and encode a file."""

import contextlib
import subprocess
import sys
import time
from pathlib import Path

import psutil

from benchmarks.timing import print_header, print_row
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
        time.sleep(0.01)
    if child.returncode:
        raise SystemExit(f"{arguments} failed.")
    return time.perf_counter() - started, peak


def day_one(data: Path, out: Path, short: bool) -> None:
    """Each corpus is the given stories, repeated up to its size."""
    print_header("Day 1", "Way", "MiB", "Seconds", "Peak MB")
    stories = b"".join(story_file(data, split).read_bytes() for split in ("val", "train"))
    corpus = data.parent / "repeated.txt"
    for mib in (2,) if short else (400, 40):
        with corpus.open("wb") as file:
            while (left := mib * MIB - file.tell()) > 3:
                file.write(stories[:left].decode(errors="ignore").encode())
        folder = ("--data", data.parent / f"data{mib}")
        scripts = (("day1-data", "--from", corpus), ("day1-tokenizer",), ("day1-look",))
        costs = [measure("-m", "storylm", *words, *folder) for words in scripts]
        ours = sum(seconds for seconds, _ in costs)
        print_row("the three scripts", mib, f"{ours:.1f}", max(peak for _, peak in costs) // 10**6)
    seconds, peak = measure("-c", PLAIN, corpus)
    print_row("plain `tokenizers`", mib, f"{seconds:.1f}", peak // 10**6)
    print(f"\nThe three scripts are {seconds / ours:.1f} times faster.")
