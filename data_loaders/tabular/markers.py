"""Turns markers, or a column of phase names, into intervals and events."""

import re
from typing import NamedTuple

import numpy as np

from wattline.columns.arrays import Floats, Ints, Mask, distinct, rows_by_code
from wattline.data_loaders.errors import LoadError, Reread
from wattline.data_loaders.parser import ReadContext
from wattline.data_loaders.tables import Fact, OpenInterval, SourceInfo, Tables, table_of
from wattline.data_loaders.tabular.cells import is_missing, note_lines
from wattline.data_loaders.tabular.columns import LONGEST_NAME

MOST_NAMES = 200  # past this many, counters in the names are folded
MOST_EVENTS = 10_000
_MOST_SHOWN_OPEN = 5_000

_EDGE = r"(?P<edge>start|begin|end|stop)"
_EDGES = [
    re.compile(rf"(?P<name>.+?)[-_ :./]+{_EDGE}(?P<counter>[-_ :]\d+)?", re.I),
    re.compile(rf"{_EDGE}(?:[-_ :./]+(?P<name>.+))?(?P<counter>)", re.I),
]
_NOTHING = ("__unset__", "__other__")
_CHECKPOINT = re.compile(r"(?:^|[\W_])(?:checkpoint|ckpt|saved?)(?:$|[\W_\d])", re.I)
_MOMENT = re.compile(r"^__.*__$|(?:^|[\W_])(?:done|finished|completed?|reached|resumed)$", re.I)


# What a marker does. One that holds begins a phase that lasts until the next marker.
_START, _END, _HOLD, _EVENT, _NO_PHASE = range(5)


class _Marks(NamedTuple):
    """Markers, in time order."""

    time_s: Floats
    label: Ints
    line: Ints
    again_s: Floats  # for a start, when its name next starts; NaN if it has not

    def take(self, which: Ints) -> "_Marks":
        return _Marks._make(column[which] for column in self)


class PhaseReader:
    """Reads markers or, with `per_row`, the name of the phase that each row lies in.

    A marker whose phase has not ended is kept, and read again with the next block. So is one that
    must wait for any late marker that belongs before it.
    """

    def __init__(self, per_row: bool, info: SourceInfo, context: ReadContext) -> None:
        self._per_row, self._info, self._limits = per_row, info, context.limits
        self._folds = bool(context.hints.get("fold_marker_names"))
        self._lag_s: float = context.hints.get("marker_lag_s", 0.0)
        self._labels: dict[str, int] = {}
        self._meanings: list[tuple[int, int]] = []  # by label: what it does, and to which name
        self._names: dict[str, int] = {}
        self._kept = _Marks(np.empty(0), np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0))
        self._open: list[tuple[str, float, float]] = []  # name, start, and end if that is known
        self._latest_s, self._events = -np.inf, 0

    def read(self, time_s: Floats, codes: np.ndarray, texts: list[str], lines: Ints) -> Tables:
        """Take in markers, whose names are `codes` into `texts`, in file order."""
        if not len(time_s):
            return Tables()
        known = np.zeros(len(texts), np.int64)
        for code in distinct(codes):
            known[code] = self._label(texts[code])
        latest_s = np.maximum(np.maximum.accumulate(time_s), self._latest_s)
        if (lag_s := float((latest_s - time_s).max())) > self._lag_s:
            # Several processes append, so markers wait a while for any that belong before them.
            raise Reread(marker_lag_s=max(10 * lag_s, 1.0))
        self._latest_s = latest_s[-1]
        new = time_s, known[codes], lines, np.full(len(lines), np.nan)
        marks = _Marks._make(map(np.append, self._kept, new))
        if not self._lag_s:
            return self._settle(marks, len(marks.line))
        marks = marks.take(np.argsort(marks.time_s, kind="stable"))
        return self._settle(marks, int(np.searchsorted(marks.time_s, latest_s[-1] - self._lag_s)))

    def still_open(self, end_s: float) -> list[OpenInterval]:
        """Return the phases that have not been given out, cut off at `end_s`."""
        return [OpenInterval(*it[:2], float(np.fmin(it[2], end_s)), False) for it in self._open]

    def finish(self, end_s: float) -> list[Tables]:
        """Return the remaining phases. One that no marker ends stays open to the data's end."""
        if not len(self._kept.line):
            return []
        settled = self._settle(self._kept, len(self._kept.line))
        (act, name), (start_s, _, _, again_s) = self._meaning_of(self._kept), self._kept
        ends = ~np.isnan(again_s) | self._per_row
        for these, end in ((ends, "where it next starts"), (~ends, "with the data")):
            lost = name[these & (act == _START)]
            for code in np.unique(lost)[:10].tolist():
                text = f"The phase {list(self._names)[code]!r} has no end marker, so it ends {end}."
                self._info.note("warning", text, count=int((lost == code).sum()))
        self._open = [it for it in self._open if np.isnan(it[2]) and not self._per_row]
        return [settled, self._intervals(name[ends], start_s[ends], np.fmin(again_s[ends], end_s))]

    def _label(self, text: str) -> int:
        text = text[:LONGEST_NAME]
        if self._folds:
            text = re.sub(r"[-_ :=#]*\d+", "", text).lstrip("-_ :") or (text and "phase")
            note = f"Over {MOST_NAMES} phase names differ by a counter, so digits were dropped."
            self._info.note("assumed", note)
        if text not in self._labels:
            act, name = _marker_action(text, self._per_row)
            self._labels[text] = len(self._labels)
            self._meanings.append((act, self._names.setdefault(name, len(self._names))))
            if len(self._names) > MOST_NAMES and re.search(r"\d", name):
                raise Reread(fold_marker_names=True)
            if len(self._names) > (most := self._limits.series):
                message = f"The file has more than the limit of {most:,} phase names."
                raise LoadError(message, self._info.preview)
        return self._labels[text]

    def _meaning_of(self, marks: _Marks) -> Ints:
        """Return two rows: what each marker does, and to which name."""
        return np.array(self._meanings).T.take(marks.label, axis=1)

    def _settle(self, marks: _Marks, ready: int) -> Tables:
        """Give out the events of the first `ready` markers, and the phases that those end."""
        (act, name), count = self._meaning_of(marks), len(marks.line)
        ends = np.where(act == _START, count, -1)  # of each phase: `count` if no marker ends it
        edges = np.flatnonzero(act <= _END)
        for own in (edges[rows] for rows in rows_by_code(name[edges])):
            opening, closing = _pair(is_start := act[own] == _START)
            ends[own[opening]], starts = own[closing], own[is_start]
            earlier = starts[:-1]
            marks.again_s[earlier] = np.fmin(marks.again_s[earlier], marks.time_s[starts[1:]])
        if (act == _HOLD).any():
            turns = np.flatnonzero(np.diff(name, prepend=-1)) if self._per_row else np.arange(count)
            ends[turns] = np.where(act[turns] == _HOLD, np.append(turns[1:], count), ends[turns])

        unended = np.flatnonzero(ends >= ready)
        self._kept = marks.take(np.append(unended[unended < ready], np.arange(ready, count)))
        shown, names = unended[-_MOST_SHOWN_OPEN:], list(self._names)
        end_s = marks.time_s.take(ends[shown], mode="clip")
        end_s = np.where(ends[shown] < count, end_s, marks.again_s[shown])
        spans = zip(name[shown], marks.time_s[shown].tolist(), end_s.tolist(), strict=True)
        self._open = [(names[code], *span) for code, *span in spans]

        # Each phase is listed at the marker that ends it: one that held first, then a pair.
        done = np.flatnonzero((ends >= 0) & (ends < ready))
        done = done[np.argsort(2 * ends[done] + (act[done] == _START), kind="stable")]
        found = self._intervals(name[done], marks.time_s[done], marks.time_s[ends[done]])
        stray = act[:ready] == _END
        stray[ends[done[act[done] == _START]]] = False
        text = "End markers with no start were kept as marks."
        note_lines(self._info, "assumed", text, marks.line[:ready][stray])
        found.facts = self._facts(marks.take(np.flatnonzero(stray | (act[:ready] == _EVENT))))
        return found

    def _intervals(self, name: Ints, start_s: Floats, end_s: Floats) -> Tables:
        inferred = np.zeros(len(name), bool)
        table = {"name": name, "start_s": start_s, "end_s": end_s, "inferred": inferred}
        return Tables(intervals=table_of(table, name=list(self._names)) if len(name) else None)

    def _facts(self, marks: _Marks) -> list[Fact]:
        most, texts = max(MOST_EVENTS - self._events, 0), list(self._labels)
        self._events += len(marks.line)
        if self._events > MOST_EVENTS:
            self._info.note("assumed", f"Only the first {MOST_EVENTS:,} single marks are shown.")
        types = ["checkpoint" if _CHECKPOINT.search(text) else "mark" for text in texts]
        return [
            Fact("event", texts[label], {"type": types[label]}, line, time_s)
            for time_s, label, line, _ in zip(*(it[:most].tolist() for it in marks), strict=True)
        ]


def _pair(is_start: Mask) -> tuple[Ints, Ints]:
    """Let each end of one name close its latest open start. Return the places of both."""
    change = 2 * is_start - 1
    depth = np.cumsum(change)
    floor = np.minimum.accumulate(depth - change)  # an end that closes nothing lowers it
    edges = np.flatnonzero(depth >= floor)
    # Sorted by their level of nesting, a start and its end are neighbours.
    edges = edges[np.argsort((depth - floor + ~is_start)[edges], kind="stable")]
    closing = np.flatnonzero(~is_start[edges])
    return edges[closing - 1], edges[closing]


def _marker_action(text: str, per_row: bool) -> tuple[int, str]:
    if is_missing(text) or text.lower() in _NOTHING:
        return _NO_PHASE, ""
    if found := next(filter(None, (pattern.fullmatch(text) for pattern in _EDGES)), None):
        name = (found["name"] or "run") + (found["counter"] or "")
        starts = found["edge"].lower() in ("start", "begin")
        if per_row:
            return (_HOLD, name) if starts else (_NO_PHASE, "")
        return _START if starts else _END, name
    if per_row:
        return (_NO_PHASE, "") if text.startswith("__") else (_HOLD, text)
    is_moment = _CHECKPOINT.search(text) or _MOMENT.search(text)
    return (_EVENT, "") if is_moment else (_HOLD, text)
