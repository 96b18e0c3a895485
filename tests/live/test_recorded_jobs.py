"""A job that `wattline record` started is one run, however else the server learns of it."""

import os
import socket
import time

import pytest

from tests.live.helpers import log_lines, report, stored, wait_for
from tests.live.lab import TRAIN, list_processes
from tests.recorder.recording import finish, python, start
from wattline.live.jobs.job_runs import Recordings
from wattline.live.jobs.processes import JobOrigin
from wattline.live.jobs.record import HostJob
from wattline.live.watched import watcher
from wattline.recorder.appending import iso_stamp
from wattline.recorder.folder import GPU, JOB, MARKERS, OUTPUT, claim
from wattline.recorder.gpu_csv import HEADER
from wattline.recorder.job_file import NO_LABELS, header_line, job_line
from wattline.recorder.joining import RecorderIdentity
from wattline.store.incoming.streams import Streams

HOST_PID = 2**22 + 1  # above any process id, as those of the host are unknown in a container


@pytest.fixture(autouse=True)
def links_at_every_poll(monkeypatch):
    monkeypatch.setattr(watcher, "LINK_EVERY_S", 0)


def listed(lab):
    """Polls, and gives the listed runs' files by the run's name."""
    lab.watcher.poll()
    runs = [lab.library.runs.get(i, deleted_too=True) for i in lab.library.runs.ids()]
    return {
        run.name: {path: data for path, data in stored(lab.library, run.id).items() if path != JOB}
        for run in runs
        if not (run.unlisted or run.deleted_at)
    }


class Stream:
    """The job file of a recorder on another host."""

    def __init__(self, lab, name="recording", start_s=None):
        self.lab, self.size = lab, 0
        self.id = Streams(lab.library.runs).begin(name, name).id
        start_s = start_s or time.time() - 1
        self.send(header_line(RecorderIdentity(), start_s, True) + job_line("start", start_s))

    def send(self, line):
        self.size = self.lab.library.runs.append(self.id, JOB, self.size, line)

    def writes(self, *names):
        paths = [self.lab.root / name for name in names]
        self.send(job_line("writes", time.time(), files=[(p.name, p.stat().st_ino) for p in paths]))


def test_a_streamed_jobs_own_log_grows_in_its_recording(lab):
    stream = Stream(lab)
    lab.write("a/train.log", log_lines(1, 5))
    lab.write("a/config.yaml", "lr: 0.1\n")
    lab.write("b/train.log", log_lines(1, 5))
    assert set(listed(lab)) == {"recording", "a", "b"}
    stream.writes("a/train.log")
    for last in (6, 7):
        lab.write("a/train.log", log_lines(last, last))
        assert listed(lab) == {
            "recording": {
                "watched/train.log": log_lines(1, last).encode(),
                "watched/config.yaml": b"lr: 0.1\n",
            },
            "b": {"train.log": log_lines(1, 5).encode()},
        }
        assert [series["count"] for series in report(lab.library, stream.id)["series"]] == [last]
        lab.restart()


@pytest.mark.parametrize(
    ("name", "header", "line"),
    [
        ("slurm-7.out", "wattline: Recording to /runs/7\n", "INFO step: {} loss: {:.5f}\n"),
        ("train.log", "", "2026-01-05 10:00:01,123 step {} | train loss {:.5f}\n"),
        ("log.csv", "step,loss\n", "{},{:.5f}\n"),
    ],
)
def test_a_log_that_is_never_seen_open_is_the_jobs_if_it_repeats_its_output(
    lab, name, header, line
):
    stream = Stream(lab)
    printed = "".join(f"{iso_stamp(1.7e9 + n)} {log_lines(n, n)}" for n in range(1, 6))
    lab.library.runs.append(stream.id, OUTPUT, 0, printed.encode())
    # The log may be ahead of the stream. A neighbour with the same seed starts at the same loss.
    lab.write(f"a/{name}", header + "".join(line.format(n, 1 / n) for n in range(1, 8)))
    lab.write(f"b/{name}", header + "".join(line.format(n, 1 / n**2) for n in range(1, 8)))
    for _ in range(2):
        found = listed(lab)
        assert len(found) == 2 and set(found["recording"]) == {OUTPUT, f"watched/{name}"}
        assert found["recording"][f"watched/{name}"] == (lab.root / "a" / name).read_bytes()
        lab.restart()


@pytest.mark.parametrize("why", ["a sweep", "written after the job", "recording deleted"])
def test_a_log_that_is_more_than_the_recordings_becomes_a_run_again(lab, why):
    stream = Stream(lab)
    lab.write("a/train.log", log_lines(1, 5))
    stream.writes("a/train.log")
    assert set(listed(lab)) == {"recording"}
    if why == "a sweep":
        lab.write("b/train.log", log_lines(1, 5))
        stream.writes("b/train.log")
    elif why == "recording deleted":
        lab.library.runs.set_deleted(stream.id, True)
    else:
        stream.send(job_line("end", time.time(), exit_code=0))
        os.utime(lab.root / "a/train.log", (time.time() + 60,) * 2)
    found = listed(lab)
    assert found["a"] == {"train.log": log_lines(1, 5).encode()} and not found.get("recording")


def test_each_launch_that_overwrites_one_log_keeps_its_own(lab, monkeypatch):
    for name, start_s, first in (("one", time.time() - 90, 1), ("two", time.time() - 30, 20)):
        stream = Stream(lab, name, start_s)
        lab.write("train.log", log_lines(first, first + 4), "w")
        os.utime(lab.root / "train.log", (start_s + 1,) * 2)
        stream.writes("train.log")
        stream.send(job_line("end", start_s + 2, exit_code=0))
        lab.watcher.poll()
    assert {name: list(files.values()) for name, files in listed(lab).items()} == {
        "one": [log_lines(1, 5).encode()],
        "two": [log_lines(20, 24).encode()],
    }


def test_a_real_recorder_states_the_log_that_its_job_pipes_into(gpus, lab, tmp_path):
    (tmp_path / "train.py").write_text(TRAIN)
    (lab.root / "own").mkdir()
    command = f"{python('')[0]} {tmp_path}/train.py {tmp_path}/stop | tee {lab.root}/own/train.log"
    recorder = start(
        ["sh", "-c", command],
        lab.root / "recording",
        gpus.environment(),
        setup="options['labels'] = _recorder.RunLabels('recording')",
    )
    try:
        wait_for(lambda: "watched/train.log" in listed(lab).get("recording", ()))
    finally:
        (tmp_path / "stop").touch()
        finish(recorder)
    assert set(listed(lab)) == {"recording"}


@pytest.mark.parametrize("seen", [True, False], ids=["seen", "as in a container"])
def test_a_recorded_job_has_its_recording_as_its_run(host, gpus, lab, seen):
    job = python("import os, sys; print(os.getpid(), 'is up'); sys.stdin.read()")
    recorder = start(job, lab.root / "a", gpus.environment())
    pid = int(recorder.stdout.readline().split()[0])
    list_processes(gpus, 1, pid if seen else HOST_PID)
    (found,) = wait_for(lambda: lab.watcher.poll() or [j for j in host.jobs.running() if j.run])
    assert found.run == host.job_runs.make_run(found.id) == lab.run().id
    assert found.announced == ("*",)
    # Of another user's job, only the ancestors are known.
    for ancestor, expected in ((recorder.pid, found.run), (os.getpid(), None)):
        job = HostJob("", JobOrigin("", pid, 1.0, ancestors=(ancestor,)), 0, 0)
        assert Recordings(lab.library.runs).run_of(job) == expected
    finish(recorder)


@pytest.mark.parametrize(
    ("uuid", "after_s", "is_its"),
    [("GPU-a", 1, True), ("GPU-c", 1, False), ("GPU-a", 50, False), ("GPU-b", 100, False)],
    ids=["the job", "another GPU", "a later job", "a neighbour that the recorder cannot rule out"],
)
def test_an_unseen_job_is_a_recordings_only_if_both_arrived_together(lab, uuid, after_s, is_its):
    stream = Stream(lab, start_s=1000)
    stream.send(job_line("gpus", 1020, used=[], possible=["GPU-a"]))
    stream.send(job_line("gpus", 1120, used=[], possible=["GPU-a", "GPU-b"]))
    job = HostJob("", JobOrigin("unseen:5", 5), 1020 + after_s, 2000, uuids=[uuid])
    assert Recordings(lab.library.runs).run_of(job) == (stream.id if is_its else None)


def test_a_recorders_id_in_a_container_names_no_process_outside(lab):
    header = job_line("recorder", time.time() + 600, id="a", host=socket.gethostname(), pid=1)
    lab.library.runs.append(lab.library.runs.create("a", {}).id, JOB, 0, header)
    job = HostJob("", JobOrigin("", 5, 1.0, ancestors=(1,)), 0, 0)
    assert Recordings(lab.library.runs).run_of(job) is None


@pytest.mark.parametrize("job_key", ["", "slurm-7"])
@pytest.mark.parametrize("first", ["stream", "folder"])
def test_a_recording_that_is_streamed_and_watched_is_one_run(lab, first, job_key):
    identity = RecorderIdentity(job=job_key, task="0")
    files, streams = (
        claim(lab.root / "a", identity, streamed=True, labels=NO_LABELS),
        Streams(lab.library.runs),
    )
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
