"""The GPUs of a run, placed on its timeline, and what its files state about their use."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from wattline.analysis.clocks.alignment import Placement
from wattline.analysis.units import listed
from wattline.columns.arrays import Floats, Span, enclosing
from wattline.columns.curve import Curve, Point, place
from wattline.columns.readings import PowerReadings, Readings
from wattline.data_loaders.tables import CommandLifetime, GpuInfo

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
    def span(self) -> Span:
        own = enclosing(readings.span_s for readings in self.readings.values())
        return place(self.placement.scale, own[0]), place(self.placement.scale, own[1])

    @cached_property
    def power(self) -> PowerReadings | None:
        """The power readings, if they have times and can be integrated."""
        power = self.readings.get("power_w")
        if not isinstance(power, PowerReadings) or len(power) < 2:
            return None
        return power if power.is_mean or self.placement.parsed.timed else None

    @cached_property
    def read_spans(self) -> Floats:
        """The start and end of each stretch of power readings between holes, one pair to a row."""
        power = self.readings["power_w"]
        return self.placement.scale.forward(power.times_s[power.stretches])


@dataclass(eq=False)
class Gpu:
    """One physical GPU, with its readings from every file that has some.

    It has several `parts` if its log was rotated or split. Its methods take and give times on the
    run's timeline.
    """

    id: str
    label: str
    host: str
    index: str
    info: GpuInfo
    parts: list[GpuLog] = field(default_factory=list)
    repeats: "Gpu | None" = None  # the same device over the same time, from another file
    # The stretches within the job in which it did not hold this GPU, as between attempts.
    absences: list[Span] = field(default_factory=list)

    @property
    def placement(self) -> Placement:
        """The file that has its first readings."""
        return self.parts[0].placement

    @property
    def span(self) -> Span:
        return enclosing(part.span for part in self.parts)

    @property
    def power_logs(self) -> dict[GpuLog, PowerReadings]:
        """The parts whose power can be integrated, each with those readings."""
        return {part: part.power for part in self.parts if part.power}

    @property
    def totals_only(self) -> bool:
        """Whether its power is only means between totals of energy, as from CodeCarbon."""
        return any(power.is_mean for power in self.power_logs.values())

    @property
    def repeats_a_total(self) -> bool:
        """Whether another tracker on its host counted the same energy."""
        return bool(self.repeats and self.repeats.totals_only)

    @cached_property
    def interval_s(self) -> float:
        """The usual time between its readings."""
        return max(next(iter(part.readings.values())).usual_interval_s for part in self.parts)

    @cached_property
    def process_spans(self) -> Floats:
        """When each process that its logs list was first and last seen, one pair to a row."""
        spans = []
        for log in self.parts:
            if info := log.placement.parsed.info.gpus.get((self.host, self.index)):
                curve = max(map(log.curve, log.readings), key=len)
                spans += [curve.at(np.minimum(r, len(curve) - 1)) for r in info.processes.values()]
        return np.reshape(spans, (-1, 2))

    def curves(self, quantity: str) -> list[Curve]:
        return [part.curve(quantity) for part in self.parts if quantity in part.readings]

    def held(self, start: float, end: float) -> list[Span]:
        """Return the parts of a range that lie outside its `absences`."""
        edges = np.clip([start, *np.ravel(self.absences), end], start, end).reshape(-1, 2)
        return [(first, last) for first, last in edges if first < last or not self.absences]

    def peak(self, quantity: str, start: float = -np.inf, end: float = np.inf) -> Point | None:
        """Return the highest reading in a range, leaving out when the job did not hold the GPU."""
        if self.totals_only:
            return None
        spans, curves = self.held(start, end), self.curves(quantity)
        peaks = [found[1] for it in curves for span in spans if (found := it.extremes(*span))]
        return max(peaks, key=lambda point: point.value, default=None)

    def nearest(self, quantity: str, times: Floats) -> Floats:
        """The reading nearest to each time on the run's timeline; NaN where there is none."""
        values = np.full(len(times), np.nan)
        for part in self.parts:
            if readings := part.readings.get(quantity):
                values = np.fmax(values, readings.nearest(part.placement.scale.back(times)))
        return values


def find_gpus(placements: Sequence[Placement]) -> list[Gpu]:
    """Return the GPUs of all the files, each device once where that can be known.

    If two files have the same GPU and one follows the other, they become two parts of one `Gpu`. If
    they overlap, each gets its own, and the second is marked with `repeats` if it surely shows the
    same device.
    """
    gpus: list[Gpu] = []
    # The tasks of a job on one host each record the same GPUs, which is no cause for a warning.
    joined = sum(bool(placement.parsed.info.commands) for placement in placements) > 1
    for placement in placements:
        parsed = placement.parsed
        for host, index in sorted(parsed.gpus, key=lambda key: list(map(_natural_order, key))):
            part = GpuLog(placement, parsed.gpus[host, index])
            info = parsed.info.gpus.get((host, index), GpuInfo())
            candidates = [gpu for gpu in gpus if _may_be_same(gpu, host, index, info)]
            if earlier := next((gpu for gpu in candidates if _continues(part, gpu)), None):
                earlier.parts.append(part)
                continue
            if joined and info.uuid and candidates and not placement.loose:
                candidates[0].parts = without_overlap([*candidates[0].parts, part])
                continue
            gpu_id = f"{host}:{index}" if host else index
            gpu = Gpu(gpu_id, _label(index), host, index, info, [part])
            gpu.repeats = next((other for other in candidates if _repeats(gpu, other)), None)
            if any(other.id == gpu.id for other in gpus):
                gpu.id += f"@{placement.source.name}"
                gpu.label += f" ({placement.source.name})"
            gpus.append(gpu)
    for total in (gpu for gpu in gpus if gpu.totals_only):
        total.label = f"{total.label} (mean)"
        sampled = (gpu for gpu in gpus if not gpu.totals_only and gpu.curves("power_w"))
        beside = (gpu for gpu in sampled if not _continues(total.parts[0], gpu))
        total.repeats = next(beside, total.repeats)
    if len({gpu.host for gpu in gpus}) > 1:
        for gpu in gpus:
            gpu.label = f"{gpu.host} {gpu.label}".strip()
    return gpus


def list_gpus(gpus: Sequence[Gpu]) -> str:
    """Name a few GPUs for a sentence, such as "GPU 0, GPU 1, GPU 2 and 5 more"."""
    labels = [gpu.label for gpu in gpus]
    if len(labels) > MAX_NAMED_GPUS:
        labels[MAX_NAMED_GPUS - 1 :] = [f"{len(labels) - MAX_NAMED_GPUS + 1} more"]
    return listed(labels)


def _label(index: str) -> str:
    """Return a name such as "GPU 0". A UUID is cut to its first group."""
    uuid = re.fullmatch(r"GPU-([0-9a-f]{8})(-[0-9a-f]+){4}", index)
    return f"GPU {uuid[1] if uuid else index}"


def _natural_order(text: str) -> list[str]:
    return [piece.zfill(12) if piece.isdigit() else piece for piece in re.split(r"(\d+)", text)]


def _may_be_same(gpu: Gpu, host: str, index: str, info: GpuInfo) -> bool:
    if gpu.info.uuid and info.uuid:
        return gpu.info.uuid == info.uuid
    return (gpu.host, gpu.index) == (host, index)


def _continues(part: GpuLog, gpu: Gpu) -> bool:
    """Whether a log can be a further part of a GPU's: a clock ties them, and none overlaps it."""
    start, end = part.span
    overlaps = (start < other.span[1] and end > other.span[0] for other in gpu.parts)
    return not (part.placement.loose or gpu.placement.loose or any(overlaps))


def without_overlap(parts: list[GpuLog]) -> list[GpuLog]:
    """Sort one GPU's logs by time, and mark where each repeats an earlier one."""
    kept: list[GpuLog] = []
    for part in sorted(parts, key=lambda part: part.span[0]):
        end = kept[-1].span[1] if kept else -np.inf
        if part.span[1] > end:
            kept.append(replace(part, repeated_until=end if end > part.span[0] else -np.inf))
    return kept


def _repeats(gpu: Gpu, candidate: Gpu) -> bool:
    """Whether two overlapping logs are surely of one device: by UUID, or as copies."""
    if gpu.placement.loose:
        return False
    return bool(gpu.info.uuid and candidate.info.uuid) or any(
        len(readings) == len(other)
        and np.array_equal(readings.keys[:1000], other.keys[:1000])
        and np.array_equal(readings.values[:1000], other.values[:1000])
        for readings in gpu.curves("power_w")
        for other in candidate.curves("power_w")
    )


def default_gpus(gpus: Sequence[Gpu], commands: Sequence[CommandLifetime]) -> list[Gpu]:
    """Return the GPUs that may count if the user chose none.

    That leaves out repeated logs of one GPU, and GPUs that a file says the job did not use.
    """
    stating = {gpu.placement for gpu in gpus if gpu.info.used_by_job}
    kept = set().union(*stated_gpus(gpus, commands))
    single = [gpu for gpu in gpus if gpu in kept and not gpu.repeats]
    return [gpu for gpu in single if gpu.info.used_by_job or gpu.placement not in stating]


def stated_gpus(
    gpus: Sequence[Gpu], commands: Sequence[CommandLifetime]
) -> tuple[list[Gpu], list[Gpu], list[Gpu]]:
    """Sort the GPUs by what the recorded commands say about them, into three lists.

    1. Those that a command used.
    2. Those that it may have used, as in a container that hides its processes.
    3. Those on hosts about which no command says anything.
    """

    def among(gpu: Gpu, ids: Sequence[str], host: str) -> bool:
        return gpu.info.uuid in ids or (gpu.host == host and gpu.index in ids)

    stating = [command for command in commands if command.used_gpus is not None]
    used = [gpu for gpu in gpus if any(among(gpu, c.used_gpus or (), c.host) for c in stating)]
    rest = [gpu for gpu in gpus if gpu not in used]
    possible = [gpu for gpu in rest if any(among(gpu, c.possible_gpus, c.host) for c in stating)]
    hosts = {command.host for command in stating}
    return used, possible, [gpu for gpu in rest if gpu not in possible and gpu.host not in hosts]
