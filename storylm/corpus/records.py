"""Reading JSON and JSON Lines, and finding which field of some records holds the text."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, TextIO

import ijson

from storylm.corpus.documents import LONGEST_DOCUMENT, check_length
from storylm.errors import CourseError

DEEPEST_JSON = 64
USUAL_FIELDS = ("text", "story", "content", "body", "document")
BARE = ""  # the field of a record that is just a string

Cell = tuple[str, str]  # a field's name, and one value of it


def lines(file: TextIO, path: Path) -> Iterator[str]:
    while line := file.readline(LONGEST_DOCUMENT + 1):
        check_length(line, path)
        yield line


def too_deep(path: Path) -> CourseError:
    return CourseError(f"{path} is nested more than {DEEPEST_JSON} deep.\nSave a flat list.")


def strings_in(
    value: Any, path: Path, keys: tuple[str, ...] = (), depth: int = 0
) -> Iterator[Cell]:
    """Every string in a JSON value, under its keys joined with dots."""
    if depth > DEEPEST_JSON:
        raise too_deep(path)
    if isinstance(value, str):
        yield ".".join(keys), value
    elif isinstance(value, dict):
        for key, inner in value.items():
            yield from strings_in(inner, path, (*keys, key), depth + 1)
    elif isinstance(value, list):
        for inner in value:
            yield from strings_in(inner, path, keys, depth + 1)
    else:
        yield ".".join(keys), ""


def jsonl_cells(file: TextIO, path: Path) -> Iterator[Cell]:
    for number, line in enumerate(lines(file, path), 1):
        if not line.strip():
            continue
        try:
            yield from strings_in(json.loads(line, strict=False), path)
        except RecursionError:
            raise too_deep(path) from None
        except ValueError as error:
            raise CourseError(
                f"{path}, line {number:,}, is not JSON ({getattr(error, 'msg', error)}).\n"
                "Mend that line. If a record spans several lines, rename the file to .json."
            ) from None


class JsonBytes:
    """Hands a text file to ijson as UTF-8, and stops it at what it would hoard or garble."""

    ESCAPE = re.compile(r"\\(?:ud[89ab]..\\ud[c-f]..|(ud[89a-f]..)|.)", re.IGNORECASE)

    def __init__(self, file: TextIO, path: Path) -> None:
        self.file, self.path, self.unparsed = file, path, 0

    def read(self, size: int) -> bytes:
        text = self.file.read(size)
        while size and "\\" in text[-12:] and len(text) < LONGEST_DOCUMENT:  # end between escapes
            if not (more := self.file.read(12)):
                break
            text += more
        self.unparsed += len(text)
        if self.unparsed > 2 * LONGEST_DOCUMENT:
            raise CourseError(f"{self.path} holds a string too long to be one document. Split it.")
        if any(self.ESCAPE.findall(text)):
            raise half_a_character(self.path)
        return text.encode()


def half_a_character(path: Path) -> CourseError:
    return CourseError(
        f"{path} holds half a character (a lone escape from \\ud800 to \\udfff).\nRemove it."
    )


def json_cells(file: TextIO, path: Path) -> Iterator[Cell]:
    source = JsonBytes(file, path)
    keys: list[str] = []  # one for each open object or list
    try:
        for event, value in ijson.basic_parse(source, multiple_values=True, buf_size=1 << 18):
            source.unparsed = 0
            if event in ("start_map", "start_array"):
                keys.append("")
                if len(keys) > DEEPEST_JSON:
                    raise too_deep(path)
            elif event in ("end_map", "end_array"):
                keys.pop()
            elif event == "map_key":
                keys[-1] = value
            else:
                yield ".".join(filter(None, keys)), value if event == "string" else ""
    except ijson.JSONError as error:
        cause = " ".join(str(error).split()).split("(right here)")[0].strip()
        raise CourseError(f"{path} is not valid JSON ({cause}).\nMend it there.") from None


def is_prose(value: str) -> bool:
    """As against an id or an address. Chinese and Japanese prose has no spaces."""
    return " " in value.strip() or not value.isascii()


def choose_field(cells: Iterable[Cell], path: Path, asked: str | None) -> str:
    """The field that was asked for, or else the only one that can hold the text."""
    sizes: Counter[str] = Counter()
    for name, value in cells:
        sizes[name.casefold()] += len(value) if is_prose(value) else min(len(value), 1)
        if len(sizes) > 1000:
            raise CourseError(f"{path} has over 1,000 field names.\nSave it as a list of records.")
    largest = max(sizes.values(), default=0)
    if asked:
        wanted = asked.strip().casefold()
        fields = [name for name in sizes if name.endswith(f".{wanted}")]
        fields = [wanted] if wanted in sizes else fields
    elif not largest:
        return BARE  # no text at all, which the caller reports
    else:
        fields = [name for name, size in sizes.items() if size > largest / 4]
        usual = [name for name in +sizes if name.split(".")[-1] in USUAL_FIELDS]
        fields = [name for name in fields if name in usual] or fields + usual
    if len(fields) == 1:
        return fields[0]
    problem = f"has no single field named {asked}" if asked else "has several fields of text"
    names = ", ".join(name for name, _ in sizes.most_common(12))
    raise CourseError(f"{path} {problem}. It has: {names}.\nChoose one with --field NAME.")
