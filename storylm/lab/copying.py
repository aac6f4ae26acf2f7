"""Does the model copy? From its training text, or from what it has just written itself."""

import dataclasses
import mmap
import re
from collections.abc import Sequence
from pathlib import Path

from storylm.corpus.documents import is_unspaced
from storylm.runs.folder import Run
from storylm.runs.loading import Trained
from storylm.sampling.repetition import repetition, sameness
from storylm.sampling.settings import Sampler
from storylm.sampling.stories import Story
from storylm.terminal import heading, line, one_line, progress_bar, say, table

MEASURED_STORIES = 25  # for repetition


def unit_of(story: str) -> tuple[str, str]:
    """What a story's length is counted in, and the pattern of one."""
    return ("characters", r"\S") if is_unspaced(story) else ("words", r"\S+")


def longest_copied(story: str, corpus: Path) -> str:
    """The longest passage that is also in the corpus: whole units, spelled and spaced alike."""
    unit, pattern = unit_of(story)
    words = list(re.finditer(pattern, story))
    best, length = "", 0
    with corpus.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as text:

        def passage(first: int, last: int) -> str:
            return story[words[first].start() : words[last].end()]

        def stands(first: int, last: int) -> bool:
            wanted = passage(first, last).encode()
            place = text.find(wanted)
            while place >= 0:
                end = place + len(wanted)
                before = text[max(0, place - 4) : place].decode(errors="ignore")[-1:]
                after = text[end : end + 4].decode(errors="ignore")[:1]
                if unit == "characters" or not (before.isalnum() or after.isalnum()):
                    return True
                place = text.find(wanted, place + 1)
            return False

        first = 0
        while (last := first + length) < len(words):  # try only what would beat the best so far
            middle = (first + last + 1) // 2
            if not stands(middle, last):  # then no passage that covers this half stands either
                first = middle + 1
            elif stands(first, last):
                best, length = passage(first, last), length + 1
            else:
                first += 1
    return best


def samplers_beside(sampler: Sampler, run: Run) -> dict[str, Sampler]:
    """Some to compare the learner's with. They have the same seed and length."""
    usual = run.sampler(seed=sampler.seed, max_tokens=sampler.max_tokens)
    bare = dataclasses.replace(usual, repeat_penalty=0, word_penalty=0, name_bonus=0)
    samplers = {"the defaults": usual}
    for temperature in (0, usual.temperature, 1):
        name = f"temperature {temperature}, no penalties"
        samplers[name] = dataclasses.replace(bare, temperature=temperature)
    return samplers if sampler in samplers.values() else samplers | {"your options": sampler}


def show_copied(story: Story, corpus: Path) -> None:
    if not story.text.strip():
        return  # it ended the story at once
    passage = longest_copied(story.text, corpus)
    unit, pattern = unit_of(story.text)
    copied, total = (len(re.findall(pattern, text)) for text in (passage, story.text))
    line()
    say(
        f"Did it copy? Of its {total} {unit}, at most {copied} in a row are in the training text: "
        f'"{one_line(passage)}"',
        "dim",
    )


def show_repetition(
    trained: Trained, prompts: Sequence[str], sampler: Sampler, data: Path | None
) -> None:
    texts = {"the validation stories": trained.run.frozen_data(data).first_stories(len(prompts))}
    heading("Does it repeat itself?")
    samplers = samplers_beside(sampler, trained.run)
    for name in progress_bar(iterable=samplers, unit="sampler"):
        texts[name] = [story.text for story in trained.stories(prompts, samplers[name])]
    rows = [
        (name, f"{len(stories):,}", f"{repetition(stories):.1%}", f"{sameness(stories):.0%}")
        for name, stories in texts.items()
    ]
    table(("", "stories", "repeats", "shared"), rows)
    say(
        "Of all the four-word phrases, repeats are those that stood earlier in their own story. "
        "Shared ones also stand in another story of that row.",
        "dim",
    )
