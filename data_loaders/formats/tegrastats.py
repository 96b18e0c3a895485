"""A Jetson's `tegrastats`. Its RAM is shared with the CPU, so it is not read as GPU memory."""

import re
from collections.abc import Iterator

from wattline.data_loaders.formats.records import RecordParser
from wattline.data_loaders.lines import whole_lines
from wattline.data_loaders.parser import Parser, ReadContext
from wattline.data_loaders.stamps import lone_time
from wattline.data_loaders.tabular.cells import Record

_LINE = re.compile(r"(?P<stamp>.{0,40}?)\s*RAM \d+/\d+MB \(lfb ")
_MONTH_FIRST = re.compile(r"^(\d\d)-(\d\d)-(\d{4})")
_RAIL = re.compile(r" (\w*GPU\w*) (\d+)(?:mW)?/\d")  # now, then the average since the start
_OWN_RAILS = ("GPU", "VDD_GPU", "VDD_SYS_GPU", "POM_5V_GPU")
_SHARED_RAIL = "Power is the rail {}, which feeds more than the GPU."
_READINGS = {
    "utilization [%]": re.compile(r"GR3D(?:_FREQ)? (\d+)%"),
    "sm clock [MHz]": re.compile(r"GR3D(?:_FREQ)? \d+%@\[?(\d+)"),
    "temperature [C]": re.compile(r" gpu@([\d.]+)C", re.I),
}


def open_tegrastats(head: str, context: ReadContext) -> Parser | None:
    lines = [line for line in whole_lines(head)[:100] if line.strip()] if "(lfb " in head else []
    if 2 * sum(_LINE.match(line) is not None for line in lines) < max(len(lines), 1):
        return None
    return Tegrastats.open(head, context)


class Tegrastats(RecordParser):
    FORMAT = "tegrastats"
    _has_rail = False

    def cut(self, text: str, line: int) -> Iterator[Record]:
        if not (start := _LINE.match(text)):
            self.info.note("skipped", "Lines that tegrastats did not write.", [line])
            return
        text = text[:2000]
        record = {name: found[1] for name, rx in _READINGS.items() if (found := rx.search(text))}
        if stamp := lone_time(_MONTH_FIRST.sub(r"\3-\1-\2", start["stamp"].rstrip(",:|"))):
            record["time"] = stamp
        if rails := _RAIL.findall(text):
            rail, record["power [mW]"] = min(rails, key=lambda rail: rail[0] not in _OWN_RAILS)
            self._has_rail = True
            if rail not in _OWN_RAILS:
                self.info.note("warning", _SHARED_RAIL.format(rail))
        yield record

    def is_whole(self, tail: str) -> bool:
        return _RAIL.search(tail[:2000]) is not None if self._has_rail else tail.endswith("C")
