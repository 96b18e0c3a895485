import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest

from tests.live.lab import Lab, list_processes
from tests.recorder.conftest import gpus, nvml_library  # noqa: F401
from wattline.live import host as host_module
from wattline.live.host import LiveHost
from wattline.live.watched import host_power
from wattline.store.library import Library


@pytest.fixture(autouse=True)
def quick_server(monkeypatch):
    """What takes a server seconds takes the tests' a tenth of that."""
    monkeypatch.setattr(host_module, "WRITE_EVERY_S", 0.05)
    monkeypatch.setattr(host_module, "EXTEND_EVERY_S", 0.05)
    monkeypatch.setattr(host_power, "FRESH_S", 0.1)


@pytest.fixture
def library(tmp_path):
    return Library(tmp_path / "data")


@pytest.fixture
def start_host(library):
    """Starts a simulated host, with a library of its own as another process would have."""
    started = []

    def start():
        started.append(host := LiveHost(Library(library.data_dir), simulate=True, sample_ms=20))
        host.start()
        return host

    yield start
    for host in started:
        host.stop()


@pytest.fixture
def zone(monkeypatch):
    """Sets the server's time zone."""

    def set_zone(name):
        monkeypatch.setenv("TZ", name)
        time.tzset()

    yield set_zone
    monkeypatch.undo()
    time.tzset()


@pytest.fixture
def lab(tmp_path, library):
    lab = Lab(tmp_path / "logs", library)
    yield lab
    lab.watcher.stop()


@pytest.fixture
def launch():
    started = []

    def launch(*command):
        started.append(subprocess.Popen(command, stdout=subprocess.PIPE, start_new_session=True))
        return [int(pid) for pid in started[-1].stdout.readline().split()]

    yield launch
    for process in started:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.communicate()


SERVER = """
import sys
from pathlib import Path
from wattline.live import host
from wattline.live.jobs import tracker
from wattline.recorder import gpus
from wattline.store.library import Library
# What takes a server seconds takes this one tenths.
gpus.FULL_INTERVAL_S, host.WRITE_EVERY_S, host.RETRY_S = 0.1, 0.05, 0.3
tracker.UNREAD_S, tracker.SAVE_EVERY_S, tracker.OFF_GPU_S = 0.3, 0.5, 1.0
host.EXTEND_EVERY_S, host.TAKE_OVER_S = 0.05, 0.1
host.LiveHost(Library(Path(sys.argv[1])), False, 20).start()
print("started", flush=True)
sys.stdin.read()
"""


@pytest.fixture
def start_server(library, gpus):  # noqa: F811
    """Starts another process that reads the stand-in for NVML."""
    started = []

    def start(**variables):
        process = subprocess.Popen(
            [sys.executable, "-c", SERVER, library.data_dir],
            env=gpus.environment(**variables),
            cwd=Path(__file__).parents[2],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        started.append(process)
        assert process.stdout.readline() == b"started\n"
        return process

    yield start
    for process in started:
        process.kill()
        process.communicate()


@pytest.fixture
def host(start_server, gpus, lab):  # noqa: F811
    """A server that samples two GPUs with nothing on them, and watches a folder."""
    list_processes(gpus, 0)
    list_processes(gpus, 1)
    start_server()
    lab.restart(host := LiveHost(lab.library))
    return host
