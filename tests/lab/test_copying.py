from pathlib import Path

import pytest
from helpers import marked
from hypothesis import given
from hypothesis import strategies as st

from storylm.lab.copying import longest_copied, show_copied
from storylm.sampling.stories import Story

words = st.lists(st.sampled_from(["a", "b", "ab", "c"]), min_size=1, max_size=25)


@given(words, words)
def test_the_copy_search_finds_the_longest_passage(story, corpus):
    Path("train.txt").write_text(" ".join(corpus))
    passages = [story[a:b] for a in range(len(story)) for b in range(a, len(story) + 1)]
    copied = [p for p in passages if not p or f" {' '.join(p)} " in f" {' '.join(corpus)} "]
    found = longest_copied(" ".join(story), Path("train.txt")).split()
    assert found in copied and len(found) == max(map(len, copied))


@pytest.mark.parametrize(
    ("story", "passage", "share"),
    [
        ("第9天，小水獭修好了", "第9天，小水獭修好了", (10, 10, "characters")),
        ("昨天，小水獭修好了船", "天，小水獭修好了", (8, 10, "characters")),
        ("แมวกินปลา", "กินปลา", (6, 9, "characters")),
        ("The sign said 水 and no more", "said 水 and", (3, 7, "words")),
        ("кот спал", "спал", (1, 2, "words")),
    ],
)
def test_a_copy_is_counted_in_the_units_of_its_script(story, passage, share, capsys):
    corpus = ["第9天，小水獭修好了一把铜壶。", "หมากินปลา", "It said 水 and ran.", "скот спал"]
    Path("train.txt").write_bytes(marked(corpus).encode())
    assert longest_copied(story, Path("train.txt")) == passage
    show_copied(Story("", text=story), Path("train.txt"))
    assert "Of its {1} {2}, at most {0} in a row".format(*share) in capsys.readouterr().out
