"""Decides whether a tallied kind of line is listed as not read, and whether it names a measure."""

import re
from collections.abc import Set
from dataclasses import dataclass, field
from functools import lru_cache

from wattline.data_loaders.names import role_of, split_of, tidy, words
from wattline.data_loaders.tables import UnreadLines, UnreadNumber
from wattline.data_loaders.text import vocabulary
from wattline.data_loaders.text.line_kinds import LineNumber, split_line

_NAME_WORDS = 3
_QUOTED_CHARS = 80
# Such a line repeats a value that another line gave.
_RECAP = re.compile(
    r"(?i)(?<![a-z])(?:best|highest|lowest|max|(?<!\d )(?<!\d)min"
    r"|previous|so far|improve[ds]?|[di][en]creased"
    r"|reached|saved|sav(?:e|ing) (?:\w+ ){0,3}\w*(?:model|checkpoint)|early ?stop\w*|patience)"
    r"(?![a-z])|最佳|最优"
)
# A model's layers, the frames of a traceback, and a Keras bar that is still filling.
_LISTING = re.compile(
    r'\(\w+\): (?:\w+\(|None)|File "|.*?(?:\bkernel_size=|torch\.Size\(|[=.]\] - ETA)'
)
_COUNTED = re.compile(r"(?i) ?(?:epoch|step|iter(?:ation)?|update|batche?)s?\b(?! ?[:=]?\s*\d|/)")
_TIME_UNIT = re.compile(r" ?(?:[muµ]?s|secs?|seconds)\b")
_FILLERS = ("is", "was", "the", "a", "of", "to", "with", "and", "at", "in")
_PROGRESS = ("eta", "elapsed", "remaining", "left", "total", "of", "done", "complete", "line")


@dataclass(slots=True)
class KindTally:
    example: str  # the first such line, without its stamp and logger name
    partly_drawn: bool
    curve_lines_before: int  # how many lines with a curve came before the first one
    among_curves: bool = False  # a line with a curve came between two of these
    count: int = 0
    lines: list[int] = field(default_factory=list)
    changing: set[int] = field(default_factory=set)
    by_name: dict[str, "KindTally"] = field(default_factory=dict)  # as of `top1` and `top5`


def measures_in(label: str) -> list[str]:
    """Return the words of a label that name a measure, each spelled as a series' name would be."""
    parts = words(label)
    return [
        tidy(word).name
        for at, word in enumerate(parts)
        if _is_measure(word) and _is_measure(" ".join(parts[at : at + 2]))  # not `loss scale`
    ]


@lru_cache(maxsize=4096)
def _is_measure(key: str) -> bool:
    return vocabulary.is_metric(re.sub(r"\d+", "0", key))


def listing_of(
    kind: str, tally: KindTally, drawn: Set[tuple[str, str]], repeats: bool
) -> UnreadLines | None:
    if _LISTING.match(tally.example):
        return None
    text, numbers = tally.example, split_line(tally.example)[1]
    changing = [
        at
        for at in sorted(tally.changing)
        if not _is_position(text, numbers[at])
        and not (tally.partly_drawn and _is_aside(text, numbers[at]))
    ]
    measure = None
    for at in () if repeats else changing:
        number, label = text[slice(*numbers[at].span)], numbers[at].label
        last = label.rpartition(" ")[2]
        if vocabulary.is_setting(last) or vocabulary.is_timing(last):
            continue
        if not tally.partly_drawn and not number.isdigit() and not measures_in(label):
            # As in `Loss at step 3: 0.4` and `0.4 loss`.
            label = re.sub(r"(?<![\w@])[\d.]+", "", text)
        elif number.isdigit():  # `Error 404` and `return code 1` measure nothing
            label = "" if re.search(r"(?i)err|return|\d$", label) else last
        named = measures_in(label)
        splits = [split] if (split := split_of(numbers[at].label)) else ["train", "eval"]
        has_curve = all(any((word, it) in drawn for it in splits) for word in named)
        if named and not (has_curve and _RECAP.search(text)):
            measure = measure or named[-1]
    if not changing or tally.count < (2 if measure else 3):
        return None
    listed = [
        UnreadNumber(at, *numbers[at].span, _suggested_name(numbers[at]) or measure or "")
        for at in changing
    ]
    return UnreadLines(kind, text, tally.count, [*tally.lines], listed, tally.partly_drawn, measure)


def position_role(number: LineNumber) -> str | None:
    """Return "step", "epoch" or "rank" if the word before a number says that it is one."""
    role = role_of(number.label.rpartition(" ")[2]) if number.label else None
    return None if role == "bookkeeping" else role


def _is_position(text: str, number: LineNumber) -> bool:
    """Whether a number only counts along, as a step does, or either side of `3/10`."""
    start, end = number.span
    in_fraction = re.search(r"\d ?/ *$", text[:start]) or re.match(r" ?/ *\d", text[end:])
    whole = text[start:end].replace(",", "").isdigit()
    role = position_role(number)
    counted = _COUNTED.match(text, end)
    return role == "epoch" or (whole and bool(role or in_fraction or counted))


def _is_aside(text: str, number: LineNumber) -> bool:
    """Whether a number beside a curve only repeats it or tells the progress, as an ETA does."""
    before, label = text[: number.span[0]], words(number.label)
    in_brackets = len(label) < 2 and before.rstrip().endswith("(")
    bookkeeping = bool(label) and role_of(label[-1]) is not None
    progress = bool(label) and label[-1] in _PROGRESS
    progress |= bool(_TIME_UNIT.match(text, number.span[1]))  # durations go to the time axis
    return in_brackets or bookkeeping or progress or bool(_RECAP.search(number.label))


def _suggested_name(number: LineNumber) -> str:
    parts = [word for word in number.label.split() if word.lower() not in _FILLERS]
    return " ".join(parts[-_NAME_WORDS:])


def warning_about(unread: UnreadLines) -> str:
    quoted = unread.example[:_QUOTED_CHARS] + "…" * (len(unread.example) > _QUOTED_CHARS)
    return (
        f"{unread.count:,} lines such as “{quoted}” seem to hold a metric ({unread.measure}) "
        "that was not read, so it has no curve."
    )
