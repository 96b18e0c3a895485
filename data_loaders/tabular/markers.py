"""Turns markers, or a column of phase names, into intervals and events."""

import copy
import re
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from wattline.columns.column import Floats, Ints
from wattline.data_loaders.arrays import distinct
from wattline.data_loaders.errors import LoadError, Reread
from wattline.data_loaders.parser import ReadContext
from wattline.data_loaders.tables import (
    Fact,
    OpenInterval,
    SourceInfo,
    Tables,
    label_column,
    table_of,
)
from wattline.data_loaders.tabular.cells import is_missing, note_lines
from wattline.data_loaders.tabular.columns import LONGEST_NAME
from wattline.data_loaders.tabular.pairing import NOTHING_OPEN, OpenStarts, pair

MOST_NAMES = 200  # past this many, counters in the names are folded
MOST_EVENTS = 10_000
_MOST_SHOWN_OPEN = 1_000

_EDGE = r"(?P<edge>start|begin|end|stop)"
_EDGES = [
    re.compile(rf"(?P<name>.+?)[-_ :./]+{_EDGE}(?P<counter>[-_ :]\d+)?", re.I),
    re.compile(rf"{_EDGE}(?:[-_ :./]+(?P<name>.+))?(?P<counter>)", re.I),
]
_NOTHING = ("__unset__", "__other__")
_CHECKPOINT = re.compile(r"(?:^|[\W_])(?:checkpoint|ckpt|saved?)(?:$|[\W_\d])", re.I)
_MOMENT = re.compile(r"^__.*__$|(?:^|[\W_])(?:done|finished|completed?|reached|resumed)$", re.I)


class _Action(IntEnum):
    START = 0
    END = 1
    HOLD = 2  # lasts until the next marker
    EVENT = 3
    NOTHING = 4


class _Marks(NamedTuple):
    time_s: Floats
    label: Ints
    line: Ints

    def take(self, which: np.ndarray | slice) -> "_Marks":
        return _Marks(self.time_s[which], self.label[which], self.line[which])


class PhaseReader:
    """Reads markers or, with `per_row`, the name of the phase that each row lies in."""

    def __init__(self, per_row: bool, info: SourceInfo, context: ReadContext) -> None:
        self._per_row, self._info, self._limits = per_row, info, context.limits
        self._folds = bool(context.hints.get("fold_marker_names"))
        self._lag_s: float = context.hints.get("marker_lag_s", 0.0)
        self._labels: dict[str, int] = {}
        self._actions: list[_Action] = []  # by label
        self._name_of: list[int] = []  # by label
        self._names: dict[str, int] = {}
        self._waiting = _Marks(np.empty(0), np.empty(0, np.int64), np.empty(0, np.int64))
        self._latest_s = -np.inf
        self._open = NOTHING_OPEN
        self._held: tuple[int, float] = (-1, np.nan)  # the name that holds, and since when
        self._events = 0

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
        marks = _Marks(time_s, known[codes], lines)
        if self._lag_s:
            marks = _Marks._make(map(np.append, self._waiting, marks))
            marks = marks.take(np.argsort(marks.time_s, kind="stable"))
            ready = np.searchsorted(marks.time_s, self._latest_s - self._lag_s)
            marks, self._waiting = marks.take(slice(ready)), marks.take(slice(ready, None))
        return self._apply(marks)

    def open_intervals(self, end_s: float) -> list[OpenInterval]:
        """Return the phases that have not ended, cut off at `end_s`."""
        names = list(self._names)
        if 0 < len(self._waiting.time_s) <= 10 * _MOST_SHOWN_OPEN:
            ahead = copy.copy(self)
            ahead._info, ahead._waiting = SourceInfo(""), self._waiting.take(slice(0))
            closed = ahead._apply(self._waiting).intervals
            rows = [] if closed is None else closed.itertuples(index=False)
            return [OpenInterval(*row) for row in rows] + ahead.open_intervals(end_s)
        spans = list(
            zip(*(column[-_MOST_SHOWN_OPEN:].tolist() for column in self._open), strict=True)
        )
        if self._held[0] >= 0:
            spans.append((*self._held, np.nan))
        return [
            OpenInterval(names[name], start_s, float(np.fmin(again_s, end_s)), False)
            for name, start_s, again_s in spans
        ]

    def finish(self, end_s: float) -> list[Tables]:
        """Return the remaining phases. Those that last to the end of the data stay open."""
        if not self._labels:
            return []
        found = [self._apply(self._waiting)]
        self._waiting = self._waiting.take(slice(0))
        name, start_s, again_s = self._open
        restarted = ~np.isnan(again_s)
        for these, end in ((restarted, "where it next starts"), (~restarted, "with the data")):
            for code in np.unique(name[these])[:10].tolist():
                text = f"The phase {list(self._names)[code]!r} has no end marker, so it ends {end}."
                self._info.note("warning", text, count=int((name[these] == code).sum()))
        found.append(self._intervals(name[restarted], start_s[restarted], again_s[restarted]))
        self._open = OpenStarts(name[~restarted], start_s[~restarted], again_s[~restarted])
        if self._per_row and self._held[0] >= 0:
            found.append(self._intervals(*(np.array([value]) for value in (*self._held, end_s))))
            self._held = (-1, np.nan)
        return found

    def _label(self, text: str) -> int:
        text = text[:LONGEST_NAME]
        if self._folds:
            text = re.sub(r"[-_ :=#]*\d+", "", text).lstrip("-_ :") or (text and "phase")
        if text not in self._labels:
            act, name = _marker_action(text, self._per_row)
            self._labels[text] = len(self._labels)
            self._actions.append(act)
            self._name_of.append(self._names.setdefault(name, len(self._names)))
            self._check_names(name)
        return self._labels[text]

    def _check_names(self, newest: str) -> None:
        if self._folds:
            text = f"Over {MOST_NAMES} phase names differ by a counter, so digits were dropped."
            self._info.note("assumed", text)
        elif len(self._names) > MOST_NAMES and re.search(r"\d", newest):
            raise Reread(fold_marker_names=True)
        if len(self._names) > self._limits.series:
            raise LoadError(
                f"The file has more than the limit of {self._limits.series:,} phase names.",
                self._info.preview,
            )

    def _apply(self, marks: _Marks) -> Tables:
        """Act on markers that are in time order."""
        if not len(marks.time_s):
            return Tables()
        act = np.array(self._actions, np.int8)[marks.label]
        name = np.array(self._name_of)[marks.label]
        edges = np.flatnonzero(act <= _Action.END)
        pairs = pair(self._open, name[edges], marks.time_s[edges], act[edges] == _Action.START)
        self._open = pairs.still_open

        # Each interval is listed at the marker that ends it: the held phase first, then a pair.
        names, starts = np.full((len(act), 2), -1), np.empty((len(act), 2))
        ends = edges[pairs.ends]
        names[ends, 1], starts[ends, 1] = name[ends], pairs.start_s
        if self._held[0] >= 0 or (act == _Action.HOLD).any():
            holds = np.append(self._held[0], np.where(act == _Action.HOLD, name, -1))
            since_s = np.append(self._held[1], marks.time_s)
            changes = np.flatnonzero(np.diff(holds)) if self._per_row else np.arange(len(act))
            begun = np.append(0, changes + 1)
            names[changes, 0], starts[changes, 0] = holds[begun[:-1]], since_s[begun[:-1]]
            self._held = int(holds[begun[-1]]), float(since_s[begun[-1]])
        listed = np.flatnonzero(names.ravel() >= 0)
        found = self._intervals(
            names.ravel()[listed], starts.ravel()[listed], marks.time_s[listed // 2]
        )

        strays = np.sort(edges[pairs.strays])
        text = "End markers with no start were kept as marks."
        note_lines(self._info, "assumed", text, marks.line[strays])
        found.facts = self._facts(
            marks.take(np.union1d(np.flatnonzero(act == _Action.EVENT), strays))
        )
        return found

    def _intervals(self, name: Ints, start_s: Floats, end_s: Floats) -> Tables:
        if not len(name):
            return Tables()
        table = {
            "name": label_column(name, list(self._names)),
            "start_s": start_s,
            "end_s": end_s,
            "inferred": np.zeros(len(name), bool),
        }
        return Tables(intervals=table_of(table))

    def _facts(self, marks: _Marks) -> list[Fact]:
        kept = marks.take(slice(max(MOST_EVENTS - self._events, 0)))
        self._events += len(marks.time_s)
        if self._events > MOST_EVENTS:
            self._info.note("assumed", f"Only the first {MOST_EVENTS:,} single marks are shown.")
        texts = list(self._labels)
        return [
            Fact("event", texts[label], {"type": _event_type(texts[label])}, line, time_s)
            for time_s, label, line in zip(*(column.tolist() for column in kept), strict=True)
        ]


def _marker_action(text: str, per_row: bool) -> tuple[_Action, str]:
    if is_missing(text) or text.lower() in _NOTHING:
        return _Action.NOTHING, ""
    if found := next(filter(None, (pattern.fullmatch(text) for pattern in _EDGES)), None):
        name = (found["name"] or "run") + (found["counter"] or "")
        starts = found["edge"].lower() in ("start", "begin")
        if per_row:
            return (_Action.HOLD, name) if starts else (_Action.NOTHING, "")
        return _Action.START if starts else _Action.END, name
    if per_row:
        return (_Action.NOTHING, "") if text.startswith("__") else (_Action.HOLD, text)
    is_moment = _CHECKPOINT.search(text) or _MOMENT.search(text)
    return (_Action.EVENT, "") if is_moment else (_Action.HOLD, text)


def _event_type(text: str) -> str:
    return "checkpoint" if _CHECKPOINT.search(text) else "mark"
