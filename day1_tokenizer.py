"""Day 1, step 2: train a byte-level BPE tokenizer on the training stories."""

import argparse
from pathlib import Path

from storylm import script
from storylm.corpus.stories import check_corpus, read_stories
from storylm.errors import command
from storylm.locks import rewriting
from storylm.store.runs import open_run
from storylm.tokens import tokenizer as bpe
from storylm.tokens.stage import TokenizerRecord, save_tokenizer
from storylm.views.pieces import pieces
from storylm.views.terminal import heading, line, notice, progress_bar, say


def parse(arguments: list[str]) -> argparse.Namespace:
    parser = script.Parser("day1_tokenizer", __doc__)
    sizes = script.whole(bpe.SMALLEST_VOCABULARY, bpe.LARGEST_VOCABULARY)
    parser.option("--vocab-size", sizes, "N", "entries to learn (default: 4096; 257: bytes only)")
    parser.option("--min-frequency", script.whole(1), "N", "merge no rarer pair (default: 2)")
    parser.option(
        "--init-from",
        script.run_folder,
        "RUN",
        "borrow that run's tokenizer, to continue its model",
    )
    options = parser.parse_args(arguments)
    parser.at_most_one(options, "init_from", "vocab_size")
    parser.at_most_one(options, "init_from", "min_frequency")
    return options


def main(arguments: list[str]) -> str:
    options = parse(arguments)
    data: Path = options.data
    size = options.vocab_size or bpe.DEFAULT_VOCABULARY
    min_frequency = options.min_frequency or bpe.DEFAULT_MIN_FREQUENCY

    heading("Day 1: the tokenizer")
    with rewriting(data):
        corpus = check_corpus(data)
        if options.init_from:
            tokenizer = open_run(options.init_from).tokenizer()
            size = tokenizer.size
            say(f"Borrowed the tokenizer of {options.init_from}.")
        else:
            say(f"Learning merges from {corpus.train.stories:,} training stories...")
            stories = read_stories(data, "train")  # never the validation stories
            counted = progress_bar(iterable=stories, total=corpus.train.stories, unit=" stories")
            tokenizer = bpe.train_tokenizer(counted, size, min_frequency)
        borrowed = str(options.init_from) if options.init_from else None
        record = TokenizerRecord(
            tokenizer.sha256, corpus.train.sha256, size, min_frequency, borrowed
        )
        save_tokenizer(data, tokenizer, record)

    merged = range(bpe.SMALLEST_VOCABULARY, tokenizer.size)
    say(f"vocabulary: {tokenizer.size:,} (1 end marker, 256 bytes, {len(merged):,} merges)")
    if merged:
        say("first merges: " + " ".join(pieces(tokenizer, merged[:12])))
        say("last merges:  " + " ".join(pieces(tokenizer, merged[-6:])))
    if tokenizer.size < size:
        notice(
            f"The text has too few repeated pairs to fill {size:,} entries, so the vocabulary "
            f"shrank to {tokenizer.size:,}. Everything else adapts to that."
        )
    line(f"saved: {data / record.file}")
    return command("day1_look", data=data)


if __name__ == "__main__":
    script.run(main)
