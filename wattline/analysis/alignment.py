"""Places each file on the run's timeline, and says how its place was decided."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Literal

import numpy as np

from wattline.analysis.kinds import kind_of
from wattline.analysis.source import Intervals, Source
from wattline.analysis.units import format_count, format_duration
from wattline.columns.column import Floats
from wattline.columns.curve import LinearScale, PiecewiseScale, Scale
from wattline.columns.series import Key, Series

Mode = Literal["clock", "steps", "start", "stretch", "manual"]
WEAKEST_FIRST: tuple[Mode, ...] = ("stretch", "start", "manual", "steps", "clock")
DAY_S = 86_400.0
MAX_OVERLAP_GAP_S = (
    30.0  # sources this close count as overlapping: stamps are coarse, and polls rare
)
MAX_CONTINUATION_GAP_S = 7 * DAY_S  # a file of the same format this close continues the run
CLOCK_DETAIL = {"utc": 4, "local": 4, "no_year": 3, "no_date": 2, "relative": 1, "none": 0}


@dataclass(frozen=True, eq=False)
class Placement:
    """Where one file lies on the run's timeline."""

    source: Source
    mode: Mode | None  # None for the anchor, the file that the others are placed against
    scale: Scale  # from `key` to the run's timeline
    key: Key | None = "time_s"  # None: each series' own step
    text: str = ""  # a sentence that tells the user how the place was decided
    zone_shift_s: float | None = None  # adding this to its clock would make it overlap
    zone_offset_s: float | None = None  # the offset that applies that shift

    @property
    def loose(self) -> bool:
        """Whether the file is only drawn beside the others, with nothing to link their times."""
        return self.mode in ("start", "stretch")


@dataclass(frozen=True)
class Alignment:
    """The places of all the files of a run."""

    placements: list[Placement]  # the anchor first
    unit: Literal["seconds", "samples", "steps"]  # of the run's timeline

    @property
    def mode(self) -> Mode | None:
        modes = {placement.mode for placement in self.placements}
        return next((mode for mode in WEAKEST_FIRST if mode in modes), None)


def align(
    sources: Sequence[Source], offsets_s: Mapping[str, float], origin_s: float | None = None
) -> Alignment:
    """Place the sources that have something to draw. The timeline starts at 0.

    `origin_s` pins 0 to a moment instead, for a run that drops its oldest files.
    `offsets_s` gives, by name, how long after the anchor's start a timed source starts.
    """
    spans = {source: span for source in sources if (span := source.parsed.span_s)}
    by_step = [source for source in sources if source not in spans and source.parsed.series]
    if not spans:
        text = "No file has a clock, so they are laid side by side by step."
        return Alignment(
            [
                Placement(s, "start" if i else None, LinearScale(), None, text)
                for i, s in enumerate(by_step)
            ],
            "steps",
        )
    anchor = max(spans, key=lambda source: _anchor_rank(source, spans[source]))
    placed = _place_by_clock(anchor, spans, offsets_s)
    start, end = _extent(placed, spans)
    zero = start if origin_s is None else origin_s - spans[anchor][0]
    placed = [replace(placement, scale=_moved(placement.scale, -zero)) for placement in placed]
    tied = list(placed)
    for source, span in spans.items():
        if not any(placement.source is source for placement in tied):
            placed.append(_lay_beside(source, span, tied[0], spans[anchor], end - start))
    placed += [_tie_to_markers(s, tied) or _stretch(s, anchor, end - start) for s in by_step]
    return Alignment(placed, "seconds" if anchor.parsed.timed else "samples")


def _anchor_rank(source: Source, span: tuple[float, float]) -> tuple[float, ...]:
    parsed = source.parsed
    return parsed.timed, bool(parsed.gpus), CLOCK_DETAIL[parsed.info.clock], -span[0]


def _extent(
    placed: Sequence[Placement], spans: Mapping[Source, tuple[float, float]]
) -> tuple[float, float]:
    ends = np.concatenate([p.scale.forward(np.array(spans[p.source])) for p in placed])
    return float(ends.min()), float(ends.max())


def _place_by_clock(
    anchor: Source, spans: Mapping[Source, tuple[float, float]], offsets_s: Mapping[str, float]
) -> list[Placement]:
    """Place the anchor, and every file that a clock or the user's offset links to it."""
    zero = spans[anchor][0]
    placed = [Placement(anchor, None, LinearScale(zero))]
    waiting = []
    for source, (start, _) in spans.items():
        if source is anchor or not source.parsed.timed:
            continue
        if (offset_s := offsets_s.get(source.name)) is None:
            waiting.append(source)
            continue
        side = "before" if offset_s < 0 else "after"
        text = (
            f"{source.name} is set to start {format_duration(abs(offset_s))} {side} {anchor.name}."
        )
        placed.append(Placement(source, "manual", LinearScale(start, offset_s), text=text))
    while found := next(filter(None, (_by_clock(s, placed, spans) for s in waiting)), None):
        placed.append(found)
        waiting.remove(found.source)
    return placed


def _moved(scale: Scale, by: float) -> LinearScale:
    assert isinstance(scale, LinearScale)
    return replace(scale, start=scale.start + by)


def _by_clock(
    source: Source, placed: Sequence[Placement], spans: Mapping[Source, tuple[float, float]]
) -> Placement | None:
    start, end = spans[source]
    for other in placed:
        lo, hi = spans[other.source]
        info, other_info = source.parsed.info, other.source.parsed.info
        continues = info.format == other_info.format and info.clock == other_info.clock
        for shift_s, assumed in _clock_shifts(
            source, start, other.source, (lo + hi - end + start) / 2
        ):
            gap_s = max(lo - end - shift_s, start + shift_s - hi)
            if gap_s <= (MAX_CONTINUATION_GAP_S if continues else MAX_OVERLAP_GAP_S):
                assert isinstance(other.scale, LinearScale)
                scale = replace(other.scale, origin=other.scale.origin - shift_s)
                return Placement(source, "clock", scale, text=assumed)
    return None


def _clock_shifts(
    source: Source, start: float, other: Source, near: float
) -> list[tuple[float, str]]:
    """Return the shifts that may convert a file's times to another's clock, likeliest first."""
    info, other_info = source.parsed.info, other.parsed.info
    clocks = {info.clock, other_info.clock}
    if clocks & {"relative", "none"}:
        return []
    zones = [(0.0, "")]
    if len(clocks) == 2 and "utc" in clocks:
        zoned, naive, sign = (source, other, 1) if info.clock == "utc" else (other, source, -1)
        zones = [(0.0, f"The times in {naive.name} have no zone, and are read as UTC.")]
        if offset_s := zoned.parsed.info.utc_offset_s:
            text = f"The times in {naive.name} have no zone, and are read in that of {zoned.name}."
            zones.insert(0, (sign * offset_s, text))
    less_detailed = min(source, other, key=lambda each: CLOCK_DETAIL[each.parsed.info.clock])
    shifts = []
    for shift_s, text in zones:
        if "no_date" in clocks:
            shift_s += round((near - start - shift_s) / DAY_S) * DAY_S
            text += f" {less_detailed.name} has no date, so the nearest day is assumed."
        elif "no_year" in clocks and len(clocks) == 2:
            own, dated, sign = (start, near, 1) if less_detailed is source else (near, start, -1)
            shift_s += sign * _year_shift(own, dated)
            text += f" {less_detailed.name} has no year, so the nearest is assumed."
        shifts.append((shift_s, text.strip()))
    return shifts


def _year_shift(yearless_s: float, dated_s: float) -> float:
    """Return the shift that moves a date with no year to the year nearest another date."""
    day = datetime.fromtimestamp(yearless_s, UTC).replace(day=1)
    year = datetime.fromtimestamp(dated_s, UTC).year
    shifts = [(day.replace(year=year + step) - day).total_seconds() for step in (-1, 0, 1)]
    return min(shifts, key=lambda shift_s: abs(yearless_s + shift_s - dated_s))


def _lay_beside(
    source: Source,
    span: tuple[float, float],
    anchor: Placement,
    anchor_span: tuple[float, float],
    length: float,
) -> Placement:
    """Place a file whose times cannot be linked to the anchor's."""
    start, end = span
    name, anchor_name = source.name, anchor.source.name
    if not source.parsed.timed and anchor.source.parsed.timed:
        text = f"{name} has no times, so it is stretched over {anchor_name}."
        return Placement(source, "stretch", _scale_onto(start, end, length), text=text)
    lo, hi = anchor_span
    shifts = _clock_shifts(source, start, anchor.source, (lo + hi - end + start) / 2)
    reason = f"{name} and {anchor_name} share no clock"
    zone_shift_s = zone_offset_s = None
    if shifts:
        after_s = start + shifts[0][0] - lo
        side = "earlier" if after_s < 0 else "later"
        reason = (
            f"{name} does not overlap {anchor_name} in time: "
            f"it starts {format_duration(abs(after_s))} {side}"
        )
        if zone_shift_s := _zone_shift(after_s, end - start, hi - lo):
            zone_offset_s = after_s + zone_shift_s
    text = f"{reason}. They are only laid side by side."
    return Placement(
        source, "start", LinearScale(start), "time_s", text, zone_shift_s, zone_offset_s
    )


def _zone_shift(after_s: float, length_s: float, anchor_length_s: float) -> float | None:
    """Return the zone difference that makes two spans overlap best, if any does."""
    for step_s in (3600.0, 1800.0, 900.0):
        shifts = np.arange(-14 * 3600, 14 * 3600 + 1, step_s)
        starts = after_s + shifts
        overlaps = np.minimum(starts + length_s, anchor_length_s) - np.maximum(starts, 0)
        best = np.lexsort((np.abs(starts), -overlaps.round()))[0]
        if overlaps[best] >= min(length_s, anchor_length_s) / 2:
            return float(shifts[best])
    return None


def _scale_onto(start: float, end: float, length: float) -> LinearScale:
    return LinearScale(start, 0.0, length / (end - start) if end > start and length else 1.0)


def _stretch(source: Source, anchor: Source, length: float) -> Placement:
    all_series = list(source.parsed.series.values())
    # Where steps go back or are missing, the line number is a better guide to time.
    steady = all(series.has("step") and not len(series.backs("step")) for series in all_series)
    key: Key = "step" if steady else "line"
    start, end = _bounds(all_series, key)
    text = f"{source.name} has no clock, so it is stretched over {anchor.name}."
    return Placement(source, "stretch", _scale_onto(start, end, length), key, text)


def _bounds(all_series: Sequence[Series], key: Key) -> tuple[float, float]:
    bounds = np.array([series.bounds(key) for series in all_series if series.has(key)])
    return float(bounds.min()), float(bounds.max())


def counting_markers(source: Source, key: Key) -> tuple[str, Intervals] | None:
    """Return the marked phase that happens once per training step, or once per epoch."""
    pattern = "step|batch|iter(ation)?" if key == "step" else "epoch"
    found = [
        (name, intervals)
        for name, intervals in source.parsed.intervals.items()
        if re.search(pattern, name, re.IGNORECASE)
        and not intervals.inferred
        and (kind_of(name) == "train" or re.fullmatch(f"({pattern})\\W?", name, re.IGNORECASE))
    ]
    return max(found, key=lambda item: len(item[1]), default=None)


def marker_times(intervals: Intervals, scale: Scale) -> Floats:
    """Return the times at which 0, 1, 2 and so on of the intervals had ended."""
    return scale.forward(np.append(intervals.starts_s[0], intervals.reach_s))


def _tie_to_markers(source: Source, tied: Sequence[Placement]) -> Placement | None:
    keys: tuple[Key, ...] = ("step", "epoch")
    for key in keys:
        counted = [series for series in source.parsed.series.values() if series.has(key)]
        if not counted or any(len(series.backs(key)) for series in counted):
            continue
        first, last = _bounds(counted, key)
        # A whole epoch numbered 0 is the first; step 0 is usually logged before any training.
        from_zero = key == "epoch" and first == 0 and last == int(last)
        for other in tied:
            markers = counting_markers(other.source, key)
            if markers and last <= len(markers[1]) + (not from_zero):
                name, intervals = markers
                numbers = np.arange(len(intervals) + 1.0) - from_zero
                text = (
                    f"{source.name} has no clock. Its {key}s, up to {format_count(last)}, are tied "
                    f"to the {len(intervals):,} {name} markers of {other.source.name}."
                )
                scale = PiecewiseScale(numbers, marker_times(intervals, other.scale))
                return Placement(source, "steps", scale, key, text)
    return None
