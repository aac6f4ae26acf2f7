import dataclasses
import os
import re
import shutil
from pathlib import Path

import pytest
import torch
from helpers import ROOT, TINY, day_one, final_hash, marked, snapshot, storylm

import storylm as package
from day3_train import train
from storylm.instruct.answering import answer
from storylm.instruct.ask import tuned_run
from storylm.instruct.asked import read_request
from storylm.instruct.examples import NAIVE, Tuning
from storylm.instruct.stage import TUNING
from storylm.instruct.tuning import plan_tuning, tuning_batches, tuning_of
from storylm.instruct.wordings import words_of
from storylm.places import current_run
from storylm.runs.folder import Run, open_run
from storylm.runs.request import Request, RunOptions
from storylm.runs.session import Session
from storylm.runs.spec import StageSettings
from storylm.training.simple import simple_stories

BRIEF = ("--steps", 4, "--requests", 0, "--device", "cpu")
REQUEST = "Tell me a story about Lily with the word ball"


@pytest.mark.slow
def test_a_tuned_run_stops_resumes_and_reproduces_and_leaves_its_source_alone(trained):
    source = snapshot("runs/model")
    storylm("day6-instruct", *BRIEF)
    [whole] = Path("runs").glob("tuned-*")
    stopped = storylm("day6-instruct", *BRIEF, "--run", "stopped", "--stop-after", 1)
    assert "day6-instruct --run stopped" in stopped
    assert "Resuming from step 1" in storylm("day3-train", "--run", "stopped", "--stop-after", 1)
    assert "day6-instruct --run stopped" in storylm("day3-train", "--run", "stopped")
    assert final_hash("stopped") == final_hash(whole)
    assert "bit for bit" in storylm("day3-train", "--run", whole, "--reproduce")
    assert "already finished" in storylm("day6-instruct", *BRIEF)
    assert current_run() == Path("runs/model") and snapshot("runs/model") == source

    shutil.rmtree("runs/model")
    storylm("day6-instruct", "--run", "stopped", "--fresh", "--requests", 0)
    assert final_hash("stopped") == final_hash(whole) and Path("stopped-old1").is_dir()
    assert "bit for bit" in storylm("day6-instruct", "--run", "stopped", "--reproduce")


def test_it_ends_with_before_and_after_and_a_scoreboard(tuned):
    out = storylm("day6-instruct", "--run", tuned.run.folder, "--requests", 2)
    assert "<|assistant|> is the new id 513" in out and out.out.count("\nbefore:") == 2
    for row in (
        "requested words used",
        "unseen wordings: words used",
        "an unseen name with an accent",
    ):
        assert re.search(rf"{row} +\d+% +\d+%", out.out), row
    source, after = (open_run(Path("runs", name)).summary() for name in ("model", "tuned"))
    assert f"stories {source.val_bits_per_byte:.3f} {after.val_bits_per_byte:.3f}" in out


def test_the_scoreboard_takes_requests_that_would_be_too_long_for_ask(frozen):
    day_one("--from", "stories.txt", vocab_size=257)
    storylm("day3-train", *TINY, "--steps", 1, "--context", 128)
    assert "requested words used" in storylm("day6-instruct", "--steps", 1, "--requests", 2)


def test_ask_finds_the_run_needs_no_data_and_agrees_with_python(tuned):
    shutil.rmtree("data")
    story = package.load("runs/tuned").ask(REQUEST, seed=3, max_tokens=60)
    assert len(story) > 60 and "Tell me" not in story and "<|" not in story
    assert (
        package.load().ask(REQUEST, seed=3, max_tokens=60)
        == story
        != package.load().ask(REQUEST, max_tokens=60)
    )
    assert story in storylm("ask", *REQUEST.split(), "--seed", 3, "--max-tokens", 60).out.replace(
        "*", ""
    )
    looped = storylm("ask", "--max-tokens", 60, stdin=f"/seed 3\n\n{REQUEST}\n/quit\n")
    assert story in looped.out.replace("*", "") and "The request is empty" in looped


def test_the_command_picks_a_seed_and_prints_it_and_python_keeps_seed_0(tuned):
    brief = ("ask", REQUEST, "--max-tokens", 30, "--best-of", 1)
    outs = [storylm(*brief).out for _ in range(3)]
    seeds = [re.search(r"one draw; seed (\d+)", out)[1] for out in outs]
    assert len(set(seeds)) > 1 and storylm(*brief, "--seed", seeds[0]).out == outs[0]
    *_, [alone] = answer(tuned, [REQUEST], tuned.run.sampler(max_tokens=30, seed=0))
    assert package.load().ask(REQUEST, best_of=1, max_tokens=30) == alone.text
    assert "best of 16 drafts" in storylm("ask", REQUEST, "--max-tokens", 3)


@pytest.mark.filterwarnings("ignore:The model has no token")
def test_choosing_follows_the_request_better_even_with_no_ratings(tuned, monkeypatch):
    monkeypatch.setattr(Run, "on_own_text", True)
    teller, asked = package.load(), read_request("A story with a ball and a park", tuned.tokenizer)

    def missing(count):
        stories = (teller.ask(asked.text, best_of=count, seed=n, max_tokens=72) for n in range(4))
        return sum(len(asked.missing(story)) for story in stories)

    assert missing(32) < missing(1)
    assert "chosen by your request;" in storylm("ask", REQUEST, "--max-tokens", 3)


@pytest.mark.parametrize("count", [1, 4])
def test_a_refused_word_never_comes(tuned, count):
    teller, knobs = package.load(), {"best_of": count, "max_tokens": 30, "temperature": 1}
    first, second = (words_of(teller.ask("A story", seed=seed, **knobs)) for seed in (0, 1))
    word = max((word for word in first if word not in second), key=len)
    for seed in range(3):
        assert word not in words_of(teller.ask(f"A story, no {word}", seed=seed, **knobs))


def test_a_refusal_that_cannot_be_met_gives_no_story(tuned):
    greedy = {"best_of": 1, "temperature": 0, "max_tokens": 12}
    word = max(re.findall("[a-z]+", package.load().ask("A story", **greedy)), key=len)
    with pytest.raises(package.CourseError, match=f'without "{word}"'):
        package.load().ask(f"A story, no {word}", **greedy)


def test_the_prompt_has_help_and_can_be_left_with_a_plain_word(tuned):
    out = storylm("ask", "--best-of", 1, stdin=f"Quit\n{REQUEST}\n")
    assert "afresh" in out and "/top-k" not in out and "one draw" not in out
    assert "/top-k 7" in storylm("ask", "--best-of", 1, stdin="/top-k 7\n/help\n")
    assert "storylm ask" in storylm("day5-generate", "--interactive", stdin="exit\n")
    assert storylm("day5-generate", "--max-tokens", 2).out.count("--seed") == 1


def test_ask_warns_of_a_rare_word_but_not_of_a_name_and_counts_all_that_was_asked(tuned):
    request = "A story about Zoë with the words quasar, hero and star, nothing scary"
    out = storylm("ask", request, "--max-tokens", 1)
    assert 'no token for "quasar"' in out and '"Zoë"' not in out
    assert "Not in the story: Zoë, quasar, star." in out and "Kept out: scary." in out
    assert "no token" not in storylm("ask", "Tell me a story about Aoife", "--max-tokens", 1)
    with pytest.warns(UserWarning, match="quasar"):
        package.load("runs/tuned").ask(request, max_tokens=1)


@torch.no_grad()
def test_a_change_to_the_model_is_never_ignored(tuned):
    def change_weights(model):
        model.output.weight.neg_()

    def add_a_hook(model):
        model.output.register_forward_hook(lambda module, inputs, logits: -logits)

    usual = package.load().ask("A story about Lily", max_tokens=5, best_of=1)
    for change in (change_weights, add_a_hook):
        source, copy = package.load(), package.load("runs/tuned")
        assert source.ask("A story about Lily", max_tokens=5, best_of=1) == usual
        change(source.model)
        with pytest.raises(package.CourseError, match=re.escape("storylm.load('runs/tuned')")):
            source.ask("A story about Lily")
        change(copy.model)
        assert copy.ask("A story about Lily", max_tokens=5, best_of=1) != usual


def test_each_refusal_names_a_fix_that_works(tuned):
    assert "Keep it to 128" in storylm("ask", "a dog and " * 100, status=1)
    assert "--init-from runs/model" in storylm("ask", REQUEST, "--run", "model", status=1)
    assert "--init-from runs/model" in storylm("day6-instruct", "--run", "model", status=1)
    assert "--init-from model" in storylm("day6-instruct", "--init-from", "tuned", status=1)
    assert "differently" in storylm("day6-instruct", "--run", "tuned", "--naive", status=1)
    with pytest.raises(package.CourseError, match="day6-instruct --init-from"):
        package.load("runs/model").ask(REQUEST)

    shutil.copy("data/tok512.json", "runs/tuned/tokenizer.json")  # as a lost one's error advises
    storylm("day6-instruct", "--run", "runs/tuned", "--requests", 0)
    storylm("ask", REQUEST, "--max-tokens", 2)
    shutil.rmtree("runs/tuned")
    assert "storylm day6-instruct" in storylm("ask", REQUEST, status=1)


def test_ask_prefers_the_longest_real_tuning_whatever_was_written_last(tuned):
    assert "--run runs/naive-" in storylm("day6-instruct", "--naive", *BRIEF)
    shutil.copytree("runs/tuned", "runs/tuned-copy")
    assert "--run runs/a-short" in storylm("day6-instruct", *BRIEF, "--run", "runs/a-short")
    for folder in Path("runs").glob("*/"):
        os.utime(folder, (4e9, 4e9))
        assert tuned_run(None).folder == Path("runs/tuned")
        os.utime(folder, (1e9, 1e9))


def test_a_tuning_that_the_last_release_stopped_finishes_with_the_command_that_began_it():
    shutil.copytree(ROOT / "tests/fixtures/61eba90", ".", dirs_exist_ok=True)
    stopped = Path("runs/tuned").rename("runs/tuned-0123abcd")
    shutil.rmtree(stopped / "checkpoints")
    for name in ("summary.json", "log.jsonl"):
        (stopped / name).unlink()
    again = ("day6-instruct", "--steps", 6, "--requests", 0, "--device", "cpu")
    assert f"--run {stopped.as_posix()}" in storylm(*again, "--stop-after", 2)
    assert "Resuming from step 2" in storylm(*again)
    assert open_run(stopped).summary() and list(Path("runs").glob("tuned-*")) == [stopped]
    assert tuning_of(open_run(stopped)) == Tuning()


def test_a_run_from_before_the_disobeying_examples_goes_on_without_them():
    shutil.copytree(ROOT / "tests/fixtures/version3", ".", dirs_exist_ok=True)
    assert tuning_of(open_run(Path("runs/tuned-a827841e"))) == Tuning(refused_multiplier=0)


def test_the_last_steps_are_made_from_the_simple_stories(trained, monkeypatch):
    frozen, asked = trained.run.frozen_data(None), Request(fields={"steps": 200})
    session = Session.begin(train, RunOptions(), stage=TUNING)
    naive = dataclasses.replace(asked, stage_options={"naive": True})
    monkeypatch.setattr("storylm.runs.sizing.MANY_EPOCHS", 1000)
    monkeypatch.setattr("storylm.training.simple.FEWEST_STEPS", 1)
    assert not plan_tuning(session, naive).recipe.simple_steps
    run = plan_tuning(session, asked).create()
    stage = StageSettings(TUNING.name, vars(NAIVE))  # so the names stay as they are
    plainly = dataclasses.replace(run.record, stage=stage)
    batches = tuning_batches(dataclasses.replace(run, record=plainly), frozen)
    simple = frozen.tokenizer.decode(simple_stories(frozen.tokens("train")).tolist())

    def are_simple(step):
        texts = (run.tokenizer().decode(row.tolist()) for row in batches(step).inputs[:9])
        return [text.split("<|assistant|>")[1].split("<|")[0][:-5] in simple for text in texts]

    start = run.record.recipe.finish_start
    assert 0 < start < 200 and all(are_simple(start)) and not all(are_simple(start - 1))


def test_a_model_or_a_text_that_cannot_be_tuned_is_refused(frozen):
    storylm("day3-train", *TINY, "--steps", 2, "--context", 16)
    assert "sees 16 tokens" in storylm("day6-instruct", status=1)
    Path("same.txt").write_text(marked(f"The cat sat {n} times. " * 9 for n in range(200)))
    day_one("--from", "same.txt", vocab_size=280, data="same")
    storylm("day3-train", *TINY, "--steps", 2, "--data", "same", "--run", "cat")
    assert "many documents" in storylm("day6-instruct", "--init-from", "cat", status=1)
    assert not list(Path("runs").glob("tuned-*"))


@pytest.mark.slow
def test_the_other_commands_work_on_a_tuned_run(tuned):
    run, score = ("--run", "runs/tuned"), f"{tuned.run.summary().val_bits_per_byte:.3f}"
    assert score in storylm("day4-checkpoint", *run)
    assert "Once upon" in storylm("day5-generate", "--max-tokens", 5, *run)
    storylm("report", *run)
    assert score in Path("runs/tuned/report.html").read_text("utf-8")
    assert "tuned" in storylm("runs")


@pytest.mark.slow
def test_tuning_teaches_a_model_to_use_the_name(trained):
    """A model as small as this one can learn names, but not to copy words."""
    size = ("--steps", 600, "--requests", 60, "--device", "cpu")
    out = storylm("day6-instruct", "--naive", *size).out
    for row in ("a common name used", "unseen wordings: name used"):
        before, after = map(int, re.search(rf"{row} +(\d+)% +(\d+)%", out).groups())
        assert after > before + 20, out
