"""Day 4: open a checkpoint, prove that resuming is exact, and score the model."""

from day3_train import train
from storylm.cli import Options, run_script
from storylm.corpus.frozen import Frozen
from storylm.corpus.stories import read_stories
from storylm.errors import command
from storylm.fast.word_counts import count_words
from storylm.lab import scoreboard
from storylm.lab.beside import show_beside
from storylm.lab.resuming import STEPS, STOP_AT, three_endings
from storylm.runs.checkpoints import OPTIMIZER, WEIGHTS
from storylm.runs.current import best_other
from storylm.runs.folder import open_run
from storylm.runs.loading import Trained, load_trained, require_todays_model
from storylm.share.export import export
from storylm.terminal import heading, line, one_line, require, say, table, verdict
from storylm.tokens.tokenizer import train_tokenizer


def show_files(trained: Trained) -> None:
    heading("1. What is in a checkpoint")
    run, checkpoint = trained.run, trained.checkpoint
    saved = checkpoint.folder(run)
    purposes = {
        saved / WEIGHTS: f"the {run.parameters:,} numbers that are the model",
        saved / OPTIMIZER: "running averages of gradients, needed to resume",
        saved.parent / "index.json": "checksums, and which step is latest and best",
        run.folder / "tokenizer.json": "what the ids mean",
        run.folder / "run.json": "the recipe, which gives every step's batch and rate",
        run.folder / "log.jsonl": "the loss curve",
    }
    rows = [
        (path.name, f"{path.stat().st_size / 1000:,.0f}", purpose)
        for path, purpose in purposes.items()
        if path.exists()
    ]
    say(f"The first two are in {saved}; the others serve the whole run.")
    table(("file", "kB", "what it is for"), rows, align="lrl")


def show_gibberish(frozen: Frozen, sentence: str) -> None:
    heading("2. Ids mean nothing without their tokenizer")
    ids = frozen.tokenizer.encode(sentence)
    other = train_tokenizer(count_words(read_stories(frozen.folder, "val")), frozen.tokenizer.size)
    say("The same ids, read by a second tokenizer that was trained on the validation stories:")
    say(f"ids:     {' '.join(map(str, ids))}", indent=2)
    say(f"yours:   {one_line(frozen.tokenizer.decode(ids))}", indent=2)
    say(f"another: {one_line(other.decode(ids))}", indent=2)


def prove_resuming(frozen: Frozen) -> None:
    heading("3. Resuming is exact")
    say(f"Three runs of {STEPS} steps, on the CPU and in a scratch folder. Their weights_sha256:")
    undisturbed, resumed, forgetful = three_endings(train, frozen)
    line(f"  {undisturbed[:16]}  never stopped")
    line(f"  {resumed[:16]}  stopped at step {STOP_AT}, continued in a new process")
    line(f"  {forgetful[:16]}  stopped at step {STOP_AT}, optimizer state forgotten")
    verdicts = [
        verdict(resumed == undisturbed, "the resumed run has identical weights"),
        verdict(forgetful != undisturbed, "the forgetful run does not"),
    ]
    require(verdicts, "If you have edited the training code, compare it with: git diff")


def show_scoreboard(trained: Trained, frozen: Frozen) -> None:
    heading("4. The scoreboard")
    scores, probe = scoreboard.assess(trained, frozen)
    scoreboard.scoreboard(scores, frozen.corpus.source.kind)
    if not probe:
        return
    say("\nGrammar and memory: how often is the right one of two endings preferred? 50% is chance.")
    table(*scoreboard.probe_table(probe))


def main(options: Options) -> str:
    run = open_run(options.run)

    heading("Day 4: saving and proving")
    trained = load_trained(run, options.checkpoint)
    trained.introduce()
    if options.export:
        export(trained, options.export, options.out)
    elif options.beside:
        other = best_other(run) if options.beside is True else open_run(options.beside)
        require_todays_model(other, run)
        show_beside(load_trained(other), trained, trained.openings())
    else:
        frozen = run.frozen_data(options.data)
        show_files(trained)
        show_gibberish(frozen, trained.sentence())
        prove_resuming(frozen)
        show_scoreboard(trained, frozen)
    return command("day5_generate", run=options.run, data=options.data)


if __name__ == "__main__":
    run_script("day4-checkpoint", main)
