"""Reading a request by plain rules, for the things that a model this small can't learn.

The rules look at a word and its two neighbours, and pass over whatever they are unsure of. The
playground's ui/request.js does the same, with the patterns and the word lists from here.
"""

import re
from dataclasses import dataclass

from storylm.instruct.lexicon import GIVEN_NAMES
from storylm.instruct.wordings import GROUPS, KIND_OF, WORD, WORDING_WORDS
from storylm.places import read_toml
from storylm.tokens.tokenizer import Tokenizer

LISTS = {name: set(text.split()) for name, text in read_toml("instruct/asked.toml").items()}
SEVERAL = {f"{relation}s" for relation in KIND_OF} | {"twin", "twins"}
LISTS["introducing"] |= set(KIND_OF) | SEVERAL
LISTS["leading"] |= LISTS["articles"]
LISTS["small"] |= LISTS["leading"] | LISTS["closing"]
LISTS["names"] |= set(GIVEN_NAMES)
# "My son" asks for a boy, and not for that word.
LISTS["relations"] = SEVERAL | set(KIND_OF) - {"boy", "girl"}
LISTS["wording"] = LISTS["small"] | WORDING_WORDS | set(KIND_OF) | SEVERAL

# "D'Arcy" and "Mary-Jane" are each one word, and "Mia's" is a word and an ending.
WHOLE_WORD = re.compile(rf"{WORD.pattern}(?:(?:-|['’](?![sS](?!{WORD.pattern}))){WORD.pattern})*")
PIECE = re.compile(rf"['’]s(?![a-z])|{WHOLE_WORD.pattern}|[.,;:!?&]")
FEARING = r"(?:scared|afraid|frightened) of"
NEGATION = (
    r"(?:no|not|nothing(?! (?:more|but) )|never(?! [a-z]+s )|without(?! (?:his|her) )"
    r"|(?:do|does|is|are|must|should)n['’]?t|(?:can['’]t|cannot|won['’]t)(?= (?:be|have|stand) )"
    r"|avoid|less|fewer|anything but|instead of|leave out|keep out|skip the"
    rf"|hates|(?:is |are )?{FEARING})"
)
THING = r"(?:(?:an?|the|any) )?[a-z]+"
REFUSAL = re.compile(
    rf"(?:^| )(?:who (?:[a-z]+ )?{NEGATION}|that is {FEARING}) "  # this only describes somebody
    rf"|(?:[,;]? (?:and|but|with))*(?:^|[,;] ?| \(?)(?:{NEGATION}(?= )(?! forget)|non(?=-))"
    rf"([ -].+?(?:(?:, {THING})*,? (?:or {THING}|and (?:the )?[a-z]+))?)"  # the refused things
    rf"(?:\)|(?=$|[.;!?]|,(?!(?: {THING},)* {THING} or )"
    r"| (?:story|tale|about|and|but|for|just|so|that|using|where|with) ))",
    re.IGNORECASE,
)
SYNONYMS = [  # refusing one of these words also refuses the others on its line
    "mom mommy mum mummy mother",
    "dad daddy father",
    "dog doggy puppy",
    "cat kitten kitty",
    "mouse mice",
    "wolf wolves",
]
ANY_STORY = "Tell me a story"


@dataclass(frozen=True)
class Asked:
    text: str  # what the model reads
    wanted: list[str]  # names with their capital, and words without one
    refused: list[str]

    @property
    def names(self) -> list[str]:
        return [one for one in self.wanted if not one.islower()]

    def wanted_as(self, word: str) -> str | None:
        """What this word of a story counts as. "Kites" is a kite, but "will" is not Will."""
        singular = word.lower().removesuffix("s")
        return next(
            (one for one in self.wanted if one == word or one.removesuffix("s") == singular), None
        )

    def missing(self, story: str) -> list[str]:
        used = set(map(self.wanted_as, WHOLE_WORD.findall(story)))
        return [one for one in self.wanted if one not in used]

    def unwanted(self, story: str) -> list[str]:
        """Its words that were refused, in any form, or that share a group with one."""
        stems = set(map(stem, self.refused))
        groups = [set(map(stem, group)) for group in (*GROUPS, *map(str.split, SYNONYMS))]
        stems = stems.union(*(group for group in groups if group & stems))
        stems -= {stem(one.lower()) for one in self.wanted}
        words = WHOLE_WORD.findall(story.lower())
        return [word for word in words if stem(word) in stems and word not in LISTS["small"]]


def stem(word: str) -> str:
    return re.sub(r"(?<=...)(?:ies|es|ed|ing|s|y|e)$", "", word)


def neighbours(text: str) -> list[tuple[str, re.Match[str], str]]:
    """Each word, between the pieces on either side. The text's two ends count as full stops."""
    pieces = list(PIECE.finditer(text))
    sides = [".", *(piece[0] for piece in pieces), "."]
    return [
        (sides[place].lower(), piece, sides[place + 2])
        for place, piece in enumerate(pieces)
        if WHOLE_WORD.fullmatch(piece[0])
    ]


def lacks_its_capital(before: str, word: str, after: str, tokenizer: Tokenizer) -> bool:
    """Is this lower-case word a name? One with a token seldom is, unless "Tom" has one too."""
    name = word.capitalize()
    has_token, name_has_token = (len(tokenizer.encode(f" {one}")) == 1 for one in (word, name))
    is_known = name in LISTS["names"]
    is_common_name = is_known and name_has_token and before in LISTS["closing"]
    is_rare = (not has_token or is_common_name) and word not in LISTS["wording"]
    could_be = is_known or (is_rare and not word.endswith(("s", "ing", "ed")))
    if before in ("named", "called") or (
        before in LISTS["introducing"] and after in LISTS["closing"]
    ):
        return could_be
    return is_rare and (
        could_be if before in ("about", "for") else is_known and before not in LISTS["articles"]
    )


def with_capitals(text: str, tokenizer: Tokenizer) -> str:
    """To the model, "amelia" and "Amelia" have hardly a token in common."""
    text = text.lower() if text.isupper() else text
    for before, word, after in reversed(neighbours(text)):
        if word[0].islower() and lacks_its_capital(before, word[0], after, tokenizer):
            text = text[: word.start()] + word[0].capitalize() + text[word.end() :]
    return text


def is_wanted(before: str, word: str, after: str, in_a_list: bool) -> bool:
    """A name, or a word that stands alone as an item does: "with a kite and", "words: soup"."""
    if word[0].isupper():
        if word in LISTS["names"]:
            return after not in ("I", "we", "you")  # as in "May I" and "Will you"
        return before not in ".!?" and word.lower() not in LISTS["wording"]
    if word in LISTS["small"] or word in LISTS["relations"] or re.search("['’]", word):
        return False
    if before == "," and not in_a_list:  # ", slower" begins no list, unless it goes on
        return after in (",", "and", "&")
    return before in LISTS["leading"] and (after in LISTS["closing"] or after[0].isupper())


def read_request(request: str, tokenizer: Tokenizer) -> Asked:
    """A refusal is cut out, since the model tends to copy whatever it reads."""
    request = re.sub(r"([A-Za-z]+)-free\b", r"no \1", request.strip())
    refusals = " ".join(REFUSAL.findall(request)).lower()
    refused = [w for w in WHOLE_WORD.findall(refusals) if w not in LISTS["small"]]
    rest = REFUSAL.sub(lambda found: "" if found[1] else found[0], request).lstrip(" ,.;!")
    text = with_capitals(rest if WORD.search(rest) else ANY_STORY, tokenizer)
    wanted, in_a_list = [], False
    for before, word, after in neighbours(text):
        if is_asked_for := is_wanted(before, word[0], after, in_a_list):
            wanted.append(word[0])
        in_a_list = is_asked_for and word[0].islower()
    return Asked(text, list(dict.fromkeys(wanted)), list(dict.fromkeys(refused)))
