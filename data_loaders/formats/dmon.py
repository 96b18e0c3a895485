"""`nvidia-smi dmon` and `dcgmi dmon`: columns separated by spaces, under a header that repeats."""

import re
from collections.abc import Iterator, Sequence

from wattline.data_loaders.formats.records import RecordParser
from wattline.data_loaders.lines import whole_lines
from wattline.data_loaders.parser import Parser, ReadContext
from wattline.data_loaders.stamps import split_leading_time
from wattline.data_loaders.tables import GpuInfo
from wattline.data_loaders.tabular.cells import Record, quantity

# `mem` is the share of time that memory was busy, and not how much is used.
_SPELLINGS = {
    "date": "date",
    "time": "time",
    "gpu_id": "gpu entity",
    "power [W]": "pwr power",
    "power instant [W]": "powinst",
    "power limit [W]": "pmlmt",
    "enforced power limit [W]": "eplmt",
    "memory used [MiB]": "fb fbusd",
    "memory total [MiB]": "fbttl",
    "utilization [%]": "sm gputl",
    "temperature [C]": "gtemp temp tmptr",
    "sm clock [MHz]": "pclk smclk",
    "throttle": "dvcctr",
    "energy counter [mJ]": "totec",
}
_COLUMNS = {word: column for column, words in _SPELLINGS.items() for word in words.split()}
_HEADER = re.compile(r"#\s*((?:date\s+)?(?:time\s+)?(?:gpu|entity)\s+(?!pid\b)\w.*)", re.I)
_DCGMI = re.compile(r"#\s*(?i:entity\s|gpu\s+(?-i:[A-Z#]{5})\b)")
_NO_ROW = re.compile(r"#|id\b|gpu-c?i\b", re.I)  # units, or a MIG slice with its GPU's power
_ROW = re.compile(r"(?:GPU\s+)?(\d.*)", re.I)


def open_dmon(head: str, context: ReadContext) -> Parser | None:
    lines = [line for line in whole_lines(head)[:200] if line.strip()] if "#" in head else []
    marked = [line[line.index("#") :].strip() for line in lines[:30] if "#" in line]
    if not any(map(_HEADER.fullmatch, marked)):
        return None
    trial = Dmon(context)
    rows = list(trial.records("\n".join(lines), 1))
    return Dmon.open(head, context) if len(rows) >= max(trial.info.skipped_lines, 1) else None


class Dmon(RecordParser):
    FORMAT = "nvidia-smi dmon"
    _names: Sequence[str] = ()  # of the latest header
    _row_length = 0
    _last_gpu = ""

    def cut(self, text: str, line: int) -> Iterator[Record]:
        stamp, rest = None, text.strip()
        if "time" not in self._names or "#" in rest:  # a shell loop may stamp each line
            stamp, rest = split_leading_time(rest)
        cells = row[1].split() if (row := _ROW.fullmatch(rest)) else []
        named = zip(self._names, cells if len(cells) == len(self._names) else (), strict=False)
        record = {_COLUMNS[name]: cell for name, cell in named if name in _COLUMNS}
        if header := _HEADER.fullmatch(rest):
            self._names = header[1].lower().split()
            self.info.format = "dcgmi dmon" if _DCGMI.match(rest) else self.FORMAT
        elif quantity(record.get("gpu_id", "")):
            self._row_length, self._last_gpu = len(text.rstrip()), record["gpu_id"]
            yield {"time": stamp} | record if stamp else record
        elif self._last_gpu and rest.upper().startswith("GPU-I"):  # a MIG slice, under its GPU
            self.info.gpus.setdefault(("", self._last_gpu), GpuInfo()).mig = True
        elif not _NO_ROW.match(rest):
            self.info.note("skipped", "Lines that do not have the table's columns.", [line])

    def is_whole(self, tail: str) -> bool:
        return len(tail.rstrip()) >= self._row_length
