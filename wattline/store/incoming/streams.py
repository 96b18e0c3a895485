"""Runs whose files a recorder on another machine appends to."""

from contextlib import suppress
from dataclasses import astuple

from filelock import FileLock

from wattline.recorder.job_file import SILENT_AFTER_S
from wattline.recorder.joining import MAX_KEY_CHARS, RecorderIdentity, choose_run
from wattline.store.documents import is_idle
from wattline.store.errors import StoreError
from wattline.store.file_names import checked_path
from wattline.store.runs.run_store import RunStore
from wattline.store.runs.stored_run import StoredRun

SILENT_S = 86_400


class Streams:
    """Takes a recorder's files as they grow: `begin` or `join`, `append`, and then `finish`."""

    def __init__(self, runs: RunStore) -> None:
        self._runs = runs
        self._job_keys: dict[str, str] = {}  # by run id; a run's key never changes

    def begin(self, key: str, name: str | None) -> StoredRun:
        """Make the run for a key, or find it again, as a recorder does after an outage.

        It may be deleted. Its recorder goes on all the same, so that Undo brings back all of it.
        """
        return self._runs.create(name, {}, f"stream:{key}", streamed=True)

    def join(self, recorder: RecorderIdentity, name: str | None) -> tuple[StoredRun, int]:
        """Return the run of the recorder's job, new if need be, and the recorder's number in it."""
        if max(map(len, astuple(recorder))) > MAX_KEY_CHARS:
            raise StoreError(f"A recorder's fields can have at most {MAX_KEY_CHARS} characters.")
        with FileLock(self._runs.folder / ".joining"):
            runs = self._runs_of(recorder.job)
            for run in runs:
                if recorder.id in (ids := [each.id for each in run.recorders]):
                    return run, ids.index(recorder.id) + 1
            kept = {run.id: run.recorders for run in runs if not run.deleted_at}
            run_id = choose_run(recorder, kept) or self.begin(recorder.id, name).id
            with self._runs.edit(run_id, deleted_too=True) as run:
                run.recorders.append(recorder)
            return run, len(run.recorders)

    def _runs_of(self, job_key: str) -> list[StoredRun]:
        """Return the runs of the jobs with this key, oldest first."""
        found = []
        for run_id in self._runs.ids():
            if self._job_keys.get(run_id, job_key) != job_key:
                continue
            with suppress(StoreError):
                run = self._runs.get(run_id, deleted_too=True)
                if run.recorders or not run.streamed:
                    self._job_keys[run_id] = run.recorders[0].job if run.recorders else ""
                if self._job_keys.get(run_id) == job_key:
                    found.append(run)
        return sorted(found, key=lambda run: run.created_at)

    def append(self, run_id: str, path: str, offset: int, data: bytes) -> int:
        """Returns the file's new size. More data for a finished file lets it grow again."""
        run, path = self._get(run_id), checked_path(path)
        finished = any(file.path == path and not file.growing for file in run.files)
        if finished and self._runs.sizes(run).get(path) == offset:
            if not data:
                return offset
            self._runs.set_growing(run_id, True, [path])
        return self._runs.append(run_id, path, offset, data)

    def finish(self, run_id: str, paths: list[str] | None = None) -> None:
        """Finish one recorder's files, or all. Those of recorders that are silent finish too."""
        run = self._get(run_id)
        others = [file for file in run.present if file.growing and file.path not in (paths or ())]
        alone = all(is_idle(self._runs.path(run_id, file), SILENT_AFTER_S) for file in others)
        self._runs.set_growing(run_id, False, None if alone else paths)

    def tidy(self) -> None:
        """Finish the streams whose recorders have been silent for a day."""
        for run in self._runs.all():
            with suppress(StoreError, OSError):
                paths = (self._runs.path(run.id, file) for file in run.files)
                if run.streamed and run.growing and all(is_idle(it, SILENT_S) for it in paths):
                    self.finish(run.id)

    def _get(self, run_id: str) -> StoredRun:
        run = self._runs.get(run_id, deleted_too=True)
        if not run.streamed:
            raise StoreError("This run is not a stream, so its files cannot be appended to.")
        return run
