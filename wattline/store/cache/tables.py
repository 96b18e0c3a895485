"""The folder of parsed tables. Any of it may be deleted at any time, and is then rebuilt."""

import hashlib
import io
import os
import pickle
import shutil
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from importlib.resources import files
from itertools import accumulate
from pathlib import Path
from typing import Any, TypeVar

from filelock import FileLock, Timeout

from wattline.columns.column import SUFFIX, ColumnFolder
from wattline.store.documents import write_atomically

TOP_LEVEL_PACKAGES = ("components", "data_loaders")  # in a clone they lie beside wattline/
BOOT_TIME_DRIFT_S = 5.0  # the time of the last boot moves a little when the clock is set

T = TypeVar("T")
ColumnMarks = dict[str, tuple[int, int]]


@cache
def code_version() -> str:
    """A hash of Wattline's code, so that nothing cached by another version is used."""
    package, digest = Path(__file__).parents[2], hashlib.sha256()
    folders = [package, *(Path(str(files(f"wattline.{name}"))) for name in TOP_LEVEL_PACKAGES)]
    found = {path for folder in folders for path in folder.resolve().rglob("*")}
    for path in sorted(it for it in found if it.suffix in (".py", ".yaml")):
        digest.update(path.read_bytes())
    return digest.hexdigest()[:12]


def cache_key(*scalars: object) -> str:
    """Return a short name for some values, which changes with their `repr` or with the code."""
    return hashlib.sha256(ascii((code_version(), scalars)).encode()).hexdigest()[:24]


class CacheEntry:
    """One pickled object in a folder, beside the files of its long columns."""

    def __init__(self, folder: Path) -> None:
        self.column_folder = ColumnFolder(folder)
        self.folder = folder
        self._state = folder / "state"
        # It exists while the columns are being changed, so it tells of a crash.
        self._progress = folder / "progress"

    def load(self) -> Any:
        """A fresh copy of what was saved; None if it is missing, half-written or damaged."""
        try:
            content = self._state.read_bytes()
            if self._progress.exists() or content[:4] != _checksum(content[4:]):
                return None
            os.utime(self.folder)
            file = io.BytesIO(content[4:])
            boot_s, marks = pickle.load(file)
            # Reading every column is slow, so it is done only if one can have been damaged: its
            # file was touched, or a power cut may have lost pages that were never synced.
            restarted = marks and abs(boot_s - _boot_time_s()) > BOOT_TIME_DRIFT_S
            self.column_folder.verify = restarted or marks != self.column_marks()
            state = _Unpickler(file, self.column_folder).load()
        except (OSError, ValueError):
            return None
        if self.column_folder.verify:
            with suppress(OSError):
                self.save(state)  # with the new marks, so that the next load is quick
        return state

    def column_marks(self) -> ColumnMarks:
        """The size and the time of change of each column's file, by name."""
        marks = {}
        with suppress(OSError):
            for file in os.scandir(self.folder):
                if file.name.endswith(SUFFIX):
                    status = file.stat()
                    marks[file.name] = status.st_size, max(status.st_ctime_ns, status.st_mtime_ns)
        return marks

    def clear(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)
        self.folder.mkdir(parents=True, exist_ok=True)

    def record_progress(self, position: int) -> None:
        """Record how far the work has got. Call it before the first change to a column."""
        # In place, since a file system may flush a file that is truncated and written again.
        with os.fdopen(os.open(self._progress, os.O_WRONLY | os.O_CREAT, 0o666), "w") as file:
            file.write(f"{position:20}")

    @property
    def position(self) -> int | None:
        with suppress(OSError, ValueError):
            return int(self._progress.read_text())
        return None

    def save(self, state: object) -> None:
        self.column_folder.pickled.clear()
        pickler = pickle.Pickler(buffer := io.BytesIO(), pickle.HIGHEST_PROTOCOL)
        pickler.dispatch_table = {ColumnFolder: lambda _: (ColumnFolder, ())}
        pickler.dump(state)
        for name in self.column_marks().keys() - self.column_folder.pickled:
            with suppress(OSError):  # such as a curve's, before its mapping changed
                (self.folder / name).unlink()
        content = pickle.dumps((_boot_time_s(), self.column_marks())) + buffer.getvalue()
        write_atomically(self._state, _checksum(content) + content, durable=False)
        self._progress.unlink(missing_ok=True)

    def kept(
        self, version: object, new: Callable[[ColumnFolder], T], update: Callable[[T], object]
    ) -> T:
        """Return a total that grows with its run. `update` runs unless it is at this `version`."""
        saved_version, saved = self.load() or (None, None)
        if saved is None:
            self.clear()
        total: T = new(self.column_folder) if saved is None else saved
        if saved_version != version:
            self.record_progress(0)
            update(total)
            self.save((version, total))
        return total


class UnsavedEntry(CacheEntry):
    """A folder for the long columns of a file that is read once, so nothing else is written."""

    def load(self) -> Any:
        return None

    def clear(self) -> None:
        if self.folder.exists():  # the first long column makes it
            shutil.rmtree(self.folder, ignore_errors=True)

    def record_progress(self, position: int) -> None:
        pass

    def save(self, state: object) -> None:
        pass


class _Unpickler(pickle.Unpickler):
    """Points columns at the entry's folder, wherever this process has it mounted."""

    def __init__(self, file: io.BytesIO, column_folder: ColumnFolder) -> None:
        super().__init__(file)
        self._column_folder = column_folder

    def find_class(self, module: str, name: str) -> Any:
        found = super().find_class(module, name)
        column_folder = self._column_folder
        return (lambda: column_folder) if found is ColumnFolder else found


def _boot_time_s() -> float:
    import psutil  # slow to import, and a report saves no entry

    return psutil.boot_time()


def _checksum(content: bytes) -> bytes:
    return zlib.crc32(content).to_bytes(4)


def beyond(limit_bytes: int, entries: list[tuple[Any, int, str]]) -> list[str]:
    """Return the names of the entries that do not fit. Each has its worth, size and name."""
    entries = sorted(entries, reverse=True)
    totals = accumulate(size for _, size, _ in entries)
    return [it[2] for it, total in zip(entries, totals, strict=True) if total > limit_bytes]


class TableCache:
    """A folder of entries, each under a key that says what it was made from."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def peek(self, key: str) -> CacheEntry:
        return CacheEntry(self._folder / key)

    @contextmanager
    def entry(self, key: str) -> Iterator[CacheEntry]:
        """Lock an entry, so that no other thread or process changes it meanwhile."""
        with self._lock(key):
            yield self.peek(key)

    def _lock(self, key: str) -> FileLock:
        return FileLock(self._folder / f"{key}.lock")

    def trim(self, limit_bytes: int) -> None:
        """Drop the entries used longest ago until the rest fit. Open runs keep working."""
        entries = []
        for folder in self._folder.glob("*/"):
            with suppress(OSError):
                size = sum(path.stat().st_size for path in folder.iterdir())
                entries.append((folder.stat().st_mtime, size, folder.name))
        for key in beyond(limit_bytes, entries):
            with suppress(Timeout), self._lock(key).acquire(blocking=False):
                shutil.rmtree(self._folder / key, ignore_errors=True)
        for lock in self._folder.glob("*.lock"):
            if not lock.with_suffix("").exists():
                with suppress(OSError), self._lock(lock.stem).acquire(blocking=False):
                    lock.unlink()
