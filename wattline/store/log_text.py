"""Reads any page of a stored file's text, numbered as the loader numbers it, without loading it."""

import pickle
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, NamedTuple

from wattline.data_loaders.errors import LoadError
from wattline.data_loaders.formats.tfrecords import starts_record
from wattline.data_loaders.limits import Limits
from wattline.data_loaders.lines import LineCutter, count_lines
from wattline.data_loaders.reader import LONGEST_HEAD, head_length, is_compressed, read_chunks
from wattline.store.cache.tables import CacheEntry, cache_key
from wattline.store.documents import replacing
from wattline.store.library import Library
from wattline.store.runs.stored_run import RunFile

STRIDE_BYTES = LONGEST_HEAD  # between bookmarks, so the first is set once the encoding is certain
SEARCH_BYTES = 256 * 2**20  # one search goes this far, and then says where it stopped
_MAX_BOOKMARK_BYTES = 2**14  # within a longer line none is set


class Bookmark(NamedTuple):
    line: int  # the first that ends after `offset`
    offset: int
    cutter: bytes  # the pickled LineCutter, which holds the start of that line


class Matches(NamedTuple):
    lines: dict[int, bytes]
    stopped_at: int | None  # the first line that was not searched, if any


class LogText:
    """Pages through and searches a file of any size.

    A bookmark is kept for each MiB, so a page costs the same wherever in the file it is.
    """

    def __init__(self, file: BinaryIO, bookmarks: list[Bookmark], limits: Limits) -> None:
        """Adds to `bookmarks` as far as the file now goes. Raises LoadError if it is not text."""
        self._file, self._bookmarks = file, bookmarks
        if len(bookmarks) < 2:
            head = file.read(LONGEST_HEAD)
            head = head[: head_length(head)]
            if starts_record(head):
                raise LoadError("The file is binary, so it has no text to show.")
            cutter = LineCutter(head, limits)
            cutter.read_head(head)
            bookmarks[:] = [Bookmark(1, 0, pickle.dumps(cutter))]
        self.line_count = 0
        for line, block in self._blocks(bookmarks[-1], marking=True):
            self.line_count = line + count_lines(block) - 1

    def lines(self, first: int, count: int) -> dict[int, bytes]:
        """Return up to `count` lines from `first` on, by their numbers, as UTF-8."""
        found: dict[int, bytes] = {}
        for line, block in self._blocks_from(first):
            wanted = count - len(found)
            found |= enumerate(block.split(b"\n", wanted)[:-1], line)
            if len(found) == count:
                break
        return found

    def search(self, text: str, first: int, count: int) -> Matches:
        """Return up to `count` lines from `first` on that hold `text`, in any letter case."""
        found: dict[int, bytes] = {}
        needle, searched = text.lower().encode(errors="replace"), 0
        for line, block in self._blocks_from(first):
            if searched > SEARCH_BYTES:
                return Matches(found, line)
            searched += len(block)
            lowered = block.lower() if text.isascii() else block.decode().lower().encode()
            if needle not in lowered:
                continue
            pairs = zip(block.split(b"\n"), lowered.split(b"\n"), strict=True)
            for number, (raw, lower) in enumerate(pairs, line):
                if needle in lower:
                    if len(found) == count:
                        return Matches(found, number)
                    found[number] = raw
        return Matches(found, None)

    def _blocks_from(self, first: int) -> Iterator[tuple[int, bytes]]:
        at = max(bisect_right(self._bookmarks, first, key=lambda it: it.line) - 1, 0)
        for line, block in self._blocks(self._bookmarks[at]):
            if line >= first:
                yield line, block
            elif count_lines(block) > first - line:
                yield first, block.split(b"\n", first - line)[-1]

    def _blocks(self, start: Bookmark, marking: bool = False) -> Iterator[tuple[int, bytes]]:
        """Yield blocks of whole lines, each with the number of its first."""
        line, cutter = start.line, pickle.loads(start.cutter)
        self._file.seek(start.offset)
        while chunk := self._file.read(STRIDE_BYTES):
            block = cutter.cut(chunk)
            yield line, block
            line += count_lines(block)
            due = marking and len(chunk) == STRIDE_BYTES
            if due and len(state := pickle.dumps(cutter)) < _MAX_BOOKMARK_BYTES:
                self._bookmarks.append(Bookmark(line, self._file.tell(), state))
        block, tail = cutter.rest()
        yield line, block + tail + b"\n" * bool(tail)


@contextmanager
def open_log(library: Library, run_id: str, file: RunFile) -> Iterator[LogText]:
    """Open a run's file. Its bookmarks are cached, and so is the text of a compressed one."""
    path = library.runs.path(run_id, file)
    size, packed = path.stat().st_size, is_compressed(path)
    key = cache_key("text", run_id, file.id, packed and size, library.limits)
    with library.tables.entry(key) as entry:
        bookmarks: list[Bookmark] = entry.load() or []
        if packed:
            path = _unpacked(path, entry, library.limits, again=not bookmarks)
        if bookmarks and bookmarks[-1].offset > path.stat().st_size:
            bookmarks = []
        known = len(bookmarks)
        with path.open("rb") as opened:
            text = LogText(opened, bookmarks, library.limits)
            if len(bookmarks) != known and (packed or len(bookmarks) > 1):
                entry.folder.mkdir(parents=True, exist_ok=True)
                entry.save(bookmarks)
            yield text


def _unpacked(path: Path, entry: CacheEntry, limits: Limits, again: bool) -> Path:
    """Return a plain copy, because a compressed file can only be read from its start."""
    copy = entry.folder / "text"
    if again or not copy.exists():
        entry.clear()
        with replacing(copy, durable=False) as temporary, temporary.open("wb") as written:
            written.writelines(chunk for chunk, _ in read_chunks(path, limits))
    return copy
