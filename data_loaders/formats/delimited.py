"""CSV and its kin: the marker CSV, nvidia-smi, rocm-smi, amd-smi, GPU-Z and home-made tables."""

import re
from collections.abc import Callable
from pathlib import PurePosixPath

from wattline.data_loaders import names
from wattline.data_loaders.errors import LoadError
from wattline.data_loaders.formats.codecarbon import CodeCarbonParser, is_codecarbon
from wattline.data_loaders.formats.dialect import SPACES, STAMP_COMMA, Dialect, find_dialect
from wattline.data_loaders.formats.splitter import BulkSplitter, Splitter
from wattline.data_loaders.lines import whole_lines
from wattline.data_loaders.parser import Parser, ReadContext
from wattline.data_loaders.tables import SourceInfo, Tables
from wattline.data_loaders.tabular.cells import Cells, as_mask, note_lines, thousands_mark
from wattline.data_loaders.tabular.columns import header_names
from wattline.data_loaders.tabular.readings import HWINFO, MARKER_CSV
from wattline.data_loaders.tabular.rows import CUT_OFF, RowReader
from wattline.data_loaders.tabular.samples import RECORDING
from wattline.data_loaders.tabular.unnamed import NO_HEADER
from wattline.data_loaders.text.tail import is_cut_off

MARKERS = "Markers"
# A format's name, by a pattern for its header: the names in lower case, joined by commas.
FORMATS = {
    MARKER_CSV: r"(?=.*gpu.id).*record.step",
    MARKERS: r"time,marker$",
    RECORDING: r"time,host,gpu,uuid,",
    "nvidia-smi CSV": r".*\b(?:power\.draw|memory\.used|utilization\.gpu)",
    "rocm-smi CSV": r"(?:.*,)?device,.*(?:graphics package power|gpu use \(%\)|vram total)",
    "amd-smi CSV": r"(?:timestamp,)?gpu,(?:.*,)?(?:gfx|gfx_clk|gfx_activity|socket_power)(?:,|$)",
    "GPU-Z log": r"date,gpu (?:core )?clock \[",
    HWINFO: r"date,time,.*\[(?:mhz|yes/no)\]",
    "xpu-smi CSV": r"timestamp,deviceid,",
    "Ultralytics CSV": r"epoch,.*train/(?:box_)?loss.*metrics/",
}
SHORTEST_FOR_BULK = 16_000  # characters; a shorter head is the whole file
TENSORBOARD_HEADER = ["Wall time", "Step", "Value"]
# The Scalars tab saves `run-RUN-tag-TAG.csv`, and the Time Series tab `RUN.csv`. A browser turns
# slashes into underscores, and numbers a second download.
_SAVED = re.compile(r"(?:run-(?P<run>.*?)-tag-)?(?P<tag>.*?)(?: ?\(\d+\))?(?:\.(?:csv|json|gz))*")
_GPU_AND_VALUE = re.compile(r"(?i)\b(?:gpu|card|cuda|device)\W{0,2}\d+\]?(?::| +\|| -)? +\d")
_SAME_GPU = "Rows under a header with no GPU column were taken to be of the file's only GPU."
_WHICH_GPU = "Rows under a header with no GPU column were left out, since their GPU is not known."


def open_delimited(head: str, context: ReadContext) -> Parser | None:
    lines = whole_lines(head)
    if not (dialect := find_dialect([line.rpartition("\r")[2] for line in lines], context.limits)):
        return None
    if not dialect.has_header and _GPU_AND_VALUE.search(lines[dialect.first_line - 1]):
        return None  # a monitor's line, whose first reading would be lost in its first cell
    if is_codecarbon(dialect.names) and context.choices.power not in dialect.names:
        return CodeCarbonParser(dialect, context)
    dialect.names = download_names(dialect.names, context)
    return DelimitedParser(dialect, lines, context)


def download_names(header: list[str], context: ReadContext) -> list[str]:
    """In a download from TensorBoard, replace `Value` by what the file's name says of the curve."""
    is_download = {it.lower() for it in TENSORBOARD_HEADER} <= {it.lower() for it in header}
    named = is_download and _SAVED.fullmatch(PurePosixPath(context.path).name)
    if not named or "Value" in (context.choices.metrics or ()):
        return header
    run, tag = named["run"] or named["tag"], named["tag"]
    if not (named["run"] or names.names_curve(tag)) or names.role_of(tag):
        tag = "Value"
    splits = [word for word in names.words(run) if names.split_of(word)]
    curve = f"{splits[-1]}/{tag}" if splits and not names.split_of(tag) else tag
    renamed = {"value": curve, "step": "epoch" if tag.startswith("epoch_") else "Step"}  # Keras's
    return header_names([renamed.get(name.lower(), name) for name in header])


class DelimitedParser(Parser):
    """Splits a table's lines into cells, in bulk where it can, for a `RowReader` to read."""

    def __init__(self, dialect: Dialect, lines: list[str], context: ReadContext) -> None:
        header = ",".join(dialect.names).lower()[:2000]
        known = (name for name, pattern in FORMATS.items() if re.match(pattern, header))
        self.info = SourceInfo(next(known, "Table" if dialect.has_header else NO_HEADER))
        stamps = sum(dialect.stamp_of(line) is not None for line in lines[:200])
        is_lone = len(dialect.names) == 1 and stamps >= len(lines[:200]) - 1  # they are the rows
        dialect.stamps_above = stamps > 1 and not is_lone
        self._trial, self._lines_tried = Splitter(dialect, SourceInfo("")), len(lines)
        first = self._trial.cells(lines, 1)
        thousands = thousands_mark(first, dialect.separator, self.info)
        first.thousands = dialect.thousands = self._trial.dialect.thousands = thousands
        self._splitter = Splitter(dialect, self.info)
        self._rows = RowReader(first, self.info, context)
        for name in () if self._rows.long_form else self._rows.layout.metrics or ():
            if name not in first.columns:
                raise LoadError(f"There is no column {name!r}.", self.info.preview)
        self._first = first  # shows a last line to be cut off, and which GPUs there are
        self._bulk = None
        irregular = dialect.separator == SPACES or dialect.stamp_before or dialect.stamps_above
        irregular = irregular or (dialect.thousands, dialect.separator) == (".", ",")
        if sum(map(len, lines)) >= SHORTEST_FOR_BULK and not irregular:
            row = dialect.split(lines[first.lines[0] - 1]) if len(first) else []
            types = self._rows.column_types(dialect.names)
            self._bulk = BulkSplitter(dialect, first, types, len(row) - len(dialect.names))

    def _usable_bulk(self) -> BulkSplitter | None:
        fits = self._bulk and self._bulk.dialect.names == self._splitter.dialect.names
        return self._bulk if fits and not self._splitter.units else None

    def prepare(self, block: bytes, first_line: int) -> Callable[[], Tables]:
        dialect, bulk = self._splitter.dialect, self._usable_bulk()
        is_plain = bulk and first_line > dialect.first_line and not dialect.comma_in_stamps
        cells = bulk.cells(block, 0, first_line) if bulk and is_plain else None
        by_line = super().prepare(block, first_line)  # earlier blocks may yet bring another header
        return lambda: self._read(cells) if cells and self._usable_bulk() else by_line()

    def feed(self, block: bytes, first_line: int) -> Tables:
        dialect, bulk, start = self._splitter.dialect, self._usable_bulk(), 0
        if not bulk and first_line == 1 and block.count(b"\n") == self._lines_tried:
            self.info.notes |= self._trial.info.notes  # a short file has been split already
            self._splitter, self._trial.info = self._trial, self.info
            return self._read(self._first)
        if dialect.comma_in_stamps:
            block = STAMP_COMMA.sub(".", block.decode()).encode()
        # The title and the header are read line by line, and the rest in bulk if it can be.
        for _ in range(dialect.first_line + dialect.has_header - first_line):
            start = block.find(b"\n", start) + 1 or start
        if cells := bulk and bulk.cells(block, start, first_line + block.count(b"\n", 0, start)):
            list(self._splitter.records(block[:start].decode().split("\n"), first_line))
        return self._read(cells or self._splitter.cells(block.decode().split("\n"), first_line))

    def finish(self, tail: bytes, line: int) -> Tables:
        text, dialect = tail.decode(), self._splitter.dialect
        if text.strip(' \t,;|"') and line >= dialect.first_line + dialect.has_header:
            row = dialect.fit(dialect.split(text))
            above = self._first.dense(dialect.names[-1]).filter(self._first.lines < line)
            earlier = [cell.replace(",", ".") for cell in above.drop_null().to_pylist()]
            if not row or text.count('"') % 2 or is_cut_off(row[-1].replace(",", "."), earlier, 20):
                self.info.note("skipped", CUT_OFF, [line])
                text = ""
        last = self._read(self._splitter.cells([text], line)) if text else Tables()
        return self._rows.finish(last, self.info.format in (MARKERS, RECORDING))

    def _read(self, cells: Cells) -> Tables:
        """Read rows, of which some may stand under a header that lacks the GPU column."""
        name = self._rows.layout.roles.get("gpu", "")
        is_column = name in self._first.columns or (name and not self._rows.long_form)
        if is_column and (name in cells.rows or name not in cells.columns):
            gpus, column = set(self._first.texts(name)), cells.dense(name)
            lines = cells.lines[as_mask(column.is_null())]
            if len(gpus) == 1:
                cells.columns[name] = column.fill_null(*gpus)
                cells.rows.pop(name, None)
                note_lines(self.info, "assumed", _SAME_GPU, lines)
            else:
                note_lines(self.info, "warning", _WHICH_GPU, lines)
        return self._rows.read(cells)
