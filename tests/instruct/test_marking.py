import pytest
from story_requests import CAPITALS, REFUSALS, WANTED

from storylm.instruct.ask import stream_answer
from storylm.instruct.asked import Asked, read_request
from storylm.instruct.marking import faults, role_of, slips, wrong_roles
from storylm.sampling.stories import Story


@pytest.mark.parametrize(("text", "wanted"), WANTED)
def test_a_request_asks_for_its_names_and_listed_words(tokenizer, text, wanted):
    asked = read_request(text, tokenizer)
    assert (asked.text, asked.wanted, asked.refused) == (text, wanted.split(), [])


@pytest.mark.parametrize(("text", "read"), CAPITALS)
def test_only_a_name_is_given_a_capital(tokenizer, text, read):
    assert read_request(text, tokenizer).text == read


@pytest.mark.parametrize(("text", "read", "refused"), REFUSALS)
def test_the_model_never_reads_a_refusal(tokenizer, text, read, refused):
    asked = read_request(text, tokenizer)
    assert (asked.text, asked.refused) == (read, refused.split())


def test_a_refusal_covers_a_words_forms_and_its_group_but_not_what_was_asked_for(tokenizer):
    asked = read_request("about a ghost, nothing scary, no puppies", tokenizer)
    story = "The ghost's puppy was Scared of monsters and a knife, but not of the dog or the cat."
    assert asked.unwanted(story) == ["puppy", "scared", "monsters", "knife", "dog"]
    assert read_request("no cats", tokenizer).unwanted(story) == ["cat"]


def test_a_plural_counts_as_the_word_and_a_name_needs_its_capital():
    asked = Asked("", ["Will", "D'Arcy", "kite", "dragons", "cat"], [])
    assert asked.missing("D'Arcy's Kites will catch a dragon.") == ["Will", "cat"]


@pytest.mark.parametrize(
    ("text", "role"),
    [
        ("My son Noah", "boy"),
        ("Noah, my little niece", "girl"),
        ("our 4 year old grandson, Noah", "boy"),
        ("Mia and her dog Noah", "dog"),
        ("There was a cat called Noah. Noah met a boy.", "cat"),
        ("Noah the fox", "fox"),
        ("My daughter's name is Noah", "girl"),
        ("My son is called Noah", "boy"),
        ("my twin girls Sam and Noah", "girl"),
        ("Noah, my niece's friend", ""),
        ("Use a dragon, Noah and a castle", ""),
    ],
)
def test_roles(text, role):
    assert role_of("Noah", text) == role


def test_a_draft_pays_for_each_way_of_not_following(tokenizer):
    asked = read_request(
        "my son Noah and his dog Rex, with a red hat and a kite, nothing scary", tokenizer
    )
    right = "A boy named Noah had a dog, Rex, a red hat and a kite."
    swapped = "A boy named Rex had a dog, Noah, a red hat and a kite."
    assert faults(asked, right) == 0 < faults(asked, right.replace("red", "blue"))
    assert faults(asked, right.replace("red", "blue")) < faults(asked, right.replace("kite", "toy"))
    assert 0 < faults(asked, right.replace("boy", "girl")) < faults(asked, swapped)
    assert faults(asked, "") < faults(asked, right + " A monster came.")


@pytest.mark.parametrize(
    ("text", "story", "count"),
    [
        ("about Amelia", "There was a boy named Amelia.", 1),
        ("about Amelia", "There was a girl named Amelia.", 0),
        ("about Amelia", "There was a cat named Amelia.", 0),
        ("about Amelia and Noah", "A boy named Amelia met a girl named Noah.", 2),
        ("my daughter Noah", "There was a girl named Noah.", 0),
        ("about Zorblat", "There was a girl named Zorblat.", 0),
        ("a big red dragon called Mia", "There was a girl named Mia.", 1),
        ("a story called Mia", "There was a girl named Mia.", 0),
        ("for Noah, she is five", "There was a boy named Noah.", 1),
        ("for Noah, who is five. She likes ducks", "There was a girl named Noah.", 0),
        ("a story for Tom, Lily and Ben", "Tom met Ben and a girl named Lily.", 0),
    ],
)
def test_the_request_decides_a_role_and_otherwise_the_name_does(tokenizer, text, story, count):
    assert wrong_roles(read_request(text, tokenizer), story) == count


@pytest.mark.parametrize(
    ("more", "count"),
    [
        ("She met Tom. He liked her kite.", 0),
        ("He ran.", 1),
        ("The kite hit a kite.", 1),
        ("Mia and Mia ran.", 2),
        ("Miah saw Mia's mom.", 8),
        ("Mias ran.", 8),
        ("Then mia ran to miami.", 2),
        ("She met a cat named Mia.", 2),
    ],
)
def test_slips(more, count):
    asked = Asked("", ["Mia", "kite"], [])
    assert slips(asked, f"A girl named Mia had a kite. {more}") == count


def test_a_name_may_also_be_a_requested_word():
    asked = Asked("", ["Biscuit", "biscuit"], [])
    assert slips(asked, "She gave Biscuit a biscuit.") == 0


def growing(*tokens):
    story = Story("")
    for token in tokens:
        story.text += token
        yield [story]
    story.ending = "end"
    yield [story]


def test_a_word_is_marked_only_when_it_is_whole(capsys):
    stream_answer(
        growing("P", "ip", "'s", " soup", "y", "\n", '"', "S", "oup", "!"),
        Asked("", ["Pip", "soup"], []),
    )
    assert capsys.readouterr().out == "*Pip*'s soupy\n\"*Soup*!\n"


def test_a_terminal_gets_colour_in_place_of_stars(capsys, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.delenv("NO_COLOR", raising=False)
    stream_answer(growing("Hot", " s", "oup", " now"), Asked("", ["soup"], []))
    assert capsys.readouterr().out == "Hot\x1b[1;32m soup\x1b[0m now\n"
