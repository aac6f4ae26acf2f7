import contextlib
import shutil
from pathlib import Path

import hypothesis
import pytest
import torch
from helpers import day_one, storylm, write_corpus

hypothesis.settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(hypothesis.HealthCheck),
)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def in_an_empty_folder_offline(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    for name in ("UV_RUN_RECURSION_DEPTH", "HF_TOKEN", "FORCE_COLOR"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(autouse=True)
def keeping_the_thread_count():
    threads = torch.get_num_threads()
    yield
    torch.set_num_threads(threads)


@pytest.fixture(scope="session")
def frozen_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("frozen")
    with contextlib.chdir(folder):
        day_one("--from", write_corpus())
    return folder


@pytest.fixture(scope="session")
def trained_folder(tmp_path_factory, frozen_folder):
    folder = tmp_path_factory.mktemp("trained")
    shutil.copytree(frozen_folder, folder, dirs_exist_ok=True)
    size = ("--layers", 2, "--width", 64, "--batch", 4, "--steps", 300)
    with contextlib.chdir(folder):
        storylm("day3-train", *size, "--device", "cpu", "--run", "runs/model")
    return folder


@pytest.fixture
def frozen(frozen_folder, tmp_path):
    """The current folder has been through Day 1."""
    from storylm.store.frozen import check_frozen

    shutil.copytree(frozen_folder, tmp_path, dirs_exist_ok=True)
    return check_frozen(Path("data"))


@pytest.fixture
def trained(trained_folder, tmp_path):
    """The current folder has been through Day 3."""
    from storylm.store.checkpoints import load_trained
    from storylm.store.runs import open_run

    shutil.copytree(trained_folder, tmp_path, dirs_exist_ok=True)
    return load_trained(open_run(None))


@pytest.fixture(scope="session")
def tokenizer(frozen_folder):
    from storylm.tokens.tokenizer import Tokenizer

    return Tokenizer.load(frozen_folder / "data" / "tok512.json")
