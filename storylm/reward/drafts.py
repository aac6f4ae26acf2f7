"""Writing several drafts of a story, and keeping the best."""

import dataclasses
import functools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from storylm.fast.decoder import write_stories
from storylm.runs.loading import Trained
from storylm.sampling.penalties import spelling_of
from storylm.sampling.settings import MOST_STORIES, Sampler
from storylm.sampling.stories import Story
from storylm.tokens.tokenizer import END

STRETCH = 36  # tokens: about three sentences

Score = Callable[[Sequence[Story]], Sequence[float]]  # a draft that may go on has no `ending`
Write = Callable[[Sequence[Story], Sampler], list[Story]]  # gives what comes next in each draft


@dataclass(frozen=True)
class Search:
    write: Write
    stretch: int  # tokens between two choices
    kept: int  # drafts that go on after a choice


def write_plainly(trained: Trained, drafts: Sequence[Story], sampler: Sampler) -> list[Story]:
    tokenizer, prompts = trained.tokenizer, [draft.prompt for draft in drafts]
    rows = [[END, *tokenizer.encode(draft.prompt), *draft.ids] for draft in drafts]
    *_, stories = write_stories(trained.model, tokenizer, prompts, sampler, rows)
    return stories


def best(drafts: list[Story], score: Score, count: int) -> list[Story]:
    different = list({tuple(draft.ids): draft for draft in drafts}.values())
    if len(different) <= count:
        return different
    scores = score(different)
    return [different[n] for n in sorted(range(len(scores)), key=lambda n: -scores[n])[:count]]


def continued(
    trained: Trained, drafts: list[Story], search: Search, sampler: Sampler
) -> list[Story]:
    """Each draft with one more stretch, which is cut at its last sentence's end."""
    tokenizer, longer = trained.tokenizer, []
    stretch = dataclasses.replace(sampler, max_tokens=min(search.stretch, sampler.max_tokens))
    for draft, new in zip(drafts, search.write(drafts, stretch), strict=True):
        written, ending = draft.ids + new.ids, "end" if new.ending == "end" else None
        if len(written) >= sampler.max_tokens:
            written, ending = written[: sampler.max_tokens], "limit"
        elif not ending:
            stops = spelling_of(tokenizer).sentence_ends
            ends = [place for place, token in enumerate(new.ids, 1) if token in stops]
            written = draft.ids + new.ids[: max(ends, default=len(new.ids))]
        longer.append(Story(draft.prompt, written, tokenizer.decode(written), ending))
    return longer


def best_of(
    trained: Trained,
    prompt: str,
    sampler: Sampler,
    count: int,
    score: Score,
    search: Search | None = None,
) -> Story:
    """Write `count` drafts a stretch at a time. After each stretch, only the best few go on."""
    search = search or Search(functools.partial(write_plainly, trained), STRETCH, math.isqrt(count))
    if count == 1:
        return search.write([Story(prompt)], sampler)[0]
    kept, finished, turn = [Story(prompt)], list[Story](), 0
    while kept and len(finished) < count:
        copies = [kept[number % len(kept)] for number in range(count)]
        turned = dataclasses.replace(sampler, seed=sampler.seed * 1000 + turn)
        drafts, turn = continued(trained, copies, search, turned), turn + 1
        finished += [draft for draft in drafts if draft.ending]
        kept = best([draft for draft in drafts if not draft.ending], score, search.kept)
    return best(finished, score, 1)[0]


def best_of_each(
    trained: Trained, prompts: Sequence[str], sampler: Sampler, count: int, score: Score
) -> Iterator[Story]:
    """Each place has its own random draws, so the same prompt twice gives two stories."""
    for place, prompt in enumerate(prompts):
        seeded = dataclasses.replace(sampler, seed=sampler.seed * MOST_STORIES + place)
        yield best_of(trained, prompt, seeded, count, score)
