"""The power of the host's CPUs and RAM, from a stand-in for Linux's powercap files."""

import os
import shutil
import subprocess
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

from tests.recorder.powercap import RANGE_UJ, SERVER, Powercap
from tests.recorder.recording import finish, python, rows, start, wait_until
from tests.recorder.stand_in import DRIVER_NOT_LOADED
from tests.recorder.test_job_gpus import report
from wattline.recorder import rapl
from wattline.recorder.processes import busy_strangers
from wattline.recorder.rapl import RaplMeter


@pytest.fixture
def host(tmp_path, monkeypatch):
    """Gives a host whose `after(seconds)` has the powers that are read then."""

    def make(zones=SERVER, start_uj=10**9, vendor="GenuineIntel", view="root"):
        tree, clock = Powercap(tmp_path, zones, start_uj), SimpleNamespace(time=lambda: 1000.0)
        (tmp_path / "cpuinfo").write_text(f"vendor_id\t: {vendor}\n")
        monkeypatch.setattr(rapl, "CPU_INFO", tmp_path / "cpuinfo")
        monkeypatch.setattr(rapl, "time", clock)
        monkeypatch.setenv("WATTLINE_POWERCAP", str(getattr(tree, view)))
        meter = RaplMeter(pytest.fail)

        def after(seconds, counted_s=None):
            tree.set_time(seconds if counted_s is None else counted_s)
            clock.time = lambda: 1000.0 + seconds
            powers_w = {}
            for reading in meter.read():
                powers_w.setdefault(reading.time_s, [None, None])[~reading.gpu.index] = (
                    reading.power_w
                )
            return list(map(tuple, powers_w.values()))

        return SimpleNamespace(tree=tree, after=after)

    return make


@pytest.mark.parametrize("view", ["root", "devices"])
def test_zones_that_nest_or_overlap_count_once(host, view):
    server = host(view=view)
    assert server.after(2) == [(150, 30)] * 2
    assert server.after(2.5) == [(150, 30)]


def test_a_counter_wraps_at_its_range(host):
    assert host(start_uj=RANGE_UJ - 60 * 10**6).after(1)[-1] == (150, 30)


@pytest.mark.parametrize(("vendor", "cpu_w"), [("GenuineIntel", 400), ("AuthenticAMD", 200)])
def test_intels_dies_add_up_and_amds_repeat_their_package(host, vendor, cpu_w):
    zones = {f"intel-rapl:{n}": (f"package-{n // 2}-die-{n}", 100) for n in range(4)}
    assert host(zones, vendor=vendor).after(1)[-1] == (cpu_w, None)


@pytest.mark.parametrize(
    ("seconds", "counted_s"), [(2, -1), (100, 100), (-5, 2)], ids=["reset", "stall", "clock"]
)
def test_what_cannot_be_known_is_not_estimated(host, seconds, counted_s):
    server = host()
    server.after(1)
    assert server.after(seconds, counted_s) == []
    assert server.after(seconds + 1, counted_s + 1) == [(150, 30)] * 2


def test_counters_that_never_move_give_no_zero(host):
    assert host().after(5, counted_s=0) == []


def test_a_failed_read_loses_no_energy(host, monkeypatch):
    server = host()
    with monkeypatch.context() as patch:
        patch.setattr(Path, "read_bytes", lambda _: b"")
        assert server.after(1) == []
    assert server.after(3) == [(150, 30)] * 2


@pytest.mark.parametrize(
    ("fault", "remedy"), [("root only", "sudo chmod a+r"), ("hidden", "container"), ("absent", "")]
)
def test_unreadable_files_are_named_once_and_absent_ones_never(
    tmp_path, monkeypatch, fault, remedy
):
    tree, said, read_bytes = Powercap(tmp_path), [], Path.read_bytes

    def as_a_user(path):  # root, who may run the tests, reads a file of any mode
        if path.name == "energy_uj":
            raise PermissionError
        return read_bytes(path)

    monkeypatch.setenv("WATTLINE_POWERCAP", str(tree.root))
    if fault == "root only":
        monkeypatch.setattr(Path, "read_bytes", as_a_user)
    else:  # Docker masks the devices, and leaves the links to them
        shutil.rmtree(tree.devices if fault == "hidden" else tree.root)
    meter = RaplMeter(said.append)
    assert meter.read() == meter.read() == []
    assert [remedy in sentence for sentence in said] == [True] * bool(remedy)


WAITS = python("print('up', flush=True); input()")


@pytest.mark.parametrize("ranks", ["0", "01"])
def test_a_job_with_no_gpu_has_its_hosts_energy_once(gpus, tmp_path, ranks):
    gpus.set("init", DRIVER_NOT_LOADED)
    folder, setup = tmp_path / "run", "options['job_key'] = 'k'"
    with Powercap(tmp_path).running() as variables:
        recorders = [
            start(WAITS, folder, gpus.environment(**variables, RANK=rank), setup=setup)
            for rank in ranks
        ]
        for recorder in recorders:
            recorder.stdout.readline()
        wait_until(lambda: len(rows(folder / "host.csv")) > 60)
        for recorder in recorders:
            finish(recorder)
    found = report(folder)
    duration_s = found["job"]["end_s"] - found["job"]["start_s"]
    powers_w = [found["host"][f"{it}_energy_j"] / duration_s for it in ("cpu", "ram")]
    assert powers_w == pytest.approx([150, 30], rel=0.2)
    assert found["job"]["energy_j"] is None


def test_a_recording_says_that_another_job_kept_the_cpu_busy(gpus, tmp_path):
    folder = tmp_path / "run"
    setup = "_recorder.FIRST_LOOK_S = 0.05; _recorder.processes.busy_strangers = lambda mark: {1}"
    with Powercap(tmp_path).running() as variables:
        recorder = start(WAITS, folder, gpus.environment(**variables), setup=setup)
        recorder.stdout.readline()
        wait_until(lambda: '"cpu"' in (folder / "job.jsonl").read_text())
        finish(recorder)
    assert any("shared this host" in text for text in report(folder)["warnings"])


def test_only_the_busy_processes_of_other_jobs_are_strangers(monkeypatch):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as own:
        busy = {own.pid, os.getppid()}
        monkeypatch.setattr(psutil.Process, "cpu_percent", lambda it: 100 * (it.pid in busy))
        assert busy_strangers("this job") == {os.getppid()}
