"""An export may replace an earlier export, and nothing else."""

from pathlib import Path

from storylm.errors import CourseError

SIGNATURE = "Trained from scratch with storylm"


def check_destination(out: Path, signed: Path) -> None:
    """`signed` is the file in which an earlier export to `out` would have left the signature."""
    if signed.is_file():
        with signed.open("rb") as file:
            if SIGNATURE.encode() in file.read(2000):
                return
    is_empty_folder = signed != out and out.is_dir() and not any(out.glob("[!.]*"))
    if out.exists() and not is_empty_folder:
        raise CourseError(f"{out} exists, and is not an earlier export.\nChoose another --out.")
