"""CSV and its kin: the marker CSV, nvidia-smi, rocm-smi, amd-smi, GPU-Z and home-made tables."""

import re
from collections.abc import Callable

from wattline.data_loaders.errors import LoadError
from wattline.data_loaders.formats.bulk import BulkSplitter
from wattline.data_loaders.formats.codecarbon import CodeCarbonParser, is_codecarbon
from wattline.data_loaders.formats.dialect import SPACES, STAMP_COMMA, Dialect, find_dialect
from wattline.data_loaders.formats.splitter import Splitter, is_cut
from wattline.data_loaders.formats.tensorboard_download import download_names
from wattline.data_loaders.lines import whole_lines
from wattline.data_loaders.parser import Parser, ReadContext
from wattline.data_loaders.tables import SourceInfo, Tables
from wattline.data_loaders.tabular.cells import Cells, thousands_mark
from wattline.data_loaders.tabular.readings import HWINFO
from wattline.data_loaders.tabular.rows import CUT_OFF, RowReader
from wattline.data_loaders.tabular.samples import RECORDING

MARKER_CSV, MARKERS = "Marker CSV", "Markers"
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
SHORTEST_FOR_BULK = 1_000  # characters; a shorter file is split before Arrow has started
_GPU_AND_VALUE = re.compile(r"(?i)\b(?:gpu|card|cuda|device)\W{0,2}\d+\]?(?::| +\|| -)? +\d")
_PLAIN_UNITS = (MARKER_CSV, "nvidia-smi CSV", "amd-smi CSV")


def open_delimited(head: str, context: ReadContext) -> Parser | None:
    lines = whole_lines(head)
    dialect = find_dialect([line.rpartition("\r")[2] for line in lines], context.limits)
    if dialect is None:
        return None
    if not dialect.has_header and _GPU_AND_VALUE.search(lines[dialect.first_line - 1]):
        return None  # a monitor's line, whose first reading would be lost in its first cell
    if is_codecarbon(dialect.names) and context.choices.power not in dialect.names:
        return CodeCarbonParser(dialect, context)
    dialect.names = download_names(dialect.names, context)
    return DelimitedParser(dialect, lines, context)


class DelimitedParser(Parser):
    """Splits a table's lines into cells, in bulk where it can, for a `RowReader` to read."""

    def __init__(self, dialect: Dialect, lines: list[str], context: ReadContext) -> None:
        header = ",".join(dialect.names).lower()
        known = (name for name, pattern in FORMATS.items() if re.match(pattern, header[:2000]))
        self.info = SourceInfo(
            next(known, "Table" if dialect.has_header else "Table with no header")
        )
        stamps = sum(dialect.stamp_of(line) is not None for line in lines[:200])
        stamps_above = stamps > 1 and (len(dialect.names) > 1 or stamps < len(lines[:200]) - 1)
        trial = Splitter(Dialect(**vars(dialect)), SourceInfo(""))
        self._splitter = Splitter(dialect, self.info)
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
        gpu_column = self._rows.layout.roles.get("gpu")
        in_a_header = gpu_column in {*dialect.names, *trial.dialect.names}
        if gpu_column and in_a_header and self._rows.layout.readings:
            gpus = {
                text.strip() for text in first.dense(gpu_column).drop_null().unique().to_pylist()
            }
            self._splitter.gpu_column = gpu_column
            self._splitter.only_gpu = gpus.pop() if len(gpus) == 1 else None
        self._bulk = None
        irregular = dialect.separator == SPACES or dialect.stamp_before or stamps_above
        irregular = irregular or self._splitter.gpu_column not in (None, *dialect.names)
        is_long = sum(map(len, lines)) >= SHORTEST_FOR_BULK
        if is_long and not irregular and (thousands, dialect.separator) != (".", ","):
            row = dialect.split(lines[first.lines[0] - 1]) if len(first) else []
            padding = len(row) - len(dialect.names)
            self._bulk = BulkSplitter(dialect, first, self._rows, thousands, padding)
        last_names = {dialect.names[-1], trial.dialect.names[-1]}  # a later header may differ
        self._last_cells = {name: first.dense(name).to_pylist() for name in last_names}

    def prepare(self, block: bytes, first_line: int) -> Callable[[], Tables]:
        dialect = self._splitter.dialect
        bulk = self._usable_bulk()
        if not bulk or first_line <= dialect.first_line or dialect.comma_in_stamps:
            return super().prepare(block, first_line)
        cells = bulk.cells(block, 0, first_line)
        # The blocks before this one may yet bring another header.
        return lambda: (
            self._rows.read(cells)
            if cells and self._usable_bulk()
            else self.feed(block, first_line)
        )

    def _usable_bulk(self) -> BulkSplitter | None:
        fits = self._bulk and self._bulk.names == self._splitter.dialect.names
        return self._bulk if fits and not self._splitter.units else None

    def feed(self, block: bytes, first_line: int) -> Tables:
        # The title and the header are read line by line, and the rest in bulk if it can be.
        start, dialect = 0, self._splitter.dialect
        top = max(dialect.first_line - (not dialect.has_header) - first_line + 1, 0)
        for _ in range(top):
            start = block.find(b"\n", start) + 1 or start
        if start:
            self._splitter.rows(block[: start - 1].decode().split("\n"), first_line)
            first_line += block.count(b"\n", 0, start)
        cells = None
        if dialect.comma_in_stamps:
            block, start = STAMP_COMMA.sub(".", block[start:].decode()).encode(), 0
        if bulk := self._usable_bulk():
            cells = bulk.cells(block, start, first_line)
        if cells is None:
            cells = self._splitter.cells(block[start:].decode().split("\n"), first_line)
        return self._rows.read(cells)

    def finish(self, tail: bytes, line: int) -> Tables:
        text, dialect = tail.decode(), self._splitter.dialect
        if text.strip(' \t,;|"') and line >= dialect.first_line + dialect.has_header:
            cells = dialect.split(text)
            row = dialect.fit(cells)
            earlier = self._last_cells.get(dialect.names[-1], [])
            if not row or text.count('"') % 2 or is_cut(row[-1].strip(), earlier):
                self.info.note("skipped", CUT_OFF, [line])
                text = ""
        last = self._rows.read(self._splitter.cells([text], line)) if text else Tables()
        return self._rows.finish(last, self.info.format in (MARKERS, RECORDING))

    def _find_thousands(self, first: Cells, dialect: Dialect) -> str:
        cells = [cell for column in first.columns.values() for cell in column.to_pylist()]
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
