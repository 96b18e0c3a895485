"""Cuts what a GPU monitor prints into named cells: labelled values, table rows and JSON."""

import re
from typing import Any

from wattline.data_loaders.formats.json_lines import flatten
from wattline.data_loaders.tabular.cells import Record, is_missing, quantity
from wattline.data_loaders.tabular.columns import MEMORY_UNITS, POWER_UNITS, match_reading

_UNIT = r"(?: ?(?:[mk]?W|[Ww]atts|[KMG]i?B|%|°?C|M[Hh]z|m?s)(?!\w))"
_NUMBER = r"(?>\d{1,19}(?:\.\d{1,20}|(?:,\d{1,20})+(?= ))?)"
_GPU = re.compile(
    r"\b(?:gpu|card|cuda|device)(?:[ _]?(?:id|index))?[ :=#\[]{0,3}(\d+)\b"
    r"(?![.%]| ?(?:W|%|°?C|[MG]i?B)(?!\w))",
    re.I,
)
_VALUE = re.compile(
    r"(?<![\w.-])(?:(?P<key>[A-Za-z](?:[\w.]| (?=[A-Za-z])| ?[(\[][A-Za-z %°]{1,20}[)\]]){0,50}+)"
    r"(?: {0,60}+(?P<colon>[:=]) {0,9}+| {1,9}+))?"
    rf"(?P<value>{_NUMBER}(?![:-]\d|/\d+/)(?:{_UNIT})?+(?: ?/ {{0,5}}{_NUMBER}{_UNIT})?+)(?![\w/])"
)
_NOT_A_READING = re.compile(r"(?i)\b(?:limit|cap|max|min|peak|free|total|cpu|ram|fan|reserved)\b")
_BY_UNIT = {
    **dict.fromkeys(POWER_UNITS, "power"),
    **dict.fromkeys(MEMORY_UNITS, "memory used"),
    **{"°c": "temperature", "c": "temperature", "%": "utilization"},
}
# The fan's share comes before the GPU's, and power has no unit where its limit is not shown.
_GPUSTAT = re.compile(
    r"\[(\d+)\] (?:([^|]*?) *\|)? *(\S+)[°']C, *(?:\S+ %, *)?(\S+) %(?: +\([^)]*\))?"
    r"(?:, *([\d?]+)(?: / *([\d?]+))?(?: W)?)? *\| *(\S+) / *(\S+) MB"
)
_GPUSTAT_COLUMNS = (
    *("gpu_id", "name", "temperature [C]", "utilization [%]", "power [W]", "power limit [W]"),
    *("memory used [MiB]", "memory total [MiB]"),
)
# The headers of rocm-smi and amd-smi, in their several versions.
_HEADERS = {
    "gpu_id": "gpu device",
    "time": "timestamp",
    "partition": "xcp",
    "power": "power avgpwr",
    "power limit": "pwrcap pwr_cap",
    "temperature": "temp gpu_t gpu_temp",
    "utilization": "gpu% gfx% gfx_util",
    "sm clock": "sclk gfx_clk gfx_clock",
    "memory used": "vram_used vram_usage",
    "memory total": "vram_total",
}
_TABLE_COLUMNS = {word: column for column, words in _HEADERS.items() for word in words.split()}
_SPACE_IN_CELL = re.compile(
    r"(?<=[,/:]) +| +(?=:|(?:W|%|°?C|[MG]Hz|[KMG]i?B|Mb/s|OD|\(\w+\))(?: |$))"
)


def labelled(text: str) -> list[Record]:
    """Return the values of each GPU that a line names, or of the line if it names none."""
    if found := _GPUSTAT.match(text):
        named = zip(_GPUSTAT_COLUMNS, found.groups(), strict=True)
        return [{name: cell for name, cell in named if cell and "?" not in cell}]
    before, *rest = _GPU.split(text)
    gpus, parts = rest[::2], rest[1::2]
    if len(set(gpus)) > 1:
        return [{"gpu_id": gpu} | _values(parts[at], True) for at, gpu in enumerate(gpus)]
    cells = _values("|".join([before, *parts]), bool(gpus))
    return [{"gpu_id": gpus[0]} | cells if gpus else cells]


def table_header(text: str) -> list[str]:
    """Return a name for each column if the line heads a table of GPUs. Unread ones are empty."""
    headers = [] if re.search(r"[\d,;]", text) else _SPACE_IN_CELL.sub("", text).split()
    if not {"gpu", "device"} & {it.lower() for it in headers[:2]}:
        return []
    names = [
        _TABLE_COLUMNS.get(re.sub(r"\(\w{3,}\)$", "", it).lower())
        or (it if match_reading(it) else "")
        for it in headers
    ]
    return names if len(names) > 1 and "  " in text and any(map(match_reading, names)) else []


def table_row(text: str, names: list[str]) -> Record | None:
    cells = _SPACE_IN_CELL.sub("", text).split() if text[:1].isdigit() else []
    if len(cells) != len(names) or not cells[names.index("gpu_id")].isdigit():
        return None
    row: Record = {}
    for name, cell in zip(names, cells, strict=True):
        row |= _with_capacity(name, cell) if name and not is_missing(cell) else {}
    return row if row.pop("partition", "0") == "0" else {}  # the others repeat their GPU's power


def json_gpus(document: dict[str, Any]) -> list[Record]:
    """Return each GPU's cells from rocm-smi's `{"card0": {}}` or gpustat's `{"gpus": [{}]}`."""
    gpus = [(key, gpu) for key, gpu in document.items() if re.fullmatch(r"card\d+", key)]
    if isinstance(listed := document.get("gpus"), list):
        gpus = [(str(it.get("index", at)), it) for at, it in enumerate(listed) if type(it) is dict]
    times = [str(document[key]) for key in ("query_time", "timestamp", "time") if key in document]
    shared = {"time": times[0]} if times else {}
    return [flatten(shared | {"gpu_id": key} | gpu) for key, gpu in gpus if isinstance(gpu, dict)]


def _values(text: str, about_gpu: bool) -> Record:
    """On a line about one GPU, a value with no label is known by its unit."""
    cells: Record = {}
    unlabelled: dict[str, list[str]] = {}
    for found in _VALUE.finditer(text):
        key, value = found["key"] or "", found["value"]
        unit = value.rpartition("/")[2].lstrip("0123456789., ").lower()
        if found["colon"] or (unit and match_reading(key)):
            cells |= _with_capacity(key, value)
        elif about_gpu and unit in _BY_UNIT and not _NOT_A_READING.search(key):
            in_brackets = text.count("(", 0, found.end()) > text.count(")", 0, found.end())
            unlabelled.setdefault(_BY_UNIT[unit], []).extend([] if in_brackets else [value])
    roles = {match.role for key in cells if unlabelled and (match := match_reading(key))}
    for name, values in unlabelled.items():
        match = match_reading(name)
        # `A100 80GB` alone is a model's name, and of two percentages neither is known.
        alone = name == "memory used" and len(unlabelled) == 1 and key[-1:].isdigit()
        if match and match.role not in roles and len(values) == 1 and not alone:
            cells |= _with_capacity(name, values[0])
    return cells


def _with_capacity(name: str, cell: str) -> Record:
    """Split `150/192 GB` or `120 W / 300 W` into the reading and its total or limit."""
    used, _, most = map(str.strip, cell.partition("/"))
    capacity, match = most and quantity(most), most and match_reading(name)
    if not (capacity and match and (reading := quantity(used))):
        return {name: cell}
    second = {"power_w": "power limit", "memory_mib": "memory total"}.get(match.role)
    used = used if reading[1] else f"{used} {capacity[1]}"
    return {name: used, second: most} if second else {name: used}
