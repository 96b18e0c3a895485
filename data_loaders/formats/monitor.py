"""A GPU monitor's output: a time, then lines, a table or JSON about the GPUs, again and again.

This reads rocm-smi, `amd-smi monitor`, gpustat and home-made scripts alike.
"""

import json
import re

from wattline.data_loaders.errors import LoadError, Reread
from wattline.data_loaders.formats import monitor_cells
from wattline.data_loaders.formats.json_lines import check_depth
from wattline.data_loaders.formats.records import RecordParser, Records
from wattline.data_loaders.lines import whole_lines
from wattline.data_loaders.names import names_curve
from wattline.data_loaders.parser import Parser, ReadContext
from wattline.data_loaders.stamps import lone_time, split_leading_time
from wattline.data_loaders.tabular.cells import Record
from wattline.data_loaders.tabular.columns import match_reading, words
from wattline.data_loaders.text.prefix import find_stamp

# A tool's name, by something that only it prints.
_TOOLS = {
    "rocm-smi output": re.compile(r'ROCm System Management|\nGPU\[\d+\]\s+: |"card\d+": ?\{'),
    "amd-smi monitor": re.compile(
        r" (?:GPU_T(?:EMP)? +MEM_T|VRAM_USED +VRAM_T|GPU +(?:XCP +)?POWER\b)"
    ),
    "gpustat": re.compile(r'"query_time": ?"|\n\S{0,12}\[\d+\]\S{0,12} [^\n]{0,99}\d[°\']C'),
}
_TRAINING = re.compile(r"\b(?:loss|epoch|accuracy|step|iter(?:ation)?)\b\W{1,4}\d", re.I)
_LOGGER = re.compile(r".{0,60}?\b(?:INFO|DEBUG)\b")
_TIME_LABEL = re.compile(r"^\W{0,40}(?:date|time)\w{0,5} ?[:=] ?(?=\d+[-/:]\d|\d{10})", re.I)
_LABELLED_TIME = re.compile(
    r"(?:(?<!elapsed )\btime(?:stamp)? ?[:=]|\bat|@) ?"
    r"(\d\d:\d\d:\d\d(?:\.\d+)?|1\d{9,12}(?:\.\d+)?)\b",
    re.I,
)
_OTHER_DEVICE = re.compile(r"\W{0,40}(?:cpu|system|host|ram|disk|network|process(?:es)?)\b", re.I)
_LONGEST_LINE = 2_000
_LINES_TRIED = 400
_MOST_JSON_LINES = 50_000


def open_gpu_tool(head: str, context: ReadContext) -> Parser | None:
    """Open the output of a tool that can be recognised, before it is taken for a table or JSON."""
    name = next((name for name, sign in _TOOLS.items() if sign.search(head)), None)
    if not name or _TRAINING.search(head) or not any(MonitorLines(context).first_records(head)):
        return None
    parser = MonitorLines.open(head, context)
    parser.info.format = name
    return parser


def open_monitor(head: str, context: ReadContext) -> Parser | None:
    """Open a home-made monitor's log, but not a training log that mentions its GPU."""
    lines = [line[:_LONGEST_LINE] for line in whole_lines(head)[:_LINES_TRIED]]
    if any(map(names_curve, lines)):
        return None
    cutter = MonitorLines(context)
    read = [(line, [_roles(cells) for cells in cutter.cells_of(line, 0)]) for line in lines]
    found = [roles for line, roles in read if re.search(r"\d", line) and not lone_time(line)]
    roles = [role for line in found for of_gpu in line for role in of_gpu]
    if 2 * roles.count("power_w") <= len(found):
        is_gpu = "power_w" in roles or (len(set(roles)) > 1 and "gpu" in head.lower())
        repeats = len(roles) > len(set(roles))
        if not (is_gpu and repeats) or 6 * sum(map(any, found)) < len(found):
            return None
        if _TRAINING.search(head) or any(map(names_curve, whole_lines(head)[_LINES_TRIED:])):
            return None
    return MonitorLines.open(head, context)


class MonitorLines(RecordParser):
    """Gathers the readings of one GPU in one poll into a record, whatever lines they are on."""

    FORMAT = "Lines of GPU readings"

    def __init__(self, context: ReadContext) -> None:
        super().__init__(context)
        self._time = ""
        self._polls = 0  # lines so far that hold only a time
        self._gpu: str | None = ""  # by the latest heading; None under another device's
        self._columns: list[str] = []  # of the latest table
        self._document: list[str] = []  # the lines of JSON that has not ended
        # Each GPU's unfinished record, with its line.
        self._open: dict[str, tuple[int, Record]] = {}
        self._usual_keys: dict[str, set[str]] = {}  # of each GPU's last record
        self._repeats = False  # a GPU has given its power twice

    def records(self, text: str, first_line: int) -> Records:
        for line, one in enumerate(text.split("\n"), first_line):
            polls, found = self._polls, self.cells_of(one, line)
            if self._polls > polls:
                yield from self._end_records(*self._open)
            for cells in found:
                yield from self._gather(cells, line)

    def first_records(self, head: str) -> Records:
        yield from super().first_records(head + "\n" * head.endswith("}"))
        yield from self._end_records(*self._open)

    def last_records(self, tail: str, line: int) -> Records:
        yield from super().last_records(tail, line)
        yield from self._end_records(*self._open)
        if self._document:
            self.info.note("skipped", "The last JSON document is cut off.", [line])

    def is_whole(self, tail: str) -> bool:
        return not re.search(r"[\d.,]$", tail.rstrip()) or bool(re.search(r":\d\d \d{4}$", tail))

    def cells_of(self, text: str, line: int) -> list[Record]:
        """Return a line's cells for each GPU. A time or a heading holds for later lines."""
        if not text.strip():
            return []
        if self._document and text[0] in (" ", "\t", "}"):
            return self._json(text, line)
        self._document = []
        text = text.rpartition("\r")[2].replace("\xa0", " ").strip()
        if stamp := lone_time(text):
            self._time, self._gpu, self._polls = stamp, "", self._polls + 1
            return []
        if self._columns and (row := monitor_cells.table_row(text, self._columns)) is not None:
            return [self._placed(row)]
        stamp, text = _split_off_time(text)
        self._time = stamp or self._time
        if text.startswith('{"') or text == "{":
            return self._json(text, line)
        text = _LOGGER.sub("", text[:_LONGEST_LINE], count=1)
        if columns := monitor_cells.table_header(text):
            self._columns = columns
            return []
        if self._columns and (row := monitor_cells.table_row(text, self._columns)) is not None:
            return [self._placed(row)]
        return self._labelled(text, line, bool(stamp))

    def _labelled(self, text: str, line: int, stamped: bool) -> list[Record]:
        if _OTHER_DEVICE.match(text) and (stamped or not monitor_cells.labelled(text)[0]):
            self._gpu = None
        elif self._gpu is None and (stamped or "gpu" in text.lower()):
            self._gpu = ""
        found = []
        for cells in monitor_cells.labelled(text):
            self._gpu = cells.pop("gpu_id", self._gpu)
            if self._gpu is None:
                cells = {key: value for key, value in cells.items() if "gpu" in words(key)}
            found += [self._placed(cells)] if cells else []
        if line and not self._repeats and _TRAINING.search(text) and names_curve(text):
            raise Reread(text_log=True)  # what came before was only its set-up
        unexplained = not (found or stamped or self._gpu is None or re.search("(?i)gpu|amd", text))
        if unexplained and re.search(r"\d", text):
            self.info.note("skipped", "Lines that give no reading.", [line])
        return found

    def _json(self, text: str, line: int) -> list[Record]:
        self._document.append(text)
        if len(self._document) > _MOST_JSON_LINES:
            raise LoadError(f"A poll's JSON is over the limit of {_MOST_JSON_LINES:,} lines.")
        if not (text.rstrip().endswith("}") and (len(self._document) == 1 or text[0] == "}")):
            return []
        text, self._document = "".join(self._document), []
        check_depth(text, self.limits)
        try:
            return [self._placed(cells) for cells in monitor_cells.json_gpus(json.loads(text))]
        except (ValueError, RecursionError):
            self.info.note("skipped", "Lines that are not a JSON object.", [line])
            return []

    def _placed(self, cells: Record) -> Record:
        place = {"time": self._time, "gpu_id": self._gpu or ""}
        return {key: value for key, value in place.items() if value} | cells

    def _gather(self, cells: Record, line: int) -> Records:
        gpu, roles = cells.get("gpu_id", ""), _roles(cells)
        if gpu in self._open and _roles({key: "" for key in cells if key in self._open[gpu][1]}):
            yield from self._end_records(*self._open)  # the next poll has begun
        line, record = self._open.get(gpu, (line, {}))
        # Lines may each have a stamp of their own, and energy depends on that of the power.
        record = record | cells if "power_w" in roles or not _roles(record) else cells | record
        self._open[gpu] = line, record
        if record.keys() == self._usual_keys.get(gpu):  # so that a live log need not wait
            yield from self._end_records(gpu)

    def _end_records(self, *gpus: str) -> Records:
        for gpu in gpus:
            line, record = self._open.pop(gpu)
            if roles := _roles(record):
                self._repeats |= "power_w" in roles and gpu in self._usual_keys
                self._usual_keys[gpu] = set(record)
                yield line, record


def _roles(cells: Record) -> list[str]:
    return [match.role for key in cells if (match := match_reading(key))]


def _split_off_time(text: str) -> tuple[str | None, str]:
    """Return the stamp that a line has anywhere, if any, and the rest of the line."""
    text = _TIME_LABEL.sub("", text)
    stamp, rest = split_leading_time(f"{text} ")
    if stamp or text.startswith("{"):
        return stamp, rest.strip()
    found, labelled = find_stamp(text), _LABELLED_TIME.search(text)
    start, end = found.span if found else labelled.span(1) if labelled else (0, 0)
    if lone_time(text[start:end]):
        return text[start:end], f"{text[:start]}|{text[end:]}"
    return None, text
