"""Leaves out a curve that only repeats another file's, as a printed loss repeats a logged one."""

from collections.abc import Sequence

import numpy as np

from wattline.analysis.metrics.metric import Metric
from wattline.columns.arrays import even_rows
from wattline.columns.column import Floats
from wattline.columns.series import Key
from wattline.recorder.folder import is_output_log

COMPARED_POINTS = 256  # spread over the curve, from its first point to its last
_DECIMALS = 10.0 ** np.arange(16)
# What may pair the points of two curves. One file may count steps from 0, and the other from 1.
_KEYS: tuple[Key, ...] = ("step", "epoch", "point")
_PAIRINGS = [(key, offset) for key in _KEYS for offset in ((0, -1, 1) if key == "step" else (0,))]


def without_repeats(metrics: Sequence[Metric]) -> list[Metric]:
    """Drop each curve that repeats another. The one with more points, or else digits, is kept."""
    if len({_format(metric) for metric in metrics}) < 2:
        return list(metrics)
    kept: dict[tuple[str, str], list[Metric]] = {}
    for metric in sorted(metrics, key=_fullest_first):
        alike = kept.setdefault((metric.row, metric.id.split), [])
        if metric.main or not any(_repeats(metric, other) for other in alike):
            alike.append(metric)
    return [metric for metric in metrics if metric in kept[metric.row, metric.id.split]]


def _format(metric: Metric) -> tuple[str, bool]:
    """A job's recorded output counts as another format than a text log that the job writes."""
    return metric.placement.parsed.info.format, is_output_log(metric.placement.source.name)


def _fullest_first(metric: Metric) -> tuple[int, bool, float]:
    rounding = _rounding(metric.curve.values[:COMPARED_POINTS]).sum()
    return -len(metric.curve), metric.placement.loose, float(rounding)


def _rounding(values: Floats) -> Floats:
    """Return half a unit of each value's last decimal; 0 if it has all that a float holds."""
    scaled = np.nan_to_num(values, posinf=0, neginf=0).clip(-1e15, 1e15)[:, None] * _DECIMALS
    whole = np.isclose(scaled, scaled.round(), rtol=1e-13, atol=0)
    halves: Floats = (whole * 0.5 / _DECIMALS).max(axis=1)
    return halves


def _repeats(copy: Metric, full: Metric) -> bool:
    """Whether each point of `copy` is a point of `full`, perhaps rounded.

    Files of one format never repeat each other, since they are more likely seeds or ranks.
    """
    ranks = {copy.id.rank, full.id.rank} - {-1}
    less_tied = full.placement.loose and not copy.placement.loose
    if _format(copy) == _format(full) or len(ranks) > 1 or less_tied:
        return False
    rows = even_rows(len(copy.curve), COMPARED_POINTS)
    values = copy.curve.values[rows]
    # 1.0000 has lost its zeros, so a whole unit is not allowed. TensorBoard keeps seven digits.
    size = np.abs(np.nan_to_num(values))
    slack = np.minimum(_rounding(values), 0.005 * (1 + size)) + 1e-6 * size + 1e-12
    for key, offset in _PAIRINGS:
        if key == "point" or (copy.series.has(key) and full.series.has(key)):
            wanted, keys = copy.series.keys(key)[rows] + offset, full.series.keys(key)
            at = keys.searchsorted(wanted).clip(max=len(keys) - 1)
            same = np.isclose(values, full.curve.values[at], 0, slack, equal_nan=True)
            same &= keys[at] == wanted
            # While a job runs, one of its files may be ahead of another.
            ahead = (wanted > keys[-1]) & full.placement.source.growing
            if same.any() and (same | ahead).all():
                return True
    return False
