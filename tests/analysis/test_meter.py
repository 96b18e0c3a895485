"""Energy as it is read, with holes, repeated logs and counters."""

import numpy as np
import pytest
from click.testing import CliRunner

from tests.analysis.build import T0, intervals, run, samples, source, steady, together
from tests.analysis.jobs import busy, host_csv, write
from tests.analysis.random_runs import random_marks, random_power
from wattline import cli
from wattline.analysis.findings.warnings import data_warnings
from wattline.analysis.gpus.meter import counter_check
from wattline.columns.readings import find_holes
from wattline.data_loaders.tables import GpuInfo


def total_j(timeline, *limits):
    return timeline.meter.between(*(limits or timeline.span))[0]


def plain_integral(frame, start, end):
    times_s, power_w = frame.time_s.to_numpy() - T0, frame.power_w.to_numpy()
    total = 0.0
    for rows in np.split(np.arange(len(frame)), np.flatnonzero(np.diff(times_s) > 30) + 1):
        inside = np.clip(times_s[rows], start, end)
        total += np.trapezoid(np.interp(inside, times_s[rows], power_w[rows]), inside)
    return total


@pytest.mark.parametrize("seed", range(12))
def test_the_kinds_add_up_to_a_plain_integral_of_any_range(seed):
    random = np.random.default_rng(seed)
    gpus = [random_power(random, str(index)) for index in range(random.integers(1, 4))]
    timeline = run(*gpus, random_marks(random))
    zero = timeline.clock_at(0).timestamp() - T0
    for start, end in [(-np.inf, np.inf), np.sort(random.uniform(-20, 700, 2))]:
        expected_j = sum(plain_integral(gpu.samples, start + zero, end + zero) for gpu in gpus)
        kinds = timeline.by_kind(start, end).values()
        assert sum(kind.energy_j or 0 for kind in kinds) == pytest.approx(expected_j, abs=0.01)
        seconds = np.ptp(np.clip([start, end], *timeline.span))
        assert sum(kind.seconds for kind in kinds) == pytest.approx(seconds, abs=1e-4)


def test_energy_is_interpolated_at_a_phases_edges():
    timeline = run(samples([0.0, 10.0], power_w=[0.0, 100.0]), intervals([("eval", 2, 4)]))
    assert timeline.by_kind()["eval"].energy_j == pytest.approx(60)


def test_a_wrapper_is_listed_but_not_counted_twice():
    marks = [("finetuning", 0, 10), ("train_epoch", 1, 9), ("eval", 4, 6)]
    timeline = run(steady(10), intervals(marks))
    assert [kind.energy_j for kind in timeline.by_kind().values()] == [600, 200, 200]
    assert [usage.energy_j for _, usage in timeline.by_name()] == [1000, 800, 200]


def test_the_user_can_change_a_kind():
    log = source(steady(10), intervals([("scoring", 2, 5)]))
    assert together(log, kinds={"scoring": "eval"}).by_kind()["eval"].energy_j == 300


@pytest.mark.parametrize(
    ("gaps_s", "holes"),
    [
        ([1] * 9 + [31] + [1] * 9, [10]),
        ([1] * 9 + [30] + [1] * 9, []),
        ([5] * 9 + [45] + [5] * 9, []),
        ([1] * 9 + [60] * 9, []),
        ([0, 0, 1] * 9 + [100] + [0, 0, 1] * 9, [28]),
        ([100] + [1] * 9, [1]),
        ([1] * 9 + [100], [10]),
        ([3600], []),
    ],
)
def test_what_is_a_hole(gaps_s, holes):
    assert find_holes(np.cumsum([0.0, *gaps_s])).tolist() == holes


def test_a_hole_is_left_out_and_reported():
    timeline = run(steady(10), steady(10, start_s=500), intervals([("eval", 100, 200)]))
    assert timeline.meter.between(*timeline.span) == (2000, 100)
    assert timeline.by_kind()["eval"].energy_j is None
    assert "1 hole in the power readings (8 min 10 s)" in data_warnings(timeline)[0]


def test_a_source_can_declare_a_short_hole():
    assert total_j(run(steady(10, after_gap=np.arange(11) == 5))) == 900


def test_a_missing_reading_is_not_zero():
    assert total_j(run(steady(4, [100, np.nan, np.nan, 100, 100]))) == 400
    assert total_j(run(steady(4, np.nan, memory_mib=5.0))) is None
    assert total_j(run(steady(4), clock="none")) is None


def test_a_rotated_log_is_one_gpu():
    later, earlier = (
        source(steady(10, start_s=T0 + start_s), name=name, format="csv")
        for name, start_s in (("gpu.csv", 11), ("gpu.csv.1", 0))
    )
    timeline = together(later, earlier)
    assert (len(timeline.gpus), timeline.duration_s) == (1, 21)
    assert timeline.meter.between(*timeline.span)[1] == 100


@pytest.mark.parametrize("uuid", [None, "GPU-1"])
def test_a_repeated_log_is_counted_once(uuid):
    known = {("", "0"): GpuInfo(uuid=uuid)}
    second = steady(10, 101.0 if uuid else 100.0)
    timeline = together(source(steady(10), gpus=known), source(second, name="copy", gpus=known))
    assert total_j(timeline) == 1000
    assert "counted once" in data_warnings(timeline)[0]


def test_different_logs_of_the_same_number_are_added_with_a_warning():
    timeline = together(source(steady(10)), source(steady(10, 50.0), name="other"))
    assert total_j(timeline) == 1500
    assert "same GPU numbers" in data_warnings(timeline)[0]


def test_only_the_chosen_gpus_count():
    assert total_j(together(source(steady(10), steady(10, 50.0, gpu="1")), gpus=("1",))) == 500


def test_a_counter_is_checked_between_its_resets():
    timeline = run(steady(99, energy_counter_j=100.0 * (np.arange(100) % 50)))
    assert counter_check(timeline.gpus) == (9800, 9800)
    assert data_warnings(timeline) == []


def test_a_counter_that_disagrees_is_reported_and_not_used():
    timeline = run(steady(100, energy_counter_j=80.0 * np.arange(101)))
    assert total_j(timeline) == 10_000
    assert "counters give 8.00 kJ" in data_warnings(timeline)[0]


def test_the_terminal_gives_the_summed_peak(tmp_path):
    write(tmp_path, {"gpu.csv": host_csv(100, [busy(0, 40)], [busy(60, 100, 400)])})
    text = " ".join(CliRunner().invoke(cli.main, ["report", str(tmp_path)]).stdout.split())
    assert "Peak power, summed 460 W Peak power of one GPU 400 W" in text
