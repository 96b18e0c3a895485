"""Sorts lines into kinds: two lines are of one kind if they differ only in their numbers.

A kind is written as the line's words with `#` for each number, as in `flux is # after # steps`.
Digits in a word are written as `0`. To tell `top1` from `top5`, a kind may end with the word as
its lines have it: `top0 # (top5)`.
Runs store kinds (see `PlottedNumber`), so this notation must not change.
"""

import re
from typing import NamedTuple

from wattline.data_loaders.text.layout import Span
from wattline.data_loaders.text.masking import without_ids

MAX_CHARS = 2_000  # the rest of a longer line is not looked at

# These work alike on a line and on its shape, where each run of digits is one 0.
_NOT_NUMBERS = (
    r"\d+%\|[^|]*+\| *+\S++ \[[^,\]]*+(?:, *[\d.?]+ ?[\w/]+)?"  # a progress bar
    r"|\d+:\d+:\d+(?:\.\d+)?|\d+:\d+(?![.\d])|\d+-\d+-\d+|\d+/\d+/\d+"  # times and dates
    r"|(?:[.~]{0,2}(?<![\w)\]])/|https?://)[A-Za-z_.][^\s,'\"]*+"  # a path or an address
    r"|(?<![\w./=-])[\w./=-]{1,200}\.(?:py|pth?|ckpt|bin|tar|pkl|h\d+|png|jpg|json|txt)\b(?::\d+)?"
)
_NUMBER = (
    r"(?:(?<!\w)[-+])?(?:\d+(?:,\d+)*(?:\.\d+)?|(?<![\w.])\.\d+)(?:[eE][-+]?\d+)?"
    r"|(?:(?<!\w)-)?(?i:nan|inf)\b"
)
# Digits belong to a word such as `top1`, but not in `loss0.53` or `epoch3`.
_WORD = r"(?i:epoch|step|iter)(?=\d)|[^\W\d]++(?:[^\W\d]++|@[\d.]*+|\d++(?!\.\d))*+"
_TOKEN = re.compile(rf"(?=[-+.~/=\w])(?:{_NOT_NUMBERS}|({_NUMBER})|({_WORD}))")
# Most lines hold nothing that _NOT_NUMBERS could match, and are split quicker without it.
_MAY_HOLD_OTHERS = re.compile(r"[%/]|:\d|-\d+-|\.[a-z]")
_PLAIN_TOKEN = re.compile(rf"(?=[-+.\w])(?:({_NUMBER})|({_WORD}))")
_DIGITS = re.compile(r"\d+")


class LineNumber(NamedTuple):
    span: Span
    label: str  # the words between the number before it and this one


def split_line(text: str, start: int = 0) -> tuple[str, list[LineNumber]]:
    """Return the kind of a line or of its shape, and the numbers that it holds."""
    text = without_ids(text[: start + MAX_CHARS + 1])
    tokens: list[str] = []
    numbers, since = [], 0
    token = _TOKEN if _MAY_HOLD_OTHERS.search(text, start) else _PLAIN_TOKEN
    for match in token.finditer(text, start, start + MAX_CHARS):
        if match.lastindex == 1:
            numbers.append(LineNumber(match.span(), " ".join(tokens[since:])))
            tokens.append("#")
            since = len(tokens)
        elif match.lastindex:
            tokens.append(match[0])
    return _DIGITS.sub("0", " ".join(tokens)), numbers


def split_kind(kind: str) -> tuple[str, str]:
    """Part `top0 # (top5)` into `top0 #` and `top5`. The second is empty for most kinds."""
    general, _, name = kind.partition(" (")
    return general, name.removesuffix(")")


def find_name(shape: str, start: int, name: str) -> Span | None:
    """Return where a shape has a name such as `top5` just before a number, whatever its digits."""
    word = _DIGITS.sub("0", name)
    for number in split_line(shape, start)[1]:
        if number.label.rpartition(" ")[2] == word:
            at = shape.rindex(word, start, number.span[0])
            return at, at + len(word)
    return None
