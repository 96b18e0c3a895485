"""CSV and its kin: the marker CSV, nvidia-smi, rocm-smi, amd-smi, GPU-Z and home-made tables."""

import re

import numpy as np
import pyarrow as pa
from pyarrow import csv

from data_loaders.errors import LoadError
from data_loaders.formats.dialect import (
    SPACES,
    Dialect,
    find_dialect,
    header_names,
    is_header,
    is_units_row,
)
from data_loaders.lines import count_lines, whole_lines
from data_loaders.parser import Context, Parser
from data_loaders.tables import SourceInfo, Tables
from data_loaders.tabular.cells import Cells, quantity, thousands_mark
from data_loaders.tabular.clock import iso_type
from data_loaders.tabular.rows import CUT_OFF, RowReader

MARKER_CSV, MARKERS, RECORDING = "Marker CSV", "Markers", "Wattline recording"
# A format's name, by a pattern for its header: the names in lower case, joined by commas.
FORMATS = {
    MARKER_CSV: r"(?=.*gpu.id).*record.step",
    MARKERS: r"time,marker$",
    RECORDING: r"time,host,gpu,uuid,",
    "nvidia-smi CSV": r".*\b(?:power\.draw|memory\.used|utilization\.gpu)",
    "rocm-smi CSV": r"(?:.*,)?device,.*(?:graphics package power|gpu use \(%\)|vram total)",
    "amd-smi CSV": r"(?:timestamp,)?gpu,(?:.*,)?(?:gfx|gfx_clk|gfx_activity|socket_power)(?:,|$)",
    "GPU-Z log": r"date,gpu (?:core )?clock \[",
    "Ultralytics CSV": r"epoch,.*train/(?:box_)?loss.*metrics/",
}
_PLAIN_UNITS = (MARKER_CSV, "nvidia-smi CSV", "amd-smi CSV")
_STAMP_ABOVE = "time (line above)"
_LABEL = pa.dictionary(pa.int32(), pa.string())
_NULLS = [pad + text for pad in ("", " ") for text in ("", "N/A", "[N/A]", "[Not Supported]")]
_TOTALS = ("total", "totals", "sum", "average", "mean")
_DIGITS = re.compile(r"\d")
_SHORTEST_FOR_THREADS = 2**19


def open_delimited(head: str, context: Context) -> Parser | None:
    lines = whole_lines(head)
    dialect = find_dialect([line.rpartition("\r")[2] for line in lines])
    return DelimitedParser(dialect, lines, context) if dialect else None


class _Splitter:
    """Cuts lines into cells one by one, and so copes with any line."""

    def __init__(self, dialect: Dialect, info: SourceInfo) -> None:
        self.dialect, self._info = dialect, info
        self._stamp = ""
        self.stamps_above = False

    def cells(self, lines: list[str], first_line: int) -> Cells:
        """The rows of these lines. A header with other columns holds from there on."""
        sections: list[tuple[list[str], list[int], list[list[str]]]] = []
        for at, text in enumerate(lines, first_line):
            for line in text.split("\r"):
                if (row := self._row(line, at)) is not None:
                    if not sections or sections[-1][0] is not self.dialect.names:
                        sections.append((self.dialect.names, [], []))
                    sections[-1][1].append(at)
                    sections[-1][2].append([*row, self._stamp] if self.stamps_above else row)
        extra = [_STAMP_ABOVE] * self.stamps_above
        if len(sections) > 1:
            return Cells.of_records(
                (at, dict(zip(names + extra, row, strict=True)))
                for names, numbers, rows in sections
                for at, row in zip(numbers, rows, strict=True)
            )
        names, numbers, rows = sections[0] if sections else (self.dialect.names, [], [])
        columns = zip(*rows, strict=True) if rows else [()] * len(names + extra)
        arrays = [pa.array(column, pa.string()) for column in columns]
        return Cells(np.array(numbers, np.int64), dict(zip(names + extra, arrays, strict=True)))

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
        if at == dialect.first_line and dialect.has_header:
            return None
        cells = dialect.split(line)
        row = dialect.fit(cells)
        if row and row[0].strip().lower() in _TOTALS:
            self._info.note("skipped", "Rows of totals.", [at])
            return None
        if row and _has_number(row):
            return row
        if is_units_row(cells):
            return None
        if dialect.has_header and cells and is_header(cells):
            self._follow(header_names(cells))
        elif row:
            return row
        else:
            self._info.note("skipped", "Lines that do not have the table's columns.", [at])
        return None

    def _follow(self, names: list[str]) -> None:
        spelled = {name.partition(" [")[0].lower(): name for name in self.dialect.names}
        names = [spelled.get(name.lower(), name) for name in names]
        if names != self.dialect.names:
            self.dialect.names = header_names(names)


class DelimitedParser(Parser):
    def __init__(self, dialect: Dialect, lines: list[str], context: Context) -> None:
        header = ",".join(dialect.names).lower()
        known = (name for name, pattern in FORMATS.items() if re.match(pattern, header[:2000]))
        self.info = SourceInfo(
            next(known, "Table" if dialect.has_header else "Table with no header")
        )
        stamps = sum(dialect.stamp_of(line) is not None for line in lines[:200])
        stamps_above = stamps > 1 and (len(dialect.names) > 1 or stamps < len(lines[:200]) - 1)
        trial = _Splitter(Dialect(**vars(dialect)), SourceInfo(""))
        self._splitter = _Splitter(dialect, self.info)
        trial.stamps_above = self._splitter.stamps_above = stamps_above
        first = trial.cells(lines, 1)
        self._rows = RowReader(
            first,
            self.info,
            context,
            thousands=(thousands := self._find_thousands(first, dialect)),
            has_header=dialect.has_header,
            plain_units=self.info.format in _PLAIN_UNITS,
        )
        if not self._rows.long_form:
            self._check_chosen_metrics(first)
        self._names = dialect.names
        self._decimal_mark = "," if thousands == "." and dialect.separator != "," else "."
        self._types = (
            self._bulk_types(first) if thousands != "." or dialect.separator != "," else {}
        )
        self._padding = (
            len(dialect.split(lines[first.lines[0] - 1])) - len(dialect.names) if len(first) else 0
        )
        self._last_cells = first.dense(dialect.names[-1]).to_pylist()

    def feed(self, block: bytes, first_line: int) -> Tables:
        start, dialect = 0, self._splitter.dialect
        top = max(dialect.first_line - (not dialect.has_header) - first_line + 1, 0)
        for _ in range(top):
            start = block.find(b"\n", start) + 1 or start
        if start:
            self._splitter.cells(block[: start - 1].decode().split("\n"), first_line)
            first_line += block.count(b"\n", 0, start)
        cells = self._in_bulk(block, start, first_line)
        if cells is None:
            cells = self._splitter.cells(block[start:].decode().split("\n"), first_line)
        return self._rows.read(cells)

    def finish(self, tail: bytes, line: int) -> Tables:
        text, dialect = tail.decode(), self._splitter.dialect
        if text.strip(' \t,;|"') and line >= dialect.first_line + dialect.has_header:
            cells = dialect.split(text)
            row = dialect.fit(cells)
            if not row or text.count('"') % 2 or _is_cut(row[-1].strip(), self._last_cells):
                self.info.note("skipped", CUT_OFF, [line])
                text = ""
        last = self._rows.read(self._splitter.cells([text], line))
        return self._rows.finish(last, may_be_empty=self.info.format in (MARKERS, RECORDING))

    def _find_thousands(self, first: Cells, dialect: Dialect) -> str:
        cells = {text: None for name in first.columns for text in first.texts(name)}
        mark, doubtful = thousands_mark(cells, dialect.separator)
        if doubtful:
            meaning = "thousands" if mark else "decimals"
            self.info.note(
                "warning", f"The comma in numbers like {doubtful!r} was read as {meaning}."
            )
        return mark

    def _check_chosen_metrics(self, first: Cells) -> None:
        for name in self._rows.layout.metrics or ():
            if name not in first.columns:
                raise LoadError(f"There is no column {name!r}.", self.info.preview)

    def _bulk_types(self, first: Cells) -> dict[str, pa.DataType]:
        """The columns that are read, each as the type that Arrow converts its first cells to."""
        dialect, layout = self._splitter.dialect, self._rows.layout
        if dialect.separator == SPACES or dialect.stamp_before or self._splitter.stamps_above:
            return {}
        field, value = self._rows.long_form or ("", "")
        positions = [layout.roles.get(role, "") for role in ("step", "epoch", "rank")]
        numeric = {*layout.reading_names(), *positions, *filter(layout.is_metric, dialect.names)}
        types = dict.fromkeys((*layout.roles.values(), *layout.throttle_bits), _LABEL)
        for name in numeric & set(dialect.names):
            types[name] = self._type_of(first, name, pa.float64())
        for name in layout.time.names if layout.time else ():
            assert layout.time
            hoped = pa.float64() if layout.time.scale else iso_type(layout.time)
            types[name] = self._type_of(first, name, hoped) if hoped else pa.string()
        types |= {field: _LABEL, value: pa.string()}
        return {name: types[name] for name in dialect.names if name in types}

    def _type_of(self, first: Cells, name: str, hoped: pa.DataType) -> pa.DataType:
        cells = first.dense(name).to_pylist()
        texts = [cell for cell in cells if cell is not None and cell not in _NULLS]
        if pa.types.is_floating(hoped):
            texts = [text.strip().replace(self._decimal_mark, ".") for text in texts]
        try:
            pa.array(texts, pa.string()).cast(hoped)
        except pa.ArrowInvalid:
            return pa.string()
        return hoped

    def _in_bulk(self, block: bytes, start: int, first_line: int) -> Cells | None:
        """The block's cells by way of Arrow, if each of its lines is a plain row."""
        if not self._types or self._splitter.dialect.names != self._names or start == len(block):
            return None
        quoted = b'"' in block
        if b"\r" in block or (quoted and b' "' in block):  # Arrow keeps a quote after a space
            return None
        padding = dict.fromkeys((f"\n{at}" for at in range(self._padding)), pa.null())
        try:
            table = csv.read_csv(
                pa.py_buffer(block)[start:],
                csv.ReadOptions(
                    column_names=[*self._names, *padding],
                    use_threads=len(block) > _SHORTEST_FOR_THREADS,
                ),
                csv.ParseOptions(
                    delimiter=self._splitter.dialect.separator,
                    quote_char='"' if quoted else False,
                    ignore_empty_lines=False,
                ),
                csv.ConvertOptions(
                    check_utf8=False,
                    column_types=self._types | padding,
                    null_values=_NULLS,
                    decimal_point=self._decimal_mark,
                    include_columns=[*self._types, *padding],
                ),
            )
        except pa.ArrowInvalid:
            return None
        if quoted and len(table) != count_lines(block, start):
            return None
        columns = {name: table[name].combine_chunks() for name in self._types}
        lines = np.arange(first_line, first_line + len(table))
        return Cells(lines, columns) if _has_number_in_each_row(columns) else None


def _has_number(row: list[str]) -> bool:
    return any(cell.lstrip(" -")[:1].isdigit() for cell in row)


def _has_number_in_each_row(columns: dict[str, pa.Array]) -> bool:
    """Whether some column shows that no row is a header or empty."""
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


def _is_cut(cell: str, earlier: list[str | None]) -> bool:
    """Whether the last cell of a line with no line end stops short of how earlier ones end."""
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
