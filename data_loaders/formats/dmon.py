"""`nvidia-smi dmon` and `dcgmi dmon`: columns separated by spaces, under a header that repeats."""

import re
from collections.abc import Sequence
from typing import ClassVar

from wattline.data_loaders.formats.records import RecordCutter, RecordParser
from wattline.data_loaders.lines import whole_lines
from wattline.data_loaders.parser import Parser, ReadContext
from wattline.data_loaders.stamps import split_leading_time
from wattline.data_loaders.tables import GpuInfo
from wattline.data_loaders.tabular.cells import Record, is_missing, quantity


class Dmon(RecordCutter):
    FORMAT = "nvidia-smi dmon"
    HEADER = re.compile(r"#\s*((?:date\s+)?(?:time\s+)?gpu\s+(?!pid\b)\w.*)", re.I)
    UNITS_ROW = re.compile(r"#.*")
    ROW = re.compile(r"\s*(\d.*)")
    # `mem` is the share of time that memory was busy, and not how much is used.
    COLUMNS: ClassVar[dict[str, str]] = {
        "date": "date",
        "time": "time",
        "gpu": "gpu_id",
        "pwr": "power [W]",
        "fb": "memory used [MiB]",
        "sm": "utilization [%]",
        "gtemp": "temperature [C]",
        "temp": "temperature [C]",
        "pclk": "sm clock [MHz]",
    }

    _names: Sequence[str] = ()  # of the latest header
    _row_length = 0
    _last_gpu = ""

    def cut(self, text: str, line: int) -> Record | None:
        record, rest = {}, text.strip()
        if "time" not in self._names or "#" in rest:  # a shell loop may stamp each line
            stamp, rest = split_leading_time(rest)
            record = {"time": stamp} if stamp else {}
        if header := self.HEADER.fullmatch(rest):
            self._names = header[1].lower().split()
        elif cells := self._cells(rest):
            self._row_length = len(text.rstrip())
            self._last_gpu = cells.get("gpu") or cells["entity"]
            return record | {self.COLUMNS[it]: cells[it] for it in cells if it in self.COLUMNS}
        elif self._last_gpu and rest.upper().startswith("GPU-I"):  # a MIG slice, under its GPU
            self.info.gpus.setdefault(("", self._last_gpu), GpuInfo()).mig = True
        elif not self.UNITS_ROW.fullmatch(rest):
            self.info.note("skipped", "Lines that do not have the table's columns.", [line])
        return None

    def is_whole(self, tail: str) -> bool:
        return len(tail.rstrip()) >= self._row_length

    def _cells(self, text: str) -> Record | None:
        row = self.ROW.fullmatch(text)
        cells = row[1].split() if row else []
        if len(cells) != len(self._names) or not cells:
            return None
        record = dict(zip(self._names, cells, strict=True))
        gpu = record.get("gpu") or record.get("entity", "")
        return record if quantity(gpu) and not is_missing(gpu) else None


class DcgmiDmon(Dmon):
    """Reads `dcgmi dmon`. It skips MIG instances (`GPU-I`), which repeat their GPU's power."""

    FORMAT = "dcgmi dmon"
    HEADER = re.compile(r"#\s*((?:entity\s+|gpu\s+(?=(?-i:[A-Z#]{5})\b))\w.*)", re.I)
    UNITS_ROW = re.compile(r"(?:#|id\b|gpu-c?i\b).*", re.I)
    ROW = re.compile(r"(?:GPU\s+)?(\d.*)", re.I)
    COLUMNS: ClassVar[dict[str, str]] = {
        "entity": "gpu_id",
        "gpu": "gpu_id",
        "power": "power [W]",
        "powinst": "power instant [W]",
        "fbusd": "memory used [MiB]",
        "fbttl": "memory total [MiB]",
        "gputl": "utilization [%]",
        "tmptr": "temperature [C]",
        "smclk": "sm clock [MHz]",
        "dvcctr": "throttle",
        "totec": "energy counter [mJ]",
        "pmlmt": "power limit [W]",
        "eplmt": "enforced power limit [W]",
    }


def open_dmon(head: str, context: ReadContext) -> Parser | None:
    lines = [line for line in whole_lines(head)[:200] if line.strip()]
    marked = [line[line.index("#") :].strip() for line in lines[:30] if "#" in line]
    for cutter in (DcgmiDmon, Dmon):
        if any(map(cutter.HEADER.fullmatch, marked)):
            trial = cutter(context.limits)
            if len(list(trial.records("\n".join(lines), 1))) >= max(trial.info.skipped_lines, 1):
                return RecordParser(cutter, head, context)
    return None
