"""Day 1, step 3: look at text through your tokenizer. With no sentence: check it, and freeze it."""

import argparse
from pathlib import Path

from storylm import script
from storylm.corpus.reading import Reader
from storylm.corpus.stories import check_corpus
from storylm.errors import command
from storylm.store.frozen import FROZEN, freeze
from storylm.tokens.stage import check_tokenizer
from storylm.views import tokenizer_lab as lab
from storylm.views.pieces import show_sentences
from storylm.views.scores import practice_notice
from storylm.views.terminal import heading, line, say, verdict

TOUR = (
    "Once upon a time, there was a little dog.",
    "She ate spaghetti unbelievably fast.",
    "Café 🐉",
)


def parse(arguments: list[str]) -> argparse.Namespace:
    parser = script.Parser("day1_look", __doc__)
    parser.add_argument("sentences", nargs="*", metavar="SENTENCE", help="- reads standard input")
    parser.option("--trace", str, "WORD", "watch a word being merged, step by step")
    parser.add_argument(
        "--compare",
        nargs="*",
        metavar="NAME",
        help="hub names or tokenizer.json files (default: GPT-2, BERT, T5); put sentences first",
    )
    parser.option("--file", Path, "PATH", "compare on a whole file instead of sentences")
    script.add_reading_options(parser)
    parser.flag("--quirks", "see the odd things that tokenizers do")
    parser.flag("--sweep", "try other vocabulary sizes")
    options = parser.parse_intermixed_args(arguments)
    parser.at_most_one(options, "sentences", "file")
    if options.trace is not None and not options.trace.strip():
        parser.error("--trace needs a word.")
    if any(" " in name and not Path(name).exists() for name in options.compare or ()):
        parser.error("Put sentences before --compare, and tokenizers after it.")
    return options


def check_and_freeze(data: Path) -> None:
    heading("The round trip, and the counts")
    facts = freeze(data).facts
    stories, train, val = (int(facts[n]) for n in ("val stories", "train tokens", "val tokens"))
    verdict(True, f"all {stories:,} validation stories come back exactly from their ids")
    say(f"tokens: train {train:,}, val {val:,}")
    per_word = val / int(facts["val words"])
    say(f"tokens per word: {per_word:.2f} on validation, counting the end markers")
    line(f"frozen: {data / FROZEN}")
    practice_notice(facts["source"], data)


def main(arguments: list[str]) -> str:
    options = parse(arguments)
    data: Path = options.data
    tokenizer, record = check_tokenizer(data, check_corpus(data))
    sentences = script.texts(options.sentences)
    comparing = options.compare is not None or options.file

    if options.trace:
        lab.show_trace(data, tokenizer, *script.texts([f" {options.trace}"]))
    if comparing:
        reader = Reader(options.field, options.encoding)
        texts = reader.documents([options.file]) if options.file else sentences or TOUR[1:]
        lab.show_comparison(data, tokenizer, options.compare or (), texts, bool(options.file))
    if options.quirks:
        lab.show_quirks(data, tokenizer)
    if options.sweep:
        lab.show_sweep(data, record.min_frequency)
    touring = not (sentences or options.trace or comparing or options.quirks or options.sweep)
    if touring or (sentences and not comparing):
        heading("Day 1: what the model will see")
        show_sentences(tokenizer, sentences or TOUR)
    if touring:
        check_and_freeze(data)
    return command("day2_model" if (data / FROZEN).exists() else "day1_look", data=data)


if __name__ == "__main__":
    script.run(main)
