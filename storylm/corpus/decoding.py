"""From a file as somebody saved it to text: gzip, encodings, and files that aren't text at all."""

import codecs
import contextlib
import gzip
import io
import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, TextIO, cast

from storylm.errors import CourseError

BLOCK = 1 << 20
MOST_EXPANSION = 200  # prose shrinks about fourfold under gzip
ALWAYS_ALLOWED = 64 << 20
BYTE_ORDER_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8-sig",
}
NOT_TEXT = {
    b"%PDF-": "a PDF",
    b"PK\x03\x04": "a zip archive, or a Word, Excel or EPUB file",
    b"\xd0\xcf\x11\xe0": "an old Word or Excel file",
    b"{\\rtf": "a rich-text file",
    b"\x89PNG": "a picture",
    b"\xff\xd8\xff": "a picture",
}
CONTROL = re.compile("[\x00-\x08\x0e-\x19\x1c-\x1f]")
# What another old encoding looks like when misread as Windows-1252: symbols that Western prose
# hardly uses, long runs of accents, or punctuation and accented capitals in the middle of a word.
NOT_WESTERN = re.compile(
    "[ƒ†‡ˆ‰˜¤¦¨¬¯¸¹]|[À-ÿ]{4}|[a-z][À-ÞŠŽŸŒ]|[a-z][‚„¡¿£¥§©®±²³¶¼½¾][a-z]|[ÂÃ][\x80-¿]|â€"
)


def open_bytes(path: Path) -> IO[bytes]:
    with path.open("rb") as file:
        zipped = file.read(2) == b"\x1f\x8b"
    return cast(IO[bytes], gzip.open(path)) if zipped else path.open("rb")


def byte_blocks(path: Path) -> Iterator[bytes]:
    limit = max(ALWAYS_ALLOWED, MOST_EXPANSION * path.stat().st_size)
    try:
        with open_bytes(path) as file:
            while block := file.read(BLOCK):
                if file.tell() > limit:
                    raise CourseError(
                        f"{path} unpacks to over {MOST_EXPANSION} times its size, which prose "
                        "never does.\nIf it really is text, unpack it first."
                    )
                yield block
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise CourseError(f"{path} is a damaged gzip file ({error}).\nGet a new copy.") from None


def first_fault(path: Path, encoding: str, guessing: bool = False) -> int | None:
    """The first line that the encoding can't explain, if there is one."""
    decoder = codecs.getincrementaldecoder(encoding)()
    line = 1
    try:
        for block in byte_blocks(path):
            text = decoder.decode(block)
            if guessing and (odd := NOT_WESTERN.search(text)):
                return line + text.count("\n", 0, odd.start())
            line += text.count("\n")
        decoder.decode(b"", final=True)
    except UnicodeDecodeError as error:
        return line + error.object.count(b"\n", 0, error.start)
    except UnicodeError:  # UTF-16 was asked for, and there is no byte-order mark
        return line
    return None


def likely_encoding(start: bytes) -> str:
    for mark, encoding in BYTE_ORDER_MARKS.items():
        if start.startswith(mark):
            return encoding
    even, odd = start[0::2].count(0), start[1::2].count(0)
    if max(even, odd) > len(start) / 4 and min(even, odd) < len(start) / 50:
        return "utf-16-le" if odd > even else "utf-16-be"  # every other byte of Latin text is zero
    return "utf-8"


def speaks_for_itself(path: Path, start: bytes) -> bool:
    """In a mixed folder, --encoding must not garble the files that are plainly Unicode."""
    if start.startswith(tuple(BYTE_ORDER_MARKS)):
        return True
    return b"\0" not in start and b"\x1b" not in start and first_fault(path, "utf-8") is None


def find_encoding(path: Path, asked: str | None) -> str:
    """Choose an encoding and prove it on the whole file, so that nothing is garbled later."""
    start = next(byte_blocks(path), b"")[:8192]
    encoding = likely_encoding(start)
    if asked and not speaks_for_itself(path, start):
        encoding = asked
    sample = start.decode(encoding, errors="replace")
    kind = next((kind for magic, kind in NOT_TEXT.items() if start.startswith(magic)), None)
    if kind or len(CONTROL.findall(sample)) > max(2, len(sample) / 25):
        raise CourseError(
            f"{path} is {kind or 'a binary file'}, not plain text.\n"
            "Open it in the program that made it, and save or export it as UTF-8 text."
        )
    line = first_fault(path, encoding)
    if line is None:
        return encoding
    if not asked and encoding == "utf-8" and first_fault(path, "cp1252", guessing=True) is None:
        return "cp1252"
    raise CourseError(
        f"{path} is not valid {encoding} at line {line:,}.\n"
        "Name its encoding (--encoding cp1252, cp1250, cp1251, mac-roman, shift-jis ...),\n"
        "or save it again as UTF-8."
    )


@contextlib.contextmanager
def open_text(path: Path, encoding: str) -> Iterator[TextIO]:
    """The file's text, with no byte-order mark and every kind of line ending turned to LF."""
    with io.TextIOWrapper(open_bytes(path), encoding=encoding, newline=None) as file:
        if file.read(1) != "\ufeff":
            file.seek(0)
        yield file
