"""A table's first rows, from which the meaning of its columns is decided."""

from dataclasses import replace
from itertools import repeat
from typing import Any, NoReturn

import numpy as np

from wattline.columns.arrays import Floats
from wattline.data_loaders.choices import COLUMN_ROLES, NO_COLUMN, UNITS
from wattline.data_loaders.errors import LoadError
from wattline.data_loaders.parser import ReadContext
from wattline.data_loaders.tables import SourceInfo
from wattline.data_loaders.tabular.cells import Cells, quantity
from wattline.data_loaders.tabular.columns import label_rank

PREVIEW_ROWS = 8
PREVIEW_COLUMNS = 200
_LARGEST = 1e30


class TableHead:
    """Answers questions about the first rows, and puts them in the source's preview."""

    def __init__(self, cells: Cells, info: SourceInfo, context: ReadContext) -> None:
        self.cells, self.info, self.context = cells, info, context
        self.names = list(cells.columns)
        self._texts: dict[str, list[str]] = {}
        self._numbers: dict[str, list[tuple[float, str]]] = {}
        # An option for all of a run's files may name another file's column.
        wanted = {role: it for role in COLUMN_ROLES if (it := getattr(context.choices, role))}
        absent: dict[str, Any] = {
            role: None for role, it in wanted.items() if it != NO_COLUMN and not self.named(it)
        }
        self.choices = replace(context.choices, **absent) if absent else context.choices
        info.preview.columns = self.names[:PREVIEW_COLUMNS]
        shown = [cells.dense(name)[:PREVIEW_ROWS].to_pylist() for name in info.preview.columns]
        rows = zip(*shown, strict=True)
        info.preview.rows = [[(cell or "").strip()[:200] for cell in row] for row in rows]

    def texts(self, name: str) -> list[str]:
        if name not in self._texts:
            self._texts[name] = self.cells.texts(name)
        return self._texts[name]

    def numbers(self, name: str) -> list[tuple[float, str]]:
        """The number and the unit of each cell that has a number."""
        if name not in self._numbers:
            found = map(quantity, self.texts(name), repeat(self.cells.thousands))
            self._numbers[name] = list(filter(None, found))
        return self._numbers[name]

    def values(self, name: str) -> Floats:
        """The column's numbers, without the rows that have none. Units are not applied."""
        return np.array([value for value, _ in self.numbers(name) if abs(value) < _LARGEST])

    def by_row(self, name: str) -> Floats:
        """The number in each row, NaN where there is none."""
        values = self.cells.numbers(name, {unit: 1.0 for _, unit in self.numbers(name)}).values
        return np.where(abs(values) < _LARGEST, values, np.nan)

    def unit(self, name: str) -> str:
        """The unit that the cells carry, if any."""
        return next((unit for _, unit in self.numbers(name)), "")

    def is_numeric(self, name: str) -> bool:
        """Whether most cells that hold anything hold a number. True of an empty column."""
        return 2 * len(self.numbers(name)) >= len(self.texts(name))

    def varies(self, name: str) -> bool:
        return len(set(self.texts(name))) > 1

    def labelled(self, role: str) -> list[str]:
        """The columns whose names fit one of the matcher's LABELS, the best first."""
        ranks = {name: rank for name in self.names if (rank := label_rank(name, role)) is not None}
        return sorted(ranks, key=ranks.__getitem__)

    def chosen(self, role: str) -> list[str] | None:
        """Return the user's column for a role as a list of one or none, or None to detect it."""
        if (wanted := getattr(self.choices, role, None)) is None:
            return None
        return [] if wanted == NO_COLUMN else self.named(wanted)

    def named(self, wanted: str) -> list[str]:
        like = [name for name in self.names if name.casefold() == wanted.strip().casefold()]
        like = like or [name for at, name in enumerate(self.names, 1) if wanted == f"column {at}"]
        return [wanted] if wanted in like else like[:1]

    def show_unit(self, choice: str, scale: float | None) -> None:
        """Name in the preview the unit that has this scale, for a choice such as `time_unit`."""
        for unit in (unit for unit, own in UNITS[choice].items() if own == scale):
            self.info.preview.detected[choice] = unit

    def refuse(self, reason: str) -> NoReturn:
        raise LoadError(reason, self.info.preview)
