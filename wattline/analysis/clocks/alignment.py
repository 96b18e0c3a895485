"""Places each file on the run's timeline, and says how its place was decided."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from wattline.analysis.clocks import links
from wattline.analysis.clocks.zones import ZoneAdvice, judge_zone
from wattline.analysis.files.source import Intervals, ParsedTables, Source
from wattline.analysis.kinds import kind_of
from wattline.analysis.units import format_count, format_duration, format_shift
from wattline.columns.arrays import Floats, Span, enclosing
from wattline.columns.curve import LinearScale, PiecewiseScale, Scale, place
from wattline.columns.series import Key

Mode = Literal["clock", "steps", "start", "stretch", "manual"]
WEAKEST_FIRST: tuple[Mode, ...] = ("stretch", "start", "manual", "steps", "clock")
# The user's offset for one file: what to add to its times to get those of each named file.
# The first of these that the run still has is used, so the offset survives a file's removal.
Offset = Mapping[str, float]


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

    @cached_property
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
    timed = [source for source in sources if source.parsed.span_s]
    if any(not source.parsed.is_host_log for source in timed):  # totals have no place in time
        timed = [it for it in timed if it.parsed.series or not it.parsed.info.host.is_total]
    by_step = [source for source in sources if source.parsed.series and source not in timed]
    if not timed:
        text = "No file has a clock, so they are laid side by side by step."
        placed = [Placement(source, "start", LinearScale(), None, text) for source in by_step]
        return Alignment([replace(it, mode=None) for it in placed[:1]] + placed[1:], "steps")
    anchor = choose_anchor(timed, offsets)
    clocks = _LinkedClocks(anchor, timed, offsets)
    tied = [clocks.placed[it] for it in dict.fromkeys([anchor, *timed]) if it in clocks.placed]
    start, end = enclosing(placement.span for placement in bounding(tied))
    zero = start if origin_s is None else origin_s - anchor.span_s[0]
    tied = [replace(it, scale=LinearScale(_origin_s(it), -zero)) for it in tied]
    loose = {source.name: source for source in timed if source not in clocks.placed}
    length = end - start
    beside = [_lay_beside(loose[it], anchor, length, offsets.get(it, {}), loose) for it in loose]
    placed = [replace(it, zone=clocks.advice.get(it.source)) for it in (*tied, *beside)]
    placed += [_tie_to_markers(s, tied) or _stretch(s, anchor, length) for s in by_step]
    return Alignment(placed, "seconds" if anchor.parsed.timed else "samples")


class _LinkedClocks:
    """Finds the files whose clocks can be linked to the anchor's, directly or through other files.

    The results are `placed`, where 0 is the anchor's start, and `advice`, for each file that looks
    a time zone apart.
    """

    def __init__(
        self, anchor: Source, sources: list[Source], offsets: Mapping[str, Offset]
    ) -> None:
        self._anchor, self._offsets = anchor, offsets
        self.placed = {anchor: Placement(anchor, None, LinearScale(anchor.span_s[0]))}
        self.advice: dict[Source, ZoneAdvice | None] = {}
        timed = [source for source in sources if source.parsed.timed]
        # GPU logs go first, as the others are judged against them. Then the longest leads.
        timed.sort(key=lambda it: -np.inf if it.parsed.gpus else it.span_s[0] - it.span_s[1])
        named = {source.name: source for source in timed}
        # An offset links two files, and either may be placed first.
        self._by_hand: dict[Source, dict[Source, float]] = defaultdict(dict)
        for source in timed:
            offset = offsets.get(source.name, {})
            if other := next((named[name] for name in offset if name in named), None):
                self._by_hand[source].setdefault(other, offset[other.name])
                self._by_hand[other].setdefault(source, -offset[other.name])
        count = 0
        while count < len(self.placed):
            count = len(self.placed)
            for source in timed:
                if source not in self.placed and (placement := self._place(source)):
                    self.placed[source] = placement

    def _place(self, source: Source) -> Placement | None:
        """Link a file to one that is already placed: by the user's offset, else by its stamps."""
        if by_hand := self._by_hand.get(source):
            known = [_origin_s(at) - by_hand[it] for it, at in self.placed.items() if it in by_hand]
            return self._manual(source, known[0]) if known else None
        if offset := self._offsets.get(source.name):
            # The files that it was set against are gone. Their replacement may share their clock.
            shift_s = next(iter(offset.values()))
            if links.gap_s(source, self._anchor, shift_s) <= links.MAX_OVERLAP_GAP_S:
                return self._manual(source, self._anchor.span_s[0] - shift_s)
        direct, along = self._by_stamps(source, False), self._by_stamps(source, True)
        if (source.parsed.gpus or source.parsed.is_host_log) and (direct or along):
            return direct or along
        return self._judged(source, direct, along)

    def _manual(self, source: Source, origin_s: float) -> Placement:
        shift = format_shift(links.unshifted_origin_s(source, self._anchor) - origin_s)
        text = f"You shifted {source.name} by {shift} against {self._anchor.name}."
        return Placement(source, "manual", LinearScale(origin_s), text=text, shifted=True)

    def _by_stamps(self, source: Source, shifted: bool) -> Placement | None:
        """Link a file to one that it overlaps or continues.

        With `shifted`, that must be a similar file that was shifted. It is then moved along with
        that one, as a second log from the same machine needs.
        """
        for other in (it.source for it in self.placed.values() if it.shifted == shifted):
            alike = bool(source.parsed.gpus) == bool(other.parsed.gpus)
            fits = not shifted or (alike and source.parsed.info.clock == other.parsed.info.clock)
            if fits and (found := links.overlapping_shift(source, other, may_continue=alike)):
                scale = LinearScale(_origin_s(self.placed[other]) - found[0])
                text = f"It is shifted along with {other.name}." if shifted else found[1]
                return Placement(source, "clock", scale, text=text, shifted=shifted)
        return None

    def _judged(
        self, source: Source, direct: Placement | None, along: Placement | None
    ) -> Placement | None:
        """Choose between a file's own stamps and a shift, by when the GPUs were busy."""
        anchor = self._anchor
        others = {it: _origin_s(at) for it, at in self.placed.items() if it.parsed.gpus}
        if not links.clock_shifts(source, anchor) or (direct and not others):
            return along or direct
        unshifted_s = links.unshifted_origin_s(source, anchor)
        stamped_s = unshifted_s - _origin_s(direct) if direct else None
        others = others or {anchor: anchor.span_s[0]}
        confirmed, advice = judge_zone(source, others, unshifted_s, stamped_s)
        self.advice[source] = None if along else advice
        if along or not advice:
            return direct if confirmed else along or direct
        if advice.applied:
            scale = LinearScale(unshifted_s - advice.shifts_s[0])
            return Placement(source, "clock", scale, shifted=True)
        return None if advice.refuted else direct


def _origin_s(placement: Placement) -> float:
    """Return a file's own time at the place 0."""
    return float(placement.scale.back(np.zeros(1))[0])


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
        content = parsed.timed, not parsed.estimated_clock, bool(parsed.gpus)
        detail = links.CLOCK_DETAIL[parsed.info.clock]
        return *content, source.name in referred_to, detail, -source.span_s[0]

    return max(sources, key=rank)


def _lay_beside(
    source: Source, anchor: Source, length: float, offset: Offset, loose: Mapping[str, Source]
) -> Placement:
    """Place a file whose times cannot be linked to the anchor's, so that both start together.

    `length` is that of the linked files, and `loose` has each unlinked file by its name.
    """
    start, end = source.span_s
    if not source.parsed.timed and anchor.parsed.timed:
        text = f"{source.name} has no times, so it is stretched over {anchor.name}."
        return Placement(source, "stretch", scale_onto(start, end, (0, length)), text=text)
    reason = f"{source.name} and {anchor.name} share no clock"
    if links.clock_shifts(source, anchor):
        after_s = start - links.unshifted_origin_s(source, anchor)
        side = "earlier" if after_s < 0 else "later"
        reason = f"{source.name} starts {format_duration(abs(after_s))} {side} than {anchor.name}"
        if not links.overlapping_shift(source, anchor, may_continue=False):
            reason += ", and does not overlap it"
    # An offset between two such files still holds.
    origin_s = next((loose[it].span_s[0] - s for it, s in offset.items() if it in loose), start)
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

    def counts(name: str) -> bool:
        is_bare = re.fullmatch(f"(?i)({pattern})\\W?", name)
        return bool(is_bare or (re.search(f"(?i){pattern}", name) and kind_of(name) == "train"))

    found = [it for it in source.parsed.intervals.items() if counts(it[0]) and not it[1].inferred]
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
