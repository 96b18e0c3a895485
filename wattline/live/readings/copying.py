"""Copies a time range of the host's history into one gpu.csv, each row exactly once.

Every run that has the host's readings gets them this way: a recording, a job's run, and a
watched log's.
"""

import csv
import io
import math
from collections.abc import Collection, Iterator
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from wattline.live.readings.history import ReadingHistory
from wattline.recorder.gpu_csv import COLUMNS, HEADER, HOST_PARTS, RARE_COLUMNS
from wattline.store.errors import NotFoundError
from wattline.store.runs.run_store import RunStore

TIME, GPU, AFTER_GAP = map(COLUMNS.index, ("time", "gpu", "after_gap"))
TAIL_BYTES = 64 * 2**10

Row = list[str]


class ReadingsCopier:
    """Appends the host's readings to a file of a stored run, resuming from that file's end."""

    def __init__(self, history: ReadingHistory, runs: RunStore, run_id: str, path: str) -> None:
        self._history, self._runs, self._run_id, self._path = history, runs, run_id, path
        self._size = 0  # of the file, or 0 while its end has to be looked at

    def copy(
        self, since_s: float, until_s: float = math.inf, gpus: Collection[int] | None = None
    ) -> None:
        """Appends the readings of this time range and these GPUs that the file still lacks."""
        size, prefix = (self._size, b"") if self._size else self._resume()
        self._size = 0  # after a failure, the next call starts from the file
        if rows := self._read(since_s, until_s, gpus):
            size = self._runs.append(self._run_id, self._path, size, prefix + rows, durable=False)
        if rows or not prefix:
            self._size = size

    def _resume(self) -> tuple[int, bytes]:
        """Returns the file's size, and the header or line break that it still needs."""
        run, size, tail = self._runs.get(self._run_id), 0, b""
        with suppress(NotFoundError):
            size = (path := self._runs.path(run.id, run.file(self._path))).stat().st_size
            with path.open("rb") as file:
                file.seek(max(size - TAIL_BYTES, 0))
                tail = file.read(min(size, TAIL_BYTES))
        *lines, unended = tail.split(b"\n")
        # By GPU: when its last row that was copied is, and its last that was read.
        self._copied_s = {row[GPU]: time_s for time_s, row in filter(None, map(_parse, lines))}
        self._seen_s: dict[str, float] = {}
        self._carried: dict[str, dict[int, str]] = {}  # what skipped rows said of each GPU
        self._segment_ms, self._segment, self._offset = 0, Path(), 0  # how far it has read
        return size, b"\n" if unended else b"" if size else HEADER

    def _read(self, since_s: float, until_s: float, gpus: Collection[int] | None) -> bytes:
        """Returns rows without a header. The CPU's and RAM's come with those of any `gpus`.

        A row that follows skipped rows is marked `after_gap`.
        """
        text = io.StringIO()
        writer = csv.writer(text, lineterminator="\n")
        since_s = max(since_s, min(self._copied_s.values(), default=since_s))
        for time_s, row in self._rows(since_s, until_s):
            gpu = row[GPU]
            if stated := {column: row[column] for column in RARE_COLUMNS if row[column]}:
                self._carried[gpu] = self._carried.get(gpu, {}) | stated
            copied_s = self._copied_s.get(gpu)
            wanted = gpus is None or gpu in HOST_PARTS.values() or int(gpu) in gpus
            if wanted and time_s >= since_s and (copied_s is None or time_s > copied_s):
                if copied_s not in (None, self._seen_s.get(gpu)):
                    row[AFTER_GAP] = "1"
                for column, value in self._carried.pop(gpu, {}).items():
                    row[column] = value
                writer.writerow(row)
                self._copied_s[gpu] = time_s
            self._seen_s[gpu] = time_s
        return text.getvalue().encode()

    def _rows(self, since_s: float, until_s: float) -> Iterator[tuple[float, Row]]:
        for start_ms in self._history.segments(since_s):
            if start_ms < self._segment_ms or not (opened := self._history.open(start_ms)):
                continue
            path, file = opened
            if path != self._segment:
                self._segment_ms, self._segment, self._offset = start_ms, path, 0
            with file:
                file.seek(self._offset)
                for line in file:
                    if not line.endswith(b"\n"):  # it is being written
                        break
                    if timed := _parse(line):
                        if timed[0] > until_s:
                            return
                        yield timed
                    self._offset += len(line)


def _parse(line: bytes) -> tuple[float, Row] | None:
    """Returns a row and its time, or None for the header or a line cut short by a crash."""
    with suppress(ValueError, csv.Error):
        text = line.decode().rstrip("\n")
        row = next(csv.reader([text])) if '"' in text else text.split(",")
        if len(row) == len(COLUMNS):
            return datetime.fromisoformat(row[TIME]).timestamp(), row
    return None
