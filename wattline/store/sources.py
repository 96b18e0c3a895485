"""Parses a file into a cache entry. If the file has grown, only the new bytes are parsed."""

import copy
import logging
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import pyarrow as pa

from wattline.analysis.files.source import ParsedTables, Source
from wattline.data_loaders.errors import LoadError, Reread
from wattline.data_loaders.parser import ReadContext
from wattline.data_loaders.preview import Preview
from wattline.data_loaders.reader import HEAD_BYTES, Reader, is_compressed, read_chunks
from wattline.data_loaders.tables import Tables
from wattline.recorder.folder import is_output_log
from wattline.recorder.masking import mask
from wattline.store.cache.tables import CacheEntry
from wattline.store.documents import FileMark, file_mark
from wattline.store.errors import StoreError

if TYPE_CHECKING:
    from wattline.analysis.files.curves import FileCurves, Remember

MAX_REREADS = 24
SHORT_BYTES = 2**20  # so little is not worth a thread, nor giving memory back afterwards


class PartOfFile(NamedTuple):
    source: Source
    fraction: float  # of the file's bytes


class ReadSoFar:
    """Hands what has been parsed of a long file to the page that waits for it.

    Each part costs the reader a pause, so it offers one only while one is `wanted`.
    """

    def __init__(self) -> None:
        self.wanted = False
        self._part: PartOfFile | None = None
        self._offered = threading.Event()

    def offer(self, part: PartOfFile | None) -> None:
        """Give the part that is wanted; or None, once all has been read."""
        self._part, self.wanted = part, False
        self._offered.set()

    def take(self, wait_s: float) -> PartOfFile | None:
        """Return a part that nobody has had yet, if there is one in time."""
        self._offered.clear()
        if self._part is None:
            self.wanted = True
            self._offered.wait(wait_s)
        part, self._part = self._part, None
        return part


@dataclass
class _ParseState:
    parsed: ParsedTables
    reader: Reader | None  # None once the file has ended or failed
    hints: dict[str, Any] = field(default_factory=dict)
    size: int = -1  # of the file, as far as it has been read
    ended_as: FileMark | None = None  # the file as it was before its last reading, once finished
    resumable: bool = False  # more bytes can be fed: the format is settled and the file is open
    error: str | None = None
    preview: Preview | None = None
    curves: "FileCurves | None" = None  # None while the file has given no number for a curve


def read_source(
    entry: CacheEntry,
    path: Path,
    context: ReadContext,
    growing: bool = False,
    check: Callable[[], object] = lambda: None,
    so_far: ReadSoFar | None = None,
    remember: "Remember | None" = None,
) -> Source:
    """Return a file as a `Source`, parsing only the bytes that `entry` does not hold yet.

    A file that cannot be read gives a source with an `error`. If it is `growing`, its last line
    may be unfinished. `check` runs between chunks, and can raise to stop the work.
    """
    try:
        status, packed = path.stat(), is_compressed(path)
    except OSError as failure:
        reason = f"The file cannot be opened: {failure.strerror}."
        return Source(context.path, ParsedTables(entry.column_folder), error=reason)
    size, written_at = status.st_size, status.st_mtime
    if growing and size == 0:
        empty = ParsedTables(entry.column_folder)
        return Source(context.path, empty, growing, written_at=written_at)
    state: _ParseState | None = entry.load()
    parsing = _Parsing(entry, path, context, check, so_far)
    # A finished file can still change: it may be on its way back from a backup.
    ended_as = None if growing else file_mark(status)
    is_new = state is None or state.ended_as != ended_as or (growing and state.size != size)
    if state is None or is_new:
        # A failure may be due to a half-written file, so it gets another try at the end.
        is_retry = state and state.error and not growing
        if state is None or not state.resumable or size < state.size or is_retry:
            state = parsing.fresh({})
        state = parsing.advance(state, growing and not packed)
        if state.error:
            state.size, state.resumable = size, growing and not packed and size >= HEAD_BYTES
        state.ended_as = ended_as
    ended = not growing or packed
    try:
        is_new |= parsing.update_curves(state, ended, remember)
        error = state.error
    except Exception as failure:
        state.curves, is_new, error = None, True, str(parsing.as_refusal(failure))
    if is_new:
        entry.save(state)
    parsed = state.curves.put_into(state.parsed) if state.curves else state.parsed
    error = error or (why_empty(parsed, context) if ended else None)
    preview = state.preview or parsed.info.preview
    return Source(context.path, parsed, growing, error, preview, written_at, None, context.choices)


def why_empty(parsed: ParsedTables, context: ReadContext) -> str | None:
    """Return why nothing is drawn from a text log, or None if something is."""
    reading, choices = parsed.reading, context.choices
    if parsed.series or parsed.host_parts or not parsed.info.format.startswith("Text log"):
        return None
    if reading and reading.names_as_read and choices.metrics:
        names = ", ".join(list(dict.fromkeys(reading.names_as_read))[:20])
        return f"None of the chosen metrics is in this log. It has {names}."
    if choices.pattern:
        return "The pattern matches no line with a number in a metric's group."
    # A recorded job need not print any metric.
    is_recording = is_output_log(context.path) and "recorded" in parsed.numbers.clocks
    if parsed.facts or parsed.events or is_recording or (reading and reading.names_as_read):
        return None
    if unread := [line for line in (reading.lines if reading else ()) if line.unread]:
        return (
            f"No metric was recognised, but {unread[0].count:,} lines such as "
            f"“{mask(unread[0].template.example.strip())[:80]}” have a number that changes. "
            "Say what it is on the run's page, or in a mapping: see `wattline explain`."
        )
    return "The file is text, but no metric, configuration or GPU reading was found in it."


@dataclass
class _Parsing:
    """One call's work on a file. What outlasts the call is in the `_ParseState`."""

    entry: CacheEntry
    path: Path
    context: ReadContext
    check: Callable[[], object]
    so_far: ReadSoFar | None

    def fresh(self, hints: dict[str, Any]) -> _ParseState:
        self.entry.clear()
        reader = Reader(replace(self.context, hints=hints))
        return _ParseState(ParsedTables(self.entry.column_folder), reader, hints)

    def advance(self, state: _ParseState, growing: bool) -> _ParseState:
        """Read on to the file's end, starting again whenever the reader asks for it."""
        failure = LoadError("The file keeps changing how its earlier lines should be read.")
        for _ in range(MAX_REREADS):
            try:
                if state.reader:
                    self.feed(state, state.reader, growing)
                return state
            except Reread as request:
                state = self.fresh(state.hints | request.hints)
            except Exception as error:
                failure = self.as_refusal(error)
                break
        info = state.reader.info if state.reader else None
        preview = getattr(failure, "preview", None) or (info.preview if info else None)
        self.entry.clear()
        empty = ParsedTables(self.entry.column_folder)
        return _ParseState(empty, None, error=str(failure), preview=preview)

    def as_refusal(self, error: Exception) -> LoadError:
        """Keep a failure to its file, so that it takes no run with it. Raise the machine's."""
        if isinstance(error, LoadError):
            return error
        if isinstance(error, OSError | StoreError | MemoryError):
            self.entry.clear()  # gives back the space, if the disk is full
            raise error
        logging.getLogger("wattline").debug("Cannot parse %s", self.context.path, exc_info=True)
        return LoadError(f"Wattline failed on this file: {type(error).__name__}: {error}")

    def feed(self, state: _ParseState, reader: Reader, growing: bool) -> None:
        state.size = max(state.size, 0)
        self.entry.record_progress(state.size)
        size, so_far = self.path.stat().st_size, self.so_far
        is_long = size - state.size > SHORT_BYTES
        chunks, paused = read_chunks(self.path, self.context.limits, state.size), True

        def until_wanted() -> Iterator[tuple[bytes, int]]:
            nonlocal paused
            for chunk, position in chunks:
                yield chunk, position
                if so_far and so_far.wanted and position < size:
                    return
            paused = False

        def pieces() -> Iterator[Tables]:
            for found, position in reader.feed_all(until_wanted(), in_thread=is_long):
                self.check()
                state.size = position
                yield from found
                self.entry.record_progress(position)
            if not paused:
                state.resumable = growing and reader.info is not None
                yield from reader.settle() if growing else reader.finish()

        while paused:
            state.parsed.add_all(pieces())
            if so_far and paused and reader.info:
                state.parsed.info = copy.deepcopy(reader.info)
                self.update_curves(state, False, None)
                tables = state.curves.put_into(state.parsed) if state.curves else state.parsed
                shown = Source(self.context.path, tables, growing=True)
                # The reading goes on in a copy, which leaves alone the rows that were shown.
                uncopied = {id(self.entry.column_folder): self.entry.column_folder}
                state.parsed, state.curves = copy.deepcopy((state.parsed, state.curves), uncopied)
                so_far.offer(PartOfFile(shown, state.size / size))
        state.parsed.info = reader.info or state.parsed.info
        if not growing:
            state.reader = None
        if is_long and not growing:
            pa.default_memory_pool().release_unused()

    def update_curves(self, state: _ParseState, ended: bool, remember: "Remember | None") -> bool:
        """Make the curves from the file's numbers. Return whether the state changed."""
        if not len(state.parsed.numbers):
            return False
        from wattline.analysis.files.curves import FileCurves

        state.curves = state.curves or FileCurves(self.entry.column_folder)
        began = partial(self.entry.record_progress, max(state.size, 0))
        return state.curves.update(state.parsed.numbers, self.context, ended, remember, began)
