"""Feeds a source's bytes, in chunks of any size, to the parser for its format."""

import gzip
import zlib
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, TypeVar

from wattline.data_loaders import registry
from wattline.data_loaders.archives import NOT_UNPACKED, packing_of
from wattline.data_loaders.errors import LoadError
from wattline.data_loaders.formats.tfrecords import starts_record
from wattline.data_loaders.limits import Limits
from wattline.data_loaders.lines import LineCutter, count_lines
from wattline.data_loaders.parser import Parser, ReadContext
from wattline.data_loaders.tables import SourceInfo, Tables
from wattline.data_loaders.trackers.stores import why_not_read
from wattline.data_loaders.workbook import read_workbook

HEAD_BYTES = 64 * 2**10  # the format is detected from this much, however the bytes arrive
CHUNK_BYTES = 8 * 2**20
_CHUNKS_AHEAD = 2  # in each of two threads
_HEAD_LINES = 3  # the head is longer where it takes more to hold this many lines,
LONGEST_HEAD = 2**20  # up to this

_Work = Callable[[], Tables] | None  # what is left to do for a chunk
_Item = TypeVar("_Item")


class Reader:
    """One source being read. It pickles between calls; any call may raise LoadError or Reread."""

    def __init__(self, context: ReadContext) -> None:
        self._context = context
        self._parser: Parser | None = None
        self._lines: LineCutter | None = None  # None for a binary format
        self._head = b""
        self._line = 1

    @property
    def info(self) -> SourceInfo | None:
        """What is known of the file so far, or None until its format has been detected."""
        return self._parser.info if self._parser else None

    def feed(self, chunk: bytes) -> list[Tables]:
        return _run(self._prepare(chunk))

    def feed_all(
        self, chunks: Iterable[tuple[bytes, int]], in_thread: bool = True
    ) -> Iterator[tuple[list[Tables], int]]:
        """Parse the chunks of `read_chunks`. One thread cuts them up, and another reads them."""
        if not in_thread:
            yield from ((self.feed(chunk), position) for chunk, position in chunks)
            return
        prepared = ((self._prepare(chunk), position) for chunk, position in chunks)
        with _ahead(prepared) as cut, _ahead((_run(work), at) for work, at in cut) as parsed:
            yield from parsed

    def settle(self) -> list[Tables]:
        """Detect the format now, though the file is shorter than HEAD_BYTES and still grows.

        So few rows may mislead, so use a new Reader each time until the file is longer.
        """
        return [] if self._parser else _run(self._open())

    def finish(self) -> list[Tables]:
        found = self.settle()
        assert self._parser
        block, tail = self._lines.rest() if self._lines else (b"", b"")
        return [*found, *_run(self._prepare_lines(block)), self._parser.finish(tail, self._line)]

    def _open(self) -> _Work:
        head = self._head[: head_length(self._head)]
        if starts_record(head):
            from wattline.data_loaders.formats.tfevents import EventParser  # protobuf loads slowly

            self._parser = EventParser(self._context)
        else:
            self._lines = LineCutter(head, self._context.limits)
            self._parser = registry.open_parser(self._lines.read_head(head), self._context)
            self._lines.by_redraw = self._parser.reads_redraws
        data, self._head = self._head, b""
        return self._prepare(data)

    def _prepare(self, chunk: bytes) -> _Work:
        if self._parser is None:
            self._head += chunk
            return None if head_length(self._head) is None else self._open()
        if self._lines is None:
            return self._parser.prepare(chunk, 0)
        return self._prepare_lines(self._lines.cut(chunk))

    def _prepare_lines(self, block: bytes) -> _Work:
        assert self._parser
        first_line, self._line = self._line, self._line + count_lines(block)
        return self._parser.prepare(block, first_line) if block else None


def _run(work: _Work) -> list[Tables]:
    return [work()] if work else []


@contextmanager
def _ahead(items: Iterator[_Item]) -> Iterator[Iterator[_Item]]:
    """Give the same items, made by a thread that keeps a few ahead."""

    def made() -> Iterator[_Item]:
        coming = deque(worker.submit(next, items, None) for _ in range(_CHUNKS_AHEAD))
        while (item := coming.popleft().result()) is not None:
            coming.append(worker.submit(next, items, None))
            yield item

    with ThreadPoolExecutor(1) as worker:
        yield made()


def head_length(data: bytes) -> int | None:
    """Return how many bytes the format is detected from, or None if more are needed."""
    end = 0
    for _ in range(_HEAD_LINES):
        end = data.find(b"\n", end, LONGEST_HEAD) + 1 or LONGEST_HEAD
    length = max(end, HEAD_BYTES)
    return length if len(data) >= length else None


def is_compressed(path: Path) -> bool:
    """Whether `read_chunks` unpacks this file, so that it can only be read from its start."""
    return packing_of(path) in ("gzip", "workbook")


def read_chunks(path: Path, limits: Limits, offset: int = 0) -> Iterator[tuple[bytes, int]]:
    """Each chunk of a file's content from `offset`, with the position reached in the file."""
    too_large = LoadError(f"The file is over the limit of {limits.file_bytes:,} bytes.")
    if path.stat().st_size > limits.file_bytes:
        raise too_large
    size = offset
    for chunk, position in _chunks(path, limits, offset):
        size += len(chunk)
        if size > limits.file_bytes:
            raise too_large
        yield chunk, position


def _chunks(path: Path, limits: Limits, offset: int) -> Iterator[tuple[bytes, int]]:
    if (packing := packing_of(path)) == "workbook":
        size = path.stat().st_size
        yield from ((chunk, size) for chunk in read_workbook(path, limits))
        return
    if not offset and (cause := NOT_UNPACKED.get(packing) or why_not_read(path)):
        raise LoadError(cause)
    with path.open("rb") as raw:
        raw.seek(offset)
        file = gzip.GzipFile(fileobj=raw) if packing == "gzip" else raw
        try:
            while chunk := file.read(_to_line_end(raw) if file is raw else CHUNK_BYTES):
                yield chunk, raw.tell()
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise LoadError(f"The gzip data is damaged: {error}.") from error


def _to_line_end(file: BinaryIO) -> int:
    """Return how many bytes to read so that the chunk ends a line, which saves copying it."""
    start = file.tell()
    file.seek(start + CHUNK_BYTES)
    rest = len(file.readline(4096))
    file.seek(start)
    return CHUNK_BYTES + rest
