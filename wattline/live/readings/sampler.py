"""Reads the host's GPUs into the history, and publishes their status."""

import threading
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace

from wattline.live.readings.history import HistoryWriter, ReadingHistory
from wattline.live.readings.status import GpuStatus, HostStatus
from wattline.recorder.gpus import LOST_REMEDY, GpuError, GpuReading, GpuSource
from wattline.recorder.intervals import GpuInterval, PowerIntegrator
from wattline.recorder.nvml import NvmlSource
from wattline.recorder.sampling import MIN_GAP_S, sample
from wattline.store.errors import StoreError

WRITE_EVERY_S = 0.25
RETRY_S = 3.0  # before looking again for a driver that is missing or gives nothing
REOPEN_S = 30.0  # before looking again for a lost GPU, while others work
NOTICE_S = 60.0  # how long a passing event is shown


class Sampler:
    """Reads every GPU many times a second, and hands the readings on in three forms.

    The history gets all of them. `publish` gets the host's status a few times a second. And
    `on_intervals` gets each second's energy and processes, for the record of jobs. A `lab` of
    simulated GPUs takes the place of the driver.
    """

    def __init__(
        self,
        history: ReadingHistory,
        initial_status: HostStatus,
        publish: Callable[[HostStatus], None],
        on_intervals: Callable[[Sequence[GpuInterval]], None],
        lab: GpuSource | None = None,
    ) -> None:
        self._writer = HistoryWriter(history)
        self._status, self._lab = initial_status, lab
        self._publish, self._on_intervals = publish, on_intervals
        self._gpus: dict[int, GpuStatus] = {}  # by index
        self._notices: dict[str, float] = {}  # each with when it was first given
        self._written_at: dict[int, float] = {}  # of each GPU's last stored reading
        self._integrators: dict[int, PowerIntegrator] = defaultdict(PowerIntegrator)

    def run(self, stop: threading.Event, interval_s: float) -> None:
        """Samples until `stop` is set. After trouble the driver is opened again."""
        while not stop.is_set():
            try:
                source: GpuSource = self._lab or NvmlSource(self._notify)
            except GpuError as error:
                self._publish(replace(self._status, problem=str(error), gpus=[]))
                stop.wait(RETRY_S)
            else:
                self._gpus = {index: GpuStatus(index) for index in source.unreachable}
                with closing(source):
                    self._sample(source, stop, interval_s)

    def _sample(self, source: GpuSource, stop: threading.Event, interval_s: float) -> None:
        """Samples one opening of the driver. Returns early to look for a lost GPU again."""
        pending: list[GpuReading] = []
        unread = {gpu.index for gpu in source.gpus}
        due_s, healthy_s = 0.0, time.monotonic()
        for batch, full in sample(source, stop, interval_s):
            for reading in batch:
                if (index := reading.gpu.index) in unread:
                    unread.discard(index)
                    pause_s = reading.time_s - self._written_at.get(index, 0.0)
                    reading.after_gap = pause_s > MIN_GAP_S + interval_s
                self._integrators[index].add(reading)
            intervals = self._close_second(source, batch) if full else []
            pending += batch
            if intervals or time.monotonic() >= due_s or stop.is_set():
                due_s = time.monotonic() + WRITE_EVERY_S
                if failure := self._write(pending, batch):
                    unread, self._written_at = {gpu.index for gpu in source.gpus}, {}
                self._report(batch, failure or self._writer.problem)
                pending = []
                if intervals:  # only now, so that a job's run finds these readings stored
                    self._on_intervals(intervals)
                if not any(status.lost for status in self._gpus.values()):
                    healthy_s = time.monotonic()
                elif time.monotonic() - healthy_s > (REOPEN_S if batch else RETRY_S):
                    return

    def _close_second(self, source: GpuSource, batch: list[GpuReading]) -> list[GpuInterval]:
        """Lists each GPU's processes after its full reading, and sums up the second before."""
        self._gpus |= {gpu.index: GpuStatus(gpu.index, gpu.name) for gpu in source.gpus}
        intervals = []
        for reading in batch:
            processes = source.processes(gpu := reading.gpu)
            self._gpus[gpu.index] = GpuStatus(gpu.index, gpu.name, reading, processes)
            pids = None if processes is None else tuple(process.pid for process in processes)
            activity = source.activity(gpu, time.time() - 2) if len(pids or ()) > 1 else {}
            intervals.append(self._integrators[gpu.index].close(reading, pids, activity))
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

    def _report(self, batch: list[GpuReading], failure: str | None) -> None:
        power_w = {reading.gpu.index: reading.power_w for reading in batch}
        gpus = [
            replace(gpu, reading=gpu.reading and replace(gpu.reading, power_w=power_w.get(index)))
            for index, gpu in sorted(self._gpus.items())
        ]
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
