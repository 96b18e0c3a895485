"""A run's status from its files, and the findings that go with it."""

import os
from dataclasses import replace

import numpy as np
import pytest

from tests.analysis.build import T0, samples, series, source, together
from wattline.analysis.energy.sensor import NoCorrection
from wattline.analysis.findings import find
from wattline.analysis.job.status import find_status
from wattline.analysis.timeline import Adjustments
from wattline.recorder.appending import iso_stamp
from wattline.recorder.job_file import job_line
from wattline.reports.report import build_report
from wattline.store.paths.one_run import read_paths

TRACEBACK = [
    "Traceback (most recent call last):",
    '  File "a.py", line 3',
    "    f()",
    "KeyError: 7",
]
OOM = [*TRACEBACK[:3], "torch.OutOfMemoryError: CUDA out of memory."]


def job(start_s=0, end_s=100, event="end", exit_code=None, **more):
    lines = (
        job_line("start", T0 + start_s, **more),
        job_line(event, T0 + end_s, exit_code=exit_code),
    )
    return b"".join(lines).decode()


def output(lines, at_s):
    return "".join(f"{iso_stamp(T0 + at_s)} {line}\n" for line in lines)


def metrics(until_s):
    return "".join(f'{{"time": {T0 + s}, "step": {s}, "loss": 1}}\n' for s in range(1, until_s))


def steps(first, last):
    return "".join(f"step {n} loss {1 / n:.4f}\n" for n in range(first, last))


def read(folder, files):
    for name, text in files.items():
        (folder / name).write_text(text)
    return read_paths([folder], Adjustments())


PLAIN = "\n".join(TRACEBACK) + "\n"
IGNORED = "Exception ignored in: <function Loader.__del__>\n" + PLAIN
CASES = {
    "exit 0": ({"j": job(exit_code=0)}, "finished", 0, None),
    "killed": ({"j": job(exit_code=137)}, "failed", 137, "crash"),
    "ignored at exit": ({"a.log": steps(1, 9) + IGNORED}, "unknown", None, None),
    "a crash after an ignored one": (
        {"a.log": steps(1, 9) + IGNORED + PLAIN},
        "failed",
        None,
        "crash",
    ),
    "no exit code": ({"j": job()}, "unknown", None, None),
    "no end": ({"j": job(event="alive")}, "unknown", None, None),
    "exit 0 after a traceback": (
        {"j": job(exit_code=0), "output.log": output(TRACEBACK, 99), "m": metrics(98)},
        *("finished", 0, None),
    ),
    "no exit code but a traceback": (
        {"j": job(), "output.log": output(OOM, 99)},
        *("failed", None, "out_of_memory"),
    ),
    "the first task to fail": (
        {"a": job(0, 99, exit_code=1, task="0"), "b": job(exit_code=143, task="1")},
        *("failed", 1, "crash"),
    ),
    "a later attempt": (
        {"a": job(exit_code=1, task="a"), "b": job(200, 300, exit_code=0, task="b")},
        *("finished", 0, None),
    ),
    "a retry at once": ({"j": job(exit_code=1) + job(101, 200, exit_code=0)}, "finished", 0, None),
    "a log that says nothing": ({"a.log": steps(1, 30)}, "unknown", None, None),
    "a traceback beside wattline.log": (
        {"output.log": output(TRACEBACK, 50), "m": metrics(50)},
        *("failed", None, "crash"),
    ),
    "one that wattline.log outlives": (
        {"output.log": output(TRACEBACK, 20), "m": metrics(50)},
        *("unknown", None, None),
    ),
    "Slurm's error file": ({"s.out": steps(1, 30), "s.err": PLAIN}, "failed", None, "crash"),
    "a traceback in mid-log": ({"a": steps(1, 9) + PLAIN + steps(9, 30)}, "unknown", None, None),
    "a log that says so": ({"a": steps(1, 30) + "Training finished.\n"}, "finished", None, None),
    "a skipped batch": (
        {"a": steps(1, 30) + "WARNING: out of memory, skipping\nSaved checkpoint to a.pt\n"},
        *("unknown", None, "out_of_memory"),
    ),
    "an error before the finish": (
        {"a": steps(1, 30) + PLAIN + "Training finished.\n"},
        *("finished", None, None),
    ),
    "only a stage": ({"a": steps(1, 9) + "Done training\n" + steps(9, 30)}, "unknown", None, None),
    "only an epoch": ({"a": steps(1, 9) + "Finished training epoch 1\n"}, "unknown", None, None),
    "a resumed log": ({"a": steps(1, 30) + PLAIN, "b": steps(20, 60)}, "unknown", None, None),
}


@pytest.mark.parametrize(("files", "state", "exit_code", "finding"), CASES.values(), ids=CASES)
def test_the_status_of_finished_files(tmp_path, files, state, exit_code, finding):
    with read(tmp_path, files) as timeline:
        report = build_report(timeline)
    assert report["status"] == {"state": state, "exit_code": exit_code}
    assert not any(each["error"] for each in report["sources"])
    failures = {each["id"] for each in report["findings"]} & {"crash", "out_of_memory"}
    assert failures == ({finding} if finding else set())


CUDA = "[rank1]: RuntimeError: CUDA error: an illegal memory access was encountered\n"
LOST = "[rank0]: RuntimeError: [pair.cc:553] Connection closed by peer [127.0.0.1]:26318\n"
KILLED = (
    "E0101 01:34:04.506000 16 torch/api.py:1002] failed (exitcode: -9) local_rank: 1 (pid: 7)\n"
)
LAUNCHER = "torch.distributed.elastic.multiprocessing.errors.ChildFailedError: \n"


def slurm(what, reason=""):
    return f"slurmstepd: error: *** {what} 7 ON n1 CANCELLED AT 2025-03-14T10:00:00{reason} ***\n"


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"a": steps(1, 30) + CUDA + steps(30, 31) + LOST + KILLED + LAUNCHER}, "CUDA error"),
        ({"a": steps(1, 30) + LOST + CUDA + LAUNCHER}, "CUDA error"),
        ({"a": steps(1, 30) + LOST, "b": steps(1, 30) + CUDA}, "CUDA error"),
        ({"a": steps(1, 30) + LOST + KILLED + LAUNCHER}, "exitcode: -9"),
        ({"a": steps(1, 20) + CUDA + steps(20, 30) + LOST}, "closed by peer"),  # it went on
        ({"a": steps(1, 30) + CUDA + steps(30, 31) + PLAIN}, "KeyError"),
        ({"a": steps(1, 30) + CUDA + slurm("STEP")}, "CUDA error"),  # --kill-on-bad-exit
    ],
)
def test_the_cause_is_the_first_ranks_to_fail(tmp_path, files, cause):
    with read(tmp_path, files) as timeline:
        assert cause in timeline.status().explanation
        assert timeline.status().label == "Failed"
        assert cause in build_report(timeline)["findings"][0]["text"]


@pytest.mark.parametrize(
    ("end", "label"),
    [
        (slurm("JOB"), "Cancelled"),
        (slurm("STEP", " DUE to SIGNAL Terminated") + LOST, "Cancelled"),
        (slurm("STEP", " DUE TO TIME LIMIT") + steps(30, 32) + "Training finished.\n", "Timed out"),
        (CUDA + slurm("JOB", " DUE TO TIME LIMIT"), "Timed out"),
        (slurm("JOB", " DUE TO PREEMPTION"), "Preempted"),
        (slurm("JOB", " DUE TO NODE FAILURE, SEE SLURMCTLD LOG FOR DETAILS"), "Lost a node"),
        (slurm("JOB", " DUE TO JOB REQUEUE"), "Requeued"),
        (slurm("JOB", " DUE TO JOB REQUEUE") + steps(30, 60), "Unknown"),
    ],
)
def test_slurms_line_says_why_it_stopped_a_job(tmp_path, end, label):
    with read(tmp_path, {"slurm-7.out": steps(1, 30) + end}) as timeline:
        status = timeline.status()
    assert status.label == label
    assert ("CUDA error" in status.explanation) == (CUDA in end)


def test_a_job_that_saves_and_exits_cleanly_at_its_time_limit_has_not_finished(tmp_path):
    text = job_line("start", T0) + job_line("end", T0 + 60, exit_code=0, stopped="timed out")
    with read(tmp_path, {"j": text.decode()}) as timeline:
        status = build_report(timeline)["status"]
    assert status == {"state": "failed", "exit_code": None, "stopped": "timed out"}


def test_a_crash_is_seen_after_more_events_than_are_marked(tmp_path):
    log = "".join(f"step {n} loss 0.5\nSaved checkpoint {n}\n" for n in range(1, 5100))
    with read(tmp_path, {"a.log": log + PLAIN}) as timeline:
        assert timeline.status().cause == "KeyError: 7"


def test_an_error_file_long_older_than_the_log_was_survived(tmp_path):
    (tmp_path / "s.err").write_text(PLAIN)
    os.utime(tmp_path / "s.err", (T0, T0))
    with read(tmp_path, {"s.out": steps(1, 30)}) as timeline:
        assert timeline.status().state == "unknown"


def test_a_recorder_is_silent_within_a_minute_and_a_log_by_its_habit(tmp_path):
    with read(tmp_path, {"j": job(event="alive")}) as timeline:
        recorded = replace(timeline.sources[0], growing=True, written_at=T0)
    slow = series("loss", np.ones(9), time_s=T0 + 100 * np.arange(9))
    logged = replace(source(slow, growing=True), written_at=T0)
    for growing, states in (recorded, "running silent silent"), (logged, "running running silent"):
        assert [find_status([growing], T0 + s).state for s in (30, 50, 400)] == states.split()


@pytest.mark.parametrize(
    ("every_s", "busy_from_s", "busy_until_s", "hangs"),
    [(10, 990, 4000, True), (10, 990, 2010, False), (250, 990, 4000, False), (10, 0, 4000, False)],
    ids=["quiet", "ended", "its habit", "someone else's"],
)
def test_busy_gpus_under_a_quiet_log_may_hang(every_s, busy_from_s, busy_until_s, hangs):
    times_s, logged_s = np.arange(4001.0), np.arange(1000.0, 2001, every_s)
    busy = (times_s >= busy_from_s) & (times_s <= busy_until_s)
    timeline = together(
        source(
            samples(T0 + times_s, power_w=60 + 240 * busy, utilization_pct=100.0 * busy), name="g"
        ),
        source(series("loss", 1 / logged_s, time_s=T0 + logged_s, step=logged_s)),
    )
    found = [each.text for each in find(timeline, NoCorrection("")) if each.id == "hang"]
    assert len(found) == hangs
    assert all("600 kJ" in text for text in found)
