"""Works out what the durations in a log measure.

`time: 30.0` may be the length of a step, of an epoch or of an evaluation, or the time since the
start. `training` and `evaluations` turn such numbers into pieces of work with known lengths.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from wattline.columns.column import Column, Floats, Ints, Mask
from wattline.data_loaders.tables import DurationId

StatedDurations = Mapping[DurationId, Mapping[str, Column]]
_COLUMNS = "line", "step", "epoch", "seconds", "time_s"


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
