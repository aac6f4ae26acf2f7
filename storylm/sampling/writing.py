"""Writing stories: several at once, a token at a time."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor

from storylm.model.cache import LayerCache
from storylm.model.gpt import GPT
from storylm.sampling.choosing import Logits, choose
from storylm.sampling.folding import FoldedGPT
from storylm.sampling.settings import Sampler
from storylm.tokens.tokenizer import END, Tokenizer


@dataclass
class Story:
    prompt: str
    window: list[int]  # the ids that the model can still see
    ids: list[int] = field(default_factory=list)  # those it wrote
    text: str = ""  # what they spell
    ending: str | None = None  # "end" when the model ended it, "limit" when we did
    trimmed: bool = False  # has the start dropped out of the context?


def visible(ids: list[int], context: int) -> list[int]:
    """Past the context, keep the latest half: that leaves room to write before the next cut."""
    return ids if len(ids) <= context else ids[-context // 2 :]


def pad_left(rows: Sequence[list[int]], context: int) -> tuple[Tensor, Tensor]:
    """Line rows up at their ends, where the next token goes. Also says which columns are real."""
    longest = max(map(len, rows))
    ids = torch.tensor([[END] * (longest - len(row)) + row for row in rows])
    padding = torch.tensor([longest - len(row) for row in rows])
    return ids, torch.arange(context) >= padding[:, None]  # (batch, time), (batch, context)


class Reader:
    """Gives the logits after each row: `prefill` reads whole rows, `decode` one more token."""

    def __init__(self, model: GPT, fold: bool = True) -> None:
        self.model = model
        self.folded = FoldedGPT(model) if fold and model.device.type == "cpu" else None

    @torch.inference_mode()
    def prefill(self, rows: Sequence[list[int]]) -> Logits:
        shape, device = self.model.shape, self.model.device
        self.cache = [LayerCache(shape.context) for _ in range(shape.layers)]
        ids, real = pad_left(rows, shape.context)
        self.real = None if real.all() else real[:, None, None, :].to(device)
        seen, time = None, ids.shape[1]
        if self.real is not None:  # padding sees only itself, and nothing else sees it
            itself = torch.eye(time, dtype=torch.bool, device=device)
            seen = self.real[..., :time] & torch.ones_like(itself).tril() | itself
        logits: Tensor = self.model.output(self.model.read(ids.to(device), seen, self.cache)[:, -1])
        return logits.cpu().numpy()

    def decode(self, tokens: list[int]) -> Logits:
        seen = None if self.real is None else self.real[..., : self.cache[0].length + 1]
        if self.folded:
            return self.folded(tokens, seen, self.cache)
        with torch.inference_mode():
            ids = torch.tensor(tokens, device=self.model.device)[:, None]
            logits: Tensor = self.model(ids, seen, self.cache)[:, -1]
        return logits.cpu().numpy()


def write_stories(
    model: GPT,
    tokenizer: Tokenizer,
    prompts: Sequence[str],
    sampler: Sampler,
    end: int | None = END,
) -> Iterator[list[Story]]:
    """Yield the stories each time they have grown by a token, until all have stopped."""
    stories = [Story(prompt, [END, *tokenizer.encode(prompt)]) for prompt in prompts]
    dice = [random.Random(f"{sampler.seed} {row}") for row in range(len(stories))]
    spellers = [tokenizer.streamer() for _ in stories]
    context, reader = model.shape.context, Reader(model)
    rows = list(range(len(stories)))  # the stories that the cache holds
    tokens: list[int] = []
    for _ in range(sampler.max_tokens):
        if all(story.ending for story in stories):
            break
        if tokens and reader.cache[0].length < context:
            logits = reader.decode(tokens)
        else:  # the first token, or the cache is full
            rows = [row for row in rows if not stories[row].ending]
            for story in (stories[row] for row in rows):
                story.trimmed |= len(story.window) > context
                story.window = visible(story.window, context)
            logits = reader.prefill([stories[row].window for row in rows])
        tokens = choose(logits, sampler, [dice[row].random() for row in rows])
        for row, token in zip(rows, tokens, strict=True):
            story = stories[row]
            if token == end and not story.ending:
                story.text, story.ending = story.text + spellers[row](None), "end"
            if not story.ending:
                story.window.append(token)
                story.ids.append(token)
                story.text += spellers[row](token)
        yield stories
    for story, spell in zip(stories, spellers, strict=True):
        story.text, story.ending = story.text + spell(None), story.ending or "limit"
    yield stories


def finished_stories(
    model: GPT, tokenizer: Tokenizer, prompts: Sequence[str], sampler: Sampler
) -> list[Story]:
    *_, stories = write_stories(model, tokenizer, prompts, sampler)
    return stories
