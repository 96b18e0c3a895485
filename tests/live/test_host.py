import re
import shutil
import subprocess
import time

import pytest

from tests.live.helpers import gpu_rows, report, seconds, wait_for
from tests.live.lab import list_processes
from tests.recorder.stand_in import (
    DRIVER_NOT_LOADED,
    GPU_IS_LOST,
    NO_PERMISSION,
    NOT_SUPPORTED,
)
from wattline.components.live_page import _card
from wattline.live import host as host_module
from wattline.live.host import GpuStatus, LiveHost
from wattline.live.readings import history
from wattline.recorder.gpus import GpuDevice, GpuReading
from wattline.store.errors import StoreError


@pytest.fixture
def short_segments(monkeypatch):
    monkeypatch.setattr(history, "SEGMENT_S", 0.2)


def test_the_live_run_grows_and_is_no_stored_run(start_host, library):
    host = start_host()
    status = host.status()
    assert (status.simulated, status.problem, status.stalled) == (True, None, False)
    assert [(gpu.index, gpu.reading.power_limit_w, gpu.lost) for gpu in status.gpus] == [
        (0, 300, False),
        (1, 300, False),
    ]
    first = host.open()
    wait_for(lambda: host.open().timeline.span[1] > first.timeline.span[1])
    assert host.open().timeline.simulated
    assert [gpu.index for gpu in host.open((first.timeline.gpus[1].id,)).timeline.gpus] == ["1"]
    assert library.runs.ids() == []


def test_old_segments_go_and_zero_stays(start_host, library, short_segments, monkeypatch):
    monkeypatch.setattr(history, "LIVE_S", 0.5)
    host = start_host()
    zero = host.open().timeline.clock_at(0)
    wait_for(lambda: host.open().timeline.span[0] > 1.2)
    host.stop()
    timeline = host.open().timeline
    assert abs((timeline.clock_at(0) - zero).total_seconds()) < 0.002
    assert len(timeline.all_gpus) == 2
    assert len(list(library.data_dir.glob("state/live/*/recent/*/files/*"))) <= 6
    assert len(list(library.data_dir.glob("cache/live/*/cache/tables/*/"))) <= 10


def test_segments_join_with_no_time_lost_and_no_row_doubled(start_host, library, short_segments):
    host = start_host()
    wait_for(lambda: len(host.open().run.files) > 3)
    host.stop()
    kept = host.keep_last(5)
    rows = gpu_rows(library, kept)
    times_s = [seconds(row) for row in rows]
    assert times_s == sorted(set(times_s))
    assert not any(row["after_gap"] for row in rows[1:])
    assert not library.runs.get(kept).growing
    live = host.open().timeline
    live_j, _ = live.meter.between(*live.span)
    assert report(library, kept)["gpu"]["energy_j"] == pytest.approx(live_j, rel=1e-4)


def test_keep_last_starts_mid_segment_with_the_gpus_named(start_host, library):
    host = start_host()
    wait_for(lambda: host.open().timeline.span[1] > 0.8)
    asked_at = time.time()
    kept = host.keep_last(0.5 / 60)
    first = gpu_rows(library, kept)[0]
    assert seconds(first) >= asked_at - 0.5
    assert (first["uuid"], first["power_limit_w"]) == ("SIMULATED-0", "300.0")
    assert "simulated" in library.runs.get(kept).name


def test_a_recording_is_started_and_stopped_from_any_process(start_host, library, short_segments):
    sampling, other = start_host(), start_host()
    run_id = other.start_recording()
    assert sampling.status().recording == sampling.start_recording() == run_id
    wait_for(lambda: len(gpu_rows(library, run_id)) > 20)
    assert library.runs.get(run_id).growing
    assert other.job_runs.stop_recording() == run_id
    assert sampling.job_runs.stop_recording() is None
    assert not library.runs.get(run_id).growing
    rows, everything = gpu_rows(library, run_id), gpu_rows(library, other.keep_last(5))
    times, all_times = ([row["time"] for row in each] for each in (rows, everything))
    at = all_times.index(times[0])
    assert times == all_times[at : at + len(times)]
    assert not any(row["after_gap"] for row in rows[1:])


def test_deleting_its_run_ends_a_recording(start_host, library):
    host = start_host()
    run_id = host.start_recording()
    library.runs.set_deleted(run_id, True)
    wait_for(lambda: host.status().recording is None)
    assert not library.runs.get(run_id, deleted_too=True).growing


def test_a_recording_left_for_long_is_finished(start_host, library, monkeypatch):
    host = start_host()
    run_id = host.start_recording()
    host.stop()
    before = gpu_rows(library, run_id)
    monkeypatch.setattr("wattline.live.jobs.job_runs.LIVE_S", 0)
    host = start_host()
    wait_for(lambda: host.status().recording is None)
    assert gpu_rows(library, run_id) == before
    assert not library.runs.get(run_id).growing


def test_a_deleted_cache_starts_afresh_and_the_recording_goes_on(start_host, library):
    host = start_host()
    run_id = host.start_recording()
    (library.data_dir / "cache").rename(library.data_dir / "gone")
    shutil.rmtree(library.data_dir / "gone", ignore_errors=True)
    deleted_at = time.time()
    wait_for(lambda: seconds(gpu_rows(library, run_id)[-1]) > deleted_at + 0.5)
    assert len(host.open().timeline.gpus) == 2
    assert host.status().problem is None


def test_a_stopped_sampler_shows_as_stalled(start_host, monkeypatch):
    host = start_host()
    host.stop()
    monkeypatch.setattr(host_module, "STALL_S", 0)
    wait_for(lambda: host.status().stalled)
    with pytest.raises(StoreError, match="nothing to record"):
        host.start_recording()


@pytest.mark.parametrize("minutes", [0, -1, float("nan")])
def test_minutes_must_be_positive(library, minutes):
    with pytest.raises(StoreError, match="above zero"):
        LiveHost(library, True, 100).keep_last(minutes)


@pytest.mark.parametrize(
    ("mask", "words"),
    [(None, []), (0x1, []), (0x4, ["power cap"]), (0x68, ["hardware slowdown", "temperature"])],
)
def test_throttling_in_words(mask, words):
    gpu = GpuDevice(0, None, None)
    card = str(_card(GpuStatus(0, None, GpuReading(0, gpu, throttle=mask)), []))
    assert re.findall(r"Throttled: ([^']*)", card) == [", ".join(words)] * bool(words)


def test_another_process_takes_over_after_kill_9(start_server, library):
    first, _, host = start_server(), start_server(), LiveHost(library, False, 20)
    run_id = host.start_recording()
    wait_for(lambda: len(gpu_rows(library, run_id)) > 10)
    assert len(host.open().run.files) == 1
    first.kill()
    first.wait()
    killed_at = time.time()
    wait_for(lambda: seconds(gpu_rows(library, run_id)[-1]) > killed_at + 0.3)
    assert host.job_runs.stop_recording() == run_id
    rows = gpu_rows(library, run_id)
    times_s = [seconds(row) for row in rows]
    assert times_s == sorted(set(times_s))
    (hole,) = [number for number, row in enumerate(rows) if number and row["after_gap"]]
    assert times_s[hole - 1] < killed_at
    read_s = times_s[-1] - times_s[0] - (times_s[hole] - times_s[hole - 1])
    assert report(library, run_id)["gpu"]["energy_j"] == pytest.approx(210 * read_s, rel=0.1)


def test_without_a_driver_there_is_one_message(start_server, gpus, library):
    gpus.set("init", DRIVER_NOT_LOADED)
    start_server()
    host = LiveHost(library, False, 20)
    status = host.status()
    assert "modprobe" in status.problem
    assert (status.gpus, status.sampled_at, status.stalled) == ([], None, False)
    assert host.open().timeline.sources == []
    for action in (host.start_recording, lambda: host.keep_last(5)):
        with pytest.raises(StoreError, match="driver is not loaded"):
            action()
    assert library.runs.ids() == []


def test_a_lost_gpu_and_an_unsupported_reading_go_missing_alone(start_server, gpus, library):
    gpus.set("error.0.memory", NOT_SUPPORTED)
    start_server()
    host = LiveHost(library, False, 20)
    gpus.set("error.1", GPU_IS_LOST)
    wait_for(lambda: host.status().gpus[1].lost)
    status = host.status()
    assert "GPU 1 is lost" in status.problem
    assert (status.gpus[0].reading.power_w, status.gpus[0].reading.memory_mib) == (100, None)
    assert status.gpus[0].pids and status.gpus[1].pids is None
    gpus.set("error.1", 0)
    wait_for(lambda: not host.status().gpus[1].lost)
    assert host.status().problem is None


def test_gpus_have_nvidia_smis_numbers_and_every_lost_one_is_named(start_server, gpus, library):
    gpus.set("count", 4)
    gpus.set("error.0.handle", NO_PERMISSION)
    gpus.set("error.2", GPU_IS_LOST)
    start_server()
    gpus.set("error.3", GPU_IS_LOST)
    host = LiveHost(library)
    wait_for(lambda: "GPUs 1 and 2 are lost" in host.status().problem)
    assert [(gpu.index, gpu.reading and gpu.reading.power_w) for gpu in host.status().gpus] == [
        (0, 110),
        (1, None),
        (2, None),
    ]


def test_a_shared_gpu_is_split_and_a_running_jobs_run_grows(start_server, gpus, library, launch):
    pids = launch("sh", "-c", "sleep 60 & a=$!; sleep 60 & echo $a $!; wait")
    list_processes(gpus, 0, *pids)
    gpus.set("activity.0.0", 60)
    gpus.set("activity.0.1", 20)
    start_server()
    host = LiveHost(library)
    busier, other = sorted(wait_for(host.jobs.running), key=lambda job: -job.energy_j)
    assert (busier.pids, busier.energy_j) == (pids[:1], pytest.approx(3 * other.energy_j))
    run_id = host.job_runs.make_run(busier.id)
    wait_for(lambda: report(library, run_id)["gpu"]["duration_s"] > 0.5)
    found = report(library, run_id)
    assert (found["status"]["state"], found["gpu"]["count"]) == ("running", 1)
    assert found["gpu"]["energy_j"] == pytest.approx(100 * found["gpu"]["duration_s"])
    assert any("whole GPU" in text for text in found["warnings"])


def test_a_job_ends_while_every_gpu_is_lost(host, gpus):
    with subprocess.Popen(["sh", "-c", "read line; exit 4"], stdin=subprocess.PIPE) as job:
        list_processes(gpus, 1, job.pid)
        wait_for(host.jobs.running)
        gpus.set("error.0", GPU_IS_LOST)
        gpus.set("error.1", GPU_IS_LOST)
        wait_for(lambda: host.status().problem)
        job.stdin.close()
        (ended,) = wait_for(lambda: host.jobs.ended(9))
    assert ended.exit_code == 4


@pytest.mark.parametrize(("utilization", "text"), [(90, "In use"), (0, "processes are unknown")])
def test_a_gpu_that_hides_its_processes_says_whether_it_works(utilization, text):
    reading = GpuReading(0, GpuDevice(0, None, None), 200, 9000, utilization)
    assert text in str(_card(GpuStatus(0, None, reading), []))
