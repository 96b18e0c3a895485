"""Describes the host and each GPU at this moment, for the Live page. None means unknown."""

from dataclasses import dataclass, field

from wattline.recorder.gpus import GpuDevice, GpuProcess, GpuReading, is_busy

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
    name: str | None
    uuid: str | None
    power_w: float | None = None
    power_limit_w: float | None = None
    memory_mib: float | None = None
    memory_total_mib: float | None = None
    utilization_pct: int | None = None
    temperature_c: int | None = None
    throttling: list[str] | None = None
    lost: bool = False
    processes: list[GpuProcess] | None = None
    busy: bool = False

    @property
    def free(self) -> bool:
        return self.processes == [] and not self.busy


@dataclass(frozen=True)
class HostStatus:
    hostname: str
    simulated: bool
    problem: str | None = None  # with its remedy
    sampled_at: float | None = None
    stalled: bool = False
    recording: str | None = None  # the id of the run
    gpus: list[GpuStatus] = field(default_factory=list)


def gpu_status(
    gpu: GpuDevice, full: GpuReading | None, processes: list[GpuProcess] | None
) -> GpuStatus:
    """Builds a GPU's status from a full reading. A GPU that gave none is lost."""
    if full is None:
        return GpuStatus(gpu.index, gpu.name, gpu.uuid, lost=True)
    mask = full.throttle
    return GpuStatus(
        gpu.index,
        gpu.name,
        gpu.uuid,
        full.power_w,
        full.power_limit_w,
        full.memory_mib,
        full.memory_total_mib,
        full.utilization_pct,
        full.temperature_c,
        None if mask is None else [word for bits, word in THROTTLE_REASONS.items() if mask & bits],
        processes=processes,
        busy=is_busy(full),
    )
