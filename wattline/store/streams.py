"""Runs whose files a recorder on another machine appends to."""

from contextlib import suppress

from wattline.store.documents import is_idle
from wattline.store.errors import StoreError
from wattline.store.incoming import checked_path
from wattline.store.run import StoredRun
from wattline.store.runs import RunStore

SILENT_S = 86_400


class Streams:
    def __init__(self, runs: RunStore) -> None:
        self._runs = runs

    def begin(self, key: str, name: str | None) -> StoredRun:
        """Make the run for a key, or find it again, as a recorder does after an outage."""
        run = self._runs.create(name, {}, f"stream:{key}", streamed=True)
        return self._get(run.id)

    def append(self, run_id: str, path: str, offset: int, data: bytes) -> int:
        """Returns the file's new size. More data for a finished file lets it grow again."""
        run, path = self._get(run_id), checked_path(path)
        finished = any(file.path == path and not file.growing for file in run.files)
        if finished and self._runs.sizes(run).get(path) == offset:
            if not data:
                return offset
            self._runs.set_growing(run_id, True, [path])
        return self._runs.append(run_id, path, offset, data)

    def finish(self, run_id: str) -> None:
        self._runs.set_growing(self._get(run_id).id, False)

    def tidy(self) -> None:
        """Finish the streams whose recorders have been silent for a day."""
        for run_id in self._runs.ids():
            with suppress(StoreError, OSError):
                run = self._get(run_id)
                paths = (self._runs.path(run_id, file) for file in run.files)
                if run.growing and all(is_idle(path, SILENT_S) for path in paths):
                    self.finish(run_id)

    def _get(self, run_id: str) -> StoredRun:
        run = self._runs.get(run_id)
        if not run.streamed:
            raise StoreError("This run is not a stream, so its files cannot be appended to.")
        return run
