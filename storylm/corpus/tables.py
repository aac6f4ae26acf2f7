"""Reading CSV files, with the habits that spreadsheets give them."""

import csv
import itertools
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

from storylm.corpus.documents import LONGEST_DOCUMENT
from storylm.corpus.records import USUAL_FIELDS, Cell, lines
from storylm.errors import CourseError

COLUMN_NAME = re.compile(r"|#|[^\W\d][\w./-]*( [\w/()#:-]+){0,2}(?<!\.)")  # or no name at all
MOST_TITLE_ROWS = 20


def filled(row: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)


def could_be_names(row: list[str]) -> bool:
    return all(COLUMN_NAME.fullmatch(cell.strip()) for cell in row)


def names_any(row: list[str], wanted: tuple[str, ...]) -> bool:
    return any(cell.strip().casefold() in wanted for cell in row)


def find_header(rows: list[list[str]], wanted: tuple[str, ...]) -> int | None:
    """The row that names the columns. Titles and blank rows may stand above it."""
    widths = Counter(filled(row) for row in rows if filled(row))
    usual = widths.most_common(1)[0][0] if widths else 1
    start = rows[:MOST_TITLE_ROWS]
    for number, row in enumerate(start):
        is_wide = filled(row) >= max(2, usual)
        if names_any(row, wanted) and (filled(row) > 1 or usual == 1):
            return number
        if is_wide and could_be_names(row):  # so a later cell that says "text" is only data
            below = start[number + 1 : number + 3]
            if not any(names_any(other, wanted) and could_be_names(other) for other in below):
                return number
    first = next((number for number, row in enumerate(start) if filled(row) >= usual), None)
    return first if first is not None and could_be_names(start[first]) else None


def find_layout(start: list[str], path: Path, field: str | None) -> tuple[str, int]:
    """The delimiter and the header's row: those under which the file makes the best table."""
    wanted = (field.strip().casefold(),) if field else USUAL_FIELDS
    layouts = []
    for delimiter in ",;\t|":
        rows = list(csv.reader(start, delimiter=delimiter, skipinitialspace=True))
        if (header := find_header(rows, wanted)) is not None:
            names = rows[header]
            fitting = sum(not filled(row[len(names) :]) for row in rows[header:]) / len(
                rows[header:]
            )
            merit = (names_any(names, wanted), filled(names), fitting, -header)
            layouts.append((merit, delimiter, header))
    if not layouts:
        raise CourseError(f"{path} has no header row.\nAdd one, with the stories under: text")
    _, delimiter, header = max(layouts, key=lambda layout: layout[0])
    return delimiter, header


def csv_cells(
    file: TextIO, path: Path, asked: str | None, chosen: str | None, notes: list[str]
) -> Iterator[Cell]:
    """Once a column is `chosen`, a row that stops short of it is a fault: its text is elsewhere."""
    csv.field_size_limit(LONGEST_DOCUMENT)
    rest = lines(file, path)
    start = list(itertools.islice(rest, 200))
    line = 1
    try:
        delimiter, header = find_layout(start, path, asked)
        text = itertools.chain(start, rest)
        rows = csv.reader(text, delimiter=delimiter, skipinitialspace=True, strict=True)
        if titles := sum(bool(filled(row)) for row in itertools.islice(rows, header)):
            notes.append(f"{titles} title row(s) above the header left out")
        header_row = next(rows)
        names = [name.strip() or f"column {n}" for n, name in enumerate(header_row, 1)]
        line = rows.line_num + 1
        for row in rows:
            stops_short = chosen in [name.casefold() for name in names[len(row) :]]
            if filled(row[len(names) :]) or (filled(row) and stops_short):
                raise csv.Error(f"{len(row)} cells under {len(names)} column names")
            if row == header_row:  # two exports, pasted together
                notes.append("a repeated header left out")
            elif filled(row):
                yield from zip(names, row, strict=False)
            line = rows.line_num + 1
    except csv.Error as error:
        raise CourseError(
            f"{path}, line {line:,}, does not fit the table ({error}).\n"
            'Put "quotes" around each text, and double the quotes inside it.'
        ) from None
