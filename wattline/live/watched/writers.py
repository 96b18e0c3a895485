"""Finds which of the host's jobs writes a watched log, or else which of them may."""

import functools
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from wattline.live.jobs.record import HostJob, JobRecord
from wattline.live.readings.sampler import GpuStatus
from wattline.recorder.job_gpus import GpuUse, find_job_gpus, is_in_container
from wattline.recorder.open_files import files_written
from wattline.store.errors import StoreError

FRESH_S = 1.0


class LogWriters:
    """The host's running jobs, and the files that each has open.

    Each answer is kept for a second, since every active run asks at every poll.
    """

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
            # The further steps and tasks of a Slurm job are not under its first process.
            pids = {job.id: {job.origin.pid, *job.pids} for job in jobs if job.origin.created_at}
            self._files = files_written(pids, {pid for job in jobs for pid in job.origin.ancestors})
        return [(job, self._files.get(job.id, set())) for job in jobs]


class PossibleWriters:
    """Collects the GPUs of the jobs that may write a log which none is seen to have open."""

    def __init__(self, writers: LogWriters) -> None:
        self.use = GpuUse()
        self._writers = writers
        self._written_bytes: dict[int, int] = {}  # by each process, when the log last grew

    def log_grew(self, gpus: Sequence[GpuStatus], owner_uid: int | None) -> None:
        """Adds to `use` the GPUs of the jobs that can have written the lines that just came."""
        jobs = {pid: job for job in self._writers.running() for pid in job.pids}

        def is_own(pid: int) -> bool | None:
            job = jobs.get(pid)  # None in its first second
            if job and job.run:
                return False
            unseen = not (job.origin.created_at if job else psutil.pid_exists(pid))
            return None if unseen or any(map(may_write, job.pids if job else [pid])) else False

        may_write = functools.cache(lambda pid: self._may_write(pid, owner_uid))
        listed = {gpu.index: gpu.pids or None for gpu in gpus if not (gpu.free or gpu.lost)}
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
