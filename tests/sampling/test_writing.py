import json
import shutil

import numpy as np
import pytest
import torch
from helpers import endless, storylm

import storylm as public
from storylm.fast.decoder import finished_stories
from storylm.sampling.choosing import choose, distribution
from storylm.sampling.scoring import score_text
from storylm.sampling.settings import OPENINGS, Sampler
from storylm.tokens.tokenizer import END

LOGITS = np.log(np.array([[0.1, 0.5, 0.15, 0.25]], np.float32))


def odds(**knobs):
    tokens, probabilities = distribution(
        LOGITS, Sampler(**{"temperature": 1, "top_k": 0, "top_p": 1} | knobs)
    )
    return {
        t: round(c, 3)
        for t, c in zip(tokens[0].tolist(), probabilities[0].tolist(), strict=True)
        if c
    }


def test_the_knobs():
    assert odds() == odds(top_k=999) == {1: 0.5, 3: 0.25, 2: 0.15, 0: 0.1}
    assert odds(top_k=2) == odds(top_p=0.7) == {1: 0.667, 3: 0.333}
    assert odds(temperature=0) == odds(temperature=1e-40) == odds(top_p=1e-9) == {1: 1}
    assert odds(temperature=0.5)[1] == 0.725
    assert odds(temperature=1e300)[0] == 0.25


def test_draws_land_in_proportion_and_never_on_a_dropped_token():
    draws = [(number + 0.5) / 1000 for number in range(1000)]
    drawn = choose(LOGITS.repeat(1000, 0), Sampler(1, 0, 1), draws)
    assert [drawn.count(token) for token in range(4)] == [100, 500, 150, 250]
    assert choose(LOGITS.repeat(2, 0), Sampler(1, 0, 0.7), [0, 1 - 2**-53]) == [1, 3]


@pytest.mark.parametrize(
    "knob",
    ["temperature=-1", "temperature=nan", "temperature=inf", "top-p=0", "top-p=nan", "top-k=-1"],
)
def test_senseless_knobs_are_usage_errors(knob):
    assert knob.split("=")[0] in storylm("day5-generate", f"--{knob}", status=2)


def test_a_batch_writes_the_same_greedy_text_as_one_by_one(trained):
    prompts = ["", "Tom had", "She was glad. " * 40]
    together = endless(trained, prompts, temperature=0, max_tokens=300)
    alone = [endless(trained, [prompt], temperature=0, max_tokens=300)[0] for prompt in prompts]
    assert [story.ids for story in together] == [story.ids for story in alone]


@pytest.mark.parametrize("length", [0, 255, 256, 768])
def test_prompts_of_any_length_can_ask_for_twice_the_context(trained, length):
    assert len(trained.tokenizer.encode(" a" * length)) == length
    [story] = endless(trained, [" a" * length], max_tokens=512)
    assert len(story.ids) == 512 and story.ending == "limit"
    assert story.text == trained.tokenizer.decode(story.ids)


def test_only_a_prompt_that_is_cut_gets_a_notice(trained):
    assert storylm("day5-generate", " a" * 768, " a" * 256).out.count("outgrew") == 1
    assert "outgrew" not in storylm("day5-generate", " a" * 255, "--max-tokens", 9)


def test_a_story_stops_at_its_end_or_says_that_it_hit_the_limit(trained):
    stories = finished_stories(
        trained.model, trained.tokenizer, OPENINGS, trained.run.sampler(max_tokens=900)
    )
    assert "end" in [story.ending for story in stories]
    result = storylm("day5-generate", "--max-tokens", 900)
    assert "<|endoftext|>" not in result and all(s.prompt + s.text in result.out for s in stories)
    assert "limit of 3 tokens" in storylm("day5-generate", "Once", "--max-tokens", 3)


def test_json_holds_the_stories_of_the_python_interface_and_nothing_else(trained):
    prompts = ["Tom had ", "One day"]
    stories = json.loads(storylm("day5-generate", *prompts, "--max-tokens", 9, "--json").out)
    for story in stories["stories"]:
        assert story["ending"] == ("limit" if len(story["ids"]) == 9 else "end")
    assert stories["stories"][1]["ending"] == "limit"
    texts = [story["prompt"] + story["text"] for story in stories["stories"]]
    assert texts == public.load().generate(prompts, max_tokens=9)


def test_the_python_interface_needs_only_the_run_and_follows_the_seed(trained):
    shutil.rmtree("data")
    teller = public.load()
    story = teller.generate("Once upon", seed=4)
    assert (
        story
        == public.load("runs/model").generate("Once upon", seed=4)
        != teller.generate("Once upon")
    )
    assert story in storylm("day5-generate", "Once upon", "--seed", 4).out
    with pytest.raises(public.CourseError, match="not a run"):
        public.load("nowhere")
    with pytest.raises(public.CourseError, match="UTF-8"):
        teller.generate("caf\udce9")


@torch.no_grad()
def test_scoring_adds_up_to_the_loss_and_covers_long_texts(trained):
    model, tokenizer, text = trained.model, trained.tokenizer, "She was glad. " * 30
    ids = torch.tensor([END, *tokenizer.encode(text)])
    assert 128 < len(ids) < 256
    nats = torch.nn.functional.cross_entropy(model(ids[None, :-1])[0], ids[1:], reduction="sum")
    assert score_text(model, tokenizer, text).bits == pytest.approx(
        float(nats) * 1.442695, rel=1e-4
    )
    scored = score_text(model, tokenizer, text * 5)
    assert [surprisal.token for surprisal in scored.surprisals] == tokenizer.encode(text * 5)
