"""Day 3: climb from a bigram to a GPT, adding one piece at a time.

The pieces are those of the solved my_gpt.py. storylm/lab/ladder.py joins them and trains them.
"""

from storylm.cli import Options, run_script
from storylm.corpus.frozen import check_frozen
from storylm.errors import command
from storylm.lab.ladder import PEAK_RATE, STEPS, Ladder
from storylm.terminal import heading, say
from storylm.tutor.exercises import RUNGS
from storylm.tutor.solutions import my_gpt


def main(options: Options) -> str | None:
    frozen = check_frozen(options.data)
    frozen.practice_notice()
    ladder, rows = Ladder(frozen, my_gpt, options.steps or STEPS, options.seed), []
    for rung in RUNGS:
        if rung in options.models:
            heading(rung)
            model = ladder.untrained(rung)
            ladder.train(model, options.lr or PEAK_RATE)
            rows.append(ladder.row(rung, model))
            say(f"Its validation loss is {rows[-1].loss:.2f}.")
    heading("The ladder")
    ladder.show(rows)
    return command("day3_train", data=options.data) if len(rows) == len(RUNGS) else None


if __name__ == "__main__":
    run_script("day3-ladder", main)
