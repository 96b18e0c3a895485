"""Keeps the host's readings for months, thinned with age, so that an old job can become a run.

A row holds the mean and the peak of a time range. No row spans a hole or a change of jobs, so
each job's energy and peak stay exact.
"""

import math
from collections.abc import Collection, Iterator
from pathlib import Path

from wattline.live.jobs.database import Database
from wattline.live.prometheus.log_range import local_offset_s
from wattline.recorder.intervals import GpuInterval

FINE_S = 2 * 86_400  # for this long there is a row a second
THIN_ROW_S = 30
KEEP_S = 90 * 86_400
MAX_BYTES = 512 * 2**20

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
        from wattline.live.jobs.history_csv import as_csv  # it loads pandas, which is slow

        where = (
            "WHERE gpu = ?1 AND start_s BETWEEN ?2 - 1 AND ?3"
            " AND start_s + seconds / 2 BETWEEN ?2 AND ?3"
        )
        query = f"SELECT * FROM thin {where} UNION ALL SELECT * FROM fine {where} ORDER BY start_s"
        for gpu in gpus:
            with self._database.transaction() as connection:
                cursor = connection.execute(query, (gpu, start_s, end_s))
                names, rows = [name for name, *_ in cursor.description], cursor.fetchall()
                device = connection.execute("SELECT * FROM gpus WHERE gpu = ?", [gpu]).fetchone()
            if rows:
                kept = dict(zip(names, zip(*rows, strict=True), strict=True))
                described = dict(zip(_DEVICE, device[1:], strict=True))
                yield as_csv(kept, host, gpu, described, local_offset_s(start_s))
