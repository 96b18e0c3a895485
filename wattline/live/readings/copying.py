"""Copies a time range of the host's readings into one gpu.csv, each row exactly once."""

import csv
import io
import math
from collections.abc import Collection, Iterator
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from wattline.live.readings.history import RollingRun, Segment
from wattline.recorder.gpu_csv import HEADER
from wattline.store.errors import NotFoundError
from wattline.store.runs import RunStore

COLUMNS = HEADER.decode().strip().split(",")
TIME, GPU, AFTER_GAP = (COLUMNS.index(name) for name in ("time", "gpu", "after_gap"))
# The writer fills these only when they change.
RARELY_WRITTEN = [
    COLUMNS.index(name) for name in ("uuid", "name", "power_limit_w", "memory_total_mib")
]
TAIL_BYTES = 64 * 2**10

Row = list[str]


class ReadingsExcerpt:
    """Reads the rolling run's rows, each call going on from where the last one stopped.

    `copied_s` gives, for each GPU, the time of the last row that was copied earlier.
    """

    def __init__(self, rolling: RollingRun, copied_s: dict[str, float] | None = None) -> None:
        self._rolling = rolling
        self._copied_s = copied_s or {}
        self._seen_s: dict[str, float] = {}
        self._carried: dict[str, dict[int, str]] = {}
        self._segment_s = -math.inf
        self._offset = 0

    def read(
        self, since_s: float, until_s: float = math.inf, gpus: Collection[int] | None = None
    ) -> bytes:
        """Returns rows without a header. A row that follows skipped rows is marked `after_gap`."""
        text = io.StringIO()
        writer = csv.writer(text, lineterminator="\n")
        since_s = max(since_s, min(self._copied_s.values(), default=since_s))
        for time_s, row in self._rows(since_s, until_s):
            gpu = row[GPU]
            carried = self._carried.setdefault(gpu, {})
            carried |= {column: row[column] for column in RARELY_WRITTEN if row[column]}
            copied_s = self._copied_s.get(gpu)
            wanted = gpus is None or int(gpu) in gpus
            if wanted and time_s >= since_s and (copied_s is None or time_s > copied_s):
                if copied_s not in (None, self._seen_s.get(gpu)):
                    row[AFTER_GAP] = "1"
                for column, value in self._carried.pop(gpu).items():
                    row[column] = value
                writer.writerow(row)
                self._copied_s[gpu] = time_s
            self._seen_s[gpu] = time_s
        return text.getvalue().encode()

    def _rows(self, since_s: float, until_s: float) -> Iterator[tuple[float, Row]]:
        segments = self._rolling.segments()
        first_s = max((s.start_s for s in segments if s.start_s < since_s), default=-math.inf)
        for segment in segments:
            if segment.start_s < max(first_s, self._segment_s):
                continue
            for line in self._new_lines(segment):
                if timed := _parse(line):
                    if timed[0] > until_s:
                        return
                    yield timed
                self._offset += len(line)

    def _new_lines(self, segment: Segment) -> Iterator[bytes]:
        if segment.start_s != self._segment_s:
            self._segment_s, self._offset = segment.start_s, 0
        with suppress(FileNotFoundError), segment.path.open("rb") as file:
            file.seek(self._offset)
            for line in file:
                if not line.endswith(b"\n"):
                    return
                yield line


class ReadingsCopier:
    """Appends the host's readings to a file of a stored run, resuming from that file's end."""

    def __init__(self, rolling: RollingRun, runs: RunStore, run_id: str, path: str) -> None:
        self._rolling, self._runs = rolling, runs
        self._run_id, self._path = run_id, path
        self._state: tuple[ReadingsExcerpt, int] | None = None

    def copy(
        self, since_s: float, until_s: float = math.inf, gpus: Collection[int] | None = None
    ) -> None:
        # After a failure the state is gone, so that the next call starts from the file.
        state, self._state = self._state, None
        excerpt, size, prefix = (*state, b"") if state else self._resume()
        if rows := excerpt.read(since_s, until_s, gpus):
            size = self._runs.append(self._run_id, self._path, size, prefix + rows, durable=False)
        if rows or not prefix:
            self._state = excerpt, size

    def _resume(self) -> tuple[ReadingsExcerpt, int, bytes]:
        """Returns a reader, the file's size, and the header or line break that it still needs."""
        run = self._runs.get(self._run_id)
        try:
            size, tail = _tail(self._runs.path(run.id, run.file(self._path)))
        except NotFoundError:
            size, tail = 0, b""
        *lines, unended = tail.split(b"\n")
        copied_s = {row[GPU]: time_s for time_s, row in filter(None, map(_parse, lines))}
        prefix = b"\n" if unended else b"" if size else HEADER
        return ReadingsExcerpt(self._rolling, copied_s), size, prefix


def _tail(path: Path) -> tuple[int, bytes]:
    with path.open("rb") as file:
        size = file.seek(0, io.SEEK_END)
        file.seek(max(size - TAIL_BYTES, 0))
        return size, file.read(TAIL_BYTES)


def _parse(line: bytes) -> tuple[float, Row] | None:
    """Returns a row and its time, or None for the header or a line cut short by a crash."""
    with suppress(ValueError, csv.Error):
        row = next(csv.reader([line.decode()]))
        if len(row) == len(COLUMNS):
            return datetime.fromisoformat(row[TIME]).timestamp(), row
    return None
