"""The one parser of time stamps, in any spelling, for tables and text logs."""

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
_AFTER_TIME = (
    rf"(?:\s*(?P<half>[ap])\.?m\b\.?)?{_ZONE}(?:\s+(?!mar|may|oct|sept)[a-z]{{1,3}}[tk]\b)?"
)
_TIME = re.compile(
    r"(?:(?<![\d:])|(?<=[-/]\d\d:)|(?<=[-/]\d{4}:))(?!\d\d(?::\d\d){3}\b(?<=[-/].{11}))"
    r"(?P<h>\d{1,3}):(?P<m>[0-5]\d|\d(?=:\d))"
    rf"(?::(?P<s>[0-6]?\d)(?:[.,:](?P<part>\d+))?)?{_AFTER_TIME}",
    re.A,
)
# A time with no colons, after a whole date: `20240305_100000` or `2024-03-05_10-00-00`.
_PACKED = re.compile(
    r"(?:(?<=^\d{8})|(?<=^\d{6})(?=[-_t]\d{6})|(?<=^\d{4}[-_./]\d\d[-_./]\d\d)|(?<=^\d\d[-./]\d\d[-./]\d{4})(?=\D)"
    r"|(?<=^\d\d[-./]\d\d[-./]\d\d)(?=\D))[-_t :]?"
    r"(?P<h>\d\d)(?P<mark>[-_.]?)(?P<m>[0-5]\d)(?:(?P=mark)(?P<s>[0-6]\d)(?:[_.,](?P<part>\d+))?"
    rf"|(?<=\D\d\d)){_AFTER_TIME}$",
    re.A,
)
_SHORT_NUMBER = re.compile(r"\d{1,5}(?:\.\d+)?")
_MAY_BE_TIME = re.compile(r"[:_]|^\d{8}|\d-\d\d-\d\d[- T]\d")
_DATE_PARTS = re.compile(r"(\d+)(?:st|nd|rd|th)?|([a-z]{3,})|[-/.,:\s_t\[\]年月日]|(.)")
_LEADING = re.compile(
    r"\[?([12]\d{9,12}(?:\.\d+)?|.{0,20}?\d:\d\d:\d\d(?:[.,]\d+)?(?:Z|[-+][\d:]+)?"
    r"(?: [AP]M)?(?:(?: [A-Z]{3,4})? 20\d\d\b)?)\]?[\s,:|]+"
)
LONGEST_STAMP = 60
_EARLIEST_SHORT_YEAR = 10  # so `24-03-05` is in 2024, and not in 2005


class Day(NamedTuple):
    """A date, which may be one of several until the order of its parts is known."""

    by_order: dict[str, int]  # days since 1970, by "dmy", "mdy" or "ymd"; by "" if it is plain
    likely: tuple[str, ...]  # the plausible orders, the usual one first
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
    if len(text) > LONGEST_STAMP or _SHORT_NUMBER.fullmatch(text):
        return None
    return _parse_stamp(text.strip().lower())


@lru_cache(maxsize=2**10)  # a file's first rows are judged several times
def _parse_stamp(text: str) -> Stamp | None:
    time = _find_time(text)
    if not time:
        day = _parse_day(text)
        is_date = day and day.clock == "local" and ":" not in text
        return Stamp(day, None, None, False) if day and is_date else None
    day = _parse_day(f"{text[: time.start()]} {text[time.end() :]}")
    hour = int(time["h"])
    if day is None or (hour > 23 and day.clock != "no_date"):
        return None
    if time["half"]:
        hour = hour % 12 + 12 * (time["half"] == "p")
    seconds = hour * 3600 + int(time["m"]) * 60 + int(time["s"] or 0)
    time_ns = seconds * NS + int((time["part"] or "").ljust(9, "0")[:9])
    offset_s = None if time["zone"] is None else _zone_offset_s(time["zone"])
    return Stamp(day, time_ns, offset_s, time["s"] is not None)


def find_minutes(text: str) -> list[tuple[int, int]]:
    """Return where a stamp in lower case has its minutes, its seconds and their fraction."""
    time = _find_time(text)
    return [time.span(part) if time and time[part] else (0, 0) for part in ("m", "s", "part")]


def _find_time(text: str) -> re.Match[str] | None:
    return _PACKED.search(text) or _TIME.search(text)


def is_time(text: str) -> bool:
    """Whether the text is a stamp that has a time of day."""
    stamp = parse_stamp(text) if _MAY_BE_TIME.search(text) else None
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


def _zone_offset_s(zone: str) -> int:
    """Read a zone such as `+01:00`, `UTC-5` or `Z`."""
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
        return Day({"": int(digits[0])}, (), "no_date")
    if names:
        return _named_month(names[0], digits)
    if not digits:
        return Day({"": 0}, (), "no_date")
    widths = [len(number) for number in digits]
    if widths in ([8], [6], [4]):  # glog writes 0305 for 5 March
        return _plain_day(digits[0][:-4] or None, digits[0][-4:-2], digits[0][-2:])
    if len(digits) == 3 and widths[0] == 4:
        return _plain_day(*digits)
    return _open_day(digits, text) if len(digits) in (2, 3) else None


def _named_month(name: str, digits: list[str]) -> Day | None:
    if name[:3] not in MONTHS or len(digits) not in (1, 2):
        return None
    day, *year = sorted(digits, key=lambda number: len(number) == 4)
    return _plain_day(year[0] if year else None, str(MONTHS.index(name[:3]) + 1), day)


def _plain_day(year: str | None, month: str, day: str) -> Day | None:
    days = _days_since_1970(year, month, day)
    return None if days is None else Day({"": days}, (), "no_year" if year is None else "local")


def _open_day(digits: list[str], text: str) -> Day | None:
    """Read a date whose parts may be in any order. Its separator suggests the usual one."""
    first, second, year = *digits[:2], digits[2] if len(digits) == 3 else None
    parts = {"dmy": (year, second, first), "mdy": (year, first, second)}
    if "/" in text or (year is None and "." not in text):
        parts = dict(reversed(parts.items()))
    if year and len(year) == len(first) == 2:
        year_first = {"ymd": (first, second, year)}
        parts = year_first | parts if "-" in text else parts | year_first
    days = {it: day for it in parts if (day := _days_since_1970(*parts[it])) is not None}
    recent = [order for order in days if int(parts[order][0] or 0) >= _EARLIEST_SHORT_YEAR]
    return Day(days, tuple(recent or days), "local" if year else "no_year") if days else None


def _days_since_1970(year: str | None, month: str, day: str) -> int | None:
    if year is not None and len(year) not in (2, 4):
        return None
    full_year = PLACEHOLDER_YEAR if year is None else int(year) + 2000 * (len(year) == 2)
    try:
        days = (date(full_year, int(month), int(day)) - date(1970, 1, 1)).days
    except (ValueError, OverflowError):
        return None
    return days if 1970 <= full_year < 2200 else None
