"""The record of jobs and usage, from invented readings with known answers."""

import csv
import json
import random
import time
from dataclasses import replace
from datetime import datetime

import pytest
from click.testing import CliRunner

from tests.live.helpers import report, stored
from wattline.analysis.energy.cost import Tariff
from wattline.cli import main
from wattline.live.host import LiveHost
from wattline.live.jobs import tracker
from wattline.live.jobs.processes import JobOrigin
from wattline.live.jobs.tracker import JobTracker
from wattline.live.jobs.usage import Usage, label
from wattline.live.readings import history
from wattline.recorder.gpu_csv import GpuCsvWriter
from wattline.recorder.gpus import GpuDevice, GpuInterval, GpuReading, PowerIntegrator
from wattline.store.errors import StoreError
from wattline.store.state.tariff import write_tariff

USERS = {1: "user-a", 2: "user-b", 3: "=user-c"}


class Processes:
    def origin(self, pid, gpu_pids):
        return JobOrigin(str(pid), pid, 1.0, USERS.get(pid), f"train --secret-of {pid}", "train")

    def watch(self, pids):
        pass

    def is_alive(self, pid):
        return False

    def exit_code(self, pid):
        return None


class Host:
    def __init__(self, library, now_s):
        self.live, self.now_s, self.sent = LiveHost(library), now_s, []
        self.readings, self.last_w = [], {}
        self.restart()

    def restart(self):
        self.tracker = JobTracker(self.live.job_runs, Processes(), self.report)

    def report(self, job):
        self.sent.append(("idle" if job.ended_at is None else "finished", job.id))

    def draw(self, seconds, *gpus, peak_w=None, utilization=None, activity=None):
        """Each GPU is its watts and its pids."""
        for _ in range(seconds):
            intervals = []
            for index, (watts, pids) in enumerate(gpus):
                busy = 90 * bool(pids) if utilization is None else utilization
                gpu = GpuDevice(index, f"GPU-{index}", "Card")
                last = GpuReading(self.now_s + 1, gpu, watts, 4000, busy)
                interval = GpuInterval(self.now_s, last, watts, pids, activity or {})
                intervals.append(interval)
                tops = [(0.5, watts), (0.501, peak_w), (0.502, watts)] if peak_w else []
                edge = (0, min(watts, self.last_w.get(index, watts)))
                self.last_w[index] = watts
                self.readings += [
                    replace(last, time_s=self.now_s + at_s, power_w=power_w)
                    for at_s, power_w in [edge, (0.001, watts), *tops, (0.999, watts)]
                ]
            self.tracker.waiting.append(intervals)
            self.now_s += 1

    def jobs(self):
        self.tracker.update(final=True)
        if self.readings:
            self.readings.sort(key=lambda each: each.time_s)
            name = f"{round(self.readings[0].time_s * 1000)}.csv"
            writer = GpuCsvWriter(self.live.jobs.path.with_name("older") / name, pytest.fail)
            writer.write(self.readings)
            writer.flush()
            self.readings = []
        jobs = self.live.jobs.running() + self.live.jobs.ended(99)
        return {job.origin.user: job for job in jobs}


@pytest.fixture
def host(library):
    return Host(library, round(time.time()) - 5000.25)


def usage(library, *options):
    return CliRunner().invoke(main, ["usage", "--data-dir", str(library.data_dir), *options])


def test_jobs_unseen_and_unused_time_add_up_to_the_host(host, library):
    host.draw(10, (300, (1,)), (50, ()))
    host.draw(10, (200, (1, 2)), (100, (99,)), activity={1: 60, 2: 20})
    host.draw(10, (200, (1, 2)), (100, None), utilization=0)
    host.draw(10, (50, ()), (50, ()))
    host.draw(5, (250, ()), (50, ()), utilization=0)
    jobs = host.jobs()
    assert {user: (job.energy_j, job.gpus, job.shared_gpus) for user, job in jobs.items()} == {
        "user-a": (3000 + 1500 + 1000, [0], [0]),
        "user-b": (500 + 1000, [0], [0]),
        None: (1000, [1], []),
    }
    assert jobs["user-a"].ended_at - jobs["user-a"].started_at == 30
    for by in ("gpu", "user"):
        rows = Usage(library.data_dir, by).rows()
        assert rows["gpu_hours"].sum() * 3600 == pytest.approx(90)
        assert rows["energy_kwh"].sum() * 3.6e6 == pytest.approx(12_000)
    assert [
        (label(row.name, row.holder), round(row.gpu_hours * 3600), round(row.idle_hours * 3600))
        for row in rows.itertuples()
    ] == [
        ("user-a", 20, 5),
        ("user-b", 10, 5),
        ("Unseen processes", 20, 0),
        ("Unused", 40, 0),
    ]


@pytest.mark.parametrize(
    ("activity", "energies_j"),
    [({1: 90, 2: 4_000_000}, [2000, 0]), ({1: 9, 2: 4_000_000}, [200, 1800])],
)
def test_a_process_with_an_impossible_share_has_what_the_others_leave(host, activity, energies_j):
    host.draw(10, (200, (1, 2)), activity=activity)
    jobs = host.jobs()
    assert [jobs[user].energy_j for user in ("user-a", "user-b")] == pytest.approx(energies_j)


def test_an_impossible_power_is_not_counted():
    gpu, meter = GpuDevice(0, None, None), PowerIntegrator()
    for tenth in range(21):
        reading = GpuReading(tenth / 10, gpu, 593 if tenth in (4, 5, 10) else 20)
        reading.power_limit_w = None if tenth else 80
        meter.add(reading, gap_s=2.5)
    assert meter.close(2.0)[1] == pytest.approx(40)


def test_a_busy_gpu_with_unified_memory_is_not_booked_as_unused(host, library):
    last = GpuReading(host.now_s + 1, GpuDevice(0, None, None), 60, None, 95)
    host.tracker.waiting.append([GpuInterval(host.now_s, last, 60, ())])
    host.jobs()
    assert list(Usage(library.data_dir).rows()["holder"]) == ["unknown"]


@pytest.mark.parametrize("restart", [False, True])
def test_a_job_that_dies_while_no_gpu_can_be_read_ends(host, monkeypatch, restart):
    host.draw(5, (100, (1,)), (100, (2,)), (100, (99,)))
    host.tracker.update(final=restart)
    if restart:
        host.restart()
    monkeypatch.setattr(tracker, "UNREAD_S", 0)
    monkeypatch.setattr(Processes, "is_alive", lambda _, pid: pid == 2)
    host.tracker.update()
    assert [job.origin.user for job in host.live.jobs.running()] == ["user-b"]
    assert [event for event, _ in host.sent] == ["finished"] * 2


def test_a_workers_crash_outranks_its_parents_success(host, monkeypatch):
    codes = {}
    monkeypatch.setattr(Processes, "origin", lambda *_: JobOrigin("a", 9, 1.0, "user-a"))
    monkeypatch.setattr(Processes, "exit_code", lambda _, pid: codes.get(pid))
    for pids, ended in (((1, 2), {}), ((2,), {1: 1}), ((), {2: 0, 9: 0})):
        codes |= ended
        host.draw(1, (100, pids))
        host.tracker.update()
    assert host.jobs()["user-a"].exit_code == 1


def test_a_job_over_new_year_is_divided_in_the_servers_zone(library, zone):
    zone("Asia/Kolkata")
    host = Host(library, datetime(2025, 12, 31, 23, 59, 50).timestamp() + 0.5)
    host.draw(30, (360, (3,)))
    host.jobs()
    write_tariff(library.data_dir, Tariff(price_per_kwh=2, currency="EUR", pue=1.5))
    rows = list(csv.DictReader(usage(library, "--csv").output.splitlines()))
    assert [(row["month"], row["user"]) for row in rows] == [
        ("2025-12", "'=user-c"),
        ("2026-01", "'=user-c"),
    ]
    assert [float(row["energy_kwh"]) for row in rows] == pytest.approx([0.00095, 0.00205])
    total = json.loads(usage(library, "--month", "2026-01", "--json").output)["total"]
    assert total["cost"] == pytest.approx(0.00205 * 3)
    assert "GPU 0" in usage(library, "--by", "gpu").output
    assert "YYYY-MM" in usage(library, "--month", "2026-13").output


def test_a_job_outlasts_a_restart_and_the_pause_is_not_counted(host):
    host.draw(10, (100, (1,)), (100, (2,)))
    before = host.jobs()
    host.restart()
    host.now_s += 100
    host.draw(10, (100, (1,)), (50, ()))
    after = host.jobs()
    assert (after["user-a"].id, after["user-a"].energy_j) == (before["user-a"].id, 2000)
    assert after["user-b"].ended_at == before["user-b"].seen_at
    assert host.sent == [("finished", before["user-b"].id)]


def test_idle_gpus_are_reported_after_ten_minutes(host):
    """The notifier sends the same event of a job only once."""
    for seconds in (590, 20, 20):
        host.draw(seconds, (60, (1,)), utilization=0)
        job = host.jobs()["user-a"]
        assert list(set(host.sent)) == [("idle", job.id)] * (seconds == 20)


@pytest.mark.parametrize("age_days", [1, 30])
def test_an_old_job_becomes_a_run_with_its_energy_and_peak(library, age_days):
    host, chance = Host(library, time.time() - age_days * 86_400), random.Random(1)
    host.draw(47, (400, (2,)), (400, (2,)))
    for second in range(200):
        watts = chance.uniform(100, 200) + 100 * (second > 170)
        host.draw(1, (watts, (1,)), (400, (2,)), peak_w=390 if second == 77 else None)
    host.draw(40, (50, ()), (400, (2,)))
    job = host.jobs()["user-a"]
    host.live.history.thin(host.now_s + 7200, host.live.jobs.edges_since)
    host.live.thin()
    run_id = host.live.job_runs.make_run(job.id)
    assert host.live.job_runs.make_run(job.id) == run_id
    made = host.live.job_runs._runs.get(run_id)
    assert made.user and (made.user, made.script) == (job.origin.user, job.origin.program)
    found = report(library, run_id)
    assert found["job"]["energy_j"] == pytest.approx(job.energy_j, rel=2e-4)
    assert (found["gpu"]["count"], found["gpu"]["peak_power_w"]) == (1, 390)
    assert found["gpu"]["duration_s"] == pytest.approx(200, abs=0.01)
    assert found["gpu"]["samples"] < (40 if age_days > 2 else 400)
    assert any("means of 30 s" in text for text in found["warnings"]) == (age_days > 2)
    assert not library.runs.get(run_id).growing
    assert b"secret" not in b"".join(stored(library, run_id).values())


def test_readings_stay_within_their_time_and_size(library, monkeypatch):
    host = Host(library, time.time() - 91 * 86_400)
    host.draw(5, (100, (1,)))
    job, starts_s = host.jobs()["user-a"], [round(time.time()) - 3600 * h for h in (4, 3, 2)]
    for host.now_s in starts_s:
        host.draw(30, (100, ()))
        host.jobs()
    host.live.thin()
    assert host.live.history.oldest_s() == starts_s[0]
    with pytest.raises(StoreError, match="readings are gone"):
        host.live.job_runs.make_run(job.id)
    sizes = [path.stat().st_size for path in library.data_dir.glob("state/live/*/older/*")]
    monkeypatch.setattr(history, "MAX_BYTES", sum(sizes) - 1)
    host.live.thin()
    assert host.live.history.oldest_s() == starts_s[1]


def test_a_damaged_record_is_named_and_not_overwritten(host):
    (path := host.live.jobs.path).write_bytes(b"not a database" * 20)
    host.draw(2, (100, (1,)))
    host.tracker.update()
    assert "jobs.sqlite cannot be used" in host.tracker.problem
    assert path.read_bytes().startswith(b"not a")


def test_simulated_usage_is_kept_apart(start_host, library):
    start_host().stop()
    assert "no record of usage" in usage(library).output
    printed = usage(library, "--simulate").output
    assert "Simulated usage" in printed and "simulated-a" in printed
