"""Finds the kinds of line that recur with a changing number that is not drawn."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from heapq import nlargest

import numpy as np

from wattline.data_loaders.names import SeriesName
from wattline.data_loaders.tables import SourceInfo
from wattline.data_loaders.text.block import Ints, LineBlock, place, places
from wattline.data_loaders.text.layout import LineLayout, Span
from wattline.data_loaders.text.line_kinds import MAX_CHARS, find_name, split_line
from wattline.data_loaders.text.unread_listing import (
    KindTally,
    listing_of,
    measures_in,
    warning_about,
)

MAX_LISTED = 50
_MAX_WARNINGS = 3
_MAX_KINDS = 2_000  # kept at the end of each window; the rarest are forgotten
_WINDOW_LINES = 8_192  # windows go by line number, so that chunk sizes change nothing
_FIRST_LINES = 5
_MAX_NAMES = 8  # past this, the digits in a name count along, as in `sample17`
_has_number = re.compile(r"0|nan|NaN|inf\b").search

_Key = tuple[str, tuple[int, ...]]  # a kind of line, and which of its numbers are not used


class UnreadFinder:
    """Keeps `info.preview.unread` current, and warns of the kinds that name a measure."""

    def __init__(self, info: SourceInfo) -> None:
        self._info = info
        self._tallies: dict[_Key, KindTally] = {}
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
                    self._tallies[key] = KindTally(
                        example, bool(layout.values), int(curve_lines[row])
                    )
                tally = self._tallies[key]
                tally.among_curves = bool(curve_lines[part[end - 1]] > tally.curve_lines_before)
                _count(tally, key[1], part[start:end], block, layouts, ids)
                if len(tally.by_name) <= _MAX_NAMES and (name := _numbered_name(key)):
                    _count_by_name(tally, key[1], name, part[start:end], block, layouts, ids)

    def _enter(self, window: int) -> None:
        if window != self._window and len(self._tallies) > _MAX_KINDS:
            self._tallies = dict(
                nlargest(_MAX_KINDS, self._tallies.items(), lambda it: (it[1].count, it[1].lines))
            )
        self._window = window

    def publish(self, series: Iterable[SeriesName]) -> None:
        """List what has been found so far, given the series that the file has."""
        drawn = {(word, it.split) for it in series for word in (*measures_in(it.name), "score")}
        ranked = []
        for (kind, _), tally in self._tallies.items():
            if not tally.changing:
                continue
            # As under "Best results:", where a few lines repeat a kind that has a curve.
            twin = self._tallies.get((kind, ()))
            repeats = twin is not None and twin.count > tally.count
            apart = len(tally.by_name) <= _MAX_NAMES and 2 * len(tally.by_name) <= tally.count
            named = {f"{kind} ({name})": it for name, it in tally.by_name.items() if apart}
            for own_kind, own in (named or {kind: tally}).items():
                if listed := listing_of(own_kind, own, drawn, repeats):
                    order = (not listed.measure, not tally.among_curves, -own.count)
                    ranked.append(((*order, own.lines, own_kind), listed))
        found = [listed for _, listed in sorted(ranked, key=lambda pair: pair[0])]
        self._info.preview.unread = found[:MAX_LISTED]
        for text in self._warnings:
            del self._info.notes[text]
        warned = {warning_about(it): it for it in found[:_MAX_WARNINGS] if it.measure}
        self._warnings = list(warned)
        for text, unread in warned.items():
            self._info.note("warning", text, unread.first_lines, unread.count)


def _count(
    tally: KindTally,
    unused: tuple[int, ...],
    rows: Ints,
    block: LineBlock,
    layouts: Sequence[LineLayout],
    ids: Ints,
) -> None:
    for nth in _sampled(tally.count, tally.count + len(rows)):
        row = int(rows[nth - tally.count])
        if nth and len(tally.changing) < len(unused):
            text = _body(block, row, layouts[ids[row]])
            pairs = enumerate(zip(_texts(tally.example), _texts(text), strict=False))
            tally.changing |= {at for at, (a, b) in pairs if a != b and at in unused}
        if nth < _FIRST_LINES:
            tally.lines.append(int(block.lines[row]))
    tally.count += len(rows)


@lru_cache(maxsize=4096)
def _numbered_name(key: _Key) -> str | None:
    """Return the first word with digits, such as `top0`, just before an unused number."""
    labels = key[0].split("#")
    names = (labels[at].strip().rpartition(" ")[2] for at in key[1])
    return next((name for name in names if "0" in name), None)


def _count_by_name(
    tally: KindTally,
    unused: tuple[int, ...],
    name: str,
    rows: Ints,
    block: LineBlock,
    layouts: Sequence[LineLayout],
    ids: Ints,
) -> None:
    distinct, which = np.unique(ids[rows], return_inverse=True)
    used = [layouts[at] for at in distinct.tolist()]
    table = places([place(it.shape, find_name(it.shape, it.body, name) or (0, 0)) for it in used])
    texts = block.texts(rows, table, which).dictionary_encode()
    for code, text in enumerate(texts.dictionary.to_pylist()[: _MAX_NAMES + 1]):
        own = rows[texts.indices.to_numpy() == code]
        first = KindTally(_body(block, own[0], layouts[ids[own[0]]]), tally.partly_drawn, 0)
        named = tally.by_name.setdefault(text.decode(errors="replace"), first)
        _count(named, unused, own, block, layouts, ids)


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
