"""Token files: every story as two-byte ids, one after another."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from storylm.tokens.tokenizer import END, Tokenizer
from storylm.tokens.word_counts import cut_at_spaces

Tokens = NDArray[np.uint16]
ID_TYPE = np.dtype("<u2")
CHUNK = 1 << 22  # tokens held in memory at once


def packed(ids: list[int]) -> bytes:
    return np.array(ids, dtype=ID_TYPE).tobytes()


class WordCache(dict[str, bytes]):
    """Encodes each word once. Ten million words of stories hold few different ones."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        self.tokenizer = tokenizer

    def __missing__(self, word: str) -> bytes:
        ids = packed(self.tokenizer.encode(" " + word))
        if len(word) < 64 and len(self) < 500_000:  # the bounds keep memory flat
            self[word] = ids
        return ids

    def encode(self, story: str) -> bytes:
        first, *rest = cut_at_spaces(story)
        return packed(self.tokenizer.encode(first)) + b"".join(map(self.__getitem__, rest))


def write_tokens(path: Path, stories: Iterable[str], tokenizer: Tokenizer) -> int:
    """Write the end-of-text id before each story and after the last. Returns the token count."""
    cache, end = WordCache(tokenizer), packed([END])
    with path.open("wb") as file:
        for story in stories:
            file.write(end + cache.encode(story))
        file.write(end)
        return file.tell() // ID_TYPE.itemsize


def open_tokens(path: Path) -> Tokens:
    """Map the file into memory. Only the parts that are used are ever read."""
    return np.asarray(np.memmap(path, dtype=ID_TYPE, mode="r"))


def stories_in(path: Path) -> Iterator[list[int]]:
    """Each story's ids. It maps nothing, so that Windows lets the file be renamed afterwards."""
    rest = np.empty(0, ID_TYPE)
    with path.open("rb") as file:
        file.read(ID_TYPE.itemsize)
        while block := file.read(CHUNK):
            tokens, start = np.concatenate([rest, np.frombuffer(block, ID_TYPE)]), 0
            for end in np.flatnonzero(tokens == END).tolist():
                yield tokens[start:end].tolist()
                start = end + 1
            rest = tokens[start:]


def count_tokens(tokens: Tokens, vocab_size: int) -> NDArray[np.int64]:
    """How often each id occurs."""
    counts = np.zeros(vocab_size, dtype=np.int64)
    for start in range(0, len(tokens), CHUNK):
        counts += np.bincount(tokens[start : start + CHUNK], minlength=vocab_size)
    return counts
