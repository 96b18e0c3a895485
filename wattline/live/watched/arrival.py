"""Stamps the lines of a log that has no clock with when they arrived.

The stamps can be removed again, so that the stored copy can still be compared with its original.
"""

import re
from typing import Literal

from wattline.recorder.appending import iso_stamp

# A text log's lines get a prefix, JSON Lines get a key, and a table gets a first column.
StampStyle = Literal["text", "json", ",", ";", "\t"]

_TIME = rb"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}[+-]\d\d:\d\d"
_LINE_START = rb"(?<![^\r\n])"
_COLUMN = b"timestamp"


def stamp_style(head: bytes, is_table: bool) -> StampStyle | None:
    """Returns how a log that starts so can be stamped, or None if it cannot."""
    if b"\0" in head or (is_table and head.startswith((b"#", b"\xef\xbb\xbf"))):
        return None
    if not is_table:
        return "text"
    if head.startswith(b'{"'):
        return "json"
    styles: tuple[StampStyle, ...] = (",", ";", "\t")
    return next((style for style in styles if style.encode() in head.partition(b"\n")[0]), None)


def add_stamps(lines: bytes, style: StampStyle, time_s: float, has_header: bool) -> bytes:
    """Returns the lines with a stamp each. A table's header gets a column's name instead."""
    stamp = iso_stamp(time_s).encode()
    if style == "json":
        return re.sub(_LINE_START + rb'\{(?=")', b'{"%b": "%b", ' % (_COLUMN, stamp), lines)
    separator = b" " if style == "text" else style.encode()
    stamped = re.sub(_LINE_START + rb"(?=[^\r\n])", stamp + separator, lines)
    return stamped.replace(stamp, _COLUMN, 1) if has_header and style != "text" else stamped


def remove_stamps(lines: bytes, style: StampStyle) -> bytes:
    if style == "json":
        return re.sub(_LINE_START + rb'\{"%b": "%b", ' % (_COLUMN, _TIME), b"{", lines)
    if style == "text":
        return re.sub(_LINE_START + _TIME + b" ", b"", lines)
    return re.sub(_LINE_START + rb"(?:%b|%b)%b" % (_TIME, _COLUMN, style.encode()), b"", lines)
