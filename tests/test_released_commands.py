"""What the release offered still works, checked against the released code itself."""

import io
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from helpers import ROOT, TINY, final_hash, script, storylm, write_corpus

from storylm.cli.parser import Parser
from storylm.runs.folder import run_folders

RELEASE = "27b75a2"
DRIVER = """
import sys
from storylm import cli
for line in sys.argv[1:]:
    cli.dispatch(line.split())
"""


def test_every_released_command_and_option_is_accepted(tmp_path, monkeypatch):
    """The list was written from the release's own parsers."""

    def parse_and_stop(real):
        return lambda parser, arguments: real(parser, arguments) and sys.exit(99)

    for name in ("parse_args", "parse_intermixed_args"):
        monkeypatch.setattr(Parser, name, parse_and_stop(getattr(Parser, name)))
    shutil.copytree(ROOT / "tests/fixtures/version1", tmp_path, dirs_exist_ok=True)
    lines = (ROOT / "tests/fixtures/released_commands.txt").read_text().splitlines()
    assert len(lines) > 150
    for line in lines:
        storylm(*line.split(), status=99)
    storylm("day3-train", "--never-released", status=2)


@pytest.mark.slow
def test_a_run_that_the_release_stopped_is_found_finished_and_reproduced():
    git = shutil.which("git")
    asked = [git, "-C", ROOT, "archive", "--format=zip", RELEASE]
    if not git or not (archive := subprocess.run(asked, capture_output=True).stdout):
        pytest.skip(f"needs git, and a clone that has commit {RELEASE}")
    zipfile.ZipFile(io.BytesIO(archive)).extractall("release")
    same = "day3-train --preset smoke --steps 12 --device cpu --threads 1"
    bf16 = " ".join(map(str, ("day3-train", *TINY, "--steps 6 --precision bf16 --threads 1")))
    lines = (
        f"day1-data --from {write_corpus()}",
        "day1-tokenizer --vocab-size 512",
        "day1-look",
        f"{same} --stop-after 5",
        f"{same} --run whole",
        f"{bf16} --run in-bf16",
        "day5-generate --run whole --seed 3 --max-tokens 30",
    )
    Path("release/driver.py").write_text(DRIVER)
    released = script("release/driver.py", *lines)
    assert "passes over" in released, "this was not the released code"
    [stopped] = run_folders()
    assert "Resuming from step 5" in storylm(*same.split())
    assert run_folders() == [stopped] and final_hash(stopped) == final_hash("whole")
    assert "matched, bit for bit" in storylm("day3-train", "--reproduce", "--run", "whole")
    storylm(*bf16.split(), "--run", "now-in-bf16")
    assert final_hash("now-in-bf16") == final_hash("in-bf16")
    stories = storylm(*lines[-1].split()).out.split("--- 1 ---")[1].split("\nNext:")[0]
    assert stories in released.out and "(edited)" not in storylm("runs")
