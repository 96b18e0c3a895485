"""What plain `nvidia-smi` prints, saved again and again: its table, or its `-q` report."""

import re

from wattline.data_loaders.formats.records import RecordCutter, RecordParser
from wattline.data_loaders.limits import Limits
from wattline.data_loaders.lines import whole_lines
from wattline.data_loaders.parser import Parser, ReadContext
from wattline.data_loaders.stamps import lone_time
from wattline.data_loaders.tabular.cells import Record

_BANNER = "| NVIDIA-SMI "
_GPU = re.compile(
    r"\|\s+(?P<gpu>\d+)\s+(?P<name>[^|]{1,60}?)\s+(?:On|Off|TCC|WDDM|MCDM|N/A|ERR!)\s*\|\s*\w+:\w"
)
_READINGS = re.compile(
    r"\|\s*\S+\s+(?P<temperature>\S+)\s+\S+\s+(?P<power>\S+) +/ +(?P<limit>[^\s|]+)\s*"
    r"\|\s*(?:(?P<memory>\S+) +/ +(?P<total>[^\s|]+)|[^|]*)\s*\|\s*(?P<utilization>\S+)\s"
)
_TABLE_COLUMNS = {
    "power": "power [W]",
    "limit": "power limit [W]",
    "memory": "memory used [MiB]",
    "total": "memory total [MiB]",
    "utilization": "utilization [%]",
    "temperature": "temperature [C]",
}
# By section and key. Other sections reuse the keys, for BAR1 memory or a whole module's power.
_REPORT_COLUMNS = {
    ("", "Product Name"): "name",
    ("", "GPU UUID"): "uuid",
    ("FB Memory Usage", "Used"): "memory used [MiB]",
    ("FB Memory Usage", "Total"): "memory total [MiB]",
    ("Utilization", "Gpu"): "utilization [%]",
    ("Utilization", "GPU"): "utilization [%]",
    ("Temperature", "GPU Current Temp"): "temperature [C]",
    ("Clocks", "SM"): "sm clock [MHz]",
    ("Power Readings", "Power Draw"): "power [W]",
    ("Power Readings", "Power Limit"): "power limit [W]",
    ("GPU Power Readings", "Power Draw"): "power [W]",
    ("GPU Power Readings", "Average Power Draw"): "power [W]",
    ("GPU Power Readings", "Instantaneous Power Draw"): "power [W]",
    ("GPU Power Readings", "Current Power Limit"): "power limit [W]",
}


def open_smi_screen(head: str, context: ReadContext) -> Parser | None:
    """Open nvidia-smi's output, but not a training log that prints a table or two."""
    lines = [line.strip() for line in whole_lines(head) if line.strip()]
    if sum("NVSMI LOG" in line for line in lines[:5]) and head.count("\nTimestamp ") > 1:
        return RecordParser(SmiReport, head, context)
    tables = head.count(_BANNER)
    if not tables:
        return None
    others = [line for line in lines if line[0] not in "|+" and not lone_time(line)]
    trains = re.search(r"(?i)\b(?:loss|epoch|accuracy)", "\n".join(others))
    if trains or len(others) > (len(lines) // 2 if tables > 1 else 2):
        return None
    return RecordParser(SmiTable, head, context)


class SmiTable(RecordCutter):
    FORMAT = "nvidia-smi tables"

    def __init__(self, limits: Limits) -> None:
        super().__init__(limits)
        self._next_time = self._time = ""
        self._gpu: Record = {}

    def cut(self, text: str, line: int) -> Record | None:
        text, gpu, self._gpu = text.strip(), self._gpu, {}
        if text[0] not in "|+":
            self._next_time = lone_time(text) or self._next_time
        elif text.startswith(_BANNER):
            self._time, self._next_time = self._next_time, ""
        elif gpu and (found := _READINGS.match(text[:200])):
            readings = {name: found[key] or "" for key, name in _TABLE_COLUMNS.items()}
            return {"time": self._time, **gpu, **readings}
        elif gpu:
            self.info.note("skipped", "Rows of a GPU that cannot be read.", [line])
        elif ":" in text and (found := _GPU.match(text[:200])):
            self._gpu = {"gpu_id": found["gpu"], "name": found["name"]}
        return None

    def is_whole(self, tail: str) -> bool:
        return not self._gpu or tail.rstrip().endswith("|")


class SmiReport(RecordCutter):
    """Gives a record for each reading, so that none waits for the end of its GPU's part."""

    FORMAT = "nvidia-smi report"

    def __init__(self, limits: Limits) -> None:
        super().__init__(limits)
        self._place = {"time": "", "gpu_id": ""}
        self._section = ""
        self._has_power = False

    def cut(self, text: str, line: int) -> Record | None:
        key, _, value = (part.strip() for part in text.partition(" : "))
        indent = len(text) - len(text.lstrip())
        if key == "Timestamp" and not indent:
            self._place["time"] = value
        elif text.startswith("GPU "):
            self._place["gpu_id"], self._has_power = key[4:], False
        elif indent <= 4:
            self._section = "" if value else key
        name = _REPORT_COLUMNS.get((self._section, key)) if indent <= 8 else None
        if name == "power [W]":  # of an average and an instant reading, the first with a value
            name = None if self._has_power or value == "N/A" else name
            self._has_power |= name is not None
        return {**self._place, name: value} if name else None

    def is_whole(self, tail: str) -> bool:
        return not tail.rstrip()[-1:].isdigit()
