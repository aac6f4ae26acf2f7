"""Reading a learner's own files and folders as a stream of documents."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from storylm.corpus.reader import folders, layout, records
from storylm.corpus.reader.decoding import COLUMNS, File
from storylm.corpus.reader.fields import SPEAKERS, USUAL_FIELDS, Survey, cells, joined, speaker_of
from storylm.errors import CourseError
from storylm.terminal import and_more, notice, say

MANY_FILES = 10  # among so many, a short JSON object is one record
SHORTEST_PROSE = 40  # characters a row: a table with less, among other files, is their index
LEFT_OUT = "without text there left out"


@dataclass
class Reader:
    """Yields the documents of some files, and keeps an account of how it read them."""

    field: str | Sequence[str] | None = None
    encoding: str | None = None
    split: str | None = None
    split_at: str | None = None
    raw: bool = False

    def __post_init__(self) -> None:
        asked = [self.field] if isinstance(self.field, str) else self.field or ()
        self.asked = [name.strip().casefold() for name in asked if name]
        self.files: list[Path] = []  # read so far
        self.accounts: dict[str, list[Path]] = defaultdict(list)  # how -> the files read that way
        self.counts: dict[str, Counter[str]] = defaultdict(Counter)  # how -> what they came to
        self.doubts: dict[str, str] = {}  # a guessed encoding -> the notice about it

    def account(self) -> Iterator[str]:
        for how, paths in self.accounts.items():
            found = "".join(f"; {n:,} {what}" for what, n in (+self.counts[how]).items())
            line = f"{paths[0].name}{and_more(len(paths) - 1)}: {how}{found}"
            yield line.replace("; 1 documents", "; 1 document")

    def skipped(self, path: Path, why: object) -> None:
        cause = str(why).split("\n")[0].replace(str(path), "it").rstrip(".")
        self.accounts[f"skipped ({cause})"].append(path)

    def documents(self, paths: Sequence[Path], skip: Sequence[Path] = ()) -> Iterator[str]:
        """Read files as named, and folders in alphabetical order without the `skip` folders."""
        groups = [self.files_at(path, skip) for path in paths]
        self.count = sum(map(len, groups))  # of files to read
        for path, files in zip(paths, groups, strict=True):
            survey = Survey(path)
            fields, why_not = self.choose(survey, files)
            largest = (+survey.sizes).most_common()
            others = [n for n, _ in largest if n not in fields and n.split(".")[-1] not in SPEAKERS]
            for file in files:
                if file.kind in folders.TEXT:
                    found = layout.cut_file(file, self.split, self.split_at, self.count == 1)
                    yield from self.counted(file, found, "it has no text")
                else:
                    yield from self.counted(file, self.read_records(file, fields, others), why_not)
        if not self.files:
            raise CourseError(
                f"{paths[0]}{and_more(len(paths) - 1)}: empty, or no text to read.\n"
                + "".join(f"  {line}\n" for line in self.account())
                + "Give text files, JSON, CSV or Parquet, or a folder of them."
            )

    def files_at(self, path: Path, skip: Sequence[Path]) -> list[File]:
        if not path.exists():
            raise CourseError(f"{path} does not exist.\nCheck the name.")
        if any(path.resolve() == other.resolve() for other in skip):
            raise CourseError(
                f"{path} is where the course writes its own files.\n"
                "Name the files in it that are yours, or keep your text in another folder."
            )
        if path.is_dir():
            return list(folders.text_files(path, self.encoding, self.raw, skip, self.skipped))
        if not path.is_file():
            raise CourseError(f"{path} is a pipe or a device.\nSave the text to a file first.")
        return [folders.examined(path, self.encoding, self.raw)]

    def records_in(self, file: File, chosen: Sequence[str] = ()) -> Iterator[Any]:
        if file.encoding in COLUMNS:
            return records.column_records(file)
        if file.kind in (".csv", ".tsv"):
            asked = [name for name in self.asked if not name.isdecimal()]
            return records.csv_records(file, asked or USUAL_FIELDS, chosen)
        names = {*USUAL_FIELDS, *(name.split(".")[-1] for name in self.asked)}
        one_of_many = self.count >= MANY_FILES and file.path.stat().st_size <= layout.LONGEST_UNCUT
        return records.json_records(file, names, single=one_of_many or self.split == "file")

    def choose(self, survey: Survey, files: list[File]) -> tuple[list[str], object]:
        """The fields to read in all of a folder's tables, and why one may give no text."""
        for file in [file for file in files if file.kind not in folders.TEXT]:
            try:
                survey.add(self.records_in(file), file.path)
            except CourseError as error:  # what only accompanies the text must not stop the reading
                if self.asked or not file.incidental:
                    raise
                self.skipped(file.path, error)
                files.remove(file)
        beside_text = {file.kind in folders.TEXT for file in files if not file.incidental} == {True}
        try:
            fields = survey.choose(self.asked)
        except CourseError as error:
            if self.asked or not beside_text:
                raise
            return [], str(error).replace(str(survey.path), "it")
        is_prose = any(survey.sizes[n] > SHORTEST_PROSE * survey.filled[n] for n in fields)
        if beside_text and not (is_prose or self.asked):
            return [], "it looks like an index"
        return fields, f"it has no {' or '.join(map(repr, fields)) or 'text'}"

    def read_records(self, file: File, fields: list[str], others: list[str]) -> Iterator[str]:
        file.notes["field " + " + ".join(map(repr, fields))] += 1
        if others:
            file.notes["not " + ", ".join(map(repr, others[:4])) + and_more(len(others) - 4)] += 1
        for record in self.records_in(file, fields):
            found = [cell for cell in cells(record) if cell.field in fields]
            is_a_line = isinstance(record, dict) and len(fields) == 1 and fields[0] not in SPEAKERS
            speaker = speaker_of(record) if is_a_line and not self.asked else ""
            if speaker or any(cell.speaker for cell in found):
                file.notes["with speakers"] += 1
            text = joined(found, fields, speaker)
            if not text:
                file.notes[LEFT_OUT] += 1
            yield from layout.cut_record(text, file, self.split, self.split_at)

    def counted(self, file: File, found: Iterator[str], why_not: object) -> Iterator[str]:
        count, encoding = 0, file.encoding
        is_a_guess = not (self.encoding or encoding.startswith("utf-") or encoding in COLUMNS)
        for document in found:
            count += 1
            if is_a_guess and encoding not in self.doubts and not document.isascii():
                word = re.findall(r"\w{0,20}[^\x00-\x7f]\S{0,20}", document)[0]
                self.doubts[encoding] = (
                    f'{file.path.name}: {encoding} is a guess. If "{word}" looks wrong, '
                    "give the right --encoding."
                )
            yield document
        if not count:
            return self.skipped(file.path, why_not)
        counts = {what: file.notes.pop(what, 0) for what in (LEFT_OUT, layout.MENDED)}
        how = ", ".join([encoding, *file.notes])
        self.files.append(file.path)
        self.accounts[how].append(file.path)
        self.counts[how].update({"documents": count} | counts)


def reading_options(source: object) -> dict[str, Any]:
    """A `Reader`'s settings, taken from anything that has them, such as a recorded source."""
    return {name: getattr(source, name) for name in Reader.__dataclass_fields__}


def show_account(reader: Reader) -> None:
    if reader.files:  # otherwise the refusal gives the account
        for account in reader.account():
            say(account)
        for doubt in reader.doubts.values():
            notice(doubt)
