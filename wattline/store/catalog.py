"""The list of runs with their headline figures, quick however many there are."""

import logging
import threading
import time
from dataclasses import dataclass, replace

from wattline.reports.summary import Summary, summarize
from wattline.store.errors import DamagedError, NotFoundError, StoreError
from wattline.store.library import Library
from wattline.store.runs.stored_run import StoredRun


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
    marks: object = None  # of its files when it was listed, if they had stopped growing

    @property
    def name(self) -> str:
        return self.run.name if self.run else f"Run {self.id}"

    @property
    def pending(self) -> bool:
        return self.summary is None and self.problem is None


class Catalog:
    """Lists the runs. It makes missing or old summaries in the background, newest run first."""

    LIVE_REFRESH_S = 5.0

    def __init__(self, library: Library) -> None:
        self._library = library
        self._known: dict[str, ListedRun] = {}
        self._lock = threading.Lock()
        self._worker: threading.Thread | None = None

    def listing(self, wait_s: float = 0.3) -> list[ListedRun]:
        """Every run that is not deleted, newest first."""
        with self._lock:
            found = (self._listed(run_id) for run_id in self._library.runs.ids())
            self._known = {listed.id: listed for listed in found if listed}
            stale = [listed for listed in self._newest_first() if self._is_stale(listed)]
            if stale and not (self._worker and self._worker.is_alive()):
                self._worker = threading.Thread(target=self._summarize, args=(stale,), daemon=True)
                self._worker.start()
        old_at = time.time() - 3 * self.LIVE_REFRESH_S  # nobody has been looking at the list
        if self._worker and any(each.pending or each.summarized_at < old_at for each in stale):
            self._worker.join(wait_s)
        with self._lock:
            return self._newest_first()

    def deleted(self) -> list[ListedRun]:
        """The runs that the last listing found deleted, the latest first."""
        with self._lock:
            found = [each for each in self._known.values() if each.deleted_at]
        return sorted(found, key=lambda each: -(each.deleted_at or 0))

    def _newest_first(self) -> list[ListedRun]:
        kept = [each for each in self._known.values() if not each.deleted_at]
        return sorted(kept, key=lambda each: -each.run.created_at if each.run else 0.0)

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
        if run.unlisted:
            return None
        if run.deleted_at:
            return ListedRun(run_id, run, stamp=stamp, deleted_at=run.deleted_at)
        marks, revision = self._marks(run), self._library.revision(run)
        summary = self._library.view_cache.get(("summary", revision))
        return ListedRun(run_id, run, summary, None, stamp, summary and revision, marks=marks)

    def _marks(self, run: StoredRun | None) -> object:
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

    def _summarize(self, stale: list[ListedRun]) -> None:
        for listed in stale:
            try:
                opened = self._library.open(listed.id)
                summary = summarize(opened.timeline)
                if not opened.run.growing:
                    self._library.view_cache.set(("summary", opened.revision), summary)
                listed = replace(listed, summary=summary, problem=None, revision=opened.revision)
            except Exception as error:  # one damaged run hides no other
                if not isinstance(error, StoreError | OSError):
                    logging.getLogger("wattline").exception("Cannot open run %s", listed.id)
                listed = replace(listed, problem=f"The run cannot be opened: {error}")
            with self._lock:
                if (known := self._known.get(listed.id)) and known.stamp == listed.stamp:
                    self._known[listed.id] = replace(listed, summarized_at=time.time())
