"""`record --notify`, and what a recording says of the GPUs that it shares."""

import json
import os
import subprocess
from types import SimpleNamespace

import pytest

from tests.live.endpoint import receiving
from tests.recorder.recording import finish, python, run, start, wait_until
from wattline.recorder import alarms
from wattline.recorder.folder import OUTPUT, claim
from wattline.recorder.gpus import GpuDevice, GpuProcess, GpuReading
from wattline.recorder.joining import RecorderIdentity
from wattline.recorder.notifier import EVENTS, Notifier
from wattline.recorder.sharing import SharingDetector

GPU = GpuDevice(0, "GPU-1", "Simulated")
ABSENT = 2**22 + 1  # above any process id, as those of the host are unknown in a container


@pytest.fixture
def endpoint():
    with receiving() as server:
        yield server


def test_two_tasks_that_turn_nan_and_fail_send_each_event_once(gpus, endpoint, tmp_path):
    job = python("import wattline; wattline.log(loss=float('nan')); raise KeyError('lr')")
    notify = f"options['notify'] = [{endpoint.url!r}]"
    tasks = [
        start(job, tmp_path / "a", gpus.environment(SLURM_JOB_ID="1", SLURM_PROCID=n), setup=notify)
        for n in "01"
    ]
    assert [finish(task).returncode for task in tasks] == [1, 1]
    assert sorted(endpoint.titles) == ["a failed", "a has a loss that is NaN"]
    text = endpoint.messages[endpoint.titles.index("a failed")]["message"]
    assert "exited with code 1: KeyError: 'lr'" in text and "Wh on 2 GPUs" in text


def test_an_endpoint_that_hangs_holds_neither_the_job_nor_the_exit(gpus, endpoint, tmp_path):
    endpoint.answering.clear()
    setup = f"options.update(notify=[{endpoint.url!r}], exit_wait_s=0.3)"
    result = run(["sh", "-c", "exit 3"], tmp_path / "a", gpus.environment(), setup=setup)
    assert result.returncode == 3
    assert "got no answer in time" in result.stderr


@pytest.mark.parametrize(
    ("utilization_pct", "prints_until_s", "expected"),
    [(0, 60, ["a holds GPUs idle"]), (100, 60, ["a may hang"]), (100, 700, []), (None, 60, [])],
)
def test_idle_gpus_and_a_hang(
    endpoint, tmp_path, monkeypatch, utilization_pct, prints_until_s, expected
):
    now_s = 0
    monkeypatch.setattr(alarms, "time", SimpleNamespace(monotonic=lambda: now_s))
    files = claim(tmp_path / "a", RecorderIdentity(), streamed=False)
    watch = alarms.JobAlarms(Notifier([endpoint.url], EVENTS, tmp_path / "sent"), files)
    for now_s in range(0, 700, 5):
        files.path(OUTPUT).write_text("x" * min(now_s, prints_until_s))
        watch.add([GpuReading(now_s, GPU, 360, 9000, utilization_pct)])
        watch.check()
    wait_until(lambda: not watch.notifier.sending)
    assert endpoint.titles == expected


def test_a_gpu_in_mig_mode_is_stated_with_no_variable_that_names_it(gpus, tmp_path):
    gpus.set("mig.1", 1)
    run(["true"], tmp_path / "a", gpus.environment())
    lines = map(json.loads, (tmp_path / "a/job.jsonl").read_text().splitlines())
    assert [line["gpu"] for line in lines if line.get("sharing") == "mig"] == [1]


@pytest.mark.parametrize(
    ("before", "during", "busy_before", "shared"),
    [
        ([], ["ours"], False, False),
        ([], ["ours", "other"], False, True),
        (["other"], ["other"], False, True),
        (["other"], ["ours"], True, False),
        ([], ["other"], False, False),  # the job itself, under `docker run`
        ([], [ABSENT], False, False),
        ([ABSENT], [ABSENT, ABSENT + 1], False, True),
        ([], [ABSENT, ABSENT + 1], False, True),
        ([], [], True, True),
    ],
)
def test_other_peoples_processes_on_a_gpu(before, during, busy_before, shared):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as job:
        pids = {"ours": job.pid, "other": os.getppid()}
        listed = [before]
        source = SimpleNamespace(
            gpus=[GPU],
            processes=lambda _: [GpuProcess(pids.get(p, p), None, None) for p in listed[0]],
        )
        detector = SharingDetector(source, "this job")
        detector_readings = [GpuReading(0, GPU, 100, 9000 * busy_before, 90 * busy_before)]
        with pytest.MonkeyPatch.context() as patch:  # the job has not started yet
            patch.setattr(detector, "_count_job_processes", lambda: 0)
            found = detector.check(detector_readings)
        listed[0] = during
        for _ in range(2):
            found |= detector.check(detector_readings)
    assert found == ({0} if shared else set())
