"""Day 1, step 3: look at text through your tokenizer. With no sentence: check it, and freeze it."""

import argparse
from pathlib import Path

from storylm import script
from storylm.corpus.stories import check_corpus
from storylm.errors import command
from storylm.store.frozen import FROZEN, freeze
from storylm.tokens.stage import check_tokenizer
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
    return parser.parse_intermixed_args(arguments)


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
    tokenizer, _ = check_tokenizer(data, check_corpus(data))
    sentences = script.texts(options.sentences)

    heading("Day 1: what the model will see")
    show_sentences(tokenizer, sentences or TOUR)
    if not sentences:
        check_and_freeze(data)
    return command("day2_model" if (data / FROZEN).exists() else "day1_look", data=data)


if __name__ == "__main__":
    script.run(main)
