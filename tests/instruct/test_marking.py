import random

import pytest

from storylm.instruct.ask import stream_answer
from storylm.instruct.asked import asked_words
from storylm.instruct.wordings import refusing, word_request
from storylm.sampling.stories import Story


@pytest.mark.parametrize("words", [["star", "hero", "adventure"], ["happy"], []])
def test_every_wording_asks_for_its_name_and_words_and_no_more(words):
    generator = random.Random(0)
    for _ in range(500):
        request = word_request("Noël", words, generator)
        for text in (request, refusing(request, "scary", generator)):
            assert sorted(asked_words(text)) == sorted(["noël", *words]), text


@pytest.mark.parametrize(
    ("text", "asked"),
    [
        ("A bedtime story for my daughter Zoë, nothing scary", "zoë"),
        ("A not too scary story about a ghost, but don't make it sad", "ghost"),
        ("Max and his dog, without monsters or witches. Don't forget the cake!", "max dog cake"),
        ("Share a story with the words share, write and tonight", "share write tonight"),
        ("May I have a story about Will?", "will"),
        ("The hero is Inès. She meets a hero.", "inès meets hero"),
    ],
)
def test_requests_as_people_put_them(text, asked):
    assert asked_words(text) == asked.split()


def growing(*tokens):
    story = Story("")
    for token in tokens:
        story.text += token
        yield [story]
    story.ending = "end"
    yield [story]


def test_a_word_is_marked_only_when_it_is_whole(capsys):
    stream_answer(
        growing("P", "ip", "'s", " soup", "s", "\n", '"', "S", "oup", "!"), ["pip", "soup"]
    )
    assert capsys.readouterr().out == "*Pip*'s soups\n\"*Soup*!\n"


def test_a_terminal_gets_colour_in_place_of_stars(capsys, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.delenv("NO_COLOR", raising=False)
    stream_answer(growing("Hot", " s", "oup", " now"), ["soup"])
    assert capsys.readouterr().out == "Hot\x1b[1;32m soup\x1b[0m now\n"
