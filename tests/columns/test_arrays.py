import numpy as np
import pytest

from wattline.columns.arrays import carry, quantile, spread_rows, streaks, usual_gap


@pytest.mark.parametrize("before", [0, np.nan])
def test_a_missing_value_takes_the_one_above_it(before):
    filled = carry(np.array([np.nan, 1, np.nan, 2]), before)
    np.testing.assert_array_equal(filled, [before, 1, 1, 2])


def test_streaks_may_touch_either_end():
    assert streaks(np.array([True, False, True, True])).tolist() == [[0, 1], [2, 4]]
    assert streaks(np.zeros(3, bool)).tolist() == []


def test_a_quantile_is_one_of_the_finite_values():
    assert quantile(np.array([np.inf, 4, np.nan, 1, 2]), 0.6) == 2
    assert np.isnan(quantile(np.array([np.nan]), 0.5))


def test_the_usual_gap_ignores_repeats_and_falls():
    assert usual_gap(np.array([0.0, 10, 10, 30, 0, 0])) == 15
    assert usual_gap(np.array([5.0, 5])) == 0


def test_sampled_rows_meet_every_point_of_a_period():
    rows = spread_rows(range(1000, 2000), 100)
    assert (rows // 10).tolist() == list(range(100, 200))
    assert len(set(rows % 10)) == 10
