import numpy as np
import pytest

from storylm.instruct import steering
from storylm.instruct.answering import best_answer
from storylm.instruct.asked import Asked, read_request
from storylm.instruct.steering import SPELLING, Wanted, cooled_for, request_for_the_rest
from storylm.sampling.settings import Sampler


@pytest.mark.parametrize(
    ("text", "story", "rest"),
    [
        ("Use kite and soup", "He had kites.", " with soup and kite"),
        ("Use kite and soup", "A kite fell in the soup.", ""),
        ("Mia, who goes to the moon", "Mia saw the moon.", " about Mia with goes"),
        ("about Amelia and Zorblat", "", " about a girl named Amelia and Zorblat"),
        ("about Amelia", "There was a cat named Amelia.", " about Amelia"),
        ("my daughter Noah and her dog Rex", "", " about a girl named Noah and a dog named Rex"),
        ("Our dog ran off and we won't sleep, so no dogs", "We ran off.", " with sleep"),
        ("Ben with a cake, no wolves", "Ben ran.", " about Ben with cake"),
    ],
)
def test_a_draft_is_asked_only_for_what_it_lacks(tokenizer, text, story, rest):
    assert request_for_the_rest(read_request(text, tokenizer), story) == f"Tell me a story{rest}"


@pytest.mark.parametrize(
    ("text", "temperature"),
    [("about Mia", 0.9), ("a girl named Mia and her dog Rex", 0.9), ("about Mia with a kite", 0.6)],
)
def test_only_a_request_with_words_is_written_cooler(tokenizer, text, temperature):
    sampler = cooled_for(read_request(text, tokenizer), Sampler(temperature=0.9))
    assert sampler.temperature == pytest.approx(temperature)


def moved(word, text, tokenizer):
    """How the logits move after the text, if the bonus is 1 by then."""
    logits = np.zeros(tokenizer.size, np.float32)
    word.steer(logits, text, 1.0)
    return {int(token): float(logits[token]) for token in logits.nonzero()[0]}


def test_a_word_is_helped_until_it_has_been_used(tokenizer):
    word, text = Wanted("day", True, tokenizer), tokenizer.encode("It was night all")
    [day] = word.ids
    assert moved(word, text, tokenizer) == {day: 1}
    assert moved(word, [*text, day], tokenizer) == moved(word, text, tokenizer) == {}


def test_a_rare_word_is_begun_only_after_an_article_and_is_then_spelled_out(tokenizer):
    word = Wanted("mermaid", True, tokenizer)
    first, second, *_ = word.ids
    verb, article = tokenizer.encode("I will"), tokenizer.encode("I saw the")
    assert moved(word, verb, tokenizer) == moved(word, [*verb, first], tokenizer) == {}
    assert moved(word, article, tokenizer) == {first: 2}
    assert moved(word, [*article, first], tokenizer) == {second: SPELLING}


def test_whoever_is_named_next_gets_a_missing_name(tokenizer):
    name, text = Wanted("Theo", True, tokenizer), tokenizer.encode("There was a boy named")
    for place, token in enumerate(name.ids):
        assert moved(name, text + name.ids[:place], tokenizer) == {token: SPELLING}
    assert moved(Wanted("Theo", False, tokenizer), text, tokenizer) == {}
    assert max(moved(Wanted("day", True, tokenizer), text, tokenizer).values()) == 1


def test_a_name_ends_where_the_request_ends_it(tokenizer):
    moves = moved(Wanted("Noah", False, tokenizer), tokenizer.encode("a boy, Noah"), tokenizer)
    following = [tokenizer.encode(text)[0] for text in ("a", "-", "é", ".", "'s", "’s", " was")]
    assert [moves.get(token, 0) for token in following] == [-SPELLING] * 3 + [0] * 4


def test_the_bonus_brings_in_a_word_that_no_draft_would_have(tuned, monkeypatch):
    asked, sampler = Asked("A story with a zebu", ["zebu"], []), tuned.run.sampler(max_tokens=72)
    monkeypatch.setattr(steering, "BONUS", 0)
    assert asked.missing(best_answer(tuned, asked, sampler, 4, None).text)
    monkeypatch.setattr(steering, "BONUS", 1)
    assert best_answer(tuned, asked, sampler, 4, None).text.count("zebu") == 1
    assert asked.missing(best_answer(tuned, asked, sampler, 1, None).text)  # the model alone
