"""Byte-pair encoding in plain Python. It gives the same results as the library, only slower.

Training on "low low lot" counts l+o three times and o+w twice, so its first merge makes "lo".
Counted again, lo+w is the commonest pair, and the second merge makes "low".
"""

import itertools
from collections import Counter
from collections.abc import Iterable, Iterator

from tokenizers import pre_tokenizers

from storylm.tokens.tokenizer import byte_letters

Word = tuple[str, ...]  # a word, as the pieces it is in so far
Pair = tuple[str, str]


def words_of(text: str) -> list[Word]:
    """Cut text into words and punctuation, each spelled as its bytes. No merge crosses a cut."""
    cutter = pre_tokenizers.ByteLevel(add_prefix_space=False)
    return [tuple(word) for word, _ in cutter.pre_tokenize_str(text)]


def count_pairs(words: dict[Word, int]) -> Counter[Pair]:
    """How often each two pieces stand side by side, given how often each word occurs."""
    pairs: Counter[Pair] = Counter()
    for word, count in words.items():
        for pair in itertools.pairwise(word):
            pairs[pair] += count
    return pairs


def merge(word: Word, pair: Pair) -> Word:
    """Join the pair wherever it stands, from left to right."""
    joined: list[str] = []
    for piece in word:
        if joined and (joined[-1], piece) == pair:
            joined[-1] += piece
        else:
            joined.append(piece)
    return tuple(joined)


def train(texts: Iterable[str], vocab_size: int, min_frequency: int = 2) -> list[Pair]:
    """The merges, in the order they were learned. A merge's place in that order is its rank."""
    words: dict[Word, int] = Counter(word for text in texts for word in words_of(text))
    ids = {letter: number for number, letter in enumerate(sorted(byte_letters()), 1)}
    merges: list[Pair] = []
    while 1 + len(ids) < vocab_size and (pairs := count_pairs(words)):
        best = min(
            pairs, key=lambda pair: (-pairs[pair], ids[pair[0]], ids[pair[1]])
        )  # ties: by id
        if pairs[best] < min_frequency:
            break
        merges.append(best)
        ids.setdefault("".join(best), 1 + len(ids))
        words = {merge(word, best): count for word, count in words.items()}
    return merges


def merge_steps(word: Word, ranks: dict[Pair, int]) -> Iterator[tuple[Pair, Word]]:
    """Always apply the merge that was learned earliest, until none applies."""
    while known := [pair for pair in itertools.pairwise(word) if pair in ranks]:
        earliest = min(known, key=ranks.__getitem__)
        word = merge(word, earliest)
        yield earliest, word


def encode_word(word: Word, ranks: dict[Pair, int]) -> Word:
    return [word, *(merged for _, merged in merge_steps(word, ranks))][-1]


def encode(text: str, merges: list[Pair]) -> list[str]:
    ranks = {pair: rank for rank, pair in enumerate(merges)}
    return [piece for word in words_of(text) for piece in encode_word(word, ranks)]
