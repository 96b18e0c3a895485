"""The list of runs with their headline figures, quick however many there are."""

import logging
import threading
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from wattline.reports.summary import Summary, summarize
from wattline.store.documents import FileMark
from wattline.store.errors import DamagedError, NotFoundError, StoreError
from wattline.store.library import Library, summary_key
from wattline.store.runs.first_projects import placed_runs
from wattline.store.runs.stored_run import DEFAULT_PROJECT, StoredRun


@dataclass(frozen=True)
class ListedRun:
    id: str
    run: StoredRun | None  # None if its run.json cannot be read
    summary: Summary | None = None  # None until it has been parsed
    problem: str | None = None
    stamp: object = None
    revision: str | None = None  # of the summary
    summarized_at: float = 0.0
    deleted_at: float | None = None
    marks: dict[str, FileMark] | None = None  # of its files, if they have stopped growing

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


class _Place(NamedTuple):
    """The little that is kept of every run, to find a project's without looking at the others."""

    stamp: object
    project: str | None  # None if no page lists it
    deleted: bool = False


class Catalog:
    """Lists the runs. It makes missing or old summaries in the background, the last asked first."""

    LIVE_REFRESH_S = 5.0
    COARSEST_MTIME_S = 2.0  # a second change this soon may leave a folder's time as it is

    def __init__(self, library: Library) -> None:
        self._library = library
        self._known: dict[str, ListedRun] = {}
        self._places: dict[str, _Place] = {}
        self._folder_mtime_ns, self._changed_at, self._settled = 0, 0.0, False
        self._wanted: dict[str, None] = {}  # the ids to summarise, from the end
        self._lock = threading.RLock()
        self._worker: threading.Thread | None = None

    def listing(self, wait_s: float = 0.3, ids: Iterable[str] | None = None) -> list[ListedRun]:
        """The runs with these ids, or all, that are not deleted. The newest is first."""
        with self._lock:
            ids = list(self.ids_in(None) if ids is None else ids)
            stale = [it for it in self._refreshed(ids) if not it.deleted_at and self._is_stale(it)]
            for listed in sorted(stale, key=lambda each: each.created_at):
                self._wanted[listed.id] = self._wanted.pop(listed.id, None)
            if stale and self._worker is None:
                self._worker = threading.Thread(target=self._summarize_wanted, daemon=True)
                self._worker.start()
            worker = self._worker
        old_at = time.time() - 3 * self.LIVE_REFRESH_S  # nobody has been looking at the list
        if worker and any(each.pending or each.summarized_at < old_at for each in stale):
            worker.join(wait_s)
        with self._lock:
            kept = [each for each in map(self._known.get, ids) if each and not each.deleted_at]
        return sorted(kept, key=lambda each: -each.created_at)

    def deleted(self, project: str | None = None) -> list[ListedRun]:
        """The deleted runs of a project, or of all, the latest first."""
        found = [it for it in self._refreshed(self.ids_in(project, deleted=True)) if it.deleted_at]
        return sorted(found, key=lambda each: -(each.deleted_at or 0))

    def ids_in(self, project: str | None, deleted: bool = False) -> list[str]:
        """The ids of a project's runs, or with None of every project's."""
        return [
            run_id
            for run_id, (_, found, is_deleted) in self._find_places().items()
            if (found == project if project else found) and is_deleted == deleted
        ]

    def projects(self) -> list[str]:
        """The names of the projects that have runs."""
        places = self._find_places().values()
        return sorted({it.project for it in places if it.project and not it.deleted})

    def _find_places(self) -> dict[str, _Place]:
        """Say where each run is listed.

        Whoever adds, moves or deletes a run changes the time of the runs' folder. While that stays
        the same, no run need be looked at.
        """
        runs = self._library.runs
        with self._lock:
            if (mtime_ns := runs.folder.stat().st_mtime_ns) != self._folder_mtime_ns:
                self._folder_mtime_ns, self._changed_at = mtime_ns, time.monotonic()
                self._settled = False
            if not self._settled:
                is_late = time.monotonic() - self._changed_at > self.COARSEST_MTIME_S
                read: list[StoredRun] = []
                self._places = {run_id: self._place(run_id, read) for run_id in runs.ids()}
                if any(run.unplaced for run in read):
                    placed_runs(runs)
                    self._places = {run_id: self._place(run_id, []) for run_id in self._places}
                self._known = {key: it for key, it in self._known.items() if key in self._places}
                self._settled = is_late
            # One that could not be read may have been copied back from a backup since.
            for run_id in [key for key, place in self._places.items() if place.stamp is None]:
                self._places[run_id] = self._place(run_id, [])
            return self._places

    def _place(self, run_id: str, read: list[StoredRun]) -> _Place:
        runs, known = self._library.runs, self._places.get(run_id)
        try:
            stamp = runs.stamp(run_id)
            if known and known.stamp == stamp:
                return known
            read.append(run := runs.get(run_id, deleted_too=True))
        except NotFoundError:
            return _Place(None, None)
        except DamagedError:
            project = known.project if known else DEFAULT_PROJECT
            return _Place(None, project, bool(runs.damaged_run_deleted_at(run_id)))
        return _Place(stamp, run.listed_in, bool(run.deleted_at))

    def _refreshed(self, ids: Sequence[str]) -> list[ListedRun]:
        with self._lock:
            for run_id in ids:
                listed, known = self._listed(run_id), self._known.pop(run_id, None)
                if listed:
                    self._known[run_id] = listed
                if listed is not known and run_id in self._places:  # also if it was changed by hand
                    self._places[run_id] = self._place(run_id, [])
            return [self._known[run_id] for run_id in ids if run_id in self._known]

    def _listed(self, run_id: str) -> ListedRun | None:
        runs, known = self._library.runs, self._known.get(run_id)
        try:
            stamp = runs.stamp(run_id), runs.formats.in_use()
            # A finished run's files change while it is copied back from a backup.
            if known and known.stamp == stamp and known.marks == self._marks(known.run):
                return known
            run = runs.get(run_id, deleted_too=True)
        except NotFoundError:
            return None
        except DamagedError as error:
            deleted_at = runs.damaged_run_deleted_at(run_id)
            return ListedRun(run_id, None, problem=str(error), deleted_at=deleted_at)
        if run.unlisted or run.merged:
            return None
        if run.deleted_at:
            return ListedRun(run_id, run, stamp=stamp, deleted_at=run.deleted_at)
        marks, revision = self._marks(run), self._library.revision(run)
        summary = self._library.view_cache.get(summary_key(revision))
        return ListedRun(run_id, run, summary, None, stamp, summary and revision, marks=marks)

    def _marks(self, run: StoredRun | None) -> dict[str, FileMark] | None:
        if run is None or run.growing or run.deleted_at:
            return None
        return self._library.runs.marks(run)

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
            summary = summarize(opened.timeline)
            if not opened.run.growing:
                self._library.view_cache.set(summary_key(opened.revision), summary)
            listed = replace(listed, summary=summary, problem=None, revision=opened.revision)
        except Exception as error:  # one damaged run hides no other
            if not isinstance(error, StoreError | OSError):
                logging.getLogger("wattline").exception("Cannot open run %s", listed.id)
            listed = replace(listed, problem=f"The run cannot be opened: {error}")
        with self._lock:
            if (known := self._known.get(listed.id)) and known.stamp == listed.stamp:
                self._known[listed.id] = replace(listed, summarized_at=time.time())
