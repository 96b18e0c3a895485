"""Opens stored runs: parses what is new, and keeps the runs in use at hand."""

import logging
import threading
from collections import OrderedDict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

from wattline.analysis.phases import PhaseTotals
from wattline.analysis.source import Source
from wattline.analysis.timeline import TiedSources, Timeline
from wattline.data_loaders.limits import Limits
from wattline.data_loaders.parser import ReadContext
from wattline.store.cache import TableCache, cache_key
from wattline.store.errors import DiskFullError, StoreError, is_disk_full
from wattline.store.run import RunFile, StoredRun
from wattline.store.runs import RunStore
from wattline.store.sources import read_source
from wattline.store.view_cache import ViewCache

DEFAULT_CACHE_BYTES = 50 * 2**30
OPEN_RUNS = 24
VIEWS_SHARE = 0.02  # of the cache's bound; parsed tables have the rest


@dataclass(frozen=True, eq=False)
class OpenedRun:
    """A run as it was at one revision. It never changes, so any thread may read it."""

    run: StoredRun
    revision: str
    timeline: Timeline
    updated_at: float  # when a file of it was last written


@dataclass(frozen=True)
class Progress:
    done: bool
    fraction: float
    problems: list[str] = field(default_factory=list)


@dataclass
class _RunInMemory:
    """What is at hand of one run."""

    lock: threading.Lock = field(default_factory=threading.Lock)
    sources: dict[tuple[str, int, bool], Source] = field(default_factory=dict)
    opened: dict[tuple[str, ...], OpenedRun] = field(default_factory=dict)  # by chosen GPUs
    worker: threading.Thread | None = None
    failure: StoreError | None = None


class Library:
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
        self._slots: OrderedDict[str, _RunInMemory] = OrderedDict()
        self._lock = threading.Lock()

    def revision(self, run: StoredRun) -> str:
        """Changes whenever anything that the run shows does."""
        sizes = self.runs.sizes(run) if run.growing else None
        return cache_key(run, sizes, self.limits)

    def open(self, run_id: str, gpus: tuple[str, ...] = ()) -> OpenedRun:
        """Waits for any parsing that is left. `gpus` overrides which GPUs count."""
        run, slot = self.runs.get(run_id), self._slot(run_id)
        last = slot.opened.get(gpus)
        if last and last.revision == self.revision(run):
            return last
        # While another viewer reads a live run's new bytes, the last revision will do.
        if last and last.run == run and slot.lock.locked():
            return last
        with slot.lock:
            revision, last = self.revision(run), slot.opened.get(gpus)
            if last is None or last.revision != revision:
                last = self._build(run, revision, gpus, slot)
                slot.opened = dict([*slot.opened.items(), (gpus, last)][-8:])
        return last

    def progress(self, run_id: str, wait_s: float = 0.3) -> Progress:
        """Has the run parsed in the background, and says how far that is after a short wait."""
        run, slot = self.runs.get(run_id), self._slot(run_id)
        with self._lock:
            if slot.worker is None or not (slot.worker.is_alive() or slot.failure):
                slot.worker = threading.Thread(
                    target=self._prepare, args=(run_id, slot), daemon=True
                )
                slot.worker.start()
            worker = slot.worker
        worker.join(wait_s)
        if failure := slot.failure:
            slot.failure = None
            raise failure
        if (opened := slot.opened.get(())) and opened.run == run:
            sources = opened.timeline.sources
            return Progress(True, 1.0, [f"{s.name}: {s.error}" for s in sources if s.error])
        sizes, read = self.runs.sizes(run), {key for key, _, _ in slot.sources}
        done = 0
        for file in run.present:
            key = self._source_key(run, file)
            done += sizes.get(file.path, 0) if key in read else self.tables.peek(key).position or 0
        return Progress(False, min(done / max(sum(sizes.values()), 1), 1.0))

    def trim(self) -> None:
        """Bring the cache on disk within its bound."""
        views_bytes = int(self._cache_bytes * VIEWS_SHARE)
        self.view_cache.trim(views_bytes)
        self.tables.trim(self._cache_bytes - views_bytes)

    def _prepare(self, run_id: str, slot: _RunInMemory) -> None:
        try:
            self.open(run_id)
        except StoreError as error:
            slot.failure = error
        except OSError as error:
            reason = f"The run's files are safe, but cannot be parsed: {error.strerror}."
            slot.failure = DiskFullError() if is_disk_full(error) else StoreError(reason)
        except Exception as error:
            logging.getLogger("wattline").exception("Cannot open run %s", run_id)
            slot.failure = StoreError(f"Wattline failed on this run: {error!r}")

    def _slot(self, run_id: str) -> _RunInMemory:
        with self._lock:
            slot = self._slots.setdefault(run_id, _RunInMemory())
            self._slots.move_to_end(run_id)
            for old_id in list(self._slots)[:-OPEN_RUNS]:
                if not self._slots[old_id].lock.locked():
                    del self._slots[old_id]
            return slot

    def _source_key(self, run: StoredRun, file: RunFile) -> str:
        return cache_key(run.id, file.id, file.choices, self.limits)

    def _deletion_check(self, run_id: str) -> Callable[[], object]:
        """Raises once the run is deleted, as Cancel does. `run.json` is read only if it changed."""
        read = lru_cache(maxsize=1)(lambda _stamp: self.runs.get(run_id))
        return lambda: read(self.runs.stamp(run_id))

    def _build(
        self, run: StoredRun, revision: str, gpus: tuple[str, ...], slot: _RunInMemory
    ) -> OpenedRun:
        sizes, updated_at = self.runs.sizes(run), run.created_at
        current, stop_if_deleted = {}, self._deletion_check(run.id)
        for file in run.present:
            key, path = self._source_key(run, file), self.runs.path(run.id, file)
            version = key, sizes.get(file.path, -1), file.growing
            if version not in slot.sources:
                context = ReadContext(file.path, file.choices, self.limits)
                with self.tables.entry(key) as entry:
                    source = read_source(entry, path, context, file.growing, stop_if_deleted)
                slot.sources = slot.sources | {version: source}
            current[version] = slot.sources[version]
            with suppress(OSError):
                updated_at = max(updated_at, path.stat().st_mtime)
        slot.sources = current
        adjustments = run.adjustments(gpus)

        def phase_totals(number: int, group: TiedSources) -> PhaseTotals:
            chosen = [gpu.id for gpu in group.gpus]
            key = cache_key([key for key, _, _ in current], adjustments, chosen, number)
            with self.tables.entry(key) as entry:
                state, phase_totals = entry.load() or (None, None)
                if state != list(current):
                    if phase_totals is None:
                        entry.clear()
                    entry.report(0)
                    phase_totals = group.update(phase_totals or PhaseTotals(entry.column_folder))
                    entry.save((list(current), phase_totals))
            assert isinstance(phase_totals, PhaseTotals)
            return phase_totals

        return OpenedRun(
            run, revision, Timeline(list(current.values()), adjustments, phase_totals), updated_at
        )
