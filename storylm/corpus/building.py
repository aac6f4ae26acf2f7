"""Writing one of Day 1's stages all at once, and keeping a copy of data that a run needs."""

import contextlib
import hashlib
import re
import shutil
from collections.abc import Collection, Iterator
from pathlib import Path

from storylm.errors import CourseError
from storylm.files import fingerprint, make_room, move_into_place
from storylm.places import runs_trained_on, text_of
from storylm.terminal import notice

FROZEN = "FROZEN.txt"
STAGES = ("stages/stories.json", "stages/tokenizer.json")


def frozen_files(data: Path) -> dict[str, str]:
    """The fingerprints that FROZEN.txt lists, by name. Unchecked, since it may be damaged."""
    entries = re.findall(r"(?m)^([0-9a-f]{64})  ((?:stories/)?\w+\.\w+)$", text_of(data / FROZEN))
    return {name: sha256 for sha256, name in entries}


def staged(data: Path) -> set[str]:
    """The fingerprints of the files that the first two stages wrote."""
    return set(re.findall(r'"sha256": "(\w+)"', "".join(text_of(data / name) for name in STAGES)))


def is_plain_record(text: str) -> bool:
    """Is it a stage record or FROZEN.txt, with no notes added? Then it is safe to replace."""
    ours = r"# (format version|source|for real stories|vocabulary|(train|val) \w+): .*|\w{64}  \S+"
    lines = text.splitlines()
    return '"format_version"' in text or all(re.fullmatch(ours, line) for line in lines)


def kept_folder(data: Path, fingerprints: dict[str, str]) -> Path:
    """Where the data with those token files is kept, once Day 1 has replaced it."""
    both = fingerprints.get("train.bin", "") + fingerprints.get("val.bin", "")
    return data / "kept" / hashlib.sha256(both.encode()).hexdigest()[:8]


def keep_for_runs(data: Path, scratch: Path) -> None:
    """Copy the frozen files, if a run was trained on them."""
    frozen = frozen_files(data)
    kept = kept_folder(data, frozen)
    if kept.exists() or "train.bin" not in frozen or not staged(data) <= set(frozen.values()):
        return
    runs = runs_trained_on(frozen["train.bin"])
    if not runs:
        return
    for name in (*frozen, *STAGES, FROZEN):
        (scratch / name).parent.mkdir(parents=True, exist_ok=True)
        with contextlib.suppress(FileNotFoundError):
            shutil.copyfile(data / name, scratch / name)
    kept.parent.mkdir(exist_ok=True)
    move_into_place(scratch, kept)
    who = f"{runs[0]} and {len(runs) - 1} more were" if runs[1:] else f"{runs[0]} was"
    notice(
        f"{who} trained on what {data} held until now. That data is kept in {kept}, "
        "where a run finds it by itself."
    )


@contextlib.contextmanager
def building(data: Path, last: str, inputs: Collection[Path] = ()) -> Iterator[Path]:
    """Give a scratch folder, and move its files into `data` only if all goes well.

    The file named `last` holds the others' fingerprints, so it moves last. A crash part-way
    leaves files that fail their check, and the same command then finishes the job.
    """
    scratch = data / ".building"
    shutil.rmtree(scratch, ignore_errors=True)
    scratch.mkdir()
    try:
        yield scratch
        built = {data / p.relative_to(scratch): p for p in scratch.rglob("*") if p.is_file()}
        advice = "Choose another folder with --data DIR, or move that file away."
        for path in inputs:
            if any(target.exists() and path.samefile(target) for target in built):
                raise CourseError(f"{path} is both read and written by this command.\n{advice}")
        coming = {target: fingerprint(built[target]) for target in built}
        frozen, record = set(frozen_files(data).values()), data / last
        if any(coming[target] not in frozen for target in built if target != record):
            keep_for_runs(data, scratch / "kept")
        if is_plain_record(text_of(record)):
            del coming[record]
        make_room(coming, frozen | staged(data), record.exists(), advice)
        for target in sorted(built, key=lambda target: target == record):
            target.parent.mkdir(exist_ok=True)
            move_into_place(built[target], target)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
