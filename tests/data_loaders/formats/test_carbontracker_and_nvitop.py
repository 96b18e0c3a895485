"""Logs of mean power, laid out as the tools' sources write them. The figures are made up."""

import json

import pytest

import wattline
from tests.data_loaders.fixtures import at, carbontracker, lines, nvitop


def report(tmp_path, text):
    (tmp_path / "power.log").write_text(text)
    return wattline.read(tmp_path).report


def test_carbontracker_gives_power_times_duration(tmp_path):
    gpu = report(tmp_path, carbontracker(3))["gpu"]
    assert (gpu["count"], gpu["energy_j"], gpu["peak_power_w"]) == (2, 60 * 906, None)


def test_carbontracker_with_pauses_and_an_epoch_too_short_to_measure(tmp_path):
    epochs = [
        (10, "0:00:10.40", "[1.0e+02]"),
        (11, "0:00:00.20", "None"),
        (4000, "1:00:00", "50.5"),
    ]
    text = lines(f"{at(0):%F %T} - carbontracker version 1.1.6")
    for end_s, duration, power in epochs:
        text += f"{at(end_s):%F %T} - Duration: {duration}\n"
        text += f"{at(end_s):%F %T} - Average power usage (W) for gpu: {power}\n"
    found = report(tmp_path, text)
    assert found["gpu"]["energy_j"] == pytest.approx(1040 + 3600 * 50.5)
    assert "epochs with no power" in str(found["warnings"])


def test_carbontracker_on_a_cpu_is_refused(tmp_path):
    with pytest.raises(Exception, match="measured no GPU power"):
        report(tmp_path, carbontracker(2).replace("for gpu", "for cpu"))


def test_nvitops_running_mean_is_not_a_reading(tmp_path):
    assert report(tmp_path, nvitop(5))["gpu"]["energy_j"] == pytest.approx(140 * 300)


def collected(tag, end_s, seconds, mean_w, **others):
    keys = {
        "gpu:0/power_usage (W)/mean": mean_w,
        "pid:7/gpu:0/gpu_memory (MiB)/mean": 900,
        "duration (s)": seconds,
        "timestamp": 1_750_000_000 + end_s,
    }
    return json.dumps({f"train/{tag}/{key}": value for key, value in keys.items()} | others)


@pytest.mark.parametrize(
    ("rows", "energy_j"),
    [
        ([("a", 10, 10, 100), ("a", 30, 20, 200), ("a", 35, 5, 50)], 5250),  # cleared each time
        ([("a", 10, 10, 100), ("a", 20, 20, 150), ("b", 90, 10, 50), ("a", 100, 10, 80)], 4300),
        ([("a", 10, 10, 100), ("a/b", 20, 10, 100), ("a", 30, 30, 100)], 3000),
    ],
)
def test_nvitop_cleared_and_with_several_tags(tmp_path, rows, energy_j):
    found = report(tmp_path, lines(*(collected(*row) for row in rows)))
    assert found["gpu"]["energy_j"] == pytest.approx(energy_j)


def test_nvitops_keys_in_a_training_log_give_its_energy(tmp_path):
    rows = (collected("a", 10 * n, 10 * n, 100, step=n, loss=1 / n) for n in range(1, 5))
    found = report(tmp_path, lines(*rows))
    assert found["gpu"]["energy_j"] == pytest.approx(4000)
    assert "loss" in [series["name"] for series in found["series"]]
