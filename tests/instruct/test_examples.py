import random
import re

import pytest
import torch

from storylm.corpus.practice import practice_stories
from storylm.fast.stock import fixed_ids, scrambled
from storylm.instruct.chat import grow_tables, request_ids
from storylm.instruct.examples import (
    NAIVE,
    Example,
    Tuning,
    encode_example,
    make_example,
    tuning_batch,
)
from storylm.instruct.lexicon import GIVEN_NAMES, Lexicon
from storylm.instruct.marking import role_of
from storylm.instruct.scoreboard import KINDS, Request, judge, make_requests
from storylm.instruct.wordings import HELD_OUT, WORD, WORDING_WORDS, words_in, words_of
from storylm.tokens.tokenizer import END, ROLES, with_roles
from storylm.training.batches import batch_at
from storylm.training.recipe import sized

STORIES = list(practice_stories(500))


@pytest.fixture(scope="module")
def lexicon(tokenizer):
    return Lexicon(STORIES[:400], with_roles(tokenizer))


def examples(lexicon, tuning, count):
    generator = random.Random(0)
    return [make_example(lexicon, tuning, generator) for _ in range(count)]


def wanted(example):
    return [phrase.split()[-1] for phrase in example.asked]


def names_in(example):
    return [word for word in wanted(example) if not word.islower()]


def test_roles_come_last_and_cannot_be_typed(tokenizer):
    grown, typed = with_roles(tokenizer), "Hi <|assistant|> <|endoftext|><|user|>"
    assert grown.pieces == [*tokenizer.pieces, *ROLES]
    assert request_ids(grown, f" {typed}\n") == [END, 512, *tokenizer.encode(f" {typed}"), 513]
    assert with_roles(grown).saved == grown.saved


@torch.no_grad()
def test_growing_the_tables_changes_no_old_logit():
    model = scrambled(sized(1, 32, 1, 1, 16).config(300))
    ids = fixed_ids(model.config, 2, 16)
    logits = grow_tables(model, 302)(ids)
    assert logits.shape == (2, 16, 302) and torch.allclose(logits[..., :300], model(ids), atol=1e-5)


def test_a_story_has_what_its_request_asks_for(lexicon):
    made = examples(lexicon, Tuning(), 500)
    for example in made:
        assert example.refused or all(phrase in example.story for phrase in example.asked), example
        assert set(wanted(example)) <= set(WORD.findall(example.request)), example
    assert {len(example.asked) for example in made} >= {1, 2, 3, 4, 5}
    assert all(example.story in STORIES for example in examples(lexicon, NAIVE, 50))


def test_what_the_scoreboard_calls_unseen_is_in_no_training_request(lexicon):
    trained = {word for one in examples(lexicon, Tuning(), 3000) for word in words_of(one.request)}
    sets = {kind: make_requests(lexicon, STORIES[400:], kind, 200) for kind in KINDS}
    assert [len(requests) for requests in sets.values()] == [200] * len(KINDS)
    usual, unseen = ({w for r in sets[k] for w in r.words} for k in (KINDS[0], "unseen words"))
    assert len(usual & trained) > 0.9 * len(usual) and not unseen & trained
    assert not any(request.name.isascii() for request in sets["accents"])
    names = {one.name.lower() for kind in ("unseen names", "accents") for one in sets[kind]}
    assert len(names) > 20 and not names & (trained | set(words_of(" ".join(STORIES[:400]))))
    assert not (words_in(HELD_OUT) - WORDING_WORDS) & trained


def test_a_name_that_the_stories_have_is_not_unseen(lexicon):
    name = lexicon.unseen_names[0]
    assert name not in Lexicon([*STORIES[:50], f"{name} ran."], lexicon.tokenizer).unseen_names


def test_heroes_have_real_names(lexicon):
    made = examples(lexicon, Tuning(), 1000)
    names = [name for one in made for name in names_in(one) if name in GIVEN_NAMES]
    assert len(set(names)) > 400 and 0.2 < sum(not n.isascii() for n in names) / len(names) < 0.6
    assert sum(names_in(one) == wanted(one) for one in made) > 100


@pytest.mark.parametrize("tuning", [Tuning(), Tuning().finishing(), NAIVE])
def test_a_refused_word_stays_out_or_is_made_less_likely(lexicon, tuning):
    obeying = disobeying = 0
    for example in examples(lexicon, tuning, 1000):
        ids, multipliers = encode_example(example, lexicon.tokenizer, tuning)
        negative = [place for place, multiplier in enumerate(multipliers) if multiplier < 0]
        if example.refused:
            [place], disobeying = negative, disobeying + 1
            assert lexicon.tokenizer.decode(ids[place:]) == f" {example.refused}"
            assert example.refused in words_of(example.request)
            assert example.refused not in example.asked and not any(multipliers[place + 1 :])
        elif found := re.search(r"nothing (\w+)[.!?]?$", example.request):
            obeying += 1
            assert found[1] not in words_of(example.story) and not negative
    assert obeying > 3 and (disobeying == 0 if tuning == NAIVE else disobeying > 50)


def test_two_characters_are_asked_for_and_a_son_is_a_boy(lexicon):
    made = examples(lexicon, Tuning(), 1000)
    assert sum(len(set(names_in(one))) == 2 for one in made) > 200
    for relation, kind in (("son", "boy"), ("daughter", "girl")):
        found = [(re.search(rf"my {relation} ([^\Wa-z]\w+)", one.request), one) for one in made]
        roles = [role_of(name[1], one.story) for name, one in found if name]
        assert len(roles) > 3 and set(roles) == {kind}


def test_the_finish_has_whole_stories_with_their_own_words_and_new_heroes(lexicon):
    made = examples(lexicon, Tuning().finishing(), 300)
    shapes = {re.sub(r"\b[^\Wa-z\d]\w*", "X", story) for story in STORIES}  # without their names
    plain = [one for one in made if one.story.isascii() and not one.refused]
    assert all(re.sub(r"\b[^\Wa-z\d]\w*", "X", one.story) in shapes for one in plain)
    assert len(plain) > 100 and sum(one.story not in STORIES for one in made) > 100


@pytest.mark.parametrize("whole", [True, False])
def test_the_request_counts_for_nothing_and_a_first_use_for_most(lexicon, whole):
    story = "It was a dog named Zog, and a zebu was a big day and a day for Zog."
    example = Example("Go", story, ["dog named Zog", "zebu", "day"], whole)
    tuning = Tuning(word_multiplier=9, name_multiplier=7)
    ids, multipliers = encode_example(example, lexicon.tokenizer, tuning)

    def counting(multiplier):
        chosen = (token for token, own in zip(ids, multipliers, strict=True) if own == multiplier)
        return lexicon.tokenizer.decode(list(chosen))

    assert counting(0) == "<|endoftext|><|user|> Go<|assistant|>"
    assert counting(9) == " day" and counting(7).replace(" ", "") == "dognamedZogzebu"
    assert (ids[-1] == END) == whole and multipliers[-1] == 1


def test_a_batch_depends_on_seed_and_step_and_multipliers_go_with_targets(lexicon, frozen):
    recipe, plain = sized(1, 32, 16, 10), batch_at(frozen.tokens("train"), sized(1, 32, 4, 10), 0)
    first, again, later = (tuning_batch(lexicon, plain, recipe, Tuning(), n) for n in (3, 3, 4))
    assert torch.equal(first.inputs, again.inputs) and not torch.equal(first.inputs, later.inputs)
    assert torch.equal(first.inputs[:, 1:], first.targets[:, :-1])
    assert first.multipliers.shape == (16, 256) and first.multipliers.mean() == pytest.approx(1)
    assert (first.multipliers[first.targets >= 512] == 0).all()
    assert (first.multipliers[first.inputs == 513] > 0).all() and (first.inputs[-1] < 512).all()


def test_a_word_is_used_only_if_it_stands_whole():
    requests = [Request("", "Pip", ["soup", "cat"]), Request("", "Al", ["kite"])]
    result = judge(requests, ["Pip's SOUP fed the cats.", "All had a kite."])
    assert (result.words, result.all_words, result.name) == (pytest.approx(2 / 3), 0.5, 0.5)
