"""Joins this host's sampler, history and record of jobs, for the Live page and the watcher."""

import math
import socket
import time
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from functools import partial

from filelock import FileLock, Timeout

from wattline.live.background import Repeater
from wattline.live.jobs.job_runs import JobRuns
from wattline.live.jobs.processes import HostProcesses
from wattline.live.jobs.record import SIMULATED_SUFFIX
from wattline.live.jobs.tracker import JobTracker
from wattline.live.notifications import RunNotifications
from wattline.live.readings.copying import ReadingsCopier
from wattline.live.readings.history import ReadingHistory
from wattline.live.readings.sampler import RETRY_S, HostStatus, Sampler
from wattline.live.simulated import SimulatedLab
from wattline.recorder.gpus import GpuInterval
from wattline.store.documents import json_adapter, write_atomically
from wattline.store.errors import StoreError
from wattline.store.library import Library, OpenedRun

TAKE_OVER_S = 0.5
EXTEND_EVERY_S = 0.2
THIN_EVERY_S = 600.0
STALL_S = 3.0
START_WAIT_S = 3.0


class LiveHost:
    """This host's GPUs and their jobs, as one server process sees them.

    Several processes may share a data folder. The one that holds a lock samples and writes, and
    the others read its files, so every method works in each. If it dies, another takes over.
    """

    def __init__(
        self,
        library: Library,
        simulate: bool = False,
        sample_ms: int = 100,
        notifications: RunNotifications | None = None,
    ) -> None:
        self._interval_s, self._runs = sample_ms / 1000, library.runs
        self._initial_status = HostStatus(socket.gethostname(), simulate)
        self._title = self._initial_status.hostname + (" (simulated)" if simulate else "")
        # Simulated readings never share a file with real ones.
        key = self._initial_status.hostname + (SIMULATED_SUFFIX if simulate else "")
        cache, state = (library.data_dir / part / "live" / key for part in ("cache", "state"))
        state.mkdir(parents=True, exist_ok=True)
        self.history = ReadingHistory(state, cache, f"Live: {self._title}")
        self._report = notifications.report_job if notifications else None
        self.job_runs = JobRuns(state, self.history, library.runs)
        self.jobs = self.job_runs.record
        self._status_path = cache / "status.json"
        self._sampler_lock = FileLock(state / "sampler.lock", blocking=False)
        self._own_status: HostStatus | None = None  # only in the process that samples
        self._sampling = Repeater("GPU sampler", self._sample, TAKE_OVER_S)

    def start(self) -> None:
        """Returns once there is a first reading or a problem, or after a few seconds."""
        started_at = time.time()
        self._sampling.start()
        while time.time() < started_at + START_WAIT_S:
            with suppress(OSError):
                if self._own_status or self._status_path.stat().st_mtime >= started_at:
                    return
            time.sleep(0.01)

    def stop(self) -> None:
        """Stops sampling. A recording stays open for the next process that samples."""
        self._sampling.stop()

    def open(self, gpus: tuple[str, ...] = (), recent: bool = False) -> OpenedRun:
        """Opens the run of the last hour. It has no sources until there is a reading."""
        library = self.history.library
        return (library.open_recent if recent else library.open)(self.history.live_run().id, gpus)

    def status(self) -> HostStatus:
        status = self._own_status or self._shared_status()
        silent_s = time.time() - status.sampled_at if status.sampled_at else 0.0
        stalled = silent_s > STALL_S + (self._interval_s if status.gpus else RETRY_S)
        link = None
        with suppress(StoreError):  # the tracker names that problem
            link = self.job_runs.recording()
        return replace(status, stalled=stalled, recording=link.run if link else None)

    def outline(self) -> object:
        """Returns a value that changes when the Live page's notices, buttons or jobs do."""
        status, jobs = self.status(), []
        with suppress(StoreError):  # the status names that problem
            jobs = [(job.id, job.gpus, job.run) for job in self.jobs.running() + self.jobs.ended(1)]
        return status.recording, status.problem, status.stalled, jobs

    def start_recording(self) -> str:
        """Returns the id of the recording's run, which is new unless one is already under way."""
        status = self.status()
        if not status.recording and (status.sampled_at is None or status.stalled):
            raise _nothing_to_record(status)
        since_s = round(status.sampled_at or 0, 3)
        return self.job_runs.start_recording(self._run_name(since_s), since_s)

    def keep_last(self, minutes: float) -> str:
        """Stores the readings that are left of the last minutes as a run, and returns its id."""
        if not minutes > 0:
            raise StoreError("The number of minutes must be above zero.")
        first_s = min(self.history.live_segments(), default=math.inf) / 1000
        since_s, status = max(time.time() - 60 * minutes, first_s), self.status()
        if (status.sampled_at or 0) < since_s:
            raise _nothing_to_record(status)
        return self.job_runs.keep(self._run_name(since_s), since_s)

    def copier(self, run_id: str, path: str) -> ReadingsCopier:
        """Returns what copies this host's readings into a file of a stored run."""
        return ReadingsCopier(self.history, self._runs, run_id, path)

    def thin(self) -> None:
        """Thins the older readings. Only the process that samples may call it."""
        self.history.thin(time.time(), self.jobs.edges_since)

    def _run_name(self, start_s: float) -> str:
        return f"{self._title}, {datetime.fromtimestamp(start_s):%Y-%m-%d %H:%M}"

    def _sample(self) -> None:
        """Samples until the server stops, unless another process does so already."""
        with suppress(Timeout), self._sampler_lock:
            lab = SimulatedLab() if self._initial_status.simulated else None
            tracker = JobTracker(self.job_runs, lab or HostProcesses(), self._report)
            with suppress(OSError, StoreError):  # the sampler and the tracker report a failing disk
                self.history.advance(time.time())
                tracker.waiting.extend(lab.past() if lab and not self.jobs.usage() else ())
            sampler = Sampler(self.history, self._initial_status, partial(self._take, tracker), lab)
            (tracking := Repeater("record of jobs", tracker.update, EXTEND_EVERY_S)).start()
            (thinning := Repeater("thinning of readings", self.thin, THIN_EVERY_S)).start()
            try:
                sampler.run(self._sampling.stopping, self._interval_s)
            finally:
                self._own_status = None
                thinning.stop()
                tracking.stop()
                tracker.update(final=True)

    def _take(self, tracker: JobTracker, status: HostStatus, second: list[GpuInterval]) -> None:
        """Hands a second of the GPUs to the tracker, and their status to every process."""
        if second:
            tracker.waiting.append(second)
        status = replace(status, problem=status.problem or tracker.problem)
        with suppress(OSError):  # the other processes then see a stall
            content = json_adapter(HostStatus).dump_json(status)
            write_atomically(self._status_path, content, durable=False)
        self._own_status = status

    def _shared_status(self) -> HostStatus:
        with suppress(OSError, ValueError):
            content = self._status_path.read_bytes()
            shared: HostStatus = json_adapter(HostStatus).validate_json(content)
            return shared
        return self._initial_status


def _nothing_to_record(status: HostStatus) -> StoreError:
    cause = status.problem or "No GPU readings are arriving."
    return StoreError(f"There is nothing to record. {cause}")
