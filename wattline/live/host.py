"""Samples this host's GPUs into their history and their jobs, for the Live page and the watcher."""

import functools
import math
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field, replace
from datetime import datetime

from filelock import FileLock, Timeout

from wattline.analysis.units import listed
from wattline.live.background import Repeater
from wattline.live.jobs.job_runs import JobRuns
from wattline.live.jobs.processes import HostProcesses
from wattline.live.jobs.record import SIMULATED_SUFFIX
from wattline.live.jobs.tracker import JobTracker
from wattline.live.notifications import RunNotifications
from wattline.live.readings.history import HistoryWriter, ReadingHistory
from wattline.live.simulated import SimulatedLab
from wattline.recorder.console import say
from wattline.recorder.gpus import LOST_REMEDY, GpuError, GpuReading, GpuSampler, GpuSource
from wattline.recorder.nvml import NvmlSource
from wattline.recorder.rapl import RaplMeter
from wattline.store.documents import json_adapter, write_atomically
from wattline.store.errors import StoreError
from wattline.store.library import Library, OpenedRun

WRITE_EVERY_S = 0.25
RETRY_S = 3.0  # before looking again for a driver that is missing or gives nothing
REOPEN_S = 30.0  # before looking again for a lost GPU, while others work

TAKE_OVER_S = 0.5
EXTEND_EVERY_S = 0.2
THIN_EVERY_S = 600.0
STALL_S = 3.0
START_WAIT_S = 3.0


@dataclass(frozen=True)
class GpuStatus:
    index: int
    name: str | None = None
    reading: GpuReading | None = None  # the last full one; None if the GPU is lost
    pids: tuple[int, ...] | None = None  # None if the driver does not list its processes

    @property
    def lost(self) -> bool:
        return self.reading is None

    @property
    def free(self) -> bool:
        return self.pids == () and not (self.reading and self.reading.busy)


@dataclass(frozen=True)
class HostStatus:
    hostname: str
    simulated: bool
    problem: str | None = None  # with its remedy
    sampled_at: float | None = None
    stalled: bool = False
    recording: str | None = None  # the id of the run
    gpus: list[GpuStatus] = field(default_factory=list)
    reads_cpu: bool = False  # RAPL gives the CPU's power


class Sampler:
    """Writes the readings of the GPUs, the CPU and the RAM to the history.

    The tracker gets each second of the GPUs. A `lab` of simulated GPUs takes the driver's place.
    """

    def __init__(self, history: ReadingHistory, tracker: JobTracker, lab: GpuSource | None) -> None:
        self._writer, self._tracker, self._lab = HistoryWriter(history), tracker, lab
        self._rapl = None if lab else RaplMeter(say)
        reads_cpu = bool(self._rapl and self._rapl.zones)
        self._status = HostStatus(socket.gethostname(), bool(lab), reads_cpu=reads_cpu)

    def run(self, stop: threading.Event, interval_s: float) -> Iterator[HostStatus]:
        """Samples until `stop` is set, and yields the host's status a few times a second.

        After trouble the driver is opened again.
        """
        sampler, say_once = GpuSampler(interval_s, stop), functools.cache(say)
        while not stop.is_set():
            try:
                with nullcontext(self._lab) if self._lab else NvmlSource(say_once) as source:
                    yield from self._sample(sampler, source)
            except GpuError as error:
                yield self._new_status([], self._store([], []), str(error))
                stop.wait(RETRY_S)

    def _sample(self, sampler: GpuSampler, source: GpuSource) -> Iterator[HostStatus]:
        """Samples one opening of the driver. Returns early to look for a lost GPU again."""
        all_lost = {index: GpuStatus(index) for index in source.unreachable}
        all_lost |= {gpu.index: GpuStatus(gpu.index, gpu.name) for gpu in source.gpus}
        pending: list[GpuReading] = []
        due_s, healthy_s = 0.0, time.monotonic()
        for batch, intervals in sampler.sample(source):
            if intervals is not None:
                gpus = dict(sorted(all_lost.items()))
                for each in intervals:
                    gpu = each.last.gpu
                    gpus[gpu.index] = GpuStatus(gpu.index, gpu.name, each.last, each.pids)
            elif time.monotonic() < due_s:
                pending += batch
                continue
            failure = self._store(pending, batch)
            # Only now, so that a job's run finds these readings stored.
            if second := [it for it in intervals or () if it.start_s < it.last.time_s]:
                self._tracker.waiting.append(second)
            lost = [str(gpu.index) for gpu in gpus.values() if gpu.lost]
            yield self._new_status(list(gpus.values()), failure, _describe_lost(lost))
            pending, due_s = [], time.monotonic() + WRITE_EVERY_S
            if not lost:
                healthy_s = time.monotonic()
            elif time.monotonic() - healthy_s > (REOPEN_S if batch else RETRY_S):
                return

    def _store(self, earlier: list[GpuReading], batch: list[GpuReading]) -> str | None:
        """Writes the readings with the CPU's and RAM's. Returns the cause if that fails."""
        # Those take the GPUs' time, so that they begin and end exactly with a job's readings.
        time_s = batch[0].time_s if batch else time.time()
        first = {it.gpu.index: it for it in reversed(self._rapl.read())} if self._rapl else {}
        if batch := [replace(reading, time_s=time_s) for reading in first.values()] + batch:
            self._status = replace(self._status, sampled_at=time_s)
        try:
            return self._writer.write(earlier + batch, batch)
        except (OSError, StoreError) as error:
            return f"The readings cannot be saved ({error}). Check the disk of the data folder."

    def _new_status(self, gpus: list[GpuStatus], *problems: str | None) -> HostStatus:
        problem = " ".join(filter(None, problems)) or self._tracker.problem
        return replace(self._status, problem=problem, gpus=gpus)


def _describe_lost(indices: list[str]) -> str | None:
    named = "GPUs {} are" if len(indices) > 1 else "GPU {} is"
    return f"{named.format(listed(indices))} lost to the driver. {LOST_REMEDY}" if indices else None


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
        self._interval_s = sample_ms / 1000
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
        status, from_json = self._initial_status, json_adapter(HostStatus).validate_json
        with suppress(OSError, ValueError):
            status = self._own_status or from_json(self._status_path.read_bytes())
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
            sampler = Sampler(self.history, tracker, lab)
            (tracking := Repeater("record of jobs", tracker.update, EXTEND_EVERY_S)).start()
            (thinning := Repeater("thinning of readings", self.thin, THIN_EVERY_S)).start()
            try:
                for status in sampler.run(self._sampling.stopping, self._interval_s):
                    with suppress(OSError):  # the other processes then see a stall
                        content = json_adapter(HostStatus).dump_json(status)
                        write_atomically(self._status_path, content, durable=False)
                    self._own_status = status
            finally:
                self._own_status = None
                thinning.stop()
                tracking.stop()
                tracker.update(final=True)


def _nothing_to_record(status: HostStatus) -> StoreError:
    cause = status.problem or "No GPU readings are arriving."
    return StoreError(f"There is nothing to record. {cause}")
