"""Turns dcgm-exporter's series into the rows of a gpu.csv."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from wattline.columns.column import Ints
from wattline.live.prometheus.api import PrometheusSeries

# Each metric's column, and the factor to that column's unit. Version 4.9 renamed them all.
METRICS = {
    "DCGM_FI_DEV_POWER_USAGE": ("power_w", 1),
    "DCGM_FI_DEV_FB_USED": ("memory_mib", 1),
    "DCGM_FI_DEV_GPU_UTIL": ("utilization_pct", 1),
    "DCGM_FI_DEV_GPU_TEMP": ("temperature_c", 1),
    "DCGM_FI_DEV_BOARD_POWER_WATTS": ("power_w", 1),
    "DCGM_FI_DEV_FB_USED_BYTES": ("memory_mib", 2**-20),
    "DCGM_FI_DEV_GPU_UTIL_RATIO": ("utilization_pct", 100),
    "DCGM_FI_DEV_GPU_TEMP_CELSIUS": ("temperature_c", 1),
}
POWER_METRICS = [name for name, (column, _) in METRICS.items() if column == "power_w"]
LOOKBACK_MS = 300_000  # Prometheus itself takes a series to have ended after this long
SAME_READING_SCRAPES = 0.6  # samples closer than this many scrape intervals are one reading
MISSED_SCRAPES = 1.75  # samples further apart than this have a missed scrape between them


@dataclass(frozen=True, order=True)
class ExportedGpu:
    host: str
    index: str
    uuid: str
    name: str


def gpu_of(labels: Mapping[str, str]) -> ExportedGpu | None:
    if not (uuid := labels.get("UUID")):
        return None
    address = labels.get("instance", "")
    host = labels.get("Hostname") or labels.get("hostname") or address.rpartition(":")[0] or address
    return ExportedGpu(host, labels.get("gpu", uuid), uuid, labels.get("modelName", ""))


def distinct(gpus: Iterable[ExportedGpu]) -> list[ExportedGpu]:
    """Returns one GPU for each UUID, in order of host and index."""
    by_uuid = {gpu.uuid: gpu for gpu in sorted(gpus)}
    return sorted(by_uuid.values(), key=lambda gpu: (gpu.host, gpu.index.zfill(4)))


def tables(pieces: Iterable[PrometheusSeries]) -> Iterator[pd.DataFrame]:
    """Yields each GPU's readings, for `as_csv`. A series may come in several pieces."""
    by_uuid: dict[str, list[PrometheusSeries]] = defaultdict(list)
    gpus = set()
    for piece in pieces:
        if (gpu := gpu_of(piece.labels)) and piece.labels.get("__name__") in METRICS:
            gpus.add(gpu)
            by_uuid[gpu.uuid].append(piece)
    taken = set()
    for gpu in distinct(gpus):
        sliced = any("GPU_I_ID" in piece.labels for piece in by_uuid[gpu.uuid])
        table = _readings(by_uuid.pop(gpu.uuid))
        if table.empty:
            continue
        # A replacement card in the same slot gets a name of its own.
        index = f"{gpu.index} ({gpu.uuid})" if (gpu.host, gpu.index) in taken else gpu.index
        taken.add((gpu.host, gpu.index))
        table["time"] = table.index
        table["host"], table["gpu"] = _one_line(gpu.host), _one_line(index)
        table["uuid"] = pd.Series({table.index[0]: _one_line(gpu.uuid)})
        table["name"] = pd.Series({table.index[0]: _one_line(gpu.name) + " (MIG)" * sliced})
        yield table


def _readings(pieces: list[PrometheusSeries]) -> pd.DataFrame:
    columns = {}
    for column in dict(METRICS.values()):
        of_metric = [piece for piece in pieces if METRICS[piece.labels["__name__"]][0] == column]
        # Each MIG slice has its own memory, but repeats the rest from the whole GPU.
        slices: dict[str, list[PrometheusSeries]] = defaultdict(list)
        for piece in of_metric:
            slices[piece.labels.get("GPU_I_ID", "") if column == "memory_mib" else ""].append(piece)
        merged = {key: _merged(group) for key, group in slices.items()}
        whole = merged.pop("", pd.Series(np.empty(0), np.empty(0, np.int64)))
        if merged:
            parts = pd.DataFrame(merged)
            whole = whole.combine_first(parts.sum(axis=1).where(parts.min(axis=1) >= 0))
        columns[column] = whole[whole >= 0]
    table = pd.DataFrame(columns).sort_index()
    times_ms = (columns["power_w"] if len(columns["power_w"]) else table).index.to_numpy()
    table["after_gap"] = np.where(table.index.isin(times_ms[_after_gaps(times_ms)]), "1", "")
    return table


def _merged(pieces: list[PrometheusSeries]) -> "pd.Series[float]":
    """Returns each reading once, even if several jobs or scrapers report it. NaN becomes -1."""
    by_labels = defaultdict(list)
    for piece in pieces:
        factor = METRICS[piece.labels["__name__"]][1]
        values = np.where(np.isfinite(piece.values), (piece.values * factor).round(6), -1.0)
        by_labels[frozenset(piece.labels.items())].append(pd.Series(values, piece.times_ms))
    everything = [pd.concat(parts) for parts in by_labels.values()]
    everything = sorted((each[~each.index.duplicated()] for each in everything), key=len)
    kept = everything.pop().sort_index()
    near_ms = SAME_READING_SCRAPES * float(np.median(np.diff(kept.index))) if len(kept) > 1 else 0
    for other in reversed(everything):
        nearest = kept.index.get_indexer(other.index, method="nearest", tolerance=int(near_ms))
        kept = pd.concat([kept, other[nearest < 0]]).sort_index()
    return kept


def _after_gaps(times_ms: Ints) -> NDArray[np.bool_]:
    """Marks the samples that follow a failed scrape, or a scrape that did not see the job."""
    gaps_ms = pd.Series(times_ms).diff()
    usual_ms = gaps_ms.rolling(11, center=True, min_periods=1).quantile(0.5, interpolation="lower")
    return (
        (gaps_ms > MISSED_SCRAPES * usual_ms) | (gaps_ms > MISSED_SCRAPES * LOOKBACK_MS)
    ).to_numpy()


def _one_line(text: str) -> str:
    return " ".join(text.split())
