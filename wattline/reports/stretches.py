"""Adds up time and energy over runs that may have held one GPU, or one host, at the same time."""

import zlib
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from wattline.analysis.gpus.devices import Gpu
from wattline.analysis.gpus.meter import EnergyMeter
from wattline.analysis.timeline import Timeline
from wattline.columns.arrays import Span

MARK_ROWS = 1000  # logs that agree in so many readings and their times are copies of one
# Where two logs of one device overlap in part, a stretch's power is taken to be even. Runs
# often share a host so, and seldom a GPU.
HOST_PIECES = 32


class Stretch(NamedTuple):
    """A stretch in which a run held one GPU, or read one CPU or its host's RAM."""

    part: str  # "gpu", "cpu" or "ram"
    model: str
    device: str  # equal in all runs that read the same one; empty if no other run can have
    log: str  # a mark of its readings, which is the same in every copy of their file
    start_s: float  # on the log's own clock
    end_s: float
    start_j: float  # the log's running total of energy
    end_j: float


def stretches_of(timeline: Timeline) -> Iterator[Stretch]:
    """Yield a run's stretches. In dated logs a GPU is known by its UUID, and a host by its name."""
    for gpu in (gpu for gpu in timeline.gpus if gpu.placement.parsed.timed):
        uuid = gpu.info.uuid if _is_dated(gpu) else None
        span = timeline.group_of(gpu.placement).span
        yield from _cut("gpu", gpu, uuid or _log_mark(gpu), span, 1)
    hosts = {gpu.host for gpu in timeline.gpus}
    for device in timeline.host.devices:
        host = device.host or (min(hosts) if len(hosts) == 1 else "")
        is_dated = _is_dated(device) and not device.placement.parsed.info.host.is_total
        if host and is_dated:
            name = f"{host} {device.index.removesuffix(' total')}"
        else:
            may_be_shared = is_dated or device.placement.source.name in timeline.adjustments.shared
            name = _log_mark(device) if may_be_shared else ""
        pieces = _cut(device.index[:3], device, name, timeline.span, HOST_PIECES)
        yield from (it for it in pieces if it.end_j > it.start_j)  # another run may fill a hole


def _is_dated(device: Gpu) -> bool:
    return device.placement.parsed.info.clock in ("utc", "local")


def _log_mark(device: Gpu) -> str:
    first = next(iter(device.parts[0].readings.values()))
    head = first.times_s[:MARK_ROWS].tobytes() + first.track.values[:MARK_ROWS].tobytes()
    return f"{device.host}:{device.index}:{zlib.crc32(head)}"


def _cut(part: str, device: Gpu, name: str, span: Span, pieces: int) -> Iterator[Stretch]:
    names = part, device.info.name or "", name, _log_mark(device)
    for start, end in device.held(*span):
        edges = np.linspace(start, end, pieces + 1)
        times_s = device.placement.scale.back(edges).tolist()
        totals_j = EnergyMeter([device], whole_log=True).energy_j(edges).tolist()
        for at in range(pieces):
            yield Stretch._make([*names, *times_s[at : at + 2], *totals_j[at : at + 2]])


def counted_once(stretches: Iterable[Stretch]) -> pd.DataFrame:
    """Return each stretch with the `seconds` and `energy_j` that no earlier one of it has."""
    table = pd.DataFrame(stretches, columns=list(Stretch._fields)).sort_values("start_s")
    table = table.astype(Stretch.__annotations__)  # which an empty table could not infer
    device = table["device"].where(table["device"] != "", table.index.astype(str))
    reached = table.groupby(device)[["end_s", "end_j"]].cummax().groupby(device).shift()
    seconds = (table["end_s"] - np.fmax(table["start_s"], reached["end_s"])).clip(lower=0)
    exact_j = (table["end_j"] - np.fmax(table["start_j"], reached["end_j"])).clip(lower=0)
    # Two logs of one device have different running totals, so their overlap is split by time.
    power_w = (table["end_j"] - table["start_j"]) / (table["end_s"] - table["start_s"])
    one_log = table.groupby(device)["log"].transform("nunique") == 1
    return table.assign(seconds=seconds, energy_j=exact_j.where(one_log, power_w * seconds))
