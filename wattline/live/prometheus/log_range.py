"""Finds when a run's training log was written, in seconds since 1970."""

import time
from contextlib import suppress
from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np

from wattline.analysis.clocks.alignment import Placement
from wattline.analysis.clocks.links import zone_suffix
from wattline.analysis.timeline import Timeline
from wattline.columns.curve import place
from wattline.data_loaders.stamps import DAY_S

DATED = ("utc", "local", "no_year")
_ZONELESS = "The times in {} have no zone, and are read {}."


class LogRange(NamedTuple):
    start_s: float
    end_s: float
    utc_offset_s: float  # of the zone in which the log's times are read
    text: str  # tells the user what was assumed about the zone and the year


def log_range(timeline: Timeline) -> LogRange | None:
    """Returns the range of the training logs, else of any dated file, else None."""
    placements = timeline.alignment.placements
    dated = [p for p in placements if _clock(p) in DATED and p.source.parsed.span_s]
    logs = [p for p in dated if p.source.parsed.series] or dated
    if not logs:
        return None
    tied = [p for p in dated if not p.loose and p.mode != "manual"]
    logs = [p for p in logs if p in tied] or logs[:1]
    # Of the files aligned with the log, the one whose stamps say most (zone, year) sets the time.
    reference = min(tied if logs[0] in tied else logs, key=lambda p: DATED.index(_clock(p)))
    ends = [place(p.scale, end) for p in logs for end in p.source.parsed.span_s or ()]
    start_s, end_s = reference.scale.back(np.array([min(ends), max(ends)])).tolist()
    if _clock(reference) != "utc":
        return _in_server_zone(reference, start_s, end_s)
    offset_s = reference.source.parsed.info.utc_offset_s or 0.0
    text = f"The times in {reference.source.name} do not depend on a zone."
    if unzoned := next((p for p in logs if _clock(p) != "utc"), None):
        ahead_s = float(unzoned.scale.back(np.array([min(ends)]))[0]) - start_s
        offset_s = min((offset_s, 0.0), key=lambda each: abs(round(ahead_s - each) % DAY_S))
        text = _ZONELESS.format(unzoned.source.name, f"as {_zone(offset_s)}")
    return LogRange(start_s, end_s, offset_s, text)


def _in_server_zone(log: Placement, start_s: float, end_s: float) -> LogRange:
    wall, year = datetime.fromtimestamp(start_s, UTC).replace(tzinfo=None), ""
    if _clock(log) == "no_year":
        wall = _latest_past(wall, datetime.now().year)
        year = f" It has no year, so {wall.year} is assumed."
    offset_s = time.localtime(wall.timestamp()).tm_gmtoff
    text = _ZONELESS.format(log.source.name, f"in this server's, {_zone(offset_s)}") + year
    return LogRange(wall.timestamp(), wall.timestamp() + end_s - start_s, offset_s, text)


def _latest_past(wall: datetime, year: int) -> datetime:
    with suppress(ValueError):  # 29 February is not in every year
        if (moved := wall.replace(year=year)).timestamp() < time.time() + DAY_S:
            return moved
    return _latest_past(wall, year - 1)


def _clock(placement: Placement) -> str:
    return placement.source.parsed.info.clock


def _zone(offset_s: float) -> str:
    return f"UTC{zone_suffix(offset_s)}" if offset_s else "UTC"
