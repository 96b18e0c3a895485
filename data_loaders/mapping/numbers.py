"""Every number of a file, stored by the kind of line that it came from, with no meaning yet."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from wattline.columns.arrays import Floats, Ints, rows_by_code
from wattline.columns.column import Column, ColumnFolder
from wattline.data_loaders.tables import Extracted, Fact, SourceInfo, Template

# What each row has besides its numbers, with the value of a row that has none.
ROW_COLUMNS = {"line": 0.0, "template": 0.0, "time_s": np.nan, "clock": 0.0, "rank": -1.0}


class NumberTable:
    """The rows of one file, and a column for each number of each of its templates.

    A row is a line, one drawing of a progress bar, or a row of a table.
    """

    def __init__(self, column_folder: ColumnFolder) -> None:
        self._column_folder = column_folder
        self.templates: Sequence[Template] = ()
        self.clocks: dict[str, SourceInfo] = {}  # what each style of stamp would make of the log
        self.events: list[tuple[int, Fact]] = []  # each with its row
        self._by_row: dict[str, Column] = {}
        self._rows: dict[tuple[int, int], Column] = {}  # keyed as in `Extracted.rows`
        self._values: dict[tuple[int, int], Column] = {}
        self._length = 0

    def __len__(self) -> int:
        return self._length

    def add(self, piece: Extracted) -> None:
        self.templates, self.clocks = piece.templates, piece.clocks
        start, added = self._length, len(piece.by_row["line"])
        for name, missing in ROW_COLUMNS.items():
            if name in piece.by_row and name not in self._by_row:
                self._by_row[name] = Column(self._column_folder)
                self._by_row[name].append(np.full(start, missing))
            if name in self._by_row:
                self._by_row[name].append(piece.by_row.get(name, np.full(added, missing)))
        for key, rows in piece.rows.items():
            self._rows.setdefault(key, Column(self._column_folder, np.int64)).append(rows + start)
        for key, values in piece.values.items():
            self._values.setdefault(key, Column(self._column_folder)).append(values)
        self.events += [(row + start, fact) for row, fact in piece.events]
        self._length += added

    def rows(self, template: int, number: int = -1) -> Ints:
        """Return the rows of a template, or those of them that have one of its numbers."""
        found = self._rows.get((template, number)) or self._rows.get((template, -1))
        return found.array if found else np.empty(0, np.int64)

    def values(self, template: int, number: int) -> Floats:
        found = self._values.get((template, number))
        return found.array if found else np.empty(0)

    def by_row(self, name: str, rows: Ints) -> Floats:
        """Return one of ROW_COLUMNS at some rows."""
        if name not in self._by_row:
            return np.full(len(rows), ROW_COLUMNS[name])
        return self._by_row[name].array[rows]


@dataclass
class Window:
    """Some rows of a NumberTable, in file order. Its methods count rows from its first."""

    table: NumberTable
    rows: Ints
    _by_row: dict[str, Floats] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, name: str) -> Floats:
        if name not in self._by_row:
            self._by_row[name] = self.table.by_row(name, self.rows)
        return self._by_row[name]

    @cached_property
    def templates(self) -> Ints:
        return self["template"].astype(np.int64)

    @cached_property
    def by_template(self) -> dict[int, Ints]:
        return {int(self.templates[rows[0]]): rows for rows in rows_by_code(self.templates)}

    def number(self, template: int, number: int, among: Ints) -> tuple[Ints, Floats]:
        """Return those of the rows `among` that have a number of their template, and its values."""
        own, values = self.table.rows(template, number), self.table.values(template, number)
        wanted = self.rows[among]
        if not len(wanted) or not len(own):
            return among[:0], values[:0]
        start, end = own.searchsorted([wanted[0], wanted[-1] + 1])
        if np.array_equal(own[start:end], wanted):
            return among, values[start:end]
        at = own.searchsorted(wanted).clip(max=len(own) - 1)
        has = own[at] == wanted
        return among[has], values[at[has]]
