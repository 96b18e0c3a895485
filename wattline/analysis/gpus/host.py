"""The CPUs and the RAM beside the GPUs. Each is held as a `Gpu`, so the same meter serves."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from wattline.analysis.clocks.alignment import Placement, scale_onto
from wattline.analysis.files.source import Source
from wattline.analysis.gpus.devices import Gpu, GpuLog, without_overlap
from wattline.analysis.gpus.meter import MIN_COVERAGE, EnergyMeter, agrees
from wattline.analysis.units import listed
from wattline.columns.arrays import Span, enclosing, rise_between
from wattline.data_loaders.tables import HOST_PARTS, GpuInfo

HostEnergy = dict[str, float]  # joules by "cpu" and "ram". One that was not read is absent.
SPARE_S = 30.0  # a logger starts a little before the job, and stops a little after it


class Host:
    """The CPU and RAM readings of a run's files, each device once, on the run's timeline.

    `tied` are the files that share the job's clock. Any other file that is a command's total, or is
    no longer than the job, is spread over the job's `span`, so that all of it counts. A longer one
    counts only once it has been aligned. `away` gives the times in which the job was not on a host,
    which do not count.
    """

    def __init__(
        self,
        sources: Sequence[Source],
        tied: Sequence[Placement],
        gpus: Sequence[Gpu],
        span: Span,
        away: Callable[[str], list[Span]],
        duration_s: float | None,
    ) -> None:
        self.devices: list[Gpu] = []
        self.unaligned: list[str] = []  # the names of the longer files
        self._span, self._duration_s = span, duration_s or 0.0
        # For each GPUs' total, whether another tracker on its host counted the same.
        self._repeated = {(it.placement.source, it.index): it.repeats_a_total for it in gpus}
        placed = {placement.source: placement for placement in tied}
        # Of two files about one host, the first is read: a measurement before an estimate.
        for source in sorted(sources, key=_preference):
            parts = {key: it for key, it in source.parsed.host_parts.items() if "power_w" in it}
            placement = placed.get(source)
            if parts and (not placement or source.parsed.info.host.is_total):
                start_s, end_s = enclosing(it["power_w"].span_s for it in parts.values())
                fits = MIN_COVERAGE * (end_s - start_s) <= (duration_s or np.inf) + SPARE_S
                if not (fits or source.parsed.info.host.is_total):
                    self.unaligned.append(source.name)
                    continue
                placement = Placement(source, "stretch", scale_onto(start_s, end_s, span))
            for (host, index), readings in parts.items():
                assert placement
                label = f"{host} {HOST_PARTS[index[:3]]}{index[3:]}".strip().removesuffix(" total")
                log = GpuLog(placement, readings)
                absences = [] if placement.loose else away(host)
                if log.power and absences != [span] and not self._repeated.get((source, index[4:])):
                    self._add(Gpu(label, label, host, index, GpuInfo(), [log], None, absences))
        self.meters = {part: meter for part in HOST_PARTS if (meter := EnergyMeter(self.of(part)))}
        # Only if all readings are on the job's clock is a phase's energy known.
        self.is_tied = not any(device.placement.loose for device in self.devices)
        # The parts whose energy their own source only estimated.
        names = [it.index[:3] for it in self.devices if it.placement.parsed.info.host.estimate]
        self.estimated = tuple(dict.fromkeys(names))

    def __bool__(self) -> bool:
        return bool(self.devices)

    def of(self, part: str) -> list[Gpu]:
        return [device for device in self.devices if device.index.startswith(part)]

    @property
    def basis(self) -> str:
        """A few sentences on where the figures come from, and what they cover."""
        names = list({it.placement.source.name: 0 for it in self.devices})
        files = listed(names) if len(names) < 4 else f"{len(names)} files"
        texts = [f"The whole host's, with all else that ran on it, from {files}."]
        texts += [] if self.is_tied else ["It is a total, which no clock ties to the job's phases."]
        texts += {it.placement.parsed.info.host.estimate: 0 for it in self.devices}
        return " ".join(filter(None, texts))

    def energy_j(self, *edges: Any) -> HostEnergy:
        """Return the energy of the range from a start to an end, or of arrays of such ranges."""
        return {
            part: float(rise_between(meter.energy_j, edges).sum())
            for part, meter in self.meters.items()
            if rise_between(meter.covered_s, edges).any()
        }

    @property
    def short_logs(self) -> dict[str, float]:
        """The files whose readings miss much of the job, each with the seconds that they cover."""
        short = {}
        for device in self.devices:
            read_s = np.diff(self.meters[device.index[:3]].covered_s(np.array(self._span)))[0]
            if device.placement.loose:
                read_s = np.ptp(device.curves("power_w")[0].keys)
            if read_s < MIN_COVERAGE * self._duration_s - min(2 * device.interval_s + 1, SPARE_S):
                short[device.placement.source.name] = float(read_s)
        return short

    def _add(self, new: Gpu) -> None:
        """Add a device, unless it is one that is already read. Then its log may fill the gaps."""
        same = [old for old in self.of(new.index[:3]) if self._is_same(new, old)]
        if not same:
            self.devices.append(new)
        for old in same:
            if new.host and (old.id, _format(old)) == (new.id, _format(new)):
                old.parts = without_overlap([*old.parts, *new.parts])

    def _is_same(self, new: Gpu, old: Gpu) -> bool:
        """Whether two logs of a CPU, or of RAM, would count one host's energy twice."""
        if old.placement is new.placement and not new.totals_only:
            return False  # another socket or another host
        if new.span[0] >= old.span[1] or new.span[1] <= old.span[0]:  # it may continue the other
            return bool(new.host) and (old.id, _format(old)) == (new.id, _format(new))
        if (new.host and old.host) or _format(new) != _format(old):
            return new.host == old.host or not (new.host and old.host)
        # One tool ran twice at once: on two hosts, or in two ranks. An estimate is alike on like
        # hosts, so where GPUs' totals stand beside it, they have decided.
        return (new.placement.source, new.index[4:]) not in self._repeated and agrees(new, old)


def _preference(source: Source) -> tuple[bool, bool]:
    return bool(source.parsed.info.host.estimate), source.parsed.info.host.is_total


def _format(device: Gpu) -> str:
    return device.placement.parsed.info.format
