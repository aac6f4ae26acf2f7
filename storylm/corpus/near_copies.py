"""Splitting a learner's own documents so that two drafts of one text stay on the same side.

Otherwise validation would test the model on text that it has already seen. Two documents are
near-copies if many of their runs of letters are the same, in any script.
"""

import re
import tempfile
from array import array
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO

import numpy as np
from numpy.typing import NDArray

from storylm.corpus.split import VALIDATION_PERCENT, number_of
from storylm.terminal import notice, say

RUN = 24  # bytes of letters and digits: about six English words, or eight Chinese characters
SHARES = (0.3, 0.5, 0.7, 0.9)  # of the shorter one's runs; all but the first are for templates
MOST_RUNS = 5_000_000  # beyond this, the runs are sampled, which bounds time and memory
BLOCK = 1 << 18
FEWEST_TRAINING_BYTES = 4_000
NOT_LETTERS = re.compile(r"[\W_]+")
MIXERS = np.array([0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F, 0xD6E8FEB86659FD93], np.uint64)
LOW_HALF = (1 << 32) - 1
Numbers = NDArray[np.int64]


def distinct(numbers: Numbers) -> Numbers:
    """Like `np.unique`, in less time and memory. It sorts `numbers` in place."""
    numbers.sort()
    return np.delete(numbers, np.flatnonzero(numbers[1:] == numbers[:-1]))


def sampled_runs(letters: IO[bytes], ends: Numbers, documents: Numbers) -> Numbers:
    """Sorted numbers, each with a run's hash in its high half and a document in its low half.

    The hash decides whether a run is sampled, so every document that has it is listed.
    """
    highest = np.uint64((2**64 - 1) * MOST_RUNS // max(MOST_RUNS, int(ends[-1])))
    found = array("q")
    for start in range(0, ends[-1] - RUN + 1, BLOCK):
        letters.seek(start)
        block = letters.read(BLOCK + RUN - 1)
        thirds = np.ndarray((3, len(block) - RUN + 1), "<u8", block, strides=(8, 1))
        hashes = thirds[0] * MIXERS[0] + thirds[1] * MIXERS[1] + thirds[2] * MIXERS[2]
        places = np.flatnonzero(hashes <= highest)
        owners = np.searchsorted(ends, start + places, side="right")
        runs = (hashes[places] ^ hashes[places] << 32).view(np.int64) & ~LOW_HALF
        is_whole = start + places + RUN <= ends[owners]
        found.frombytes(distinct((runs | documents[owners])[is_whole]).tobytes())
    return distinct(np.frombuffer(found, np.int64))


def overlaps(listed: Numbers) -> tuple[Numbers, NDArray[np.float64]]:
    """Pairs of documents that may be near-copies, and the share of runs that each pair has."""
    documents = listed.astype(np.uint32)
    sizes = np.bincount(documents)
    places = np.flatnonzero((listed[1:] ^ listed[:-1]) >> 32 == 0)  # neighbours with the same run
    met, times = np.unique(listed[places] << 32 | documents[places + 1], return_counts=True)
    pairs = np.stack([met >> 32, met & LOW_HALF], axis=1)
    pairs = pairs[times >= sizes[pairs].min(axis=1) / 20]  # the others only share a phrase
    runs = np.sort(listed << 32 | listed >> 32 & LOW_HALF).astype(np.uint32)  # by document
    starts, shares = np.concatenate([[0], sizes.cumsum()]), np.zeros(len(pairs))
    for number, pair in enumerate(pairs):
        short, long = sorted((runs[starts[one] : starts[one + 1]] for one in pair), key=len)
        shared = np.count_nonzero(long.take(long.searchsorted(short), mode="clip") == short)
        shares[number] = shared / max(len(short), min(len(long), 6))  # one run or two prove little
    return pairs, shares


def grouped(pairs: Numbers, count: int) -> Numbers:
    """For each document, the first one that a chain of pairs joins it to."""
    first = np.arange(count)
    while (apart := first[pairs[:, 0]] != first[pairs[:, 1]]).any():
        joining = first[pairs[apart]]
        np.minimum.at(first, joining.max(axis=1), joining.min(axis=1))
        while (first != first[first]).any():
            first = first[first]
    return first


def groups_of(listed: Numbers, count: int) -> Numbers:
    """If a template or a long chain joins nearly all the documents, ask for closer copies."""
    pairs, shares = overlaps(listed)
    for share in (*SHARES, np.inf):
        groups = grouped(pairs[shares >= share], count)
        if np.bincount(groups).max() <= max(1, 0.9 * count):
            break
    if share != SHARES[0]:
        notice(
            "Nearly all of these documents share much of their text, as if made from a template. "
            "Validation can't avoid that text, so the scores will look better than they are."
        )
    return groups


def held_back(remainders: Numbers, groups: Numbers, sizes: Numbers) -> NDArray[np.bool_]:
    """Choose the validation documents. A group follows its first one, unless it is large."""
    total, sizes = sizes.sum(), np.bincount(groups, sizes)[groups]
    held: NDArray[np.bool_] = (remainders[groups] < VALIDATION_PERCENT) & (sizes <= total / 10)
    if not held.any() and groups.any():  # take the group that a larger percentage would take first
        most = max(sizes.min(), min(total / 2, total - FEWEST_TRAINING_BYTES))
        held = groups == groups[np.where(sizes <= most, remainders[groups], 100).argmin()]
    return held


def split_with_near_copies(stories: Iterable[str], folder: Path) -> Iterator[tuple[str, str]]:
    """Each story with its side, in the order given. Meanwhile they wait on disk, in `folder`."""
    with tempfile.TemporaryFile(dir=folder) as texts, tempfile.TemporaryFile(dir=folder) as letters:
        lengths, ends, numbers = array("q"), array("q"), array("q")
        for story in stories:
            lengths.append(texts.write(story.encode()))
            letters.write((NOT_LETTERS.sub("", story.casefold()) or story).encode().ljust(RUN))
            ends.append(letters.tell())
            number = number_of(story)
            numbers.append((number >> 200) * 100 + number % 100)  # shortened to 63 bits
        if not numbers:
            return
        # Exact copies count as one document, and the order of the files decides nothing.
        different, documents = np.unique(numbers, return_inverse=True)
        groups = groups_of(sampled_runs(letters, np.asarray(ends), documents), len(different))
        held = held_back(different % 100, groups, np.bincount(documents, lengths))
        has_copy = np.bincount(groups)[groups] > 1
        moved = has_copy & (held != (different % 100 < VALIDATION_PERCENT))
        if has_copy.any():
            say(f"near-copies: {moved[documents].sum():,} moved to the same side as their copies")
        texts.seek(0)
        for length, is_held in zip(lengths, held[documents], strict=True):
            yield "val" if is_held else "train", texts.read(length).decode()
