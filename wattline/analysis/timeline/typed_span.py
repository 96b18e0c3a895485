"""Reads the span that a user types for the job, in elapsed time or by the log's clock."""

import re
from dataclasses import replace

from wattline.analysis.clocks.moments import Moment
from wattline.analysis.timeline import Timeline
from wattline.analysis.units import format_moment
from wattline.data_loaders.stamps import DAY_S, parse_stamp

_NUMBER = r"(\d{1,12}(?:\.\d+)?)"
_WITH_COLONS = re.compile(rf"(?:(\d{{1,6}}):)?(\d{{1,6}}):{_NUMBER}")
_WITH_UNITS = re.compile(
    rf"(?:{_NUMBER} ?d ?)?(?:{_NUMBER} ?h ?)?(?:{_NUMBER} ?m(?:in)? ?)?(?:{_NUMBER} ?s?)?"
)


def with_typed_span(timeline: Timeline, start: str | None, end: str | None) -> Timeline:
    """Return the same run with this job span. Raises ValueError with a sentence for the user."""
    if not timeline.timed:
        raise ValueError("These files have no clock, so the job cannot be given a span.")
    start_s, end_s = (None if text is None else _position(timeline, text) for text in (start, end))
    first_s, last_s = timeline.extent
    if (last_s if end_s is None else min(end_s, last_s)) <= max(start_s or first_s, first_s):
        raise ValueError(f"The job must end after it starts, and lie {_limits(timeline)}.")
    edges = [None if at is None else Moment.of(timeline.alignment, at) for at in (start_s, end_s)]
    return Timeline(timeline.sources, replace(timeline.adjustments, job_span=(edges[0], edges[1])))


def _position(timeline: Timeline, text: str) -> float:
    """Convert typed text to a place on the timeline.

    11:20 can be an elapsed time or a time of day. The one that lies within the logs is taken.
    """
    text = " ".join(text.lower().split())
    meanings = sorted({round(at, 6) for at in (*_elapsed(text), *_by_clock(timeline, text))})
    if not meanings:
        clock = " or as 2025-03-14 11:20" if timeline.clock_at(0) else ""
        raise ValueError(f"{text[:40]!r} is not a time. Write it as 90s, 1h20m, 1:20:00{clock}.")
    first_s, last_s = timeline.extent
    inside = [at for at in meanings if first_s - 1 <= at <= last_s + 1]
    if len(inside) > 1:
        choices = " or ".join(f"{at:.0f}s ({_clock_text(timeline, at)})" for at in inside[:3])
        raise ValueError(f"{text!r} can mean several times in this run. Write {choices}.")
    return min(inside or meanings, key=lambda at: max(first_s - at, at - last_s))


def _elapsed(text: str) -> list[float]:
    for pattern, units_s in ((_WITH_COLONS, (3600, 60, 1)), (_WITH_UNITS, (DAY_S, 3600, 60, 1))):
        if text and (found := pattern.fullmatch(text)):
            parts = zip(found.groups(), units_s, strict=True)
            return [sum(float(part or 0) * unit_s for part, unit_s in parts)]
    return []


def _by_clock(timeline: Timeline, text: str) -> list[float]:
    """Return each place on the timeline that a date and time, or a time of day, can mean."""
    zero, stamp = timeline.clock_at(0), parse_stamp(text)
    if zero is None or stamp is None or text.isdecimal():
        return []
    info = timeline.alignment.placements[0].source.parsed.info
    at = (stamp.time_ns or 0) / 1e9 - zero.timestamp()
    if stamp.offset_s is not None:  # a log with no zone is read as UTC, as it is in alignment
        at += (info.utc_offset_s or 0) - stamp.offset_s
    if stamp.day.clock == "local" and info.clock in ("utc", "local"):
        return [at + day * DAY_S for day in stamp.day.by_order.values()]
    days = int(min(timeline.extent[1], 366 * DAY_S) // DAY_S)
    return [at % DAY_S + day * DAY_S for day in range(-1, days + 1)]


def _clock_text(timeline: Timeline, at: float) -> str:
    clock = timeline.clock_at(at)
    return f"{clock:%H:%M:%S} by the log's clock" if clock else format_moment(at)


def _limits(timeline: Timeline) -> str:
    first_s, last_s = timeline.extent
    text = f"within the logs, which run from {format_moment(first_s)} to {format_moment(last_s)}"
    return f"{text} and start at {_clock_text(timeline, first_s)}" if timeline.clock_at(0) else text
