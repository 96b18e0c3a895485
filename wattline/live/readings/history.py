"""The host's one history of GPU readings: a series of gpu.csv files, thinned as they age.

Each file is a *segment* of ten minutes, named by its start in milliseconds. It goes through these
stages, and can be read in the same way in each:

| Age | Where | Rows |
|---|---|---|
| up to an hour | a file of the Live page's run | every reading |
| up to 2 days | `older/START.1s.csv.gz` | each second's mean and peak |
| up to 90 days | `older/START.30s.csv.gz` | the same for each 30 s |

The sampler only moves a segment out of the Live run, to `older/START.csv`. Thinning it takes
longer, and is left to another thread.
"""

import gzip
import math
import shutil
import time
import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from io import BufferedIOBase
from pathlib import Path

from wattline.recorder.console import say
from wattline.recorder.gpu_csv import GpuCsvWriter
from wattline.recorder.gpus import GpuReading
from wattline.store.documents import write_atomically
from wattline.store.errors import DamagedError, NotFoundError
from wattline.store.library import Library
from wattline.store.runs.run_store import RunStore, id_for, place
from wattline.store.runs.stored_run import RunFile, StoredRun

SEGMENT_S = 600.0  # each segment of the Live run adds to the cost of every update
LIVE_S = 3_600.0
FINE_S = 2 * 86_400  # for this long there is a row a second
THIN_ROW_S = 30
KEEP_S = 90 * 86_400
MAX_BYTES = 512 * 2**20
CACHE_BYTES = 256 * 2**20
KEY = "live"
RUN_ID = id_for(KEY)
# The end of an older segment's name, by the seconds that a row stands for. 0 is not yet thinned.
SUFFIXES = {0: "csv", 1: "1s.csv.gz", THIN_ROW_S: f"{THIN_ROW_S}s.csv.gz"}

JobEdges = Mapping[int, Sequence[float]]
"""By GPU index, the times at which a job began or ended on it."""


class ReadingHistory:
    """Any process may read it. Only the one that samples adds to it and thins it."""

    def __init__(self, state: Path, cache: Path, name: str) -> None:
        """The readings lie under `state`, and what is parsed of them under `cache`."""
        self.library = Library(cache, cache_bytes=CACHE_BYTES)
        self.library.runs = RunStore(state / "recent", self.library.limits)
        self._older, self._name = state / "older", name
        self._older.mkdir(exist_ok=True)

    def live_run(self) -> StoredRun:
        """Returns the run of the last hour, which starts afresh if it is missing or damaged."""
        runs = self.library.runs
        try:
            return runs.get(RUN_ID)
        except NotFoundError:
            runs.folder.mkdir(parents=True, exist_ok=True)
        except DamagedError:
            runs.purge(RUN_ID)
        return runs.create(self._name, {}, key=KEY)

    def live_segments(self) -> list[int]:
        return [_start_ms(file) for file in self.live_run().files]

    def live_path(self, start_ms: int) -> Path:
        return self.library.runs.path(RUN_ID, _live_file(start_ms))

    def segments(self, since_s: float) -> list[int]:
        """Returns the starts, in ms, of the segments that may hold readings from this time on."""
        starts = self.live_segments()
        if not starts or starts[0] >= 1000 * since_s:  # listing months of them takes a while
            starts = sorted({*starts, *(start_ms for start_ms, _ in self._older_files())})
        first_ms = max((start for start in starts if start < 1000 * since_s), default=0)
        return [start for start in starts if start >= first_ms]

    def oldest_s(self) -> float:
        """Returns when the kept readings begin, or infinity if there are none."""
        return min(self.segments(0), default=math.inf) / 1000

    def open(self, start_ms: int) -> tuple[Path, BufferedIOBase] | None:
        """Opens a segment in whatever stage it has reached by now. None if it has been dropped."""
        older = (self._older_path(start_ms, row_s) for row_s in SUFFIXES)
        for path in (self.live_path(start_ms), *older):
            with suppress(FileNotFoundError):
                return path, gzip.open(path) if path.suffix == ".gz" else path.open("rb")
        return None

    def advance(self, now_s: float, newest_ms: int | None = None) -> None:
        """Finishes the Live run's segments, moves out the old ones, and adds the newest."""
        with self.library.runs.edit(self.live_run().id) as run:
            files, run.files = run.files, []
            for file in files:
                # What lies in the future was read before the clock was set back, and is dropped.
                age_s = now_s - (start_ms := _start_ms(file)) / 1000
                if age_s >= LIVE_S + SEGMENT_S:
                    with suppress(FileNotFoundError):
                        place(self.live_path(start_ms), self._older_path(start_ms, 0), link=True)
                elif age_s >= 0:
                    run.files.append(replace(file, growing=False))
            if newest_ms:
                run.origin_s = run.origin_s if run.files else newest_ms / 1000
                run.files.append(_live_file(newest_ms))

    def tidy(self) -> None:
        """Deletes the Live run's files and tables of the segments that have left it."""
        self.library.runs.tidy()
        self.library.trim()
        unused_s = time.time() - LIVE_S - 2 * SEGMENT_S
        for path in self.library.data_dir.glob("cache/tables/*/"):
            with suppress(OSError):
                if path.stat().st_mtime < unused_s:
                    shutil.rmtree(path)

    def thin(self, now_s: float, edges_since: Callable[[float], JobEdges]) -> None:
        """Thins each segment as far as its age asks, and drops what is too old or too much.

        `edges_since(time_s)` gives the jobs' edges from then on. No row spans one.
        """
        room_bytes = MAX_BYTES
        for start_ms, path in sorted(self._older_files(), reverse=True):
            age_s = now_s - start_ms / 1000
            if age_s <= KEEP_S and room_bytes >= 0:
                row_s = THIN_ROW_S if age_s > FINE_S + SEGMENT_S else 1
                path = self._thinned(start_ms, path, row_s, edges_since)
                room_bytes -= path.stat().st_size
            if age_s > KEEP_S or room_bytes < 0:
                path.unlink(missing_ok=True)
        if (database := self._older.with_name("readings.sqlite")).exists():
            from wattline.live.readings import thinning

            for segment in thinning.segments_of_version_0_2(database):
                self._store(*segment)
            database.unlink()
            shutil.rmtree(self.library.data_dir / "runs", ignore_errors=True)  # its Live run

    def _thinned(
        self, start_ms: int, path: Path, row_s: int, edges_since: Callable[[float], JobEdges]
    ) -> Path:
        """Replaces a segment's file by one with a row each `row_s`, unless it is that already."""
        if not (thinned := self._older_path(start_ms, row_s)).exists():
            from wattline.live.readings import thinning  # it loads pandas, which is slow

            edges = edges_since(start_ms / 1000)
            try:
                self._store(start_ms, row_s, thinning.thin(path, row_s, edges))
            except (OSError, EOFError, ValueError, zlib.error) as error:
                # A full disk or one damaged file must not keep the older ones from being dropped.
                say(f"Cannot thin {path}: {error}")
                return path
        if path != thinned:
            path.unlink(missing_ok=True)
        return thinned

    def _store(self, start_ms: int, row_s: int, content: bytes) -> None:
        write_atomically(self._older_path(start_ms, row_s), gzip.compress(content))

    def _older_path(self, start_ms: int, row_s: int) -> Path:
        return self._older / f"{start_ms}.{SUFFIXES[row_s]}"

    def _older_files(self) -> Iterable[tuple[int, Path]]:
        return ((int(path.name.split(".")[0]), path) for path in self._older.glob("[0-9]*.csv*"))


class HistoryWriter:
    """Appends readings to the newest segment, and begins a new one every SEGMENT_S."""

    def __init__(self, history: ReadingHistory) -> None:
        self._history = history
        self._file: GpuCsvWriter | None = None
        self._start_s = 0.0

    def write(self, readings: Sequence[GpuReading], last_batch: Sequence[GpuReading]) -> str | None:
        """Appends `readings`. A new segment repeats their `last_batch`, so no time is lost.

        While the disk takes no rows they wait in memory, and this returns why.
        """
        # Checked before writing, which would bring back a deleted file outside the run.
        if not (self._file and self._file.path.exists()):
            return self._begin(readings, after_gap=True) if readings else None
        self._file.write(readings)
        self._file.flush()
        is_full = last_batch and last_batch[0].time_s - self._start_s >= SEGMENT_S
        if is_full and not self._file.problem:
            return self._begin([replace(it, after_gap=False) for it in last_batch], after_gap=False)
        return self._file.problem

    def _begin(self, readings: Sequence[GpuReading], after_gap: bool) -> str | None:
        start_ms = round(readings[0].time_s * 1000)
        self._history.live_run()
        self._history.tidy()
        file = GpuCsvWriter(self._history.live_path(start_ms), lambda _problem: None, after_gap)
        file.write(readings)
        file.flush()
        if file.path.exists():  # the next batch tries again if not
            self._history.advance(start_ms / 1000, start_ms)
            self._file, self._start_s = file, start_ms / 1000
        return file.problem


def _live_file(start_ms: int) -> RunFile:
    return RunFile(f"gpu-{start_ms}.csv", growing=True)


def _start_ms(file: RunFile) -> int:
    return int(file.path.removeprefix("gpu-").removesuffix(".csv"))
