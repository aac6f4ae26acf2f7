"""Speed trick: ten million words of stories hold few different ones, so cut each of those once."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator

SPACE_BEFORE_WORD = re.compile(r" (?=\S)")  # no token ever reaches across the start of this space
OTHER_SPACE = re.compile(r" (?!\S)")
CHARACTERS_AT_ONCE = 1 << 24  # keeps memory flat
REPEATS_AT_ONCE = 200


def cut_at_spaces(story: str) -> list[str]:
    """Parts that can be tokenized one by one. All but the first have lost a space in front."""
    return SPACE_BEFORE_WORD.split(story) if OTHER_SPACE.search(story) else story.split(" ")


def count_words(stories: Iterable[str], words_in: Callable[[str], list[str]]) -> Counter[str]:
    """The counts of `words_in(story)` over all the stories, with far fewer calls."""
    words: Counter[str] = Counter()
    parts: Counter[str] = Counter()
    characters = 0

    def empty_parts() -> None:
        for part, count in parts.items():
            for word in words_in(" " + part):
                words[word] += count
        parts.clear()

    for story in stories:
        first, *rest = cut_at_spaces(story)
        words.update(words_in(first))
        parts.update(rest)
        if (characters := characters + len(story)) > CHARACTERS_AT_ONCE:
            empty_parts()
            characters = 0
    empty_parts()
    return words


def spelled_out(words: Counter[str]) -> Iterator[str]:
    """Each word as often as it occurs, between spaces: the library's trainer takes no counts."""
    for word, count in words.items():
        for done in range(0, count, REPEATS_AT_ONCE):
            yield f"{word} " * min(REPEATS_AT_ONCE, count - done)
