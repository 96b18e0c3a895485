"""Reads GPUs at a steady pace and sums up each second, for the recorder and the server alike.

`None` always means that a figure is not known.
"""

import math
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Protocol

Notify = Callable[[str], None]
"""Receives a sentence for the user. It may be called from any thread."""

# Reading the energy counter more often than this is reported to lower it.
FULL_INTERVAL_S = 1.0
MIN_GAP_S = 2.5
HOLE_S = 30.0  # impossible readings that last longer than this are a hole
WORKING_UTILIZATION_PCT = 10
WORKING_MEMORY_MIB = 1024
# Laptops report 600 W as their GPU wakes. A GPU does pass its limit, a laptop's by half for long.
MAX_POWER_OVER_LIMIT = 2.0
# A GPU cannot be reset while any program has it open, and Wattline is one.
LOST_REMEDY = "Look for Xid errors in dmesg. Then reboot, or stop Wattline and reset the GPU."


class GpuError(Exception):
    """No GPU can be read. The message gives the cause and the remedy."""


@dataclass(frozen=True, slots=True)
class GpuDevice:
    index: int
    uuid: str | None
    name: str | None
    mig: bool = False  # it is split into MIG slices, which have no readings of their own


@dataclass(slots=True)
class GpuReading:
    """One GPU's figures at one moment. Only a full reading has those after `power_w`."""

    time_s: float
    gpu: GpuDevice
    power_w: float | None = None
    memory_mib: float | None = None
    utilization_pct: int | None = None
    temperature_c: int | None = None
    sm_clock_mhz: int | None = None
    throttle: int | None = None
    power_limit_w: float | None = None
    memory_total_mib: float | None = None
    energy_counter_j: float | None = None
    after_gap: bool = False

    @property
    def busy(self) -> bool:
        """Whether the GPU is plainly computing. One with unified memory reports no memory."""
        held = self.memory_mib is None or self.memory_mib >= WORKING_MEMORY_MIB
        return held and (self.utilization_pct or 0) >= WORKING_UTILIZATION_PCT


@dataclass(frozen=True)
class GpuInterval:
    """What one GPU did between two full readings. Its first, and one after a gap, has no length."""

    start_s: float
    last: GpuReading  # the full reading that ends it
    energy_j: float | None
    pids: tuple[int, ...] | None  # None if the driver lists no processes for this GPU
    activity: dict[int, float] = field(default_factory=dict)  # by pid, in %; for a shared GPU


Batch = tuple[list[GpuReading], list[GpuInterval] | None]


class GpuSource(Protocol):
    """What gives readings: NVIDIA's driver, or the simulated lab."""

    gpus: list[GpuDevice]
    unreachable: list[int]  # the indices of GPUs that were lost or broken from the start

    def read(self, gpu: GpuDevice, full: bool) -> GpuReading | None:
        """Read the power or, if `full`, every figure. Return None if the GPU gave nothing."""

    def processes(self, gpu: GpuDevice) -> tuple[int, ...] | None:
        """Return the ids of the compute processes on the GPU, or None if they cannot be listed."""

    def activity(self, gpu: GpuDevice) -> dict[int, float]:
        """Return each process's latest share of the GPU's time, in %, by process id."""


class PowerIntegrator:
    """Integrates one GPU's power as the run page does: by trapezoids, and never across a hole."""

    def __init__(self) -> None:
        self._previous: GpuReading | None = None  # the last one that had a possible power
        self._limit_w = self._start_s = math.inf
        self._read_s = self._powered_s = math.inf  # when it last gave any reading, and its power
        self._energy_j: float | None = None  # in this interval; None with no power readings

    def add(self, reading: GpuReading, gap_s: float) -> None:
        """Takes the GPU's next reading. One with no power, or an impossible one, adds nothing.

        It is marked `after_gap` if it is the first reading, or the first power, for `gap_s`.
        """
        power_w, time_s, previous = reading.power_w, reading.time_s, self._previous
        reading.after_gap = time_s - (self._read_s if power_w is None else self._powered_s) > gap_s
        if reading.after_gap or (previous and time_s < previous.time_s):
            self._previous, previous, self._start_s = None, None, math.inf
        self._read_s, self._limit_w = time_s, reading.power_limit_w or self._limit_w
        if power_w is None:
            return
        self._powered_s = time_s
        if power_w <= MAX_POWER_OVER_LIMIT * self._limit_w:
            if previous and previous.power_w is not None:
                step_j = (previous.power_w + power_w) / 2 * (time_s - previous.time_s)
                self._energy_j = (self._energy_j or 0.0) + step_j
            self._previous = reading
        elif previous and time_s > previous.time_s + HOLE_S:
            self._previous = None

    def close(self, end_s: float) -> tuple[float, float | None]:
        """Returns the start and the energy of the interval that ends now, and begins the next."""
        interval = min(self._start_s, end_s), self._energy_j
        self._start_s, self._energy_j = end_s, None
        return interval


class GpuSampler:
    """Reads every GPU each `interval_s`. It outlasts its sources, so it notices gaps between."""

    def __init__(self, interval_s: float, stop: threading.Event) -> None:
        self._interval_s, self._stop = interval_s, stop
        self._integrators: dict[int, PowerIntegrator] = defaultdict(PowerIntegrator)

    def sample(self, source: GpuSource) -> Iterator[Batch]:
        """Yields a reading of each GPU that answers, again and again until `stop` is set.

        Once a second the readings are full, and come with the interval that each one ends. So do
        the first and the last, so that the energy counter spans the same time as the power.
        """
        interval_s, last = self._interval_s, False
        due_s = full_due_s = time.monotonic()
        while not last:
            last = self._stop.is_set()
            if full := last or due_s + interval_s / 2 >= full_due_s:
                full_due_s = due_s + FULL_INTERVAL_S
            batch = [reading for gpu in source.gpus if (reading := source.read(gpu, full))]
            for reading in batch:
                self._integrators[reading.gpu.index].add(reading, max(MIN_GAP_S, 5 * interval_s))
            yield batch, [self._interval(source, reading) for reading in batch] if full else None
            now_s, due_s = time.monotonic(), due_s + interval_s
            if due_s < now_s:  # After a stall, skip ahead: missed readings cannot be made up.
                due_s = now_s + interval_s
            self._stop.wait(due_s - now_s)

    def _interval(self, source: GpuSource, full: GpuReading) -> GpuInterval:
        start_s, energy_j = self._integrators[full.gpu.index].close(full.time_s)
        pids = source.processes(full.gpu)
        activity = source.activity(full.gpu) if len(pids or ()) > 1 else {}
        return GpuInterval(start_s, full, energy_j, pids, activity)
