"""Compares the clocks of two files by their stamps, which may lack a zone, a year or a date."""

from datetime import UTC, datetime

from wattline.analysis.files.source import Source
from wattline.data_loaders.stamps import DAY_S

MAX_OVERLAP_GAP_S = 30.0  # files this close count as overlapping: stamps are coarse, polls rare
MAX_CONTINUATION_GAP_S = 7 * DAY_S  # a file of the same format this close continues the run
CLOCK_DETAIL = {"utc": 4, "local": 4, "no_year": 3, "no_date": 2, "relative": 1, "none": 0}


def zone_suffix(utc_offset_s: float) -> str:
    """Return what ends a time stamp in this zone, such as `+05:30`."""
    hours, minutes = divmod(round(abs(utc_offset_s) / 60), 60)
    return f"{'-' if utc_offset_s < 0 else '+'}{hours:02}:{minutes:02}"


def unshifted_origin_s(source: Source, anchor: Source) -> float:
    """Return what the file's clock showed at the anchor's start, going by their stamps alone.

    Offsets and guessed zones are counted from here. If the two files share no clock, they are taken
    to start together.
    """
    shifts = clock_shifts(source, anchor)
    return anchor.span_s[0] - shifts[0][0] if shifts else source.span_s[0]


def overlapping_shift(
    source: Source, other: Source, may_continue: bool
) -> tuple[float, str] | None:
    """Return the first of `clock_shifts` that makes two files overlap, or None if none does.

    With `may_continue`, files of one format may also lie up to a week apart, as rotated logs do.
    """
    info, other_info = source.parsed.info, other.parsed.info
    continues = may_continue and (info.format, info.clock) == (other_info.format, other_info.clock)
    max_gap_s = MAX_CONTINUATION_GAP_S if continues else MAX_OVERLAP_GAP_S
    shifts = clock_shifts(source, other)
    return next((it for it in shifts if gap_s(source, other, it[0]) <= max_gap_s), None)


def gap_s(source: Source, other: Source, shift_s: float) -> float:
    """Return the time between two files once the first is shifted; negative if they overlap."""
    (start, end), (lo, hi) = source.span_s, other.span_s
    return max(lo - end - shift_s, start + shift_s - hi)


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
    (start, end), (lo, hi) = source.span_s, other.span_s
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
            is_own = less_detailed is source
            shift_s += _year_shift(start, centred) if is_own else -_year_shift(centred, start)
            text += f" {less_detailed.name} has no year, so the nearest is assumed."
        shifts.append((shift_s, text.strip()))
    return shifts


def _year_shift(yearless_s: float, dated_s: float) -> float:
    """Return the shift that moves a date with no year to the year nearest another date."""
    day = datetime.fromtimestamp(yearless_s, UTC).replace(day=1)
    year = datetime.fromtimestamp(dated_s, UTC).year
    shifts = [(day.replace(year=year + step) - day).total_seconds() for step in (-1, 0, 1)]
    return min(shifts, key=lambda shift_s: abs(yearless_s + shift_s - dated_s))
