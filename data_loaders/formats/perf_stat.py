"""The energy events of `perf stat`, as text, with `-x` or with `-j`: totals, or `-I` intervals.

A line has an interval's end, a socket with its number of CPUs, a count, its unit, its event and,
unless it is text, the nanoseconds for which the counter ran. The first two are optional. With
`-r`, each figure is the mean of the repeats.

The package's energy includes `cores` and an integrated `gpu`, and `psys` includes the package and
the RAM. So only `pkg` and `ram` are read.
"""

import re

import pyarrow as pa

from wattline.data_loaders.formats.means import MeansParser
from wattline.data_loaders.names import names_curve
from wattline.data_loaders.parser import Parser, ReadContext
from wattline.data_loaders.stamp_reader import StampReader
from wattline.data_loaders.tables import SourceInfo, Tables
from wattline.data_loaders.tabular.cells import quantity

_SIGN = "power/energy-"
_PARTS = {"power/energy-pkg": "cpu", "power/energy-ram": "ram"}
# The locale chooses the marks within a count, even where a comma also separates the cells.
_EVENT = re.compile(
    r"\s*(?:(?P<time>\d+\.\d{9})\W+?)?(?:(?P<where>[SN]\d[-\w]*\W+(?P<cpus>\d+)|CPU\d+)\W+?)?"
    r"(?P<count>\d+(?:[.,'’ \xa0\u202f]\d+)*)\W+(?:Joules|ns)\W+"
    r"(?P<event>power/energy-\w+|duration_time)(?:/\w*)?(?:\W+(?:[\d.,]+%\W)?(?P<ns>\d+))?"
)
_ELAPSED = re.compile(r"\s*(\d+[.,]\d+) (?:\+- \S+ )?seconds time elapsed")
_JSON_KEYS = re.compile(r'"(?!cpu")[\w-]+" ?: ?|["{:]')
_STARTED = "# started on "  # written with `-o`
_LONGEST_LINE = 300
_NO_ENERGY = (
    "perf counted no energy. Run `perf stat -a -e power/energy-pkg/,power/energy-ram/`, as root and"
    " on a machine that has these events. The others overlap them, and are not read."
)
_NO_LENGTH = (
    "perf gives no elapsed time here, so its counter's time was taken, which adds up over the"
    " sockets. That changes no energy. Add `-e duration_time` to get the right time and power."
)


def open_perf_stat(head: str, context: ReadContext) -> Parser | None:
    """Open perf's own output, but not a training log that it was written into."""
    if _SIGN not in head or not re.search(rf"(?:Joules|>)\W+(?:event\W+)?{_SIGN}", head):
        return None
    return None if any(map(names_curve, head.splitlines())) else PerfStatParser(context)


class PerfStatParser(MeansParser):
    """Adds up the sockets of each interval or total, and makes a span of mean power of it."""

    def __init__(self, context: ReadContext, in_log: bool = False) -> None:
        """With `in_log`, the lines stand among others, whose clock is not perf's."""
        super().__init__(SourceInfo("perf stat", "relative"), "", "" if in_log else _NO_ENERGY)
        self._stamps, self._in_log = StampReader(context, "table"), in_log
        self._counts: dict[tuple[str, str], float] = {}  # by event and socket
        self._interval_s: float | None = None  # the end of the interval that they are of
        self._counted_s = 0.0
        self._started = ""
        self._zero_s = self._end_s = 0.0  # when this run of perf began, and its last span ended
        self._has_intervals = False

    def feed(self, block: bytes, first_line: int) -> Tables:
        is_needed = self._counts or not self._in_log or _SIGN.encode() in block
        return super().feed(block, first_line) if is_needed else Tables()

    def finish(self, tail: bytes, line: int) -> Tables:
        return super().finish(b"%b\n%b" % (tail, _STARTED.encode()), line)

    def read(self, lines: list[str], first_line: int) -> None:
        for text in (it[:_LONGEST_LINE] for line in lines for it in line.split("\r")):
            text = _JSON_KEYS.sub("", text).replace("cpu  ", "CPU") if text[:1] == "{" else text
            if text.startswith(_STARTED):
                self._end_span()
                self._started = "" if self._in_log else text.removeprefix(_STARTED)
            elif found := _ELAPSED.match(text):
                self._end_span(_number(found[1]))
            elif found := _EVENT.match(text):
                self._count(found)

    def _count(self, found: re.Match[str]) -> None:
        key = found["event"], found["where"] or ""
        interval_s = float(found["time"]) if found["time"] else None
        if key in self._counts or interval_s != self._interval_s:
            self._end_span()
        if interval_s or not self._has_intervals:  # `--summary` repeats the intervals
            self._counts[key], self._interval_s = _number(found["count"]), interval_s
            self._counted_s = float(found["ns"] or 0) / 1e9 / max(int(found["cpus"] or 1), 1)

    def _end_span(self, elapsed_s: float = 0.0) -> None:
        counts, self._counts = self._counts, {}
        if not counts:
            return
        if self._interval_s:
            if self._started:
                self._zero_s = self._end_s = float(self._stamps.read(pa.array([self._started]))[0])
                self._stamps.describe(self.info)
            elif self._zero_s + self._interval_s < self._end_s:  # perf was run again
                self._zero_s = self._end_s
            self._has_intervals, self._started = True, ""
            elapsed_s = self._zero_s + self._interval_s - self._end_s
        lengths_s = [ns / 1e9 for (event, _), ns in counts.items() if event == "duration_time"]
        if not (elapsed_s or lengths_s):
            self.info.note("assumed", _NO_LENGTH)
        seconds = elapsed_s or max(lengths_s, default=self._counted_s)
        if not seconds > 0:
            return
        for event, part in _PARTS.items():
            if energy_j := sum(count for key, count in counts.items() if key[0] == event):
                self.add_next_span(part, self._end_s, seconds, energy_j / seconds)
        self._end_s += seconds
        self.info.host.is_total = self._in_log or not self._has_intervals


def _number(text: str) -> float:
    found = quantity(text.replace("’", ""), thousands="")
    return found[0] if found else 0.0
