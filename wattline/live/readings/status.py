"""Describes the host and each GPU at this moment, for the Live page."""

from dataclasses import dataclass, field

from wattline.recorder.gpus import GpuProcess, GpuReading, is_busy

# NVML's clock event reasons, without those that hold nothing back, such as being idle.
THROTTLE_REASONS = {
    0x4: "power cap",
    0x8: "hardware slowdown",
    0x20 | 0x40: "temperature",
    0x80: "power brake",
}


@dataclass(frozen=True)
class GpuStatus:
    index: int
    name: str | None = None
    reading: GpuReading | None = None  # the last full one, with the newest power; None if lost
    processes: list[GpuProcess] | None = None  # None if the driver does not list them

    @property
    def lost(self) -> bool:
        return self.reading is None

    @property
    def busy(self) -> bool:
        return self.reading is not None and is_busy(self.reading)

    @property
    def free(self) -> bool:
        return self.processes == [] and not self.busy

    @property
    def throttling(self) -> list[str]:
        """What holds the GPU's clock back, in words."""
        mask = (self.reading and self.reading.throttle) or 0
        return [words for bits, words in THROTTLE_REASONS.items() if mask & bits]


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
