"""Keeps the host's last hour of readings as the rolling run: short files, the oldest dropped."""

import shutil
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from wattline.recorder.gpu_csv import GpuCsvWriter
from wattline.recorder.gpus import GpuReading
from wattline.store.errors import DamagedError, NotFoundError
from wattline.store.library import Library
from wattline.store.run import RunFile, StoredRun
from wattline.store.runs import id_for

HISTORY_S = 3_600.0
SEGMENT_S = 600.0  # each segment adds to the cost of every update
CACHE_BYTES = 256 * 2**20
KEY = "live"
RUN_ID = id_for(KEY)


@dataclass(frozen=True)
class Segment:
    start_s: float
    path: Path


class RollingRun:
    """Reads and trims the rolling run, which has a library of its own. Any process may use it."""

    def __init__(self, folder: Path, name: str) -> None:
        self.library = Library(folder, cache_bytes=CACHE_BYTES)
        self._name = name

    def run(self) -> StoredRun:
        """Returns the run. It is part of the cache, so it starts afresh if deleted or damaged."""
        runs = self.library.runs
        try:
            return runs.get(RUN_ID)
        except NotFoundError:
            runs.folder.mkdir(parents=True, exist_ok=True)
        except DamagedError:
            runs.purge(RUN_ID)
        return runs.create(self._name, {}, key=KEY)

    def segments(self) -> list[Segment]:
        """Returns the run's files, oldest first."""
        path = self.library.runs.path
        return [Segment(_start_s(file), path(RUN_ID, file)) for file in self.run().files]

    def advance(self, now_s: float, newest: RunFile | None = None) -> None:
        """Finishes the segments, drops those that are too old, and adds the newest."""
        oldest_s = now_s - HISTORY_S - SEGMENT_S
        with self.library.runs.edit(self.run().id) as run:
            run.files = [
                replace(file, growing=False)
                for file in run.files
                if oldest_s < _start_s(file) <= now_s
            ]
            if newest:
                run.origin_s = run.origin_s if run.files else _start_s(newest)
                run.files.append(newest)

    def sweep(self) -> None:
        """Deletes the files and tables of segments that were dropped earlier."""
        self.library.runs.tidy()
        self.library.trim()
        unused_s = time.time() - HISTORY_S - 2 * SEGMENT_S
        for path in self.library.data_dir.glob("cache/tables/*/"):
            with suppress(OSError):
                if path.stat().st_mtime < unused_s:
                    shutil.rmtree(path)


class RollingWriter:
    """Appends to the rolling run. Only the process that samples has one."""

    def __init__(self, rolling: RollingRun) -> None:
        self._rolling = rolling
        self._current: tuple[Segment, GpuCsvWriter] | None = None
        self._size = 0
        self.problem: str | None = None

    def write(self, readings: Sequence[GpuReading], last_batch: Sequence[GpuReading]) -> None:
        """Appends `readings`. A new segment repeats their `last_batch`, so no time is lost."""
        # Checked before writing, which would bring back a deleted file outside the run.
        if self._current is None or not self._current[0].path.exists():
            self._begin(readings)
            return
        segment, writer = self._current
        writer.write(readings)
        writer.flush()
        if (size := segment.path.stat().st_size) > self._size:
            self._size, self.problem = size, None
        if last_batch and not self.problem and last_batch[0].time_s - segment.start_s >= SEGMENT_S:
            self._begin([replace(reading, after_gap=False) for reading in last_batch])

    def _begin(self, readings: Sequence[GpuReading]) -> None:
        if not readings:
            return
        file = RunFile(f"gpu-{round(readings[0].time_s * 1000)}.csv", growing=True)
        segment = Segment(_start_s(file), self._rolling.library.runs.path(RUN_ID, file))
        self._rolling.run()
        self._rolling.sweep()
        writer = GpuCsvWriter(segment.path, self._fail)
        writer.write(readings)
        writer.flush()
        self._size = segment.path.stat().st_size
        self._rolling.advance(segment.start_s, file)
        self._current = segment, writer

    def _fail(self, sentence: str) -> None:
        self.problem = sentence


def _start_s(file: RunFile) -> float:
    return int(file.path.removeprefix("gpu-").removesuffix(".csv")) / 1000
