"""Day 6, a bonus: tune a copy of your model to follow a request.

The loop is Day 3's. What is new is in the batches (storylm/instruct/examples.py): a request before
each story, role tokens around it, and a multiplier for each token's part in the loss.
"""

import dataclasses
import random

from day3_train import train
from storylm.cli import Options, run_script
from storylm.files import validated
from storylm.instruct.answering import answer, require_tuned
from storylm.instruct.ask import ask_command, stream_answer
from storylm.instruct.asked import read_request
from storylm.instruct.examples import NAIVE, Tuning, encode_example, make_example
from storylm.instruct.lexicon import Lexicon
from storylm.instruct.scoreboard import show_example, show_following, show_multipliers
from storylm.instruct.stage import TUNING
from storylm.instruct.tuning import lexicon_of, plan_tuning, upgraded
from storylm.instruct.wordings import EXAMPLES
from storylm.lab.verify import reproduce
from storylm.runs.folder import open_run
from storylm.runs.loading import Trained, load_trained
from storylm.runs.session import Session
from storylm.terminal import duration, heading, line, say
from storylm.tokens.tokenizer import ROLES

SHOWN = 3
SHOWN_TOKENS = 80


def show_examples(lexicon: Lexicon, tuning: Tuning) -> None:
    heading("1. Examples, made from the training stories")
    generator = random.Random(1)
    examples = [make_example(lexicon, NAIVE, generator) for _ in range(SHOWN)]
    for example in examples:
        show_example(example)
    if tuning != NAIVE:
        say("\nMost then get new names and words, which can only be copied from the request:")
        disguised = dataclasses.replace(NAIVE, new_names=1.0, new_words=1.0)
        show_example(make_example(lexicon, disguised, generator))

    heading("2. Role tokens, and what counts in the loss")
    tokenizer = lexicon.tokenizer
    for role in ROLES:
        token, typed = tokenizer.pieces.index(role), tokenizer.encode(role)
        say(f"{role} is the new id {token}. Typed by a user, it is {len(typed)} ordinary tokens.")
    say("The embedding and the output layer each get a row for both. The first example again:")
    show_multipliers(tokenizer, *encode_example(examples[0], tokenizer, tuning))


def show_answers(models: dict[str, Trained]) -> None:
    heading("4. The same requests, before and after")
    for request in EXAMPLES[:2]:
        line(f"\n> {request}", "bold")
        for when, trained in models.items():
            line(f"\n{when}:", "dim")
            briefly = trained.run.sampler(max_tokens=SHOWN_TOKENS)
            asked = read_request(request, trained.tokenizer)
            stream_answer(answer(trained, [request], briefly), asked)


def main(options: Options) -> str:
    session = Session.begin(train, options.execution, stage=TUNING)
    plan = plan_tuning(session, options.recipe)
    frozen, lexicon = plan.inputs.frozen, lexicon_of(plan.inputs.frozen)
    if options.reproduce:
        run = require_tuned(open_run(plan.folder))
        reproduce(session, run, frozen.folder)
        return ask_command(run)

    heading("Day 6: following a request")
    frozen.practice_notice()
    show_examples(lexicon, validated(Tuning, upgraded(plan.stage.settings)))
    heading("3. Tuning")
    say("Validation is on plain stories, so it shows what is being forgotten.")
    run = session.train(plan)  # with Day 3's loop
    if not (summary := run.summary()):
        return session.resume_command(run)
    say(f"Tuned on {summary.tokens:,} tokens in {duration(summary.train_seconds)}.")
    line(f"weights_sha256 {summary.weights_sha256}")

    after = load_trained(run)
    models = {"before": after.at_start(), "after": after}
    show_answers(models)
    if options.requests:
        heading("5. The scoreboard")
        show_following(models, lexicon, frozen, options.requests)
    return ask_command(run)


if __name__ == "__main__":
    run_script("day6-instruct", main)
