import json
import statistics

import pytest
from helpers import storylm, write_ratings

import storylm as public
from storylm.reward.drafts import STRETCH, Search, best_of, write_plainly
from storylm.reward.judge import staleness


def letters(stories):
    return [story.text.count("b") / max(1, len(story.text)) for story in stories]


def test_choosing_as_it_goes_beats_choosing_once_at_the_end(trained):
    gains = []
    for seed in range(3):
        sampler = trained.run.sampler(seed=seed, temperature=1, max_tokens=4 * STRETCH)
        chosen = best_of(trained, "One day", sampler, 16, letters)
        assert chosen.ending and chosen.text == trained.tokenizer.decode(chosen.ids)
        assert chosen.prompt == "One day" and len(chosen.ids) <= sampler.max_tokens
        gains.append(
            letters([chosen])[0] - max(letters(trained.stories(["One day"] * 16, sampler)))
        )
    assert statistics.mean(gains) > 0


@pytest.mark.parametrize("kept", [1, 3])
def test_a_search_sets_the_stretch_and_how_many_drafts_go_on(trained, kept):
    turns = []

    def write(drafts, sampler):
        turns.append((sampler.max_tokens, len({tuple(draft.ids) for draft in drafts})))
        return write_plainly(trained, drafts, sampler)

    sampler = trained.run.sampler(temperature=1, max_tokens=20)
    best_of(trained, "One day", sampler, 8, letters, Search(write, 7, kept))
    assert turns[:2] == [(7, 1), (7, kept)]


@pytest.mark.parametrize("most", [0, 1, STRETCH + 1])
def test_the_limit_of_tokens_holds(trained, most):
    story = best_of(trained, "", trained.run.sampler(max_tokens=most), 3, letters)
    assert (len(story.ids), story.ending) == (most, "limit")


def test_the_command_and_python_agree_and_one_draft_is_the_plain_story(trained):
    teller, path = public.load(), write_ratings()
    knobs = {"max_tokens": 50, "seed": 2, "temperature": 1.0}
    texts = teller.generate(["One day"] * 2, best_of=4, ratings=path, **knobs)
    words = ("One day", "--count", 2, "--max-tokens", 50, "--seed", 2, "--temperature", 1)
    chosen = storylm("day5-generate", *words, "--best-of", 4, "--ratings", path, "--json")
    assert [one["prompt"] + one["text"] for one in json.loads(chosen.out)["stories"]] == texts
    assert texts[0] != texts[1]
    assert teller.generate("One day", best_of=1, **knobs) == teller.generate("One day", **knobs)
    with pytest.raises(ValueError, match="best_of"):
        teller.generate(best_of=0)


def test_stock_phrases_are_counted_as_a_share():
    assert staleness("They played all day long.", {"played all day long": 0.8}) == 0.4
    assert staleness("", {}) == 0
