"""Reads the host's GPUs into the rolling run, and publishes their status."""

import threading
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace

from wattline.live.rolling import RollingRun, RollingWriter
from wattline.live.status import GpuStatus, HostStatus, gpu_status
from wattline.recorder.gpus import GpuDevice, GpuError, GpuProcess, GpuReading, GpuSource
from wattline.recorder.nvml import NvmlSource
from wattline.recorder.sampling import sample
from wattline.recorder.simulated import SimulatedSource
from wattline.store.errors import StoreError

WRITE_EVERY_S = 0.15


class _StatusKeepingSource:
    """A source that keeps each GPU's status from its full readings."""

    def __init__(self, source: GpuSource) -> None:
        self._source = source
        self.statuses: dict[int, GpuStatus] = {}

    @property
    def gpus(self) -> Sequence[GpuDevice]:
        return self._source.gpus

    @property
    def any_lost(self) -> bool:
        return any(status.lost for status in self.statuses.values())

    def read(self, gpu: GpuDevice, full: bool) -> GpuReading | None:
        reading = self._source.read(gpu, full)
        if full:
            self.statuses[gpu.index] = gpu_status(gpu, reading, self.processes(gpu))
        return reading

    def processes(self, gpu: GpuDevice) -> list[GpuProcess] | None:
        return self._source.processes(gpu)

    def close(self) -> None:
        self._source.close()


class Sampler:
    def __init__(
        self, rolling: RollingRun, initial_status: HostStatus, publish: Callable[[HostStatus], None]
    ) -> None:
        self._writer = RollingWriter(rolling)
        self._status = initial_status
        self._publish = publish
        self._notice: str | None = None
        self._lost_notice: str | None = None

    def run(self, stop: threading.Event, interval_s: float) -> None:
        """Samples until `stop` is set. Returns at once if no GPU can be read."""
        try:
            source = SimulatedSource() if self._status.simulated else NvmlSource(self._notify)
        except GpuError as error:
            self._publish(replace(self._status, problem=str(error)))
            return
        pending: list[GpuReading] = []
        written: set[int] = set()
        due_s = 0.0
        with closing(_StatusKeepingSource(source)) as observed:
            for batch in sample(observed, stop, interval_s):
                for reading in batch:
                    # Nothing is known of the time since an earlier sampler stopped.
                    reading.after_gap |= reading.gpu.index not in written
                pending += batch
                if time.monotonic() >= due_s or stop.is_set():
                    due_s = time.monotonic() + WRITE_EVERY_S
                    failure = self._write(pending, batch)
                    written = set() if failure else written | {r.gpu.index for r in pending}
                    self._report(observed, batch, failure or self._writer.problem)
                    pending = []

    def _notify(self, sentence: str) -> None:
        self._notice = sentence

    def _write(self, readings: list[GpuReading], batch: list[GpuReading]) -> str | None:
        try:
            self._writer.write(readings, batch)
        except (OSError, StoreError) as error:
            return f"The readings cannot be saved ({error}). Check the disk of the data folder."
        return None

    def _report(
        self, observed: _StatusKeepingSource, batch: list[GpuReading], failure: str | None
    ) -> None:
        if not observed.any_lost:
            self._lost_notice = None
        elif self._lost_notice is None:  # what was said of it holds for as long as it is lost
            self._lost_notice, self._notice = self._notice, None
        power_w = {reading.gpu.index: reading.power_w for reading in batch}
        self._status = replace(
            self._status,
            problem=failure or self._lost_notice or self._notice,
            sampled_at=batch[0].time_s if batch else self._status.sampled_at,
            gpus=[replace(gpu, power_w=power_w.get(i)) for i, gpu in observed.statuses.items()],
        )
        self._publish(self._status)
