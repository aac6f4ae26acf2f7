"""Spelling out tokens as they are generated."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from storylm.tokens.tokenizer import END, Tokenizer


@dataclass
class Story:
    prompt: str
    ids: list[int] = field(default_factory=list)  # those that the model wrote
    text: str = ""  # what they spell
    ending: str | None = None  # "end" when the model ended it, "limit" when we did


def spell_stories(
    tokens: Iterable[dict[int, int]], prompts: Sequence[str], tokenizer: Tokenizer
) -> Iterator[list[Story]]:
    """Yield the stories each time they have grown by a token, and once more when all are over."""
    stories = [Story(prompt) for prompt in prompts]
    spellers = [tokenizer.streamer() for _ in stories]
    for chosen in tokens:
        for number, token in chosen.items():
            story = stories[number]
            if token == END:
                story.text, story.ending = story.text + spellers[number](None), "end"
            else:
                story.ids.append(token)
                story.text += spellers[number](token)
        yield stories
    for story, spell in zip(stories, spellers, strict=True):
        story.text, story.ending = story.text + spell(None), story.ending or "limit"
    yield stories
