"""Deciding which stories the model may learn from, and which are kept back to test it."""

import hashlib

VALIDATION_PERCENT = 5


def is_validation(story: str) -> bool:
    """Let the story's own words decide, so that a copy always lands on the same side."""
    words = " ".join(story.split())
    digest = hashlib.sha256(words.encode("utf-8")).hexdigest()
    return int(digest, 16) % 100 < VALIDATION_PERCENT
