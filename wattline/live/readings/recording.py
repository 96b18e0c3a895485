"""Records the host's GPUs on request, by copying the history into a stored run."""

import logging
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from wattline.live.readings.copying import ReadingsCopier
from wattline.live.readings.history import LIVE_S, ReadingHistory
from wattline.store.documents import read_document, sync, write_document
from wattline.store.errors import DamagedError, NotFoundError, OffsetError, StoreError
from wattline.store.runs.run_store import RunStore

FILE_NAME = "gpu.csv"


@dataclass(frozen=True)
class _ActiveRecording:
    run_id: str
    since_s: float


class HostRecording:
    """Starts, extends and stops the host's one recording, from any server process."""

    def __init__(self, folder: Path, history: ReadingHistory, runs: RunStore) -> None:
        self._path = folder / "recording.json"
        self._lock = FileLock(folder / "recording.lock")
        self._history, self._runs = history, runs
        self._copiers: dict[str, ReadingsCopier] = {}

    @property
    def run_id(self) -> str | None:
        current = self._current()
        return current.run_id if current else None

    def start(self, name: str, since_s: float) -> str:
        """Returns the run's id. Two people who start a recording at once get the same run."""
        with self._lock:
            if current := self._current():
                return current.run_id
            current = _ActiveRecording(self._runs.create(name, {}).id, since_s)
            write_document(self._path, current)
            self._copier(current).copy(since_s)
            return current.run_id

    def stop(self) -> str | None:
        """Returns the id of the run that was finished, if a recording was under way."""
        with self._lock:
            if current := self._current():
                with suppress(StoreError):
                    self._copier(current).copy(current.since_s)
                self._finish(current)
            return current.run_id if current else None

    def extend(self) -> None:
        """Copies the new readings, or finishes a recording that cannot go on."""
        with self._lock:
            if (current := self._current()) is None:
                return
            try:
                if self._is_over(current):
                    self._finish(current)
                    return
                copier = self._copiers.get(current.run_id) or self._copier(current)
                self._copiers = {current.run_id: copier}
                with suppress(OffsetError):  # another process copied some; the next call resumes
                    copier.copy(current.since_s)
            except StoreError as error:
                logging.getLogger("wattline").warning("The recording has ended: %s", error)
                self._finish(current)

    def _is_over(self, current: _ActiveRecording) -> bool:
        """Says whether its file was removed, or sampling paused for too long to go on."""
        run = self._runs.get(current.run_id)
        return any(
            file.removed_at or self._runs.path(run.id, file).stat().st_mtime < time.time() - LIVE_S
            for file in run.files
            if file.path == FILE_NAME
        )

    def _copier(self, current: _ActiveRecording) -> ReadingsCopier:
        return ReadingsCopier(self._history, self._runs, current.run_id, FILE_NAME)

    def _finish(self, current: _ActiveRecording) -> None:
        with (
            suppress(NotFoundError, DamagedError, FileNotFoundError),
            self._runs.edit(current.run_id, deleted_too=True) as run,
        ):
            file = run.file(FILE_NAME)
            file.growing = False
            sync(self._runs.path(run.id, file))
        self._path.unlink()

    def _current(self) -> _ActiveRecording | None:
        with suppress(FileNotFoundError, DamagedError):
            return read_document(self._path, _ActiveRecording)
        return None
