import pytest

from wattline.reports.stretches import Stretch, counted_once


def total_j(*runs):
    """Each run is a list of its part, device, start, end and power, from a log of its own."""
    stretches = [
        Stretch(part, "", device and part + device, str(log), start_s, end_s, 0, joules)
        for log, run in enumerate(runs)
        for part, device, start_s, end_s, power_w in run
        for joules in [power_w * (end_s - start_s)]
    ]
    # Each log's running total goes on from one stretch to the next.
    spent = {}
    for at, it in enumerate(stretches):
        before = spent.get((it.log, it.device), 0)
        stretches[at] = it._replace(start_j=before, end_j=before + it.end_j)
        spent[it.log, it.device] = before + it.end_j
    return counted_once(stretches).groupby("part")["energy_j"].sum().to_dict()


def test_runs_without_readings_have_no_total():
    assert total_j([], []) == {}


def test_time_that_two_runs_shared_on_a_host_counts_once():
    first = [("cpu", "a", 0, 50, 100), ("cpu", "a", 50, 100, 200), ("ram", "a", 0, 100, 10)]
    second = [("cpu", "a", 50, 100, 200), ("cpu", "a", 100, 150, 100)]
    assert total_j(first, second) == pytest.approx({"cpu": 20_000, "ram": 1_000})


def test_other_hosts_and_other_times_add_up():
    runs = [("cpu", "a", 0, 10, 100)], [("cpu", "b", 0, 10, 50)], [("cpu", "a", 500, 510, 100)]
    assert total_j(*runs) == {"cpu": 2_500}


def test_unnamed_devices_are_not_taken_for_one():
    assert total_j([("cpu", "", 0, 10, 100)], [("cpu", "", 0, 10, 100)]) == {"cpu": 2_000}
