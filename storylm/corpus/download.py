"""Fetching the start of TinyStories (Eldan and Li, 2023; CDLA-Sharing-1.0) from the hub."""

import hashlib
import os
import re
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import requests

from storylm.errors import CourseError
from storylm.files import fingerprint, move_into_place

MIB = 1 << 20
DEFAULT_MIB = 40
REVISION = "f54c09fd23315a6f9c86f9dc80f725de7d8f9c64"
FILE = f"datasets/roneneldan/TinyStories/resolve/{REVISION}/TinyStoriesV2-GPT4-train.txt"
ATTEMPTS = 5  # in a row that bring no new byte
FIRST_PAUSE = 0.5  # seconds; it doubles after each failure


@dataclass(frozen=True)
class Pins:
    """What the download must be.

    The slice's three hashes are those published by sourceblender's "Build a Tiny Language Model".
    """

    whole_size: int = 2_227_753_162
    whole: str = "6418d412de72888f52b5142c761ac21a582f7d1166f0bfbdb5f03ccfdec90443"
    slice_size: int = DEFAULT_MIB * MIB
    slice: str = "ee1f1386743430ef2f1fcddcd29dc004b3716517dd1cfc72d95b3fa9287c9919"
    train: str = "c28be7b24679db8ecf4b8d3913963a96a1a8dd932edf4fb9e2cf8e84b17f4863"
    val: str = "30d1a849bb745ea455413ab82c7d876f486f52bad69589d45d68143f9cd5cbb3"


PINS = Pins()


class UnreachableError(CourseError):
    """The hub is out of reach or refuses. Unlike wrong bytes, this allows the practice stories."""


class TryAgainError(Exception):
    def __init__(self, reason: str, pause: float = 0) -> None:
        super().__init__(reason)
        self.pause = pause


def is_offline() -> bool:
    return os.environ.get("HF_HUB_OFFLINE", "").lower() not in ("", "0", "false", "no", "off")


def slice_size(mib: int) -> int:
    return min(mib * MIB, PINS.whole_size)


def is_pinned_slice(path: Path) -> bool:
    right_size = path.is_file() and path.stat().st_size == PINS.slice_size
    return right_size and fingerprint(path) == PINS.slice


def matches_pins(path: Path) -> bool:
    """Check what is known: the whole file, or the pinned slice at the start of a longer one."""
    size = path.stat().st_size
    if size == PINS.whole_size:
        return fingerprint(path) == PINS.whole
    with path.open("rb") as file:
        start = file.read(PINS.slice_size)
    return size < PINS.slice_size or hashlib.sha256(start).hexdigest() == PINS.slice


def check_status(response: requests.Response) -> None:
    status = response.status_code
    if status in (408, 429) or status >= 500:
        limit = re.search(r"\bt=(\d+)", response.headers.get("RateLimit", ""))
        pause = limit[1] if limit else response.headers.get("Retry-After", "")
        raise TryAgainError(f"it answered {status}", int(pause) if pause.isdecimal() else 0)
    if status not in (200, 206):
        raise UnreachableError(f"The hub refused the download (HTTP {status}).")
    if response.headers.get("Content-Type", "").startswith("text/html"):
        raise UnreachableError("A web page came instead of the stories. Is there a Wi-Fi login?")


def first_byte(response: requests.Response, size: int) -> int:
    """Where in the file the response starts. A 200 means that the server ignored our range."""
    headers = response.headers
    start, total = 0, "" if "Content-Encoding" in headers else headers.get("Content-Length", "")
    if response.status_code == 206:
        served = re.fullmatch(r"bytes (\d+)-\d+/(\d+|\*)", headers.get("Content-Range", ""))
        if not served:
            raise TryAgainError("it did not say which bytes it sent")
        start, total = int(served[1]), served[2]
    if total.isdecimal() and int(total) < size:
        raise CourseError(
            f"The server's file has {int(total):,} bytes, so it is not TinyStories.\n"
            "Check HF_ENDPOINT, or give a copy of the stories with --from FILE."
        )
    return start


def fetch_rest(url: str, part: Path, size: int, on_progress: Callable[[int], None]) -> None:
    """One request, for the bytes that `part` still lacks."""
    have = part.stat().st_size
    headers = {"Range": f"bytes={have}-{size - 1}", "Accept-Encoding": "identity"}
    if token := os.environ.get("HF_TOKEN", "").strip():
        headers["Authorization"] = f"Bearer {token}"  # requests drops it when the host changes
    with requests.get(url, headers=headers, stream=True, timeout=(4, 8)) as response:
        check_status(response)
        position = first_byte(response, size)
        if position > have:
            raise TryAgainError("it sent the wrong bytes")
        with part.open("ab") as file:
            for block in response.iter_content(1 << 16):
                have += file.write(block[have - position : size - position])
                position += len(block)
                on_progress(have)
                if have == size:
                    return
    raise TryAgainError("the connection closed early")


def fetch(part: Path, size: int, on_progress: Callable[[int], None], patience: float) -> None:
    """Keep asking until `part` is complete, or `patience` seconds pass with nothing new."""
    if is_offline():
        raise UnreachableError("HF_HUB_OFFLINE is set, so nothing is downloaded.")
    hub = (os.environ.get("HF_ENDPOINT") or "https://huggingface.co").rstrip("/")
    part.parent.mkdir(parents=True, exist_ok=True)
    part.touch()
    failures, deadline = 0, time.monotonic() + patience
    while (had := part.stat().st_size) < size:
        try:
            fetch_rest(f"{hub}/{FILE}", part, size, on_progress)  # redirects expire: ask afresh
        except requests.exceptions.SSLError:
            raise UnreachableError(
                f"The certificate of {hub} could not be verified.\n"
                "Behind a school or company proxy, set REQUESTS_CA_BUNDLE to its certificate file."
                "\nOr get the stories another way and give them with --from FILE."
            ) from None
        except (TryAgainError, requests.RequestException) as error:
            if part.stat().st_size > had:
                failures, deadline = 0, time.monotonic() + patience
            reason, asked = type(error).__name__, 0.0
            if isinstance(error, TryAgainError):
                reason, asked = str(error), error.pause
            pause = max(asked, FIRST_PAUSE * 2**failures)
            failures += 1
            if failures == ATTEMPTS or time.monotonic() + pause > deadline:
                raise UnreachableError(f"Could not download from {hub} ({reason}).") from None
            time.sleep(pause)


def download(folder: Path, mib: int, on_progress: Callable[[int], None], patience: float) -> Path:
    """Return the verified first `mib` MiB, with no request if they are already in `folder`."""
    size = slice_size(mib)
    path = folder / f"tinystories-{size}.txt"
    part = path.with_suffix(".txt.part")
    if not path.exists() and (not part.exists() or part.stat().st_size < size):
        fetch(part, size, on_progress, patience)
    candidate = path if path.exists() else part
    if candidate.stat().st_size != size or not matches_pins(candidate):
        candidate.unlink()
        raise CourseError(
            f"{candidate} failed its checksum, so it was removed.\n"
            "Run the same command to download it again. If that fails too, check HF_ENDPOINT."
        )
    if candidate == part:
        move_into_place(part, path)
    return path
