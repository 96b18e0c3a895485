"""Finds the evaluations whose length is unknown, which the chart shows as lines and not bands."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from wattline.analysis.metrics.metric import Metric
from wattline.analysis.phases.totals import BlocksOfKind
from wattline.columns.column import Floats, Ints, Mask

SAME_MOMENT_S = 1.0  # results that are logged this close together come from one evaluation
MAX_MERGED_POINTS = 100_000  # past this, the longest series alone says when evaluation ran


class EvalMarks(NamedTuple):
    """Where each evaluation logged its last result."""

    at: Floats  # on the run's timeline
    steps: Floats  # on the step axis

    def take(self, rows: Ints | Mask) -> "EvalMarks":
        return EvalMarks(self.at[rows], self.steps[rows])


def find_marks(metrics: Sequence[Metric], bands: BlocksOfKind) -> EvalMarks:
    """Return the evaluations that logged a result outside all the eval `bands`.

    An evaluation that several logs report is returned once. So is each step, which can make `steps`
    shorter than `at`.
    """
    logs: dict[object, list[Metric]] = {}
    for metric in metrics:
        if metric.id.split == "eval":
            logs.setdefault(metric.placement, []).append(metric)
    timed = any(metric.placement.parsed.timed for metric in metrics)
    found = [_evaluations(log, log[0].placement.parsed.timed) for log in logs.values()]
    marks = max(found, key=lambda each: len(each.at), default=EvalMarks(np.empty(0), np.empty(0)))
    for other in found:
        if other is not marks:
            new = other.take(~_near(other.at, marks.at, marks.at, SAME_MOMENT_S * timed))
            marks = _in_order(EvalMarks(*map(np.concatenate, zip(marks, new, strict=True))))
    # On an estimated clock, a result lies exactly at the end of its band.
    exact = all(metric.placement.parsed.estimated_clock for metric in metrics)
    marks = marks.take(~_near(marks.at, bands.starts, bands.ends, 1e-5 if exact else SAME_MOMENT_S))
    return EvalMarks(marks.at, np.unique(marks.steps))


def _near(times: Floats, starts: Floats, ends: Floats, margin: float) -> Mask:
    """Whether each time is within a margin of one of the spans, which are in order."""
    following = np.searchsorted(ends, times - margin)
    near: Mask = np.append(starts, np.inf)[following] <= times + margin
    return near


def _in_order(marks: EvalMarks) -> EvalMarks:
    return marks.take(np.argsort(marks.at, kind="stable"))


def _evaluations(log: Sequence[Metric], timed: bool) -> EvalMarks:
    """Group one log's eval results into evaluations. A new one has a new step, epoch or time."""
    longest = max(log, key=lambda each: len(each.series))
    counted = longest.series.step_key != "point"
    if not counted or len(longest.series) > MAX_MERGED_POINTS:
        log = [longest]
    # Series that were logged on the same lines say the same.
    distinct = {(len(it.series), *it.series.bounds("line"), it.id.per): it for it in log}
    alike = [it for it in distinct.values() if it.series.step_key == longest.series.step_key]
    columns = np.concatenate([_results(each) for each in alike], axis=1)
    _, at, steps, epochs, per_batch = columns[:, np.lexsort(columns[[1, 0]])]
    moved_on = (np.diff(steps) != 0) | (np.diff(epochs) != 0)
    later = (np.diff(at) > SAME_MOMENT_S) & timed & (per_batch[:-1] == 0)
    return _in_order(EvalMarks(at, steps).take(np.append(moved_on | later, True)))


def _results(each: Metric) -> Floats:
    """A column for each result, with its line, time, step, epoch and whether it is per batch."""
    series, per_batch = each.series, each.id.per == "step"
    steps = series.keys(series.step_key)
    epochs = series.keys("epoch") if series.has("epoch") else np.zeros(len(series))
    rows = np.arange(len(series))
    if per_batch:
        rows = rows[np.append((np.diff(steps) != 0) | (np.diff(epochs) != 0), True)]
    lines, at = series.keys("line")[rows], each.curve.at(rows)
    return np.array([lines, at, steps[rows], epochs[rows], np.full(len(rows), per_batch)])
