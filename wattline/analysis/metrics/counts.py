"""Counts of the work done: a log's steps, and any logged value that rises, such as tokens."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from wattline.analysis.metrics.metric import Metric
from wattline.columns.arrays import Floats, even_rows
from wattline.columns.curve import Curve, LinearScale, PiecewiseScale
from wattline.columns.series import Key, Series
from wattline.data_loaders import vocabulary

JUDGED_ROWS = 256
MAP_POINTS = 20_000


@dataclass(eq=False)
class Count:
    """A number that rises as a training goes on, so that curves can be drawn against it.

    It is the values of `metric`, such as its tokens, or with `is_step` the steps at which they
    were logged.
    """

    metric: Metric
    is_step: bool = False
    _curves: dict[Metric, Curve] = field(default_factory=dict)

    @property
    def name(self) -> str:
        """What it counts, such as "tokens". Steps are "step", "epoch" or "point"."""
        return self.metric.series.step_key if self.is_step else self.metric.row

    @cached_property
    def over_time(self) -> PiecewiseScale:
        """From a moment to the count then. Of work that was done twice, the later pass counts."""
        curve = self.metric.curve
        rows = even_rows(len(curve), MAP_POINTS)
        times = np.maximum.accumulate(curve.at(rows))
        return PiecewiseScale(times, _later_pass(self.against(self.metric).keys[rows]))

    def against(self, metric: Metric) -> Curve:
        """Return a metric's curve with this count as its x. Each restart starts a new pass."""
        series, key = metric.series, metric.series.step_key
        if self.is_step:
            return Curve(series.track, series.keys(key), LinearScale(), series.backs(key))
        if metric not in self._curves:
            counts = self._at_points_of(metric)
            backs = np.union1d(np.flatnonzero(np.diff(counts) < 0) + 1, series.backs(key))
            self._curves[metric] = Curve(series.track, counts, LinearScale(), backs)
        return self._curves[metric]

    def _at_points_of(self, metric: Metric) -> Floats:
        """Find the count at each of a metric's points: by its line, its step, or else its time."""
        own, other, key = self.metric.series, metric.series, metric.series.step_key
        in_one_file = metric.placement is self.metric.placement
        if in_one_file and np.array_equal(own.keys("line"), other.keys("line")):
            rows = own.keys("point")
            return _interpolated(rows, rows, own.track.values)
        if key == own.step_key != "point":
            return _by_key(other, own, key)
        if in_one_file:
            return _by_key(other, own, "line")
        return self.over_time.forward(metric.curve.at(slice(None)))


def _later_pass(values: Floats) -> Floats:
    return np.minimum.accumulate(values[::-1])[::-1]


def _by_key(series: Series, count: Series, key: Key) -> Floats:
    """Look a count up by a key that both series have, in each training or attempt by itself."""
    keys, known, values = series.keys(key), count.keys(key), count.track.values
    backs, known_backs = series.backs(key), count.backs(key)
    if len(backs) != len(known_backs):
        kept = known <= _later_pass(known)
        return _interpolated(keys, known[kept], values[kept])
    passes = np.split(keys, backs), np.split(known, known_backs), np.split(values, known_backs)
    return np.concatenate(list(map(_interpolated, *passes)))


def _interpolated(keys: Floats, known: Floats, counts: Floats) -> Floats:
    """Before its first value and after its last, a count is taken to keep its mean pace."""
    known, counts = known[np.isfinite(counts)], counts[np.isfinite(counts)]
    if not len(known):
        return np.zeros(len(keys))
    pace = (counts[-1] - counts[0]) / (known[-1] - known[0] or np.inf)
    beyond = keys - np.clip(keys, known[0], known[-1])
    found: Floats = np.maximum(np.interp(keys, known, counts) + pace * beyond, 0)
    return found


def find_counts(metrics: list[Metric]) -> list[Count]:
    """Return the steps of each metric, then the metrics that are counts. The best come first."""
    ordered = sorted(metrics, key=lambda it: (it.id.split != "train", -len(it.series)))
    ordered.sort(key=lambda it: ("step", "epoch", "point").index(it.series.step_key))
    steps = [Count(metric, is_step=True) for metric in ordered]
    return steps + [Count(metric) for metric in ordered if _is_count(metric)]


def _is_count(metric: Metric) -> bool:
    """Whether a metric rises, and falls only where the training restarts.

    A learning rate in its warm-up, a weight norm and a memory leak rise too. So a count also has
    the name of an amount of work, or else is a whole number that rises at most of its points.
    """
    curve, name = metric.curve, metric.row
    if metric.direction or vocabulary.NO_AMOUNT.search(name):
        return False
    values = curve.values[even_rows(len(curve), JUDGED_ROWS)]
    values = values[np.isfinite(values)]
    rises, falls = (np.diff(values) > 0).sum(), (np.diff(values) < 0).sum()
    if falls > len(curve.backs) + len(curve.breaks) or rises <= falls or values.min() < 0:
        return False
    is_whole = (values % 1 == 0).all() and rises > max(len(values) / 2, 1)
    return bool(is_whole or vocabulary.AMOUNT.search(name))
