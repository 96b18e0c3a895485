"""An array that grows at its end: in memory while short, a memory-mapped file after that."""

import os
import secrets
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike, NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]

SPILL_BYTES = 128 * 2**10
SPARE_BYTES = 64 * 2**10  # a file grows in such steps, so that most appends need no new mapping

_mapped: WeakValueDictionary[tuple[Path, int], NDArray[np.uint8]] = WeakValueDictionary()


@dataclass
class ColumnFolder:
    """Where long columns go. With no folder, they stay in memory."""

    folder: Path | None = None


class Column:
    """Raw values with no header, so that appending costs only what is appended.

    A file never shrinks, so that arrays handed out earlier stay readable. Unpickling raises
    OSError or ValueError if the file is gone or too short.
    """

    def __init__(self, column_folder: ColumnFolder, dtype: DTypeLike = np.float64) -> None:
        self._column_folder = column_folder
        self._file: str | None = None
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
        if not len(values):
            self.array = self.array[:at]
            return
        values = np.ascontiguousarray(values, self.array.dtype)
        if self._file is None:
            values, at = np.concatenate([self.array[:at], values]), 0
            if self._column_folder.folder is None or values.nbytes < SPILL_BYTES:
                self.array = values
                return
            self._file = f"{secrets.token_hex(8)}.column"
            self._path.touch()
        with self._path.open("r+b") as file:
            size = file.seek(0, os.SEEK_END)
            file.seek(at * values.itemsize)
            file.write(values.data)
            if file.tell() > size:
                file.truncate(file.tell() + SPARE_BYTES)
        self._map(values.dtype, at + len(values))

    @property
    def _path(self) -> Path:
        assert self._column_folder.folder and self._file
        return self._column_folder.folder / self._file

    def _map(self, dtype: np.dtype[Any], rows: int) -> None:
        path = self._path
        if (whole := _mapped.get(key := (path, path.stat().st_size))) is None:
            # Unlike the standard mmap, Arrow's holds no file descriptor open.
            with pa.memory_map(str(path)) as file:
                whole = _mapped[key] = np.frombuffer(file.read_buffer(), np.uint8)
        self.array = np.frombuffer(whole, dtype, rows)

    def __getstate__(self) -> tuple[Any, ...]:
        # A mapped column keeps only its last row, by which a damaged file is noticed.
        kept = self.array[-1:] if self._file else self.array
        return self._column_folder, self._file, kept.dtype.str, len(self), kept.tobytes()

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self._column_folder, self._file, dtype, rows, kept = state
        if self._file is None:
            self.array = np.frombuffer(kept, dtype)
            return
        self._map(np.dtype(dtype), rows)
        if self.array[-1:].tobytes() != kept:
            raise ValueError(f"{self._file} is damaged")
