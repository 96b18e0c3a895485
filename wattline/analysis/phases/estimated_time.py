"""Estimates when a log trained and evaluated, from durations such as `val time: 5.0`.

`time: 30.0` may be the length of a step, of an epoch or of an evaluation, or the time since the
start. `training` and `evaluations` turn such numbers into pieces of work with known lengths.

From those, `with_estimates` gives a log with stamps its bands, which are its stretches of train and
eval. A log without stamps also gets a clock. That clock counts from 0 and has no date, so it ties
the log to no other file.
"""

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np

from wattline.analysis.clocks.alignment import Alignment, Placement
from wattline.analysis.files.source import Intervals, ParsedTables, Source
from wattline.analysis.kinds import SHADED, Kind
from wattline.analysis.phases.blocks import NO_SPANS, Spans, join, overlay
from wattline.analysis.phases.totals import Phase, are_marked, find_phases
from wattline.columns.arrays import Floats, Ints, Mask, streaks
from wattline.columns.column import Column, ColumnFolder
from wattline.columns.curve import LinearScale
from wattline.columns.series import Key, Series
from wattline.data_loaders.tables import DurationId

StatedDurations = Mapping[DurationId, Mapping[str, Column]]
_COLUMNS = "line", "step", "epoch", "seconds", "time_s"


MAX_POINTS = 5_000_000  # in one log, since each gets its time in memory
MOST_PLACES = 10_000
STAMP_ERROR_S = 1.5
TRAIN, EVAL = SHADED.index("train"), SHADED.index("eval")

_estimated: WeakKeyDictionary[Source, Source | None] = WeakKeyDictionary()


@dataclass(frozen=True)
class LogPlaces:
    """Places in a log, in file order. A step or epoch that the log does not give is NaN."""

    line: Floats
    step: Floats
    epoch: Floats

    @cached_property
    def order(self) -> Floats:
        """A number that rises through the file, also among the steps that share a line."""
        return self.line + np.clip(np.nan_to_num(self.step), 0, 2**28) / 2**29


@dataclass(frozen=True)
class Work(LogPlaces):
    """Pieces of work, each with its length and the place in the log at which it ended."""

    seconds: Floats
    time_s: Floats  # the stamp at each end; NaN in a log with no clock
    identity: DurationId
    running: bool = False  # the log gave a running total, and these are its differences

    def take(self, rows: Mask | Ints) -> "Work":
        return replace(self, **{name: getattr(self, name)[rows] for name in _COLUMNS})


def evaluations(stated: StatedDurations) -> Work | None:
    """Return each evaluation's length, from the label that states most of them; else None."""
    found = []
    for identity, columns in stated.items():
        if identity.kind == "per_step" or not _times_evaluation(identity, stated):
            continue
        work = _as_stated(identity, columns)
        if identity.kind == "bar":
            work = work.take(np.append(_starts_pass(work, columns["count"].array)[1:], True))
        elif _is_running_total(work.seconds):
            continue
        found.append(work.take((work.seconds > 0) & ~_repeats(work)))
    # A bar shows only whole seconds, so a figure is preferred.
    best = max(found, key=lambda it: (len(it.line), it.identity.kind != "bar"), default=None)
    return best if best and len(best.line) else None


def _repeats(work: Work) -> Mask:
    """The rows at which another rank states the same evaluation again."""
    step, epoch = work.step, work.epoch
    same = ~(np.isnan(step) & np.isnan(epoch))
    for counter in (step, epoch):
        same &= np.diff(np.nan_to_num(counter), prepend=np.nan) == 0
    return same & (np.abs(np.diff(work.seconds, prepend=np.nan)) <= 0.05 * work.seconds)


def _times_evaluation(identity: DurationId, stated: StatedDurations) -> bool:
    """Whether a duration is the length of an evaluation.

    A bare `time` on an evaluation's line is often the whole epoch's. So it counts only if the
    training lines have a `time` of their own, and that one is longer.
    """
    if identity.split or not identity.on_eval_line:
        return identity.split == "eval"
    alike = [it for it in stated if it[:2] == identity[:2] and not it.on_eval_line]
    training = [np.median(stated[it]["seconds"].array) for it in alike if it.split != "eval"]
    return bool(training) and np.median(stated[identity]["seconds"].array) < max(training)


def training(stated: StatedDurations, points: LogPlaces) -> Work | None:
    """Return the pieces of training time, from the most trustworthy label; None if none will do.

    `points` are the places of the log's longest curve, along which the pieces must be spread.
    """
    found = []
    for identity, columns in stated.items():
        per_batch_of_eval = identity.on_eval_line and identity.kind == "per_step"
        if not (per_batch_of_eval or _times_evaluation(identity, stated)):
            work = _as_pieces(identity, columns)
            if work and work.seconds.any() and _covers(work, points):
                found.append(work)
    return max(found, key=_trust, default=None)


def _trust(work: Work) -> tuple[bool, bool, bool, float, str]:
    """Return a sort key for durations: a running wall clock is best, and a time per step worst.

    Among equals the largest sum wins, since it leaves out the least.
    """
    kind, label, split, _ = work.identity
    detailed, wall = len(work.line) > 1, work.running and kind != "bar" and not split
    return kind != "per_step", detailed, wall, work.seconds.sum(), label


def _as_stated(identity: DurationId, columns: Mapping[str, Column]) -> Work:
    return Work(identity=identity, running=False, **{it: columns[it].array for it in _COLUMNS})


def _as_pieces(identity: DurationId, columns: Mapping[str, Column]) -> Work | None:
    """Convert each stated number to the time since the one before; None if that is unclear."""
    work = _as_stated(identity, columns)
    if identity.kind == "bar":
        # A bar shows whole seconds, so most of its redraws say nothing new about the time.
        stalls = np.diff(counts := columns["count"].array, prepend=np.inf, append=-np.inf) <= 0
        rows = np.flatnonzero((np.diff(work.seconds, prepend=-1) != 0) | stalls[1:] | stalls[:-1])
        return _differences(work := work.take(rows), _starts_pass(work, counts[rows]))
    if identity.kind != "per_step" and _is_running_total(work.seconds):
        return _differences(work, np.diff(work.seconds, prepend=np.inf) < 0)
    # Several ranks may each print the same step.
    steps, epochs = np.nan_to_num(work.step), np.nan_to_num(work.epoch)
    work = work.take(np.append(True, (np.diff(steps) != 0) | (np.diff(epochs) != 0)))
    steps, epochs = work.step, work.epoch
    if identity.kind == "per_step":
        return _over_steps(work.take(~np.isnan(steps))) if not np.isnan(steps).all() else None
    if len(steps) == 1:
        names = identity.label.lower()
        whole = identity.split or any(word in names for word in ("train", "total", "epoch"))
        return replace(work, running=True) if whole or identity.label == "time" else None
    quarters = [np.median(part) for part in np.array_split(work.seconds, min(len(steps), 4))]
    if len(steps) >= 8 and (np.diff(quarters) > 0).all() and quarters[-1] > 3 * quarters[0]:
        return None  # running totals, too mixed up to take differences
    # A bare `time` every 100 steps could be that of one step or of all 100.
    each = np.median(np.diff(epochs)) == 1 or np.median(np.diff(steps)) == 1
    return work if each or identity.kind == "elapsed" else None


def _is_running_total(seconds: Floats) -> bool:
    """Whether the figures count up from a start, which may be that of each epoch."""
    change = np.diff(seconds)
    rises, drops = change[change > 0], np.flatnonzero(change < 0)
    if not len(rises) or len(rises) < 1.5 * len(drops):
        return False
    firsts = seconds[np.append(0, drops + 1)]
    steady = len(rises) >= 8 and len(rises) >= 20 * len(drops) and 2 * len(rises) > len(change)
    return bool(np.median(firsts) <= 3 * np.median(rises) or steady)


def _starts_pass(bar: Work, counts: Floats) -> Mask:
    """The rows at which a progress bar starts again. A pasted log shows only finished bars."""
    change = np.diff(counts, prepend=np.inf)
    next_epoch = np.abs(np.diff(np.floor(bar.epoch), prepend=np.nan)) > 0
    finished = (change == 0) & next_epoch & (np.diff(counts, append=np.inf) <= 0)
    finished[-1] = change[-1] == 0 and next_epoch[-1]
    only_finished = np.ptp(counts) == 0 and np.isnan(bar.epoch).all()
    starts: Mask = (change < 0) | (np.diff(bar.seconds, prepend=0) < 0) | finished | only_finished
    return starts


def _differences(work: Work, restarts: Mask) -> Work:
    """Convert a running total to the time between its rows. It starts from 0 at `restarts`."""
    seconds = np.where(restarts, work.seconds, np.diff(work.seconds, prepend=0))
    usual = seconds[~restarts & (seconds > 0)]
    if len(usual) and work.identity.kind != "bar":
        # A resumed run's total starts with the time of its earlier attempts.
        seconds = np.where(restarts & (seconds > 10 * usual.max()), np.median(usual), seconds)
    return replace(work, seconds=seconds, running=not restarts.all())


def _over_steps(work: Work) -> Work:
    """Scale each time per step up to all the steps since the line before."""
    strides = np.diff(work.step, prepend=np.nan)
    usual = np.median(strides[strides > 0]) if (strides > 0).any() else np.inf
    strides = np.where(strides > 0, strides, np.clip(work.step, 1, usual))
    # One slow step, as after an evaluation, says nothing about the steps that were not logged.
    padded = np.pad(work.seconds, 1, "reflect")
    before, after = padded[:-2], padded[2:]
    typical = np.clip(work.seconds, np.minimum(before, after), np.maximum(before, after))
    return replace(work, seconds=work.seconds + (strides - 1) * typical)


def _covers(work: Work, points: LogPlaces) -> bool:
    """Whether the durations are spread along the whole curve, and so describe its training."""
    counts = np.diff(np.searchsorted(points.order, work.order, "right"), prepend=0)
    after = len(points.line) - counts.sum()
    if len(counts) == 1:
        return bool(after <= 1 < len(points.line))
    return bool(max(after, counts.max()) <= max(len(points.line) * 0.6, 2))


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
    evals = evaluations(parsed.durations)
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
    work = training(parsed.durations, _places(curve)) if curve else None
    if work is None:
        return None
    evals = evaluations(parsed.durations)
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
