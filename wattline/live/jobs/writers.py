"""Finds which job writes a file, from the names of its open files. No file is read."""

import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

from wattline.live.jobs.processes import PROC
from wattline.live.jobs.record import HostJob, JobRecord
from wattline.store.errors import StoreError

FRESH_S = 1.0


class LogWriters:
    """Each answer is kept for a second, since every active run asks at every poll."""

    def __init__(self, record: JobRecord) -> None:
        self._record = record
        self._jobs: list[HostJob] = []
        self._files: dict[str, set[Path]] | None = None
        self._asked_at = -FRESH_S

    def running(self) -> list[HostJob]:
        if time.monotonic() > self._asked_at + FRESH_S:
            self._asked_at, self._jobs, self._files = time.monotonic(), [], None
            with suppress(StoreError):  # the Live page names that problem
                self._jobs = [job for job in self._record.running() if job.origin.created_at]
        return self._jobs

    def open_files(self) -> list[tuple[HostJob, set[Path]]]:
        """Returns the running jobs, each with the files that it has open for writing."""
        jobs = self.running()
        if self._files is None and jobs:
            children = defaultdict(list)
            for process in psutil.process_iter(["ppid"]):
                children[process.info["ppid"]].append(process)
            self._files = {job.id: _written_by(job, children) for job in jobs}
        return [(job, (self._files or {})[job.id]) for job in jobs]


def _written_by(job: HostJob, children: dict[int, list[psutil.Process]]) -> set[Path]:
    with suppress(psutil.Error):
        root = psutil.Process(job.origin.pid)
        if abs(root.create_time() - job.origin.created_at) < 2:
            tree = [root, *_descendants(root.pid, children)]
            # In `python train.py | tee log`, the writer is a sibling that reads the job's output.
            outputs = {_pipe(root.pid, 1), _pipe(root.pid, 2)} - {None}
            tree += [
                one for one in children[root.ppid()] if outputs and _pipe(one.pid, 0) in outputs
            ]
            return {path for process in tree for path in _open_for_writing(process)}
    return set()


def _descendants(pid: int, children: dict[int, list[psutil.Process]]) -> Iterator[psutil.Process]:
    for child in children[pid]:
        yield child
        yield from _descendants(child.pid, children)


def _open_for_writing(process: psutil.Process) -> list[Path]:
    with suppress(psutil.Error, OSError):
        return [Path(one.path) for one in process.open_files() if getattr(one, "mode", "") != "r"]
    return []


def _pipe(pid: int, descriptor: int) -> str | None:
    with suppress(OSError):
        target = str((PROC / str(pid) / "fd" / str(descriptor)).readlink())
        return target if target.startswith("pipe:") else None
    return None
