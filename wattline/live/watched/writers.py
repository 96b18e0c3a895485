"""Finds which job writes a file, from the names of its open files and pipes. No file is read."""

import functools
import os
import stat
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from wattline.live.jobs.processes import PROC, open_for_writing
from wattline.live.jobs.record import HostJob, JobRecord
from wattline.live.readings.status import GpuStatus
from wattline.recorder.job_gpus import GpuUse, find_job_gpus, is_in_container
from wattline.store.errors import StoreError

FRESH_S = 1.0

Children = dict[int, list[psutil.Process]]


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
                self._jobs = self._record.running()
        return self._jobs

    def open_files(self) -> list[tuple[HostJob, set[Path]]]:
        """Returns the running jobs, each with the files that it or its output's readers write."""
        jobs = self.running()
        if self._files is None:
            self._files = _files_of(jobs)
        return [(job, self._files[job.id]) for job in jobs]


class PossibleWriters:
    """Collects the GPUs of the jobs that may write a log which none is seen to have open."""

    def __init__(self, writers: LogWriters) -> None:
        self.use = GpuUse()
        self._writers = writers
        self._written_bytes: dict[int, int] = {}  # by each process, when the log last grew

    def log_grew(self, gpus: Sequence[GpuStatus], owner_uid: int | None) -> None:
        jobs = {pid: job for job in self._writers.running() for pid in job.pids}

        def is_own(pid: int) -> bool | None:
            job = jobs.get(pid)  # None in its first second
            if job and job.run:
                return False
            unseen = not (job.origin.created_at if job else psutil.pid_exists(pid))
            return None if unseen or any(map(may_write, job.pids if job else [pid])) else False

        may_write = functools.cache(lambda pid: self._may_write(pid, owner_uid))
        listed = {
            gpu.index: [process.pid for process in gpu.processes] if gpu.processes else None
            for gpu in gpus
            if not (gpu.free or gpu.lost)
        }
        self.use = find_job_gpus(listed, is_own, self.use)

    def _may_write(self, pid: int, owner_uid: int | None) -> bool:
        """A process must be the owner's, and have written something since the log last grew."""
        with suppress(psutil.Error):
            process = psutil.Process(pid)
            other_user = psutil.POSIX and owner_uid not in (None, process.uids().real)
            if other_user and not is_in_container(pid):  # as in `docker run ... > log`
                return False
            counters = process.io_counters()
            written = int(getattr(counters, "write_chars", counters.write_bytes))  # Linux has both
            before, self._written_bytes[pid] = self._written_bytes.get(pid, written), written
            return written > before
        return psutil.pid_exists(pid)


def _files_of(jobs: Sequence[HostJob]) -> dict[str, set[Path]]:
    children: Children = defaultdict(list)
    for process in psutil.process_iter(["ppid"]):
        children[process.info["ppid"]].append(process)
    trees = {job.id: _tree(job, children) for job in jobs}
    outputs = {job: _pipes(tree, stat.S_IWUSR, "12") for job, tree in trees.items()}
    # A filter such as `tee` reads its standard input. A launcher reads its children elsewhere.
    launchers = {pid for job in jobs for pid in job.origin.ancestors}
    readers = {
        process: pipes
        for each in children.values()
        for process in each
        if (pipes := _pipes([process], stat.S_IRUSR, None if process.pid in launchers else "0"))
        and process.pid != os.getpid()
    }
    files = {}
    for job, tree in trees.items():
        pipes, foreign = outputs[job], set().union(*outputs.values()) - outputs[job]
        # As in `bash run.sh | grep loss | tee log`. Who reads two jobs may write either's log.
        while further := [
            process
            for process, read in readers.items()
            if read & pipes and not read & foreign and process not in tree
        ]:
            tree, pipes = tree + further, pipes | _pipes(further, stat.S_IWUSR, "12")
        files[job] = {path for process in tree for path in open_for_writing(process)}
    return files


def _tree(job: HostJob, children: Children) -> list[psutil.Process]:
    with suppress(psutil.Error):
        if job.origin.created_at:
            # The further steps and tasks of a Slurm job are not under its first.
            pids = filter(psutil.pid_exists, {job.origin.pid, *job.pids})
            return [one for pid in pids for one in _with_descendants(psutil.Process(pid), children)]
    return []


def _with_descendants(process: psutil.Process, children: Children) -> Iterator[psutil.Process]:
    yield process
    for child in children[process.pid]:
        yield from _with_descendants(child, children)


def _pipes(
    processes: Sequence[psutil.Process], end: int, descriptors: Sequence[str] | None
) -> set[str]:
    """Returns the pipes that are open at these descriptors, or at any, for reading or writing."""
    pipes = set()
    for process in processes:
        folder = PROC / str(process.pid) / "fd"
        with suppress(OSError):
            for link in [folder / name for name in descriptors or ()] or folder.iterdir():
                with suppress(FileNotFoundError):
                    if (name := str(link.readlink())).startswith("pipe:") and (
                        link.lstat().st_mode & end
                    ):
                        pipes.add(name)
    return pipes
