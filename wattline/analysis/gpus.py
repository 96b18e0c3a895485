"""The GPUs of a run, placed on its timeline, and the energy of a set of them."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np

from wattline.analysis.alignment import Placement
from wattline.columns.column import Floats
from wattline.columns.curve import Curve, Point
from wattline.columns.readings import MANY_TIMES, EnergyCounter, PowerReadings, Readings
from wattline.data_loaders.tables import GpuInfo

MAX_NAMED_GPUS = 4


@dataclass(frozen=True, eq=False)
class GpuLog:
    """One GPU's readings in one file."""

    placement: Placement
    readings: dict[str, Readings]
    repeated_until: float = -np.inf  # up to here, another file's readings of the GPU count

    def curve(self, quantity: str) -> Curve:
        readings = self.readings[quantity]
        return Curve(readings.track, readings.times_s, self.placement.scale, breaks=readings.holes)

    @cached_property
    def span(self) -> tuple[float, float]:
        ends = np.concatenate([readings.times_s[[0, -1]] for readings in self.readings.values()])
        start, end = self.placement.scale.forward(np.array([ends.min(), ends.max()]))
        return float(start), float(end)

    @cached_property
    def taken(self) -> tuple[float, float]:
        """The time in which no other log of the GPU can lie: all of it, if this one is loose."""
        return (-np.inf, np.inf) if self.placement.loose else self.span

    def running_total(self, total: Callable[[Floats], Floats], times: Floats) -> Floats:
        """Returns a total of this log up to each time on the timeline, less the repeated part."""
        back = self.placement.scale.back
        if self.repeated_until == -np.inf:
            return total(back(times))
        repeated = total(back(np.array([self.repeated_until])))
        return total(back(np.maximum(times, self.repeated_until))) - repeated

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
    # The stretches within the job in which it did not hold this GPU, as between attempts.
    absences: list[tuple[float, float]] = field(default_factory=list)

    @property
    def span(self) -> tuple[float, float]:
        return min(part.span[0] for part in self.parts), max(part.span[1] for part in self.parts)

    @property
    def totals_only(self) -> bool:
        """Whether its power is only means between totals of energy, as from CodeCarbon."""
        return any(part.power and part.power.is_mean for part in self.parts)

    @cached_property
    def interval_s(self) -> float:
        """The usual time between its readings."""
        return max(next(iter(part.readings.values())).usual_interval_s for part in self.parts)

    def process_spans(self) -> list[tuple[float, float]]:
        """Returns when each process that the log lists on it was first and last seen."""
        spans = []
        for part in self.parts:
            info = part.placement.source.parsed.info.gpus.get((self.host, self.index), GpuInfo())
            times_s = max(part.readings.values(), key=len).times_s
            rows = np.array(list(info.processes.values()), np.int64).reshape(-1, 2)
            spans += part.placement.scale.forward(times_s.take(rows, mode="clip")).tolist()
        return [(start_s, end_s) for start_s, end_s in spans]

    def curves(self, quantity: str) -> list[Curve]:
        return [part.curve(quantity) for part in self.parts if quantity in part.readings]

    def peak(self, quantity: str, start: float = -np.inf, end: float = np.inf) -> Point | None:
        if self.totals_only:
            return None
        edges = np.clip([start, *np.ravel(self.absences), end], start, end).reshape(-1, 2)
        peaks = [
            found[1]
            for curve in self.curves(quantity)
            for first, last in edges
            if (first < last or not self.absences) and (found := curve.extremes(first, last))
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
    # The tasks of a job on one host each record the same GPUs, which is no cause for a warning.
    joined = sum(bool(placement.source.parsed.commands) for placement in placements) > 1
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
            if joined and info.uuid and candidates and not placement.loose:
                candidates[0].parts = _without_overlap([*candidates[0].parts, part])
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
    for total in (gpu for gpu in gpus if gpu.totals_only):
        total.label = f"{total.label} (mean)"
        sampled = (gpu for gpu in gpus if not gpu.totals_only and gpu.curves("power_w"))
        total.repeats = next(
            (gpu for gpu in sampled if not _continues(total.parts[0], gpu)), total.repeats
        )
    if len({gpu.host for gpu in gpus}) > 1:
        for gpu in gpus:
            gpu.label = f"{gpu.host} {gpu.label}".strip()
    return gpus


def list_gpus(gpus: Sequence[Gpu]) -> str:
    """Names a few GPUs, and counts the rest."""
    labels = [gpu.label for gpu in gpus]
    if len(labels) > MAX_NAMED_GPUS:
        labels[MAX_NAMED_GPUS - 1 :] = [f"{len(labels) - MAX_NAMED_GPUS + 1} more"]
    return " and ".join(filter(None, [", ".join(labels[:-1]), labels[-1]]))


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
    taken = [other.taken for other in gpu.parts]
    return not (part.placement.loose or [it for it in taken if start < it[1] and end > it[0]])


def _without_overlap(parts: list[GpuLog]) -> list[GpuLog]:
    """Returns the logs of one GPU in order, each counting from where those before it end."""
    kept: list[GpuLog] = []
    for part in sorted(parts, key=lambda part: part.span[0]):
        end = kept[-1].span[1] if kept else -np.inf
        if part.span[1] > end:
            kept.append(replace(part, repeated_until=end if end > part.span[0] else -np.inf))
    return kept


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
    """The energy of some GPUs together, at times on the run's timeline.

    It leaves out the stretches in which the job did not hold a GPU, unless `whole_log` is set.
    """

    def __init__(self, gpus: Sequence[Gpu], whole_log: bool = False) -> None:
        self._gpus = [
            ([(p.power, p) for p in gpu.parts if p.power], np.ravel(gpu.absences))
            for gpu in gpus
            if any(part.power for part in gpu.parts)
        ]
        if whole_log:
            self._gpus = [(parts, np.empty(0)) for parts, _ in self._gpus]

    def __bool__(self) -> bool:
        return bool(self._gpus)

    @property
    def interval_s(self) -> float:
        """The usual time between the readings of the GPU that is read least often."""
        powers = [power for parts, _ in self._gpus for power, _ in parts]
        return max((power.usual_interval_s for power in powers), default=0.0)

    def energy_j(self, times_s: Floats) -> Floats:
        """The energy up to each time."""
        return self._total(PowerReadings.energy_j, times_s)

    def _total(self, running: Callable[[PowerReadings, Floats], Floats], times_s: Floats) -> Floats:
        """Adds up a running total of each GPU, holding it still while the GPU is not the job's."""
        total = np.zeros(len(times_s))
        for parts, absences_s in self._gpus:
            for power, part in parts:
                of_log = partial(running, power)
                if len(parts) > 1 and len(times_s) > MANY_TIMES:
                    of_log = partial(_only_within, power.times_s, of_log)
                up_to = partial(part.running_total, of_log)
                if not len(absences_s):
                    total += up_to(times_s)
                    continue
                passed = np.searchsorted(absences_s, times_s, "right")
                held_s = np.where(passed % 2, absences_s[passed - 1], times_s)
                left_out = np.diff(up_to(absences_s))[::2].cumsum()
                total += up_to(held_s) - np.append(0, left_out)[passed // 2]
        return total

    def covered_s(self, times_s: Floats) -> Floats:
        """The time in which any of the GPUs was read, up to each time."""
        return seconds_within(self._read_spans, times_s)

    @cached_property
    def _read_spans(self) -> Floats:
        """The start and end of each stretch in which any of the GPUs was read, in one row."""
        spans = [np.empty((0, 2))]
        for parts, absences_s in self._gpus:
            held_s = np.concatenate([[-np.inf], absences_s, [np.inf]]).reshape(-1, 2)
            for power, part in parts:
                scale = part.placement.scale
                rows = np.zeros((len(power.holes) + 1, 2), np.int64)
                rows[1:, 0], rows[:-1, 1], rows[-1, 1] = power.holes, power.holes - 1, -1
                spans += [scale.forward(power.times_s[rows]).clip(*held) for held in held_s]
        starts_s, ends_s = np.sort(np.concatenate(spans), axis=0).T
        apart = np.flatnonzero(starts_s[1:] > ends_s[:-1])
        edges_s = [starts_s[:1], starts_s[apart + 1], ends_s[apart], ends_s[-1:]]
        return np.sort(np.concatenate(edges_s))

    def unread_s(self, edges_s: Floats) -> Floats:
        """The time between each two edges in which the job held a GPU that was not read.

        It is the mean over the GPUs.
        """
        known_s = self._total(PowerReadings.covered_s, edges_s)
        for _, absences_s in self._gpus:
            known_s += seconds_within(absences_s, edges_s)
        return np.diff(edges_s) - np.diff(known_s) / max(len(self._gpus), 1)

    def between(self, start_s: float, end_s: float) -> tuple[float | None, float | None]:
        """The energy in a range, and that energy over the time read; None if nothing was read."""
        ends = np.array([start_s, end_s])
        covered_s = float(np.diff(self.covered_s(ends))[0])
        if covered_s <= 0:
            return None, None
        energy_j = float(np.diff(self.energy_j(ends))[0])
        return energy_j, energy_j / covered_s


def _only_within(read_s: Floats, total: Callable[[Floats], Floats], times_s: Floats) -> Floats:
    """Returns `total(times_s)` for a running total, which stands still outside its readings."""
    past = times_s >= read_s[-1]
    rows = np.flatnonzero(~(past | (times_s <= read_s[0])))
    found = total(np.append(times_s[rows], read_s[-1]))
    totals: Floats = past * found[-1]
    totals[rows] = found[:-1]
    return totals


def seconds_within(edges_s: Floats, times_s: Floats) -> Floats:
    """Returns the time inside some spans up to each time. `edges_s` is start, end, start, end..."""
    if not len(edges_s):
        return np.zeros(len(times_s))
    lengths_s = np.diff(edges_s, prepend=edges_s[0])
    lengths_s[::2] = 0
    inside_s: Floats = np.interp(times_s, edges_s, lengths_s.cumsum())
    return inside_s


def counter_check(gpus: Sequence[Gpu]) -> tuple[float, float] | None:
    """Returns the energy by the GPUs' counters, and by their power readings over the same time."""
    counter_j = integral_j = 0.0
    for part in (part for gpu in gpus for part in gpu.parts):
        counter = part.readings.get("energy_counter_j")
        if isinstance(counter, EnergyCounter) and part.power:
            firsts, lasts = counter.stretches()
            values, times_s = counter.track.values, counter.times_s
            if part.repeated_until > -np.inf:
                own_s = part.placement.scale.back(np.array([part.repeated_until]))[0]
                firsts = np.clip(times_s.searchsorted(own_s), firsts, lasts)
            counter_j += float((values[lasts] - values[firsts]).sum())
            energy_j = part.power.energy_j
            integral_j += float((energy_j(times_s[lasts]) - energy_j(times_s[firsts])).sum())
    return (counter_j, integral_j) if integral_j else None
