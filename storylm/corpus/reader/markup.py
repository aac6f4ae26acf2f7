"""Reading the text out of formats that wrap it in tags, times or headers."""

import contextlib
import email.policy
import html
import itertools
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from html.parser import HTMLParser

from storylm.corpus.documents import BLANK_LINE, MARKER, cut_at
from storylm.corpus.reader.decoding import File

Text = Iterable[str]
LOOKED_AT = 64_000  # characters of each text, to see what it is
INLINE = "a abbr b big cite code em font i img mark q small span strong sub sup time u wbr".split()
BREAKS = {"br": "\n", "li": "\n", "tr": "\n", "td": " ", "th": " "}  # any other ends a paragraph
TAG = rf"</?({'|'.join(INLINE)}|p|div|h\d|li|[ou]l|blockquote)( [^<>]*)?>"
TELLING_TAG = "<br ?/?>|</(p|a|div|span|li|i|b|em|strong)>"
FRONT = r"\A(---|\+\+\+) *\n(?:[a-z_]+|Title|Date) ?[:=](?s:.*?)\n\1 *\n"
CUE = r"[\d:]+[,.]\d{3} +--> .*\n"
NO_CUE = rf"\s*(WEBVTT|NOTE|STYLE|REGION)\b(?!(?s:.*){CUE})"
TIME = r"\d\d?[:.][\d:.]+(\s?[AaPp][.\s]*[Mm]\.?)?"
STAMP = rf"^\u200e?\[?\d+[-/.]\d+[-/.]\d+(,?\s+|T){TIME}\]?(\s[-–])?\s"
GUTENBERG = r"\*\*\* ?{} OF TH(?:E|IS) PROJECT GUTENBERG.*"
ENVELOPE = r"^From \S+ .* \d\d:\d\d.*\d{4} *\n(?=[\w-]+:)"


class Page(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.parts: list[str] = []
        self.inside: Counter[str] = Counter()  # how many of each tag are open

    def handle_starttag(self, tag: str, attrs: object) -> None:
        self.inside[tag] += 1
        self.parts.append(BREAKS.get(tag, "" if tag in INLINE else "\n\n"))

    def handle_endtag(self, tag: str) -> None:
        self.inside[tag] = max(0, self.inside[tag] - 1)
        self.parts.append("" if tag in INLINE or tag in BREAKS else "\n\n")

    def handle_data(self, data: str) -> None:
        if not any(map(self.inside.get, ("script", "style", "nav", "svg", "template"))):
            self.parts.append(data if self.inside["pre"] else re.sub(r"[ \t\n]+", " ", data))


def web_page(text: Text) -> Iterator[str]:
    page = Page()
    for block in itertools.chain(text, ["<p>"]):  # the parser holds text back until the next tag
        page.feed(re.sub(r"<!\[CDATA\[|\]\]>", "", block))
        found, page.parts = "".join(page.parts), []
        yield re.sub(r"\n{3,}", "\n\n", re.sub(r" *\n(?: (?! ))?", "\n", found))


def tagged_text(text: Text) -> Iterator[str]:
    for block in text:
        block = re.sub(r"<br ?/?>\n?|</li>\s*", "\n", re.sub(r"</(p|div|h\d)>\s*", "\n\n", block))
        yield html.unescape(re.sub(TAG, "", block))


def subtitles(text: Text) -> Iterator[str]:
    cues = (f"{cue}\n" for cue in cut_at(BLANK_LINE, text))
    spoken = (re.split(CUE, cue)[-1] for cue in cues if not re.match(NO_CUE, cue))
    lines = (line for cue in spoken for line in re.sub(r"<.*?>|\{\\.*?\}", "", cue).split("\n"))
    for line, _ in itertools.groupby(filter(None, map(str.strip, lines))):  # captions that roll
        yield html.unescape(line) + "\n"


def chat(text: Text) -> Iterator[str]:
    nobody_wrote = rf"(?m){STAMP}([^:\n]+: (<[\w ]+>|\u200e.*)|.* end-to-end encrypted\..*)$\n?"
    return (re.sub(f"(?m){STAMP}", "", re.sub(nobody_wrote, "", block)) for block in text)


def articles(text: Text) -> Iterator[str]:
    return (html.unescape(re.sub(r"(?m)^</?doc\b.*> *$", MARKER, block)) for block in text)


def letters(text: Text) -> Iterator[str]:
    for source in cut_at(re.compile(f"(?m){ENVELOPE}"), text):
        letter = email.message_from_string(source, policy=email.policy.default)
        if part := letter.get_body(("plain", "html")):
            body = str(part.get_payload())
            with contextlib.suppress(LookupError):  # ASCII may be base64, or say "Caf=C3=A9"
                body = part.get_content().replace("\r\n", "\n") if body.isascii() else body
            is_html = part.get_content_subtype() == "html"
            yield "".join(web_page([body])) if is_html else body.replace("\n>From ", "\nFrom ")
        yield MARKER


def book(text: Text) -> Iterator[str]:
    start, end, marker = GUTENBERG.format("START"), GUTENBERG.format("END"), re.escape(MARKER)
    for part in cut_at(re.compile(f"(?={end}|{marker})|(?<={marker})"), text):
        if len(inside := re.split(start, part)) > 1 or not re.match(end, part):
            yield "".join(inside[1:] or inside)


# Each format's name, how a text in it starts, and what reads it.
FORMATS: dict[str, tuple[str, Callable[[Text], Text]]] = {
    "HTML or XML": (r"(?is)\s*(<!--.*?-->\s*)?<(\?xml|!doctype|html|head|body)\b", web_page),
    "wiki articles": (r"\s*<doc id=", articles),
    "mail": (rf"{ENVELOPE}|([\w-]+:.*\n|[ \t].*\n)+?(?i:Message-ID|MIME-Version):", letters),
    "a note with front matter": (FRONT, lambda text: (re.sub(FRONT, "", b) for b in text)),
    "subtitles": (rf"\s*(WEBVTT|(\d+ *\n)?{CUE})", subtitles),
    "a chat": (rf"(?m)((.*\n){{0,20}}?{STAMP}[^:\n]{{1,40}}: .*\n){{3}}", chat),
    # Text that has backticks or braces is about code, and means its tags.
    "tags": (rf"(?s)(?=[^<]*+.*?({TELLING_TAG}))(?!.*(`|[{{}}]\n))", tagged_text),
    "a Project Gutenberg book": ("[^*]*+(?s:.*?)" + GUTENBERG.format("START"), book),
}


def unwrapped(text: Text, file: File) -> Text:
    text = iter(text)
    first = next(text)
    start, text = first[:LOOKED_AT], itertools.chain([first], text)
    for name, (sign, read) in FORMATS.items():
        if not file.raw and re.match(sign, start):
            file.notes[f"the text out of {name} (see --raw)"] += 1
            start, text = "".join(read([start])), read(text)
    return text
