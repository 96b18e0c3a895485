"""Finds the kinds of line that recur with a changing number that is not drawn."""

import re
from collections.abc import Iterable, Iterator, Sequence, Set
from dataclasses import dataclass, field
from functools import lru_cache
from heapq import nlargest

import numpy as np

from wattline.data_loaders.names import SeriesName, role_of, split_of, tidy, words
from wattline.data_loaders.tables import SourceInfo, UnreadLines, UnreadNumber
from wattline.data_loaders.text import vocabulary
from wattline.data_loaders.text.block import Ints, LineBlock
from wattline.data_loaders.text.layout import LineLayout, Span
from wattline.data_loaders.text.line_kinds import MAX_CHARS, LineNumber, split_line

MAX_LISTED = 50
_MAX_WARNINGS = 3
_MAX_KINDS = 2_000  # kept at the end of each window; the rarest are forgotten
_WINDOW_LINES = 8_192  # windows go by line number, so that chunk sizes change nothing
_FIRST_LINES = 5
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
_has_number = re.compile(r"0|nan|NaN|inf\b").search
_FILLERS = ("is", "was", "the", "a", "of", "to", "with", "and", "at", "in")
_PROGRESS = ("eta", "elapsed", "remaining", "left", "total", "of", "done", "complete", "line")

_Key = tuple[str, tuple[int, ...]]  # a kind of line, and which of its numbers are not used


@dataclass(slots=True)
class _Tally:
    example: str  # the first such line, without its stamp and logger name
    partly_drawn: bool
    curve_lines_before: int  # how many lines with a curve came before the first one
    among_curves: bool = False  # a line with a curve came between two of these
    count: int = 0
    lines: list[int] = field(default_factory=list)
    changing: set[int] = field(default_factory=set)


class UnreadFinder:
    """Keeps `info.preview.unread` current, and warns of the kinds that name a measure."""

    def __init__(self, info: SourceInfo) -> None:
        self._info = info
        self._tallies: dict[_Key, _Tally] = {}
        self._window = 0
        self._curve_lines = 0
        self._warnings: list[str] = []

    def read(self, block: LineBlock, layouts: Sequence[LineLayout], ids: Ints) -> None:
        numbering: dict[_Key | None, int] = {None: 0}
        kinds = np.array([numbering.setdefault(_key(it), len(numbering)) for it in layouts])[ids]
        drawn = np.array([bool(it.values) for it in layouts])[ids]
        curve_lines = self._curve_lines + np.cumsum(drawn)
        self._curve_lines = int(curve_lines[-1])
        keys, rows = list(numbering), np.flatnonzero(kinds)
        windows = block.lines[rows] // _WINDOW_LINES
        for part in np.split(rows, np.flatnonzero(np.diff(windows)) + 1) if len(rows) else ():
            self._enter(int(block.lines[part[0]]) // _WINDOW_LINES)
            part = part[np.argsort(kinds[part], kind="stable")]
            starts = [0, *(np.flatnonzero(np.diff(kinds[part])) + 1).tolist()]
            for start, end, kind in zip(
                starts, [*starts[1:], len(part)], kinds[part[starts]].tolist(), strict=True
            ):
                key = keys[kind]
                assert key
                if key not in self._tallies:
                    row = int(part[start])
                    layout = layouts[ids[row]]
                    example = _body(block, row, layout)
                    self._tallies[key] = _Tally(example, bool(layout.values), int(curve_lines[row]))
                tally = self._tallies[key]
                tally.among_curves = bool(curve_lines[part[end - 1]] > tally.curve_lines_before)
                self._count(key, part[start:end], block, layouts, ids)

    def _enter(self, window: int) -> None:
        if window != self._window and len(self._tallies) > _MAX_KINDS:
            self._tallies = dict(
                nlargest(_MAX_KINDS, self._tallies.items(), lambda it: (it[1].count, it[1].lines))
            )
        self._window = window

    def _count(
        self, key: _Key, rows: Ints, block: LineBlock, layouts: Sequence[LineLayout], ids: Ints
    ) -> None:
        tally = self._tallies[key]
        for nth in _sampled(tally.count, tally.count + len(rows)):
            row = int(rows[nth - tally.count])
            if nth and len(tally.changing) < len(key[1]):
                text = _body(block, row, layouts[ids[row]])
                pairs = enumerate(zip(_texts(tally.example), _texts(text), strict=False))
                tally.changing |= {at for at, (a, b) in pairs if a != b and at in key[1]}
            if nth < _FIRST_LINES:
                tally.lines.append(int(block.lines[row]))
        tally.count += len(rows)

    def publish(self, series: Iterable[SeriesName]) -> None:
        """List what has been found so far, given the series that the file has."""
        drawn = {(word, it.split) for it in series for word in (*_measures(it.name), "score")}
        ranked = []
        for (kind, _), tally in self._tallies.items():
            if tally.changing:
                # As under "Best results:", where a few lines repeat a kind that has a curve.
                twin = self._tallies.get((kind, ()))
                repeats = twin is not None and twin.count > tally.count
                if listed := _listed(kind, tally, drawn, repeats):
                    order = (not listed.measure, not tally.among_curves, -tally.count)
                    ranked.append(((*order, tally.lines, kind), listed))
        found = [listed for _, listed in sorted(ranked, key=lambda pair: pair[0])]
        self._info.preview.unread = found[:MAX_LISTED]
        for text in self._warnings:
            del self._info.notes[text]
        warned = {_warning(it): it for it in found[:_MAX_WARNINGS] if it.measure}
        self._warnings = list(warned)
        for text, unread in warned.items():
            self._info.note("warning", text, unread.first_lines, unread.count)


def _body(block: LineBlock, row: int, layout: LineLayout) -> str:
    return block.text(row, layout.shape, (layout.body, len(layout.shape))).strip()[:MAX_CHARS]


def _sampled(start: int, end: int) -> Iterator[int]:
    """Yield which occurrences to compare: the first 32, then 16 each time the count doubles."""
    while True:
        stride = 1 << max(start.bit_length() - 5, 0)
        start = -(-start // stride) * stride
        if start >= end:
            return
        yield start
        start += 1


def _key(layout: LineLayout) -> _Key | None:
    if layout.kind in ("blank", "statistics", "header") or not _has_number(
        layout.shape, layout.body
    ):
        return None
    if layout.last_draw_only and not layout.values:
        return None  # an earlier drawing of a bar whose last one is read
    used = (layout.epoch, layout.counter, layout.total, layout.rank, *(layout.bar or ()))
    values = (span for value in layout.values for span in (value.span, value.key_span))
    spans = tuple(filter(None, (*used, *values)))
    return _key_of_shape(layout.shape[: layout.body + MAX_CHARS], layout.body, spans)


@lru_cache(maxsize=4096)
def _key_of_shape(shape: str, body: int, used: tuple[Span, ...]) -> _Key | None:
    kind, numbers = split_line(shape, body)
    unused = tuple(
        at
        for at, ((start, end), _) in enumerate(numbers)
        if not used or not any(start < right and left < end for left, right in used)
    )
    return (kind, unused) if numbers else None


@lru_cache(maxsize=256)
def _texts(text: str) -> list[str]:
    return [text[slice(*number.span)] for number in split_line(text)[1]]


def _measures(label: str) -> list[str]:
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


def _listed(
    kind: str, tally: _Tally, drawn: Set[tuple[str, str]], repeats: bool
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
        if not tally.partly_drawn and not number.isdigit() and not _measures(label):
            # As in `Loss at step 3: 0.4` and `0.4 loss`.
            label = re.sub(r"(?<![\w@])[\d.]+", "", text)
        elif number.isdigit():  # `Error 404` and `return code 1` measure nothing
            label = "" if re.search(r"(?i)err|return|\d$", label) else last
        named = _measures(label)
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
    return in_brackets or bookkeeping or progress or bool(_RECAP.search(number.label))


def _suggested_name(number: LineNumber) -> str:
    parts = [word for word in number.label.split() if word.lower() not in _FILLERS]
    return " ".join(parts[-_NAME_WORDS:])


def _warning(unread: UnreadLines) -> str:
    quoted = unread.example[:_QUOTED_CHARS] + "…" * (len(unread.example) > _QUOTED_CHARS)
    return (
        f"{unread.count:,} lines such as “{quoted}” seem to hold a metric ({unread.measure}) "
        "that was not read, so it has no curve."
    )
