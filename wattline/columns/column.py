"""An array that grows at its end: in memory while short, a memory-mapped file after that."""

import os
import secrets
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike, NDArray

SUFFIX = ".column"
SPILL_BYTES = 128 * 2**10  # a longer column moves to a file
SPARE_BYTES = 64 * 2**10  # a file grows in such steps, so that most appends need no new mapping

_mapped: WeakValueDictionary[tuple[Path, int, int], NDArray[np.uint8]] = WeakValueDictionary()


@dataclass
class ColumnFolder:
    """The folder for the files of long columns. With none, they stay in memory."""

    folder: Path | None = None
    verify: bool = False  # unpickling a column reads its whole file, to find damage
    pickled: set[str] = field(default_factory=set)  # the files of the columns that were pickled


class Column:
    """An array of eight-byte values that is cheap to append to, to pickle and to load.

    A long column lives in a file with no header, and `array` maps it. Its pickle holds only the
    file's name, so loading a run reads none of its rows.

    Rows that have been pickled never change in their file: a write that would change them goes to a
    new file. So a request that reads an older version needs no lock. Unpickling raises OSError or
    ValueError if the file is gone, too short or found damaged.
    """

    def __init__(self, column_folder: ColumnFolder, dtype: DTypeLike = np.float64) -> None:
        self._column_folder = column_folder
        self._file: str | None = None
        self._frozen_rows = 0  # of the file, which older versions may still be reading
        self._checksum = 0  # of the rows in the file
        self.array: NDArray[Any] = np.empty(0, dtype)

    def __len__(self) -> int:
        return len(self.array)

    def copy(self) -> "Column":
        other = Column(self._column_folder, self.array.dtype)
        other.append(self.array)
        return other

    def append(self, values: NDArray[Any]) -> None:
        self.write(len(self), values)

    def write(self, at: int, values: NDArray[Any]) -> None:
        """Replace everything from row `at` on."""
        values = np.ascontiguousarray(values, self.array.dtype)
        if not len(values):
            self._checksum -= _checksum(self.array[at:]) if self._file else 0
            self.array = self.array[:at]
        elif self._file and not self._changes_frozen_rows(at, values):
            self._write_to_file(at, values)
        else:
            self._start_again(np.concatenate([self.array[:at], values]))

    def _changes_frozen_rows(self, at: int, values: NDArray[Any]) -> bool:
        count = min(self._frozen_rows - at, len(values))
        return count > 0 and self._map(at + count)[at:].tobytes() != values[:count].tobytes()

    def _start_again(self, values: NDArray[Any]) -> None:
        """Hold just these values, in memory or in a new file."""
        if self._file:
            with suppress(OSError):  # Windows cannot remove a file that is mapped
                self._path.unlink()
        self._file, self._frozen_rows, self._checksum = None, 0, 0
        if self._column_folder.folder is None or values.nbytes < SPILL_BYTES:
            self.array = values
            return
        self._file, self.array = secrets.token_hex(8) + SUFFIX, values[:0]
        self._path.parent.mkdir(parents=True, exist_ok=True)
        self._path.touch()
        self._write_to_file(0, values)

    def _write_to_file(self, at: int, values: NDArray[Any]) -> None:
        self._checksum += _checksum(values) - _checksum(self.array[at:])
        with self._path.open("r+b") as file:
            size = file.seek(0, os.SEEK_END)
            file.seek(at * values.itemsize)
            file.write(values.data)
            if file.tell() > size:
                file.truncate(file.tell() + SPARE_BYTES)
        self.array = self._map(at + len(values))

    @property
    def _path(self) -> Path:
        assert self._column_folder.folder and self._file
        return self._column_folder.folder / self._file

    def _map(self, rows: int) -> NDArray[Any]:
        path = self._path
        status = path.stat()
        if (whole := _mapped.get(key := (path, status.st_ino, status.st_size))) is None:
            # Unlike the standard mmap, Arrow's holds no file descriptor open.
            with pa.memory_map(str(path)) as file:
                whole = _mapped[key] = np.frombuffer(file.read_buffer(), np.uint8)
        return np.frombuffer(whole, self.array.dtype, rows)

    def __getstate__(self) -> tuple[Any, ...]:
        # Of a mapped column only the last row is kept, as a quick check of its file.
        content = (self.array[-1:] if self._file else self.array).tobytes()
        self._column_folder.pickled.add(self._file or "")
        file = self._file, max(self._frozen_rows, len(self)), self._checksum
        return self._column_folder, self.array.dtype.str, len(self), content, file

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self._column_folder, dtype, rows, content, file = state
        self._file, self._frozen_rows, self._checksum = file
        self.array = np.frombuffer(content, dtype)
        if self._file:
            self.array = self._map(rows)
            found = _checksum(self.array) if self._column_folder.verify else self._checksum
            if (found - self._checksum) % 2**64 or self.array[-1:].tobytes() != content:
                raise ValueError(f"{self._file} is damaged")


def _checksum(values: NDArray[Any]) -> int:
    """Add up the values' bits. Unlike with a CRC, a rewritten end can be taken out again."""
    return int(values.view(np.uint64).sum())
