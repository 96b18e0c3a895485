"""Links the clocks of a run's files: by their time stamps, or by the offsets that the user set."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from wattline.analysis.clocks.zones import ZoneAdvice, judge_zone
from wattline.analysis.files.source import Source
from wattline.analysis.units import format_shift
from wattline.columns.curve import Span
from wattline.data_loaders.stamps import DAY_S

MAX_OVERLAP_GAP_S = 30.0  # files this close count as overlapping: stamps are coarse, polls rare
MAX_CONTINUATION_GAP_S = 7 * DAY_S  # a file of the same format this close continues the run
CLOCK_DETAIL = {"utc": 4, "local": 4, "no_year": 3, "no_date": 2, "relative": 1, "none": 0}

FileSpans = Mapping[Source, Span]  # each on the file's own clock
# The user's offset for one file: what to add to its times to get those of each named file.
# The first of these that the run still has is used, so the offset survives a file's removal.
Offset = Mapping[str, float]


@dataclass(frozen=True)
class ClockLink:
    """How a file's clock relates to the anchor's."""

    origin_s: float  # the file's own time at the moment when the anchor starts
    text: str = ""
    manual: bool = False
    shifted: bool = False  # by the user or for its zone, or along with a file that was


class LinkedClocks:
    """Finds the files whose clocks can be linked to the anchor's, directly or through other files.

    `spans` has each file's first and last time on its own clock, and `offsets` the user's shifts.
    The results are `links`, for each file that could be linked, and `advice`, for each file that
    looks a time zone apart.
    """

    def __init__(self, anchor: Source, spans: FileSpans, offsets: Mapping[str, Offset]) -> None:
        self._anchor, self._spans, self._offsets = anchor, spans, offsets
        self.links = {anchor: ClockLink(spans[anchor][0])}
        self.advice: dict[Source, ZoneAdvice] = {}
        self._gpu_origins_s = {anchor: spans[anchor][0]} if anchor.parsed.gpus else {}
        # GPU logs go first, as the others are judged against them. Then the longest leads.
        timed = sorted(
            (source for source in spans if source.parsed.timed),
            key=lambda s: (not s.parsed.gpus, 0 if s.parsed.gpus else spans[s][0] - spans[s][1]),
        )
        self._pairs = _offset_pairs(timed, offsets)
        self._by_hand = {source for source, _, _ in self._pairs}
        count = 0
        while count < len(self.links):
            count = len(self.links)
            for source in timed:
                if source not in self.links and (link := self._link(source)):
                    self.links[source] = link
                    if source.parsed.gpus:
                        self._gpu_origins_s[source] = link.origin_s

    def _link(self, source: Source) -> ClockLink | None:
        """Link a file to one that is already linked: by the user's offset, else by its stamps."""
        for owner, other, shift_s in self._pairs:
            if source is owner and other in self.links:
                return self._manual(source, self.links[other].origin_s - shift_s)
            if source is other and owner in self.links:
                return self._manual(source, self.links[owner].origin_s + shift_s)
        if source in self._by_hand:
            return None
        if offset := self._offsets.get(source.name):
            # The files that it was set against are gone. Their replacement may share their clock.
            origin_s = self._spans[self._anchor][0] - next(iter(offset.values()))
            if self._near_anchor(source, origin_s):
                return self._manual(source, origin_s)
        return self._by_stamps(source)

    def _near_anchor(self, source: Source, origin_s: float) -> bool:
        (start, end), (lo, hi) = self._spans[source], self._spans[self._anchor]
        return max(origin_s - end, start - origin_s - (hi - lo)) <= MAX_OVERLAP_GAP_S

    def _manual(self, source: Source, origin_s: float) -> ClockLink:
        shift = format_shift(unshifted_origin_s(source, self._anchor) - origin_s)
        text = f"You shifted {source.name} by {shift} against {self._anchor.name}."
        return ClockLink(origin_s, text, manual=True, shifted=True)

    def _by_stamps(self, source: Source) -> ClockLink | None:
        """Link a file to one that it overlaps or continues.

        There are two candidates. `direct` takes its stamps as they stand. `along` moves it with a
        similar file that was shifted, as a second log from the same machine needs.
        """
        has_gpus = bool(source.parsed.gpus)
        direct = along = None
        for other, link in self.links.items():
            alike = has_gpus == bool(other.parsed.gpus)
            if (link.shifted and not alike) or (direct and not link.shifted):
                continue
            if found := overlapping_shift(source, other, may_continue=alike):
                own = ClockLink(link.origin_s - found[0], found[1], shifted=link.shifted)
                if not link.shifted:
                    direct = own
                elif along is None and source.parsed.info.clock == other.parsed.info.clock:
                    along = replace(own, text=f"It is shifted along with {other.name}.")
            if direct and has_gpus:
                break
        if (has_gpus or source.parsed.is_host_log) and (direct or along):
            return direct or along
        return self._judged(source, direct, along)

    def _judged(
        self, source: Source, direct: ClockLink | None, along: ClockLink | None
    ) -> ClockLink | None:
        """Choose between `direct` and `along` by when the GPUs were busy, or use a better zone."""
        anchor = self._anchor
        self.advice.pop(source, None)
        if not clock_shifts(source, anchor):
            return along or direct
        unshifted_s = unshifted_origin_s(source, anchor)
        others = self._gpu_origins_s
        if direct and not others:
            return along or direct
        verdict = judge_zone(
            source,
            others or {anchor: self._spans[anchor][0]},
            unshifted_s,
            unshifted_s - direct.origin_s if direct else None,
        )
        if verdict.confirmed:
            return direct
        if along or verdict.advice is None:
            return along or direct
        self.advice[source] = advice = verdict.advice
        if advice.applied and not source.parsed.gpus:
            return ClockLink(unshifted_s - advice.shifts_s[0], shifted=True)
        return None if verdict.refuted else direct


def _offset_pairs(
    sources: list[Source], offsets: Mapping[str, Offset]
) -> list[tuple[Source, Source, float]]:
    """Return each file that has an offset, the file that it is set against, and the shift."""
    named = {source.name: source for source in sources}
    pairs = []
    for source in sources:
        offset = offsets.get(source.name, {})
        if present := next((name for name in offset if name in named), None):
            pairs.append((source, named[present], offset[present]))
    return pairs


def zone_suffix(utc_offset_s: float) -> str:
    """Return what ends a time stamp in this zone, such as `+05:30`."""
    hours, minutes = divmod(round(abs(utc_offset_s) / 60), 60)
    return f"{'-' if utc_offset_s < 0 else '+'}{hours:02}:{minutes:02}"


def time_span(source: Source) -> Span:
    """Return a file's first and last time on its own clock, or (0, 0) if it has no times."""
    return source.span_s or (0.0, 0.0)


def unshifted_origin_s(source: Source, anchor: Source) -> float:
    """Return what the file's clock showed at the anchor's start, going by their stamps alone.

    Offsets and guessed zones are counted from here. If the two files share no clock, they are taken
    to start together.
    """
    shifts = clock_shifts(source, anchor)
    return time_span(anchor)[0] - shifts[0][0] if shifts else time_span(source)[0]


def overlapping_shift(
    source: Source, other: Source, may_continue: bool
) -> tuple[float, str] | None:
    """Return the first of `clock_shifts` that makes two files overlap, or None if none does.

    With `may_continue`, files of one format may also lie up to a week apart, as rotated logs do.
    """
    (start, end), (lo, hi) = time_span(source), time_span(other)
    info, other_info = source.parsed.info, other.parsed.info
    continues = may_continue and (info.format, info.clock) == (other_info.format, other_info.clock)
    max_gap_s = MAX_CONTINUATION_GAP_S if continues else MAX_OVERLAP_GAP_S
    for shift_s, assumed in clock_shifts(source, other):
        if max(lo - end - shift_s, start + shift_s - hi) <= max_gap_s:
            return shift_s, assumed
    return None


def clock_shifts(source: Source, other: Source) -> list[tuple[float, str]]:
    """Return what may have to be added to a file's times to get another's, the likeliest first.

    A stamp may lack its zone, year or date, which is then taken from the other file. Each shift
    comes with a sentence that tells the user what was assumed. The list is empty if either file has
    no wall clock.
    """
    info, other_info = source.parsed.info, other.parsed.info
    clocks = {info.clock, other_info.clock}
    if clocks & {"relative", "none"}:
        return []
    (start, end), (lo, hi) = time_span(source), time_span(other)
    centred = (lo + hi - end + start) / 2  # where it would start, in the middle of the other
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
            shift_s += round((centred - start - shift_s) / DAY_S) * DAY_S
            text += f" {less_detailed.name} has no date, so the nearest day is assumed."
        elif "no_year" in clocks and len(clocks) == 2:
            own, dated, sign = (
                (start, centred, 1) if less_detailed is source else (centred, start, -1)
            )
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
