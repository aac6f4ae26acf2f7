"""Day 5: write stories with your model, from five fixed openings or your own prompts."""

import argparse
import dataclasses

from storylm import script
from storylm.errors import command
from storylm.sampling.settings import OPENINGS, Sampler
from storylm.store.runs import open_run
from storylm.views.scores import introduce
from storylm.views.terminal import heading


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
    options = parser.parse_intermixed_args(arguments)
    try:
        return options, Sampler(*(getattr(options, f.name) for f in dataclasses.fields(Sampler)))
    except ValueError as error:
        parser.error(f"--{error}")


def main(arguments: list[str]) -> str:
    options, sampler = parse(arguments)
    run = open_run(options.run)
    prompts = script.texts(options.prompts)

    from storylm.device import choose_device
    from storylm.sampling.writing import write_stories
    from storylm.store.checkpoints import load_trained
    from storylm.views.stories import stream_stories

    heading("Day 5: writing")
    trained = load_trained(run, options.checkpoint)
    trained.model.to(choose_device(options.device))
    introduce(trained)
    stream_stories(write_stories(trained.model, trained.tokenizer, prompts or OPENINGS, sampler))
    which = ("--run", options.run) if options.run else ()
    return command("day5_generate", "Once there was a dragon", "--seed", sampler.seed + 1, *which)


if __name__ == "__main__":
    script.run(main)
