"""The options of the commands that train: Day 3, Day 6 and `experiment`."""

import argparse
import re
import sys
import time
from dataclasses import fields, replace
from pathlib import Path

from storylm.cli.parser import Options, Parser, positive, script_function, whole
from storylm.edits import code_name, todays_edits
from storylm.errors import without
from storylm.places import named_run
from storylm.runs.plan import RecipeOptions, RunOptions
from storylm.terminal import answering
from storylm.training.recipe import PRESETS, WITHOUT
from storylm.tutor.exercises import RUNGS

SHAPE = ("minutes", "width", "layers", "heads", "context")  # a trained model has its own


def day3_ladder(arguments: list[str]) -> Options:
    """Day 3: climb from a bigram to a GPT, adding one piece at a time."""
    parser = Parser("day3_ladder", day3_ladder.__doc__)
    parser.add_argument("--only", dest="models", nargs="+", choices=RUNGS, default=RUNGS)
    parser.option("--steps", whole(1), "N", "for each model (default: 600)")
    parser.option("--lr", positive, "X", "the peak learning rate (default: 0.02)")
    parser.option("--seed", whole(0), "N", "for the starting weights and the batches", default=0)
    return parser.parse_args(arguments)


def add_recipe_options(parser: Parser) -> None:
    parser.add_argument("--preset", choices=PRESETS, help="default: what suits this machine")
    parser.option("--minutes", positive, "N", "measure this machine, and fill that time")
    parser.option("--steps", whole(1), "N", "the length of the run")
    parser.option("--seed", whole(0), "N", "for the starting weights and the batches (default: 0)")
    parser.option("--lr", positive, "X", "experiment: the peak learning rate")
    parser.option("--width", whole(1), "N", "experiment: numbers per token, a multiple of 32")
    parser.option("--heads", whole(1), "N", "experiment: attention heads (default: one per 32)")
    parser.option("--context", whole(8, 4096), "N", "experiment: tokens in a window (256)")
    parser.option("--layers", whole(1, 1000), "N", "experiment: how many blocks")
    parser.option("--batch", whole(1), "N", "experiment: windows of text in each step")
    parser.add_argument("--without", choices=WITHOUT, action="append", help="switch a trick off")
    parser.flag("--plain", "no tricks: random weights, AdamW, the full softmax, no simple finish")
    parser.option("--init-from", named_run, "RUN", "continue that run's model on this data")


def check_recipe_options(parser: Parser, options: Options) -> None:
    for size in ("preset", "steps"):
        parser.at_most_one(options, "minutes", size)
    for size in SHAPE:
        parser.at_most_one(options, "init_from", size)


def recipe_options(options: Options) -> RecipeOptions:
    given = {field.name: vars(options).get(field.name) for field in fields(RecipeOptions)}
    tricks = WITHOUT if vars(options).get("plain") else given["without"]
    return replace(RecipeOptions(**given), without=tuple(tricks) if tricks else None)


def run_options(options: Options, name: str, arguments: list[str]) -> RunOptions:
    again = (name, *without(arguments, "--fresh", "--stop-after"))
    # A script that Python runs has spent some seconds on its imports by now.
    is_script = Path(sys.argv[0]).stem == name
    started = time.monotonic() - (time.process_time() if is_script else 0)
    names = {field.name for field in fields(RunOptions)} & vars(options).keys()
    given = {name: getattr(options, name) for name in names}
    return RunOptions(again, started, folder=vars(options).get("run"), **given)


def add_folder_options(parser: Parser) -> None:
    parser.option("--run", named_run, "DIR", "the run's folder (default: named after the recipe)")
    parser.option("--stop-after", whole(1), "N", "save and stop after N more steps")
    parser.flag("--fresh", "start again; the earlier run is renamed, not deleted")
    parser.flag("--reproduce", "train a finished run again, and compare the weights")


def add_execution_options(parser: Parser) -> None:
    parser.add_device()
    parser.add_argument("--precision", choices=("auto", "bf16", "fp32"), default="auto")
    parser.option("--threads", whole(1, 1024), "N", "CPU threads (default: one for each core)")
    parser.option("--micro-batch", whole(1), "N", "windows in memory at once")
    parser.flag("--compile", "use torch.compile, which takes a while to start")


def day3_train(arguments: list[str]) -> Options:
    """Day 3: train the GPT. Ctrl-C saves, and the same command carries on."""
    parser = Parser("day3_train", day3_train.__doc__, data=None)
    add_recipe_options(parser)
    about = "train the current run, or --init-from's, N steps more"
    parser.option("--extend", whole(1), "N", about)
    add_folder_options(parser)
    parser.flag("--overfit", "memorise one batch, and save nothing")
    parser.option("--eval-every", whole(1), "N", "steps between evaluations and checkpoints")
    add_execution_options(parser)
    options = parser.parse_args(arguments)
    parser.at_most_one(options, "reproduce", "overfit", "fresh")
    for start in ("minutes", "init_from"):
        parser.at_most_one(options, start, "overfit")
    for size in ("preset", "steps", "batch", "overfit", *SHAPE):
        parser.at_most_one(options, "extend", size)
    check_recipe_options(parser, options)
    options.asked = recipe_options(options)
    options.how = run_options(options, "day3_train", arguments)
    options.check = "overfit" if options.overfit else "reproduce" if options.reproduce else None
    return options


def day6_instruct(arguments: list[str]) -> Options:
    """Day 6, a bonus: tune a copy of your model to follow a request."""
    parser = Parser("day6_instruct", day6_instruct.__doc__, data=None)
    parser.option("--init-from", named_run, "RUN", "the model to tune (default: the current run)")
    parser.flag("--naive", "the lesson's first try: real words only, and all tokens count alike")
    parser.option("--steps", whole(1), "N", "the length of the run")
    parser.option("--seed", whole(0), "N", "for the examples (default: 0)")
    about = "of each kind, for the scoreboard; 0 skips it (default: %(default)s)"
    parser.option("--requests", whole(0, 100_000), "N", about, default=200)
    add_folder_options(parser)
    add_execution_options(parser)
    options = parser.parse_args(arguments)
    parser.at_most_one(options, "reproduce", "fresh")
    options.asked = recipe_options(options)
    options.how = run_options(options, "day6_instruct", arguments)
    return options


SWITCHES = (*WITHOUT, "plain")
VALUED = "lr size layers width heads context batch steps minutes preset seed init-from".split()


def variation(text: str) -> tuple[str, list[str]]:
    name, _, listed = text.partition("=")
    name, values = name.strip().replace("_", "-"), [value.strip() for value in listed.split(",")]
    if name not in (*VALUED, *SWITCHES):
        raise argparse.ArgumentTypeError(
            f"give NAME=A,B with one of {', '.join(VALUED)}; "
            f"or NAME=on,off with one of {', '.join(SWITCHES)}"
        )
    if name in SWITCHES:
        values = values if listed else ["on", "off"]
        if not set(values) <= {"on", "off"}:
            raise argparse.ArgumentTypeError(f"give {name}=on,off")
    if len(values) < 2 or not all(values):
        raise argparse.ArgumentTypeError("give two values or more, as in lr=0.02,0.04")
    if name == "size" and not all(re.fullmatch(r"\d+x\d+", value) for value in values):
        raise argparse.ArgumentTypeError("give layers x width, as in size=1x192,4x96")
    return name, values


def option_words(name: str, value: str) -> list[str]:
    """What Day 3's command would be given for that setting."""
    if name == "plain":
        return ["--plain"] if value == "on" else []
    if name in WITHOUT:
        return [f"--without={name}"] if value == "off" else []
    if name == "size":
        layers, width = value.split("x")
        return [f"--layers={layers}", f"--width={width}"]
    return [f"--{name}={value}"]


def varied(parser: Parser, options: Options, arguments: list[str]) -> dict[str, RecipeOptions]:
    (name, values), *others = options.vary
    if others:
        parser.error("Give --vary once: with two changes, you can't tell which one helped.")
    parts = ("layers", "width") if name == "size" else (name.replace("-", "_"),)
    is_fixed = any(vars(options).get(part) is not None for part in parts)
    if name in SWITCHES:
        is_fixed = options.plain or name in (options.without or [])
    if is_fixed:
        parser.error(f"Another option fixes {name}, so --vary can't change it. Leave that one out.")
    settings: dict[str, RecipeOptions] = {}
    for number, value in enumerate(values):
        repeats = values[:number].count(value)
        setting = parser.parse_args([*arguments, *option_words(name, value)])
        check_recipe_options(parser, setting)
        label = f"{name}={value} ({repeats + 1})" if repeats else f"{name}={value}"
        settings[label] = recipe_options(setting)
    return settings


def experiment(arguments: list[str]) -> None:
    """Did a change help? Train each setting with several seeds, and compare them."""
    parser = Parser("experiment", experiment.__doc__)
    about = "such as lr=0.02,0.04 or size=1x192,4x96 or muon=on,off (default: compare your edits)"
    parser.option("--vary", variation, "NAME=A,B", about, action="append")
    parser.option("--seeds", whole(1, 1000), "N", "runs of each setting (default: 3)", default=3)
    parser.flag("--json", "print the result as JSON, and nothing else")
    add_recipe_options(parser)
    add_execution_options(parser)
    options = parser.parse_args(arguments)
    check_recipe_options(parser, options)
    settings = {code_name(todays_edits()): recipe_options(options)}
    if options.vary:
        settings = varied(parser, options, arguments)

    from storylm.lab.experiment import run_experiment, show_comparison  # loads torch

    loop = script_function("day3-train", "train")
    how = run_options(options, "experiment", arguments)
    with answering(options.json) as answer:
        answer(run_experiment(loop, settings, options.seeds, how), show_comparison)
