"""Reads the durations that a log's lines state, and the elapsed time of its progress bars."""

import re
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from wattline.data_loaders.durations import UNIT_S, DurationKey, add_durations, read_duration_key
from wattline.data_loaders.names import SPLIT_WORDS, words
from wattline.data_loaders.tables import DurationId, Durations, Split
from wattline.data_loaders.text.block import Flags, Floats, Ints, LineBlock, place, places
from wattline.data_loaders.text.layout import LineLayout, Span
from wattline.data_loaders.text.series import Positions

_MAX_SHAPE = 2_000
_MAX_KINDS = 64  # of duration in one log
_NOT_RESULTS = ("dump", "statistics", "header", "row", "blank")
_UNIT = "|".join(sorted(UNIT_S, key=len, reverse=True))
_AMOUNT = re.compile(
    r"(?<![\w.])(?:(?:(?P<h>0)(?::|h ?))?(?P<m>0)(?::|m(?:in)? ?)(?P<s>0(?:\.0)?)(?:s(?:ec)?\b)?"
    r"|(?P<number>0(?:\.0)?(?:[eE][-+]?0)?)"
    rf"(?: ?\(?(?P<unit>(?:{_UNIT})(?:/[a-z]{{2,9}})?|[a-z]{{2,10}}/s(?:ec)?)\b"
    # After a space, a would-be unit that has a value of its own is the next key.
    r"(?! ?[:=]|(?<= [smh]) 0))?)"
)
_BAR = re.compile(
    r"(?:0%\|[^|]{0,1000}+\| {0,9}(?P<done>0)/(?P<total>0)|(?<![\w.])(?P<count>0)it)"
    r" \[(?:(?P<h>0):)?(?P<m>0):(?P<s>0)[<,]"
)
_SEPARATOR = re.compile(r"[,;|\[\]{}\t]| - | {2}|━|\bnan\b|: (?=.*\w)|\. |^\)")
_DATA_TIME = re.compile(r"(?i)\bdata(?:[ _]time)?\W{1,4}0")
_SAYS_ANY = re.compile(r"(?i)time|wall|elaps|took|cost|dura|ups|dt|avg|sec|[/ 0(][mµu]?[smh]|min")


class _Stated(NamedTuple):
    """Where the lines of one shape state one duration."""

    identity: DurationId
    key: DurationKey
    parts: tuple[tuple[Span, float], ...]  # each number, and what to multiply it by
    done: Span | None = None  # these two are a progress bar's
    total: Span | None = None


def _split_in(text: str) -> Split | None:
    return next((SPLIT_WORDS[word] for word in words(text)[::-1] if word in SPLIT_WORDS), None)


def _clock_parts(match: re.Match[str]) -> tuple[tuple[Span, float], ...]:
    return tuple((match.span(unit), UNIT_S[unit]) for unit in "hms" if match[unit])


@lru_cache(maxsize=4096)
def _find(
    shape: str, body: int, splits: frozenset[Split | None], first_value: int, counted: bool
) -> tuple[_Stated, ...]:
    """The durations in a shape. `splits` are those of its values, which start at `first_value`."""
    on_eval_line = splits == {"eval"}
    if bar := _BAR.search(shape, body):
        title = shape[body : bar.start()]
        split = _split_in(title) or ("eval" if on_eval_line else None)
        titled = bool(split or splits or "epoch" in title.lower())
        if not titled and any(map(str.isalpha, title)):
            return ()
        identity = DurationId("bar", "progress bar", split, False)
        done = bar.span("done" if bar["done"] else "count")
        total = bar.span("total") if bar["total"] and not titled else None
        return (_Stated(identity, DurationKey("bar", split, 1.0), _clock_parts(bar), done, total),)
    found: dict[DurationId, _Stated] = {}
    start, beside_data_time = body, bool(_DATA_TIME.search(shape))
    for match in _AMOUNT.finditer(shape, body):
        label = _SEPARATOR.split(shape[start : match.start()])[-1].strip(" :='\"(")
        start, unit = match.end(), match["unit"] or ""
        named = any(map(str.isalpha, label))
        if not (named or (splits and unit)):
            continue
        key = read_duration_key(label, unit if match["number"] else "s", beside_data_time)
        if key is None or not (named or key.unit_s <= 1):
            continue
        if not (key.split or counted or "runtime" in label) and match.start() <= first_value:
            # As in `Test: Total time: 0:45`. After `val_loss: 0.4`, a time may be the epoch's.
            key = key._replace(split=_split_in(shape[body : match.start()]))
        parts = ((match.span("number"), 1.0),) if match["number"] else _clock_parts(match)
        name = label.replace("0", "").strip() if named else "time"
        identity = DurationId(key.kind, name, key.split, on_eval_line)
        found.setdefault(identity, _Stated(identity, key, parts))
    return tuple(found.values())


def _stated_in(layout: LineLayout) -> tuple[_Stated, ...]:
    shape = layout.shape
    if layout.kind in _NOT_RESULTS or len(shape) > _MAX_SHAPE or not _SAYS_ANY.search(shape):
        return ()
    splits = frozenset(value.split for value in layout.values)
    first_value = min((value.span[0] for value in layout.values), default=len(shape))
    return _find(shape, layout.body, splits, first_value, layout.total is not None)


class DurationFinder:
    def __init__(self) -> None:
        self._kinds: set[DurationId] = set()

    def read(
        self,
        block: LineBlock,
        layouts: Sequence[LineLayout],
        ids: Ints,
        at: Positions,
        times_s: Floats,
        stamped: Flags,
    ) -> Durations:
        """The block's durations. Where the log has a clock, only those of evaluations matter."""
        by_identity: dict[DurationId, dict[int, _Stated]] = defaultdict(dict)
        for number, layout in enumerate(layouts):
            for stated in _stated_in(layout):
                by_identity[stated.identity][number] = stated
        found: Durations = {}
        untimed = np.isnan(times_s)
        for identity, by_layout in by_identity.items():
            wanted = untimed | stamped if _may_be_eval(identity) else untimed
            has = np.isin(np.arange(len(layouts)), list(by_layout))[ids]
            rows = np.flatnonzero(has & wanted & (at.rank <= 0))
            if not len(rows):
                continue
            columns = _numbers(block, layouts, by_layout, rows, ids[rows])
            totals = columns.pop("total", np.zeros(len(rows)))
            columns |= {"time_s": times_s[rows], "step": at.step[rows], "epoch": at.epoch[rows]}
            columns["line"] = block.lines[rows].astype(np.float64)
            # Bars with no title are told apart by their totals.
            for total in list(dict.fromkeys(totals.tolist()) if totals.any() else [0.0]):
                each = (
                    identity._replace(label=f"progress bar of {total:,.0f}") if total else identity
                )
                if each in self._kinds or len(self._kinds) < _MAX_KINDS:
                    self._kinds.add(each)
                    add_durations(found, each, columns, np.flatnonzero(totals == total))
        return found


def _may_be_eval(identity: DurationId) -> bool:
    return identity.split == "eval" and identity.kind != "per_step"


def _numbers(
    block: LineBlock,
    layouts: Sequence[LineLayout],
    by_layout: dict[int, _Stated],
    rows: Ints,
    ids: Ints,
) -> dict[str, Floats]:
    """The seconds in these rows, and a progress bar's count and total."""

    def read(spans: dict[int, Span | None]) -> Floats:
        table = places([place(it.shape, spans.get(number)) for number, it in enumerate(layouts)])
        values, has = np.zeros(len(rows)), (table[0] >= 0)[ids]
        if has.any():
            values[has] = block.numbers(rows[has], table, ids[has])
        return values

    def factors(of: dict[int, float]) -> Floats:
        return np.array([of.get(number, 0.0) for number in range(len(layouts))])[ids]

    seconds = np.zeros(len(rows))
    for index in range(max(len(stated.parts) for stated in by_layout.values())):
        parts = {n: it.parts[index] for n, it in by_layout.items() if index < len(it.parts)}
        scale = factors({n: by * (by_layout[n].key.unit_s or 1) for n, (_, by) in parts.items()})
        seconds += read({n: span for n, (span, _) in parts.items()}) * scale
    if rates := {n: 1.0 for n, stated in by_layout.items() if not stated.key.unit_s}:
        seconds = np.where(factors(rates), by_layout[min(rates)].key.seconds(seconds), seconds)
    if not any(stated.done for stated in by_layout.values()):
        return {"seconds": seconds}
    return {
        "seconds": seconds,
        "count": read({n: stated.done for n, stated in by_layout.items()}),
        "total": read({n: stated.total for n, stated in by_layout.items()}),
    }
