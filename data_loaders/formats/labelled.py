"""A home-made monitor's lines, such as `10:00:01 GPU 0: Power: 120.5 W, Memory: 2048 MiB`."""

import re

from wattline.data_loaders.formats.records import RecordCutter, RecordParser
from wattline.data_loaders.limits import Limits
from wattline.data_loaders.lines import whole_lines
from wattline.data_loaders.parser import Parser, ReadContext
from wattline.data_loaders.stamps import lone_time, split_leading_time
from wattline.data_loaders.tabular.cells import Record
from wattline.data_loaders.tabular.columns import match_reading, names_curve

_GPU = re.compile(
    r"\b(?:gpu|card|cuda|device)(?:[ _]?(?:id|index))?[ :=#\[]{0,3}(\d+)\b(?![.%])", re.I
)
_PAIR = re.compile(
    r"(?<![\w.])(?P<key>[A-Za-z](?:[\w.]| (?=[A-Za-z])){0,40}+) {0,60}+[:=] {0,9}+"
    r"(?P<value>(?>\d{1,19}(?:\.\d{1,20}|(?:,\d{1,20})+(?= ))?)(?![:/-]\d)"
    r"(?: ?(?:[mk]?W|[Ww]atts|[KMG]i?B|%|°?C|MHz|m?s)(?!\w))?+)(?!\w)"
)
_LOGGER = re.compile(r".{0,60}?\b(?:INFO|DEBUG)\b")
_TIME_LABEL = re.compile(r"^(?:date|time)\w{0,5} ?[:=] ?(?=\d+[-/:]\d)", re.I)
_LONGEST_LINE = 2_000


def open_labelled(head: str, context: ReadContext) -> Parser | None:
    lines = [line for line in whole_lines(head)[:200] if line.strip() and not lone_time(line)]
    cutter = LabelledLines(context.limits)
    powered = sum(cutter.cut(line, 0) is not None for line in lines)
    if 2 * powered <= len(lines) or any(names_curve(line[:_LONGEST_LINE]) for line in lines):
        return None
    return RecordParser(LabelledLines, head, context)


class LabelledLines(RecordCutter):
    FORMAT = "Lines of GPU readings"

    def __init__(self, limits: Limits) -> None:
        super().__init__(limits)
        self._time = ""

    def cut(self, text: str, line: int) -> Record | None:
        if stamp := lone_time(text):
            self._time = stamp
            return None
        stamp, rest = split_leading_time(_TIME_LABEL.sub("", text.strip()[:_LONGEST_LINE]))
        rest = _LOGGER.sub("", rest, count=1)
        gpus = set(_GPU.findall(rest))
        pairs = [(pair["key"], pair["value"]) for pair in _PAIR.finditer(_GPU.sub("|", rest))]
        roles = [match.role for key, _ in pairs if (match := match_reading(key))]
        if roles.count("power_w") != 1 or len(gpus) > 1:
            self.info.note("skipped", "Lines that do not give one GPU's power.", [line])
            return None
        place = {"time": stamp or self._time, "gpu_id": gpus.pop() if gpus else ""}
        return dict(pairs) | {key: value for key, value in place.items() if value}

    def is_whole(self, tail: str) -> bool:
        return not re.search(r"[\d.,]$", tail.rstrip())
