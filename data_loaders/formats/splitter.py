"""Cuts delimited lines into cells: in bulk by way of Arrow, or one by one where that fails."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from wattline.columns.arrays import Mask
from wattline.data_loaders.formats.dialect import Dialect, has_number, is_header, is_units_row
from wattline.data_loaders.lines import count_lines
from wattline.data_loaders.tables import SourceInfo
from wattline.data_loaders.tabular.cells import LABELS, Cells, Record, as_mask
from wattline.data_loaders.tabular.columns import header_names, is_plain_power, match_reading

_STAMP_ABOVE = "time (line above)"
_TOTALS = ("total", "totals", "sum", "average", "mean")
_LONGEST_CELL = 2_000  # on average; a longer line is not worth cutting up
_NO_POWER = "A later header has no power column, so the energy of its rows was not measured."
_NULLS = [pad + text for pad in ("", " ") for text in ("", "N/A", "[N/A]", "[Not Supported]")]
_SHORTEST_FOR_THREADS = 2**19


class Splitter:
    """Reads rows by a `Dialect`. It skips titles, totals and broken lines, and notes each."""

    def __init__(self, dialect: Dialect, info: SourceInfo) -> None:
        self.dialect, self.info = replace(dialect), info  # it gets the names of later headers
        self._first_names = dialect.names
        self._stamp = self._header = ""
        self.units: dict[int, str] = {}  # by column, where a later header gives another unit

    def cells(self, lines: list[str], first_line: int) -> Cells:
        """Split these lines into columns. A later header applies to the rows below it."""
        found = list(self._rows(lines, first_line))
        numbers, headers, rows = zip(*found, strict=True) if found else ((), [self._names()], ())
        if headers.count(headers[0]) < len(headers):
            cells = Cells.of_records(zip(numbers, map(dict, map(zip, headers, rows)), strict=True))
            return replace(cells, thousands=self.dialect.thousands)
        columns = list(zip(*rows, strict=True)) or [()] * len(headers[0])
        arrays = {name: pa.array(columns[at], pa.string()) for at, name in enumerate(headers[0])}
        return Cells(np.array(numbers, np.int64), arrays, {}, self.dialect.thousands)

    def records(self, lines: list[str], first_line: int) -> Iterator[tuple[int, Record]]:
        """Yield each row's line number, and its cells by name."""
        for at, names, row in self._rows(lines, first_line):
            yield at, dict(zip(names, row, strict=True))

    def _names(self) -> list[str]:
        names = self.dialect.names
        return [*names, _STAMP_ABOVE] if self.dialect.stamps_above else names

    def _rows(self, lines: list[str], first: int) -> Iterator[tuple[int, list[str], list[str]]]:
        for at, text in enumerate(lines, first):
            for line in text.split("\r"):
                if line.strip(' \t,;|"') and (row := self._row(line, at)):
                    row += [self._stamp] if self.dialect.stamps_above else ()
                    yield at, self._names(), row

    def _row(self, line: str, at: int) -> list[str] | None:
        dialect = self.dialect
        if dialect.stamps_above and (stamp := dialect.stamp_of(line)):
            self._stamp = stamp
            return None
        if at < dialect.first_line:
            self.info.note("assumed", "Lines above the table were taken for its title.", [at])
            return None
        if line == self._header or (at == dialect.first_line and dialect.has_header):
            return None
        cells = dialect.split(line) if len(line) < _LONGEST_CELL * (len(dialect.names) + 10) else []
        row = dialect.fit(cells)
        if row and row[0].strip().lower() in _TOTALS:
            self.info.note("skipped", "Rows of totals.", [at])
        elif row and has_number(row):
            for column, unit in self.units.items():
                row[column] += unit if row[column][-1:].isdigit() else ""
            return row
        elif is_units_row(cells):
            return None
        elif dialect.has_header and cells and is_header(cells):
            self._header = line
            self._use_header(header_names(cells))
        elif row:
            return row
        else:
            self.info.note("skipped", "Lines that do not have the table's columns.", [at])
        return None

    def _use_header(self, given: list[str]) -> None:
        """Switch to a later header. A column that it spells another way keeps its first name."""
        spelled = {name.partition(" [")[0].lower(): name for name in self._first_names}
        meant = {it: name for name in self._first_names if name not in given and (it := _use(name))}
        names = [spelled.get(name.lower()) or meant.pop(_use(name), name) for name in given]
        self.units = {}
        for column, name in enumerate(names):
            old, new = match_reading(name), match_reading(given[column])
            if old and new and new.unit and new.unit != old.unit:
                self.units[column] = new.unit
        if any(map(is_plain_power, self._first_names)) and not any(map(is_plain_power, names)):
            self.info.note("warning", _NO_POWER)
        self.dialect.names = header_names(names)


def _use(name: str) -> str:
    """Return a column's role and its GPU, as far as its name gives them."""
    if (match := match_reading(name)) and match.sure:
        return f"{match.role} {match.gpu}"
    if name.lower() in ("time", "timestamp", "datetime"):
        return "time"
    return "gpu" if name.lower() in ("index", "gpu", "gpu_id", "gpu_index") else ""


class BulkSplitter:
    """The fast way to read a long CSV. A block that it cannot read goes to the `Splitter`."""

    def __init__(
        self, dialect: Dialect, first: Cells, types: dict[str, pa.DataType], padding: int
    ) -> None:
        """Read the columns in `types`. `padding` counts the empty cells that end each row."""
        self.dialect, self._mark = dialect, "," if dialect.thousands == "." else "."
        self._padding = dict.fromkeys((f"\n{at}" for at in range(padding)), pa.null())
        self._types = {name: self._type_of(first.dense(name), it) for name, it in types.items()}

    def _type_of(self, first: pa.Array, preferred: pa.DataType) -> pa.DataType:
        """Return the preferred type if Arrow can convert the first cells to it, or else text."""
        texts = [cell for cell in first.to_pylist() if cell and cell not in _NULLS]
        if is_number := pa.types.is_floating(preferred):
            texts = [text.strip().replace(self._mark, ".") for text in texts]
        try:
            pa.array(texts, pa.string()).cast(preferred)
        except pa.ArrowInvalid:  # cells such as `62 %` that repeat are converted only once
            return LABELS if is_number and 4 * len(set(texts)) < len(texts) else pa.string()
        return preferred

    def cells(self, block: bytes, start: int, first_line: int) -> Cells | None:
        """Return the rows from `start` on, or None if any line is not a plain row."""
        quote, types = '"' if b'"' in block else False, self._types | self._padding
        if b"\r" in block or (quote and b' "' in block):  # Arrow keeps a quote after a space
            return None
        reading = csv.ReadOptions(
            column_names=[*self.dialect.names, *self._padding],
            use_threads=len(block) > _SHORTEST_FOR_THREADS,
        )
        parsing = csv.ParseOptions(
            delimiter=self.dialect.separator, quote_char=quote, ignore_empty_lines=False
        )
        converting = csv.ConvertOptions(
            check_utf8=False,
            column_types=types,
            null_values=_NULLS,
            decimal_point=self._mark,
            include_columns=list(types),
        )
        try:
            table = csv.read_csv(pa.py_buffer(block)[start:], reading, parsing, converting)
        except pa.ArrowInvalid:
            return None
        if not len(table) or (quote and len(table) != count_lines(block, start)):
            return None
        columns = {name: table[name].combine_chunks() for name in self._types}
        lines = np.arange(first_line, first_line + len(table))
        cells = Cells(lines, columns, {}, self.dialect.thousands)
        return cells if _has_number_in_each_row(cells) else None


def _has_number_in_each_row(cells: Cells) -> bool:
    """Whether every row has a number, so that none is a repeated header or an empty line."""
    found = np.zeros(len(cells), bool)
    costs = {LABELS: 1, pa.string(): 2}
    for array in sorted(cells.columns.values(), key=lambda it: costs.get(it.type, 0)):
        if array.type == LABELS:
            found |= _is_number(array.dictionary).take(array.indices.to_numpy())
        elif array.type == pa.string():
            found |= _is_number(array)
        else:
            found |= as_mask(array.is_valid()) if array.null_count else True
        if found.all():
            return True
    return False


def _is_number(texts: pa.Array) -> Mask:
    starts = pc.ascii_ltrim(texts, " -")
    return as_mask(pc.and_(pc.greater_equal(starts, "0"), pc.less(starts, ":")))
