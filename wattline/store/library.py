"""Opens stored runs: parses what is new, and keeps the runs in use in memory."""

import logging
import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

from cachetools import LRUCache

from wattline.analysis.files.source import Source
from wattline.analysis.gpus.summed import SummedReadings
from wattline.analysis.phases.totals import PhaseTotals
from wattline.analysis.timeline import TiedSources, Timeline
from wattline.columns.curve import Curve
from wattline.data_loaders.limits import Limits
from wattline.data_loaders.mapping.formats import marks_of
from wattline.data_loaders.mapping_rules import Format
from wattline.store.cache.tables import CacheEntry, ColumnMarks, TableCache, cache_key
from wattline.store.cache.views import ViewCache
from wattline.store.documents import FileMark, file_mark
from wattline.store.errors import DiskFullError, StoreError, is_disk_full
from wattline.store.runs.format_1 import tie_to_files
from wattline.store.runs.format_2 import as_rules
from wattline.store.runs.run_store import RunStore
from wattline.store.runs.stored_run import PinnedNote, RunFile, StoredRun
from wattline.store.sources import ReadSoFar, read_source

DEFAULT_CACHE_BYTES = 50 * 2**30
OPEN_RUNS = 24
SHARED_S = 0.4
VIEWS_SHARE = 0.02  # of the cache's bound; parsed tables have the rest
LABELS = ("name", "project", "user", "script", "tags", "origin", "counts")  # no figure needs them

# A file's cache key, its mark, whether it grows, and a key for what its numbers are said to mean.
_Version = tuple[str, FileMark | None, bool, str]


@dataclass(frozen=True, eq=False)
class OpenedRun:
    """A run as it was at one revision. It never changes, so any thread may read it."""

    run: StoredRun
    revision: str
    timeline: Timeline
    updated_at: float  # when a file of it was last written
    formats: tuple[Format, ...] = ()  # the remembered ones, as they were then

    @property
    def notes(self) -> list[PinnedNote]:
        """The user's notes, each at its place on this timeline."""
        placed = (note.placed(self.timeline.alignment) for note in self.run.notes)
        return sorted(filter(None, placed), key=lambda note: note.start)


@dataclass(frozen=True)
class Progress:
    done: bool
    fraction: float
    problems: list[str] = field(default_factory=list)


@dataclass
class _RunInMemory:
    """The parsed state of a run, kept in memory between requests."""

    lock: threading.Lock = field(default_factory=threading.Lock)
    sources: dict[_Version, Source] = field(default_factory=dict)
    opened: dict[tuple[str, ...], OpenedRun] = field(default_factory=dict)  # by chosen GPUs
    marks: dict[str, ColumnMarks] = field(default_factory=dict)  # by cache entry, when last used
    looked: dict[object, float] = field(default_factory=dict)  # when, by GPUs and run.json
    worker: threading.Thread | None = None
    failure: StoreError | None = None
    so_far: ReadSoFar = field(default_factory=ReadSoFar)


class Library:
    """A data folder's runs, ready to draw: `open(run_id)` gives an `OpenedRun` with a timeline.

    Parsing is slow, so a file is parsed once into the cache on disk, a growing one only as far as
    it is new, and the runs used last stay in memory. `runs` has the stored runs themselves.
    """

    def __init__(
        self,
        data_dir: Path,
        limits: Limits | None = None,
        cache_bytes: int = DEFAULT_CACHE_BYTES,
        redis_url: str | None = None,
    ) -> None:
        self.data_dir = data_dir
        self.limits = limits or Limits()
        self.runs = RunStore(data_dir / "runs", self.limits)
        self.tables = TableCache(data_dir / "cache" / "tables")
        self.view_cache = ViewCache(data_dir / "cache" / "views", redis_url)
        self._cache_bytes = cache_bytes
        self._recent = LRUCache[str, _RunInMemory](OPEN_RUNS)
        self._in_use = WeakValueDictionary[str, _RunInMemory]()  # also those still being parsed
        self._lock = threading.Lock()

    def revision(self, run: StoredRun) -> str:
        """A key that changes whenever anything that the run shows does."""
        return self._with_formats(run, self._files_key(run), self.runs.formats.in_use())

    def _files_key(self, run: StoredRun) -> str:
        fields = [value for name, value in vars(run).items() if name not in LABELS]
        return cache_key(fields, self.runs.marks(run), self.limits)

    def _with_formats(self, run: StoredRun, files_key: str, formats: tuple[Format, ...]) -> str:
        """Return a revision. Changing a format that the run does not use leaves it the same."""
        marks = self.view_cache.get(("marks", files_key)) if formats else None
        related = [it for it in formats if marks is None or not marks.isdisjoint(it.marks)]
        return f"{cache_key(files_key, related)}-{cache_key([vars(run)[it] for it in LABELS])}"

    def open_recent(self, run_id: str, gpus: tuple[str, ...] = ()) -> OpenedRun:
        """Open a run for a page. A growing run's files are looked at only every SHARED_S.

        So its viewers all get the same revision, and can share what is drawn of it.
        """
        stamp = self.runs.stamp(run_id), cache_key(self.runs.formats.in_use())
        memory = self._in_memory(run_id)
        looked_s, last = memory.looked.get((gpus, stamp), -math.inf), memory.opened.get(gpus)
        if last and time.monotonic() - looked_s < SHARED_S:
            return last
        opened = self.open(run_id, gpus)
        if opened.run.growing:
            memory.looked = dict([*memory.looked.items()][-8:]) | {(gpus, stamp): time.monotonic()}
        return opened

    def open(self, run_id: str, gpus: tuple[str, ...] = ()) -> OpenedRun:
        """Open a run, waiting for any parsing that is left. `gpus` says which GPUs count."""
        run, memory = self.runs.get(run_id), self._in_memory(run_id)
        if self._touched_entries(memory, only_cut=memory.lock.locked()):
            self._forget_touched(memory)
        last = memory.opened.get(gpus)
        if last and last.revision == self.revision(run):
            return last
        # While another viewer reads a live run's new bytes, the last revision will do.
        is_unedited = last and (last.run, last.formats) == (run, self.runs.formats.in_use())
        if last and is_unedited and memory.lock.locked():
            return last
        with memory.lock:
            if run.format_1_files is not None:
                run = self._from_format_1(run, memory)
            if any(file.unconverted for file in run.present):
                run = self._from_format_2(run, memory)
            last = memory.opened.get(gpus)
            if last is None or last.revision != self.revision(run):
                last = self._build(run, gpus, memory)
                memory.opened = dict([*memory.opened.items(), (gpus, last)][-8:])
            memory.so_far.offer(None)
        return last

    def open_to_map(self, run_id: str) -> OpenedRun:
        """Open a run for the card. `--set rename=` and the like become rules that it can change."""
        memory = self._in_memory(run_id)
        with memory.lock:
            self._from_format_2(self.runs.get(run_id), memory)
        return self.open(run_id)

    def progress(self, run_id: str, wait_s: float = 0.3) -> Progress:
        """Start parsing the run in the background, wait briefly, and say how far it has got."""
        run, memory = self.runs.get(run_id), self._in_memory(run_id)
        with self._lock:
            if memory.worker is None or not (memory.worker.is_alive() or memory.failure):
                memory.worker = threading.Thread(
                    target=self._prepare, args=(run_id, memory), daemon=True
                )
                memory.worker.start()
            worker = memory.worker
        worker.join(wait_s)
        if failure := memory.failure:
            memory.failure = None
            raise failure
        if (opened := memory.opened.get(())) and opened.run == run:
            sources = opened.timeline.sources
            return Progress(True, 1.0, [f"{s.name}: {s.error}" for s in sources if s.error])
        sizes, read = self.runs.sizes(run), {key for key, *_ in memory.sources}
        done = 0
        for file in run.present:
            key = self._source_key(run, file)
            done += sizes.get(file.path, 0) if key in read else self.tables.peek(key).position or 0
        return Progress(False, min(done / max(sum(sizes.values()), 1), 1.0))

    def read_so_far(self, run_id: str) -> ReadSoFar:
        return self._in_memory(run_id).so_far

    def trim(self) -> None:
        """Bring the cache on disk within its bound."""
        views_bytes = int(self._cache_bytes * VIEWS_SHARE)
        self.view_cache.trim(views_bytes)
        self.tables.trim(self._cache_bytes - views_bytes)

    def _touched_entries(self, memory: _RunInMemory, only_cut: bool = False) -> set[str]:
        """The run's cache entries in which something else has changed a column's file.

        Their mapped columns must not be read: they may be wrong, and reading past the end of a
        file that was cut short kills the process. A file that was deleted stays safe to read.
        """
        return {
            key
            for key, before in memory.marks.items()
            for name, now in self.tables.peek(key).column_marks().items()
            if name in before and (now[0] < before[name][0] if only_cut else now != before[name])
        }

    def _forget_touched(self, memory: _RunInMemory) -> None:
        """Have the touched entries loaded again, which checks them for damage."""
        with memory.lock:
            if keys := self._touched_entries(memory):
                memory.opened = {}
                memory.sources = {v: s for v, s in memory.sources.items() if v[0] not in keys}
                memory.marks = {k: marks for k, marks in memory.marks.items() if k not in keys}

    @contextmanager
    def _entry(self, key: str, memory: _RunInMemory) -> Iterator[CacheEntry]:
        """Lock a cache entry, and afterwards remember how its files were left."""
        with self.tables.entry(key) as entry:
            yield entry
            if marks := entry.column_marks():
                memory.marks = memory.marks | {key: marks}

    def _prepare(self, run_id: str, memory: _RunInMemory) -> None:
        try:
            self.open(run_id)
        except StoreError as error:
            memory.failure = error
        except OSError as error:
            reason = f"The run's files are safe, but cannot be parsed: {error.strerror}."
            memory.failure = DiskFullError() if is_disk_full(error) else StoreError(reason)
        except Exception as error:
            logging.getLogger("wattline").exception("Cannot open run %s", run_id)
            memory.failure = StoreError(f"Wattline failed on this run: {error!r}")

    def _in_memory(self, run_id: str) -> _RunInMemory:
        with self._lock:
            memory = self._recent[run_id] = self._in_use.setdefault(run_id, _RunInMemory())
            return memory

    def _source_key(self, run: StoredRun, file: RunFile) -> str:
        return cache_key(
            file.shared_as or (run.id, file.id), file.choices.for_parsing(), self.limits
        )

    def _deletion_check(self, run_id: str) -> Callable[[], object]:
        """A cheap function that raises once the run is deleted, so that Cancel stops parsing."""
        read = lru_cache(maxsize=1)(lambda _stamp: self.runs.get(run_id))
        return lambda: read(self.runs.stamp(run_id))

    def _version(self, run: StoredRun, file: RunFile) -> _Version:
        mark = None
        with suppress(OSError):
            mark = file_mark(self.runs.path(run.id, file).stat())
        meaning = cache_key(file.choices, self.runs.formats.in_use())
        return self._source_key(run, file), mark, file.growing, meaning

    def _source(
        self, run: StoredRun, memory: _RunInMemory, file: RunFile, version: _Version | None = None
    ) -> Source:
        """Return a parsed file: from memory, from the cache, or by reading its new bytes."""
        version = version or self._version(run, file)
        key, path = version[0], self.runs.path(run.id, file)
        if version not in memory.sources:
            context = self.runs.context(file.path, file.choices)
            growing = file.growing or file.grows_elsewhere

            def remember(what: tuple[object, ...], compute: Callable[[], Any]) -> Any:
                return self.view_cache.stored((*version[:2], *what), compute)

            with self._entry(key, memory) as entry:
                check = self._deletion_check(run.id)
                source = read_source(entry, path, context, growing, check, memory.so_far, remember)
            # A host's log goes on after this run has ended.
            source = replace(source, name=file.path, growing=file.growing and not file.shared_as)
            memory.sources = memory.sources | {version: source}
        return memory.sources[version]

    def _from_format_1(self, run: StoredRun, memory: _RunInMemory) -> StoredRun:
        shown = run.format_1_files or []
        files = [file for file in run.files if file.path in shown or file.offset_s is not None]
        sources = {file.path: self._source(run, memory, file) for file in files}
        with self.runs.edit(run.id) as latest:
            tie_to_files(latest, sources)
        return latest

    def _from_format_2(self, run: StoredRun, memory: _RunInMemory) -> StoredRun:
        corrected = [it for it in run.present if it.choices.plots or it.choices.series]
        if changed := as_rules(corrected, partial(self._source, run, memory)):
            with self.runs.edit(run.id) as run:
                run.files = [next((b for a, b in changed if a == it), it) for it in run.files]
        return run

    def _build(self, run: StoredRun, gpus: tuple[str, ...], memory: _RunInMemory) -> OpenedRun:
        files_key, formats = self._files_key(run), self.runs.formats.in_use()
        current = {}
        for file in run.present:
            version = self._version(run, file)
            source = self._source(run, memory, file, version)
            # An unchanged source keeps its estimates.
            if source.caveat != file.caveat:
                source = replace(source, caveat=file.caveat)
            current[version] = source
        memory.sources = current
        adjustments = run.adjustments(gpus)
        # Totals are only ever added to, so phases that were inferred anew need totals of their own.
        files = [(key, it.parsed.curves_token) for (key, *_), it in current.items()]

        def phase_totals(number: int, group: TiedSources) -> PhaseTotals:
            chosen = [gpu.id for gpu in group.gpus]
            key = cache_key(files, adjustments, chosen, number)
            with self._entry(key, memory) as entry:
                return entry.kept(list(current), PhaseTotals, group.update)

        sources = list(current.values())
        if not run.growing:
            marks = marks_of(it for source in sources for it in source.parsed.numbers.templates)
            self.view_cache.set(("marks", files_key), marks)
        revision = self._with_formats(run, files_key, formats)
        timeline = Timeline(sources, adjustments, phase_totals)
        updated_at = max([run.created_at, *(source.written_at for source in sources)])
        return OpenedRun(run, revision, timeline, updated_at, formats)


def summary_key(revision: str) -> tuple[str, str]:
    """Where a revision's summary is cached. Moving or tagging a run does not have it read again."""
    return "summary", revision.partition("-")[0]


def summed_curve(tables: TableCache, opened: OpenedRun, quantity: str) -> Curve | None:
    """The sum over the GPUs that count; None if they were never read at the same time."""
    gpus = [gpu for gpu in opened.timeline.gpus if gpu.curves(quantity)]
    with tables.entry(cache_key("sum", opened.run.id, [gpu.id for gpu in gpus], quantity)) as entry:
        return entry.kept(
            opened.revision, SummedReadings, lambda it: it.update(gpus, quantity)
        ).curve
