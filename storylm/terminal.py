"""Printing: prose, notices, tables, tokens and plots.

All output passes through here, so control codes in a learner's text do nothing.
"""

import contextlib
import dataclasses
import itertools
import json
import os
import re
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from typing import Any

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table
from rich.text import Text
from tqdm import tqdm

from storylm.errors import CourseError
from storylm.tokens.tokenizer import Tokenizer

WIDEST = 100
NOTICES_GIVEN: set[str] = set()
NOTICES_AS_WARNINGS = ContextVar("notices as warnings", default=False)
# Control codes (but tab and newline), the marks that reverse text, and halves of characters.
UNSAFE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
COLOURS = ("cyan", "yellow", "magenta", "green")
Points = Sequence[tuple[float, float]]
ASCII_FRAME = str.maketrans("─│┌┐└┘┤┬├┴┼", "-|+++++++++")
MARKERS = "ox*#%@&=~"
Answer = Callable[[Any, Callable[[Any], None]], None]  # takes a result, and what would show it


class QuietConsole(Console):
    def on_broken_pipe(self) -> None:
        raise BrokenPipeError


def console() -> Console:
    screen = QuietConsole(markup=False, highlight=False, emoji=False)
    screen.width = max(20, min(screen.width, WIDEST)) if screen.is_terminal else 80
    return screen


def someone_can_type() -> bool:
    """A notebook runs `!command` on a terminal that has no keyboard. Its kernel sets these two."""
    in_a_cell = (os.environ.get("TERM"), os.environ.get("PAGER")) == ("xterm-color", "cat")
    return sys.stdin.isatty() and not in_a_cell


def harmless(text: str) -> str:
    return UNSAFE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def one_line(text: str) -> str:
    return harmless(text).replace("\n", "\\n").replace("\t", "\\t")


def as_text(content: object, style: str = "") -> Text:
    return content if isinstance(content, Text) else Text(harmless(str(content)), style)


def line(content: object = "", style: str = "", end: str = "\n") -> None:
    """Print without wrapping: for commands, hashes and pictures."""
    console().print(as_text(content, style), soft_wrap=True, end=end)


def say(content: object = "", style: str = "", indent: int = 0) -> None:
    """Print prose, wrapped to the terminal."""
    screen = console()
    for wrapped in as_text(content, style).wrap(screen, screen.width - indent):
        wrapped.rstrip()
        screen.print(Text(" " * indent) + wrapped, soft_wrap=True)


def heading(title: str) -> None:
    line()
    say(f"== {title} ==", "bold cyan")


def notice(message: str) -> None:
    """Tell the learner something, once in a command. A line with a command in it stays whole."""
    if NOTICES_AS_WARNINGS.get():
        warnings.warn(message, stacklevel=2)
        return
    if message in NOTICES_GIVEN:
        return
    NOTICES_GIVEN.add(message)
    with tqdm.external_write_mode(file=sys.stdout):  # a progress bar makes way
        for part in f"NOTE: {message}".split("\n"):
            (line if ":  " in part else say)(part, "bold yellow")


@contextlib.contextmanager
def notices_as_warnings() -> Iterator[None]:
    """For the Python interface, which prints nothing."""
    before = NOTICES_AS_WARNINGS.set(True)
    try:
        yield
    finally:
        NOTICES_AS_WARNINGS.reset(before)


def and_more(count: int) -> str:
    """What follows the first few names of a list, when `count` others are left out."""
    return f" and {count:,} more" if count > 0 else ""


def shortened(text: str, length: int) -> str:
    return one_line(text[:length]) + ("..." if len(text) > length else "")


def table(headers: Sequence[str], rows: Iterable[Sequence[object]], align: str = "") -> None:
    """`align` has an l or an r for each column. By default, all but the first are right-aligned."""
    grid = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for header, side in zip(headers, align or "l".ljust(len(headers), "r"), strict=True):
        grid.add_column(
            as_text(header), justify="left" if side == "l" else "right", overflow="fold"
        )
    for row in rows:
        grid.add_row(*map(as_text, row))
    screen = console()
    for segments in screen.render_lines(grid, pad=False):
        text = Text.assemble(*((part.text, part.style or "") for part in segments))
        text.rstrip()
        line(text)


def verdict(passed: bool, claim: str) -> bool:
    mark = ("ok: ", "bold green") if passed else ("FAILED: ", "bold red")
    say(Text.assemble(mark, harmless(claim)))
    return passed


def require(verdicts: Sequence[bool], fix: str) -> None:
    if not all(verdicts):
        raise CourseError(f"{verdicts.count(False)} of {len(verdicts)} checks failed.\n{fix}")


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.1f} seconds" if seconds < 10 else f"{seconds:.0f} seconds"
    return f"{seconds / 60:.1f} minutes" if seconds < 7200 else f"{seconds / 3600:.1f} hours"


def progress_bar(**options: Any) -> "tqdm[Any]":
    """A bar on stderr, which stays quiet when that is no terminal."""
    return tqdm(file=sys.stderr, disable=None, leave=False, dynamic_ncols=True, **options)


@contextlib.contextmanager
def answering(as_json: bool) -> Iterator[Answer]:
    """With JSON on standard output, whatever else is printed meanwhile goes to standard error."""
    out = sys.stdout

    def answer(result: Any, show: Callable[[Any], None]) -> None:
        if not as_json:
            show(result)
            return
        fields = json.dumps(result, default=dataclasses.asdict)
        strict = json.loads(fields, parse_constant=lambda _: None)  # JSON has no NaN or infinity
        print(json.dumps(strict, indent=2), file=out)

    with contextlib.redirect_stdout(sys.stderr if as_json else out):
        yield answer


def spell(raw: bytes) -> str:
    """A token's bytes, readably."""
    letters = raw.decode(errors="surrogateescape")  # a stray byte becomes U+DC00 plus its value
    shown = (f"<{ord(c) - 0xDC00:02X}>" if "\udc80" <= c <= "\udcff" else c for c in letters)
    return one_line("".join(shown).replace(" ", "Ġ").replace("\n", "Ċ"))


def piece(tokenizer: Tokenizer, token: int) -> str:
    return spell(tokenizer.token_bytes[token])


def pieces(tokenizer: Tokenizer, ids: Iterable[int]) -> list[str]:
    return [piece(tokenizer, token) for token in ids]


def columns(rows: Mapping[str, Sequence[object]], styles: Sequence[str] = COLOURS) -> None:
    """Labelled rows with their cells lined up, folded to the terminal's width."""
    margin, width = max(map(len, rows)) + 2, console().width
    bands: list[list[Text]] = []
    for cells, style in zip(zip(*rows.values(), strict=True), itertools.cycle(styles)):
        texts = [one_line(str(cell)) for cell in cells]
        size = max(map(cell_len, texts))
        if not bands or bands[-1][0].cell_len + 1 + size > width:
            bands.append([Text(f"  {label}".ljust(margin)) for label in rows])
        for row, text in zip(bands[-1], texts, strict=True):
            row.append(" ").append(text, style).append(" " * (size - cell_len(text)))
    for band in bands:
        for row in band:
            row.rstrip()
            line(row)
        if band is not bands[-1]:
            line()


def round_ticks(most: float) -> list[int]:
    sizes = (digit * 10**power for power in range(12) for digit in (1, 2, 5))
    gap = next(size for size in sizes if most / size <= 6)
    return list(range(0, int(most) + 1, gap))


def plot(curves: Mapping[str, Points], across: str, up: str, markers: str = MARKERS) -> None:
    import plotext  # slow to load, and most commands draw nothing

    screen, figure = console(), plotext.figure
    figure.clear()
    plotext.terminal.limit(False, False)
    figure.plot_size(min(screen.width, 80) - 2, 16)
    legend = []
    for (name, points), marker in zip(curves.items(), itertools.cycle(markers), strict=False):
        if points:
            figure.draw(figure.signal(*map(list, zip(*points, strict=True)), marker=marker))
            legend.append(f"{marker} {name}")
    if not legend:
        return
    ticks = round_ticks(max(x for points in curves.values() for x, _ in points))
    figure.ruler("x").ticks(ticks, [f"{tick:,}" for tick in ticks])
    picture = figure.build().string(colorless=True)
    say(f"{up} (up) against {across} (across):   " + "   ".join(legend))
    for row in picture.rstrip().split("\n"):
        line((row if screen.encoding.startswith("utf") else row.translate(ASCII_FRAME)).rstrip())
