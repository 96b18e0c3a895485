"""Turns bytes in any encoding, with any line end, into whole lines of UTF-8."""

import codecs
import csv
import io
import re
from collections.abc import Iterable

import chardet
import numpy as np

from wattline.data_loaders.errors import LoadError
from wattline.data_loaders.limits import Limits

_CONTROL = re.compile("[\x01-\x06\x0e-\x1a\x1c-\x1f]")
_COLOUR = re.compile(rb"\x1b(?:\[[\d;?]{0,40}[A-Za-z]|\(B)\x0f?")
_NOT_ASCII = bytes(range(0x80, 0x100))  # a head may stop within a character made of these
_LINES_JUDGED = 10


class LineCutter:
    """Takes a file's bytes in chunks of any size. `head`, its start, decides the encoding."""

    def __init__(self, head: bytes, limits: Limits) -> None:
        self._limits = limits
        self._encoding = "utf-8" if head.isascii() else _encoding_of(head)
        self._state = self._decoder().getstate()  # unlike a decoder for GBK, its state pickles
        text = self._decoded(head)
        # A progress bar starts with a carriage return; an old Mac's first line ends with one.
        self._ends_in_cr = "\n" not in text[:-1] and "\r" in text.rstrip() and text[0] != "\r"
        self._pending = b""
        self._at_start = True
        self.by_redraw = False  # whether a block may end where a progress bar is drawn again

    def read_head(self, head: bytes) -> str:
        """Decode the file's first bytes. Raises LoadError if they are not text."""
        text = self._decoded(head)
        if not text.strip():
            raise LoadError("The file is empty.")
        if len(_CONTROL.findall(text)) > 0.02 * len(text):
            raise LoadError("The file is binary, not a log.")
        block = self._plain_lines(text.encode())
        self._check_length(block)
        return block.decode()

    def cut(self, chunk: bytes) -> bytes:
        """The lines that this chunk completes."""
        if self._encoding == "UTF-16" or self._state[0] or not chunk.isascii():
            decoder = self._decoder()
            decoder.setstate(self._state)
            chunk, self._state = decoder.decode(chunk).encode(), decoder.getstate()
        if self._at_start and chunk:
            chunk, self._at_start = chunk.removeprefix(codecs.BOM_UTF8), False
        if b"\0" in chunk:  # what a crash leaves in place of unwritten data
            chunk = chunk.replace(b"\0", b"")
        end = chunk.rfind(b"\r" if self._ends_in_cr else b"\n") + 1
        if self.by_redraw:
            end = max(end, chunk.rstrip(b"\r").rfind(b"\r", end) + 1)
        block = b""
        if end:
            whole = end == len(chunk) and not self._pending
            block = chunk if whole else b"".join((self._pending, memoryview(chunk)[:end]))
            block, self._pending = self._plain_lines(block), b""
        self._pending += chunk[end:]
        self._check_length(block)
        self._check_length(self._pending)
        return block

    def rest(self) -> tuple[bytes, bytes]:
        """Return the whole lines still held, and the last line if it has no line end."""
        rest = self._plain_lines(self._pending)
        end = rest.rfind(b"\n") + 1
        return rest[:end], rest[end:].rstrip(b"\r\x1a")

    def _decoder(self) -> codecs.IncrementalDecoder:
        return codecs.getincrementaldecoder(self._encoding)("replace")

    def _decoded(self, head: bytes) -> str:
        return head.decode(self._encoding, "replace").replace("\0", "").removeprefix("\ufeff")

    def _plain_lines(self, block: bytes) -> bytes:
        """Remove a terminal's colour codes, and end each line with a line feed alone."""
        block = _COLOUR.sub(b"", block) if b"\x1b" in block else block
        if b"\r" not in block:
            return block
        if self._ends_in_cr:
            return block.replace(b"\r", b"\n")
        block = block.replace(b"\r\n", b"\n")
        if b"\r" in block and b"\r\n" in block:
            block = re.sub(rb"(?<!\r)\r++\n", b"\n", block)
        return block

    def _check_length(self, block: bytes) -> None:
        start, most = 0, self._limits.line_bytes
        while len(block) - start > most:
            ends = (b"\n", b"\r") if self.by_redraw else (b"\n",)
            start = max(block.rfind(it, start, start + most + 1) for it in ends) + 1
            if not start:
                raise LoadError(f"A line is over the limit of {most:,} bytes.")


def _encoding_of(head: bytes) -> str:
    # Lines of ASCII say nothing of the encoding, and drown out the few that do. Each keeps the
    # line end before it, so that only the first can begin with a byte order mark.
    lines = re.split(rb"(?=[\r\n])", head.rstrip(_NOT_ASCII).replace(b"\0", b" "))
    judged = b"".join([line for line in lines if not line.isascii()][:_LINES_JUDGED])
    era = chardet.EncodingEra.MODERN_WEB
    found = chardet.detect(judged, encoding_era=era, max_bytes=len(head) + 1, prefer_superset=True)
    return found["encoding"] or "utf-8"  # binary data has none


def count_lines(block: bytes, start: int = 0) -> int:
    """Count the line feeds from `start` on, four times as fast as `bytes.count`."""
    view, step = np.frombuffer(block, np.uint8), 2**18
    pieces = (view[at : at + step] for at in range(start, len(view), step))
    return sum(int(np.count_nonzero(piece == ord("\n"))) for piece in pieces)


def whole_lines(head: str) -> list[str]:
    """Split a file's head into lines. The last may be cut off, so a long head drops it."""
    lines = head.split("\n")
    return lines[:-1] if not lines[-1] or len(lines) > 4 else lines


def csv_lines(rows: Iterable[Iterable[object]], separator: str = ",") -> bytes:
    """Write rows as CSV in UTF-8, for a source that is converted before it is read."""
    csv.writer(text := io.StringIO(), delimiter=separator, lineterminator="\n").writerows(rows)
    return text.getvalue().encode()
