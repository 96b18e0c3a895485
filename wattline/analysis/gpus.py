"""The GPUs of a run, placed on its timeline, and the energy of a set of them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from wattline.analysis.alignment import Placement
from wattline.columns.column import Floats
from wattline.columns.curve import Curve, Point
from wattline.columns.readings import EnergyCounter, PowerReadings, Readings
from wattline.data_loaders.tables import GpuInfo


@dataclass(frozen=True, eq=False)
class GpuLog:
    """One GPU's readings in one file."""

    placement: Placement
    readings: dict[str, Readings]

    def curve(self, quantity: str) -> Curve:
        readings = self.readings[quantity]
        return Curve(readings.track, readings.times_s, self.placement.scale, breaks=readings.holes)

    @cached_property
    def span(self) -> tuple[float, float]:
        ends = np.concatenate([readings.times_s[[0, -1]] for readings in self.readings.values()])
        start, end = self.placement.scale.forward(np.array([ends.min(), ends.max()]))
        return float(start), float(end)

    @property
    def power(self) -> PowerReadings | None:
        """The power readings, if they have times and can be integrated."""
        power = self.readings.get("power_w")
        timed = self.placement.source.parsed.timed
        return power if timed and isinstance(power, PowerReadings) and len(power) > 1 else None


@dataclass(eq=False)
class Gpu:
    """One GPU. It has several parts where its log was rotated or split."""

    id: str
    label: str
    host: str
    index: str
    info: GpuInfo
    parts: list[GpuLog] = field(default_factory=list)
    repeats: "Gpu | None" = None  # the same device over the same time, from another file

    def curves(self, quantity: str) -> list[Curve]:
        return [part.curve(quantity) for part in self.parts if quantity in part.readings]

    def peak(self, quantity: str, start: float = -np.inf, end: float = np.inf) -> Point | None:
        peaks = [
            found[1] for curve in self.curves(quantity) if (found := curve.extremes(start, end))
        ]
        return max(peaks, key=lambda point: point.value, default=None)

    def nearest(self, quantity: str, times: Floats) -> Floats:
        """The reading nearest to each time on the run's timeline; NaN where there is none."""
        values = np.full(len(times), np.nan)
        for part in self.parts:
            if readings := part.readings.get(quantity):
                values = np.fmax(values, readings.nearest(part.placement.scale.back(times)))
        return values


def find_gpus(placements: Sequence[Placement]) -> list[Gpu]:
    """Lists the run's GPUs. A GPU whose log continues in another file is listed once."""
    gpus: list[Gpu] = []
    for placement in placements:
        parsed = placement.source.parsed
        for host, index in sorted(
            parsed.gpus, key=lambda key: [_natural_order(text) for text in key]
        ):
            part = GpuLog(placement, parsed.gpus[host, index])
            info = parsed.info.gpus.get((host, index), GpuInfo())
            candidates = [gpu for gpu in gpus if _may_be_same(gpu, host, index, info)]
            if earlier := next((gpu for gpu in candidates if _continues(part, gpu)), None):
                earlier.parts.append(part)
                continue
            gpu = Gpu(
                f"{host}:{index}" if host else index, _label(index), host, index, info, [part]
            )
            gpu.repeats = next(
                (candidate for candidate in candidates if _repeats(gpu, candidate)), None
            )
            if any(other.id == gpu.id for other in gpus):
                gpu.id += f"@{placement.source.name}"
                gpu.label += f" ({placement.source.name})"
            gpus.append(gpu)
    if len({gpu.host for gpu in gpus}) > 1:
        for gpu in gpus:
            gpu.label = f"{gpu.host} {gpu.label}".strip()
    return gpus


def _label(index: str) -> str:
    """Returns a name such as "GPU 0". A UUID is cut to its first group."""
    uuid = re.fullmatch(r"GPU-([0-9a-f]{8})(-[0-9a-f]+){4}", index)
    return f"GPU {uuid[1] if uuid else index}"


def _natural_order(text: str) -> list[str]:
    return [piece.zfill(12) if piece.isdigit() else piece for piece in re.split(r"(\d+)", text)]


def _may_be_same(gpu: Gpu, host: str, index: str, info: GpuInfo) -> bool:
    if gpu.info.uuid and info.uuid:
        return gpu.info.uuid == info.uuid
    return (gpu.host, gpu.index) == (host, index)


def _continues(part: GpuLog, gpu: Gpu) -> bool:
    start, end = part.span
    return not part.placement.loose and all(
        not other.placement.loose and (start >= other.span[1] or end <= other.span[0])
        for other in gpu.parts
    )


def _repeats(gpu: Gpu, candidate: Gpu) -> bool:
    """Whether two overlapping logs are surely of one device: by UUID, or as copies."""
    if gpu.parts[0].placement.loose:
        return False
    if gpu.info.uuid and candidate.info.uuid:
        return True
    return any(
        len(readings) == len(other)
        and np.array_equal(readings.keys[:1000], other.keys[:1000])
        and np.array_equal(readings.values[:1000], other.values[:1000])
        for readings in gpu.curves("power_w")
        for other in candidate.curves("power_w")
    )


class EnergyMeter:
    """The energy of some GPUs together, at times on the run's timeline."""

    def __init__(self, gpus: Sequence[Gpu]) -> None:
        each = [[(p.power, p.placement.scale) for p in gpu.parts if p.power] for gpu in gpus]
        self._gpus = [parts for parts in each if parts]

    def __bool__(self) -> bool:
        return bool(self._gpus)

    @property
    def interval_s(self) -> float:
        """The usual time between the readings of the GPU that is read least often."""
        return max(
            (readings.usual_interval_s for parts in self._gpus for readings, _ in parts),
            default=0.0,
        )

    def energy_j(self, times_s: Floats) -> Floats:
        """The energy up to each time."""
        total_j = np.zeros(len(times_s))
        for parts in self._gpus:
            for power, scale in parts:
                total_j += power.energy_j(scale.back(times_s))
        return total_j

    def covered_s(self, times_s: Floats) -> Floats:
        """The time with readings up to each time, averaged over the GPUs."""
        total_s = np.zeros(len(times_s))
        for parts in self._gpus:
            for power, scale in parts:
                total_s += power.covered_s(scale.back(times_s))
        return total_s / max(len(self._gpus), 1)

    def between(self, start_s: float, end_s: float) -> tuple[float | None, float | None]:
        """The energy in a range and its mean power; None where nothing was read."""
        ends = np.array([start_s, end_s])
        covered_s = float(np.diff(self.covered_s(ends))[0])
        if covered_s <= 0:
            return None, None
        energy_j = float(np.diff(self.energy_j(ends))[0])
        return energy_j, energy_j / covered_s


def counter_check(gpus: Sequence[Gpu]) -> tuple[float, float] | None:
    """Returns the energy by the GPUs' counters, and by their power readings over the same time."""
    counter_j = integral_j = 0.0
    for part in (part for gpu in gpus for part in gpu.parts):
        counter = part.readings.get("energy_counter_j")
        if isinstance(counter, EnergyCounter) and part.power:
            firsts, lasts = counter.stretches()
            values, times_s = counter.track.values, counter.times_s
            counter_j += float((values[lasts] - values[firsts]).sum())
            energy_j = part.power.energy_j
            integral_j += float((energy_j(times_s[lasts]) - energy_j(times_s[firsts])).sum())
    return (counter_j, integral_j) if integral_j else None
