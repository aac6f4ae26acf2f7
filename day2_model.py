"""Day 2: build the GPT, and check that it is what we say it is."""

import argparse
import math
from typing import TYPE_CHECKING

from storylm import script
from storylm.errors import command
from storylm.recipes import PRESETS, Recipe, preset
from storylm.sampling.settings import LOOKED_AT
from storylm.store.frozen import Frozen, check_frozen
from storylm.store.runs import open_run
from storylm.tokens.tokenizer import END, Tokenizer
from storylm.views.pieces import columns, pieces
from storylm.views.scores import introduce, practice_notice
from storylm.views.terminal import heading, require, say, table, verdict

if TYPE_CHECKING:  # torch takes seconds to load, so each step imports what it needs
    from torch import Tensor

    from storylm.model.gpt import GPT


def parse(arguments: list[str]) -> argparse.Namespace:
    parser = script.Parser("day2_model", __doc__)
    parser.add_argument("sentence", nargs="?", default=LOOKED_AT, metavar="SENTENCE")
    parser.add_argument("--preset", choices=PRESETS, default="quick", help="the size to build")
    script.add_run_options(parser, "look inside that trained run; runs/CURRENT is the current one")
    parser.add_argument(
        "--query", nargs=2, type=script.modest, metavar=("X", "Y"), help="for the toy"
    )
    parser.option("--temperature", script.positive, "T", "for the toy")
    options = parser.parse_args(arguments)
    parser.at_most_one(options, "run", "query")
    parser.at_most_one(options, "run", "temperature")
    if not options.sentence:
        parser.error("The sentence is empty.")
    return options


def show_targets(tokenizer: Tokenizer, inputs: "Tensor", targets: "Tensor") -> bool:
    heading("1. The task: at every position, guess the next token")
    rows = {"input": inputs[0, :10].tolist(), "target": targets[0, :10].tolist()}
    columns({name: pieces(tokenizer, ids) for name, ids in rows.items()})
    shifted = inputs[:, 1:].equal(targets[:, :-1])
    return verdict(shifted, f"in a real batch, all {targets.numel():,} targets are one token ahead")


def show_parameters(model: "GPT") -> bool:
    from storylm.analysis.checks import parameter_table

    heading("2. The parameters: the numbers that training will change")
    rows = parameter_table(model)
    total = sum(weights.numel() for weights in model.parameters())
    table(
        ("weights", "shape", "numbers", "share"),
        [(name, size, f"{count:,}", f"{count / total:.1%}") for name, size, count in rows],
        align="llrr",
    )
    expected = model.shape.parameters
    return verdict(total == expected, f"{total:,} in all; the sizes on paper give {expected:,}")


def show_shapes(model: "GPT", inputs: "Tensor") -> bool:
    from storylm.analysis.checks import trace_shapes

    heading("3. One forward pass")
    shapes = trace_shapes(model, inputs)
    table(("stage", "shape"), shapes.items(), align="ll")
    wanted = (*inputs.shape, model.shape.vocab_size)
    return verdict(list(shapes.values())[-1] == wanted, "every position scores every token")


def show_starting_loss(model: "GPT", inputs: "Tensor", targets: "Tensor") -> bool:
    from storylm.analysis.checks import starting_loss

    heading("4. An untrained model knows nothing")
    loss, blind = starting_loss(model, inputs, targets), math.log(model.shape.vocab_size)
    claim = (
        f"its loss is {loss:.3f}; blind guessing costs ln {model.shape.vocab_size} = {blind:.3f}"
    )
    return verdict(abs(loss - blind) < 0.05, claim)


def show_attention(model: "GPT", ids: "Tensor") -> bool:
    from storylm.analysis.checks import TOLERANCE, attention_gap

    heading("5. Attention by hand")
    gap = attention_gap(model, ids[None])
    return verdict(gap < TOLERANCE, f"by hand and by the fused kernel, it differs by {gap:.0e}")


def show_no_peeking(model: "GPT", tokenizer: Tokenizer, ids: "Tensor") -> bool:
    from storylm.analysis.checks import TOLERANCE, ripples

    heading("6. No peeking")
    changed = len(ids) // 2
    moved, names = ripples(model, ids, changed), pieces(tokenizer, ids.tolist())
    say(f"With random weights, swap {names[changed]} for another. How far does each guess move?")
    columns({"token": names, "moved": [f"{distance:.2f}" for distance in moved]})
    holds = max(moved[:changed]) < TOLERANCE < min(moved[changed : changed + 2])
    return verdict(holds, "no earlier prediction moved, and later ones did")


def build_and_check(frozen: Frozen, recipe: Recipe, sentence: str) -> None:
    import torch

    from storylm.model.gpt import GPT
    from storylm.training.batches import windows_at
    from storylm.training.planning import check_enough_tokens

    check_enough_tokens(recipe, frozen)
    tokenizer = frozen.tokenizer
    model = GPT(recipe.shape(tokenizer.size))
    inputs, targets = (
        torch.tensor(ids[:4]) for ids in windows_at(frozen.tokens("train"), recipe, 0)
    )
    ids = torch.tensor([END, *tokenizer.encode(sentence)][: recipe.context])

    heading(f"Day 2: a GPT of {recipe.layers} x {recipe.width} (layers x width)")
    practice_notice(frozen.corpus.source.kind, frozen.folder)
    verdicts = [
        show_targets(tokenizer, inputs, targets),
        show_parameters(model),
        show_shapes(model, inputs),
        show_starting_loss(model, inputs, targets),
        show_attention(model, ids),
        show_no_peeking(model, tokenizer, ids),
    ]
    require(verdicts, "If you have edited storylm/model/gpt.py, compare it with: git diff")


def main(arguments: list[str]) -> str:
    options = parse(arguments)
    [sentence, *_] = script.texts([options.sentence])

    from storylm.store.checkpoints import load_trained
    from storylm.views.inside import show_inside, show_toy

    if options.run:
        trained = load_trained(open_run(options.run), options.checkpoint)
        heading("Day 2: inside a trained model")
        introduce(trained)
        show_inside(trained, sentence)
        return command("day5_generate", "--score", sentence, "--run", options.run)
    toy_alone = options.query or options.temperature
    if not toy_alone:
        build_and_check(check_frozen(options.data), preset(options.preset), sentence)
    show_toy(options.query or [2.0, 0.0], options.temperature or 1.0)
    return command("day2_model" if toy_alone else "day3_train", data=options.data)


if __name__ == "__main__":
    script.run(main)
