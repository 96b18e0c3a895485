"""Keeps the host's readings for months, thinned with age, so that an old job can become a run.

A row holds the mean and the peak of a time range. No row spans a hole or a change of jobs, so
each job's energy and peak stay exact.
"""

import math
from collections.abc import Collection, Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from wattline.live.dcgm import iso_stamps
from wattline.live.excerpt import COLUMNS
from wattline.live.jobs.database import Database
from wattline.live.jobs.intervals import GpuInterval
from wattline.live.log_range import local_offset_s

FINE_S = 2 * 86_400  # for this long there is a row a second
THIN_ROW_S = 30
KEEP_S = 90 * 86_400
MAX_BYTES = 512 * 2**20
PEAK_WIDTH_S = 0.001
PEAK_NEIGHBOURS = 2  # a row's peak is written unless one this near is higher

_FIGURES = ("memory_mib", "utilization_pct", "temperature_c")
_DEVICE = ("uuid", "name", "power_limit_w", "memory_total_mib")
_ROWS = f"""(
    start_s REAL, gpu INTEGER, seconds REAL, stretch INTEGER, mean_w REAL, peak_w REAL,
    {", ".join(_FIGURES)}, PRIMARY KEY (start_s, gpu)) WITHOUT ROWID"""
_SCHEMA = f"""
CREATE TABLE IF NOT EXISTS fine {_ROWS};
CREATE TABLE IF NOT EXISTS thin {_ROWS};
CREATE TABLE IF NOT EXISTS gpus (gpu INTEGER PRIMARY KEY, {", ".join(_DEVICE)});
"""
_THIN = f"""
INSERT OR REPLACE INTO thin SELECT min(start_s), gpu, sum(seconds), stretch,
    sum(mean_w * seconds) / sum(seconds), max(peak_w),
    max(memory_mib), round(avg(utilization_pct)), max(temperature_c)
FROM fine WHERE start_s < ? GROUP BY gpu, stretch, CAST(start_s / {THIN_ROW_S} AS INTEGER)
"""


class ReadingHistory:
    """Any process may read it. Only the one that samples adds to it."""

    def __init__(self, folder: Path) -> None:
        self._database = Database(folder / "readings.sqlite", _SCHEMA)
        self._pending: list[tuple[object, ...]] = []
        self._latest: dict[int, tuple[GpuInterval, Collection[str], int]] = {}

    def add(self, interval: GpuInterval, job_ids: Collection[str]) -> None:
        if interval.energy_j is None:
            return
        gpu, stretch = interval.gpu.index, round(interval.start_s * 1000)
        if (latest := self._latest.get(gpu)) and latest[0].end_s == interval.start_s:
            stretch = latest[2] if latest[1] == job_ids else stretch
        self._latest[gpu] = interval, job_ids, stretch
        power = interval.energy_j / interval.seconds, interval.peak_w
        figures = [getattr(interval.last, name) for name in _FIGURES]
        self._pending.append((interval.start_s, gpu, interval.seconds, stretch, *power, *figures))

    def flush(self) -> None:
        """Writes what was added. If that fails, the rows are dropped and leave a hole."""
        rows, self._pending = self._pending, []
        lasts = [interval.last for interval, _, _ in self._latest.values()]
        with self._database.transaction(write=True) as connection:
            connection.executemany("INSERT OR IGNORE INTO fine VALUES (?,?,?,?,?,?,?,?,?)", rows)
            connection.executemany(
                "INSERT OR REPLACE INTO gpus VALUES (?, ?, ?, ?, ?)",
                [
                    (r.gpu.index, r.gpu.uuid, r.gpu.name, r.power_limit_w, r.memory_total_mib)
                    for r in lasts
                ],
            )

    def thin(self, now_s: float) -> None:
        """Merges old rows, and drops the oldest to stay within the stated time and size."""
        before_s = (now_s - FINE_S) // THIN_ROW_S * THIN_ROW_S
        with self._database.transaction(write=True) as connection:
            connection.execute(_THIN, [before_s])
            connection.execute("DELETE FROM fine WHERE start_s < ?", [before_s])
            connection.execute("DELETE FROM thin WHERE start_s < ?", [now_s - KEEP_S])
            used = (
                "SELECT (page_count - freelist_count) * page_size"
                " FROM pragma_page_count, pragma_freelist_count, pragma_page_size"
            )
            for table in ("thin", "fine"):
                oldest = f"SELECT start_s FROM {table} ORDER BY start_s LIMIT 500"
                # The rest is room for the rows that come until the next call.
                while connection.execute(used).fetchone()[0] > 0.95 * MAX_BYTES:
                    delete = f"DELETE FROM {table} WHERE start_s IN ({oldest})"
                    if not connection.execute(delete).rowcount:
                        break

    def oldest_s(self) -> float:
        """Returns when the kept readings begin, or infinity if there are none."""
        query = "SELECT coalesce((SELECT min(start_s) FROM thin), (SELECT min(start_s) FROM fine))"
        with self._database.transaction() as connection:
            return float(connection.execute(query).fetchone()[0] or math.inf)

    def csv_rows(
        self, host: str, gpus: Collection[int], start_s: float, end_s: float
    ) -> Iterator[bytes]:
        """Yields each GPU's rows of a gpu.csv, for the ranges whose middle is in this one."""
        where = (
            "WHERE gpu = ?1 AND start_s BETWEEN ?2 - 1 AND ?3"
            " AND start_s + seconds / 2 BETWEEN ?2 AND ?3"
        )
        query = f"SELECT * FROM thin {where} UNION ALL SELECT * FROM fine {where} ORDER BY start_s"
        for gpu in gpus:
            with self._database.transaction() as connection:
                kept = pd.read_sql_query(query, connection, params=(gpu, start_s, end_s))
                device = connection.execute("SELECT * FROM gpus WHERE gpu = ?", [gpu]).fetchone()
            if len(kept):
                table = _as_samples(kept).assign(host=host, gpu=gpu)
                table["time"] = iso_stamps(table["time"].to_numpy(), local_offset_s(start_s))
                for name, value in zip(_DEVICE, device[1:], strict=True):
                    table[name] = pd.Series({0: value})
                table = table.reindex(columns=COLUMNS)
                yield table.to_csv(header=False, index=False, lineterminator="\n").encode()


def _as_samples(kept: pd.DataFrame) -> pd.DataFrame:
    """Returns samples whose trapezoids have the rows' energy, and which reach their peaks."""
    start_s, seconds, mean_w = kept["start_s"], kept["seconds"], kept["mean_w"]
    end_s, middle_s = start_s + seconds, start_s + seconds / 2
    first = ~((start_s - end_s.shift()).abs() < PEAK_WIDTH_S)
    last = first.shift(-1, fill_value=True)
    # Between rows of unlike length, a straight line from middle to middle would miss energy.
    uneven = ~first & ((seconds - seconds.shift()).abs() > 0.05 * seconds)
    energy_j = mean_w * seconds
    between_w = (energy_j + energy_j.shift()) / (seconds + seconds.shift())
    peak_w = kept["peak_w"]
    before_w = peak_w.shift().rolling(PEAK_NEIGHBOURS, min_periods=1).max().fillna(0)
    after_w = peak_w[::-1].rolling(PEAK_NEIGHBOURS + 1, min_periods=1).max()[::-1]
    peaks = (peak_w > before_w) & (peak_w >= after_w) & (peak_w > mean_w + 0.001)
    figures = kept[list(_FIGURES)]
    parts = [
        figures.assign(time=start_s, power_w=mean_w, after_gap="1")[first],
        figures.assign(time=start_s, power_w=between_w)[uneven],
        figures.assign(time=middle_s, power_w=mean_w),
        figures.assign(time=middle_s + PEAK_WIDTH_S, power_w=peak_w)[peaks],
        figures.assign(time=middle_s + 2 * PEAK_WIDTH_S, power_w=mean_w)[peaks],
        figures.assign(time=end_s, power_w=mean_w)[last],
    ]
    table = pd.concat(parts).sort_values("time", kind="stable", ignore_index=True)
    times_ms = (table["time"] * 1000).round().astype(np.int64)
    return table.assign(time=times_ms, power_w=table["power_w"].round(3))
