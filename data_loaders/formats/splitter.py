"""Cuts delimited lines into cells one by one, and so copes with any line."""

import re
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from wattline.data_loaders.formats.dialect import (
    Dialect,
    has_number,
    header_names,
    is_header,
    is_units_row,
)
from wattline.data_loaders.tables import SourceInfo
from wattline.data_loaders.tabular.cells import Cells, Record, quantity
from wattline.data_loaders.tabular.columns import is_plain_power, match_reading

_STAMP_ABOVE = "time (line above)"
_TOTALS = ("total", "totals", "sum", "average", "mean")
_LONGEST_CELL = 2_000  # on average; a longer line is not worth cutting up
_DIGITS = re.compile(r"\d")
_SAME_GPU = "Rows under a header with no GPU column were taken to be of the file's only GPU."
_WHICH_GPU = "Rows under a header with no GPU column were left out, since their GPU is not known."
_NO_POWER = "A later header has no power column, so the energy of its rows was not measured."

_Rows = list[list[str]]


class Splitter:
    """Reads rows by a `Dialect`. It skips titles, totals and broken lines, and notes each."""

    def __init__(self, dialect: Dialect, info: SourceInfo) -> None:
        self.dialect, self._info = dialect, info
        self._stamp = self._header = ""
        self.stamps_above = False
        self.units: dict[int, str] = {}  # by column, where a later header gives another unit
        self._first_names = dialect.names
        self.gpu_column: str | None = None
        self.only_gpu: str | None = None  # set if that column names one GPU in the file's head

    def cells(self, lines: list[str], first_line: int) -> Cells:
        """Split these lines into columns. A later header applies to the rows below it."""
        numbers, headers, rows = self.rows(lines, first_line)
        names = headers[0] if headers else self._names()
        if headers.count(names) < len(headers):
            return Cells.of_records(zip(numbers, map(dict, map(zip, headers, rows)), strict=True))
        columns = zip(*rows, strict=True) if rows else [()] * len(names)
        arrays = {name: pa.array(it, pa.string()) for name, it in zip(names, columns, strict=True)}
        return Cells(np.array(numbers, np.int64), arrays)

    def records(self, lines: list[str], first_line: int) -> Iterator[tuple[int, Record]]:
        """Yield each row's line number, and its cells by name."""
        for at, names, row in zip(*self.rows(lines, first_line), strict=True):
            yield at, dict(zip(names, row, strict=True))

    def _names(self) -> list[str]:
        return [*self.dialect.names, _STAMP_ABOVE] if self.stamps_above else self.dialect.names

    def rows(self, lines: list[str], first_line: int) -> tuple[list[int], _Rows, _Rows]:
        """Return three lists: each row's line number, the names of its columns, and its cells."""
        numbers, headers, rows = [], [], []
        for at, text in enumerate(lines, first_line):
            for line in text.split("\r"):
                if (row := self._row(line, at)) is None:
                    continue
                names, row = self._names(), [*row, self._stamp] if self.stamps_above else row
                if self.gpu_column and self.gpu_column not in names:
                    if self.only_gpu is None:
                        self._info.note("warning", _WHICH_GPU, [at])
                    else:
                        self._info.note("assumed", _SAME_GPU, [at])
                        names, row = [self.gpu_column, *names], [self.only_gpu, *row]
                numbers.append(at)
                headers.append(names)
                rows.append(row)
        return numbers, headers, rows

    def _row(self, line: str, at: int) -> list[str] | None:
        dialect = self.dialect
        if not line.strip(' \t,;|"'):
            return None
        if self.stamps_above and (stamp := dialect.stamp_of(line)):
            self._stamp = stamp
            return None
        if at < dialect.first_line:
            self._info.note("assumed", "Lines above the table were taken for its title.", [at])
            return None
        if line == self._header or (at == dialect.first_line and dialect.has_header):
            return None
        cells = dialect.split(line) if len(line) < _LONGEST_CELL * (len(dialect.names) + 10) else []
        row = dialect.fit(cells)
        if row and row[0].strip().lower() in _TOTALS:
            self._info.note("skipped", "Rows of totals.", [at])
            return None
        if row and has_number(row):
            for column, unit in self.units.items():
                row[column] += unit if row[column][-1:].isdigit() else ""
            return row
        if is_units_row(cells):
            return None
        if dialect.has_header and cells and is_header(cells):
            self._header = line
            self._use_header(header_names(cells))
        elif row:
            return row
        else:
            self._info.note("skipped", "Lines that do not have the table's columns.", [at])
        return None

    def _use_header(self, names: list[str]) -> None:
        """Switch to a later header. A column that it spells another way keeps its first name."""
        spelled = {name.partition(" [")[0].lower(): name for name in self._first_names}
        meant = {_meaning(name): name for name in self._first_names if name not in names}
        meant.pop(None, None)
        given, self.units = names, {}
        names = [spelled.get(name.lower()) or meant.pop(_meaning(name), name) for name in given]
        for column, name in enumerate(names):
            old, new = match_reading(name), match_reading(given[column])
            if old and new and new.unit and new.unit != old.unit:
                self.units[column] = new.unit
        if any(map(is_plain_power, self._first_names)) and not any(map(is_plain_power, names)):
            self._info.note("warning", _NO_POWER)
        if names != self.dialect.names:
            self.dialect.names = header_names(names)


def _meaning(name: str) -> tuple[str, str | None] | None:
    """Return a column's role and its GPU, as far as its name gives them."""
    if (match := match_reading(name)) and match.sure:
        return match.role, match.gpu
    if name.lower() in ("time", "timestamp", "datetime"):
        return "time", None
    return ("gpu", None) if name.lower() in ("index", "gpu", "gpu_id", "gpu_index") else None


def is_cut(cell: str, earlier: list[str | None]) -> bool:
    """Whether the file's last cell looks cut off, as `12` does below `118.5 W` and `120.1 W`."""
    texts = [(text or "").strip() for text in earlier]
    if cell in texts[:-1] or len(texts) < 2:
        return False
    texts = [text for text in texts if text != cell]
    numbers = [text for text in texts if quantity(text)]
    if not numbers or not (cell == "" or cell[0].isdigit()):
        return any(text.startswith(cell) for text in texts)
    ending, *endings = (_DIGITS.sub("0", text.lstrip("-0123456789")) for text in (cell, *numbers))
    if not cell or (len(set(endings)) == 1 and len(endings) >= 20):
        return not cell or (endings[0].startswith(ending) and ending != endings[0])
    ending, *endings = (re.sub("0+", "0", text) for text in (ending, *endings))
    return all(text.startswith(ending) and text != ending for text in endings)
