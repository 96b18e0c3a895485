"""Reads the host's GPUs into the rolling run, and publishes their status."""

import threading
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace

from wattline.live.readings.history import RollingRun, RollingWriter
from wattline.live.readings.status import GpuStatus, HostStatus, gpu_status
from wattline.recorder.gpus import (
    LOST_REMEDY,
    GpuDevice,
    GpuError,
    GpuProcess,
    GpuReading,
    GpuSource,
)
from wattline.recorder.intervals import GpuInterval, PowerIntegrator
from wattline.recorder.nvml import NvmlSource
from wattline.recorder.sampling import MIN_GAP_S, sample
from wattline.store.errors import StoreError

WRITE_EVERY_S = 0.25
RETRY_S = 3.0  # before looking again for a driver that is missing or gives nothing
REOPEN_S = 30.0  # before looking again for a lost GPU, while others work
NOTICE_S = 60.0  # how long a passing event is shown


class _ProcessListingSource:
    """Wraps a source, and notes each GPU's processes and status with every full reading."""

    def __init__(self, source: GpuSource) -> None:
        self._source = source
        self.gpus = source.gpus
        unreachable = source.unreachable if isinstance(source, NvmlSource) else []
        self.statuses = {index: GpuStatus(index, None, None, lost=True) for index in unreachable}
        self.listed: dict[int, tuple[tuple[int, ...] | None, dict[int, float]]] = {}

    def read(self, gpu: GpuDevice, full: bool) -> GpuReading | None:
        reading = self._source.read(gpu, full)
        if full:
            processes = self.processes(gpu)
            self.statuses[gpu.index] = gpu_status(gpu, reading, processes)
            pids = None if processes is None else tuple(dict.fromkeys(p.pid for p in processes))
            several = pids and len(pids) > 1
            activity = self._source.activity(gpu, time.time() - 2) if several else {}
            self.listed[gpu.index] = pids, activity
        return reading

    def processes(self, gpu: GpuDevice) -> list[GpuProcess] | None:
        return self._source.processes(gpu)

    def activity(self, gpu: GpuDevice, since_s: float) -> dict[int, float]:
        return self._source.activity(gpu, since_s)

    def close(self) -> None:
        self._source.close()


class Sampler:
    def __init__(
        self,
        rolling: RollingRun,
        initial_status: HostStatus,
        publish: Callable[[HostStatus], None],
        on_intervals: Callable[[Sequence[GpuInterval]], None],
        lab: GpuSource | None = None,
    ) -> None:
        self._writer = RollingWriter(rolling)
        self._status, self._lab = initial_status, lab
        self._publish, self._on_intervals = publish, on_intervals
        self._notices: dict[str, float] = {}  # each with when it was first given
        self._written_at: dict[int, float] = {}  # of each GPU's last stored reading
        self._integrators: dict[int, PowerIntegrator] = defaultdict(PowerIntegrator)

    def run(self, stop: threading.Event, interval_s: float) -> None:
        """Samples until `stop` is set. After trouble the driver is opened again."""
        while not stop.is_set():
            try:
                source = self._lab or NvmlSource(self._notify)
            except GpuError as error:
                self._publish(replace(self._status, problem=str(error), gpus=[]))
                stop.wait(RETRY_S)
            else:
                with closing(_ProcessListingSource(source)) as listing:
                    self._sample(listing, stop, interval_s)

    def _sample(
        self, source: _ProcessListingSource, stop: threading.Event, interval_s: float
    ) -> None:
        pending: list[GpuReading] = []
        unread = {gpu.index for gpu in source.gpus}
        due_s, healthy_s = 0.0, time.monotonic()
        for batch, _ in sample(source, stop, interval_s):
            for reading in batch:
                if (index := reading.gpu.index) in unread:
                    unread.discard(index)
                    pause_s = reading.time_s - self._written_at.get(index, 0.0)
                    reading.after_gap = pause_s > MIN_GAP_S + interval_s
            intervals = self._integrate(source, batch)
            pending += batch
            if intervals or time.monotonic() >= due_s or stop.is_set():
                due_s = time.monotonic() + WRITE_EVERY_S
                if failure := self._write(pending, batch):
                    unread, self._written_at = {gpu.index for gpu in source.gpus}, {}
                self._report(source, batch, failure or self._writer.problem)
                pending = []
                if intervals:  # only now, so that a job's run finds these readings stored
                    self._on_intervals(intervals)
                if not any(status.lost for status in source.statuses.values()):
                    healthy_s = time.monotonic()
                elif time.monotonic() - healthy_s > (REOPEN_S if batch else RETRY_S):
                    return

    def _integrate(
        self, source: _ProcessListingSource, batch: list[GpuReading]
    ) -> list[GpuInterval]:
        intervals = []
        for reading in batch:
            integrator = self._integrators[reading.gpu.index]
            integrator.add(reading)
            if listed := source.listed.get(reading.gpu.index):
                intervals.append(integrator.close(reading, *listed))
        source.listed.clear()
        return [interval for interval in intervals if interval]

    def _notify(self, sentence: str) -> None:
        if " is lost" not in sentence:  # `_report` names lost GPUs for as long as they are lost
            self._notices.setdefault(sentence, time.monotonic())

    def _write(self, readings: list[GpuReading], batch: list[GpuReading]) -> str | None:
        try:
            self._writer.write(readings, batch)
        except (OSError, StoreError) as error:
            return f"The readings cannot be saved ({error}). Check the disk of the data folder."
        self._written_at |= {reading.gpu.index: reading.time_s for reading in batch}
        return None

    def _report(
        self, source: _ProcessListingSource, batch: list[GpuReading], failure: str | None
    ) -> None:
        power_w = {reading.gpu.index: reading.power_w for reading in batch}
        gpus = [replace(gpu, power_w=power_w.get(i)) for i, gpu in sorted(source.statuses.items())]
        recent = [text for text, at in self._notices.items() if at > time.monotonic() - NOTICE_S]
        lost = _describe_lost([gpu.index for gpu in gpus if gpu.lost])
        self._status = replace(
            self._status,
            problem=" ".join(filter(None, [failure, *([lost] if lost else recent)])) or None,
            sampled_at=batch[0].time_s if batch else self._status.sampled_at,
            gpus=gpus,
        )
        self._publish(self._status)
        if lost:  # what a lost GPU's readings gave rise to is no news once it is back
            self._notices.clear()


def _describe_lost(indices: list[int]) -> str | None:
    if not indices:
        return None
    *first, last = map(str, indices)
    named = f"GPUs {', '.join(first)} and {last} are" if first else f"GPU {last} is"
    return f"{named} lost to the driver. {LOST_REMEDY}"
