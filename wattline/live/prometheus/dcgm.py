"""Turns dcgm-exporter's series into the rows of a gpu.csv."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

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


class PrometheusSeries(NamedTuple):
    labels: dict[str, str]
    values: "pd.Series[float]"  # by time, in ms since 1970


class ExportedGpu(NamedTuple):
    host: str
    number: str  # on its host
    uuid: str
    name: str


def gpus_in(pieces: Iterable[PrometheusSeries]) -> list[ExportedGpu]:
    """Returns one GPU for each UUID, in order of host and number."""
    gpus = set()
    for labels in (piece.labels for piece in pieces if piece.labels.get("UUID")):
        uuid, address = labels["UUID"], labels.get("instance", "")
        host = labels.get("Hostname") or labels.get("hostname") or address.rsplit(":", 1)[0]
        gpus.add(ExportedGpu(host, labels.get("gpu", uuid), uuid, labels.get("modelName", "")))
    by_uuid = {gpu.uuid: gpu for gpu in sorted(gpus)}
    return sorted(by_uuid.values(), key=lambda gpu: (gpu.host, gpu.number.zfill(4)))


def tables(pieces: Iterable[PrometheusSeries]) -> Iterator[pd.DataFrame]:
    """Yields each GPU's readings, for `as_csv`. A series may come in several pieces."""
    by_uuid: dict[str, list[PrometheusSeries]] = defaultdict(list)
    for piece in pieces:
        if piece.labels.get("__name__") in METRICS:
            by_uuid[piece.labels.get("UUID", "")].append(piece)
    taken = set()
    for gpu in gpus_in(piece for own in by_uuid.values() for piece in own):
        sliced = any("GPU_I_ID" in piece.labels for piece in by_uuid[gpu.uuid])
        if (table := _readings(by_uuid.pop(gpu.uuid))).empty:
            continue
        host, number, uuid, name = (" ".join(text.split()) for text in gpu)  # each on one line
        # A replacement card in the same slot gets a name of its own.
        number += f" ({uuid})" if (host, number) in taken else ""
        taken.add((host, number))
        table.loc[table.index[0], ["uuid", "name"]] = uuid, name + " (MIG)" * sliced
        yield table.assign(time=table.index, host=host, gpu=number)


def _readings(pieces: list[PrometheusSeries]) -> pd.DataFrame:
    columns = {}
    for column in dict(METRICS.values()):
        # Each MIG slice has its own memory, but repeats the rest from the whole GPU.
        slices: dict[str, list[PrometheusSeries]] = defaultdict(list)
        for piece in (it for it in pieces if METRICS[it.labels["__name__"]][0] == column):
            slices[piece.labels.get("GPU_I_ID", "") if column == "memory_mib" else ""].append(piece)
        merged = {key: _merged(group) for key, group in slices.items()}
        whole = merged.pop("", pd.Series(np.empty(0), np.empty(0, np.int64)))
        if merged:
            parts = pd.DataFrame(merged)
            whole = whole.combine_first(parts.sum(axis=1).where(parts.min(axis=1) >= 0))
        columns[column] = whole[whole >= 0]
    table = pd.DataFrame(columns).sort_index()
    times_ms = (columns["power_w"] if len(columns["power_w"]) else table).index.to_series()
    # A gap is a failed scrape, or a scrape that did not see the job.
    gaps_ms = times_ms.diff()
    usual_ms = gaps_ms.rolling(11, center=True, min_periods=1).quantile(0.5, interpolation="lower")
    table["after_gap"] = (gaps_ms > MISSED_SCRAPES * usual_ms.clip(upper=LOOKBACK_MS)).map(
        {True: "1"}
    )
    return table


def _merged(pieces: list[PrometheusSeries]) -> "pd.Series[float]":
    """Returns each reading once, even if several jobs or scrapers report it. NaN becomes -1."""
    by_labels = defaultdict(list)
    for labels, values in pieces:
        values = (values * METRICS[labels["__name__"]][1]).round(6)
        by_labels[frozenset(labels.items())].append(values.where(np.isfinite(values), -1.0))
    everything = [pd.concat(parts) for parts in by_labels.values()]
    everything = sorted((each[~each.index.duplicated()] for each in everything), key=len)
    kept = everything.pop().sort_index()
    near_ms = SAME_READING_SCRAPES * float(np.median(np.diff(kept.index))) if len(kept) > 1 else 0
    for other in reversed(everything):
        nearest = kept.index.get_indexer(other.index, method="nearest", tolerance=int(near_ms))
        kept = pd.concat([kept, other[nearest < 0]]).sort_index()
    return kept
