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

import csv
import gzip
import io
import math
import shutil
import time
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from pathlib import Path

from wattline.analysis.units import format_duration
from wattline.recorder.console import say
from wattline.recorder.gpu_csv import COLUMNS, HEADER, HOST_PARTS, RARE_COLUMNS, GpuCsvWriter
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

TIME, GPU, AFTER_GAP = map(COLUMNS.index, ("time", "gpu", "after_gap"))
TAIL_BYTES = 64 * 2**10

Row = list[str]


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

    def caveat(self, started_at: float) -> str | None:
        """Says what is lost of the readings of a job that started then, if anything is."""
        if (lost_s := self.oldest_s() - started_at) > THIN_ROW_S:
            return f"The readings of the job's first {format_duration(lost_s)} are no longer kept."
        if started_at < time.time() - FINE_S:
            return (
                f"Readings over {FINE_S // 86_400} days old are means of {THIN_ROW_S} s. The job's "
                "energy and peak are exact, but short phases cannot be told apart."
            )
        return None

    def open(self, start_ms: int) -> tuple[Path, io.BufferedIOBase] | None:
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


class ReadingsCopier:
    """Copies the history into a gpu.csv of a stored run, each row once, from where that file ends.

    Every run that has the host's readings gets them this way: a recording, a job's run, and a
    watched log's.
    """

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
