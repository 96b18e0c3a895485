"""Places each file on the run's timeline, and says how its place was decided."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from wattline.analysis.clocks.links import (
    CLOCK_DETAIL,
    LinkedClocks,
    Offset,
    clock_shifts,
    overlapping_shift,
    time_span,
    unshifted_origin_s,
)
from wattline.analysis.clocks.zones import ZoneAdvice
from wattline.analysis.files.source import Intervals, ParsedTables, Source
from wattline.analysis.kinds import kind_of
from wattline.analysis.units import format_count, format_duration
from wattline.columns.column import Floats
from wattline.columns.curve import LinearScale, PiecewiseScale, Scale, Span, enclosing, place
from wattline.columns.series import Key

Mode = Literal["clock", "steps", "start", "stretch", "manual"]
WEAKEST_FIRST: tuple[Mode, ...] = ("stretch", "start", "manual", "steps", "clock")


@dataclass(frozen=True, eq=False)
class Placement:
    """Where one file lies on the run's timeline.

    `scale` converts the file's own times to positions on the timeline. For a file with no clock it
    converts steps, epochs or line numbers instead, and `key` says which. A log that begins at
    10:00:30, beside a GPU log that begins at 10:00:00, has a scale that maps 10:00:30 to 30.
    """

    source: Source
    mode: Mode | None  # None for the anchor, the file that the others are placed against
    scale: Scale  # from `key` to the run's timeline
    key: Key | None = "time_s"  # None: each series' own step
    text: str = ""  # a sentence that tells the user how the place was decided
    shifted: bool = False  # it is not where its stamps say: the user or its zone moved it
    zone: ZoneAdvice | None = None  # the shifts that fit, if it looks a time zone apart

    @property
    def parsed(self) -> ParsedTables:
        return self.source.parsed

    @property
    def span(self) -> Span | None:
        """Where the file's first and last times lie on the timeline; None if it has no times."""
        own = self.parsed.span_s
        return own and (place(self.scale, own[0]), place(self.scale, own[1]))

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
        """The weakest of the ways in which the files were placed; None for a single file."""
        modes = {placement.mode for placement in self.placements}
        return next((mode for mode in WEAKEST_FIRST if mode in modes), None)


def align(
    sources: Sequence[Source], offsets: Mapping[str, Offset], origin_s: float | None = None
) -> Alignment:
    """Give each file that has something to draw its place on a timeline that starts at 0.

    One file is the anchor. Each other file is placed in the first way that works:

    1. By the user's offset or by its stamps (`manual`, `clock`).
    2. By matching its steps or epochs to another file's markers (`steps`).
    3. Beside the anchor, with no link between their times (`start`, `stretch`).

    `offsets` has the user's offsets by file name. `origin_s` keeps 0 at a fixed time on the
    anchor's clock, for a live run that drops its oldest files.
    """
    spans = {source: span for source in sources if (span := source.parsed.span_s)}
    if any(not source.parsed.is_host_log for source in spans):  # totals have no place in time
        spans = {
            s: at for s, at in spans.items() if s.parsed.series or not s.parsed.info.host.is_total
        }
    by_step = [source for source in sources if source not in spans and source.parsed.series]
    if not spans:
        text = "No file has a clock, so they are laid side by side by step."
        side_by_side = [
            Placement(source, "start" if number else None, LinearScale(), None, text)
            for number, source in enumerate(by_step)
        ]
        return Alignment(side_by_side, "steps")
    anchor = choose_anchor(list(spans), offsets)
    clocks = LinkedClocks(anchor, spans, offsets)
    placed = [
        Placement(
            source,
            None if source is anchor else "manual" if link.manual else "clock",
            LinearScale(link.origin_s),
            text=link.text,
            shifted=link.shifted,
            zone=clocks.advice.get(source),
        )
        for source, link in clocks.links.items()
    ]
    placed[1:] = sorted(placed[1:], key=lambda placement: sources.index(placement.source))
    start, end = enclosing(placement.span for placement in bounding(placed))
    zero = start if origin_s is None else origin_s - spans[anchor][0]
    placed = [replace(placement, scale=_moved(placement.scale, -zero)) for placement in placed]
    tied = list(placed)
    beside = {source.name: span for source, span in spans.items() if source not in clocks.links}
    for source in spans:
        if source not in clocks.links:
            placement = _lay_beside(
                source, anchor, end - start, offsets.get(source.name, {}), beside
            )
            placed.append(replace(placement, zone=clocks.advice.get(source)))
    placed += [_tie_to_markers(s, tied) or _stretch(s, anchor, end - start) for s in by_step]
    return Alignment(placed, "seconds" if anchor.parsed.timed else "samples")


def bounding(placements: Sequence[Placement]) -> list[Placement]:
    """Return the files that say how long the run is. A log of the CPU changes no GPU's figures."""
    has_gpus = any(placement.parsed.gpus for placement in placements)
    return [each for each in placements if not (has_gpus and each.parsed.is_host_log)]


def choose_anchor(sources: Sequence[Source], offsets: Mapping[str, Offset]) -> Source:
    """Return the file that the others are placed against: if possible, the first GPU log.

    A file that the user set an offset against stays the anchor when an earlier file is added.
    """
    referred_to = {next(iter(offset), None) for offset in offsets.values()}

    def rank(source: Source) -> tuple[float, ...]:
        parsed = source.parsed
        detail = CLOCK_DETAIL[parsed.info.clock]
        return (
            parsed.timed,
            not parsed.estimated_clock,
            bool(parsed.gpus),
            source.name in referred_to,
            detail,
            -time_span(source)[0],
        )

    return max(sources, key=rank)


def _moved(scale: Scale, by: float) -> LinearScale:
    assert isinstance(scale, LinearScale)
    return replace(scale, start=scale.start + by)


def _lay_beside(
    source: Source,
    anchor: Source,
    length: float,
    offset: Offset,
    beside: Mapping[str, Span],
) -> Placement:
    """Place a file whose times cannot be linked to the anchor's, so that both start together.

    `length` is that of the linked files. `beside` has the span of each unlinked file, by name.
    """
    start, end = time_span(source)
    if not source.parsed.timed and anchor.parsed.timed:
        text = f"{source.name} has no times, so it is stretched over {anchor.name}."
        return Placement(source, "stretch", scale_onto(start, end, (0, length)), text=text)
    reason = f"{source.name} and {anchor.name} share no clock"
    if clock_shifts(source, anchor):
        after_s = start - unshifted_origin_s(source, anchor)
        side = "earlier" if after_s < 0 else "later"
        reason = f"{source.name} starts {format_duration(abs(after_s))} {side} than {anchor.name}"
        if not overlapping_shift(source, anchor, may_continue=False):
            reason += ", and does not overlap it"
    # An offset between two such files still holds.
    origin_s = next((beside[name][0] - s for name, s in offset.items() if name in beside), start)
    text = f"{reason}. They are only laid side by side."
    return Placement(source, "start", LinearScale(origin_s), text=text)


def scale_onto(start: float, end: float, span: Span) -> LinearScale:
    length = span[1] - span[0]
    return LinearScale(start, span[0], length / (end - start) if end > start and length else 1.0)


def _stretch(source: Source, anchor: Source, length: float) -> Placement:
    """Spread a file that has no clock evenly over the `length` of the timeline."""
    all_series = list(source.parsed.series.values())
    # Where steps go back or are missing, the line number is a better guide to time.
    steady = all(series.has("step") and not len(series.backs("step")) for series in all_series)
    key: Key = "step" if steady else "line"
    start, end = source.parsed.bounds(key)
    text = f"{source.name} has no clock, so it is stretched over {anchor.name}."
    return Placement(source, "stretch", scale_onto(start, end, (0, length)), key, text)


def counting_markers(source: Source, key: Key) -> tuple[str, Intervals] | None:
    """Return the name and intervals of the phase that is marked once per step, or per epoch."""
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
    """Return when each count was reached: 0 at the first interval's start, n at the nth's end."""
    return scale.forward(np.append(intervals.starts_s[0], intervals.reach_s))


def _tie_to_markers(source: Source, tied: Sequence[Placement]) -> Placement | None:
    """Place a log that has no clock by another file's markers: step n ends with the nth marker."""
    keys: tuple[Key, ...] = ("step", "epoch")
    for key in keys:
        counted = source.parsed.series_with(key)
        if not counted or any(len(series.backs(key)) for series in counted):
            continue
        first, last = source.parsed.bounds(key)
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
