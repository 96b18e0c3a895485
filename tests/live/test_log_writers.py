"""Which watched log gets which GPUs, and that one job is one run."""

# ruff: noqa: F811

import os
import socket
import subprocess
import sys
import time

import pytest

from tests.live.helpers import log_lines, report, stored, wait_for
from tests.live.lab import TRAIN, list_processes
from tests.live.test_host import gpus, start_server  # noqa: F401
from tests.live.test_job_processes import launch  # noqa: F401
from tests.live.test_watch import lab  # noqa: F401
from tests.recorder.recording import finish, python, start
from tests.recorder.stand_in import GPU_IS_LOST
from wattline.live.host import LiveHost
from wattline.live.jobs.processes import JobOrigin
from wattline.live.jobs.record import HostJob
from wattline.live.jobs.recordings import Recordings
from wattline.recorder.folder import GPU, JOB, MARKERS, OUTPUT, claim
from wattline.recorder.gpu_csv import HEADER
from wattline.recorder.job_file import job_line
from wattline.recorder.joining import RecorderIdentity
from wattline.store.streams import Streams


@pytest.fixture
def host(start_server, gpus, lab):
    """A server that samples two GPUs with nothing on them, and watches a folder."""
    list_processes(gpus, 0)
    list_processes(gpus, 1)
    start_server()
    lab.restart(host := LiveHost(lab.library))
    return host


TWO_TRAININGS = """
import subprocess, sys
script, root = sys.argv[1:]
trainings = [
    subprocess.Popen([sys.executable, script, f"{root}/stop", code], stdout=open(path, "w"))
    for code, path in (("0", f"{root}/good/train.log"), ("3", f"{root}/bad/train.log"))
]
print(*(training.pid for training in trainings), flush=True)
import time; time.sleep(60)
"""


def test_two_trainings_of_one_launcher_have_their_own_gpus_and_exit_codes(
    host, gpus, lab, launch, tmp_path
):
    (script := tmp_path / "train.py").write_text(TRAIN + "sys.exit(int(sys.argv[2]))")
    for name in ("good", "bad"):
        (lab.root / name).mkdir()
    for index, pid in enumerate(launch(sys.executable, "-c", TWO_TRAININGS, script, lab.root)):
        list_processes(gpus, index, pid)
    wait_for(lambda: lab.watcher.poll() or len(host.jobs.open_links()) == 2)
    (lab.root / "stop").touch()
    list_processes(gpus, 0)
    list_processes(gpus, 1)
    wait_for(lambda: len(host.jobs.ended(9)) == 2 and not host.jobs.open_links())
    found = {
        lab.library.runs.get(job.run).name: report(lab.library, job.run)
        for job in host.jobs.ended(9)
    }
    assert {name: (it["job"]["gpus"], it["status"]["exit_code"]) for name, it in found.items()} == {
        "good": ([f"{socket.gethostname()}:0"], 0),
        "bad": ([f"{socket.gethostname()}:1"], 3),
    }


def test_a_log_that_is_written_from_the_jobs_output_is_the_jobs(host, gpus, lab, launch, tmp_path):
    (tmp_path / "train.py").write_text("import os; print(os.getpid())" + TRAIN)
    (tmp_path / "run.sh").write_text(f"{sys.executable} {tmp_path}/train.py never; echo done")
    (tmp_path / "relay.py").write_text(
        "import subprocess, sys\n"
        "log = open(sys.argv[1], 'wb', 0)\n"
        "for line in subprocess.Popen(['sh', 'run.sh'], stdout=-1).stdout:\n"
        "    log.write(line), print(line.decode(), flush=True)\n"
    )
    commands = {
        "alpha": f"{sys.executable} train.py never | tee $0",
        "beta": "bash run.sh | tee $0",
        "gamma": "bash run.sh 2>&1 | cat | tee $0",
        "delta": "exec > >(tee $0); bash run.sh; true",
        "omega": f"{sys.executable} relay.py $0",
    }
    pids = {}
    for name, command in commands.items():
        (lab.root / name).mkdir()
        log = lab.root / name / "train.log"
        (pids[name],) = launch("bash", "-c", f"cd {tmp_path}; {command}", log)
    list_processes(gpus, 1, *pids.values())
    wait_for(lambda: lab.watcher.poll() or len(host.jobs.open_links()) >= len(commands))
    assert {
        lab.library.runs.get(link.run).name: host.jobs.get(link.job).origin.pid
        for link in host.jobs.open_links()
    } == pids


APPENDS = """
import os, sys, time
print(os.getpid(), flush=True)
for step in range(1, 600):
    with open(sys.argv[1], "a") as log:
        print("step", step, "loss", 1 / step, file=log)
    time.sleep(0.1)
"""


def test_a_log_that_is_opened_for_each_line_gets_only_the_gpus_of_who_may_write_it(
    host, gpus, lab, launch
):
    list_processes(gpus, 0, *launch("sh", "-c", "echo $$; exec sleep 60"))
    list_processes(gpus, 1, *launch(sys.executable, "-c", APPENDS, lab.root / "a.log"))
    wait_for(lambda: lab.runs().get("a", {}).get("host-gpus.csv", "").count("\n") > 20)
    found = report(lab.library, lab.run().id)
    assert found["job"]["gpus"] == [f"{socket.gethostname()}:1"]
    assert any("guessed from the readings" in text for text in found["warnings"])


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells who wrote")
def test_a_log_that_another_host_writes_gets_no_power(lab, start_host, tmp_path):
    """A write through a link in another folder is as silent to this folder as another host's."""
    lab.restart(start_host())  # whose jobs are unseen, so that each may write any log
    for name in ("here", "there"):
        lab.write(f"{name}/train.log", log_lines(1, 3))
    os.link(lab.root / "there/train.log", tmp_path / "elsewhere")
    steps = iter(range(4, 9999))

    def grow():
        line = log_lines(step := next(steps), step)
        lab.write("here/train.log", line)
        lab.write("../elsewhere", line)
        return "host-gpus.csv" in lab.runs()["here"]

    wait_for(grow)
    grow()
    there = lab.runs()["there"]
    assert list(there) == ["train.log"] and there["train.log"].count("\n") > 4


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


def test_a_recorded_job_has_its_recording_as_its_run(host, gpus, lab):
    job = python("import os, sys; print(os.getpid(), 'is up'); sys.stdin.read()")
    recorder = start(job, lab.root / "a", gpus.environment())
    pid = int(recorder.stdout.readline().split()[0])
    wait_for(lambda: GPU in lab.runs().get("a", ()))
    list_processes(gpus, 1, pid)
    (seen,) = wait_for(lambda: [job for job in host.jobs.running() if job.run])
    assert seen.run == host.job_runs.make_run(seen.id) == lab.run().id
    assert seen.announced == ("*",)
    # Of another user's job, only the ancestors are known.
    recordings = Recordings(lab.library.runs)
    assert (
        recordings.run_of(HostJob("", JobOrigin("", pid, 1.0, ancestors=(recorder.pid,)), 0, 0))
        == seen.run
    )
    assert (
        recordings.run_of(HostJob("", JobOrigin("", pid, 1.0, ancestors=(os.getpid(),)), 0, 0))
        is None
    )
    finish(recorder)


def test_a_recorders_id_in_a_container_names_no_process_outside(lab):
    header = job_line("recorder", time.time() + 600, id="a", host=socket.gethostname(), pid=1)
    lab.library.runs.append(lab.library.runs.create("a", {}).id, JOB, 0, header)
    assert (
        Recordings(lab.library.runs).run_of(
            HostJob("", JobOrigin("", 5, 1.0, ancestors=(1,)), 0, 0)
        )
        is None
    )


@pytest.mark.parametrize("job_key", ["", "slurm-7"])
@pytest.mark.parametrize("first", ["stream", "folder"])
def test_a_recording_that_is_streamed_and_watched_is_one_run(lab, first, job_key):
    identity = RecorderIdentity(job=job_key, task="0")
    files, streams = claim(lab.root / "a", identity, streamed=True), Streams(lab.library.runs)
    lab.write("a/job.jsonl", job_line("start", time.time()).decode())
    lab.write("a/gpu.csv", HEADER.decode())
    lab.write("a/output.log", log_lines(1, 5))
    lab.write("a/config.yaml", "lr: 0.1\n")

    def stream():
        run = streams.join(identity, "a")[0] if job_key else streams.begin(identity.id, "a")
        for name in files.with_rows():
            size = lab.library.runs.sizes(lab.library.runs.get(run.id)).get(name, 0)
            streams.append(run.id, name, size, files.path(name).read_bytes()[size:])

    turns = [stream, lab.runs] if first == "stream" else [lab.runs, stream]
    for step, turn in enumerate([*turns, lab.restart, *turns, lab.runs], 6):
        lab.write("a/output.log", log_lines(step, step))
        turn()
    assert stored(lab.library, lab.run().id) == {
        name: (lab.root / "a" / name).read_bytes() for name in (JOB, GPU, OUTPUT, "config.yaml")
    }
    assert files.path(MARKERS).exists()
