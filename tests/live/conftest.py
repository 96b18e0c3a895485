import time

import pytest

from wattline.live.host import LiveHost
from wattline.store.library import Library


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
