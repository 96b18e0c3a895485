"""Gives a watched run the power of the job that writes its logs, or else of those that may."""

import ctypes
import functools
import os
import struct
import sys
import time
from collections.abc import Collection, Container, Iterable, Mapping
from contextlib import suppress
from pathlib import Path

import psutil

from wattline.live.host import LiveHost
from wattline.live.jobs.record import HostJob
from wattline.live.readings.history import LIVE_S, ReadingsCopier
from wattline.live.watched.folder import WatchedFolder
from wattline.live.watched.mirror import Followed, MirroredRun, WatchedCopy
from wattline.recorder.processes import GpuUse, files_written, find_job_gpus, is_in_container
from wattline.store.errors import NotFoundError, StoreError

FILE_NAME = "host-gpus.csv"
GUESSED = (
    "Wattline could not see which job writes this log, so its GPUs are guessed from the readings "
    "of those that it may be on. Check the job's GPUs."
)
MIN_GRACE_S = 5.0
MAX_GRACE_S = 60.0
LEAD_S = 60.0  # readings from before the log show which GPUs started with it
FRESH_S = 1.0  # the host is asked for its jobs this often
MAX_SEARCH_PAUSE_S = 60.0
WRITTEN = 0x2 | 0x80  # IN_MODIFY and IN_MOVED_TO in sys/inotify.h
EVENT = struct.Struct("iIII")  # what precedes a file's name
RECENT_S = 10.0  # a write is noticed, and its file copied, within this time


class HostPower:
    """Finds the host's jobs that write a folder's logs, and links each to its run.

    Until a run's job is found, which may be never, the run gets readings on a `_Guess`.
    """

    def __init__(self, host: LiveHost, folder: WatchedFolder) -> None:
        self._host, self._folder, self.local = host, folder, LocalWrites(folder.root)
        self._guesses: dict[MirroredRun, _Guess] = {}
        self._jobs: list[HostJob] = []
        self._asked_at = self._search_at = self._pause_s = 0.0
        self._searched: object = None  # the jobs and logs at the last search

    def grew(self, mirror: MirroredRun, name: str, previous_s: float) -> None:
        """Note that a log has grown, which was last written at `previous_s`.

        Only a file that this host adds to gets power, and not another host's on a shared disk.
        """
        if not mirror.record.jobs and self.local.wrote_any(self._folder.tracked.originals(name)):
            guess = self._guesses.setdefault(mirror, _Guess(self._host, mirror))
            guess.add_possible_gpus(self._jobs, self._folder.entries[name].owner_uid)
            guess.widen(previous_s, self._folder.entries[name].first_mtime_s)

    def link_jobs(self, active: Collection[MirroredRun], logs: Mapping[str, Followed]) -> None:
        """Link each job to the `active` runs whose `logs` it has open."""
        self._guesses = {it: guess for it, guess in self._guesses.items() if it in active}
        if not active or (now_s := time.monotonic()) < self._asked_at + FRESH_S:
            return
        self._asked_at, self._jobs = now_s, []
        with suppress(StoreError):  # the Live page names that problem
            self._jobs = self._host.jobs.running()
        # The further steps and tasks of a Slurm job are not under its first process.
        pids = {job.id: {job.origin.pid, *job.pids} for job in self._jobs if job.origin.created_at}
        # Looking at processes costs, so it is done ever less often while nothing changes.
        if (among := (set(pids), set(active), len(logs))) != self._searched:
            self._searched, self._search_at, self._pause_s = among, 0.0, FRESH_S / 2
        if not pids or now_s < self._search_at:
            return
        self._search_at = now_s + self._pause_s
        self._pause_s = min(2 * self._pause_s, MAX_SEARCH_PAUSE_S)
        files = files_written(pids, {pid for job in self._jobs for pid in job.origin.ancestors})
        for job in self._jobs:
            inside = (it for it in files.get(job.id, ()) if it.is_relative_to(self._folder.root))
            names = (it.relative_to(self._folder.root).as_posix() for it in inside)
            written = {logs[name][0] for name in names if name in logs}
            for mirror in (it for it in written if it in active and job.id not in it.record.jobs):
                with suppress(StoreError):  # as for a run that was deleted
                    self._link(job, mirror, {it.run_id for it in written})

    def _link(self, job: HostJob, mirror: MirroredRun, written: set[str]) -> None:
        """Give a run a job's own readings, in the place of those that were copied on a guess."""
        if mirror.has_own_gpus():
            return
        if (guess := self._guesses.pop(mirror, None)) and guess.is_first_attempt:
            guess.drop()
        elif mirror.record.beside:
            mirror.set_growing(mirror.record.beside, False)
        since_s = self._host.job_runs.hand_over(job, written)
        link = self._host.job_runs.link(job, mirror.run_id, since_s=since_s)
        mirror.record.jobs[job.id] = link.gpu_path
        mirror.save()

    def extend(self, mirror: MirroredRun) -> None:
        if guess := self._guesses.get(mirror):
            with suppress(NotFoundError):  # the user has removed the readings
                guess.extend()


class _Guess:
    """Copies the readings of the GPUs whose jobs may write a run's logs.

    They reach to just after a log's latest write, and the rest follows at its next write. So a long
    evaluation keeps its readings, while the idle time after the job is not counted. Whether a pause
    lay between two launches is left to the analysis.
    """

    def __init__(self, host: LiveHost, mirror: MirroredRun) -> None:
        self._host, self._mirror, self._use = host, mirror, GpuUse()
        self._written_bytes: dict[int, int] = {}  # by each process, when a log last grew
        self._since_s = self._until_s = 0.0
        self._copier: ReadingsCopier | None = None
        self._had_gpus = False  # at the last copy; without any, it has only the CPU and the RAM
        self.is_first_attempt = mirror.record.beside is None

    def add_possible_gpus(self, running: list[HostJob], owner_uid: int | None) -> None:
        """Add the GPUs of the jobs that can have written the lines that just came."""
        jobs = {pid: job for job in running for pid in job.pids}
        may_write = functools.cache(lambda pid: self._may_write(pid, owner_uid))

        def is_own(pid: int) -> bool | None:
            job = jobs.get(pid)  # None in its first second
            if job and job.run:
                return False
            unseen = not (job.origin.created_at if job else psutil.pid_exists(pid))
            return None if unseen or any(map(may_write, job.pids if job else [pid])) else False

        gpus = [gpu for gpu in self._host.status().gpus if not (gpu.free or gpu.lost)]
        self._use = find_job_gpus({it.index: it.pids or None for it in gpus}, is_own, self._use)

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

    def widen(self, previous_s: float, first_s: float) -> None:
        """Cover the write that just came, to a log that was written at these times before."""
        now_s = time.time()
        pause_s = now_s - previous_s
        if self._mirror.record.beside and now_s > self._until_s:
            # The readings so far may be another launch's. A start-up pause has only the CPU's.
            self.is_first_attempt &= not self._had_gpus and pause_s <= LIVE_S
        if pause_s > LIVE_S:
            self._since_s, pause_s = now_s - MIN_GRACE_S, 0.0
        elif not self._since_s:
            self._since_s = min(first_s, now_s)
            if self.is_first_attempt and self._host.history.oldest_s() < self._since_s - LEAD_S:
                self._since_s -= LEAD_S
        grace_s = min(max(1.5 * pause_s, MIN_GRACE_S), MAX_GRACE_S)
        self._until_s = max(self._until_s, now_s + grace_s)

    def drop(self) -> None:
        """Take the readings that were copied so far out of the run."""
        if beside := self._mirror.record.beside:
            with self._mirror.runs.edit(self._mirror.run_id) as run:
                run.files = [file for file in run.files if file.path != beside.path]
        self._mirror.record.beside = self._copier = None

    def extend(self) -> None:
        """Copy the readings that are due. They arrive a moment after they are taken."""
        mirror, record, gpus = self._mirror, self._mirror.record, self._use.gpus
        is_due = time.time() <= self._until_s + MIN_GRACE_S
        if not (is_due and (gpus or self._host.status().reads_cpu)) or mirror.has_own_gpus():
            return
        if gpus and self.is_first_attempt and not self._had_gpus:
            self.drop()  # copied anew, the GPUs' readings start as early as the CPU's
        self._had_gpus = bool(gpus)
        if record.beside is None:
            record.beside = WatchedCopy(mirror.free_path(FILE_NAME))
            mirror.save()
        mirror.file(record.beside)  # which raises if the user has removed it
        mirror.set_growing(record.beside, True)
        target = mirror.runs, mirror.run_id, record.beside.path
        self._copier = self._copier or ReadingsCopier(self._host.history, *target)
        self._copier.copy(self._since_s, self._until_s, gpus)
        if file := mirror.file(record.beside):
            if gpus and not file.caveat and len(self._host.status().gpus) > 1:
                with mirror.runs.edit(mirror.run_id) as run:
                    run.file(file.path).caveat = GUESSED
            mirror.mark_begun(record.beside)


class LocalWrites:
    """Asks Linux's inotify, which hears of every write by this host and of none by another.

    That holds for any user and container. Without inotify, every write may be this host's.
    """

    def __init__(self, root: Path) -> None:
        self._root, self._descriptor = root, -1
        if sys.platform == "linux":
            self._libc = ctypes.CDLL(None)
            self._descriptor = self._libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
        self._folders: dict[int, tuple[str, float]] = {}  # by watch, with their last change
        self._written_at: dict[str, float] = {}

    def update(self, changed: Iterable[str]) -> None:
        """Listens to the folders of the `changed` files and no others, and takes in the writes."""
        now_s = time.monotonic()
        self._written_at = {n: at for n, at in self._written_at.items() if at > now_s - RECENT_S}
        for name in changed:
            folder, watch = name[: name.rfind("/") + 1], -1
            if self._descriptor >= 0:
                path = os.fsencode(self._root / folder)
                watch = self._libc.inotify_add_watch(self._descriptor, path, WRITTEN)
            if watch >= 0:
                self._folders[watch] = folder, now_s
            else:
                self._written_at[name] = now_s
        events, offset = b"", 0
        with suppress(OSError):  # there are none
            events = os.read(self._descriptor, 2**20)
        while offset < len(events):
            watch, _, _, length = EVENT.unpack_from(events, offset)
            offset += EVENT.size + length
            if watch in self._folders:
                name = os.fsdecode(events[offset - length : offset].rstrip(b"\0"))
                self._written_at[self._folders[watch][0] + name] = now_s
        for watch, (_, changed_at) in list(self._folders.items()):
            if changed_at < now_s - LIVE_S:
                self._libc.inotify_rm_watch(self._descriptor, watch)
                del self._folders[watch]

    def wrote_any(self, names: Container[str]) -> bool:
        """Says whether this host has written one of these files in the last few seconds."""
        return any(name in names for name in self._written_at)

    def close(self) -> None:
        with suppress(OSError):
            os.close(self._descriptor)
