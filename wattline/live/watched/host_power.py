"""Gives a watched run the power of the job that writes its logs, or else of those that may."""

import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from wattline.live.host import LiveHost
from wattline.live.jobs.record import HostJob
from wattline.live.readings.copying import ReadingsCopier
from wattline.live.readings.history import LIVE_S
from wattline.live.watched.mirror import MirroredRun, WatchedCopy
from wattline.live.watched.scanner import FolderEntry
from wattline.live.watched.writers import LogWriters, PossibleWriters
from wattline.store.errors import NotFoundError
from wattline.store.folders.classify import FileFacts, examine
from wattline.store.runs.stored_run import StoredRun

FILE_NAME = "host-gpus.csv"
GUESSED = (
    "Wattline could not see which job writes this log, so its GPUs are guessed from the readings "
    "of those that it may be on. Check the job's GPUs."
)
MIN_GRACE_S = 5.0
MAX_GRACE_S = 60.0
LEAD_S = 60.0  # readings from before the log show which GPUs started with it
FIRST_SEARCH_PAUSE_S, MAX_SEARCH_PAUSE_S = 1.0, 60.0


class HostPowerRecorder:
    """Finds the host's job that writes a watched run's logs, and links the two.

    Until that job is found, which may be never, it guesses: it copies the readings of the GPUs
    whose jobs may write the log. They reach to just after the log's latest write, and the rest
    follows at its next write. So a long evaluation keeps its readings, while the idle time after
    the job is not counted. Whether a pause lay between two launches is left to the analysis.
    """

    def __init__(self, host: LiveHost, mirror: MirroredRun, writers: LogWriters) -> None:
        self._host, self._mirror, self._writers = host, mirror, writers
        self._possible = PossibleWriters(writers)
        self._since_s: float | None = None
        self._until_s = 0.0
        self._copier: ReadingsCopier | None = None
        self._had_gpus = False  # at the last copy; without any, it has only the CPU and the RAM
        self._has_gpus: dict[str, bool] = {}  # by the id of a file that the user added
        self._is_first_attempt = mirror.record.beside is None
        self._searched: tuple[object, float, float] = (None, 0.0, 0.0)  # among what, when, pause

    def grew(self, entry: FolderEntry, previous_s: float) -> None:
        """Notes that this host has added to a log, which was last written at `previous_s`."""
        if not self._mirror.record.jobs:
            self._possible.log_grew(self._host.status().gpus, entry.owner_uid)
        now_s = time.time()
        pause_s = now_s - previous_s
        if self._mirror.record.beside and now_s > self._until_s:
            # The readings so far may be another launch's. A start-up pause has only the CPU's.
            self._is_first_attempt &= not self._had_gpus and pause_s <= LIVE_S
        if pause_s > LIVE_S:
            self._since_s, pause_s = now_s - MIN_GRACE_S, 0.0
        elif self._since_s is None:
            self._since_s = min(entry.first_mtime_s, now_s)
            if self._is_first_attempt and self._host.history.oldest_s() < self._since_s - LEAD_S:
                self._since_s -= LEAD_S
        grace_s = min(max(1.5 * pause_s, MIN_GRACE_S), MAX_GRACE_S)
        self._until_s = max(self._until_s, now_s + grace_s)

    def find_writers(self, run_of: Callable[[Path], str | None], logs: object) -> None:
        """Links the jobs that have one of the run's logs open. `run_of` gives a file's run."""
        record, now_s = self._mirror.record, time.time()
        seen = {job.id for job in self._writers.running() if job.origin.created_at}
        if not (jobs := seen - set(record.jobs)):
            return
        # Looking at processes costs, so it is done ever less often while nothing changes.
        among, at_s, pause_s = self._searched
        if among == (jobs, logs) and now_s < at_s + pause_s:
            return
        pause_s = (
            min(2 * pause_s, MAX_SEARCH_PAUSE_S) if among == (jobs, logs) else FIRST_SEARCH_PAUSE_S
        )
        self._searched = (jobs, logs), now_s, pause_s
        for job, paths in self._writers.open_files():
            written = set(filter(None, map(run_of, paths)))
            if job.id in jobs and self._mirror.run_id in written:
                self._link(job, written)

    def _link(self, job: HostJob, written: set[str]) -> None:
        """Gives the run a job's own readings, in the place of those that were copied on a guess."""
        mirror, record = self._mirror, self._mirror.record
        if self._has_own_gpus(mirror.runs.get(mirror.run_id)):
            return
        if record.beside and self._is_first_attempt:
            self._drop_guess(record.beside)
        elif record.beside:
            mirror.set_growing(record.beside, False)
        since_s = self._host.job_runs.hand_over(job, written)
        record.jobs[job.id] = self._host.job_runs.link(job, mirror.run_id, since_s=since_s).gpu_path
        mirror.save()

    def _drop_guess(self, guess: WatchedCopy) -> None:
        with self._mirror.runs.edit(self._mirror.run_id) as run:
            run.files = [file for file in run.files if file.path != guess.path]
        self._mirror.record.beside = self._copier = None

    def extend(self) -> None:
        """Copies the readings that are due on a guess."""
        mirror, record = self._mirror, self._mirror.record
        # The readings arrive a moment after they are taken.
        caught_up = time.time() > self._until_s + MIN_GRACE_S
        if record.jobs or self._since_s is None or caught_up:
            return
        if not ((gpus := self._possible.use.gpus) or self._host.status().reads_cpu):
            return
        with suppress(NotFoundError):
            if self._has_own_gpus(mirror.runs.get(mirror.run_id)):
                return
            if record.beside and gpus and self._is_first_attempt and not self._had_gpus:
                self._drop_guess(record.beside)  # copied anew, the GPUs' readings start as early
            self._had_gpus = bool(gpus)
            if record.beside is None:
                record.beside = WatchedCopy(mirror.free_path(FILE_NAME))
                mirror.save()
            mirror.file(record.beside)
            mirror.set_growing(record.beside, True)
            self._copier = self._copier or self._host.copier(mirror.run_id, record.beside.path)
            self._copier.copy(self._since_s, self._until_s, gpus)
            if file := mirror.file(record.beside):
                if gpus and not file.caveat and len(self._host.status().gpus) > 1:
                    with mirror.runs.edit(mirror.run_id) as run:
                        run.file(record.beside.path).caveat = GUESSED
                if not record.beside.begun:
                    mirror.mark_begun(record.beside)

    def _has_own_gpus(self, run: StoredRun) -> bool:
        """Says whether the run has a GPU log that did not come from this host's history."""
        record, runs = self._mirror.record, self._mirror.runs
        known = {copy.path: copy.gpus for copy in [*record.copies, record.beside] if copy}
        known |= dict.fromkeys(record.jobs.values(), False)
        for file in run.present:
            if file.path not in known and file.id not in self._has_gpus:
                with runs.path(run.id, file).open("rb") as stored:
                    content = examine(stored, runs.context(file.path, file.choices))
                self._has_gpus[file.id] = bool(content and content.has_power)
        return any(known.get(file.path, self._has_gpus.get(file.id)) for file in run.present)


def remove_host_readings(mirror: MirroredRun) -> None:
    """Removes the host's readings from a run that now has its own GPU log. The user can undo it."""
    record = mirror.record
    if paths := {*record.jobs.values(), *([record.beside.path] if record.beside else [])}:
        with suppress(NotFoundError), mirror.runs.edit(mirror.run_id) as run:
            for file in run.present:
                if file.path in paths:
                    file.growing, file.removed_at = False, time.time()


def give_up_shared_logs(mirror: MirroredRun, own: FileFacts) -> None:
    """Stops reading the shared logs that measure the same as a run's `own` new log.

    They are kept as attachments, since other runs may be linked to this run's copy.
    """
    runs = mirror.runs
    for file in (it for it in runs.get(mirror.run_id).present if it.shared_as):
        with runs.path(mirror.run_id, file).open("rb") as stored:
            shared = examine(stored, runs.context(file.path, file.choices))
        if shared and (own.has_power if shared.has_power else own.role == shared.role):
            with runs.edit(mirror.run_id) as run:
                run.file(file.path).attached = True
