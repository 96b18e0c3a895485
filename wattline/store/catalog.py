"""The list of runs with their headline figures, quick however many there are."""

import logging
import threading
import time
from collections.abc import Iterable
from dataclasses import dataclass, replace

from wattline.reports.summary import Summary
from wattline.reports.sweep import NamedSummary
from wattline.store.documents import FileMark
from wattline.store.errors import DamagedError, NotFoundError, StoreError
from wattline.store.library import Library, summary_key
from wattline.store.runs.first_projects import placed_runs
from wattline.store.runs.stored_run import DEFAULT_PROJECT, StoredRun


@dataclass(frozen=True)
class ListedRun:
    id: str
    run: StoredRun | None  # None if its run.json cannot be read
    listed_in: str | None  # the project whose page has it, if only among the deleted runs
    deleted_at: float | None
    stamp: object = None  # of its run.json
    problem: str | None = None
    summary: Summary | None = None  # None until it has been parsed
    revision: str | None = None  # of the summary
    summarized_at: float = 0.0
    # As they were when the summary was looked up. A run that grows has no marks.
    formats: object = None
    marks: dict[str, FileMark] | None = None

    @property
    def name(self) -> str:
        return self.run.name if self.run else f"Run {self.id}"

    @property
    def project(self) -> str:
        return self.run.project if self.run else ""

    @property
    def created_at(self) -> float:
        return self.run.created_at if self.run else 0.0

    @property
    def started_at(self) -> float | None:
        return self.summary.started_at if self.summary else None

    @property
    def pending(self) -> bool:
        return self.summary is None and self.problem is None

    @property
    def named(self) -> NamedSummary:
        counts = self.run.counts if self.run else None
        return NamedSummary(self.name, self.summary, self.problem, self.id, counts)

    @property
    def version(self) -> object:
        """A value that changes with anything that a list shows of it."""
        state = self.summary and self.summary.status.state
        return self.id, self.stamp, self.revision, self.problem, state


class Catalog:
    """Lists the runs. It makes missing or old summaries in the background, the last asked first."""

    LIVE_REFRESH_S = 5.0
    COARSEST_MTIME_S = 2.0  # a second change this soon may leave a folder's time as it is

    def __init__(self, library: Library) -> None:
        self._library, self._runs = library, library.runs
        self._known: dict[str, ListedRun] = {}
        self._folder_mtime_ns, self._changed_at, self._settled = 0, 0.0, False
        self._wanted: dict[str, None] = {}  # the ids to summarise, from the end
        self._lock = threading.RLock()
        self._worker: threading.Thread | None = None

    def listing(self, wait_s: float = 0.3, ids: Iterable[str] | None = None) -> list[ListedRun]:
        """The runs with these ids, or all, that are not deleted. The newest is first."""
        with self._lock:
            found = filter(None, map(self._read, self.ids_in(None) if ids is None else ids))
            shown = [self._look_up(it) for it in found if it.listed_in and not it.deleted_at]
            stale = list(filter(self._is_stale, shown))
            for listed in sorted(stale, key=lambda each: each.created_at):
                self._wanted[listed.id] = self._wanted.pop(listed.id, None)
            if stale and self._worker is None:
                self._worker = threading.Thread(target=self._summarize_wanted, daemon=True)
                self._worker.start()
            worker = self._worker
        old_at = time.time() - 3 * self.LIVE_REFRESH_S  # nobody has been looking at the list
        if worker and any(each.pending or each.summarized_at < old_at for each in stale):
            worker.join(wait_s)
        return sorted((self._known.get(it.id, it) for it in shown), key=lambda it: -it.created_at)

    def deleted(self, project: str | None = None) -> list[ListedRun]:
        """The deleted runs of a project, or of all, the latest first."""
        found = [it for it in self._all_in(project) if it.deleted_at]
        return sorted(found, key=lambda each: -(each.deleted_at or 0))

    def ids_in(self, project: str | None) -> list[str]:
        """The ids of a project's runs, or with None of every project's."""
        return [it.id for it in self._all_in(project) if not it.deleted_at]

    def projects(self) -> list[str]:
        """The names of the projects that have runs."""
        return sorted({it.listed_in or "" for it in self._all_in(None) if not it.deleted_at})

    def _all_in(self, project: str | None) -> list[ListedRun]:
        """Return a project's runs, or every project's, with the deleted ones.

        Whoever adds, moves or deletes a run changes the time of the runs' folder. While that stays
        the same, no run need be looked at.
        """
        with self._lock:
            if (mtime_ns := self._runs.folder.stat().st_mtime_ns) != self._folder_mtime_ns:
                self._folder_mtime_ns, self._changed_at = mtime_ns, time.monotonic()
                self._settled = False
            if not self._settled:
                self._settled = time.monotonic() - self._changed_at > self.COARSEST_MTIME_S
                self._known = {it.id: it for it in map(self._read, self._runs.ids()) if it}
                if any(it.run and it.run.unplaced for it in self._known.values()):
                    for run in placed_runs(self._runs):
                        self._read(run.id)
            # One that could not be read may have been copied back from a backup since.
            for listed in [it for it in self._known.values() if it.run is None]:
                self._read(listed.id)
            known = self._known.values()
            return [it for it in known if (it.listed_in == project if project else it.listed_in)]

    def _read(self, run_id: str) -> ListedRun | None:
        """Return what is known of a run, or start anew if its run.json has changed."""
        known = self._known.get(run_id)
        try:
            stamp = self._runs.stamp(run_id)
            if known and known.stamp == stamp:
                return known
            run = self._runs.get(run_id, deleted_too=True)
            listed = ListedRun(run_id, run, run.listed_in, run.deleted_at, stamp)
        except NotFoundError:
            self._known.pop(run_id, None)
            return None
        except DamagedError as error:
            project = known.listed_in if known else DEFAULT_PROJECT
            deleted_at = self._runs.damaged_run_deleted_at(run_id)
            listed = ListedRun(run_id, None, project, deleted_at, problem=str(error))
        self._known[run_id] = listed
        return listed

    def _look_up(self, listed: ListedRun) -> ListedRun:
        """Take its summary from the cache, unless what it was made from is still the same."""
        if run := listed.run:
            # A finished run's files change while it is copied back from a backup.
            formats = self._runs.formats.in_use()
            marks = None if run.growing else self._runs.marks(run)
            if (formats, marks) != (listed.formats, listed.marks):
                revision = self._library.revision(run)
                summary = self._library.view_cache.get(summary_key(revision))
                listed = replace(listed, summary=summary, revision=summary and revision)
                listed = replace(
                    listed, formats=formats, marks=marks, problem=None, summarized_at=0
                )
                self._known[run.id] = listed
        return listed

    def _is_stale(self, listed: ListedRun) -> bool:
        if listed.run is None or time.time() - listed.summarized_at < self.LIVE_REFRESH_S:
            return False
        if listed.summary is None:
            return True
        if not listed.run.growing:
            return False
        awaited = listed.summary.status.state == "running"  # it turns silent with no change at all
        return awaited or listed.revision != self._library.revision(listed.run)

    def _summarize_wanted(self) -> None:
        while True:
            with self._lock:
                if not self._wanted:
                    self._worker = None
                    return
                listed = self._known.get(self._wanted.popitem()[0])
            if listed and not listed.deleted_at and self._is_stale(listed):
                self._summarize(listed)

    def _summarize(self, listed: ListedRun) -> None:
        try:
            opened = self._library.open(listed.id)
            summary = Summary(opened.timeline)
            if not opened.run.growing:
                self._library.view_cache.set(summary_key(opened.revision), summary)
            read = replace(listed, summary=summary, problem=None, revision=opened.revision)
        except Exception as error:  # one damaged run hides no other
            if not isinstance(error, StoreError | OSError):
                logging.getLogger("wattline").exception("Cannot open run %s", listed.id)
            read = replace(listed, problem=f"The run cannot be opened: {error}")
        with self._lock:
            if self._known.get(listed.id) is listed:  # else it has changed meanwhile
                self._known[listed.id] = replace(read, summarized_at=time.time())
