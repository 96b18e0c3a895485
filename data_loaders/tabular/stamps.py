"""One date or time, as people spell it."""

import re
from datetime import date
from functools import lru_cache
from typing import NamedTuple

from wattline.data_loaders.tables import PLACEHOLDER_YEAR, ClockKind

NS = 10**9
DAY_S = 86_400

MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_WEEKDAY = re.compile(r"\b(?:mon|tue|wed|thu|fri|sat|sun)(?:day|s|sday|nesday|rs|rsday|urday)?\b")
_ZONE = r"(?P<zone>\s*(?:z\b|(?:utc|gmt)?\s?[-+]\d\d(?::?\d\d)?\b|utc|gmt))?"
_TIME = re.compile(
    r"(?<![\d:])(?P<h>\d{1,3}):(?P<m>[0-5]\d|\d(?=:\d))"
    r"(?::(?P<s>[0-6]?\d)(?:[.,:](?P<part>\d+))?)?"
    r"(?:\s*(?P<half>[ap])\.?m\b\.?)?" + _ZONE + r"(?:\s+(?!mar|may|oct|sept)[a-z]{1,3}[tk]\b)?"
)
_PACKED = re.compile(
    r"(\d{4})[-_.:]?(\d\d)[-_.:]?(\d\d)[-_t :]?(\d\d)[-_.]?(\d\d)[-_.]?(\d\d)(?:[_.,](\d+))?(.*)"
)
_DATE_PARTS = re.compile(r"(\d+)(?:st|nd|rd|th)?|([a-z]{3,})|[-/.,\s_t\[\]年月日]|(.)")
_LEADING = re.compile(
    r"\[?([12]\d{9,12}(?:\.\d+)?|.{0,20}?\d:\d\d:\d\d(?:[.,]\d+)?(?:Z|[-+][\d:]+)?"
    r"(?: [AP]M)?(?:(?: [A-Z]{3,4})? 20\d\d\b)?)\]?[\s,:|]+"
)
_LONGEST = 60


class Day(NamedTuple):
    """Days since 1970 under each order of day and month; None where that gives no date."""

    dmy: int | None
    mdy: int | None
    clock: ClockKind


class Stamp(NamedTuple):
    day: Day
    time_ns: int | None  # since midnight; None for a date alone
    offset_s: int | None
    has_seconds: bool

    @property
    def clock(self) -> ClockKind:
        zoned = self.offset_s is not None and self.day.clock == "local"
        return "utc" if zoned else self.day.clock


def parse_stamp(text: str) -> Stamp | None:
    """A date, a time of day or both; None for anything else."""
    if len(text) > _LONGEST:
        return None
    text = text.strip().lower()
    if packed := _PACKED.fullmatch(text):
        text = "{}-{}-{} {}:{}:{}.{}{}".format(*packed.groups("0"))
    time = _TIME.search(text)
    if not time:
        day = _parse_day(text)
        return Stamp(day, None, None, False) if day and day.clock == "local" else None
    day = _parse_day(f"{text[: time.start()]} {text[time.end() :]}")
    hour = int(time["h"])
    if day is None or (hour > 23 and day.clock != "no_date"):
        return None
    if time["half"]:
        hour = hour % 12 + 12 * (time["half"] == "p")
    seconds = hour * 3600 + int(time["m"]) * 60 + int(time["s"] or 0)
    time_ns = seconds * NS + int((time["part"] or "").ljust(9, "0")[:9])
    offset_s = None if time["zone"] is None else zone_offset_s(time["zone"])
    return Stamp(day, time_ns, offset_s, time["s"] is not None)


def is_time(text: str) -> bool:
    """Whether the text is a stamp that has a time of day."""
    stamp = parse_stamp(text) if ":" in text or text[:8].isdigit() or "_" in text else None
    return stamp is not None and stamp.time_ns is not None


def lone_time(line: str) -> str | None:
    """The time on a line that holds nothing else, as a shell loop's `date` prints it."""
    text = line.strip(" \t=-#*[]")
    return text if is_time(text) or re.fullmatch(r"[12]\d{9,12}(?:\.\d+)?", text) else None


def split_leading_time(line: str) -> tuple[str | None, str]:
    """The time that a shell loop put before a line, if any, and the rest of the line."""
    found = _LEADING.match(line)
    stamp = lone_time(found[1]) if found else None
    return (stamp, line[found.end() :]) if found and stamp else (None, line)


def zone_offset_s(zone: str) -> int:
    """Of `+01:00`, `UTC-5`, `Z` and the like."""
    digits = re.sub(r"\D", "", zone)[:4]
    hours, minutes = (digits[:-2], digits[-2:]) if len(digits) > 2 else (digits, "")
    return (-1 if "-" in zone else 1) * (int(hours or 0) * 3600 + int(minutes or 0) * 60)


@lru_cache(maxsize=1024)
def _parse_day(text: str) -> Day | None:
    parts = _DATE_PARTS.findall(_WEEKDAY.sub("", text))
    digits = [number for number, _, _ in parts if number]
    names = [name for _, name, _ in parts if name not in ("", "utc", "gmt")]
    if any(junk for _, _, junk in parts) or len(names) > 1:
        return None
    if names in (["day"], ["days"]) and len(digits) == 1 and len(digits[0]) < 5:
        return Day(int(digits[0]), int(digits[0]), "no_date")
    if names:
        return _named_month(names[0], digits)
    if not digits:
        return Day(0, 0, "no_date")
    if [len(number) for number in digits] == [8]:
        digits = [digits[0][:4], digits[0][4:6], digits[0][6:]]
    if len(digits) == 3 and len(digits[0]) == 4:
        return _day(digits[0], int(digits[1]), int(digits[2]), either_order=False)
    if len(digits) in (2, 3):
        year = digits[2] if len(digits) == 3 else None
        return _day(year, int(digits[1]), int(digits[0]), either_order=True)
    return None


def _named_month(name: str, digits: list[str]) -> Day | None:
    if name[:3] not in MONTHS or len(digits) not in (1, 2):
        return None
    day, *year = sorted(digits, key=lambda number: len(number) == 4)
    month = MONTHS.index(name[:3]) + 1
    return _day(year[0] if year else None, month, int(day), either_order=False)


def _day(year: str | None, month: int, day: int, either_order: bool) -> Day | None:
    if year is not None and len(year) not in (2, 4):
        return None
    full_year = PLACEHOLDER_YEAR if year is None else int(year) + 2000 * (len(year) == 2)
    dmy = _days_since_1970(full_year, month, day)
    mdy = _days_since_1970(full_year, day, month) if either_order else dmy
    if dmy is None and mdy is None:
        return None
    return Day(dmy, mdy, "no_year" if year is None else "local")


def _days_since_1970(year: int, month: int, day: int) -> int | None:
    try:
        return (date(year, month, day) - date(1970, 1, 1)).days if 1970 <= year < 2200 else None
    except (ValueError, OverflowError):
        return None
