"""The interface of a source of GPU readings. `None` always means that a figure is not known."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

Notify = Callable[[str], None]
"""Receives a sentence for the user. It may be called from any thread."""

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


def is_busy(full: GpuReading) -> bool:
    """Says whether a GPU is plainly computing. One with unified memory reports no memory."""
    held = full.memory_mib is None or full.memory_mib >= WORKING_MEMORY_MIB
    return held and (full.utilization_pct or 0) >= WORKING_UTILIZATION_PCT


@dataclass(frozen=True, slots=True)
class GpuProcess:
    pid: int
    name: str | None
    memory_mib: float | None


class GpuSource(Protocol):
    """What gives readings: NVIDIA's driver, or the simulated lab."""

    gpus: list[GpuDevice]
    unreachable: list[int]  # the indices of GPUs that were lost or broken from the start

    def read(self, gpu: GpuDevice, full: bool) -> GpuReading | None:
        """Read the power or, if `full`, every figure. Return None if the GPU gave nothing."""

    def processes(self, gpu: GpuDevice) -> list[GpuProcess] | None:
        """Return the compute processes on the GPU, or None if they cannot be listed."""

    def activity(self, gpu: GpuDevice, since_s: float) -> dict[int, float]:
        """Return each process's latest share of the GPU's time, in %, by process id."""

    def close(self) -> None: ...
