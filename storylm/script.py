"""What every script shares: its common options, and how it ends."""

import argparse
import codecs
import errno
import io
import math
import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NoReturn

from storylm.errors import DEFAULT_DATA, CourseError, command
from storylm.store.runs import CURRENT, RUNS, open_run
from storylm.tokens.tokenizer import check_text
from storylm.views.terminal import harmless, line

# A script's main function takes its arguments and returns the next command, if there is one.
Main = Callable[[list[str]], str | None]
DEVICES = ("auto", "cpu", "cuda", "mps")


class Parser(argparse.ArgumentParser):
    """A parser with `--data`. With `data=None`, that defaults to the run's own folder."""

    def __init__(self, name: str, about: str | None, data: Path | None = DEFAULT_DATA) -> None:
        super().__init__(prog=command(name), description=about, allow_abbrev=False)
        usual = data or "the run's own"
        self.option("--data", Path, "DIR", f"the corpus folder (default: {usual})", data)

    def option(
        self,
        name: str,
        kind: Callable[[str], object],
        value: str,
        about: str,
        default: object = None,
    ) -> None:
        self.add_argument(name, type=kind, metavar=value, help=about, default=default)

    def flag(self, name: str, about: str) -> None:
        self.add_argument(name, action="store_true", help=about)

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{harmless(message)}\nSee the options:  {self.prog} --help\n")

    def at_most_one(self, options: argparse.Namespace, *names: str) -> None:
        spelling = {a.dest: (*a.option_strings, a.dest)[0] for a in self._actions}
        given = [spelling[name] for name in names if getattr(options, name)]
        if len(given) > 1:
            self.error(f"Give {given[0]} or {given[1]}, not both.")


def whole(least: int, most: int = 2**31 - 1) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not (text.isdecimal() and least <= int(text) <= most):
            raise argparse.ArgumentTypeError(f"give a whole number from {least} to {most:,}")
        return int(text)

    return parse


def positive(text: str) -> float:
    try:
        if 0 < float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError("give a number above 0")


def modest(text: str) -> float:
    try:
        if abs(float(text)) <= 1e6:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError("give a number between -1000000 and 1000000")


def run_folder(text: str) -> Path:
    """A run's folder, its bare name, or `runs/CURRENT` for the run which that file names."""
    path = Path(text)
    if path == CURRENT:
        return open_run(None).folder
    return RUNS / path if not path.exists() and (RUNS / path / "run.json").exists() else path


def encoding_name(text: str) -> str:
    try:
        "a".encode(text)
    except (LookupError, ValueError):
        raise argparse.ArgumentTypeError("give an encoding such as utf-8 or cp1252") from None
    return codecs.lookup(text).name


def add_run_options(parser: Parser, about: str = "the run (default: the current one)") -> None:
    parser.option("--run", run_folder, "DIR", about)
    parser.add_argument(
        "--checkpoint",
        choices=("auto", "latest", "best"),
        default="auto",
        help="auto takes the latest, or the best if the run overfitted",
    )


def add_source_options(parser: Parser) -> None:
    parser.add_argument("--source", choices=("tinystories", "practice"), help="which stories")
    parser.add_argument(
        "--from",
        dest="paths",
        nargs="+",
        action="extend",
        type=Path,
        metavar="PATH",
        help="your own files or folders: .txt, .md, .jsonl, .json or .csv, gzipped or not",
    )
    parser.option("--mib", whole(1), "N", "MiB of TinyStories to fetch (default: 40; all: 2125)")
    add_reading_options(parser)


def add_reading_options(parser: Parser) -> None:
    parser.option("--field", str, "NAME", "the field or column that holds the text")
    parser.option("--encoding", encoding_name, "NAME", "the files' encoding (default: detected)")


def check_source_options(parser: Parser, options: argparse.Namespace) -> None:
    if options.paths and options.source:
        parser.error("Give --from or --source, not both.")
    if options.mib and (options.paths or options.source == "practice"):
        parser.error("--mib is for the TinyStories download only.")
    if (options.field or options.encoding) and not options.paths:
        parser.error("--field and --encoding go with --from.")


def texts(arguments: Sequence[str]) -> list[str]:
    """Sentences from the command line, where a lone - stands for the lines of standard input."""
    found = []
    for argument in arguments:
        lines = [argument]
        if argument == "-":
            lines = [text.strip("\r\n") for text in sys.stdin if text.strip()]
            if not lines:
                raise CourseError("Standard input held no sentence.\nGive one on each line.")
        found += lines
    for text in found:
        check_text(text)
    return found


class StoppedError(Exception):
    """Ctrl-C was handled, and the work is saved."""


def is_closed_pipe(error: Exception) -> bool:
    on_windows = os.name == "nt" and isinstance(error, OSError) and not error.filename
    return isinstance(error, BrokenPipeError) or (on_windows and error.args[0] == errno.EINVAL)


def explain(error: OSError) -> str:
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        return (
            "The disk is full. Everything that was already saved is intact.\n"
            "Free some space, then run the same command again."
        )
    return (
        f"Could not use {error.filename2 or error.filename or 'a file'}: {error.strerror or error}."
        "\nCheck the name and its permissions, then run the same command again."
    )


def run(main: Main, arguments: list[str] | None = None) -> NoReturn:
    """Run a script, and turn each expected failure into a few lines and an exit status."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # an old console can't show Ġ, and must not crash
            stream.reconfigure(errors="backslashreplace")
    if isinstance(
        sys.stdin, io.TextIOWrapper
    ):  # stray bytes get through, for check_text to explain
        piped = None if sys.stdin.isatty() else "utf-8-sig"
        sys.stdin.reconfigure(encoding=piped, errors="surrogateescape")
    try:
        if following := main(sys.argv[1:] if arguments is None else arguments):
            line(f"\nNext:  {following}", "bold")
        sys.stdout.flush()
    except (CourseError, OSError) as error:
        if is_closed_pipe(error):  # the reader has seen enough, as with `| head`
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            sys.exit(0)
        message = explain(error) if isinstance(error, OSError) else str(error)
        print(harmless(message), file=sys.stderr)
        sys.exit(1)
    except (KeyboardInterrupt, StoppedError) as stop:
        print(
            harmless(str(stop)) or "\nStopped. The same command starts it again.", file=sys.stderr
        )
        sys.exit(130)
    sys.exit(0)
