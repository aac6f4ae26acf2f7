"""Reading a learner's own files and folders as a stream of documents."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from storylm.corpus import records, tables
from storylm.corpus.decoding import find_encoding, open_text
from storylm.corpus.documents import LONGEST_UNCUT_FILE, MARKER, between_markers, blocks, pages
from storylm.errors import CourseError

TEXT_KINDS = (".txt", ".md", ".text", ".markdown")
RECORD_KINDS = (".jsonl", ".ndjson", ".json", ".csv", ".tsv")


def kind_of(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


class Reader:
    """Yields the documents of some files, and keeps an account of how it read them."""

    def __init__(self, field: str | None = None, encoding: str | None = None) -> None:
        self.field, self.encoding = field, encoding
        self.files: list[Path] = []  # read so far
        self.accounts: dict[str, list[Path]] = {}  # how -> the files read that way
        self.counts: Counter[str] = Counter()  # how -> documents

    def account(self) -> list[str]:
        lines = []
        for how, paths in self.accounts.items():
            others = f" and {len(paths) - 1:,} more" if len(paths) > 1 else ""
            found = f"; {self.counts[how]:,} documents" if self.counts[how] else ""
            lines.append(f"{paths[0].name}{others}: {how}{found}")
        return lines

    def documents(self, paths: Sequence[Path], skip: Sequence[Path] = ()) -> Iterator[str]:
        """Read files as named, and folders in alphabetical order without the `skip` folders."""
        for path in paths:
            if not path.exists():
                raise CourseError(f"{path} does not exist.\nCheck the name.")
            if not (path.is_dir() or path.is_file()):
                raise CourseError(f"{path} is a pipe or a device.\nSave the text to a file first.")
            if any(path.resolve() == other.resolve() for other in skip):
                raise CourseError(
                    f"{path} is where the course writes its own files.\n"
                    "Name the files in it that are yours, or keep your text in another folder."
                )
            before = self.counts.total()
            for file in self.files_in(path, skip) if path.is_dir() else [path]:
                yield from self.read(file)
            if self.counts.total() == before:
                raise CourseError(
                    f"{path} is empty: it holds no text to read.\n"
                    "Give .txt, .md, .jsonl, .json or .csv files, or a folder of them."
                )

    def files_in(self, folder: Path, skip: Sequence[Path]) -> Iterator[Path]:
        for path in sorted(folder.iterdir(), key=lambda path: (path.name.casefold(), path.name)):
            if path.name.startswith("."):
                why = "hidden"
            elif any(path.resolve() == other.resolve() for other in skip):
                why = "the course's own output"
            elif path.is_dir() and not path.is_symlink():
                yield from self.files_in(path, skip)
                continue
            elif path.is_file() and kind_of(path) in TEXT_KINDS + RECORD_KINDS:
                yield path
                continue
            else:
                why = "not a .txt, .md, .jsonl, .json or .csv file"
            self.accounts.setdefault(f"skipped ({why})", []).append(path)

    def read(self, path: Path) -> Iterator[str]:
        self.files.append(path)
        encoding = find_encoding(path, self.encoding)
        notes = [encoding]
        if encoding == "cp1252" and not self.encoding:
            with open_text(path, encoding) as file:
                accents = (re.search(r"\w{0,20}[^\x00-\x7f]\w{0,20}", b) for b in blocks(file))
                example = next(filter(None, accents))[0]
            notes = [f"guessed cp1252 (if {example!r} looks wrong, set --encoding)"]
        read = self.read_records if kind_of(path) in RECORD_KINDS else self.read_text
        count = 0
        for document in read(path, encoding, notes):
            count += 1
            yield document
        how = ", ".join(dict.fromkeys(notes)) if count else "no text"
        self.accounts.setdefault(how, []).append(path)
        self.counts[how] += count

    def read_text(self, path: Path, encoding: str, notes: list[str]) -> Iterator[str]:
        length, marked, overlap = 0, False, ""
        with open_text(path, encoding) as file:
            for block in blocks(file):
                if marked := MARKER in overlap + block:
                    break
                length, overlap = length + len(block), block[-len(MARKER) :]
        with open_text(path, encoding) as file:
            if marked or length <= LONGEST_UNCUT_FILE:
                notes.append(f"split at {MARKER}" if marked else "one document a file")
                yield from between_markers(blocks(file), path)
            else:
                notes.append("one long text, cut at paragraph breaks")
                yield from pages(blocks(file))

    def cells(
        self, path: Path, encoding: str, chosen: str | None, notes: list[str]
    ) -> Iterator[records.Cell]:
        with open_text(path, encoding) as file:
            if not any(block.strip() for block in blocks(file)):
                return
        with open_text(path, encoding) as file:
            if kind_of(path) == ".json":
                yield from records.json_cells(file, path)
            elif kind_of(path) in (".csv", ".tsv"):
                yield from tables.csv_cells(file, path, self.field, chosen, notes)
            else:
                yield from records.jsonl_cells(file, path)

    def read_records(self, path: Path, encoding: str, notes: list[str]) -> Iterator[str]:
        field = records.choose_field(self.cells(path, encoding, None, []), path, self.field)
        notes.append(f"field {field!r}" if field else "a list of texts")
        empty, others = 0, set()
        for name, value in self.cells(path, encoding, field, notes):
            if name.casefold() != field:
                others.add(name.casefold())
                continue
            if re.search("[\ud800-\udfff]", value):
                raise records.half_a_character(path)
            empty += not value.strip()
            yield from between_markers([re.sub("\r\n?", "\n", value)], path)
        if others:
            notes.append("not " + " or ".join(map(repr, sorted(others)[:8])))
        if empty:
            notes.append(f"{empty:,} without text left out")
