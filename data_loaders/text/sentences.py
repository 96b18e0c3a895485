"""Finds a metric's name in the sentence that comes before a number."""

import re

from wattline.data_loaders.text import vocabulary
from wattline.data_loaders.text.pairs import KeyedNumber

MAX_KEY_WORDS = 6
_FUNCTION_WORD = re.compile(r"(?i)\b(?:in|at|of|to|from|for|after|by|than|and|the|on|over)\b")


def is_sentence(pair: KeyedNumber) -> bool:
    """Whether a key is the end of a sentence, rather than a name."""
    spaces = pair.key.count(" ")
    if pair.explicit or (pair.linked and _starts_with_metric(pair.key)):
        return spaces >= MAX_KEY_WORDS
    return spaces > 2 or bool(_FUNCTION_WORD.search(pair.key))


def _starts_with_metric(key: str) -> bool:
    """As in `the AUC of class A` and `the loss on the test set`."""
    subject = _FUNCTION_WORD.split(re.sub(r"(?i)^the ", "", key))[0]
    return vocabulary.is_metric(subject) and vocabulary.is_bare_metric(subject)


def metric_in_sentence(pair: KeyedNumber) -> str:
    """Return the metric's name that a sentence ends with, as in `we reach a test AUC of`."""
    parts = pair.key.split(" ")
    endings = (" ".join(parts[-length:]) for length in (4, 3, 2, 1))
    named = (it for it in endings if vocabulary.is_metric(it) and vocabulary.is_bare_metric(it))
    return next(named, "")
