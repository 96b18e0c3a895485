"""The host's history holds the power of its CPU and RAM, from a stand-in for RAPL."""

import os
import time

import pytest

from tests.live.helpers import gpu_rows, log_line, report, seconds, stored, wait_for
from tests.live.lab import list_processes
from tests.recorder.powercap import Powercap
from tests.recorder.stand_in import DRIVER_NOT_LOADED
from wattline.live.host import LiveHost
from wattline.live.readings import history
from wattline.live.readings.history import HistoryWriter, ReadingsCopier
from wattline.recorder.gpus import GpuDevice, GpuReading


@pytest.fixture
def powercap(tmp_path):
    with Powercap(tmp_path).running() as variables:
        yield variables


def mean_powers_w(found):
    duration_s = found["job"]["end_s"] - found["job"]["start_s"]
    return [found["host"][f"{it}_energy_j"] / duration_s for it in ("cpu", "ram")]


def test_a_jobs_run_has_the_hosts_power_and_says_who_shared_it(
    start_server, gpus, library, powercap
):
    list_processes(gpus, 0, 2**22 + 1)
    list_processes(gpus, 1, os.getpid())
    start_server(**powercap)
    host = LiveHost(library)
    (job,) = wait_for(lambda: [it for it in host.jobs.running() if it.gpus == [1]])
    run_id = host.job_runs.make_run(job.id)
    wait_for(lambda: len(gpu_rows(library, run_id, "job-gpus.csv", "cpu")) > 20)
    list_processes(gpus, 1)
    wait_for(lambda: not library.runs.get(run_id).growing)
    found = report(library, run_id)
    assert mean_powers_w(found) == pytest.approx([150, 30], rel=0.2)
    assert found["gpu"]["count"] == 1
    assert any("shared this host" in text for text in found["warnings"])


@pytest.mark.parametrize("has_driver", [False, True])
def test_a_watched_log_that_uses_no_gpu_has_an_energy(
    start_server, gpus, lab, powercap, has_driver
):
    if has_driver:
        for index in (0, 1):
            list_processes(gpus, index)
            gpus.set(f"utilization.{index}", 0)
    else:
        gpus.set("init", DRIVER_NOT_LOADED)
    start_server(**powercap)
    lab.restart(LiveHost(lab.library))
    steps = iter(range(1, 10_000))

    def has_readings():
        """Only those within the log count: a slow poll also copies many that follow its end."""
        lab.write("a/train.log", log_line(next(steps), now_s := time.time()))
        rows = gpu_rows(lab.library, lab.run().id, "host-gpus.csv", "cpu")
        return sum(seconds(row) < now_s for row in rows) > 5

    wait_for(has_readings)
    found = report(lab.library, lab.run().id)
    assert found["host"]["cpu_energy_j"] > 0
    assert found["gpu"] is None
    assert not any("guessed" in text for text in found["warnings"])
    if has_driver:  # a GPU that turns out to be the job's has its readings from the start too
        first_time = gpu_rows(lab.library, lab.run().id, "host-gpus.csv", "cpu")[0]["time"]
        list_processes(gpus, 0, 2**22 + 1)  # the CPU's rows have the times of GPU 0's
        wait_for(
            lambda: has_readings() and gpu_rows(lab.library, lab.run().id, "host-gpus.csv", "0")
        )
        assert gpu_rows(lab.library, lab.run().id, "host-gpus.csv", "0")[0]["time"] <= first_time


def test_segments_and_thinning_keep_the_hosts_energy(library, monkeypatch):
    monkeypatch.setattr(history, "SEGMENT_S", 40)
    host, start_s = LiveHost(library), round(time.time()) - 200
    writer = HistoryWriter(host.history)
    for second in range(101):
        powers_w = {-1: 100 + second, -2: 20, 0: 300}
        batch = [
            GpuReading(start_s + second, GpuDevice(i, None, None), w) for i, w in powers_w.items()
        ]
        writer.write(batch, batch)
    timeline = host.open().timeline
    expected_j = pytest.approx({"cpu": 15_000, "ram": 2_000}, rel=0.001)
    assert timeline.host.energy_j(*timeline.span) == expected_j
    assert [len(timeline.gpus), len(timeline.host.devices)] == [1, 2]
    host.history.advance(later_s := time.time() + 3 * 86_400)
    host.history.tidy()
    host.history.thin(later_s, lambda _: {})
    run_id = library.runs.create("thinned", {}).id
    ReadingsCopier(host.history, library.runs, run_id, "gpu.csv").copy(0, gpus=[0])
    assert stored(library, run_id)["gpu.csv"].count(b",cpu,") < 30
    timeline = library.open(run_id).timeline
    assert timeline.host.energy_j(*timeline.span) == expected_j
