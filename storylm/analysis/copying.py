"""Did it copy? The longest passage of a story that also stands in the training text."""

import mmap
import re
from pathlib import Path


def longest_copied(story: str, corpus: Path) -> str:
    """Whole words, spelled and spaced exactly alike. You can find the result with any editor."""
    words = list(re.finditer(r"\S+", story))
    best, length = "", 0
    with corpus.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as text:

        def passage(first: int, last: int) -> str:
            return story[words[first].start() : words[last].end()]

        def stands(first: int, last: int) -> bool:
            wanted = passage(first, last).encode()
            place = text.find(wanted)
            while place >= 0:
                end = place + len(wanted)
                before, after = text[place - 1 : place], text[end : end + 1]
                if not (before.isalnum() or after.isalnum()):  # not inside a longer word
                    return True
                place = text.find(wanted, place + 1)
            return False

        first = 0
        while (last := first + length) < len(words):  # try only what would beat the best so far
            middle = (first + last + 1) // 2
            if not stands(middle, last):  # then no passage that covers this half stands either
                first = middle + 1
            elif stands(first, last):
                best, length = passage(first, last), length + 1
            else:
                first += 1
    return best
