"""Day 5: write stories with your model, from five fixed openings or your own prompts."""

import argparse
import dataclasses
import functools
from collections.abc import Sequence

from storylm import script
from storylm.corpus.stories import story_file
from storylm.errors import CourseError, command
from storylm.sampling.settings import OPENINGS, Sampler
from storylm.store.runs import open_run
from storylm.views.scores import introduce
from storylm.views.terminal import heading, notice

MOST_PROMPTS = 500  # each needs its own cache


def parse(arguments: list[str]) -> tuple[argparse.Namespace, Sampler]:
    parser, usual = script.Parser("day5_generate", __doc__, data=None), Sampler()
    parser.add_argument("prompts", nargs="*", metavar="PROMPT", help="- reads standard input")
    script.add_run_options(parser)
    parser.option(
        "--temperature", float, "X", "0 is greedy (default: %(default)s)", usual.temperature
    )
    parser.option("--top-k", int, "N", "0 keeps every token (default: %(default)s)", usual.top_k)
    parser.option("--top-p", float, "X", "1 keeps every token (default: %(default)s)", usual.top_p)
    parser.option("--seed", int, "N", "another seed, another story", usual.seed)
    parser.option("--max-tokens", int, "N", "per story (default: %(default)s)", usual.max_tokens)
    parser.add_argument("--device", choices=script.DEVICES, default="cpu", help="default: cpu")
    parser.flag("--score", "score the sentences instead of continuing them")
    parser.flag("--odds", "show the next token's chances, before and after the knobs")
    parser.flag("--interactive", "load once, then take prompt after prompt")
    parser.flag("--copied", "find each story's longest passage in the training text")
    options = parser.parse_intermixed_args(arguments)
    parser.at_most_one(options, "score", "odds", "interactive")
    parser.at_most_one(options, "score", "odds", "copied")
    parser.at_most_one(options, "prompts", "interactive")
    if options.score and not options.prompts:
        parser.error('--score needs sentences, as in: --score "She smiled." "Smiled she."')
    try:
        return options, Sampler(*(getattr(options, f.name) for f in dataclasses.fields(Sampler)))
    except ValueError as error:
        parser.error(f"--{error}")


def main(arguments: list[str]) -> str:
    options, sampler = parse(arguments)
    run = open_run(options.run)
    prompts = script.texts(options.prompts)
    if len(prompts) > MOST_PROMPTS:
        raise CourseError(
            f"That is {len(prompts):,} prompts.\nGive {MOST_PROMPTS} at most at a time."
        )
    corpus = story_file(run.frozen_data(options.data).folder, "train") if options.copied else None

    from storylm.device import choose_device
    from storylm.sampling.writing import write_stories
    from storylm.store.checkpoints import load_trained
    from storylm.views.prompt_loop import prompt_loop
    from storylm.views.stories import stream_stories
    from storylm.views.surprise import show_copied, show_odds, show_scores

    heading("Day 5: writing")
    trained = load_trained(run, options.checkpoint)
    trained.model.to(choose_device(options.device))
    introduce(trained)

    def write(prompts: Sequence[str], sampler: Sampler) -> None:
        if any(prompt.endswith(" ") for prompt in prompts):
            notice("A prompt ends in a space. Words bring their own, so it may go on oddly.")
        growing = write_stories(trained.model, trained.tokenizer, prompts, sampler)
        stream_stories(growing, functools.partial(show_copied, corpus=corpus) if corpus else None)

    if options.score:
        show_scores(trained, prompts)
    elif options.odds:
        for prompt in prompts or [f"{OPENINGS[0]}, there was a"]:
            show_odds(trained, prompt, sampler)
    elif options.interactive:
        prompt_loop(trained, sampler, write)
    else:
        write(prompts or OPENINGS, sampler)
    return command("report", *(("--run", options.run) if options.run else ()))


if __name__ == "__main__":
    script.run(main)
