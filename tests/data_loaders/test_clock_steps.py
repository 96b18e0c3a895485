import random
from datetime import datetime, timedelta

import numpy as np
import pytest

from tests.data_loaders.fixtures import START_S, lines
from tests.data_loaders.loading import assert_same, load


def table(times, gpus=1, name="timestamp"):
    rows = [f"{at},{gpu},{100 + n % 97}" for n, at in enumerate(times) for gpu in range(gpus)]
    return lines(f"{name},gpu_id,power_w", *rows)


def steps(found):
    return set(np.diff(found.samples.query("gpu == '0'")["time_s"]).round(3))


def night(count, step_s, first="2024-11-03 01:40:00"):
    """Local times across the end of summer time, at 02:00."""
    times = [datetime.fromisoformat(first) + timedelta(seconds=step_s * n) for n in range(count)]
    return [at - timedelta(hours=at.hour >= 2) for at in times]


@pytest.mark.parametrize("spelling", ["%Y/%m/%d %H:%M:%S", "%H:%M:%S", "%b %d %H:%M:%S"])
def test_the_repeated_hour_is_kept_in_tables_monitors_and_training_logs(spelling):
    stamps = [f"{at:{spelling}}" for at in night(60, 70)]
    monitor = lines(*(f"{stamp} GPU 0: Power: 100 W" for stamp in stamps))
    log = load(lines(*(f"{stamp} step {n} loss 0.5" for n, stamp in enumerate(stamps))))
    for found in (load(table(stamps, gpus=2)), load(monitor)):
        assert steps(found) == {70}
        assert "summer time" in found.notes("warning")
    assert set(np.diff(log.metrics["time_s"])) == {70}
    assert "summer time" in log.notes("warning")


def test_markers_move_with_the_samples():
    rows = [f"0,{at},100,5," for at in night(40, 60)]
    rows.insert(20, "-1,2024-11-03 01:00:00,-1,-1,train_start")
    found = load(lines("gpu_id,timestamp,power,memory,record_step", *rows))
    assert found.spans()[0][1] == found.samples["time_s"][20] == found.samples["time_s"][19] + 60


@pytest.mark.parametrize("back_s", [5, 20, 70])
def test_a_corrected_clock_loses_no_time(back_s):
    found = load(table([START_S + n - back_s * (n >= 50) for n in range(150)], gpus=2))
    assert steps(found) == {1}
    assert "clock goes back" in found.notes("warning")


def test_a_correction_in_a_training_log_is_undone_too():
    seconds = [n * 5 - 20 * (n >= 20) for n in range(40)]
    text = lines(*(f"{START_S + at} step {n} loss 0.5" for n, at in enumerate(seconds)))
    assert set(np.diff(load(text).metrics["time_s"])) == {5}


def test_a_relative_clock_may_restart_often_and_be_cut_anywhere():
    text = table([n % 700 / 2 for n in range(12_000)], name="elapsed_s")
    found = load(text)
    assert steps(found) == {0.5}
    assert_same(load(text, range(66_000, len(text), 9_973)), found)


@pytest.mark.parametrize(
    "order",
    [
        [0, 1, 2, 3, 5, 4, 6, 7, 9, 8],
        [*range(10), *range(20, 30), *range(10, 20)],
        [*range(50, 99), *range(50)],
        [*range(30, 60), *range(30), *range(60, 90)],
        [*range(60, 90), *range(30, 60), *range(30)],
        [*range(20), 7, *range(20, 40)],
        [*range(20), 7],
        [*range(20), 5000, *range(20, 40)],
        [*range(99, 0, -1)],
        random.Random(0).sample(range(300), 300),
    ],
)
def test_rows_out_of_order_keep_their_times(order):
    found = load(table([START_S + 10 * n for n in order]))
    assert (found.samples["time_s"] - START_S).tolist() == [10 * n for n in order]
    assert not found.notes("warning")


def test_rows_saved_twice_are_not_counted_twice():
    header, *rows = table([START_S + n for n in range(50)]).splitlines()
    for again in (rows, rows[30:]):
        assert np.ptp(load(lines(header, *rows, *again)).samples["time_s"]) == 49


def test_one_gpus_rows_may_follow_anothers():
    rows = [f"{at},{gpu},100" for gpu in (0, 1) for at in night(60, 70)]
    times_s = load(lines("timestamp,gpu_id,power_w", *rows)).samples["time_s"]
    assert times_s[:60].tolist() == times_s[60:].tolist()
    assert set(np.diff(times_s[:60])) == {70}
