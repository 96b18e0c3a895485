"""Reads the host's GPUs into the history, and describes them at this moment."""

import functools
import threading
import time
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, field, replace

from wattline.analysis.units import listed
from wattline.live.readings.history import HistoryWriter, ReadingHistory
from wattline.recorder.console import say
from wattline.recorder.gpus import (
    LOST_REMEDY,
    GpuError,
    GpuInterval,
    GpuReading,
    GpuSampler,
    GpuSource,
    is_busy,
)
from wattline.recorder.nvml import NvmlSource
from wattline.recorder.rapl import RaplMeter
from wattline.store.errors import StoreError

WRITE_EVERY_S = 0.25
RETRY_S = 3.0  # before looking again for a driver that is missing or gives nothing
REOPEN_S = 30.0  # before looking again for a lost GPU, while others work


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
    def busy(self) -> bool:
        return self.reading is not None and is_busy(self.reading)

    @property
    def free(self) -> bool:
        return self.pids == () and not self.busy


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

    A few times a second, `publish` gets the host's status, and each GPU's last second if one is
    complete. A `lab` of simulated GPUs takes the place of the driver.
    """

    def __init__(
        self,
        history: ReadingHistory,
        status: HostStatus,
        publish: Callable[[HostStatus, list[GpuInterval]], None],
        lab: GpuSource | None,
    ) -> None:
        self._writer, self._publish, self._lab = HistoryWriter(history), publish, lab
        self._rapl = None if lab else RaplMeter(say)
        self._status = replace(status, reads_cpu=bool(self._rapl and self._rapl.zones))

    def run(self, stop: threading.Event, interval_s: float) -> None:
        """Samples until `stop` is set. After trouble the driver is opened again."""
        sampler, say_once = GpuSampler(interval_s, stop), functools.cache(say)
        while not stop.is_set():
            try:
                with nullcontext(self._lab) if self._lab else NvmlSource(say_once) as source:
                    self._sample(sampler, source)
            except GpuError as error:
                self._publish(self._store([], [], [], str(error)), [])
                stop.wait(RETRY_S)

    def _sample(self, sampler: GpuSampler, source: GpuSource) -> None:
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
            lost = [str(gpu.index) for gpu in gpus.values() if gpu.lost]
            status = self._store(pending, batch, list(gpus.values()), _describe_lost(lost))
            # Only now, so that a job's run finds these readings stored.
            self._publish(status, [it for it in intervals or () if it.start_s < it.last.time_s])
            pending, due_s = [], time.monotonic() + WRITE_EVERY_S
            if not lost:
                healthy_s = time.monotonic()
            elif time.monotonic() - healthy_s > (REOPEN_S if batch else RETRY_S):
                return

    def _store(
        self,
        earlier: list[GpuReading],
        batch: list[GpuReading],
        gpus: list[GpuStatus],
        problem: str | None,
    ) -> HostStatus:
        """Writes the readings with the CPU's and RAM's, and returns the host's new status."""
        # Those take the GPUs' time, so that they begin and end exactly with a job's readings.
        time_s = batch[0].time_s if batch else time.time()
        first = {it.gpu.index: it for it in reversed(self._rapl.read())} if self._rapl else {}
        batch = [replace(reading, time_s=time_s) for reading in first.values()] + batch
        try:
            failure = self._writer.write(earlier + batch, batch)
        except (OSError, StoreError) as error:
            failure = f"The readings cannot be saved ({error}). Check the disk of the data folder."
        problem = " ".join(filter(None, [failure, problem])) or None
        sampled_at = time_s if batch else self._status.sampled_at
        self._status = replace(self._status, problem=problem, sampled_at=sampled_at, gpus=gpus)
        return self._status


def _describe_lost(indices: list[str]) -> str | None:
    named = "GPUs {} are" if len(indices) > 1 else "GPU {} is"
    return f"{named.format(listed(indices))} lost to the driver. {LOST_REMEDY}" if indices else None
