"""The correction where it is hardest: real GPUs, few phases, and sensors unlike its model."""

import json
from itertools import product

import numpy as np
import pytest

from tests.analysis import build
from tests.analysis.build import intervals, run
from tests.analysis.simulation import SCHEDULES, UNLIKE, Simulation
from wattline.analysis.energy.sensor import Correction, correct
from wattline.analysis.kinds import KINDS
from wattline.analysis.timeline import Adjustments
from wattline.reports.report import build_report
from wattline.store.paths.one_run import read_paths


def report_of(path):
    with read_paths([path], Adjustments()) as timeline:
        return build_report(timeline)


@pytest.mark.parametrize("name", ["rtx3090-step", "rtx3090-step-instant", "k40m-step"])
def test_real_gpus_are_within_one_and_a_half_percent_of_the_meter(meter, name):
    truth_j = json.loads((meter / "truth.json").read_text())[name]["reference_j"]
    report = report_of(meter / name)
    train = report["kinds"]["train"]
    assert train["corrected_energy_j"] == pytest.approx(truth_j, rel=0.015)
    assert abs(train["corrected_energy_j"] - truth_j) < train["uncertainty_j"] < 0.02 * truth_j
    assert report["warnings"] == []


def test_a_real_sensor_that_aliases_gets_a_warning(meter):
    report = report_of(meter / "a100-square")
    assert report["kinds"]["train"]["corrected_energy_j"] is None
    assert "in step with the sensor" in report["warnings"][0]


def test_the_core_traces_uncertainty_covers_the_guess_about_pauses(samples):
    assert report_of(samples / "core/finetune-power.csv")["kinds"]["eval"]["uncertainty_j"] > 1000


@pytest.mark.parametrize(("window_s", "interval_s"), [(1.0, 0.1), (0.1, 0.1), (1.0, 0.5)])
def test_one_block_of_each_kind_is_enough(window_s, interval_s):
    made = Simulation(window_s, 0.05, noise_w=3.0, interval_s=interval_s, **SCHEDULES["one cycle"])
    assert made.errors(correct(made.timeline).by_kind(made.timeline), kinds=2).max() < 0.015


def test_the_uncertainty_covers_sensors_unlike_the_model():
    covered = {sensor: [] for sensor in UNLIKE}
    for sensor, window_s, schedule in product(UNLIKE, (0.5, 1.0), ("many phases", "one cycle")):
        made = Simulation(window_s, 0.05, noise_w=5.0, **UNLIKE[sensor], **SCHEDULES[schedule])
        if isinstance(correction := correct(made.timeline), Correction):
            kinds = correction.by_kind(made.timeline)
            margins = [kinds[kind].uncertainty_j for kind in KINDS] / made.truth_j()
            covered[sensor] += list(made.errors(kinds) <= margins)
            assert margins[:2].max() < 0.2
    assert all(len(each) >= 6 and np.mean(each) >= 0.75 for each in covered.values())
    assert np.concatenate(list(covered.values())).mean() >= 0.95


def test_instantaneous_readings_separate_phases_that_the_average_blurs():
    options = {"seconds": (0.54, 0.4, 0), "cycles": 100, "jitter": 0, "interval_s": 0.05}
    made = Simulation(instant=True, **options)
    correction = correct(made.timeline)
    assert correction.averaging_s == pytest.approx(1, abs=0.15)
    assert made.errors(correction.by_kind(made.timeline), kinds=2).max() < 0.02
    assert made.errors(made.timeline.by_kind(), kinds=2).min() > 0.1


def test_nvidia_smis_instant_column_corrects_and_leaves_the_readings_alone(tmp_path):
    made = Simulation(instant=True, **SCHEDULES["one cycle"])
    table = made.tables[1].samples
    names = {"power_w": "power.draw [W]", "instant_power_w": "power.draw.instant [W]"}
    blocks = made.tables[0].intervals
    phase = np.select(
        [table.time_s.between(row.start_s, row.end_s) for row in blocks.itertuples()],
        list(blocks.name),
        "idle",
    )
    table = table.assign(phase=phase).rename(columns=names)
    table.to_csv(tmp_path / "both.csv", index=False)
    table.drop(columns=names["instant_power_w"]).to_csv(tmp_path / "plain.csv", index=False)
    with read_paths([tmp_path / "both.csv"], Adjustments()) as timeline:
        assert correct(timeline).averaging_s
    both, plain = (report_of(tmp_path / name) for name in ("both.csv", "plain.csv"))
    assert both["gpu"] == plain["gpu"]
    assert both["kinds"]["train"]["energy_j"] == plain["kinds"]["train"]["energy_j"]


def test_instantaneous_readings_that_alias_are_not_used():
    made = Simulation(instant=True, cycles=10)
    marks, read = made.tables
    beat = 1 + 0.4 * np.sin(read.samples.time_s)
    read.samples["instant_power_w"] *= beat
    assert correct(run(marks, read)).averaging_s == 0


@pytest.mark.parametrize(
    ("options", "warns"),
    [
        ({"seconds": (0.4, 0.3, 0), "cycles": 200, "jitter": 0, "noise_w": 1.0}, True),
        ({"seconds": (9, 5, 5), "cycles": 8, "interval_s": 3.0}, True),
        ({"seconds": (300, 200, 20), "cycles": 1, "interval_s": 10.0}, False),
        ({"power_w": (300, 300, 300), "noise_w": 10.0, "seconds": (9, 5, 5), "cycles": 8}, False),
    ],
)
def test_a_run_left_uncorrected_warns_only_if_lag_may_matter(options, warns):
    report = build_report(Simulation(**options).timeline)
    assert report["no_correction"]
    assert any("sensor's lag" in text for text in report["warnings"]) == warns


def test_slow_swings_in_a_sensor_that_samples_widen_the_uncertainty():
    times_s = np.arange(0, 30, 0.1)
    busy = (times_s > 5) & (times_s < 25)
    power_w = 60 + busy * (240 + 40 * np.sin(2 * times_s))
    timeline = run(intervals([("train", 5, 25)]), build.samples(times_s, power_w=power_w))
    train = correct(timeline).by_kind(timeline)["train"]
    assert train.uncertainty_j > 0.02 * train.energy_j


@pytest.mark.parametrize("seconds", [(3, 0.8, 0), (1.5, 0.4, 0), (10, 0.5, 0), (3, 0.8, 0.2)])
@pytest.mark.parametrize("power_w", [(520, 210, 90), (350, 100, 60), (280, 410, 90)])
def test_evaluations_shorter_than_the_window_are_corrected(seconds, power_w):
    """The further off the readings are, the more is moved, and the less sure that amount is."""
    made = Simulation(1.0, 0.05, seconds, power_w, noise_w=3.0)
    assert made.errors(correct(made.timeline).by_kind(made.timeline), kinds=2).max() < 0.03
    assert made.errors(made.timeline.by_kind(), kinds=2).max() > 0.1
