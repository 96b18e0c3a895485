"""Runs commands and servers, and watches their time and memory. Needs Linux's /proc."""

import io
import os
import re
import subprocess
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, redirect_stdout, suppress
from dataclasses import dataclass
from pathlib import Path

from benchmarks.inputs import ROOT
from tests.serving import Server, started
from wattline.data_loaders.limits import Limits
from wattline.store.runs.run_store import RunStore

POLL_S = 0.02


@dataclass
class Cost:
    seconds: float = 0.0
    cpu_s: float = 0.0  # of a whole process, with its threads and children
    resident_bytes: int = 0  # the peak, with the pages of mapped files
    unmapped_bytes: int = 0  # the peak without them


@contextmanager
def watching(pid: int, since_s: float | None = None) -> Iterator[Cost]:
    """The time that the block takes, or from `since_s`, and the process's peaks up to its end."""
    cost, done = Cost(), threading.Event()

    # Not getrusage, whose peak for a child starts at its parent's.
    def look() -> None:
        with suppress(OSError, KeyError):  # it has ended
            kib = dict(re.findall(r"(\w+):\s+(\d+) kB", Path(f"/proc/{pid}/status").read_text()))
            cost.resident_bytes = max(cost.resident_bytes, 1024 * int(kib["VmHWM"]))
            cost.unmapped_bytes = max(cost.unmapped_bytes, 1024 * int(kib["RssAnon"]))

    def poll() -> None:
        while not done.wait(POLL_S):
            look()

    since_s = since_s or time.perf_counter()
    threading.Thread(target=poll, daemon=True).start()
    try:
        yield cost
    finally:
        cost.seconds = time.perf_counter() - since_s
        done.set()
        look()


def run(command: Sequence[object]) -> tuple[Cost, str]:
    """A whole process's cost, and what it printed."""
    since_s, before = time.perf_counter(), os.times()
    process = subprocess.Popen(list(map(str, command)), cwd=ROOT, stdout=subprocess.PIPE, text=True)
    with watching(process.pid, since_s) as cost:
        printed, _ = process.communicate()
    after = os.times()
    cost.cpu_s = after.children_user - before.children_user
    cost.cpu_s += after.children_system - before.children_system
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, process.args)
    return cost, printed


def warm(*paths: Path) -> None:
    """Bring files into the system's cache, so that nobody is timed on the disk."""
    buffer = bytearray(2**23)
    for path in paths:
        with path.open("rb", buffering=0) as file:
            while file.readinto(buffer):
                pass


@contextmanager
def serving(data_dir: Path, *args: object, env: dict[str, str] | None = None) -> Iterator[Server]:
    with ExitStack() as stack:
        server = stack.enter_context(started(data_dir, *args, env=env))
        server.url = server.url.partition("?")[0]  # its own user needs no token
        yield server
        with redirect_stdout(io.StringIO()):  # it prints its log, of use only after a failure
            stack.close()


def stored(data_dir: Path, path: Path, name: str | None = None) -> str:
    """The id of a new run of this file, which is neither copied nor parsed yet."""
    return RunStore(data_dir / "runs", Limits()).create(name, {path.name: path}, link=True).id
