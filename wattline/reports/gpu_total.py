"""GPU time and energy over many runs, which may have held one GPU at the same time."""

import zlib
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from wattline.analysis.gpus.meter import EnergyMeter
from wattline.analysis.timeline import Timeline

MARK_ROWS = 1000  # logs that agree in so many readings and their times are copies of one


class GpuStretch(NamedTuple):
    """A stretch in which a run held one GPU."""

    model: str
    device: str  # its UUID if its log has dates, or else `log`
    log: str  # a mark of its readings, which is the same in every copy of their file
    start_s: float  # on the log's own clock
    end_s: float
    start_j: float  # the log's running total of energy
    end_j: float


def gpu_stretches(timeline: Timeline) -> Iterator[GpuStretch]:
    for gpu in (gpu for gpu in timeline.gpus if gpu.placement.parsed.timed):
        first = next(iter(gpu.parts[0].readings.values()))
        head = first.times_s[:MARK_ROWS].tobytes() + first.track.values[:MARK_ROWS].tobytes()
        log = f"{gpu.host}:{gpu.index}:{zlib.crc32(head)}"
        dated = gpu.placement.parsed.info.clock in ("utc", "local")
        names = gpu.info.name or "", (gpu.info.uuid if dated else None) or log, log
        start, end = timeline.group_of(gpu.placement).span
        edges = np.array([start, *np.ravel(gpu.absences), end])
        times_s = gpu.placement.scale.back(edges).reshape(-1, 2)
        totals_j = EnergyMeter([gpu], whole_log=True).energy_j(edges).reshape(-1, 2)
        for row in np.hstack([times_s, totals_j]).tolist():
            yield GpuStretch(*names, *row)


def gpu_totals(stretches: Iterable[GpuStretch]) -> pd.DataFrame:
    """Return `seconds` and `energy_j` by GPU model, with time that runs shared counted once."""
    table = pd.DataFrame(stretches, columns=list(GpuStretch._fields)).sort_values("start_s")
    table = table.astype(GpuStretch.__annotations__)  # which an empty table could not infer
    device = table["device"]
    reached = table.groupby(device)[["end_s", "end_j"]].cummax().groupby(device).shift()
    seconds = (table["end_s"] - np.fmax(table["start_s"], reached["end_s"])).clip(lower=0)
    exact_j = (table["end_j"] - np.fmax(table["start_j"], reached["end_j"])).clip(lower=0)
    # Two logs of one GPU have different running totals, so their overlap is split by time.
    power_w = (table["end_j"] - table["start_j"]) / (table["end_s"] - table["start_s"])
    one_log = table.groupby(device)["log"].transform("nunique") == 1
    used = {"seconds": seconds, "energy_j": exact_j.where(one_log, power_w * seconds)}
    return pd.DataFrame(used).groupby(table["model"]).sum()
