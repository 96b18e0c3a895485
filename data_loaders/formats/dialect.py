"""Finds a delimited table in a file's first lines: its separator, its header and its rows."""

import csv
import re
from collections import Counter
from dataclasses import dataclass, field
from functools import lru_cache

from wattline.data_loaders.limits import Limits
from wattline.data_loaders.names import names_curve
from wattline.data_loaders.stamps import is_time, lone_time
from wattline.data_loaders.tabular import columns
from wattline.data_loaders.tabular.cells import is_missing, quantity

SPACES = " "
_SEPARATORS = (",", ";", "\t", "|", SPACES)
_OTHER_SEPARATOR = re.compile("[,;|]")
_NUMBER_START = re.compile(r"[ -]*\d")
_TO_ZERO = bytes.maketrans(b"123456789", b"0" * 9)
_MOST_TITLE_LINES = 50
_LINES_TRIED = 70
_UNITS = {unit for rule in columns.RULES.values() for unit in rule.units} | set(columns.TIME_UNITS)
# `date +%T` and a space, put before each row by a shell loop.
_STAMP_BEFORE = re.compile(r"(.*\d:\d\d:\d\d(?:\.\d+)?)\s+(\d[\d.]*(?: ?(?:%|W|MiB))?)")
# As `date -Ins` and Python's logging write a fraction: `10:00:00,412`.
STAMP_COMMA = re.compile(r",(?<=\d:\d\d:\d\d,)(?=(?:\d{3}){1,3}(?:[-+Z,]|$))", re.M)
# A number with its label, as in `epoch=3`, `step: 10` or `loss 0.5`, or a stamp with a message.
_LABELLED = re.compile(
    r"(?i)(?:=|\w: )[ \[(]*[-+]?\.?\d|[^\W\d]['\"]?[ :]+[-+]?\d+\.\d|\d:\d\d:\d\d\S* .*[a-z]"
)


@dataclass
class Dialect:
    """How one table is written: its separator, its columns, and where its rows begin."""

    separator: str
    names: list[str] = field(default_factory=list)
    has_header: bool = True
    first_line: int = 1  # of the header if there is one; earlier lines are a title
    stamp_before: bool = False
    comma_in_stamps: bool = False  # a stamp's fraction follows a comma, which separates no cells
    stamps_above: bool = False  # each poll's time stands on a line of its own
    thousands: str = ","  # the mark that groups digits

    def split(self, line: str) -> list[str]:
        if self.comma_in_stamps:
            line = STAMP_COMMA.sub(".", line)
        if self.separator == SPACES:
            cells = line.split()
            if len(cells) == len(self.names) + 1 > 2 and is_time(stamp := " ".join(cells[:2])):
                return [stamp, *cells[2:]]
            return cells
        if '"' in line and len(line) < csv.field_size_limit():
            cells = next(csv.reader([line], delimiter=self.separator, skipinitialspace=True))
        else:
            cells = line.split(self.separator)
        if self.stamp_before and (found := _stamp_before(cells[0])):
            cells[:1] = found.groups()
        return cells

    def stamp_of(self, line: str) -> str | None:
        """Return the time on a line that has nothing else. `12:00:00,150` may be two cells."""
        return None if self.separator != SPACES and self.separator in line else lone_time(line)

    def fit(self, cells: list[str]) -> list[str] | None:
        """Return the cells without empty ones at the end, or None if they do not fit the header."""
        width = len(self.names)
        if len(cells) == width:
            return cells
        return cells[:width] if len(cells) > width and not "".join(cells[width:]).strip() else None


def find_dialect(lines: list[str], limits: Limits) -> Dialect | None:
    """Return how the table in these lines is written, or None if they are no table."""
    filled = [(at, line) for at, line in enumerate(lines, 1) if line.strip(' \t,;|"')]
    # Lines from all over the head are tried, since a text log may open with a list of numbers.
    filled = filled[:_LINES_TRIED] + filled[_LINES_TRIED :: len(filled) // _LINES_TRIED + 1]
    if filled:  # a text log may have one very long line, but a table's are all long
        columns.check_width(min(max(map(line.count, ",;\t|")) for _, line in filled), limits)
    filled = [(at, line) for at, line in filled if len(line) < 100 * limits.series + 10_000]
    # A line with another separator is no header of columns that spaces separate.
    text = "".join(line for _, line in filled)
    tried = [it for it in _SEPARATORS[:-1] if it == "," or it in text]
    tried += [] if all(_OTHER_SEPARATOR.search(line) for _, line in filled) else [SPACES]
    if found := [scored for it in tried if (scored := _with_header(filled, Dialect(it)))]:
        return max(found, key=lambda scored: scored[0])[1]
    bare = [_without_header(filled, Dialect(mark)) for mark in _SEPARATORS[:3]]
    if not any(bare) and all(is_value(cell) for _, line in filled[:5] for cell in line.split()):
        return _without_header(filled, Dialect(SPACES))
    return max(filter(None, bare), key=lambda dialect: len(dialect.names), default=None)


@lru_cache(maxsize=2**10)
def is_value(cell: str) -> bool:
    """Whether a cell is a number or a time. A rate is not, since progress bars end in one."""
    found = quantity(cell)
    return (found is not None and "/" not in found[1][1:]) or is_time(cell)


@lru_cache(maxsize=2**10)
def _is_prose(cell: str) -> bool:
    """Whether a cell is a piece of a sentence: it labels a number, or a bracket is cut in two."""
    cell = cell.strip()[: 2 * columns.LONGEST_NAME]
    is_cut = sum(map(cell.count, "([{")) != sum(map(cell.count, ")]}"))
    return bool(is_cut or _LABELLED.search(cell)) and not is_value(cell)


def _is_text(rows: list[list[str]]) -> bool:
    """Whether these are lines of a text log that happen to have separators, and no table's rows."""
    return 2 * sum(any(map(_is_prose, row)) for row in rows) > len(rows)


def is_header(cells: list[str]) -> bool:
    known = sum(columns.is_known(cell[: columns.LONGEST_NAME]) for cell in cells)
    return known >= min(len(cells), 2) and not any(map(is_value, cells))


def is_units_row(cells: list[str]) -> bool:
    units = [cell.strip(" ()[]").lower() for cell in cells if not is_missing(cell.strip())]
    return bool(units) and 2 * sum(unit in _UNITS for unit in units) > len(units)


def _with_header(
    lines: list[tuple[int, str]], dialect: Dialect
) -> tuple[tuple[int, int, int], Dialect] | None:
    marks = "# " if dialect.separator == SPACES else ""
    rows = [dialect.split(line.lstrip(marks)) for _, line in lines]
    best, refused = None, set()
    for at, cells in enumerate(rows[:_MOST_TITLE_LINES]):
        # A line that differs only in its digits from one that is no header is none either.
        if (shape := lines[at][1].encode().translate(_TO_ZERO)) in refused:
            continue
        if not (names := _as_header(cells, lines[at][1], dialect.separator)):
            refused.add(shape)
            continue
        found = Dialect(dialect.separator, names, first_line=lines[at][0])
        below = [line for _, line in lines[at + 1 : at + 6] if dialect.separator == ","]
        # The rows may have a cell too many, and a stamp with a comma to explain it.
        too_wide = (STAMP_COMMA.search(it) and not found.fit(found.split(it)) for it in below)
        found.comma_in_stamps = bool(below) and all(too_wide)
        known = sum(map(columns.is_known, names))
        # A later header, which may have other columns, ends this one's rows.
        later = range(at + 2, len(rows)) if _is_wide_header(cells) else ()
        headers = (it for it in later if _is_wide_header(rows[it]) and rows[it] != cells)
        end = next(headers, len(rows))
        if _has_rows(found, [line for _, line in lines[at:end]], known, title_lines=at):
            if at + 1 < len(rows) and is_units_row(units := rows[at + 1]):
                found.names = _with_units(names, units)
            if best is None or (known, len(names)) > best[0][:2]:
                best = (known, len(names), -at), found
            if end < len(rows) and _goes_on(rows[at:end], rows[end]):
                break
    if best:
        _include_rows_above(best[1], lines)
    return best


def _as_header(cells: list[str], line: str, separator: str) -> list[str] | None:
    """Return the names that a line would give the columns, or None if it can be no header."""
    has_marks = _OTHER_SEPARATOR.search(line)
    if not cells or (has_marks and separator == SPACES):
        return None
    # The last cells are tried first, since a number is quicker to recognise than a stamp.
    if any(map(is_value, reversed(cells))) or not (names := columns.header_names(cells)):
        return None
    if max(map(len, names)) > 100 or (has_marks and len(names) == 1):
        return None
    # After `Step`, a tracker's export has names such as `lr=0.01 - loss`.
    is_text = _is_text([names]) and (_is_prose(names[0]) or not columns.is_known(names[0]))
    return None if is_text else names


def _is_wide_header(cells: list[str]) -> bool:
    return len(cells) > 1 and "|" not in cells and not has_number(cells) and is_header(cells)


def has_number(cells: list[str]) -> bool:
    """Whether any cell starts as a number does."""
    return any(map(_NUMBER_START.match, cells))


def _goes_on(table: list[list[str]], header: list[str]) -> bool:
    """Whether a later header continues this table.

    It does not if only the later one has a time column: then this table is a preamble.
    """
    timed, later_timed = (any(map(columns.names_time, names)) for names in (table[0], header))
    return 2 * sum(map(_is_log_row, table)) >= len(table) and (timed or not later_timed)


def _is_log_row(cells: list[str]) -> bool:
    """Whether cells are data and no title: all are values, or most are and one is a time."""
    values = _count_values(cells)
    return values == len(cells) or (2 * values > len(cells) and any(map(is_time, cells)))


def _count_values(cells: list[str]) -> int:
    return sum(is_value(cell) or is_missing(cell.strip()) for cell in cells)


def _include_rows_above(dialect: Dialect, lines: list[tuple[int, str]]) -> None:
    """Read the rows above the first header too, as in a file that was cut by `tail`."""
    above = {at: dialect.fit(dialect.split(line)) for at, line in lines if at < dialect.first_line}
    are_rows = (row and _is_log_row(row) for row in above.values())
    if above and is_header(dialect.names) and all(are_rows):
        dialect.first_line = min(above) - 1


def _has_rows(dialect: Dialect, lines: list[str], known: int, title_lines: int) -> bool:
    """Whether the first line is a header, and most of the other lines are its rows."""
    width, spaced = len(dialect.names), dialect.separator == SPACES
    if width == 1 and not known:  # above a stamp, a unit or more words, it may be a title
        below = "".join(dialect.split(lines[1])) if len(lines) > 1 else ""
        if not (is_missing(below) or ((found := quantity(below)) and not found[1])):
            return False
    if spaced and (2 * known < max(width, 4) or "\t" in lines[0]):
        return False
    body = [it for it in lines[1:] if it != lines[0] and (width == 1 or not dialect.stamp_of(it))]
    if not body:
        return known >= 2 and 2 * known > width and not title_lines and not spaced
    rows = [row for line in body if (row := dialect.fit(dialect.split(line)))]
    if not any(map(is_value, (cell for row in rows[:5] for cell in reversed(row)))):
        return False
    if known < 2 and _is_text(rows):  # under a known header, a column may hold messages
        return False
    # A quoted cell may go on in the next line, which is then no sign against a table.
    broken = sum(line.count('"') == 1 and line.endswith('"') for line in body[1:])
    share = sum(any(map(is_value, reversed(row))) for row in rows) / (len(body) - broken)
    needed = 0.45 if known >= 2 and not spaced else 0.9
    return share >= needed and (len(rows) >= title_lines or (known >= 2 and title_lines < 10))


def _without_header(lines: list[tuple[int, str]], dialect: Dialect) -> Dialect | None:
    # With no header to count the cells by, only a zone or many digits show a fraction.
    dialect.comma_in_stamps = dialect.separator == "," and any(
        re.search(r":\d\d,(?:\d{9}|\d{3,6}[-+Z])", line) for _, line in lines[:5]
    )
    dialect.stamp_before = any(_stamp_before(dialect.split(line)[0]) for _, line in lines[:5])
    rows, values = [], []
    for at, line in (it for it in lines if not dialect.stamp_of(it[1])):
        rows.append(cells := dialect.split(line))
        if any(map(quantity, cells)) and 2 * _count_values(cells) >= len(cells):
            values.append((at, len(cells)))
        elif len(rows) - len(values) > max(0.1 * len(lines), 2):
            return None  # too many are no rows already, whatever follows
    # In `step 10 loss 0,41` the comma is a decimal mark.
    if not values or _is_text(rows) or any(" " in it and names_curve(it) for it in rows[-1]):
        return None
    width, count = Counter(width for _, width in values).most_common(1)[0]
    if count < min(0.9 * len(rows), max(len(rows) - 2, 2)):
        return None
    dialect.names = [f"column {at}" for at in range(1, width + 1)]
    dialect.has_header, dialect.first_line = False, values[0][0]
    return dialect


def _stamp_before(cell: str) -> re.Match[str] | None:
    found = _STAMP_BEFORE.fullmatch(cell) if len(cell) < 80 else None
    return found if found and is_time(found[1]) and not is_time(cell) else None


def _with_units(names: list[str], units: list[str]) -> list[str]:
    bare = [unit.strip(" ()[]") for unit in units] + [""] * len(names)
    return [
        f"{name} [{unit}]" if unit.lower() in _UNITS.difference(columns.words(name)) else name
        for name, unit in zip(names, bare, strict=False)
    ]
