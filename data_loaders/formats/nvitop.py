"""What nvitop's `ResourceMetricCollector.collect()` returns, saved as a table or as JSON Lines.

A key is `TAG/gpu:0/power_usage (W)/mean`: the mean since the tag began or was last cleared, which
was `TAG/duration (s)` before `TAG/timestamp`.
"""

import math
import re
from collections.abc import Iterator
from dataclasses import replace

from wattline.data_loaders.formats.delimited import open_delimited
from wattline.data_loaders.formats.dialect import find_dialect
from wattline.data_loaders.formats.json_lines import open_json_lines
from wattline.data_loaders.formats.means import MEANS_ONLY, ROUNDING_S, MeansParser, WithMeans
from wattline.data_loaders.formats.splitter import Splitter
from wattline.data_loaders.lines import whole_lines
from wattline.data_loaders.names import names_curve
from wattline.data_loaders.parser import Parser, ReadContext
from wattline.data_loaders.tables import SourceInfo
from wattline.data_loaders.tabular.cells import Record, quantity

_POWER = re.compile(r"(.*)/(?:cuda:\d+ \()?gpu:(\d+)\)?/power_usage \(W\)/mean")
_NO_POWER = "No row has nvitop's mean power with its duration and timestamp."
_PAIR = re.compile(r'"([^"]{1,200})": ?([^,}"]{1,40})(?=[,}])')  # of a flat JSON object


def open_nvitop(head: str, context: ReadContext) -> Parser | None:
    """Open the collector's log. One that also has metrics is read as a training log too."""
    first = head.lstrip().partition("\n")[0]
    if "/power_usage (W)/mean" not in first or (context.choices.power or "\n") in first:
        return None
    own_keys = [key for key in re.split('[,;\t"]', first) if " (" not in key]
    if not any(map(names_curve, own_keys)):
        return NvitopParser(head, context, _NO_POWER)
    if not (stamps := [key.strip() for key in own_keys if key.strip().endswith("/timestamp")]):
        return None
    context = replace(context, choices=replace(context.choices, time=stamps[0]))  # one clock
    log = open_json_lines(head, context) or open_delimited(head, context)
    return log and WithMeans(log, NvitopParser(head, context, ""))


class NvitopParser(MeansParser):
    def __init__(self, head: str, context: ReadContext, if_no_power: str) -> None:
        warning = MEANS_ONLY.format("nvitop's collector")
        super().__init__(SourceInfo("nvitop collector", "utc"), warning, if_no_power)
        dialect = head.lstrip()[0] != "{" and find_dialect(whole_lines(head), context.limits)
        self._splitter = Splitter(dialect, self.info) if dialect else None
        # By tag and GPU, as of the latest row: the tag's start, its duration, and the energy.
        self._totals: dict[tuple[str, str], tuple[float, float, float]] = {}

    def read(self, lines: list[str], first_line: int) -> None:
        records: Iterator[tuple[int, Record]]
        if self._splitter:
            records = self._splitter.records(lines, first_line)
        else:
            records = enumerate((dict(_PAIR.findall(text)) for text in lines), first_line)
        for line, record in records:
            for found in filter(None, map(_POWER.fullmatch, record)):
                keys = found[0], f"{found[1]}/duration (s)", f"{found[1]}/timestamp"
                mean_w, seconds, end_s = (_number(record.get(key, "")) for key in keys)
                if math.isfinite(mean_w + seconds + end_s) and seconds > 0:
                    self._add(found[1], found[2], end_s - seconds, seconds, mean_w * seconds)
                elif record[found[0]]:
                    self.info.note("skipped", "Rows with no power, duration or timestamp.", [line])

    def _add(self, tag: str, gpu: str, start_s: float, seconds: float, energy_j: float) -> None:
        """Add the span since the tag's previous row, or since its start if it was cleared."""
        began_s, before_s, before_j = self._totals.get((tag, gpu), (start_s, 0.0, 0.0))
        if start_s > began_s + before_s / 2:
            before_s = before_j = 0.0
        if seconds <= before_s:
            return
        self._totals[tag, gpu] = start_s, seconds, energy_j
        power_w = max(energy_j - before_j, 0) / (seconds - before_s)
        from_s, end_s = start_s + before_s, start_s + seconds
        if (counted_s := self.ends_s.get(gpu, from_s)) > from_s + ROUNDING_S:
            from_s = counted_s  # a tag within this one has given that time
        if end_s > from_s:
            self.add_next_span(gpu, from_s, end_s - from_s, power_w)


def _number(text: str) -> float:
    found = quantity(text, "")
    return found[0] if found else math.nan
