"""The ranges and labels of the workspace's plots."""

import math

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from wattline.components.workspace.plot_axes import number_axis, setting_axis


def labels(axis):
    return [label for _, label in axis["ticks"]]


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([0.801, 0.899], ["0.80", "0.82", "0.84", "0.86", "0.88", "0.90"]),
        ([-1500, 1500], ["-1,500", "-1,000", "-500", "0", "500", "1,000", "1,500"]),
        ([1e-9, 3e-9], ["1e-09", "1.5e-09", "2e-09", "2.5e-09", "3e-09"]),
        ([0.3, 0.1 + 0.2], ["0.285", "0.290", "0.295", "0.300", "0.305", "0.310", "0.315"]),
    ],
)
def test_labels_are_round(values, expected):
    assert labels(number_axis("", values)) == expected


@given(st.lists(st.floats(-1e300, 1e300), max_size=4))
def test_an_axis_holds_its_values_and_each_label_is_true(values):
    axis = number_axis("", values)
    low, high = axis["range"]
    assert all(low < value < high for value in values)
    assert 2 <= len(set(labels(axis))) == len(axis["ticks"]) <= 9
    for place, label in axis["ticks"]:
        assert float(label.replace(",", "")) == approx(place, rel=0, abs=(high - low) / 500)


def test_a_few_settings_are_labelled_as_they_were_given():
    axis, places = setting_axis("lr", {0.001, 0.03, 0.1})
    assert axis["ticks"] == [(-3, "0.001"), (math.log10(0.03), "0.03"), (-1, "0.1")]
    assert places[0.001] == -3
    assert setting_axis("cap", {250, 300, 450})[1] == {250: 250, 300: 300, 450: 450}
    assert labels(setting_axis("net", {"B-11", "B-2", 7})[0]) == ["7", "B-2", "B-11"]


@pytest.mark.parametrize(
    ("ratio", "expected"),
    [(1.25, ["0.001", "0.002", "0.005", "0.01"]), (2.5, ["0.001", "0.01", "0.1", "1", "10"])],
)
def test_a_random_search_gets_round_labels_on_a_log_axis(ratio, expected):
    axis, _ = setting_axis("lr", {0.001 * ratio**n for n in range(12)})
    assert labels(axis) == expected
    assert [10**place for place, _ in axis["ticks"]] == approx(list(map(float, expected)))
