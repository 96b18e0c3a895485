"""Reads the host's GPUs into the history, and publishes their status."""

import threading
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace

from wattline.analysis.units import listed
from wattline.live.readings.history import HistoryWriter, ReadingHistory
from wattline.live.readings.status import GpuStatus, HostStatus
from wattline.recorder.console import say
from wattline.recorder.gpu_csv import HOST_PARTS
from wattline.recorder.gpus import LOST_REMEDY, GpuError, GpuReading, GpuSource
from wattline.recorder.intervals import GpuInterval, PowerIntegrator
from wattline.recorder.nvml import NvmlSource
from wattline.recorder.rapl import RaplMeter
from wattline.recorder.sampling import MIN_GAP_S, sample
from wattline.store.errors import StoreError

WRITE_EVERY_S = 0.25
RETRY_S = 3.0  # before looking again for a driver that is missing or gives nothing
REOPEN_S = 30.0  # before looking again for a lost GPU, while others work
NOTICE_S = 60.0  # how long a passing event is shown


class Sampler:
    """Reads every GPU many times a second, and hands the readings on in three forms.

    The history gets all of them, and the CPU's and RAM's. `publish` gets the host's status a few
    times a second. And `on_intervals` gets each second's energy and processes, for the record of
    jobs. A `lab` of simulated GPUs takes the place of the driver.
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
        self._lab = lab
        self._publish, self._on_intervals = publish, on_intervals
        self._gpus: dict[int, GpuStatus] = {}  # by index
        self._notices: dict[str, float] = {}  # each with when it was first given
        self._read_at: dict[int, float] = {}  # of each device's last reading
        self._rapl = None if lab else RaplMeter(say)
        self._status = replace(initial_status, reads_cpu=bool(self._rapl and self._rapl.zones))
        self._integrators: dict[int, PowerIntegrator] = defaultdict(PowerIntegrator)

    def run(self, stop: threading.Event, interval_s: float) -> None:
        """Samples until `stop` is set. After trouble the driver is opened again."""
        while not stop.is_set():
            try:
                source: GpuSource = self._lab or NvmlSource(self._notify)
            except GpuError as error:
                failure = self._write([], [], MIN_GAP_S + RETRY_S)
                read_at = max(self._read_at.get(index, 0) for index in HOST_PARTS)
                status = replace(self._status, problem=failure or str(error), gpus=[])
                self._publish(replace(status, sampled_at=read_at or status.sampled_at))
                stop.wait(RETRY_S)
            else:
                self._gpus = {index: GpuStatus(index) for index in source.unreachable}
                with closing(source):
                    self._sample(source, stop, interval_s)

    def _sample(self, source: GpuSource, stop: threading.Event, interval_s: float) -> None:
        """Samples one opening of the driver. Returns early to look for a lost GPU again."""
        pending: list[GpuReading] = []
        due_s, healthy_s, gap_s = 0.0, time.monotonic(), MIN_GAP_S + 5 * interval_s
        for batch, full in sample(source, stop, interval_s):
            for reading in self._with_gaps(batch, gap_s):
                self._integrators[reading.gpu.index].add(reading)
            intervals = self._close_second(source, batch) if full else []
            if intervals or time.monotonic() >= due_s or stop.is_set():
                due_s = time.monotonic() + WRITE_EVERY_S
                self._report(batch, self._write(pending, batch, gap_s))
                pending = []
                if intervals:  # only now, so that a job's run finds these readings stored
                    self._on_intervals(intervals)
                if not any(status.lost for status in self._gpus.values()):
                    healthy_s = time.monotonic()
                elif time.monotonic() - healthy_s > (REOPEN_S if batch else RETRY_S):
                    return
            else:
                pending += batch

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

    def _with_gaps(self, readings: list[GpuReading], most_s: float) -> list[GpuReading]:
        """Marks the readings that follow a restart, a lost driver or a failed write."""
        for reading in readings:
            reading.after_gap |= reading.time_s - self._read_at.get(reading.gpu.index, 0) > most_s
            self._read_at[reading.gpu.index] = reading.time_s
        return readings

    def _write(
        self, earlier: list[GpuReading], batch: list[GpuReading], gap_s: float
    ) -> str | None:
        """Stores the readings with the CPU's and RAM's. Returns what is wrong, if anything is."""
        # They take the GPUs' time, so that they begin and end exactly with a job's readings.
        time_s = batch[0].time_s if batch else time.time()
        latest = {it.gpu.index: it for it in self._rapl.read()} if self._rapl else {}
        parts = [replace(reading, time_s=time_s) for reading in latest.values()]
        batch = self._with_gaps(parts, gap_s) + batch
        try:
            self._writer.write(earlier + batch, batch)
        except (OSError, StoreError) as error:
            self._read_at.clear()
            return f"The readings cannot be saved ({error}). Check the disk of the data folder."
        return self._writer.problem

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
    numbers = listed(list(map(str, indices)))
    named = f"GPUs {numbers} are" if len(indices) > 1 else f"GPU {numbers} is"
    return f"{named} lost to the driver. {LOST_REMEDY}"
