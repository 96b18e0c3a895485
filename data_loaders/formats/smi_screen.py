"""What plain `nvidia-smi` prints, saved again and again: its table, or `-q` as text or XML."""

import re
from collections import Counter
from collections.abc import Iterator

from wattline.data_loaders.errors import Reread
from wattline.data_loaders.formats.records import RecordCutter, RecordParser
from wattline.data_loaders.limits import Limits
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
_TABLE_COLUMNS = {
    "power": "power [W]",
    "limit": "power limit [W]",
    "memory": "memory used [MiB]",
    "total": "memory total [MiB]",
    "utilization": "utilization [%]",
    "temperature": "temperature [C]",
}
# By section and key, as `_plain` spells them. Other sections reuse the keys, for BAR1 memory or a
# whole module's power.
_REPORT_COLUMNS = {
    (section, key): column
    for sections, keys, column in (
        ("", "product_name", "name"),
        ("", "gpu_uuid uuid", "uuid"),
        ("fb_memory_usage", "used", "memory used [MiB]"),
        ("fb_memory_usage", "total", "memory total [MiB]"),
        ("utilization", "gpu gpu_util", "utilization [%]"),
        ("temperature", "gpu_current_temp gpu_temp", "temperature [C]"),
        ("clocks", "sm sm_clock", "sm clock [MHz]"),
        ("power_readings gpu_power_readings", "power_limit current_power_limit", "power limit [W]"),
        (
            "power_readings gpu_power_readings",
            "power_draw average_power_draw instantaneous_power_draw instant_power_draw",
            "power [W]",
        ),
    )
    for section in sections.split(" ")
    for key in keys.split()
}
_TRAINING = re.compile(r"(?i)\b(?:loss|epoch|accuracy)")
_TAG = re.compile(r"""<(?P<end>/?)(?P<name>\w+)(?: id="(?P<id>[^"<]*)")?[^<>]*>(?P<text>[^<]*)""")


def open_smi_screen(head: str, context: ReadContext) -> Parser | None:
    """Open nvidia-smi's output, but not a training log that prints a table or two."""
    lines = [line.strip() for line in whole_lines(head) if line.strip()]
    if any("<nvidia_smi_log>" in line for line in lines[:8]):
        return RecordParser(SmiXml, head, context)
    # A report on eight GPUs is longer than the head, so one may be all that shows.
    reports = head.count("\nTimestamp ")
    if any("NVSMI LOG" in line for line in lines[:5]) and (
        reports > 1 or not _TRAINING.search(head)
    ):
        return RecordParser(SmiReport, head, context)
    tables = head.count(_BANNER)
    if not tables:
        return None
    others = [line for line in lines if line[0] not in "|+" and not lone_time(line)]
    trains = _TRAINING.search("\n".join(others))
    if trains or len(others) > (len(lines) // 2 if tables > 1 else 2):
        return None
    return RecordParser(SmiTable, head, context)


class SmiTable(RecordCutter):
    FORMAT = "nvidia-smi tables"

    def __init__(self, limits: Limits) -> None:
        super().__init__(limits)
        self._next_time = self._time = ""
        self._gpu: Record = {}
        self._last_gpu = ""
        self._counts: Counter[str] = Counter()  # of each GPU's readings

    def cut(self, text: str, line: int) -> Record | None:
        text, gpu, self._gpu = text.strip(), self._gpu, {}
        if text[0] not in "|+":
            self._next_time = lone_time(text) or self._next_time
        elif text.startswith(_BANNER):
            self._time, self._next_time = self._next_time, ""
        elif gpu and (found := _READINGS.match(text[:200])):
            readings = {name: found[key] or "" for key, name in _TABLE_COLUMNS.items()}
            self._last_gpu = gpu["gpu_id"]
            self._counts[self._last_gpu] += 1
            return {"time": self._time, **gpu, **readings}
        elif gpu:
            self.info.note("skipped", "Rows of a GPU that cannot be read.", [line])
        elif ":" in text and (found := _GPU.match(text[:200])):
            self._gpu = {"gpu_id": found["gpu"], "name": found["name"]}
        elif "Enabled" in text and self._last_gpu and _MIG_ENABLED.fullmatch(text[:200]):
            self.info.gpus.setdefault(("", self._last_gpu), GpuInfo()).mig = True
        elif (found := _PROCESS.match(text[:200])) and found["gpu"] in self._counts:
            self._note_process(found["gpu"], found["pid"])
        return None

    def _note_process(self, gpu: str, pid: str) -> None:
        processes = self.info.gpus.setdefault(("", gpu), GpuInfo()).processes
        reading = self._counts[gpu] - 1
        processes[pid] = processes.pop(pid, (reading, reading))[0], reading
        if len(processes) > _MAX_PROCESSES:
            del processes[next(iter(processes))]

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
        self._reports = 0

    def cut(self, text: str, line: int) -> Record | None:
        key, _, value = (part.strip() for part in text.partition(" : "))
        indent = len(text) - len(text.lstrip())
        if key == "Timestamp" and not indent:
            self._place["time"], self._reports = value, self._reports + 1
        elif text.startswith("GPU "):
            self._place["gpu_id"], self._has_power = key[4:], False
        elif indent <= 4:
            self._section = "" if value else _plain(key)
        if self._reports < 2 and not indent and _TRAINING.search(text):
            raise Reread(text_log=True)  # the report was only a training log's set-up
        return self._reading(self._section, _plain(key), value) if indent <= 8 else None

    def is_whole(self, tail: str) -> bool:
        return not tail.rstrip()[-1:].isdigit()

    def _reading(self, section: str, key: str, value: str) -> Record | None:
        if section == "mig_mode" and key in ("current", "current_mig") and value == "Enabled":
            return {**self._place, "mig": value}
        name = _REPORT_COLUMNS.get((section, key))
        if name == "power [W]":  # of an average and an instant reading, the first with a value
            name = None if self._has_power or value == "N/A" else name
            self._has_power |= name is not None
        return {**self._place, name: value} if name else None


class SmiXml(SmiReport):
    """Reads tag by tag: a loop's output is many documents, and the last may be cut off."""

    FORMAT = "nvidia-smi XML"

    def __init__(self, limits: Limits) -> None:
        super().__init__(limits)
        self._path: list[str] = []  # the open tags within a <gpu>

    def records(self, text: str, first_line: int) -> Iterator[tuple[int, Record]]:
        for line, one in enumerate(text.split("\n"), first_line):
            for tag in _TAG.finditer(one):
                if record := self._tag(tag, closed=one.startswith("</", tag.end())):
                    yield line, record

    def is_whole(self, tail: str) -> bool:
        return tail.rstrip().endswith(">")

    def _tag(self, tag: re.Match[str], closed: bool) -> Record | None:
        name, value = tag["name"], tag["text"].strip()
        if tag["end"]:
            del self._path[self._path.index(name) if name in self._path else len(self._path) :]
        elif name == "gpu":
            self._place["gpu_id"], self._has_power, self._path = tag["id"] or "0", False, []
        elif name == "timestamp":
            self._place["time"] = value
        elif closed:
            return self._reading("/".join(self._path), name, value)
        elif not tag[0].rstrip().endswith("/>") and len(self._path) < self.limits.json_depth:
            self._path.append(name)
        return None


def _plain(key: str) -> str:
    return key.lower().replace(" ", "_")
