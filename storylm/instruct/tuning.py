"""Tuning a copy of a run: its recipe, its plan, and its batches."""

import dataclasses
import functools
from pathlib import Path

from storylm.corpus.frozen import Frozen
from storylm.corpus.stories import read_stories
from storylm.errors import CourseError, command
from storylm.instruct.chat import grow_tables
from storylm.instruct.examples import NAIVE, Tuning, tuning_batch
from storylm.instruct.lexicon import Lexicon
from storylm.instruct.stage import TUNING
from storylm.runs.choosing import with_finish
from storylm.runs.fields import Value
from storylm.runs.folder import Run
from storylm.runs.later_days import plan_after
from storylm.runs.plan import Inputs, Plan, load_source
from storylm.runs.request import Request
from storylm.runs.session import Session
from storylm.runs.sizing import MOST_EPOCHS, for_same_model
from storylm.runs.spec import StageSettings
from storylm.tokens.tokenizer import MARKER, Tokenizer, with_roles
from storylm.training.batches import Batch, BatchSource
from storylm.training.recipe import Recipe
from storylm.training.simple import batches_of_run, simple_stories

MOST_CHARACTERS = 20_000_000  # of the training text are read: more than a tuning gets through
STEPS, BATCH = 1000, 12
RATE = 0.4  # of the usual learning rate
PLAIN_SHARE = 0.25  # of each batch is Day 3's windows, so that less is forgotten
SHORTEST_CONTEXT = 128
FEWEST_WORDS = 20


@functools.lru_cache(maxsize=1)
def read_lexicon(data: Path, tokenizer: bytes, train_sha256: str) -> Lexicon:
    """The fingerprint is only there to tell the cache when the stories have changed."""
    stories, characters = [], 0
    for story in read_stories(data, "train"):
        stories.append(story)
        if (characters := characters + len(story)) >= MOST_CHARACTERS:
            break
    return Lexicon(stories, with_roles(Tokenizer(tokenizer)))


def lexicon_of(frozen: Frozen) -> Lexicon:
    return read_lexicon(frozen.folder, frozen.tokenizer.saved, frozen.corpus.train.sha256)


def tuning_recipe(source: Recipe, steps: int, seed: int) -> Recipe:
    recipe = for_same_model(source, BATCH, steps)
    return dataclasses.replace(
        recipe,
        seed=seed,
        lr=round(recipe.lr * RATE, 6),
        momentum=0.9,
        # Tables that hardly move can't learn words one by one, so the blocks must learn to copy.
        embedding_rate=0.3,
        output_rate=0.06,  # enough to learn the bytes of "ë", which no story has
        table_decay=0.0002,
    )


def upgraded(settings: dict[str, Value]) -> dict[str, Value]:
    """Earlier releases had other settings. Such a run goes on with today's, naive or not."""
    if "word_weight" in settings:
        return vars(NAIVE if settings["word_weight"] == 1 else Tuning())
    return {"refused_multiplier": 0.0, **settings}  # a run without it had no such examples


def tuning_of(run: Run) -> Tuning | None:
    settings = upgraded(run.record.stage.settings)
    return run.stage_settings(Tuning, settings) if run.stage is TUNING else None


def tuning_batches(run: Run, frozen: Frozen) -> BatchSource:
    tuning = tuning_of(run) or NAIVE
    lexicon, tokens, recipe = lexicon_of(frozen), frozen.tokens("train"), run.record.recipe
    count = max(1, round(PLAIN_SHARE * recipe.batch))
    plain = batches_of_run(tokens, dataclasses.replace(recipe, batch=count, seed=recipe.seed + 1))
    simple = lexicon
    if recipe.simple_steps:  # as on Day 3, the last steps read only the simplest stories
        text = lexicon.tokenizer.decode(simple_stories(tokens).tolist())
        simple = lexicon.drawing_on([story.strip() for story in text.split(MARKER)[1:]])

    def batch(step: int) -> Batch:
        if step >= recipe.finish_start:
            return tuning_batch(simple, plain(step), recipe, tuning.finishing(), step)
        return tuning_batch(lexicon, plain(step), recipe, tuning, step)

    return batch


def check_can_tune(source: Run, frozen: Frozen) -> None:
    if source.takes_requests:
        raise CourseError(
            f"{source.folder} is tuned already.\nTune the run that it began as",
            fix=command("day6_instruct", "--init-from", source.record.origin),
        )
    if source.config.context < SHORTEST_CONTEXT:
        raise CourseError(
            f"{source.folder} sees {source.config.context} tokens at once, and a request with "
            f"the start of its story needs {SHORTEST_CONTEXT}.\nTrain one that sees more",
            fix=command("day3_train", data=frozen.folder),
        )
    if len(lexicon_of(frozen).trainable) < FEWEST_WORDS:
        raise CourseError(
            f"Day 6 builds its requests from uncommon words, and {frozen.folder} has fewer than "
            f"{FEWEST_WORDS} of them.\n"
            "It needs many documents, with spaces between their words. Choose a model of "
            "stories with --init-from."
        )


def plan_tuning(session: Session, request: Request) -> Plan:
    """A copy of the source's weights, with room for the two role tokens."""

    def from_source(run: Run, frozen: Frozen) -> tuple[Inputs, StageSettings, str, Recipe]:
        check_can_tune(run, frozen)
        grown = grow_tables(
            load_source(run.folder, frozen).model, with_roles(frozen.tokenizer).size
        )
        inputs = dataclasses.replace(Inputs.after(run, frozen, grown.state_dict()), has_roles=True)
        most = MOST_EPOCHS * len(frozen.tokens("train")) // (BATCH * run.config.context)
        given = {"steps": max(1, min(STEPS, most)), "seed": 0} | request.given("steps", "seed")
        recipe = tuning_recipe(run.record.recipe, **given)
        if request.stage_options.get("naive"):
            return inputs, StageSettings(TUNING.name, vars(NAIVE)), "naive", recipe
        stage = StageSettings(TUNING.name, vars(Tuning()))
        return inputs, stage, "tuned", with_finish(recipe, request, frozen)

    return plan_after(session, request, from_source)
