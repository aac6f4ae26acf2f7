import re
import shutil
from pathlib import Path

import pytest
from helpers import TINY, day_one, marked, storylm

from storylm.corpus.documents import start_of
from storylm.runs.folder import open_run
from storylm.runs.loading import load_trained
from storylm.sampling.settings import OPENINGS


@pytest.mark.parametrize(
    ("document", "start"),
    [
        ("Der Hund lief über die Straße und bellte laut.", "Der Hund lief"),
        ("Olivia", "Oli"),
        ("x", "x"),
        ("从前有一座山，山里有一座庙，庙里有一个老和尚。", "从前有一座"),
    ],
)
def test_an_opening_leaves_the_model_something_to_write(document, start):
    assert start_of(document) == start


def test_fairy_tales_keep_the_fixed_openings(trained):
    assert trained.openings() == list(OPENINGS) and not trained.run.on_own_text


@pytest.mark.slow
def test_a_model_of_other_text_writes_its_own_openings_and_records_none_of_it():
    notes = (f"\n \nNotiz {n}: der Hund lief {n * 7} Meter weit und bellte." for n in range(600))
    Path("notes.txt").write_text(marked(notes))
    day_one("--from", "notes.txt", vocab_size=300)
    shown = [storylm("day3-train", *TINY, "--steps", 2).out, storylm("day4-checkpoint").out]
    storylm("report", "--out", "page.html")
    shown += [storylm("day5-generate", "--max-tokens", 2).out, Path("page.html").read_text("utf-8")]
    assert not [text for text in shown if "Once upon" in text or "Grammar and memory" in text]
    run = open_run(None)
    assert not re.search(r"Notiz \d+: der", (run.folder / "run.json").read_text("utf-8"))
    prompts = load_trained(run).openings()
    assert len(prompts) == 5 and all(prompt == prompt.strip() != "" for prompt in prompts)
    shutil.rmtree("data")
    assert load_trained(run).openings() == prompts


def test_a_run_that_came_from_a_private_one_is_private(trained):
    storylm("day1-data", "--source", "practice", "--data", "public")
    storylm("day1-tokenizer", "--init-from", "model", "--data", "public")
    storylm("day1-look", "--data", "public")
    brief = ("day3-train", "--data", "public", "--steps", 2, "--stop-after", 1)
    storylm(*brief, "--init-from", "model", "--run", "continued")
    storylm(*brief, *TINY, "--run", "new")
    continued, new = (open_run(Path(name)).record for name in ("continued", "new"))
    assert (continued.private, continued.origin, new.private) == (True, "model", False)
