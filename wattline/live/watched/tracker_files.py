"""Shows the trackers' stores in a watched folder as the plain files of their runs."""

import logging
import time
from collections.abc import Callable, Collection, Iterable
from pathlib import Path
from typing import BinaryIO

from wattline.data_loaders.limits import Limits
from wattline.data_loaders.trackers.stores import STORE_SUFFIXES
from wattline.live.watched.scanner import FolderEntry, FolderScanner
from wattline.store.folders.trackers import (
    RunFolders,
    TrackerStore,
    WrittenRun,
    find_stores,
    write_runs,
)

REREAD_S = 5.0
REST_FACTOR = 10  # a store is read again no sooner than this many times the last pass took
RETRY_S = 60.0  # for a store that could not be read, as when it was locked


class ScannerWithTrackers(FolderScanner):
    """A scanner that shows an MLflow, W&B or CodeCarbon store as plain files, a few a run.

    It writes those files into `scratch`, lists them in `made` as if they lay in the folder, and
    hides the store's own. So the rest of the watcher needs to know no tracker.
    """

    def __init__(
        self, root: Path, wanted: Callable[[Path, bool], bool], limits: Limits, scratch: Path
    ) -> None:
        super().__init__(root, wanted, limits.files)
        self._limits, self._scratch = limits, scratch
        self.made: dict[str, Path] = {}
        self._made_from: dict[str, Collection[str]] = {}  # the files of each one's store
        self._hidden: set[str] = set()
        self.tracked = RunFolders()
        self._runs: dict[str, list[WrittenRun] | None] = {}
        self._changed: set[str] = set()  # since the stores were last read
        self._due_at = self._retry_at = 0.0

    def scan(self, always: Iterable[str] = ()) -> set[str]:
        changed = super().scan(always)
        new = {name for name in changed - self._hidden if _may_be_in_store(name)}
        # A growing CSV file is looked at once, unless it is a store.
        new = {name for name in new if name not in self._runs or name.endswith(STORE_SUFFIXES)}
        self._changed |= new | (changed & self._hidden) | (changed & self._runs.keys())
        now = time.monotonic()
        if now > self._retry_at:
            self._changed |= {name for name, runs in self._runs.items() if runs is None}
            self._retry_at = now + RETRY_S
        if self._changed and (now >= self._due_at or any(n.endswith("meta.yaml") for n in new)):
            changed |= self._read_stores()
            took_s = time.monotonic() - now
            self._due_at = now + max(REREAD_S if self._runs else 0, REST_FACTOR * took_s)
        return changed

    def is_file(self, name: str) -> bool:
        return name not in self._hidden and super().is_file(name)

    def path(self, name: str) -> Path:
        return self.made.get(name) or self.root / name

    def originals(self, name: str) -> Collection[str]:
        """Returns the files in the folder that change when this one does."""
        return self._made_from[name] if name in self.made else (name,)

    def open(self, name: str) -> BinaryIO:
        return self.made[name].open("rb") if name in self.made else super().open(name)

    def _check(self, name: str, changed: set[str]) -> Collection[str]:
        return () if name in self.made else super()._check(name, changed)

    def _read_stores(self) -> set[str]:
        """Read the stores that have changed, and return the names that come, change or go."""
        real = [n for n, entry in self.entries.items() if entry.children is None]
        files = {name: self.root / name for name in real if name not in self.made}
        stores = find_stores(files, self._limits, jobs=True)
        # A store that was there before keeps its runs' names.
        order = {name: number for number, name in enumerate(self._runs)}
        stores.sort(key=lambda store: (order.get(store.name, len(order)), store.name))
        self._scratch.mkdir(exist_ok=True)
        self._runs = {store.name: self._runs_of(store) for store in stores}
        self._changed.clear()
        made: dict[str, Path] = {}
        self._made_from.clear()
        hidden, self.tracked = set(), RunFolders()
        for store in stores:
            runs = self._runs[store.name]
            hidden.update(store.hidden_files(was_read=runs is not None))
            for run, written in runs or ():
                folder = self.tracked.name(store.place, run)
                made |= {f"{folder}/{name}": path for name, path in written.items()}
                self._made_from |= {f"{folder}/{name}": store.files for name in written}
        changed = {name for name, _ in made.items() ^ self.made.items()} | (hidden ^ self._hidden)
        for name in self.made.keys() - made.keys():
            self.entries.pop(name, None)
        for name in changed & made.keys():
            status = made[name].stat()
            self.entries[name] = FolderEntry(0, status.st_size, status.st_mtime, status.st_mtime)
        for unused in set(self._scratch.iterdir()) - set(made.values()):
            unused.unlink()
        self.made, self._hidden = made, hidden
        return changed

    def _runs_of(self, store: TrackerStore) -> list[WrittenRun] | None:
        known = self._runs.get(store.name)
        if store.name in self._runs and self._changed.isdisjoint(store.files):
            return known
        if (runs := write_runs(store, self._scratch)) is None and known:
            logging.getLogger("wattline").warning("Cannot read %r for now.", store.name)
            self._due_at = 0.0
            return known
        return runs


def _may_be_in_store(name: str) -> bool:
    in_mlflow = any(part in name for part in ("/metrics/", "/params/"))
    return in_mlflow or name.endswith((*STORE_SUFFIXES, "meta.yaml", "-wal")) or "emissions" in name
