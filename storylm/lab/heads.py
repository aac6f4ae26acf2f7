"""What the attention heads look at, and what is lost when one is switched off."""

import math
from dataclasses import dataclass
from unittest import mock

import numpy as np
import torch
from rich.cells import set_cell_size
from rich.text import Text
from torch import Tensor
from torch.nn import functional

from storylm.model import gpt
from storylm.model.gpt import GPT
from storylm.terminal import and_more, heading, line, piece, pieces, say, table
from storylm.tokens.tokenizer import END, Tokenizer, Tokens

Head = tuple[int, int]  # its layer, and its place there, both from 0
Call = tuple[Tensor, Tensor, Tensor, Tensor]  # queries, keys, values, and what came out

TOKENS = 2048  # enough to tell heads apart, in a second or so
COMMON = 1 / 200  # a token more frequent than this, such as "the", is no mention of anything
LEAST_SHARE, LEAST_LEAD = 0.1, 4  # a habit takes this much attention, and this many times chance
LABEL = 14  # columns
MOST_NAMED = 3
WORDS_SHOWN = 12  # tokens before an example


@torch.no_grad()
def watch(model: GPT, ids: Tensor, without: Head | None = None) -> tuple[Tensor, list[Call]]:
    """The logits, and each layer's call of attention. One head's output can be set to zero."""
    calls, real = list[Call](), gpt.attend

    def attend(queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor | None) -> Tensor:
        attended = real(queries, keys, values, mask)
        if without and len(calls) == without[0]:
            attended[:, without[1]] = 0
        calls.append((queries, keys, values, attended))
        return attended

    with mock.patch.object(gpt, "attend", attend):
        return model(ids), calls


def maps_of(model: GPT, ids: Tensor) -> Tensor:
    """(layers, rows, heads, time, time): how much each position attends to each earlier one."""
    _, calls = watch(model, ids)
    return torch.stack([gpt.attention_weights(queries, keys) for queries, keys, _, _ in calls])


@dataclass(frozen=True)
class Habit:
    """How much of each head's attention goes to one kind of place."""

    shares: Tensor  # (layers, heads)
    chance: float  # the share that attending evenly would give

    @property
    def heads(self) -> list[Head]:
        """Those that clearly have the habit, the strongest first."""
        strong = self.shares >= max(LEAST_SHARE, LEAST_LEAD * self.chance)
        found = [(layer, head) for layer, head in strong.nonzero().tolist()]
        return sorted(found, key=lambda head: -float(self.shares[head]))


class HeadSurvey:
    """The start of a text, and what the model's heads do as they read it."""

    def __init__(self, model: GPT, tokens: Tokens) -> None:
        time = min(model.config.context, TOKENS, len(tokens) - 1)
        count = min(TOKENS, len(tokens) - 1) // time * time
        ids = torch.from_numpy(tokens[: count + 1].astype(np.int64))
        self.model = model
        self.inputs, self.targets = ids[:-1].view(-1, time), ids[1:].view(-1, time)

        # Each of these marks, in the row of a position, the places that count for the habit.
        previous = torch.ones(time - 1, dtype=torch.bool).diag(-1).expand(len(self.inputs), -1, -1)
        story = (self.inputs == END).cumsum(dim=1)
        uncommon = ids.bincount()[self.targets] <= COMMON * TOKENS
        mentions = (self.targets[:, :, None] == self.inputs[:, None, :]).tril()
        mentions &= (story[:, :, None] == story[:, None, :]) & uncommon[:, :, None]
        self.repeats = mentions.any(dim=-1)  # where the next token is one that the story has had

        maps = maps_of(model, self.inputs)
        self.previous, self.mention = habit(maps, previous), habit(maps, mentions)

    def losses(self, without: Head | None = None) -> Tensor:
        """The loss at each position, with one head's output set to zero."""
        logits, _ = watch(self.model, self.inputs, without)
        return functional.cross_entropy(logits.transpose(1, 2), self.targets, reduction="none")

    def bystander(self) -> Head | None:
        """The head with the least of either habit, to compare with. None if all have one."""
        shares = torch.maximum(self.previous.shares, self.mention.shares)
        layer, head = divmod(int(shares.argmin()), shares.shape[1])
        return None if (layer, head) in self.previous.heads + self.mention.heads else (layer, head)


def habit(maps: Tensor, places: Tensor) -> Habit:
    """`maps` is (layers, windows, heads, time, time), and `places` (windows, time, time)."""
    rows = places.any(dim=-1).sum().clamp(min=1)
    even = places.sum(dim=-1) / torch.arange(1, places.shape[-1] + 1)
    shares = torch.einsum("lwhqk,wqk->lh", maps, places.float()) / rows
    return Habit(shares, float(even.sum() / rows))


def attention_maps(model: GPT, ids: list[int]) -> Tensor:
    return maps_of(model, torch.tensor([ids]))[:, 0]


def name_of(head: Head) -> str:
    return f"layer {head[0] + 1} head {head[1] + 1}"


def tenths(weight: float) -> Text:
    digit = round(10 * weight)
    style = "dim" if digit < 2 else "bold yellow" if digit > 4 else "cyan"
    return Text(".123456789#"[digit], style)


def show_map(weights: Tensor, names: list[str]) -> None:
    line(" " * LABEL + " ".join(str(place % 10) for place in range(len(names))), "dim")
    for place, (name, row) in enumerate(zip(names, weights.tolist(), strict=True)):
        label = Text(set_cell_size(f"{place:>2} {name}", LABEL - 1) + " ")
        line(label + Text(" ").join(map(tenths, row[: place + 1])))


def show_habit(habit: Habit, question: str, maps: Tensor, names: list[str]) -> None:
    say(f"{question} Attending evenly would give {habit.chance:.0%}.")
    layers = enumerate(habit.shares.tolist(), 1)
    table(
        ("head", *map(str, range(1, habit.shares.shape[1] + 1))),
        [(f"layer {layer}", *(f"{share:.0%}" for share in shares)) for layer, shares in layers],
    )
    if not habit.heads:
        say("\nFound: none. No head of this model clearly does that; a longer run may grow one.")
        return
    more = len(habit.heads) - MOST_NAMED
    named = ", ".join(map(name_of, habit.heads[:MOST_NAMED])) + and_more(more)
    say(f"\nFound: {named}.", "bold")
    say(
        f"Here is {name_of(habit.heads[0])} on your sentence. Each row is a token, and each column "
        "a token it can attend to. A digit is tenths of its attention: a dot is 0, and # is 10."
    )
    show_map(maps[habit.heads[0]], names)


def show_example(survey: HeadSurvey, tokenizer: Tokenizer, whole: Tensor, without: Tensor) -> None:
    """The repeat that loses the most probability."""
    lost = ((-whole).exp() - (-without).exp()).where(survey.repeats, -1)
    window, place = divmod(int(lost.argmax()), lost.shape[1])
    before = survey.inputs[window, max(0, place - WORDS_SHOWN) : place + 1].tolist()
    text = " ".join(tokenizer.decode([token for token in before if token != END]).split())
    then, now = (math.exp(-losses[window, place]) for losses in (whole, without))
    word = piece(tokenizer, int(survey.targets[window, place]))
    say(f'After "... {text}", the probability of {word} goes from {then:.0%} to {now:.0%}.')


def show_switching_off(survey: HeadSurvey, tokenizer: Tokenizer) -> None:
    heading("Switching one head off")
    chosen = {
        "one token back": next(iter(survey.previous.heads), None),
        "an earlier mention": next(iter(survey.mention.heads), None),
        "neither": survey.bystander(),
    }
    losses = {head: survey.losses(head) for head in dict.fromkeys((None, *chosen.values()))}
    kinds = {"other tokens": ~survey.repeats, "repeated words": survey.repeats}
    kinds = {kind: places for kind, places in kinds.items() if places.any()}

    def means(head: Head | None) -> list[str]:
        return [f"{losses[head][places].mean():.2f}" for places in kinds.values()]

    say("The loss on the same text, with one head's output set to zero. Higher is worse.")
    rows = [(name_of(head), habit, *means(head)) for habit, head in chosen.items() if head]
    table(
        ("switched off", "it looks at", *kinds),
        [("nothing", "", *means(None)), *rows],
        align="ll" + "r" * len(kinds),
    )
    if head := chosen["an earlier mention"]:
        say(f"\nThe repeat that misses {name_of(head)} most:")
        show_example(survey, tokenizer, losses[None], losses[head])


def show_heads(survey: HeadSurvey, tokenizer: Tokenizer, ids: list[int]) -> None:
    maps, names = attention_maps(survey.model, ids), ["(start)", *pieces(tokenizer, ids[1:])]
    heading("Heads that look one token back")
    question = (
        f"Over {survey.inputs.numel():,} validation tokens, how much of each head's attention goes "
        "to the token just before?"
    )
    show_habit(survey.previous, question, maps, names)
    heading("Heads that look at an earlier mention")
    question = (
        f"{survey.repeats.sum():,} times, the next token repeats an uncommon word of its story. "
        "How much attention is then on that word's earlier mentions?"
    )
    show_habit(survey.mention, question, maps, names)
    show_switching_off(survey, tokenizer)
