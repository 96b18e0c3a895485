"""Rewrites a gpu.csv with fewer rows, so that each job on it keeps its energy and its peak.

The readings are first summed up in *spans* of a second or more, each with its mean and its peak.
A *stretch* is a series of spans with no hole in it, and no start or end of a job. The spans are
then written as readings again, so that whatever reads a gpu.csv can read the result.
"""

import socket
import sqlite3
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd

from wattline.analysis.clocks.links import zone_suffix
from wattline.recorder.gpu_csv import COLUMNS, HEADER, HOST_PARTS, RARELY_WRITTEN
from wattline.recorder.gpus import HOLE_S, MAX_POWER_OVER_LIMIT

TICK_S = 0.001  # the finest step of a file's stamps
PEAK_NEIGHBOURS = 2  # a span's peak is written unless one this near is higher
# How a span sums up each figure besides power. The other columns are dropped.
FIGURES = {"memory_mib": "max", "utilization_pct": "mean", "temperature_c": "max"}


def thin(path: Path, span_s: int, job_edges: Mapping[int, Sequence[float]]) -> bytes:
    """Returns a gpu.csv with about one row for each `span_s` seconds of each GPU.

    `job_edges` has, by GPU index, the times at which a job began or ended.
    """
    table = pd.read_csv(
        path, names=COLUMNS, dtype=str, on_bad_lines="skip", encoding_errors="ignore"
    )
    stamps = pd.to_datetime(table["time"], format="ISO8601", utc=True, errors="coerce")
    table["time_s"] = (stamps - pd.Timestamp(0, tz="UTC")).dt.total_seconds()
    table["gpu"] = table["gpu"].replace({name: str(index) for index, name in HOST_PARTS.items()})
    numbers = ["gpu", "power_w", "power_limit_w", *FIGURES]
    table[numbers] = table[numbers].apply(pd.to_numeric, errors="coerce")
    # This leaves out the header, and a row that a crash cut short.
    gpus = table.dropna(subset=["time_s", "gpu"]).astype({"gpu": int}).groupby("gpu")
    devices = gpus[["host", *RARELY_WRITTEN]].last()
    spans = {
        gpu: _spans(gpus.get_group(gpu), span_s, job_edges.get(gpu, ())) for gpu in devices.index
    }
    return _as_file(spans, devices)


def segments_of_version_0_2(database: Path) -> Iterator[tuple[int, int, bytes]]:
    """Yields the spans that version 0.2 kept in SQLite as files: start in ms, span and content."""
    with closing(sqlite3.connect(database)) as connection:
        devices = pd.read_sql("SELECT * FROM gpus", connection, "gpu")
        devices["host"] = socket.gethostname()
        for table, span_s, segment_s in (("fine", 1, 3_600), ("thin", 30, 86_400)):
            starts = f"SELECT DISTINCT CAST(start_s / {segment_s} AS INTEGER) * {segment_s}"
            for (start_s,) in connection.execute(f"{starts} FROM {table}").fetchall():
                query = f"SELECT * FROM {table} WHERE start_s >= ? AND start_s < ? ORDER BY start_s"
                rows = pd.read_sql(query, connection, params=(start_s, start_s + segment_s))
                spans = {gpu: rows[rows["gpu"] == gpu] for gpu in devices.index}
                yield round(1000 * rows["start_s"].min()), span_s, _as_file(spans, devices)


def as_csv(table: pd.DataFrame, utc_offset_s: float) -> bytes:
    """Returns rows with no header. `time` is in ms since 1970, and is written in the given zone.

    Columns of gpu.csv that the table lacks stay empty, and others are left out.
    """
    wall = (table["time"].to_numpy() + round(utc_offset_s * 1000)).astype("datetime64[ms]")
    stamps = np.char.add(np.datetime_as_string(wall), zone_suffix(utc_offset_s))
    rows = table.assign(time=stamps).reindex(columns=COLUMNS)
    return rows.to_csv(header=False, index=False, lineterminator="\n").encode()


def _spans(readings: pd.DataFrame, span_s: int, edges_s: Sequence[float]) -> pd.DataFrame:
    """Sums up one GPU's readings by trapezoids, as PowerIntegrator does for its jobs."""
    impossible = readings["power_w"] > MAX_POWER_OVER_LIMIT * readings["power_limit_w"].ffill()
    readings = readings.assign(
        holes=readings["after_gap"].notna().cumsum(), faults=impossible.cumsum()
    )
    now = readings[readings["power_w"].notna() & ~impossible]
    before = now.shift()
    seconds = now["time_s"] - before["time_s"]
    hole = (now["holes"] != before["holes"]) | (
        (now["faults"] != before["faults"]) & (seconds > HOLE_S)
    )
    steps = now[list(FIGURES)].assign(
        start_s=before["time_s"],
        seconds=seconds,
        energy_j=(now["power_w"] + before["power_w"]) / 2 * seconds,
        peak_w=np.maximum(now["power_w"], before["power_w"]),
        stretch=hole.cumsum() + np.searchsorted(sorted(edges_s), now["time_s"] - seconds / 2),
    )[~hole & (seconds > 0)]
    sums = {"start_s": "min", "seconds": "sum", "energy_j": "sum", "peak_w": "max", **FIGURES}
    # Each stretch is divided evenly, so that no sliver of a span is left at its end.
    of_stretch = steps.groupby("stretch")["seconds"]
    length_s, middle_s = of_stretch.transform("sum"), of_stretch.cumsum() - steps["seconds"] / 2
    steps["number"] = middle_s // (length_s / (length_s / span_s).round().clip(lower=1))
    spans = steps.groupby(["stretch", "number"]).agg(sums)
    return spans.assign(mean_w=spans["energy_j"] / spans["seconds"]).reset_index()


def _as_file(spans: Mapping[int, pd.DataFrame], devices: pd.DataFrame) -> bytes:
    """`devices` has each GPU's host, and what only its first row states, such as its name."""
    tables = [_as_readings(each).assign(gpu=gpu) for gpu, each in spans.items() if len(each)]
    if not tables:
        return HEADER
    table = pd.concat(tables).sort_values("time", kind="stable", ignore_index=True)
    table = table.join(devices, on="gpu")
    table.loc[table["gpu"].duplicated(), RARELY_WRITTEN] = None
    table["gpu"] = table["gpu"].astype(object).replace(HOST_PARTS)
    return HEADER + as_csv(table, time.localtime(table["time"].min() / 1000).tm_gmtoff)


def _as_readings(spans: pd.DataFrame) -> pd.DataFrame:
    """Returns readings whose trapezoids have the spans' energy, and which reach their peaks.

    A span's mean stands at its middle, and a peak is a spike beside it. Power is flat towards the
    ends of a stretch, so a job's part of the file has the job's energy alone.
    """
    start_s, seconds, mean_w = spans["start_s"], spans["seconds"], spans["mean_w"]
    end_s, middle_s = start_s + seconds, start_s + seconds / 2
    after_hole = ~((start_s - end_s.shift()).abs() < TICK_S)
    first = after_hole | (spans["stretch"] != spans["stretch"].shift())
    # Two jobs share the reading at their edge, so it must raise the peak of neither.
    edge_w = mean_w.where(after_hole, np.minimum(mean_w, mean_w.shift()))
    # Between spans of unlike length, a straight line from middle to middle would miss energy.
    # Between long ones, it could pass for a hole.
    uneven = ~first & (
        ((seconds - seconds.shift()).abs() > 0.05 * seconds) | (seconds > HOLE_S / 2)
    )
    energy_j = mean_w * seconds
    between_w = (energy_j + energy_j.shift()) / (seconds + seconds.shift())
    peak_w, stretches = spans["peak_w"], spans["peak_w"].groupby(first.cumsum())
    peaks = peak_w > mean_w + 0.001
    for distance in range(1, PEAK_NEIGHBOURS + 1):
        peaks &= ~(stretches.shift(distance) >= peak_w) & ~(stretches.shift(-distance) > peak_w)
    parts = [  # when, how much, and for which spans
        (start_s, edge_w, first),
        (start_s + 2 * TICK_S, mean_w, first),
        (start_s, between_w, uneven),
        (middle_s, mean_w, seconds > 0),
        (middle_s + TICK_S, peak_w, peaks),
        (middle_s + 2 * TICK_S, mean_w, peaks),
        (end_s - 2 * TICK_S, mean_w, first.shift(-1, fill_value=True)),
        (end_s, mean_w, after_hole.shift(-1, fill_value=True)),
    ]
    figures = spans[list(FIGURES)].astype(float).round({"utilization_pct": 0})
    tables = [
        figures.assign(time=(1000 * time_s).round().astype(np.int64), power_w=power_w.round(3))[at]
        for time_s, power_w, at in parts
    ]
    tables[0] = tables[0].assign(after_gap=after_hole[first].map({True: "1"}))
    return pd.concat(tables).drop_duplicates("time")
