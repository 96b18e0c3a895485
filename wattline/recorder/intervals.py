"""Sums up each GPU's readings about once a second, for the record of jobs and for messages."""

import math
from dataclasses import dataclass, field

from wattline.recorder.gpus import MAX_POWER_OVER_LIMIT, GpuDevice, GpuReading

HOLE_S = 30.0  # impossible readings that last longer than this are a hole


@dataclass(frozen=True)
class GpuInterval:
    """What one GPU did between two full readings."""

    start_s: float
    last: GpuReading  # the full reading that ends it
    energy_j: float | None
    pids: tuple[int, ...] | None  # None if the driver lists no processes for this GPU
    activity: dict[int, float] = field(default_factory=dict)  # by pid, in %; for a shared GPU

    @property
    def gpu(self) -> GpuDevice:
        return self.last.gpu

    @property
    def end_s(self) -> float:
        return self.last.time_s

    @property
    def seconds(self) -> float:
        return self.end_s - self.start_s


class PowerIntegrator:
    """Integrates one GPU's power as the run page does: by trapezoids, and never across a hole."""

    def __init__(self) -> None:
        self._previous: GpuReading | None = None  # the last one that had power
        self._start_s: float | None = None
        self._limit_w = math.inf
        self.total_j = 0.0  # since the first reading
        self._energy_j: float | None = None  # in this interval; None with no power readings

    def add(self, reading: GpuReading) -> None:
        """Takes the GPU's next reading. One with no power, or an impossible one, adds nothing."""
        previous = self._previous
        if reading.after_gap or (previous and reading.time_s < previous.time_s):
            self._previous = previous = self._start_s = None
        self._limit_w = reading.power_limit_w or self._limit_w
        if reading.power_w is None:
            return
        if reading.power_w > MAX_POWER_OVER_LIMIT * self._limit_w:
            if previous and reading.time_s > previous.time_s + HOLE_S:
                self._previous = None
            return
        if previous and previous.power_w is not None:
            step_j = (previous.power_w + reading.power_w) / 2 * (reading.time_s - previous.time_s)
            self._energy_j = (self._energy_j or 0.0) + step_j
            self.total_j += step_j
        self._previous = reading

    def close(
        self, full: GpuReading, pids: tuple[int, ...] | None, activity: dict[int, float]
    ) -> GpuInterval | None:
        """Ends an interval at a reading that was just added. The first call only starts one."""
        start_s, energy_j = self._start_s, self._energy_j
        self._start_s, self._energy_j = full.time_s, None
        if start_s is None or start_s >= full.time_s:
            return None
        return GpuInterval(start_s, full, energy_j, pids, activity)
