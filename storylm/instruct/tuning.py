"""Tuning a copy of a run: its recipe, its draft, and its batches."""

import dataclasses
import functools
from pathlib import Path

from storylm.corpus.frozen import Frozen, check_frozen
from storylm.corpus.stories import read_stories
from storylm.errors import CourseError, command
from storylm.files import validated
from storylm.instruct.chat import grow_tables
from storylm.instruct.examples import NAIVE, Tuning, tuning_batch
from storylm.instruct.lexicon import Lexicon
from storylm.places import is_run
from storylm.runs.draft import START_DATA, Draft, draft_like, load_source
from storylm.runs.folder import Run, open_run
from storylm.runs.plan import MOST_EPOCHS, RecipeOptions, RunOptions
from storylm.tokens.tokenizer import MARKER, Tokenizer, with_roles
from storylm.training.batches import Batch, BatchSource
from storylm.training.recipe import Recipe, sized
from storylm.training.simple import batches_of_run, simple_stories

MOST_CHARACTERS = 20_000_000  # of the training text are read: more than a tuning gets through
STEPS, BATCH = 1000, 12
RATE = 0.4  # of the usual learning rate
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
    recipe = sized(source.layers, source.width, BATCH, steps, source.context)
    return dataclasses.replace(
        recipe,
        seed=seed,
        head_width=source.head_width,
        hidden_multiple=source.hidden_multiple,
        head_start=False,  # it would overwrite what the model knows
        lr=round(recipe.lr * RATE, 6),
        momentum=0.9,
        # Tables that hardly move can't learn words one by one, so the blocks must learn to copy.
        embedding_rate=0.3,
        output_rate=0.06,  # enough to learn the bytes of "ë", which no story has
        table_decay=0.0002,
    )


def tuning_of(run: Run) -> Tuning | None:
    """A setting that the record does not state was switched off when the run began."""
    try:
        return validated(Tuning, vars(NAIVE) | run.record.tuning) if run.record.tuning else None
    except ValueError as error:
        raise CourseError(
            f"{run.folder / 'run.json'} is damaged (tuning.{error}).\nRestore it from a copy."
        ) from None


def tuning_batches(run: Run, frozen: Frozen) -> BatchSource | None:
    if not (tuning := tuning_of(run)):
        return None
    lexicon, tokens, recipe = lexicon_of(frozen), frozen.tokens("train"), run.record.recipe
    count = max(1, round(tuning.plain_windows * recipe.batch))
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
    if tuning := tuning_of(source):
        raise CourseError(
            f"{source.folder} is tuned already.\nTune the run that it began as",
            fix=command("day6_instruct", "--init-from", tuning.source),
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


def draft_tuning(asked: RecipeOptions, options: RunOptions, naive: bool) -> Draft:
    """A copy of the source's weights, with room for the two role tokens.

    A tuned run that --run names needs no other option, and its source may be gone.
    """
    folder = options.folder
    named = open_run(folder) if folder and is_run(folder) else None
    if named and not named.record.tuning:
        raise CourseError(
            f"--run names the folder for the tuned copy, and {named.folder} holds an untuned run.\n"
            "To tune that one",
            fix=command("day6_instruct", "--init-from", named.folder),
        )
    is_new = asked.init_from or naive or (options.fresh and asked.given())
    run = named if named and not is_new else open_run(asked.init_from)
    frozen = check_frozen(options.data) if options.data else run.frozen_data(None)
    if run is named:
        return draft_like(run, frozen, asked)
    check_can_tune(run, frozen)
    source, grown = load_source(run.folder, frozen), with_roles(frozen.tokenizer)
    tuning = dataclasses.replace(NAIVE if naive else Tuning(), source=run.folder.resolve().name)
    most = MOST_EPOCHS * len(frozen.tokens("train")) // (BATCH * run.config.context)
    steps = asked.steps or max(1, min(STEPS, most))
    draft = Draft(
        "naive" if naive else "tuned",
        tuning_recipe(run.record.recipe, steps, asked.seed or 0),
        frozen,
        dataclasses.replace(asked, init_from=run.folder),
        grow_tables(source.model, grown.size).state_dict(),
        {START_DATA: run.record.inputs["train.bin"], "tuning": tuning.sha256},
        grown,
        dataclasses.asdict(tuning),
    ).after(run)
    return draft if naive else dataclasses.replace(draft, recipe=draft.with_finish(draft.recipe))
