from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.analysis.build import run, series
from wattline.columns.column import ColumnFolder
from wattline.columns.pyramid import Pyramid
from wattline.columns.series import Series, smoothed, smoothed_track


def noisy(random, rows):
    values = random.normal(size=rows)
    values[random.integers(rows, size=rows // 50)] = random.choice([np.nan, np.inf, -np.inf])
    return values


def finite_ends(values):
    values = values[np.isfinite(values)]
    return [values.min(), values.max()] if len(values) else []


@given(st.integers(0, 10**6), st.sampled_from([5, 700, 5000, 90_000]), st.integers(1, 60))
def test_a_track_keeps_the_extremes_of_any_range(seed, rows, buckets):
    random = np.random.default_rng(seed)
    values, track = noisy(random, rows), Pyramid(ColumnFolder())
    for lo, hi in pairwise([0, *np.sort(random.integers(rows, size=4)), rows]):
        track.write(lo, values[lo:hi])
    lo, hi = np.sort(random.integers(rows + 1, size=2))
    picked = track.pick(np.linspace(lo, hi, buckets + 1).astype(np.int64))
    assert finite_ends(values[picked]) == finite_ends(values[lo:hi])
    assert values[list(track.extremes(lo, hi) or ())].tolist() == finite_ends(values[lo:hi])
    assert len(picked) <= 3 * buckets + 2
    assert (np.diff(picked) > 0).all()


@pytest.mark.parametrize("seed", range(10))
def test_every_lone_spike_is_drawn(seed):
    random = np.random.default_rng(seed)
    values = random.uniform(-1, 1, 200_000)
    spikes = np.arange(10) * 20_000 + random.integers(15_000, size=10)
    values[spikes] = random.choice([-9, 9], 10)
    curve = run(series("loss", values, time_s=np.arange(200_000.0))).metrics[0].curve
    assert set(spikes) <= set(curve.pick(np.linspace(*curve.span, 101)))


@given(st.integers(0, 10**6), st.sampled_from([0, 3, 60]))
def test_a_curve_keeps_its_extremes_when_steps_go_back(seed, restarts):
    random = np.random.default_rng(seed)
    values, moves = noisy(random, 20_000), random.integers(1, 4, 20_000).astype(float)
    moves[random.integers(20_000, size=restarts)] = -300
    steps = np.cumsum(moves)
    curve = run(series("loss", values, step=steps), clock="none").metrics[0].curve
    start, end = np.sort(random.uniform(*curve.span, 2))
    inside = (steps >= start) & (steps <= end)
    picked = curve.pick(np.linspace(start, end, 51))
    assert finite_ends(values[picked[inside[picked]]]) == finite_ends(values[inside])
    assert [point.value for point in curve.extremes(start, end)] == finite_ends(values[inside])


def test_zooming_in_reaches_the_raw_points():
    curve = run(series("loss", np.ones(9000), time_s=np.arange(9000.0))).metrics[0].curve
    assert curve.pick(np.linspace(100, 150, 101)).tolist() == list(range(99, 152))


def test_smoothing_is_debiased_and_skips_what_is_missing():
    np.testing.assert_allclose(smoothed(np.full(5, 7.0), 0.99), 7)
    expected = [1, np.nan, (0.5 * 1 + 4) / 1.5, np.nan]
    np.testing.assert_allclose(smoothed(np.array([1, np.nan, 4, np.inf]), 0.5), expected)
    assert smoothed(np.array([1.0, 5.0]), 0) == pytest.approx([1, 5])


@pytest.mark.parametrize("weight", [0.3, 0.99])
def test_smoothing_a_growing_series_gives_what_smoothing_it_whole_does(weight):
    values = np.random.default_rng(0).normal(5, 1, 30_000)
    values[9_000:14_990] = np.nan
    series = Series(ColumnFolder())
    for piece in np.split(values, 6):
        series.add(piece, {})
        track = smoothed_track(series, weight)
    np.testing.assert_allclose(track.values, smoothed(values, weight), rtol=1e-12)
