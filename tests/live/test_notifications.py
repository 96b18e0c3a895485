"""What a server tells its operator about the runs that grow on it."""

import os
import socket
import time
from dataclasses import replace

import pytest

from tests.live.endpoint import receiving
from tests.recorder.recording import wait_until
from wattline.live import notifications
from wattline.live.jobs.processes import JobOrigin
from wattline.live.jobs.record import HostJob
from wattline.live.watched.watcher import Watcher
from wattline.recorder import notifier
from wattline.recorder.appending import iso_stamp
from wattline.recorder.job_file import job_line
from wattline.recorder.notifier import EVENTS, Notifier
from wattline.server.settings import Settings
from wattline.server.site import Site

TOKEN = "a-token-for-this-test-only"


@pytest.fixture
def endpoint():
    with receiving() as server:
        yield server


@pytest.fixture
def new_site(tmp_path, endpoint):
    return lambda **more: Site(Settings(tmp_path, token=TOKEN, notify=(endpoint.url,), **more))


def poll(*sites):
    for site in sites:
        site.notifications.poll()
    wait_until(lambda: not any(site.notifications.notifier.sending for site in sites))


def report_job(site, program, **facts):
    """Tells of a job on the host, which has just ended unless `facts` say otherwise."""
    origin, now_s = JobOrigin(program, 1, user="a", program=program), time.time()
    site.notifications.report_job(replace(HostJob(program, origin, now_s, now_s, now_s), **facts))


class Job:
    """A streamed job that began `seconds` ago, on one GPU at 360 W."""

    def __init__(
        self, site, name="job", seconds=100, utilization_pct=90, memory_mib=9000, has_command=True
    ):
        self.site, self.start_s = site, time.time() - seconds
        self.id = site.streams.begin(name, name).id
        host = socket.gethostname()
        rows = (
            f"{iso_stamp(self.start_s + s)},{host},0,360,{memory_mib},{utilization_pct}\n"
            for s in range(seconds + 1)
        )
        self.add(
            "gpu.csv", f"time,host,gpu,power_w,memory_mib,utilization_pct\n{''.join(rows)}".encode()
        )
        if has_command:
            self.add("job.jsonl", job_line("start", self.start_s, host=host))
            self.add("job.jsonl", job_line("alive", time.time()))

    def add(self, name, data):
        runs = self.site.library.runs
        self.site.streams.append(self.id, name, runs.sizes(runs.get(self.id)).get(name, 0), data)

    def print(self, *lines, at_s=0):
        stamped = (f"{iso_stamp(self.start_s + at_s + n)} {x}\n" for n, x in enumerate(lines))
        self.add("output.log", "".join(stamped).encode())

    def age(self, name, seconds):
        runs = self.site.library.runs
        os.utime(runs.path(self.id, runs.get(self.id).file(name)), (time.time() - seconds,) * 2)

    def end(self, exit_code):
        self.add("job.jsonl", job_line("end", time.time() + 0.01, exit_code=exit_code))
        self.site.streams.finish(self.id)


def test_a_failure_is_sent_once_across_processes_and_restarts(new_site, endpoint):
    one, other = new_site(), new_site()
    job = Job(one)
    poll(one, other)
    assert not endpoint.messages
    job.print("Traceback (most recent call last):", f"KeyError: '{TOKEN}'", at_s=98)
    job.end(1)
    poll(one, other, new_site())
    (message,) = endpoint.messages
    assert (message["title"], message["type"]) == ("job failed", "failure")
    cause, energy, address = message["message"].splitlines()
    assert cause == "The job exited with code 1: KeyError: '[token]'"
    assert energy.startswith("GPU energy: 10")
    assert address == one.absolute_url(f"runs/{job.id}")


def test_old_runs_bring_no_message_but_one_that_ends_unseen_does(new_site, endpoint, tmp_path):
    Job(Site(Settings(tmp_path)), "old").end(1)
    time.sleep(0.05)
    site = new_site()
    Job(site, "quick").end(0)
    poll(site)
    assert endpoint.titles == ["quick finished"]


def test_only_the_chosen_events_are_sent(new_site, endpoint):
    site = new_site(notify_on=("nan",))
    job = Job(site)
    job.print(*(f"step {n} loss {1 / n if n < 6 else 'nan'}" for n in range(1, 9)), at_s=90)
    poll(site)
    job.end(1)
    poll(site)
    assert endpoint.titles == ["job has a loss that is NaN"]


def test_a_silent_recorder_a_hang_and_idle_gpus(new_site, endpoint, monkeypatch):
    site = new_site()
    Job(site, "killed").age("job.jsonl", 50)
    Job(site, "idle", seconds=700, utilization_pct=0)
    stuck = Job(site, "stuck", seconds=700)
    stuck.print(*(f"step {n} loss {1 / n}" for n in range(1, 50)))
    stuck.age("output.log", 650)
    poll(site)
    assert sorted(endpoint.titles) == ["idle holds GPUs idle", "stuck may hang"]
    monkeypatch.setattr(notifications, "SILENT_AFTER_S", 0)  # recorders have had time to return
    poll(site, site)
    assert endpoint.titles[2:] == ["killed has gone silent"]


def test_a_job_seen_on_the_host_is_sent_once_and_not_beside_its_run(new_site, endpoint):
    site = new_site()
    job = Job(site)
    poll(site)
    report_job(site, "watched", run=job.id)
    report_job(site, "recorded", recording="0" * 12)
    report_job(site, "old", seen_at=1.0)
    for _ in range(2):
        report_job(site, "bare", energy_j=7200.0)
    report_job(site, "crash", exit_code=137)
    report_job(site, "waiting", ended_at=None)
    poll(site)
    texts = {message["title"]: message["message"] for message in endpoint.messages}
    assert sorted(endpoint.titles) == [
        "bare (a) ended",
        "crash (a) failed",
        "waiting (a) holds GPUs idle",
    ]
    assert "2.000 Wh" in texts["bare (a) ended"] and "SIGKILL" in texts["crash (a) failed"]


def test_what_a_recorder_sends_to_the_same_url_is_not_sent_again(new_site, endpoint, tmp_path):
    site = new_site()
    for name, url in (("same", endpoint.url), ("another", endpoint.url + "/mine")):
        job = Job(site, name)
        messages = Notifier([url], EVENTS, tmp_path).announced
        job.add("job.jsonl", job_line("announces", time.time(), messages=messages))
        job.end(1)
    poll(site)
    assert endpoint.titles == ["another failed"]


def test_a_held_gpu_with_unified_memory_is_idle_too(new_site, endpoint):
    site = new_site()
    job = Job(site, seconds=700, utilization_pct=0, memory_mib="")
    poll(site)
    assert not endpoint.messages
    job.add("job.jsonl", job_line("gpus", time.time(), used=["0"], possible=[]))
    poll(site)
    assert endpoint.titles == ["job holds GPUs idle"]


def test_an_unseen_job_and_the_log_that_it_wrote_bring_one_message(new_site, endpoint, monkeypatch):
    monkeypatch.setattr(notifications, "SETTLE_S", 0)
    monkeypatch.setattr(notifications, "PAUSE_FACTOR", 0)
    site = new_site()
    job = Job(site, has_command=False)
    job.print(*(f"step {n} loss {1 / n}" for n in range(1, 99)))
    poll(site)
    report_job(site, "unseen", gpus=[0], started_at=job.start_s)
    report_job(site, "neighbour", gpus=[1], started_at=job.start_s)
    for error in ("KeyError: 'lr'", "RuntimeError: a peer has gone"):
        job.print("Traceback (most recent call last):", error, at_s=98)
        poll(site)
    assert sorted(endpoint.titles) == ["job failed", "neighbour (a) ended"]


def test_a_message_that_fails_is_tried_again_until_it_arrives(new_site, endpoint, monkeypatch):
    monkeypatch.setattr(notifier, "RETRY_WAITS_S", [0] * 5)
    endpoint.first_statuses, site = [503, 503], new_site()
    Job(site).end(1)
    poll(site)
    assert endpoint.titles == ["job failed"] * 3
    assert not site.notifications.notifier.failures()
    assert len(site.notifications.notifier.announced) == len(EVENTS)


def test_a_dead_endpoint_delays_nothing_and_its_failure_is_kept(new_site, endpoint, monkeypatch):
    monkeypatch.setattr(notifier, "RETRY_WAITS_S", [0])
    site = new_site()
    endpoint.status = 500
    endpoint.answering.clear()
    Job(site).end(1)
    site.notifications.poll()
    wait_until(lambda: endpoint.messages)
    assert site.notifications.notifier.sending
    endpoint.answering.set()
    poll(site)
    (failure,) = new_site().notifications.notifier.failures()
    assert "“job failed” did not reach JSON (--notify URL 1)" in failure and "500" in failure
    endpoint.status = 200
    Job(site, "next").end(0)
    poll(site)
    assert not site.notifications.notifier.failures()


def test_a_watched_job_fails_by_its_error_file(new_site, endpoint, tmp_path, monkeypatch):
    monkeypatch.setattr(notifications, "SETTLE_S", 0)
    (logs := tmp_path / "logs").mkdir()
    site = new_site()
    watcher = Watcher(site.library, [logs], None)
    (logs / "slurm-7.out").write_text("".join(f"step {n} loss {1 / n}\n" for n in range(1, 20)))
    watcher.poll()
    poll(site)
    (logs / "slurm-7.err").write_text("Traceback (most recent call last):\nValueError: no data\n")

    def is_sent():
        watcher.poll()
        poll(site)
        return endpoint.messages

    wait_until(is_sent)
    watcher.stop()
    assert endpoint.titles == ["slurm-7 failed"]
    assert "ValueError: no data" in endpoint.messages[0]["message"]


def test_a_slow_job_that_rests_has_not_finished_and_its_crash_is_told(
    new_site, endpoint, tmp_path_factory, monkeypatch
):
    site, log = new_site(), tmp_path_factory.mktemp("logs") / "slow.log"
    monkeypatch.setattr(notifications, "SETTLE_S", 0)
    log.write_text(text := "".join(f"step {step} loss {1 / step:.3f}\n" for step in range(1, 6)))
    watcher = Watcher(site.library, [log.parent])
    for least_live_s in (3600, -1):
        monkeypatch.setattr("wattline.live.watched.activity.LEAST_LIVE_S", least_live_s)
        watcher.poll()
        poll(site)
    assert [run.resting for run in site.library.runs.all()] == [True] and not endpoint.messages
    log.write_text(text + "Traceback (most recent call last):\nKeyError: 'x'\n")
    watcher.poll()
    watcher.stop()
    poll(site)
    assert endpoint.titles == ["slow failed"]


def test_the_marks_of_old_messages_are_cleared_away(new_site, tmp_path):
    site, folder = new_site(), tmp_path / "state" / "notified"
    report_job(site, "old.py")
    poll(site)
    (old,) = folder.iterdir()
    os.utime(old, (0, time.time() - notifier.KEEP_SENT_S - 1))
    report_job(site, "new.py")
    report_job(site, "newer.py")
    poll(site)
    assert not old.exists()
    assert len(list(folder.iterdir())) == 2
