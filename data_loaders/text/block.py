"""A block of lines, grouped by shape, whose numbers convert in bulk."""

import re
from collections.abc import Iterable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from wattline.columns.arrays import Floats, Ints
from wattline.data_loaders.text.masking import bytes_and_offsets, mask_ids
from wattline.data_loaders.text.prose import ProseFilter

Span = tuple[int, int]
Place = tuple[int, int, int, int]  # for each end: digit runs before it, and bytes after those
NOWHERE: Place = (-1, 0, 0, 0)

NUMBER = r"(?i)^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|nan|inf|infinity)$"
_DURATION = r"^(?:(?:(?P<h>\d+)[:h] ?)?(?P<m>\d+)(?::|m(?:in)? ?))?(?P<s>[\d.]*)s?(?P<ms>\d*)m?s?$"
_ESCAPE = re.compile(rb"\x1b(?:\[[0-9;?]{0,40}[A-Za-z])?")
_ERASED = re.compile(rb"[\x08\x00\r]+")
_BAR = re.compile(rb"%\|[^|\r\n]{0,2000}+\| *+\S{1,40} \[[^\]|\r\n]{0,1000}+\](?=[^\r\n])")
_ZEROED = bytes.maketrans(b"123456789\r", b"000000000\n")
_LINE_FEED, _ZERO = ord("\n"), ord("0")


def place(shape: str, span: Span | None) -> Place:
    """Convert a span of a shape into a position that holds in every line of that shape."""
    if span is None:
        return NOWHERE
    return (*_anchor(shape, span[0]), *_anchor(shape, span[1]))


def _anchor(shape: str, at: int) -> tuple[int, int]:
    since = shape[shape.rfind("0", 0, at) + 1 : at]
    return shape.count("0", 0, at), len(since.encode(errors="surrogateescape"))


def places(found: Sequence[Place]) -> Ints:
    """Stack places into an array of four rows, with a column for each place."""
    return np.array(found, dtype=np.int64).reshape(-1, 4).T.copy()


def _strings(data: object, offsets: Ints) -> pa.Array:
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.large_binary(), len(offsets) - 1, buffers)


def _distinct_lines(data: NDArray[np.uint8]) -> tuple[Ints, Ints, pa.Array]:
    """Return each line's offset, its index among the distinct lines, and the distinct lines."""
    offsets = np.concatenate(([0], np.flatnonzero(data == _LINE_FEED) + 1))
    encoded = _strings(data, offsets).dictionary_encode()
    return offsets, encoded.indices.to_numpy().astype(np.int64), encoded.dictionary


def as_drawn(data: bytes) -> bytes:
    """Remove colour codes, and put a carriage return wherever a progress bar ends."""
    if b"\x1b" in data:
        data = _ESCAPE.sub(b"", data)
    if b"\xc2" in data:
        data = data.replace("\N{NO-BREAK SPACE}".encode(), b" ")
    if b"\x08" in data or b"\x00" in data or b"\r" in data:
        data = _ERASED.sub(b"\r", data)
    return _BAR.sub(rb"\g<0>\r", data) if b"%" in data else data


class LineBlock:
    """A block of text as rows. A row is a line, or one redraw of a progress bar's line."""

    def __init__(self, data: bytes, first_line: int, prose: ProseFilter | None = None) -> None:
        self._data, self._prose = as_drawn(data), prose
        zeroed = np.frombuffer(self._data.translate(_ZEROED), np.uint8)
        self._offsets, width_ids, by_width = _distinct_lines(zeroed)
        ends_line = np.frombuffer(self._data, np.uint8)[self._offsets[1:] - 1] == _LINE_FEED
        self.lines: Ints = first_line + np.cumsum(ends_line) - ends_line

        if (masked := mask_ids(by_width)) is not None:
            _, masked_ids, by_width = _distinct_lines(masked)
            width_ids = masked_ids[width_ids]

        # Lines that differ only in their digits are few, so digit runs are sought in those alone.
        text, starts = bytes_and_offsets(by_width)
        digit = text == _ZERO
        run_end = digit & ~np.append(digit[1:], False)
        marks = np.flatnonzero(np.concatenate(([True], run_end | (text == _LINE_FEED))))
        first_marks = np.searchsorted(marks, starts)
        self._marks = marks[:-1] - np.repeat(starts[:-1], np.diff(first_marks))
        self._first_mark = first_marks[width_ids]

        _, shape_ids, shapes = _distinct_lines(text[~digit | run_end])
        if prose:
            cut = prose.cut(shapes).dictionary_encode()
            shape_ids, shapes = cut.indices.to_numpy().astype(np.int64)[shape_ids], cut.dictionary
        self.shape_ids: Ints = shape_ids[width_ids]
        self.shapes = [s[:-1].decode(errors="surrogateescape") for s in shapes.to_pylist()]

    def __len__(self) -> int:
        return len(self.lines)

    def cut_before(self, shapes: Iterable[str]) -> "LineBlock":
        """Return the block with a new row wherever a line goes on with one of these shapes."""
        patterns = "|".join(re.escape(it).replace("0", r"\d+") for it in shapes)
        opening = re.compile(patterns.encode(errors="surrogateescape"))
        lines = []
        for line in self._data.split(b"\n"):
            rest = first.end() if (first := opening.search(line)) else len(line)
            lines.append(line[:rest] + opening.sub(rb"\r\g<0>", line[rest:]))
        return LineBlock(b"\n".join(lines), int(self.lines[0]), self._prose)

    def raw(self, row: int) -> bytes:
        return self._data[self._offsets[row] : self._offsets[row + 1] - 1]

    def text(self, row: int, shape: str = "", span: Span | None = None) -> str:
        """Return one row, or the part of it that a span of its shape covers."""
        raw = self.raw(row)
        if span is not None:
            runs, start, end_runs, end = place(shape, span)
            marks = self._marks[self._first_mark[row] :]
            raw = raw[marks[runs] + start : marks[end_runs] + end]
        return raw.decode(errors="replace")

    def texts(self, rows: Ints, table: Ints, which: Ints) -> pa.Array:
        """Return the bytes of each of `rows` at its place, which is column `which` of `table`."""
        start, first = self._offsets[rows], self._first_mark[rows]
        offsets = np.empty(2 * len(rows) + 2, np.int64)
        offsets[0], offsets[-1] = 0, len(self._data)
        offsets[1:-1:2] = start + self._marks[first + table[0][which]] + table[1][which]
        offsets[2:-1:2] = start + self._marks[first + table[2][which]] + table[3][which]
        return _strings(self._data, offsets).take(np.arange(1, 2 * len(rows), 2))


def to_numbers(texts: pa.Array) -> Floats:
    """Convert texts to numbers, allowing thousands and decimal commas. Others give NaN."""
    texts = texts.view(pa.large_string())
    try:
        return np.asarray(texts.cast(pa.float64()))
    except pa.ArrowInvalid:
        texts = pc.replace_substring(texts, "_", "")
        grouped = pc.match_substring_regex(texts, r"^[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?$")
        plain = pc.if_else(
            grouped, pc.replace_substring(texts, ",", ""), pc.replace_substring(texts, ",", ".")
        )
        valid = pc.if_else(pc.match_substring_regex(plain, NUMBER), plain, "nan")
        return np.asarray(pc.ascii_ltrim(valid, "+").cast(pa.float64()))


def to_seconds(texts: pa.Array) -> Floats:
    """Convert durations such as `1:02:03`, `02:03`, `2m 3s` and `3s40ms`."""
    parts = pc.extract_regex(texts.view(pa.large_string()), _DURATION).flatten()
    filled = (pc.utf8_lpad(it.fill_null(""), 1, "0") for it in parts)
    hours, minutes, seconds, ms = map(to_numbers, filled)
    return hours * 3600 + minutes * 60 + seconds + ms / 1000
