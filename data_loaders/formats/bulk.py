"""Cuts a block of plain delimited rows into typed cells, by way of Arrow."""

import numpy as np
import pyarrow as pa
from pyarrow import csv

from wattline.data_loaders.formats.dialect import Dialect
from wattline.data_loaders.lines import count_lines
from wattline.data_loaders.tabular.cells import Cells
from wattline.data_loaders.tabular.metrics import is_duration
from wattline.data_loaders.tabular.rows import RowReader
from wattline.data_loaders.tabular.samples import says_who_uses_gpu
from wattline.data_loaders.tabular.time_column import iso_type

_LABEL = pa.dictionary(pa.int32(), pa.string())
_NULLS = [pad + text for pad in ("", " ") for text in ("", "N/A", "[N/A]", "[Not Supported]")]
_SHORTEST_FOR_THREADS = 2**19


class BulkSplitter:
    """The fast way to read a long CSV. A block that it cannot read goes to the `Splitter`."""

    def __init__(
        self, dialect: Dialect, first: Cells, rows: RowReader, thousands: str, padding: int
    ) -> None:
        """`padding` counts the empty cells with which each row ends."""
        self.names, self._separator = dialect.names, dialect.separator
        self._decimal_mark = "," if thousands == "." else "."
        self._padding = dict.fromkeys((f"\n{at}" for at in range(padding)), pa.null())
        self._types = {
            name: it if it in (_LABEL, pa.string()) else self._type_of(first, name, it)
            for name, it in self._wanted(rows).items()
        }

    def cells(self, block: bytes, start: int, first_line: int) -> Cells | None:
        """Return the rows from `start` on, or None if any line is not a plain row."""
        quoted = b'"' in block
        if b"\r" in block or (quoted and b' "' in block):  # Arrow keeps a quote after a space
            return None
        try:
            table = self._read(pa.py_buffer(block)[start:], quoted)
        except pa.ArrowInvalid:
            return None
        if not len(table) or (quoted and len(table) != count_lines(block, start)):
            return None
        columns = {name: table[name].combine_chunks() for name in self._types}
        lines = np.arange(first_line, first_line + len(table))
        return Cells(lines, columns) if _has_number_in_each_row(columns) else None

    def _read(self, data: pa.Buffer, quoted: bool) -> pa.Table:
        return csv.read_csv(
            data,
            csv.ReadOptions(
                column_names=[*self.names, *self._padding],
                use_threads=len(data) > _SHORTEST_FOR_THREADS,
            ),
            csv.ParseOptions(
                delimiter=self._separator,
                quote_char='"' if quoted else False,
                ignore_empty_lines=False,
            ),
            csv.ConvertOptions(
                check_utf8=False,
                column_types=self._types | self._padding,
                null_values=_NULLS,
                decimal_point=self._decimal_mark,
                include_columns=[*self._types, *self._padding],
            ),
        )

    def _wanted(self, rows: RowReader) -> dict[str, pa.DataType]:
        """The columns that are read, each with the type that suits its use."""
        layout = rows.layout
        uses = [(name, pa.float64()) for name in layout.reading_names()]
        uses += [(name, pa.float64()) for name in self.names if layout.is_metric(name)]
        uses += [(name, pa.float64()) for name in self.names if is_duration(layout, name)]
        uses += [(name, _LABEL) for name in layout.throttle_bits]
        uses += [(it.rows[0], _LABEL) for it in layout.host_parts.values() if it.rows]
        uses += [(name, _LABEL) for name in self.names if says_who_uses_gpu(name)]
        uses += zip(rows.long_form or (), (_LABEL, pa.string()), strict=False)
        for role, name in layout.roles.items():
            uses.append((name, pa.float64() if role in ("step", "epoch", "rank") else _LABEL))
        if time := layout.time:
            preferred = pa.float64() if time.scale else iso_type(time) or pa.string()
            uses += [(name, preferred) for name in time.names]
        types: dict[str, pa.DataType] = {}
        for name, preferred in uses:  # text serves a column that has two uses
            types[name] = preferred if types.get(name, preferred) == preferred else pa.string()
        return {name: types[name] for name in self.names if name in types}

    def _type_of(self, first: Cells, name: str, preferred: pa.DataType) -> pa.DataType:
        """Return the preferred type if Arrow can convert the first cells to it, or else text."""
        texts = [cell for cell in first.dense(name).to_pylist() if cell and cell not in _NULLS]
        if pa.types.is_floating(preferred):
            texts = [text.strip().replace(self._decimal_mark, ".") for text in texts]
        try:
            pa.array(texts, pa.string()).cast(preferred)
        except pa.ArrowInvalid:
            return pa.string()
        return preferred


def _has_number_in_each_row(columns: dict[str, pa.Array]) -> bool:
    """Whether every row has a number, so that none is a repeated header or an empty line."""
    typed = [a for a in columns.values() if a.type not in (pa.string(), _LABEL)]
    if any(not array.null_count for array in typed):
        return True
    for array in columns.values():
        if array.type == pa.string():
            _, offsets, text = array.buffers()
            starts = np.frombuffer(offsets, np.int32, len(array) + 1)
            if np.diff(starts).min() > 1:
                chars = np.frombuffer(text, np.uint8)
                firsts = chars[starts[:-1] + (chars[starts[0]] == ord(" "))]
                if firsts.min() >= ord("0") and firsts.max() <= ord("9"):
                    return True
    filled = [array.is_valid().to_numpy(zero_copy_only=False) for array in typed]
    return bool(filled) and bool(np.logical_or.reduce(filled).all())
