"""Columns of cells, and the numbers and labels that they spell."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from wattline.columns.arrays import Floats, Ints, Mask, rows_by_code
from wattline.data_loaders.limits import Limits
from wattline.data_loaders.tables import SourceInfo
from wattline.data_loaders.tabular.columns import LONGEST_NAME, check_width

Record = dict[str, str]
LABELS = pa.dictionary(pa.int32(), pa.string())  # the type of a column whose texts repeat

_MISSING = re.compile(
    r"|-+|\?|na|null|none|err!|(?:#|<)?n/?a\b.*|\[[a-z /]+\]|not supported|unknown error", re.I
)
_QUANTITY = re.compile(
    r"(?:tensor\(|np\.float\d+\(|[(\[])?"
    r"(?P<number>[-+]?(?:0x[\da-f]{1,16}|nan\b|inf(?:inity)?\b"
    r"|[.,]?\d(?:[.,]?\d|[ '](?=\d{3}\b))*\.?(?:e[-+]?\d+)?))"
    r"\s*(?P<unit>/(?= ?\d+$)|[a-z]{1,10}/[a-z]{1,6}|[a-zμ°%]{0,10})"
    r"(?:(?<=/) ?\d+)?(?:[)\]]|, \w+=.*\))?",
    re.I,
)
_PLAIN = re.compile(r"[0-9]{1,20}(?:\.[0-9]{1,20})?")  # most cells, and quick to read
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}([.,])\d{3}(?:\1\d{3})*")
_LONGEST_NUMBER = 100
FEWEST_FOR_ARROW = 32  # cells; with fewer, its calls take longer than Python's loop


class Numbers(NamedTuple):
    values: Floats
    present: Mask  # a cell that says "nan" is present; an empty one is not
    damaged: Mask  # neither a number nor a way to say "missing"


@dataclass
class Cells:
    """Some rows of a file, as an Arrow array for each column.

    A column may be sparse, as in JSON Lines. Then `rows` says which rows its cells belong to.
    """

    lines: Ints
    columns: dict[str, pa.Array]
    rows: dict[str, Ints] = field(default_factory=dict)
    thousands: str = ","  # the mark that groups digits

    @classmethod
    def of_records(cls, records: Iterable[tuple[int, Record]]) -> "Cells":
        lines: list[int] = []
        found: dict[str, tuple[list[int], list[str]]] = defaultdict(lambda: ([], []))
        for row, (line, record) in enumerate(records):
            lines.append(line)
            for key, text in record.items():
                rows, texts = found[key]
                rows.append(row)
                texts.append(text)
        return cls(
            np.array(lines, np.int64),
            {key: pa.array(texts, pa.string()) for key, (_, texts) in found.items()},
            {key: np.array(rows) for key, (rows, _) in found.items() if len(rows) < len(lines)},
        )

    def __len__(self) -> int:
        return len(self.lines)

    def dense(self, name: str) -> pa.Array:
        """A cell for every row, null where the row has none."""
        if name not in self.columns:
            return pa.nulls(len(self), pa.string())
        if name not in self.rows:
            return self.columns[name]
        at = np.full(len(self), -1)
        at[self.rows[name]] = np.arange(len(self.rows[name]))
        return self.columns[name].take(pa.array(at, mask=at < 0))

    def labels(self, name: str) -> tuple[NDArray[np.int32], list[str]]:
        return labels(self.dense(name))

    def numbers(self, name: str, units: Mapping[str, float], scale: float = 1.0) -> Numbers:
        return numbers(self.dense(name), self.thousands, units, scale)

    def where(self, name: str, test: Callable[[str], bool]) -> Mask:
        """Whether each row's cell passes a test, which is run once for each distinct text."""
        codes, texts = self.labels(name)
        return np.array([test(text) for text in texts], bool).take(codes)

    def texts(self, name: str) -> list[str]:
        """The cells of a text column that hold something."""
        cells = self.columns[name].to_pylist() if name in self.columns else []
        texts = [cell.strip() for cell in cells if cell]
        return [text for text in texts if text[:1].isdigit() or not is_missing(text)]

    def pivot(self, fields: str, values: str, limits: Limits) -> "Cells":
        """Give each text in the column `fields` a column of its own, with its rows' `values`."""
        columns = {name: it for name, it in self.columns.items() if name not in (fields, values)}
        rows = {name: it for name, it in self.rows.items() if name in columns}
        (codes, texts), cells = self.labels(fields), self.dense(values)
        check_width(len(texts), limits)
        texts = [text[:LONGEST_NAME] for text in texts]
        of_row = np.unique(np.array(texts, object), return_inverse=True)[1][codes]
        for own in rows_by_code(of_row):
            if (name := texts[codes[own[0]]]) and name not in columns:
                columns[name], rows[name] = cells.take(own), own
        return Cells(self.lines, columns, rows, self.thousands)


def note_lines(
    info: SourceInfo, kind: Literal["skipped", "assumed", "warning"], text: str, lines: Ints
) -> None:
    """Add a note about these lines, unless there are none."""
    if len(lines):
        info.note(kind, text, np.unique(lines)[:5].tolist(), len(lines))


@lru_cache(maxsize=2**10)
def is_missing(text: str) -> bool:
    return _MISSING.fullmatch(text) is not None and text.lower() not in ("[nan]", "[inf]")


@lru_cache(maxsize=2**10)  # a file's first rows are judged several times
def quantity(text: str, thousands: str = ",") -> tuple[float, str] | None:
    """Return a cell's number and its unit in lower case: `120.5 W` gives `(120.5, "w")`.

    `thousands` is the mark that groups digits, which decides what `1,234` and `1.234` mean.
    """
    text = text.strip()
    if thousands != "." and _PLAIN.fullmatch(text):
        return float(text), ""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text[:_LONGEST_NUMBER]).replace("−", "-")
    found = _QUANTITY.fullmatch(text) if len(text) < _LONGEST_NUMBER else None
    if not found:
        return None
    number = re.sub(r"[\s']", "", found["number"])
    if grouped := _GROUPED.fullmatch(number):
        if grouped[1] == thousands or number.count(grouped[1]) > 1:
            number = number.replace(grouped[1], "")
    elif "," in number and "." in number:
        number = number.replace(min(",.", key=number.rindex), "")
    try:
        value = int(number, 16) if "x" in number.lower() else float(number.replace(",", "."))
    except ValueError:
        return None
    return float(value), found["unit"].lower().replace("μ", "u")


def thousands_mark(first: Cells, separator: str, info: SourceInfo) -> str:
    """Return the mark that groups digits in a file, with a warning if its cells leave it open."""
    cells = [cell for column in first.columns.values() for cell in column.to_pylist() if cell]
    decimal_marks, doubtful = set(), None
    is_plain = separator == "," and "," not in "".join(cells)  # no cell can change the answer
    for cell in () if is_plain else {it.strip(): 0 for it in cells if "." in it or "," in it}:
        found = _QUANTITY.fullmatch(cell) if len(cell) < _LONGEST_NUMBER else None
        number = found["number"] if found else ""
        if _GROUPED.fullmatch(number):
            doubtful = doubtful or (cell if "," in number else None)
        elif number.count(last := max(",.", key=number.rfind)) == 1:  # a date has two
            decimal_marks.add(last)
    if decimal_marks:
        return "".join({",", "."} - decimal_marks)
    if doubtful:
        meaning = "thousands" if separator == "," else "decimals"
        info.note("warning", f"The comma in numbers like {doubtful!r} was read as {meaning}.")
    return "," if separator == "," else ""


def numbers(
    array: pa.Array, thousands: str, units: Mapping[str, float], scale: float = 1.0
) -> Numbers:
    """A column's numbers, scaled by `units` where a cell has a unit and otherwise by `scale`."""
    if pa.types.is_floating(array.type):
        present = as_mask(array.is_valid()) if array.null_count else np.ones(len(array), bool)
        values = array.to_numpy(zero_copy_only=False)
        return Numbers(values if scale == 1 else values * scale, present, np.zeros_like(present))
    if pa.types.is_dictionary(array.type):
        read, codes = numbers(array.dictionary, thousands, units, scale), array.indices.to_numpy()
        return Numbers._make(column.take(codes) for column in read)
    if len(array) < FEWEST_FOR_ARROW:
        return _one_by_one(array.to_pylist(), thousands, units, scale)
    values, present = _plain_numbers(pc.ascii_trim_whitespace(array), thousands, units, scale)
    damaged = np.zeros_like(present)
    if len(rest := np.flatnonzero(~present)):
        codes, texts = labels(array.take(rest))
        read = _one_by_one(texts, thousands, units, scale)
        values[rest], present[rest], damaged[rest] = (column[codes] for column in read)
    return Numbers(values, present, damaged)


def _one_by_one(
    texts: list[str], thousands: str, units: Mapping[str, float], scale: float
) -> Numbers:
    values, (present, damaged) = np.full(len(texts), np.nan), np.zeros((2, len(texts)), bool)
    for at, text in enumerate(texts):
        found = quantity(text or "", thousands)
        if found and (factor := units.get(found[1]) if found[1] else scale):
            values[at], present[at] = found[0] * factor, True
        else:
            damaged[at] = not is_missing((text or "").strip())
    return Numbers(values, present, damaged)


def labels(array: pa.Array) -> tuple[NDArray[np.int32], list[str]]:
    """A column's distinct texts, trimmed, and each cell's place among them. Null is empty."""
    if not pa.types.is_dictionary(array.type):
        array = array.dictionary_encode()
    texts = [text.strip() for text in array.dictionary.to_pylist()]
    if not array.null_count:
        return array.indices.to_numpy(), texts
    return array.indices.fill_null(len(texts)).to_numpy(), [*texts, ""]


def as_mask(array: pa.Array) -> Mask:
    return np.asarray(array.fill_null(False) if array.null_count else array)


def _plain_numbers(
    array: pa.Array, thousands: str, units: Mapping[str, float], scale: float
) -> tuple[Floats, Mask]:
    """Convert in bulk the cells that have the first number's unit. Also return which those are."""
    nothing = np.full(len(array), np.nan), np.zeros(len(array), bool)
    first = next(filter(None, (_QUANTITY.fullmatch(c or "") for c in array[:16].to_pylist())), None)
    ending = first.string[first.end("number") :] if first else ""
    factor = units.get(ending.strip().lower()) if ending else scale
    if thousands == "." or factor is None:
        return nothing
    if ending:
        plain = pc.ends_with(array, ending)
        array = pc.binary_slice(array.view(pa.binary()), 0, -len(ending.encode()))
    else:
        plain = pc.and_(pc.greater_equal(array, "-0"), pc.less(array, ":"))
    if plain.true_count < len(array):
        array = pc.if_else(plain, array, None)
    try:
        values = array.cast(pa.float64()).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid:
        return nothing
    return values * factor, as_mask(plain)
