"""Extracts the numbers of a table's metric columns. `mapping` makes the curves from them."""

import re
from collections.abc import Iterable
from pathlib import PurePosixPath

import numpy as np
import pyarrow as pa

from wattline.columns.arrays import Floats, Ints, Mask, rows_by_code
from wattline.data_loaders import names
from wattline.data_loaders.durations import read_duration_key
from wattline.data_loaders.mapping_rules import Role
from wattline.data_loaders.tables import BY_FILE_NAME, Extracted, Number, Template
from wattline.data_loaders.tabular.cells import Cells, labels, note_lines, numbers, quantity
from wattline.data_loaders.tabular.columns import MEMORY_UNITS, POWER_UNITS, TIME_UNITS
from wattline.data_loaders.tabular.head import TableHead
from wattline.data_loaders.tabular.layout import TableLayout, is_logged_by_job

TABLE = "table"  # its template. Rows with a split of their own have `table: val` and the like.
_LOG_WORDS = {"log", "logs", "metrics", "history", "results", "stats", "progress", "loss", "acc"}
_OUT_OF = {"/": 1.0}  # as in "3/30"
_BARE_UNITS = {"%": 1.0, "s": 1.0}  # which leave a series' name as it is
_OWN_UNIT = re.compile(r"[a-z]+/[a-z]+|db|fps|°?c|mhz|k?j|[gt]flops")
_POSITIONS: tuple[Role, ...] = ("step", "epoch", "rank")


class TableColumns:
    """The templates of a table or an event file, whose columns may first appear at any row."""

    def __init__(self, is_stated: bool = False) -> None:
        self._templates = [Template("")]
        self._is_stated = is_stated
        self._ids: dict[str, int] = {}
        self._places: dict[tuple[int, str], int] = {}

    def template(self, split_word: str) -> int:
        if split_word not in self._ids:
            self._ids[split_word] = len(self._templates)
            text = f"{TABLE}: {split_word}" if split_word else TABLE
            self._templates.append(Template(text, is_table=True, is_stated=self._is_stated))
        return self._ids[split_word]

    def extracted(
        self,
        by_row: dict[str, Floats],
        templates: Ints,
        columns: Iterable[tuple[Number, Ints, Floats]],
    ) -> Extracted:
        """`columns` has each column with the rows that have a cell in it, and their values."""
        own_rows = {(int(templates[it[0]]), -1): it for it in rows_by_code(templates)}
        found = Extracted(self._templates, by_row | {"template": templates}, own_rows, {})
        for number, rows, values in columns:
            for own in rows_by_code(templates[rows]):
                id_ = int(templates[rows[own[0]]])
                known = self._templates[id_].numbers
                if self._places.setdefault((id_, number.key), len(known)) == len(known):
                    known.append(number)
                key = id_, self._places[id_, number.key]
                found.rows[key], found.values[key] = rows[own], values[own]
        return found


def is_duration(layout: TableLayout, name: str) -> bool:
    """Whether a column is worth reading as a duration. A table with a clock needs only eval's."""
    key = None if layout.readings else read_duration_key(name)
    return key is not None and (key.split == "eval" or not layout.time)


def _split_of_file(path: str, columns: Iterable[str]) -> str:
    """Return `val file` for a name such as `val_log.csv`, unless a column names a split itself.

    `train.csv` says nothing, since people call any log of a training so.
    """
    word, *others = [*set(names.words(PurePosixPath(path).stem)) - _LOG_WORDS] or [""]
    is_evaluated = names.SPLIT_WORDS.get(word, "train") != "train" and not others
    return word + BY_FILE_NAME if is_evaluated and not any(map(names.split_of, columns)) else ""


def _conversions(unit: str) -> dict[str, float]:
    """The units that a column's cells may have, as multiples of that of its first number."""
    for family in (TIME_UNITS, MEMORY_UNITS, POWER_UNITS):
        if unit in family and unit != "b":  # `7B` counts parameters
            return {other: scale / family[unit] for other, scale in family.items()}
    return {unit: 1.0} if _OWN_UNIT.fullmatch(unit) else _BARE_UNITS


class MetricReader:
    """Converts a table's metric, step, epoch and rank columns to numbers."""

    def __init__(self, head: TableHead, layout: TableLayout) -> None:
        self._info, self._layout = head.info, layout
        self._columns = TableColumns(is_logged_by_job(head))
        self._path, self._names = head.context.path, head.names
        self._roles: dict[str, Role | None] = {
            layout.roles[role]: role for role in _POSITIONS if role in layout.roles
        }
        self._units: dict[str, str] = {}  # of each column's first number

    def wants(self, cells: Cells) -> bool:
        return any(self._role(key) in ("curve", "duration") for key in cells.columns)

    def read(self, cells: Cells, time_s: Floats, gpu_ranks: Ints | None) -> tuple[Extracted, Mask]:
        """Return the rows' numbers, and whether each row has a point of some curve."""
        by_row = {"line": cells.lines.astype(np.float64), "time_s": time_s}
        if gpu_ranks is not None and "rank" not in self._layout.roles:
            by_row["rank"] = gpu_ranks.astype(np.float64)
        codes, texts = cells.labels(self._layout.roles.get("split", ""))
        said = ([it for it in names.words(text) if it in names.SPLIT_WORDS] for text in texts)
        words = [it[0] if it else _split_of_file(self._path, self._names) for it in said]
        used = set(codes.tolist()) if len(texts) > 1 else {0}
        ids = [self._columns.template(word) if at in used else 0 for at, word in enumerate(words)]
        # Of two columns with one tidy name, the first gets it.
        keys = sorted(cells.columns, key=lambda key: (len(key), key))
        columns = [self._column(cells, key, role) for key in keys if (role := self._role(key))]
        is_point = np.zeros(len(cells), bool)
        for number, rows, _ in columns:
            is_point[rows] |= number.given == "curve"
        return self._columns.extracted(by_row, np.array(ids)[codes], columns), is_point

    def _role(self, key: str) -> Role | None:
        if key not in self._roles:
            is_metric, times = self._layout.is_metric(key), is_duration(self._layout, key)
            self._roles[key] = "curve" if is_metric else "duration" if times else None
        return self._roles[key]

    def _column(self, cells: Cells, key: str, role: Role) -> tuple[Number, Ints, Floats]:
        column, rows = cells.columns[key], cells.rows.get(key, np.arange(len(cells)))
        if key not in self._units and column.null_count < len(column):
            texts = ["0"] if pa.types.is_floating(column.type) else labels(column)[1]
            if first := next(filter(None, map(quantity, texts)), None):
                self._units[key] = first[1]
        unit = self._units.get(key, "")
        units = _OUT_OF if role in _POSITIONS else _conversions(unit)
        values, present, damaged = numbers(column, cells.thousands, units)
        if role == "curve" and damaged.any():
            text = f"Cells of {key!r} that hold no number in a known unit were left empty."
            note_lines(self._info, "assumed", text, cells.lines[rows[damaged]])
        number = Number(key, unit if unit in units and unit != "/" else "", True, role)
        return number, rows[present], values[present]
