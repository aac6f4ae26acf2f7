"""Day 6's scoreboard: does the model follow requests made from validation stories?"""

import itertools
import random
import statistics
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from storylm.corpus.frozen import Frozen
from storylm.fast.decoder import write_stories
from storylm.instruct.ask import type_marked
from storylm.instruct.asked import Asked
from storylm.instruct.chat import request_ids
from storylm.instruct.examples import WORD_COUNTS, Example, up_to_a_space
from storylm.instruct.lexicon import Lexicon, first_uses, is_held_out
from storylm.instruct.marking import role_of
from storylm.instruct.wordings import KIND_OF, held_out_request, word_request, words_of
from storylm.lab.writing import Typewriter
from storylm.runs.loading import Trained, score_on
from storylm.sampling.repetition import repetition
from storylm.terminal import line, pieces, progress_bar, say, table
from storylm.tokens.tokenizer import Tokenizer

RAREST, COMMONEST = 0.002, 0.04  # a requested word is in this share of the training stories
COMMON_NAMES = 20
AT_ONCE = 50
WORD_KINDS = TRAINED, WORDINGS, WORDS = "as in training", "unseen wordings", "unseen words"
NAME_KINDS = NAMES, ACCENTS, NO_BONUS = "unseen names", "accents", "no bonus"
CAST_KINDS = PAIRS, RELATIVES = "two names", "relatives"
KINDS = WORD_KINDS + NAME_KINDS + CAST_KINDS
NAME_TOKENS = 60  # are written for a request that has only a name
SHOWN_CHARACTERS, SHOWN_RUNS, SHOWN_PIECES = 400, 6, 30
VALIDATION_STORIES = 5000  # are plenty to make requests from


@dataclass(frozen=True)
class Request:
    text: str
    name: str
    words: list[str]
    role: str = ""  # "boy" or "girl", if the request says which


@dataclass(frozen=True)
class Followed:
    """Shares, from 0 to 1. A corpus may have no names to ask for."""

    words: float
    all_words: float
    name: float | None
    role: float
    stories: list[str]


def request_for_names(kind: str, name: str, other: str, generator: random.Random) -> Request:
    if kind == PAIRS:  # both must be there, so they are counted as words are
        return Request(
            f"Tell me a story about {name} and {other}", "", [name.lower(), other.lower()]
        )
    if kind == RELATIVES:
        relation = generator.choice(["son", "daughter", "brother", "sister"])
        return Request(f"Tell me a story about my {relation} {name}", name, [], KIND_OF[relation])
    return Request(f"Tell me a story about {name}", name, [])


def make_requests(lexicon: Lexicon, stories: Sequence[str], kind: str, count: int) -> list[Request]:
    """Make requests of one of the `KINDS`."""
    generator = random.Random(kind)
    if kind not in WORD_KINDS:
        names = [name for name in lexicon.unseen_names if kind != ACCENTS or not name.isascii()]
        random.Random(0).shuffle(names)
        pairs = itertools.islice(itertools.pairwise(itertools.cycle(names)), count)
        return [request_for_names(kind, *pair, generator) for pair in pairs]
    heroes = Counter(lexicon.cast(story)[0] for story in lexicon.with_heroes)
    names = [name for name, _ in heroes.most_common(COMMON_NAMES)]
    wording = held_out_request if kind == WORDINGS else word_request
    fitting = {
        word
        for word in lexicon.askable
        if RAREST <= lexicon.share(word) <= COMMONEST and is_held_out(word) == (kind == WORDS)
    }
    choices = ([word for word in first_uses(story) if word in fitting] for story in stories)
    requests = []
    for words in itertools.islice(itertools.cycle(filter(None, choices)), count):
        asked = generator.sample(words, min(len(words), generator.choice(WORD_COUNTS)))
        name = generator.choice(names or [""])
        requests.append(Request(wording(name, asked, generator), name, asked))
    return requests


def write_answers(trained: Trained, requests: Sequence[Request], kind: str) -> Iterator[str]:
    """One story each, with the usual sampling."""
    model, tokenizer, sampler = trained.model, trained.tokenizer, trained.run.sampler()
    if not requests[0].words:
        sampler = replace(sampler, max_tokens=NAME_TOKENS)
    if kind == NO_BONUS:
        sampler = replace(sampler, name_bonus=0)
    for start in range(0, len(requests), AT_ONCE):
        texts = [request.text for request in requests[start : start + AT_ONCE]]
        ids = [request_ids(tokenizer, text) for text in texts]  # `ask` might find one too long
        *_, stories = write_stories(model, tokenizer, texts, replace(sampler, seed=start), ids)
        yield from (story.text for story in stories)


def judge(requests: Sequence[Request], stories: Sequence[str]) -> Followed:
    """A word counts if it stands in the story whole, in any case: "soups" is not "soup"."""
    pairs = [(asked, words_of(story)) for asked, story in zip(requests, stories, strict=True)]
    used = [[word in written for word in asked.words] for asked, written in pairs]
    named = [asked.name.lower() in written for asked, written in pairs if asked.name]
    return Followed(
        words=sum(map(sum, used)) / max(1, sum(map(len, used))),
        all_words=statistics.fmean(map(all, used)),
        name=statistics.fmean(named) if named else None,
        role=statistics.fmean(
            role_of(asked.name, story) == asked.role
            for asked, story in zip(requests, stories, strict=True)
        ),
        stories=list(stories),
    )


def measure(trained: Trained, sets: dict[str, list[Request]]) -> dict[str, Followed]:
    """How well the model follows each kind of request."""
    kinds = progress_bar(iterable=sets, unit=" kinds of request")
    return {kind: judge(sets[kind], [*write_answers(trained, sets[kind], kind)]) for kind in kinds}


def show_example(example: Example) -> None:
    line(f"\n> {example.request}", "bold")
    start = up_to_a_space(example.story, SHOWN_CHARACTERS)
    wanted = [phrase.split()[-1] for phrase in example.asked]
    type_marked(Typewriter(), start, Asked(example.request, wanted, []))
    line(" ..." if start != example.story else "" if example.whole else " [cut here]", "dim")


def show_multipliers(
    tokenizer: Tokenizer, ids: Sequence[int], multipliers: Sequence[float]
) -> None:
    """A row for each stretch of tokens that count alike."""
    rows = []
    spelled = zip(pieces(tokenizer, ids), multipliers, strict=True)
    for multiplier, stretch in itertools.groupby(spelled, key=lambda pair: pair[1]):
        names = [name for name, _ in stretch]
        if multiplier and len(names) > SHOWN_PIECES:
            names[SHOWN_PIECES - 3 : -2] = ["..."]
        rows.append((f"{multiplier:g}", " ".join(names)))
    table(("multiplier", "tokens"), rows[:SHOWN_RUNS], align="rl")


def percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.0%}"


def length(stories: Sequence[str]) -> str:
    return f"{statistics.fmean(len(story.split()) for story in stories):.0f}"


ROWS: list[tuple[str, str, Callable[[Followed], str]]] = [
    ("requested words used", TRAINED, lambda result: percent(result.words)),
    ("all of a request's words used", TRAINED, lambda result: percent(result.all_words)),
    ("a common name used", TRAINED, lambda result: percent(result.name)),
    ("unseen wordings: words used", WORDINGS, lambda result: percent(result.words)),
    ("unseen wordings: name used", WORDINGS, lambda result: percent(result.name)),
    ("words never requested in training, used", WORDS, lambda result: percent(result.words)),
    ("an unseen name used", NAMES, lambda result: percent(result.name)),
    ("the same, with --name-bonus 0", NO_BONUS, lambda result: percent(result.name)),
    ("an unseen name with an accent", ACCENTS, lambda result: percent(result.name)),
    ("two unseen names, both used", PAIRS, lambda result: percent(result.all_words)),
    ("a son is a boy, a sister a girl", RELATIVES, lambda result: percent(result.role)),
    ("repetition", TRAINED, lambda result: f"{repetition(result.stories):.1%}"),
    ("words in a story", TRAINED, lambda result: length(result.stories)),
]


def show_following(
    models: dict[str, Trained], lexicon: Lexicon, frozen: Frozen, count: int
) -> None:
    stories = frozen.first_stories(VALIDATION_STORIES)
    sets = {kind: made for kind in KINDS if (made := make_requests(lexicon, stories, kind, count))}
    say(
        f"{count:,} requests of each kind, made from validation stories, for a name and one to "
        f"three words. An unseen name is asked for alone, and must come within {NAME_TOKENS} "
        "tokens. This is the model alone: each request gets one draw, with the usual sampling."
    )
    results = [measure(trained, sets) for trained in models.values()]
    rows = [
        (label, *(cell(result[kind]) if kind in sets else "-" for result in results))
        for label, kind, cell in ROWS
    ]
    scores = (score_on(trained.model, frozen) for trained in models.values())
    rows.append(("bits per byte on plain stories", *(f"{s.bits_per_byte:.3f}" for s in scores)))
    table(("", *models), rows)
    say(
        "\nRepetition is the share of four-word phrases that already stood in the same story. In "
        f"the validation stories it is {repetition(stories):.1%}, and they have {length(stories)} "
        "words. A rise in bits per byte is what the model forgot."
    )
    if len(sets) < len(KINDS):
        say("A dash means that the validation stories have no word that fits such a request.")
