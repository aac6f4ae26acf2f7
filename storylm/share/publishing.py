"""Writing what the learner takes away: reports, playgrounds and exports."""

import contextlib
from collections.abc import Sequence
from pathlib import Path

import jinja2

from storylm.corpus.stories import CORPUS_NAMES
from storylm.errors import CourseError
from storylm.files import fingerprint, write_atomically, write_over
from storylm.lab.surprisal import LEVELS
from storylm.places import RUNS, text_of
from storylm.runs.folder import Run
from storylm.runs.loading import Trained
from storylm.terminal import harmless, notice

LEDGER = RUNS / ".written"  # a line for each file that was published: its fingerprint and path
SIGNED_WITHIN = 2000  # bytes from the start of a file
# What the report and the playground share.
SURPRISAL_LEVELS = [bits for bits, _ in LEVELS[:-1]]
CORPORA = CORPUS_NAMES | {"files": "text that its maker chose"}  # the reader may be a stranger
THEME = Path(__file__).with_name("theme.css")
REPORT, PLAYGROUND = "report.html", "playground.html"
LINKS = {
    REPORT: b'<a class="door" href="playground.html">Try it in the playground</a>',
    PLAYGROUND: b'If its report came with it, see <a href="report.html">how it was trained</a>.',
}
PAGE_SIGNATURE = "storylm: "  # near the start of both, and of a report from the first release
STORIES = 3  # that a page holds, ready written


def entry(path: Path) -> str:
    return f"{fingerprint(path)}  {path.resolve()}"


def publish(files: dict[Path, bytes], signature: str, folder: Path | None = None) -> None:
    """Write files that belong together, perhaps as a `folder`, and lose nothing that is there.

    A file in the ledger is replaced. A file that only has the `signature` near its start was
    written elsewhere, or edited since, so it is renamed and kept.
    """
    known = text_of(LEDGER).splitlines()
    places = {line[66:] for line in known}
    ours = any(
        str(path.resolve()) in places or is_signed(path, signature)
        for path in files
        if path.is_file()
    )
    advice = "Choose another --out, or move it away."
    if folder and not ours and (folder.is_file() or any(folder.glob("[!.]*"))):
        raise CourseError(f"{folder} exists, and storylm did not write it.\n{advice}")
    write_over(files, ours, {line[:64] for line in known}, advice)
    lines = dict.fromkeys([*known, *map(entry, files)])
    with contextlib.suppress(OSError):  # with no ledger, the next writer sets these aside
        write_atomically(LEDGER, "\n".join(lines).encode(errors="replace"))


def caution(run: Run) -> None:
    if run.record.private:
        notice(
            "A model can repeat what it was trained on. If your text is private, send the model "
            "and its stories only to people who may read that text."
        )


def is_signed(path: Path, signature: str) -> bool:
    with path.open("rb") as file:
        return signature.encode() in file.read(SIGNED_WITHIN)


def roughly(count: int) -> str:
    return f"{count / 1e6:,.1f} million" if count >= 1e6 else f"{count:,}"


def render(
    template: Path, styles: Sequence[Path], trained: Trained, title: str | None, **facts: object
) -> str:
    """Fill in a template that extends frame.html. Text stays text."""
    pages = jinja2.Environment(
        loader=jinja2.FileSystemLoader([template.parent, THEME.parent]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: harmless(value) if type(value) is str else value,
    )
    pages.filters |= {"roughly": roughly, "commas": "{:,}".format}
    run = trained.run
    return pages.get_template(template.name).render(
        facts,
        styles="\n".join(path.read_text("utf-8") for path in (THEME, *styles)),
        levels=SURPRISAL_LEVELS,
        trained=trained,
        title=title or ("A tiny language model" if run.on_own_text else "A tiny storyteller"),
        name=run.folder.resolve().name,
        corpus=CORPORA[run.record.source],
    )


def publish_page(run: Run, out: Path, page: str) -> None:
    """Once both pages are in the run's folder, each gets its link to the other.

    A page written elsewhere may be sent on its own, so it has no link.
    """
    publish({out: page.encode()}, PAGE_SIGNATURE)
    links = {run.folder / name: link for name, link in LINKS.items()}
    if all(path.is_file() for path in links):
        for path, link in links.items():
            if entry(path) in text_of(LEDGER).splitlines():  # an edited page is left as it is
                publish({path: path.read_bytes().replace(b"<!-- link -->", link)}, PAGE_SIGNATURE)
