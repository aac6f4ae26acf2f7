import dataclasses
import os
import re
import shutil
from pathlib import Path

import matplotlib.image
import pytest
from helpers import final_hash, process, storylm

PAGE = Path("runs/model/report.html")
TRAP = "<script>document.title='obeyed'</script><img src=x>"
BROWSER = shutil.which("chromium") or shutil.which("google-chrome")


@pytest.fixture
def page(trained):
    trained.run.save_log(
        [dataclasses.replace(r, sample=r.sample and TRAP) for r in trained.run.log()]
    )
    storylm("report")
    return PAGE.read_text("utf-8")


def test_the_page_is_complete_and_self_contained(page, trained):
    assert final_hash("runs/model") in page and trained.tokenizer.sha256 in page
    assert f"{trained.run.summary().val_bits_per_byte:.3f}" in page
    assert page.count('class="map"') == 4 and "recalling a name" in page
    assert "<script" not in page and "&lt;script&gt;" in page
    assert re.findall(r'(?:src|href)="(.{5})', page) == ["data:"] and "url(" not in page


def test_without_the_data_the_page_says_what_is_missing(trained):
    shutil.rmtree("data")
    assert "no scoreboard" in storylm("report")
    assert "needs the run's data" in PAGE.read_text("utf-8")


@pytest.mark.slow
@pytest.mark.skipif(not BROWSER, reason="Chromium is not on the PATH")
def test_a_browser_draws_the_page_and_obeys_none_of_its_text(page, tmp_path):
    quiet = "no-first-run disable-gpu disable-quic disable-sync disable-component-update"
    flags = [f"--{flag}" for flag in f"headless disable-background-networking {quiet}".split()]
    flags += [f"--user-data-dir={tmp_path / 'profile'}", "--window-size=1000,2400"]
    flags += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    document = process(BROWSER, *flags, "--dump-dom", PAGE.absolute().as_uri()).out
    assert "<title>storylm: model</title>" in document
    assert document.count("<img") == 1 and document.count("<h2>") == 7
    process(BROWSER, *flags, f"--screenshot={tmp_path / 'page.png'}", PAGE.absolute().as_uri())
    pixels = matplotlib.image.imread(tmp_path / "page.png")[..., :3] * 255
    validation_curve = (abs(pixels - (0xC2, 0x41, 0x0C)) < 12).all(axis=-1)
    assert validation_curve.sum() > 300
