"""Knows what a watched folder's files are now, and which runs they form."""

import logging
import math
import time
from collections.abc import Collection, Container, Iterable
from pathlib import Path
from typing import BinaryIO

from wattline.data_loaders.formats.config_file import OPTIONS_FILE
from wattline.data_loaders.parser import ReadContext
from wattline.data_loaders.trackers.stores import STORE_SUFFIXES
from wattline.live.watched.scanner import FolderEntry, FolderScanner, Wanted
from wattline.store.errors import StoreError
from wattline.store.folders.classify import LOGS, SMALL_BYTES, FileFacts, Role, classify
from wattline.store.folders.rule import FoundRun, plan_runs
from wattline.store.folders.trackers import TrackedFiles, stores_of_many_runs
from wattline.store.options.folder import FolderOptions
from wattline.store.options.given import Answers
from wattline.store.runs.run_store import RunStore

REREAD_S = 5.0
REST_FACTOR = 10  # a store is read again no sooner than this many times the last pass took
RETRY_S = 60.0  # for a store that could not be read, as when it was locked
RECHECK_S = 2.0  # before a long file that is not followed is examined again
YOUNG_BYTES = 4096  # a log that was examined when it was shorter may not have shown all that it is
_STORE_ENDS = (*STORE_SUFFIXES, "meta.yaml", "-wal")
_STORE_PARTS = ("/metrics/", "/params/", "emissions")


class WatchedFolder(FolderScanner):
    """Does what `store.folders.found.Folder` does for a folder that keeps changing.

    A tracker's store is shown as the plain files of its runs, as if they lay in the folder, so the
    rest of the watcher knows no tracker. `answers` are the command's options.
    """

    def __init__(
        self, root: Path, wanted: Wanted, runs: RunStore, state_folder: Path, answers: Answers
    ) -> None:
        super().__init__(root, wanted, runs.limits.files)
        self.runs, self.state_folder, self.answers = runs, state_folder, answers
        self.tracked = TrackedFiles(state_folder / "runs")
        self._store_changes: set[str] = set()  # since the stores were last read
        self._read_at = self._retry_at = 0.0
        self._options, self._formats = FolderOptions((), self.open), runs.formats.in_use()
        self._options_failed = False  # as for a wattline.yaml whose mapping has not come yet
        self.unexamined: dict[str, float] = {}  # names, and when to examine each
        self.examined: dict[str, tuple[int, FileFacts]] = {}  # each file's size and facts then
        self._facts: dict[str, FileFacts] = {}  # a log that is being written anew keeps these
        self._outdated = self.is_regrouped = False  # the watcher resets the latter
        self.plan_of: dict[str, FoundRun] = {}  # by each of its own files
        self.shared: set[str] = set()

    def changes(self, always: Iterable[str], followed: Container[str]) -> set[str]:
        """Return the names that are new, changed, gone or to be read otherwise.

        `always` are checked on every scan. What a `followed` log is need not be asked again.
        """
        changed = self.scan(always)
        changed |= self._read_stores(changed)
        formats, self._formats = self._formats, self.runs.formats.in_use()
        if self._read_options(changed) or formats != self._formats:
            changed |= self.entries.keys()
        for name in changed:
            size = self.examined[name][0] if name in self.examined else 0
            if not self.is_file(name):
                self._outdated |= self._facts.pop(name, None) is not None
                self.unexamined.pop(name, None)
            elif name in followed and 0 < size < YOUNG_BYTES:
                self.unexamined[name] = math.inf  # it matters only once another file is placed
            elif name not in followed or not size:
                is_long = size > SMALL_BYTES and self.role(name) == "unknown"
                self.unexamined.setdefault(name, time.monotonic() + RECHECK_S * is_long)
        return changed

    def plan(self, deadline: float) -> bool:
        """Examine the new files, and group them all anew. Return False if time ran out first."""
        now = time.monotonic()
        names = [name for name, due in self.unexamined.items() if due <= now or due == math.inf]
        for name in names if min(self.unexamined.values(), default=0) <= now else ():
            facts = classify(self.path(name), self.context(name))
            self.examined[name] = self.entries[name].size, facts
            facts = self._facts.get(name, facts) if facts.role == "unknown" else facts
            self._outdated |= facts != self._facts.get(name)
            self._facts[name] = facts
            del self.unexamined[name]
            if name != names[-1] and time.monotonic() > deadline:
                return False
        if self._outdated:
            plans = plan_runs(self._facts, self._options.layouts(self.answers.layout))
            self.plan_of = {name: plan for plan in plans for name in plan.files}
            self.shared = {name for plan in plans for name in plan.shared}
            self._outdated, self.is_regrouped = False, True
        return True

    def role(self, name: str) -> Role:
        return self._facts[name].role if name in self._facts else "other"

    def logs_of(self, plan: FoundRun) -> list[str]:
        return [name for name in plan.files if self.role(name) in LOGS]

    def context(self, name: str) -> ReadContext:
        return self.runs.context(name, self._options.choices(name, self.answers.by_glob))

    def layout_of(self, name: str) -> list[str]:
        return list(self._options.layout(name, self.answers.layout)[1])

    def stated_project(self, name: str) -> str | None:
        return self.answers.project or self._options.project(name) or self.tracked.project(name)

    def is_file(self, name: str) -> bool:
        return name not in self.tracked.hidden and super().is_file(name)

    def mtime_s(self, name: str | None) -> float:
        return self.entries[name].mtime_s if name in self.entries else 0.0

    def path(self, name: str) -> Path:
        return self.tracked.made.get(name) or self.root / name

    def open(self, name: str) -> BinaryIO:
        return self.path(name).open("rb") if name in self.tracked.made else super().open(name)

    def _check(self, name: str, changed: set[str]) -> Collection[str]:
        return () if name in self.tracked.made else super()._check(name, changed)

    def _read_options(self, changed: set[str]) -> bool:
        """Read the folder's options again if their files changed. Return whether they did."""
        ends = (".yaml", ".yml") if self._options_failed else OPTIONS_FILE
        if not any(it in self._options.files or it.endswith(ends) for it in changed):
            return False
        self._options_failed, self._outdated = False, True
        try:
            self._options = FolderOptions(filter(self.is_file, self.entries), self.open)
        except (OSError, StoreError) as error:  # those that were read before stay
            self._options_failed = True
            logging.getLogger("wattline").warning("In %s, %s", self.root, error)
        return True

    def _read_stores(self, changed: set[str]) -> set[str]:
        """Read the changed stores if it is time, and return the names that come, change or go."""
        tracked, now = self.tracked, time.monotonic()
        made, hidden = tracked.made, tracked.hidden
        for name in changed:
            may_be_new = name.endswith(_STORE_ENDS) or any(it in name for it in _STORE_PARTS)
            if may_be_new or name in hidden or name in tracked.runs:
                self._store_changes.add(name)
        if now > self._retry_at:
            self._store_changes |= {name for name, runs in tracked.runs.items() if runs is None}
            self._retry_at = now + RETRY_S
        # The files of a new run of MLflow must be hidden before they are taken for logs.
        is_due = now >= self._read_at or any(it.endswith("meta.yaml") for it in changed - hidden)
        if not (self._store_changes and is_due):
            return set()
        real = [name for name, it in self.entries.items() if it.children is None]
        files = {name: self.root / name for name in sorted(real) if name not in made}
        tracked.scratch.mkdir(exist_ok=True)
        tracked.update(stores_of_many_runs(files, self.runs.limits), self._store_changes)
        self._store_changes.clear()
        for name in made.keys() - tracked.made.keys():
            self.entries.pop(name, None)
        for name, path in tracked.made.items() - made.items():
            status = path.stat()
            self.entries[name] = FolderEntry(0, status.st_size, status.st_mtime, status.st_mtime)
        for unused in set(tracked.scratch.iterdir()) - set(tracked.made.values()):
            unused.unlink()
        took_s = time.monotonic() - now
        self._read_at = now + max(REREAD_S if tracked.runs else 0, REST_FACTOR * took_s)
        return {name for name, _ in made.items() ^ tracked.made.items()} | (hidden ^ tracked.hidden)
