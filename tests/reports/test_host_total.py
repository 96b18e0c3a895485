from types import SimpleNamespace

import pytest

from wattline.reports.host_total import total_host_energy_j
from wattline.reports.summary import HostStretch


def run(*stretches):
    return SimpleNamespace(host_stretches=[HostStretch(*each) for each in stretches])


def test_runs_without_host_readings_have_no_total():
    assert total_host_energy_j([run(), run()]) == (None, None)


def test_time_that_two_runs_shared_on_a_host_counts_once():
    first = run(("cpu", "a", 0, 50, 100), ("cpu", "a", 50, 100, 200), ("ram", "a", 0, 100, 10))
    second = run(("cpu", "a", 50, 100, 200), ("cpu", "a", 100, 150, 100))
    assert total_host_energy_j([first, second]) == pytest.approx((20_000, 1_000))


def test_other_hosts_and_other_times_add_up():
    runs = [run(("cpu", "a", 0, 10, 100)), run(("cpu", "b", 0, 10, 50))]
    runs.append(run(("cpu", "a", 500, 510, 100)))
    assert total_host_energy_j(runs) == (2_500, None)
