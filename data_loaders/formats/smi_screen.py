"""What plain `nvidia-smi` prints, saved again and again: its table, or `-q` as text or XML."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import lru_cache

from wattline.data_loaders.errors import Reread
from wattline.data_loaders.formats.records import RecordParser
from wattline.data_loaders.lines import whole_lines
from wattline.data_loaders.parser import Parser, ReadContext
from wattline.data_loaders.stamps import lone_time
from wattline.data_loaders.tables import GpuInfo
from wattline.data_loaders.tabular.cells import Record

_BANNER = "| NVIDIA-SMI "
_GPU = re.compile(
    r"\|\s+(?P<gpu>\d+)\s+(?P<name>[^|]{1,60}?)\s+(?:On|Off|TCC|WDDM|MCDM|N/A|ERR!)\s*\|\s*\w+:\w"
)
_READINGS = re.compile(
    r"\|\s*\S+\s+(?P<temperature>\S+)\s+\S+\s+(?P<power>\S+) +/ +(?P<limit>[^\s|]+)\s*"
    r"\|\s*(?:(?P<memory>\S+) +/ +(?P<total>[^\s|]+)|[^|]*)\s*\|\s*(?P<utilization>\S+)\s"
)
_MIG_ENABLED = re.compile(r"\|[^|]*\|[^|]*\|\s*Enabled\*?\s*\|")
# Only compute processes: the desktop's graphics processes hardly draw power.
_PROCESS = re.compile(r"\|\s+(?P<gpu>\d+)\s+(?:\S+\s+\S+\s+)?(?P<pid>\d+)\s+(?:M\+)?C\s")
_MAX_PROCESSES = 1_000  # for each GPU; past this, the one that ended first is forgotten
_TABLE_COLUMNS = (  # of the groups of _READINGS
    *("temperature [C]", "power [W]", "power limit [W]"),
    *("memory used [MiB]", "memory total [MiB]", "utilization [%]"),
)
# Each column's section and key, as the XML spells them. Other sections reuse the keys, for BAR1
# memory or a whole module's power.
_REPORT_KEYS = {
    "name": "/product_name",
    "uuid": "/(gpu_)?uuid",
    "mig": "mig_mode/current(_mig)?",
    "memory used [MiB]": "fb_memory_usage/used",
    "memory total [MiB]": "fb_memory_usage/total",
    "utilization [%]": "utilization/gpu(_util)?",
    "temperature [C]": "temperature/gpu(_current)?_temp",
    "sm clock [MHz]": "clocks/sm(_clock)?",
    "power limit [W]": "(gpu_)?power_readings/(current_)?power_limit",
    "power [W]": "(gpu_)?power_readings/(average_|instant_|instantaneous_)?power_draw",
}
_TRAINING = re.compile(r"(?i)\b(?:loss|epoch|accuracy)")
_TAG = re.compile(r"""<(?P<end>/?)(?P<name>\w+)(?: id="(?P<id>[^"<]*)")?[^<>]*>(?P<text>[^<]*)""")


def open_smi_screen(head: str, context: ReadContext) -> Parser | None:
    """Open nvidia-smi's output, but not a training log that prints a table or two."""
    if not any(sign in head for sign in ("<nvidia_smi_log>", "NVSMI LOG", _BANNER)):
        return None
    lines = [line.strip() for line in whole_lines(head) if line.strip()]
    if any("<nvidia_smi_log>" in line for line in lines[:8]):
        return SmiXml.open(head, context)
    # A report on eight GPUs is longer than the head, so one may be all that shows.
    is_alone = head.count("\nTimestamp ") > 1 or not _TRAINING.search(head)
    if is_alone and any("NVSMI LOG" in line for line in lines[:5]):
        return SmiReport.open(head, context)
    others = [line for line in lines if line[0] not in "|+" and not lone_time(line)]
    most = len(lines) // 2 if head.count(_BANNER) > 1 else 2
    is_table = _BANNER in head and len(others) <= most and not _TRAINING.search("\n".join(others))
    return SmiTable.open(head, context) if is_table else None


class SmiTable(RecordParser):
    FORMAT = "nvidia-smi tables"
    _next_time = _time = _last_gpu = ""

    def __init__(self, context: ReadContext) -> None:
        super().__init__(context)
        self._gpu: Record = {}
        self._counts: Counter[str] = Counter()  # of each GPU's readings

    def cut(self, text: str, line: int) -> Iterator[Record]:
        text, gpu, self._gpu = text.strip(), self._gpu, {}
        if text[0] not in "|+":
            self._next_time = lone_time(text) or self._next_time
        elif text.startswith(_BANNER):
            self._time, self._next_time = self._next_time, ""
        elif gpu and (found := _READINGS.match(text[:200])):
            readings = dict(zip(_TABLE_COLUMNS, found.groups(""), strict=True))
            self._last_gpu = gpu["gpu_id"]
            self._counts[self._last_gpu] += 1
            yield {"time": self._time, **gpu, **readings}
        elif gpu:
            self.info.note("skipped", "Rows of a GPU that cannot be read.", [line])
        elif ":" in text and (found := _GPU.match(text[:200])):
            self._gpu = {"gpu_id": found["gpu"], "name": found["name"]}
        elif "Enabled" in text and self._last_gpu and _MIG_ENABLED.fullmatch(text[:200]):
            self.info.gpus.setdefault(("", self._last_gpu), GpuInfo()).mig = True
        elif (found := _PROCESS.match(text[:200])) and found["gpu"] in self._counts:
            self._note_process(found["gpu"], found["pid"])

    def _note_process(self, gpu: str, pid: str) -> None:
        processes = self.info.gpus.setdefault(("", gpu), GpuInfo()).processes
        reading = self._counts[gpu] - 1
        processes[pid] = processes.pop(pid, (reading, reading))[0], reading
        if len(processes) > _MAX_PROCESSES:
            del processes[next(iter(processes))]

    def is_whole(self, tail: str) -> bool:
        return not self._gpu or tail.rstrip().endswith("|")


class SmiReport(RecordParser):
    """Gives a record for each reading, so that none waits for the end of its GPU's part."""

    FORMAT = "nvidia-smi report"
    _time = _gpu = _section = ""
    _has_power = False
    _reports = 0

    def cut(self, text: str, line: int) -> Iterable[Record]:
        key, _, value = (part.strip() for part in text.partition(" : "))
        indent = len(text) - len(text.lstrip())
        if key == "Timestamp" and not indent:
            self._time, self._reports = value, self._reports + 1
        elif text.startswith("GPU "):
            self._gpu, self._has_power = key[4:], False
        elif indent <= 4:
            self._section = "" if value else key
        if self._reports < 2 and not indent and _TRAINING.search(text):
            raise Reread(text_log=True)  # the report was only a training log's set-up
        return self._reading(f"{self._section}/{key}", value) if value and indent <= 8 else []

    def is_whole(self, tail: str) -> bool:
        return not tail.rstrip()[-1:].isdigit()

    def _reading(self, key: str, value: str) -> Iterator[Record]:
        name = _column_of(key[:100])
        # Of an average and an instant reading, the first with a value is read.
        is_spare = name == "power [W]" and (self._has_power or value == "N/A")
        if name and not is_spare and (name != "mig" or value == "Enabled"):
            self._has_power |= name == "power [W]"
            yield {"time": self._time, "gpu_id": self._gpu, name: value}


class SmiXml(SmiReport):
    """Reads tag by tag: a loop's output is many documents, and the last may be cut off."""

    FORMAT = "nvidia-smi XML"
    _path: tuple[str, ...] = ()  # the open tags within a <gpu>

    def cut(self, text: str, line: int) -> Iterator[Record]:
        for tag in _TAG.finditer(text):
            name, value, path = tag["name"], tag["text"].strip(), self._path
            if tag["end"]:
                self._path = path[: path.index(name)] if name in path else path
            elif name == "gpu":
                self._gpu, self._has_power, self._path = tag["id"] or "0", False, ()
            elif name == "timestamp":
                self._time = value
            elif text.startswith("</", tag.end()):
                yield from self._reading(f"{'/'.join(path)}/{name}", value)
            elif not tag[0].rstrip().endswith("/>") and len(path) < self.limits.json_depth:
                self._path = (*path, name)

    def is_whole(self, tail: str) -> bool:
        return tail.rstrip().endswith(">")


@lru_cache(maxsize=2**10)
def _column_of(key: str) -> str | None:
    key = key.lower().replace(" ", "_")
    return next((name for name, it in _REPORT_KEYS.items() if re.fullmatch(it, key)), None)
