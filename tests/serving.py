"""Starts a real `wattline serve` process for a test."""

import os
import re
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
WATTLINE = (sys.executable, "-m", "wattline")


@dataclass
class Server:
    process: subprocess.Popen
    log: Path
    url: str = ""  # as printed: with the run's path if there is one, and the token

    @property
    def origin(self):
        return re.match(r"https?://[^/]+", self.url)[0]

    @property
    def output(self):
        return self.log.read_text()

    def kill(self):
        self.process.kill()
        self.process.wait()


def wait_for(condition, timeout_s=60):
    """The first true value that `condition` gives."""
    deadline = time.monotonic() + timeout_s
    while not (value := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)
    return value


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def started(data_dir, *args, env=None, command=WATTLINE, cwd=ROOT):
    """A running Server, on any free port unless `args` name one."""
    clean = {key: value for key, value in os.environ.items() if not key.startswith("WATTLINE_")}
    words = [*command, "--port", "0", "--data-dir", data_dir, *args]
    with tempfile.NamedTemporaryFile(prefix="wattline-serve-") as log:
        process = subprocess.Popen(
            list(map(str, words)), cwd=cwd, env=clean | (env or {}), stdout=log, stderr=log
        )
        server = Server(process, Path(log.name))

        def printed_url():
            assert process.poll() is None, server.output
            return re.search(r"Wattline is at (\S+)\n", server.output)

        try:
            server.url = wait_for(printed_url)[1]
            yield server
        finally:
            process.terminate()
            try:
                process.wait(15)
            finally:
                server.kill()
                print(server.output)  # pytest shows it if the test fails


@contextmanager
def serving(data_dir, *args, env=None):
    """The URL that `wattline serve ARGS` prints."""
    with started(data_dir, *args, env=env) as server:
        yield server.url
