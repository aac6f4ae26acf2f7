"""The `storylm` command: the whole week, the tutor, and each script by name."""

import difflib
import runpy
import sys
from pathlib import Path

from storylm import script
from storylm.errors import command
from storylm.files import course_file
from storylm.recipes import PRESETS
from storylm.store.runs import make_current, open_run
from storylm.tutor import commands as tutor
from storylm.views.runs import show_runs
from storylm.views.terminal import harmless, heading, line, notice, table

SCRIPTS = {
    "setup-check": "check that this machine can run the course",
    "day1-data": "get the stories and split them",
    "day1-tokenizer": "train the tokenizer",
    "day1-look": "see text as tokens; freeze the data",
    "day2-model": "build the GPT and check it; look inside a trained one",
    "day3-train": "train it",
    "day4-checkpoint": "prove resuming, score the model, export it",
    "day5-generate": "write and score stories",
}


def load_script(name: str) -> script.Main:
    path = course_file(name.replace("-", "_") + ".py")
    found: script.Main = runpy.run_path(str(path))["main"]
    return found


def week(arguments: list[str]) -> str | None:
    """Run every script in order, from the set-up check to stories."""
    parser = script.Parser("week", week.__doc__)
    script.add_source_options(parser)
    parser.option("--vocab-size", script.whole(257, 65_536), "N", "as in day1-tokenizer")
    parser.add_argument("--preset", choices=PRESETS, help="default: gpu on CUDA, else quick")
    parser.option("--minutes", script.positive, "N", "train for about that long")
    parser.option(
        "--init-from", script.run_folder, "RUN", "continue that run's model on the new text"
    )
    parser.add_argument("--device", choices=script.DEVICES, default="auto")
    options = parser.parse_args(arguments)
    script.check_source_options(parser, options)
    parser.at_most_one(options, "preset", "minutes")
    for other in ("vocab_size", "minutes"):
        parser.at_most_one(options, "init_from", other)
    if options.init_from:
        source = open_run(options.init_from)
        if options.paths and options.data.resolve() == Path(source.record.data).resolve():
            names = (f"data-mine{number or ''}" for number in (0, *range(2, 10_000)))
            unused = next(name for name in names if not Path(name).exists())
            parser.error(
                f"{options.data} holds the text that {source.folder} was trained on. "
                f"Use --data {unused}, or --init-from an earlier run."
            )

    def day(name: str, *passed_on: str, more: tuple[object, ...] = ()) -> str | None:
        given = {option: getattr(options, option) for option in ("data", *passed_on)}
        words = [f"--{key.replace('_', '-')}={value}" for key, value in given.items() if value]
        return load_script(name)([*words, *map(str, more)])

    day("setup-check", "device")
    paths = tuple(f"--from={path}" for path in options.paths or ())
    day("day1-data", "source", "mib", "field", "encoding", more=paths)
    day("day1-tokenizer", "vocab_size", "init_from")
    day("day1-look")
    day("day2-model", "preset")
    day("day3-train", "preset", "minutes", "init_from", "device")
    day("day4-checkpoint")
    day("day5-generate", more=("--copied",))
    return report([f"--data={options.data}"])


def runs(arguments: list[str]) -> None:
    """List all runs, with their curves overlaid."""
    parser = script.Parser("runs", runs.__doc__)
    parser.option("--use", script.run_folder, "DIR", "make that run the current one")
    options = parser.parse_args(arguments)
    if options.use:
        make_current(open_run(options.use).folder)
    show_runs()


def report(arguments: list[str]) -> str:
    """Write one HTML page about a run."""
    parser = script.Parser("report", report.__doc__, data=None)
    script.add_run_options(parser)
    parser.option("--out", Path, "PATH", "default: report.html in the run's folder")
    options = parser.parse_args(arguments)
    if options.out and options.out.suffix.lower() not in (".html", ".htm"):
        parser.error("--out needs a name that ends in .html.")
    run = open_run(options.run)

    from storylm.store.checkpoints import load_trained  # these load torch
    from storylm.views.report import write_report

    heading("The report")
    out = options.out or run.folder / "report.html"
    if missing := write_report(load_trained(run, options.checkpoint), options.data, out):
        notice(f"The page has no scoreboard. {missing}")
    line(f"Open it in a browser:  {out}")
    return command(
        "day5_generate", "--interactive", *(("--run", options.run) if options.run else ())
    )


COMMANDS: dict[str, script.Main] = {
    main.__name__: main for main in (week, *tutor.COMMANDS, runs, report)
}


def dispatch(arguments: list[str]) -> str | None:
    name, *rest = arguments or ["status"]
    if name in COMMANDS:
        return COMMANDS[name](rest)
    if (as_script := name.removesuffix(".py").replace("_", "-")) in SCRIPTS:
        return load_script(as_script)(rest)
    if name not in ("-h", "--help", "help"):
        close = difflib.get_close_matches(name, [*COMMANDS, *SCRIPTS], n=1)
        fix = f"Did you mean:  {command(close[0])}" if close else f"See:  {command('--help')}"
        print(harmless(f"There is no command {name}.\n{fix}"), file=sys.stderr)
        sys.exit(2)
    line("usage: storylm COMMAND [OPTIONS]    (each command has its own --help)\n")
    about = {name: (main.__doc__ or "").rstrip(".") for name, main in COMMANDS.items()}
    rows = [(name, text[0].lower() + text[1:]) for name, text in (about | SCRIPTS).items()]
    table(("command", "what it does"), rows, align="ll")
    return None


def main() -> None:
    script.run(dispatch)
