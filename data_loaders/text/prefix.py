"""Finds the stamps, rank and logger name that come before a line's own text."""

import re
from typing import Literal, NamedTuple

from wattline.data_loaders.stamps import MONTHS
from wattline.data_loaders.text.block import Span

Style = Literal["recorded", "utc", "local", "no_year", "no_date", "packed", "at_end", "since_1970"]

_REACH = 200  # a stamp further along is part of the message, unless it ends the line

_MONTH = rf"(?i:{'|'.join(MONTHS)})[a-z]{{0,6}}\.?"
# These only find a stamp in a line's shape. `parse_stamp` says what it means.
_TIME = r"\d+[:-]\d+(?:[:-]\d+(?:[.,:]\d+)?)?(?: ?[AaPp][Mm]\b)?"
_ZONE = r"(?: ?(?P<zone>Z\b|(?:UTC|GMT)(?![+-])|(?:UTC|GMT)?[+-]\d+(?::\d+)?(?![.\d])))?"
_FULL_DATE = (
    rf"\d+(?P<mark>[-/.])\d+(?P=mark)\d+|\d+年\d+月\d+日"
    rf"|\d+[ /-]{_MONTH}[ /-]\d+|{_MONTH}[ -]\d+,?[ -]\d+(?![:\d])"
)
_WEEKDAY = r"(?:(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]{0,6},? )?"
_DATED = re.compile(
    rf"(?<![\w./-]){_WEEKDAY}(?P<stamp>(?:{_FULL_DATE})(?:[T_:-]|,? {{1,2}}| - ){_TIME}{_ZONE})",
    re.A,
)
_YEARLESS = re.compile(
    rf"(?<![\w./-]){_WEEKDAY}(?P<stamp>(?:\d+[-/.]\d+|{_MONTH} {{1,2}}\d+|\d+ {_MONTH}) "
    rf"(?=\d+:\d+:\d){_TIME}(?:(?: [A-Z]{{3,4}})? (?P<year>\d+)(?![\w.:/]))?)",
    re.A,
)
_PACKED = re.compile(
    r"\[?(?P<stamp>\d+(?:[_T-]\d+(?:[.,_]\d+)?Z?| (?=\d+:\d+:\d)" + _TIME + r"))(?=[\] ,|:])", re.A
)
_TAGS = re.compile(r"(?:[\[( |:-]|\[[^\[\]]{1,30}\]|[A-Z]{4,8}(?<!EPOCH)(?<!STEP)(?<!ITER)){0,9}")
_FORECAST = re.compile(r"(?i)\b(?:eta|until|finish\w{0,3}|ends?)(?: time| at)?\W{0,4}$")
_SINCE_1970 = re.compile(r"\[?(?P<stamp>\d+\.\d+)(?:\]|(?= |, ))")
_NAMED_SINCE_1970 = re.compile(r"\b(?:ts|timestamp)[=:] ?(?P<stamp>0(?:\.0)?)(?![\w:/.-])")
_GLOG = re.compile(rf"\[?[IWEF](?P<stamp>\d+ (?=\d+:\d+:\d){_TIME})", re.A)
_TIME_OF_DAY = rf"(?=\d+:\d+:\d)(?P<stamp>{_TIME})"
_TIME_ONLY = re.compile(rf"(?:\[?[A-Z]{{4,8}}\]?[ :|-]{{1,5}})?[\[( ]?{_TIME_OF_DAY}", re.A)
# At a line's end, a time after a word is more often a duration, unless the word is "at".
_TIME_AT_END = re.compile(
    r"(?:(?<=[\d%])(?:[ ,;|-]{1,4}[\[(]| ?[,|-] )|(?: at| @) ?)"
    rf"(?P<stamp>(?:(?<=[\[(])\d+[-/]\d+ )?(?=\d+:\d+:\d){_TIME})[\])]?\s*$",
    re.A,
)
_LEADING_NUMBER = re.compile(r"\[?(?P<stamp>\d+)[\] ,]")
RECORDED = re.compile(r"(?P<stamp>\d+-\d+-\d+T\d+:\d+:\d+\.\d+[+-]\d+:\d+)(?: |$)", re.A)
# A progress bar has no line end, so what is printed next may follow it at once.
_OVERRUN_BAR = re.compile(r"[^|]{0,100}%\|[^|]*+\| 0/0 \[[^\]]*+\](?=[\w\[{])")
_RANK = re.compile(
    r"\[(?:rank|default) ?(0)\]:|\[0,(0)\]<std(?:out|err)>:|\[(0)\]<std(?:out|err)>:"
    r"| {0,3}(0): (?=\[?0[-/]0|\W{0,3}(?i:epoch|step|iter|loss'))"
)
_RANK_TAG = re.compile(
    r"(?i)[\[(]?(?:(?:global.|local.)?rank[ :=_-]{0,2}"
    r"|(?:gpu|worker|process|proc|replica|node|default|cuda:|r)[ _-]?)"
    r"(0)(?:/0)?(?:[\])]:?|[:,]| )(?! {0,9}[:=]? {0,9}0[.%])"
    r"|(0): (?=(?:epoch|step|iter)\W)"
)
_LEVEL = re.compile(r"\b(?:INFO|DEBUG|WARNING|WARN|ERROR|CRITICAL|NOTICE)\b")
_AFTER_LEVEL = re.compile(
    r"(?::root:|:[\w.]{1,80}:(?! ))?(?: {0,8}\])?"
    r"(?:[ |:-]{0,12}[\[(]?[\w./<>-]{1,80}(?:\.py|:[\w<>]{1,40})(?::| |\[line:) {0,3}0[\])]?"
    r"| {0,8}[|-] [A-Za-z_]\w{0,40}(?:\.[A-Za-z_]\w{0,40}){1,8}(?= [|-])| - __main__)?"
)
_JOINT = re.compile(r"[\])]?(?: {0,8}(?:[|:]|-(?![\w-])|>>))? ?")
# A place in the source code, a logger's name, or the time since the start.
_AFTER_STAMP = re.compile(
    r" {1,9}0 [\w./-]{1,200}:0\]| [A-Za-z]\w{0,40}(?:\.\w{1,40}){0,8}(?<!INFO)\]"
    r"| --? (?:0 days?, )?0:0:0(?= - )"
)
_HAS_PAIR = re.compile(r"(?i)(?:epoch|step|iter|loss)\W{1,4}0")


class StampSpans(NamedTuple):
    style: Style
    span: Span
    from_library: bool = False  # glog and the like, which stamp only their own messages


class Prefix(NamedTuple):
    stamp: StampSpans | None
    rank: Span | None
    end: int
    text: str  # the shape, with any stamp in its middle blanked out
    from_library: bool


def to_stamp(match: re.Match[str], style: Style) -> StampSpans:
    library = match.re is _GLOG or match.string.startswith((": I ", ": W ", ": E "), match.end())
    return StampSpans(style, match.span("stamp"), library)


def find_stamp(text: str) -> StampSpans | None:
    """Return the first stamp in a shape, or in a line itself."""
    found = _match_stamp(text, 0)
    return to_stamp(*found) if found else None


def _match_stamp(text: str, start: int) -> tuple[re.Match[str], Style] | None:
    end = start + _REACH
    if match := _GLOG.match(text, start, end):
        return match, "no_year"
    if match := _TIME_ONLY.match(text, start, end):
        return match, "no_date"
    match = _DATED.search(text, start, end)
    if match and not _FORECAST.search(text, start, match.start()):
        return match, "utc" if match["zone"] else "local"
    match = _YEARLESS.search(text, start, end)
    # Further along, `3/10 0:01:05` is a count and a duration.
    if match and (match["year"] or _TAGS.fullmatch(text, start, match.start())):
        return match, "local" if match["year"] else "no_year"
    if match := _PACKED.match(text, start, end):
        return match, "packed"
    match = _TIME_AT_END.search(text, max(start, len(text) - 40))
    if match and not _FORECAST.search(text, start, match.start("stamp")):
        return match, "at_end"
    match = _DATED.search(text, max(end - 40, len(text) - 40))
    if match and not _FORECAST.search(text, match.start() - 30, match.start()):
        return match, "utc" if match["zone"] else "local"
    return None


def _skip(pattern: re.Pattern[str], text: str, at: int) -> int:
    match = pattern.match(text, at)
    return match.end() if match else at


def read_prefix(shape: str) -> Prefix:
    """Find where a line's own text starts, as after `[rank0]: 2024-03-01 10:00:00 INFO `.

    `shape` is the line with each run of digits as one `0`.
    """
    recorded = RECORDED.match(shape)
    at, rank = recorded.end() if recorded else 0, None
    at = _skip(_OVERRUN_BAR, shape, at)
    if ranked := _RANK.match(shape, at):
        at, rank = ranked.end(), ranked.span(ranked.lastindex or 0)
    start = at
    stamp = None
    if found := _match_stamp(shape, at):
        stamp, (left, right) = to_stamp(*found), found[0].span()
        if left - at > 40 or _HAS_PAIR.search(shape, at, left) or stamp.style == "at_end":
            shape = shape[:left] + " " * (right - left) + shape[right:]
        else:
            at = _skip(_JOINT, shape, _skip(_AFTER_STAMP, shape, right))
    elif number := _SINCE_1970.match(shape, at):
        stamp = to_stamp(number, "since_1970")  # the clock passes over a number too small for that
    elif number := _LEADING_NUMBER.match(shape, at):
        stamp = to_stamp(number, "packed")  # if it turns out to have 14 digits
    elif number := _NAMED_SINCE_1970.search(shape, at):
        stamp = to_stamp(number, "since_1970")
    level = _LEVEL.search(shape, at, at + 80)
    if level and not _HAS_PAIR.search(shape, at, level.start()):
        at = _skip(_JOINT, shape, _skip(_AFTER_LEVEL, shape, level.end()))
    if not rank and (named := re.search(r"(?i)\brank[ :=_-]{0,2}(0)", shape[start:at])):
        rank = (start + named.start(1), start + named.end(1))
    if tagged := _RANK_TAG.match(shape, at):
        rank, at = rank or tagged.span(tagged.lastindex or 0), tagged.end()
    library = bool(stamp and stamp.from_library)
    return Prefix(to_stamp(recorded, "recorded") if recorded else stamp, rank, at, shape, library)
