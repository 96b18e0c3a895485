"""Estimates when a log trained and evaluated, from durations such as `val time: 5.0`.

A log with stamps gets bands, which are its stretches of train and eval. A log without stamps also
gets a clock. That clock counts from 0 and has no date, so it ties the log to no other file.
"""

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import replace
from weakref import WeakKeyDictionary

import numpy as np

from wattline.analysis.clocks.alignment import Alignment, Placement
from wattline.analysis.files.source import Intervals, ParsedTables, Source
from wattline.analysis.kinds import SHADED, Kind
from wattline.analysis.phases import stated_times
from wattline.analysis.phases.blocks import NO_SPANS, Spans, join, overlay
from wattline.analysis.phases.stated_times import LogPlaces, Work
from wattline.analysis.phases.totals import Phase, are_marked, find_phases
from wattline.columns.arrays import streaks
from wattline.columns.column import ColumnFolder, Floats, Ints
from wattline.columns.curve import LinearScale
from wattline.columns.series import Key, Series

MAX_POINTS = 5_000_000  # in one log, since each gets its time in memory
MOST_PLACES = 10_000
STAMP_ERROR_S = 1.5
TRAIN, EVAL = SHADED.index("train"), SHADED.index("eval")

_estimated: WeakKeyDictionary[Source, Source | None] = WeakKeyDictionary()


def with_estimates(
    sources: Sequence[Source], alignment: Alignment, kinds: Mapping[str, Kind]
) -> list[Source]:
    """Return the sources, replacing each that gains bands or a clock by a copy that has them.

    `alignment` is that of the sources as they are. An estimate never replaces something better:

    - A log gets a clock only if it would otherwise be stretched over a timed file, or is the only
      file to draw. So a tie by step markers stays.
    - A log gets no bands if a file that it is tied to marks the phases.
    """
    modes = {placement.source: placement.mode for placement in alignment.placements}
    by_step = alignment.unit == "steps" and len(modes) == 1
    tied = [placement for placement in alignment.placements if not placement.loose]
    marked = {it.source for it in tied} if are_marked(find_phases(tied, kinds)) else set()

    def wanted(source: Source) -> bool:
        stretched = alignment.unit == "seconds" and modes.get(source) == "stretch"
        unmarked = source in modes and source not in marked
        return unmarked and (source.parsed.timed or stretched or by_step)

    return [(wanted(source) and _estimate(source)) or source for source in sources]


def _estimate(source: Source) -> Source | None:
    if source not in _estimated:
        parsed, better = source.parsed, None
        points = sum(map(len, parsed.series.values()))
        if parsed.durations and 0 < points <= MAX_POINTS and not parsed.marked_phases:
            if parsed.timed:
                better = _with_bands(source)
            elif not parsed.gpus:
                better = _with_clock(parsed)
        _estimated[source] = replace(source, parsed=better) if better else None
    return _estimated[source]


def _longest_training(parsed: ParsedTables) -> Series | None:
    trained = [series for name, series in parsed.series.items() if name.split == "train"]
    return max(trained, key=len, default=None)


def _sample(series: Series) -> Ints:
    """Return the rows whose time is worked out. In a long series, the others lie in between."""
    return np.append(np.arange(0, len(series) - 1, len(series) // MOST_PLACES + 1), len(series) - 1)


def _places(series: Series) -> LogPlaces:
    rows = _sample(series)
    keys: tuple[Key, ...] = "line", "step", "epoch"
    unknown = np.full(len(rows), np.nan)
    return LogPlaces(*(series.keys(it)[rows] if series.has(it) else unknown for it in keys))


def _copy(parsed: ParsedTables, bands: Spans, note: str) -> ParsedTables:
    """The same tables with these bands as their phases."""
    new = copy(parsed)
    new.info = replace(parsed.info, notes=dict(parsed.info.notes), open_intervals=[])
    new.info.note("assumed", note)
    new.intervals, new.estimated_bands = {}, True
    for label, kind in enumerate(SHADED):
        of_kind = bands.take((bands.labels == label) & (bands.ends > bands.starts))
        if len(of_kind.starts):
            new.intervals[kind] = Intervals(ColumnFolder(), inferred=True)
            new.intervals[kind].add(of_kind.starts, of_kind.ends)
    return new


def _spans(starts: Floats, ends: Floats, label: int) -> Spans:
    return Spans(starts, ends, np.full(len(starts), label))


def _with_bands(source: Source) -> ParsedTables | None:
    """Add bands to a log with stamps. An evaluation ends at its line, and has the stated length."""
    parsed = source.parsed
    evals = stated_times.evaluations(parsed.durations)
    if evals is None or not len((evals := evals.take(np.isfinite(evals.time_s))).line):
        return None
    evals = evals.take(np.argsort(evals.time_s, kind="stable"))
    ends = evals.time_s
    starts = np.maximum(ends - evals.seconds, np.append(-np.inf, ends[:-1]))
    curve = _longest_training(parsed)
    trained = np.sort(curve.keys("time_s")) if curve and curve.has("time_s") else np.empty(0)
    # If training went on meanwhile, the figure was something else.
    during = np.searchsorted(trained, [starts + STAMP_ERROR_S, ends - STAMP_ERROR_S])
    stated = _spans(starts, ends, EVAL).take((during[1] <= during[0]) & (ends > starts))
    if 2 * len(stated.starts) <= len(ends):
        return None
    phases = find_phases([Placement(source, None, LinearScale())], {})
    inferred, train = _inferred(phases, "eval"), _inferred(phases, "train")
    after = np.searchsorted(stated.ends, inferred.starts, "right")
    others = inferred.take(np.append(stated.starts, np.inf)[after] >= inferred.ends + STAMP_ERROR_S)
    train = train if len(train.starts) else _between(stated, trained)
    bands = join([stated, others]).outermost_first()
    note = f"Evaluation bands are estimated from the log's “{evals.identity.label}”."
    return _copy(parsed, overlay(train, bands) if len(train.starts) else bands, note)


def _inferred(phases: Sequence[Phase], kind: Kind) -> Spans:
    """Return the spans of one kind that the reader inferred from the order of the log's lines."""
    return join([phase.spans() for phase in phases if phase.name == kind]).outermost_first()


def _between(evals: Spans, trained: Floats) -> Spans:
    """Guess the training bands: the time between evaluations, without long silences in the log."""
    if not len(trained):
        return NO_SPANS
    edges = np.unique(np.concatenate([trained, evals.starts, evals.ends]))
    edges = edges[(edges >= trained[0]) & (edges <= trained[-1] + np.ptp(trained) / len(trained))]
    usual = np.median(np.diff(trained)) if len(trained) > 1 else 0.0
    starts, ends = edges[streaks(np.diff(edges) <= max(10 * usual, STAMP_ERROR_S))].T
    return _spans(starts, ends, TRAIN)


def _with_clock(parsed: ParsedTables) -> ParsedTables | None:
    """Add a clock and bands to a log without stamps.

    A point's time is the training time up to it, plus the length of each evaluation before it.
    """
    curve = _longest_training(parsed)
    work = stated_times.training(parsed.durations, _places(curve)) if curve else None
    if work is None:
        return None
    evals = stated_times.evaluations(parsed.durations)
    eval_s = evals.seconds if evals else np.empty(0)
    work = _without(work, evals) if evals else work
    # `paused_s` is the training time at which each evaluation began.
    paused_s = _training_time(work, evals, is_eval=True) if evals else np.empty(0)
    before_s = np.append(0, np.cumsum(eval_s))

    # Series from the same lines share their keys, and so their times.
    times_of: dict[tuple[int, bool], Floats] = {}
    timed, trained_s = {}, float(work.seconds.sum())
    for name, series in parsed.series.items():
        is_eval = name.split == "eval"
        if (key := (id(series.keys("line")), is_eval)) not in times_of:
            times_s = _training_time(work, _places(series), is_eval)
            trained_s = max(trained_s, float(times_s[-1]))
            times_s = np.interp(np.arange(len(series), dtype=float), _sample(series), times_s)
            # Each evaluation delays all the points after it.
            after = times_s.searchsorted(paused_s, "left" if is_eval else "right")
            times_s += np.repeat(before_s, np.diff(after, prepend=0, append=len(series)))
            times_of[key] = times_s
        timed[name] = series.with_times(times_of[key])
    starts, ends = paused_s + before_s[:-1], paused_s + before_s[1:]
    train = _spans(np.append(0, ends), np.append(starts, trained_s + before_s[-1]), TRAIN)
    labels = dict.fromkeys(f"“{it.identity.label}”" for it in (work, evals) if it)
    note = (
        f"The log has no clock. Its elapsed time is estimated from its {' and '.join(labels)}, "
        "and leaves out whatever the log did not time."
    )
    new = _copy(parsed, join([train, _spans(starts, ends, EVAL)]), note)
    new.series, new.estimated_clock, new.info.clock = timed, True, "relative"
    return new


def _without(work: Work, evals: Work) -> Work:
    """Take the evaluations out of figures that include them, such as a running wall time."""
    if work.identity.split or work.identity.kind == "per_step":
        return work
    piece = np.searchsorted(work.order, evals.order)
    inside = piece < len(work.line)
    piece, evals = piece[inside], evals.take(inside)
    included = work.running | (work.epoch[piece] == evals.epoch)
    eval_s = np.bincount(piece, evals.seconds * included, len(work.line))
    return replace(work, seconds=np.maximum(work.seconds - eval_s, 0))


def _training_time(work: Work, places: LogPlaces, is_eval: bool) -> Floats:
    """The seconds of training up to each place.

    Between two statements, time goes by the step, or else the epoch. After the last one, it goes
    on at the mean pace.
    """
    order, ends = places.order, work.order
    piece = np.searchsorted(ends, order)
    for here, there in ((places.step, work.step), (places.epoch, work.epoch)):
        if not np.isnan(here).any() and not np.isnan(there[-1]):
            break
    else:
        # An evaluation comes at the end of some training, wherever its line is.
        last_ends = np.append(0, ends)[np.searchsorted(ends, order, "right")]
        here, there = last_ends if is_eval else order, ends
    strides = np.diff(there)
    stride = np.median(strides[strides > 0]) if (strides > 0).any() else there[-1]
    lows = np.append(min(max(there[0] - stride, -1), here[0]) if len(ends) > 1 else 0, there)
    lows = np.where(np.isnan(lows), 0, lows)
    advanced = np.maximum(np.diff(lows), 0).sum()
    widths = np.append(np.diff(lows), advanced)[piece]
    progress = here - lows[piece]
    # Where the count went back, the run started again, and a low count belongs to the new start.
    share = np.where(widths > 0, progress / np.where(widths > 0, widths, 1), progress < 0)
    share = np.clip(share, 0, np.where(piece < len(ends), 1, np.inf))
    share[order == np.append(ends, np.nan)[piece]] = 1
    totals = np.append(0, np.cumsum(work.seconds))
    times_s = totals[piece] + share * np.append(work.seconds, totals[-1])[piece]
    return np.maximum.accumulate(times_s.round(6))
