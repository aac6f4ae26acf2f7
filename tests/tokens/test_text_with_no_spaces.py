"""Chinese has no spaces, so nearly every "word" is new."""

import _thread
import random
import threading
from collections import Counter
from pathlib import Path

import pytest
from helpers import marked, storylm
from hypothesis import given
from hypothesis import strategies as st

from storylm.fast import word_counts
from storylm.fast.word_counts import WordCache, count_words, packed
from storylm.interrupts import interruptibly
from storylm.tokens.tokenizer import words_in


def clauses(count, seed=0):
    choose = random.Random(seed).choices
    return ["".join(choose("小水獭在雨里修好了一把铜壶", k=10)) for _ in range(count)]


def test_the_words_are_bounded_and_taken_from_all_over(monkeypatch):
    monkeypatch.setattr(word_counts, "MOST_WORD_BYTES", 9_000)
    early, late = clauses(2000), clauses(2000, seed=1)
    largest, real = [], word_counts.WordCounts.thin
    monkeypatch.setattr(word_counts.WordCounts, "thin", lambda w: (largest.append(w.size), real(w)))
    words = count_words(f"{clause}。" for clause in early + late)
    assert words.is_sample and 8_900 < sum(map(len, words)) <= 9_000 and max(largest) < 18_100
    assert words[words_in("。")[0]] == 4000
    assert 100 < sum(words_in(clause)[0] in words for clause in early) < 200


def test_an_endless_word_is_counted_in_pieces_and_comes_back_whole(tokenizer):
    text = "".join(clauses(7000))
    words = count_words([text])
    assert max(map(len, words)) == word_counts.LONGEST_WORD and words.is_sample
    ids = memoryview(WordCache(tokenizer).encode(text)).cast("H").tolist()
    assert tokenizer.decode(ids) == text


@given(st.lists(st.sampled_from(["物語。", "a ", "it's\n", "1, ", "the  ", "é!!"])).map("".join))
def test_stretches_change_neither_counts_nor_ids(monkeypatch, tokenizer, text):
    monkeypatch.setattr(word_counts, "STRETCH", 12)
    assert dict(count_words([text])) == Counter(words_in(text))
    assert WordCache(tokenizer).encode(text) == packed(tokenizer.encode(text))


def test_the_limit_is_stated(monkeypatch):
    Path("a.txt").write_bytes(marked(clauses(400)).encode())
    storylm("day1-data", "--from", "a.txt")
    assert "bound memory" not in storylm("day1-tokenizer", "--vocab-size", 400)
    monkeypatch.setattr(word_counts, "MOST_WORD_BYTES", 3_000)
    assert "To bound memory" in storylm("day1-tokenizer", "--vocab-size", 400)
    assert "vocabulary: 350" in storylm("day1-tokenizer", "--vocab-size", 350)
    assert "come back exactly" in storylm("day1-look")
    result = storylm("day1-look", "--trace", "".join(clauses(500)))
    assert "Of these 5,000 characters, only the first 40" in result


def test_ctrl_c_does_not_wait_for_the_library():
    released, finished = threading.Event(), []

    def work():
        _thread.interrupt_main()
        finished.append(released.wait(60))

    with pytest.raises(KeyboardInterrupt):
        interruptibly(work)
    assert not finished
    released.set()
    with pytest.raises(ZeroDivisionError):
        interruptibly(lambda: 1 / 0)
