"""Which GPUs a recorded job is charged for."""

import os
import subprocess

import pytest

from tests.recorder.recording import finish, python, start, wait_until
from wattline.analysis.timeline import Adjustments
from wattline.recorder import processes
from wattline.recorder.appending import iso_stamp
from wattline.recorder.gpus import GpuDevice, GpuInterval, GpuReading
from wattline.recorder.job_file import job_line
from wattline.recorder.processes import RecordedGpus
from wattline.reports.report import build_report
from wattline.store.paths.one_run import read_paths

HOST_PID = 2**22 + 1  # above any process id, as those of the host are unknown in a container
TELLS_ITS_PID = python("import os, sys; print(os.getpid(), 'is up'); sys.stdin.read()")


def report(folder, **adjustments):
    with read_paths([folder], Adjustments(**adjustments)) as timeline:
        return build_report(timeline)


def put_on_gpu(gpus, index, pid):
    gpus.set(f"pid.{index}.0", pid)
    gpus.set(f"processes.{index}", 1)


@pytest.fixture
def host(gpus):
    """Four GPUs, at 100 to 130 W. Somebody else works on GPU 0."""
    gpus.set("count", 4)
    for index in range(4):
        gpus.set(f"processes.{index}", 0)
    put_on_gpu(gpus, 0, os.getpid())
    return gpus


def test_each_job_is_charged_for_the_gpus_of_its_own_processes(host, tmp_path):
    """Three commands of one Slurm job. With mixed models, CUDA's GPU 0 may be nvidia-smi's 2."""
    environment = host.environment(SLURM_JOB_ID="5", SLURM_PROCID="0")
    recorders = {
        1: start([*TELLS_ITS_PID, "a"], tmp_path / "1", environment),
        2: start(TELLS_ITS_PID, tmp_path / "2", environment | {"CUDA_VISIBLE_DEVICES": "0"}),
    }
    no_gpu = start([*TELLS_ITS_PID, "b"], tmp_path / "none", environment)
    no_gpu.stdout.readline()
    for index, recorder in recorders.items():
        put_on_gpu(host, index, int(recorder.stdout.readline().split()[0]))
    wait_until(lambda: all("GPU-" in (tmp_path / f"{i}/job.jsonl").read_text() for i in recorders))
    for recorder in [no_gpu, *recorders.values()]:
        finish(recorder)
    for index in recorders:
        found = report(tmp_path / str(index))
        power_w = found["gpu"]["energy_j"] / found["gpu"]["duration_s"]
        assert (found["gpu"]["count"], power_w) == (1, pytest.approx(100 + 10 * index, rel=0.1))
        assert "its processes used" in found["job"]["basis"]
        assert not [text for text in found["warnings"] if "counters" not in text]
    found = report(tmp_path / "none")
    assert found["job"]["energy_j"] is None and "None of its processes" in found["job"]["basis"]
    chosen = report(tmp_path / "none", gpus=(f"{os.uname().nodename}:3",))
    assert chosen["gpu"]["count"] == 1


@pytest.fixture
def follow(monkeypatch):
    """Gives what is concluded from moments at which each GPU is idle, busy or lists processes."""

    def follow(before, *during, named=None, earlier_tasks=0):
        monkeypatch.setattr(processes, "is_in_container", lambda pid: pid == 1)
        followed = RecordedGpus("this recorder", "this job", named)
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(followed, "_count_processes", lambda: earlier_tasks)
            followed.check(intervals(before), has_started=False)
        with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as job:
            pids["ours"] = job.pid
            for moment in [*during, during[-1]]:
                followed.check(intervals(moment), has_started=True)
        return [sorted(each) for each in (*followed.use, followed.shared)]

    pids = {"other": os.getppid(), "docker": 1}

    def listed(state):
        return state and tuple(pids.get(p, p) for p in state if isinstance(state, list))

    def intervals(moment):
        figures = {"small": (60, 600, 4), "idle": (50, 0, 0), None: (50, None, None)}
        readings = [
            GpuReading(0, GpuDevice(i, None, None), *figures.get(state and str(state), BUSY))
            for i, state in enumerate(moment)
        ]
        return [GpuInterval(0, it, None, listed(moment[it.gpu.index])) for it in readings]

    return follow


BUSY = (300, 9000, 90)
A, B, C = HOST_PID, HOST_PID + 1, HOST_PID + 2
# The GPUs before the job and while it runs; then those that are used, possible and shared.
CASES = {
    "its own": ([["other"], "idle"], [["other"], ["ours"]], [[1], [], []]),
    "shared": (["idle", "idle"], [["ours", "other"], "idle"], [[0], [], [0]]),
    "a neighbour left": ([["other"], "idle"], [["ours"], "idle"], [[0], [], []]),
    "no GPU": ([["other"], "idle"], [["other"], ["other"]], [[], [], []]),
    "no GPU, among hidden users": ([[A], "idle"], [[A], "idle"], [[], [], []]),
    "beside hidden users": (["idle", "idle"], [[A], ["ours"]], [[1], [], []]),
    "docker run": ([["other"], "idle"], [["other"], ["docker"]], [[], [1], []]),
    "the host's ids": ([[A], "idle", "idle"], [[A], [B], "idle"], [[], [1], []]),
    "the host's ids, shared": ([[A], "idle"], [[A, B], "idle"], [[], [0], [0]]),
    "more ids than processes": (["idle"], [[A, B, C]], [[], [0], [0]]),
    "no lists": (["busy", "idle", "idle"], ["busy", "busy", "idle"], [[], [1], []]),
    "no lists, and a small job": (["idle", "idle"], ["idle", "small"], [[], [1], []]),
    "no lists, and all as before": (["busy", "idle"], ["busy", "idle"], [[], [0], [0]]),
    "MIG": ([None, None], [None, None], [[], [0, 1], []]),
}


@pytest.mark.parametrize(("before", "during", "expected"), CASES.values(), ids=CASES)
def test_what_the_lists_of_processes_say(follow, before, during, expected):
    assert follow(before, during) == expected


def test_a_gpu_stays_the_jobs_and_a_neighbours_last_work_does_not_become_it(follow):
    assert follow(["idle"] * 2, [["ours"], "idle"], ["idle", ["ours"]]) == [[0, 1], [], []]
    assert follow(["idle"], [["other"]], ["busy"]) == [[], [], []]


@pytest.mark.parametrize(("named", "possible"), [((1,), [1]), ((), []), ((2,), [0, 1])])
def test_cuda_visible_devices_narrows_a_guess(follow, named, possible):
    assert follow(["idle"] * 3, [[A], [B], "idle"], named=named)[1] == possible


def write_recording(folder, number, start_s, host, work, **stated):
    """A simulated recording of 600 s. `work` has when each GPU draws 300 W in place of 50 W."""
    start_s += 1_700_000_000
    lines = [
        job_line("recorder", start_s, host=host, id=f"r{number}"),
        job_line("gpus", start_s, used=[], possible=[]),
        job_line("start", start_s),
        job_line("gpus", start_s + 100, **({"used": [], "possible": []} | stated)),
        job_line("end", start_s + 600, exit_code=0),
    ]
    (folder / f"job-{number}.jsonl").write_bytes(b"".join(lines))
    rows = ["time,host,gpu,power_w,memory_mib,utilization_pct"]
    for second in range(601):
        for index, (first, last) in enumerate(work):
            figures = "300,9000,90" if first <= second <= last else "50,0,0"
            rows.append(f"{iso_stamp(start_s + second)},{host},{index},{figures}")
    (folder / f"gpu-{number}.csv").write_text("\n".join(rows) + "\n")


@pytest.mark.parametrize("has_log", [False, True])
def test_where_processes_cannot_be_matched_the_readings_decide_and_that_is_said(tmp_path, has_log):
    work = [(0, 600), (90, 598), (92, 598), (300, 400), (-1, -1)]
    write_recording(tmp_path, 2, 0, "a", work, possible=["1", "2", "3"])
    if has_log:
        lines = (f"{iso_stamp(1.7e9 + s)} step {s} loss {1 / s}\n" for s in range(100, 596, 5))
        (tmp_path / "output-2.log").write_text("".join(lines))
    found = report(tmp_path)
    assert found["job"]["gpus"] == ["a:1", "a:2"]
    assert found["job"]["energy_j"] == pytest.approx(2 * (600 * 50 + 508 * 250), rel=0.001)
    assert any("could not be matched" in text for text in found["warnings"])


def test_each_attempt_has_its_own_gpus(tmp_path):
    work = [(0, 600)] * 3
    write_recording(tmp_path, 2, 0, "a", work, used=["0"])
    write_recording(tmp_path, 3, 1000, "a", work, used=["2"])
    write_recording(tmp_path, 4, 2000, "b", work)  # it failed before it reached a GPU
    found = report(tmp_path)
    assert (found["gpu"]["count"], found["job"]["energy_j"]) == (2, pytest.approx(2 * 600 * 300))


CLUSTER = """
import socket, subprocess, sys
server = socket.create_server(("127.0.0.1", 0))
workers = [subprocess.Popen(["cat"], stdin=sys.stdin)]
print(server.getsockname()[1], workers[0].pid, flush=True)
connection = server.accept()
print("accepted", flush=True)
sys.stdin.read()
"""


def test_a_worker_of_a_cluster_that_the_job_calls_may_be_the_jobs(host, tmp_path):
    """As Ray's raylet does, the cluster starts workers that are no descendants of the job."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(python(CLUSTER), **pipes) as cluster:
        port, worker = cluster.stdout.readline().split()
        call = f"import socket, sys; c = socket.create_connection(('127.0.0.1', {port})); input()"
        recorder = start(python(call), tmp_path / "run", host.environment())
        cluster.stdout.readline()
        put_on_gpu(host, 1, os.getppid())
        put_on_gpu(host, 2, worker)
        wait_until(lambda: "GPU-" in (tmp_path / "run/job.jsonl").read_text())
        finish(recorder)
    assert report(tmp_path / "run")["job"]["gpus"] == [f"{os.uname().nodename}:2"]


def test_a_worker_of_somebody_elses_ray_cluster_is_not_the_jobs(tmp_path):
    (raylet := tmp_path / "raylet").symlink_to("/bin/sh")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([raylet, "-c", "sh -c 'echo $$; exec cat'; true"], **pipes) as cluster:
        worker = int(cluster.stdout.readline())
        recorder = f"""
from wattline.recorder.gpus import GpuDevice, GpuInterval, GpuReading
from wattline.recorder.processes import RecordedGpus
followed, reading = RecordedGpus("id", "mark", None), GpuReading(0, GpuDevice(0, None, None))
for pids in ((), ({worker},)):
    followed.check([GpuInterval(0, reading, None, pids)], has_started=bool(pids))
assert not followed.use.gpus
"""
        subprocess.run(python(recorder), check=True)


def test_an_earlier_task_of_the_job_is_no_stranger(follow):
    assert follow(["busy"], ["busy"], earlier_tasks=1) == [[], [0], []]
