"""The interface of a source of GPU readings. `None` always means that a figure is not known."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

Notify = Callable[[str], None]
"""Receives a sentence for the user. It may be called from any thread."""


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


@dataclass(frozen=True, slots=True)
class GpuProcess:
    pid: int
    name: str | None
    memory_mib: float | None


class GpuSource(Protocol):
    @property
    def gpus(self) -> Sequence[GpuDevice]: ...

    def read(self, gpu: GpuDevice, full: bool) -> GpuReading | None:
        """Read the power or, if `full`, every figure. Return None if the GPU gave nothing."""

    def processes(self, gpu: GpuDevice) -> list[GpuProcess] | None:
        """Return the compute processes on the GPU, or None if they cannot be listed."""

    def close(self) -> None: ...
