"""carbontracker's standard log: each epoch's duration, and each GPU's mean power in it.

The powers do not include the PUE. They are a NumPy array, which wraps where there are many GPUs.
"""

import re

import pyarrow as pa

from wattline.data_loaders.formats.means import MEANS_ONLY, MeansParser
from wattline.data_loaders.parser import Parser, ReadContext
from wattline.data_loaders.stamp_reader import StampReader
from wattline.data_loaders.tables import SourceInfo, Tables
from wattline.data_loaders.tabular.cells import quantity
from wattline.data_loaders.tabular.readings import MOST_WATTS

_START = re.compile(
    r"\s*[-\d :,.]{19,26} - (?:carbontracker version|The following components were found"
    r"|Epoch \d+:\n[^\n]{0,60}\n[^\n]{0,30}Average power usage \(W\))"
)
_DURATION = re.compile(r"(.{19,26}) - Duration: (\d{1,6}):(\d\d):(\d\d(?:\.\d+)?)")
_POWER = "Average power usage (W) for gpu:"
_NO_POWER = "carbontracker measured no GPU power: no epoch in its log has any."
_LONGEST_ARRAY = 10_000  # characters


def open_carbontracker(head: str, context: ReadContext) -> Parser | None:
    return CarbonTrackerParser(context) if _START.match(head) else None


class CarbonTrackerParser(MeansParser):
    def __init__(self, context: ReadContext) -> None:
        warning = MEANS_ONLY.format("carbontracker")
        super().__init__(SourceInfo("carbontracker log"), warning, _NO_POWER)
        self._stamps = StampReader(context, "table")
        self._start_s = self._seconds = 0.0  # of the epoch whose power is still to come
        self._array = ""  # the powers so far, until their closing bracket

    def read(self, lines: list[str], first_line: int) -> None:
        for line, text in enumerate(lines, first_line):
            if found := _DURATION.match(text):
                self._array = ""
                self._seconds = 3600 * int(found[2]) + 60 * int(found[3]) + float(found[4])
                self._start_s = float(self._stamps.read(pa.array([found[1]]))[0]) - self._seconds
                self._stamps.describe(self.info)
            elif _POWER in text or self._array:
                self._array = f"{self._array} {text.rpartition(_POWER)[2]}"[:_LONGEST_ARRAY]
                if "]" in self._array or "[" not in self._array:
                    self._add_epoch(line)

    def finish(self, tail: bytes, line: int) -> Tables:
        return super().finish(tail if tail.endswith(b"]") else b"", line)

    def _add_epoch(self, line: int) -> None:
        for gpu, text in enumerate(re.findall(r"[^][,\s]+", self._array)):
            power_w, _ = quantity(text) or (-1, "")
            if 0 <= power_w <= MOST_WATTS and self._seconds and self._start_s > 0:
                self.add_next_span(str(gpu), self._start_s, self._seconds, power_w)
            else:  # `None`, where the epoch ended before a reading was taken
                self.info.note("warning", "Energy leaves out the epochs with no power.", [line])
        self._array, self._seconds = "", 0.0
