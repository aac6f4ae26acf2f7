from pathlib import Path

import pytest
from helpers import SAMPLE, day_one, needs_sample, read_json, storylm

from storylm.corpus.split import is_validation


def test_spacing_does_not_move_a_story():
    stories = [f"Story number {number}" for number in range(2000)]
    sides = [is_validation(story) for story in stories]
    assert sides == [is_validation(f" {story}\n".replace(" ", " \t")) for story in stories]
    assert 70 < sum(sides) < 130


def test_practice_stories_are_the_same_everywhere_fill_the_vocabulary_and_say_so():
    assert "--source tinystories" in day_one(vocab_size=4096)
    frozen = Path("data/FROZEN.txt").read_text()
    assert "# source: practice" in frozen and "# vocabulary: 4096" in frozen
    assert (
        "8c3d09bf185d406739c479fcf923b461bd31fed01011fb494dcca32c6bfdfe57  stories/train" in frozen
    )


@needs_sample
@pytest.mark.slow
@pytest.mark.longest
def test_the_real_sample_gives_its_published_figures():
    result = storylm("day1-data", "--from", SAMPLE)
    assert "stories: 14,414 (train 13,703, val 711)" in result
    assert "413482e97847e10023c838e6a7b3b73c1f0430730f1e4a8eb405bfd8da8e7861" in result
    assert "7785987ab07204124e487e9a797aa1c02043440332414effed8b1f8580dbbfcf" in result
    storylm("day1-tokenizer")
    result = storylm("day1-look")
    assert "train 2,764,212, val 142,670" in result and "tokens per word: 1.27" in result
    assert "Ġspaghetti Ġun b el ie v ab ly" in result
    assert "# val bytes: 564696" in Path("data/FROZEN.txt").read_text()

    # One of the race's runs, in docs/speed.md. It has all of `quick`'s tricks, in far less time.
    size = ("--layers", 1, "--width", 96, "--batch", 8, "--steps", 400, "--device", "cpu")
    storylm("day3-train", *size, "--without", "simple-finish", "--run", "raced")
    assert read_json("raced/summary.json")["val_bits_per_byte"] == pytest.approx(0.982, abs=0.005)
