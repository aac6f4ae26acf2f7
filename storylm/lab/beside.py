"""Two runs side by side: the same openings and the same random draws, so only the model differs."""

import itertools
from collections.abc import Sequence

from storylm.runs.loading import Trained
from storylm.terminal import as_text, console, heading, table

STORIES, TOKENS = 3, 130


def facts(trained: Trained) -> dict[str, str]:
    run, step = trained.run, trained.checkpoint.step
    recipe, summary = run.record.recipe, run.summary()
    scored = summary is not None and summary.scored_step == step
    return {
        "layers x width": f"{recipe.layers} x {recipe.width}",
        "parameters": f"{run.parameters:,}",
        "steps": f"{step:,} of {recipe.steps:,}",
        "on simple stories": f"{max(0, step - recipe.finish_start):,}",
        "tokens read": f"{step * recipe.batch * recipe.context:,}",
        "bits per byte": f"{summary.val_bits_per_byte:.3f}" if summary and scored else "-",
    }


def show_beside(left: Trained, right: Trained, prompts: Sequence[str]) -> None:
    names = [trained.run.folder.resolve().name for trained in (left, right)]
    heading("Side by side")
    of_right = facts(right)
    table(("", *names), [(fact, text, of_right[fact]) for fact, text in facts(left).items()])
    sampler, screen = left.run.sampler(max_tokens=TOKENS), console()
    width = (screen.width - 4) // 2
    written = [trained.stories(prompts[:STORIES], sampler) for trained in (left, right)]
    for number, pair in enumerate(zip(*written, strict=True), 1):
        heading(f"Story {number}")
        texts = [one.prompt + one.text + (" ..." if one.ending == "limit" else "") for one in pair]
        columns = [as_text(" ".join(text.split())).wrap(screen, width) for text in texts]
        table(names, itertools.zip_longest(*columns, fillvalue=""), align="ll")
