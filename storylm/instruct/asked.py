"""Which words does a request ask for? Only the marks use this: the model reads the whole request.

The playground's page is given these patterns, so they must mean the same in JavaScript.
"""

import re

from storylm.instruct.wordings import NEVER_ASKED, WORDING_WORDS, words_of

PASSED_OVER = (
    # "nothing scary", "without a dog or a cat". But "don't forget the kite" asks for one.
    r"(?:^|[ (])(?:no|not|nothing|never|without|avoid|don['’]?t)(?! forget) "
    r".*?(?=$|[,.;!?)]| (?:story|tale|about|and|but|for|just|that|using|where|with) )"
    r"|is the hero\b|\bhero(?::| is | called | named )"  # these only bring in a name
)
WORDING = WORDING_WORDS - {"hero"}
# A word of the wordings, such as "share", is asked for only where it stands as in a list.
LISTED = (
    r"""(?:[,:]| words?| with| about| and|use| using|include) (?:an? |the )?["“']?([a-z]+)["”']?"""
    r"(?=$|[,.;!?]| (?:and|in it|that|who)\b)"
)


def asked_words(request: str) -> list[str]:
    """In lower case and in order, names included."""
    wanted = re.sub(PASSED_OVER, " ", request.lower())
    wording = WORDING - set(re.findall(LISTED, wanted))
    return [word for word in words_of(wanted) if word not in NEVER_ASKED and word not in wording]
