"""Records the host's GPUs beside a watched run, for as long as its logs grow."""

import time
from contextlib import suppress

from wattline.live.excerpt import ReadingsCopier
from wattline.live.host import LiveHost
from wattline.live.mirror import MirroredRun, WatchedCopy
from wattline.live.recognition import recognize
from wattline.live.rolling import HISTORY_S
from wattline.store.errors import NotFoundError
from wattline.store.run import StoredRun

FILE_NAME = "host-gpus.csv"
MIN_GRACE_S = 5.0
MAX_GRACE_S = 60.0


class HostPowerRecorder:
    """Copies readings up to just after the log's latest write, and the rest at its next write.

    A long evaluation thus keeps its readings, while the idle time after the job is not counted.
    """

    def __init__(self, host: LiveHost, mirror: MirroredRun) -> None:
        self._host, self._mirror = host, mirror
        self._since_s: float | None = None
        self._until_s = 0.0
        self._copier: ReadingsCopier | None = None
        self._has_gpus: dict[str, bool] = {}  # by the id of a file that the user added

    def grew(self, first_write_s: float, previous_write_s: float) -> None:
        now_s = time.time()
        pause_s = now_s - previous_write_s
        if pause_s > HISTORY_S:
            self._since_s, pause_s = now_s - MIN_GRACE_S, 0.0
        elif self._since_s is None:
            self._since_s = min(first_write_s, now_s)
        grace_s = min(max(1.5 * pause_s, MIN_GRACE_S), MAX_GRACE_S)
        self._until_s = max(self._until_s, now_s + grace_s)

    def extend(self) -> None:
        # The readings arrive a moment after they are taken.
        if self._since_s is None or time.time() > self._until_s + MIN_GRACE_S:
            return
        mirror, record = self._mirror, self._mirror.record
        with suppress(NotFoundError):
            if self._has_own_gpus(mirror.runs.get(mirror.run_id)):
                return
            if record.beside is None:
                record.beside = WatchedCopy(mirror.free_path(FILE_NAME))
                mirror.save()
            mirror.file(record.beside)
            mirror.set_growing(record.beside, True)
            self._copier = self._copier or self._host.copier(mirror.run_id, record.beside.path)
            self._copier.copy(self._since_s, self._until_s)
            if mirror.file(record.beside):
                mirror.mark_begun(record.beside)

    def _has_own_gpus(self, run: StoredRun) -> bool:
        record, runs = self._mirror.record, self._mirror.runs
        known = {copy.path: copy.gpus for copy in [*record.copies, record.beside] if copy}
        for file in run.present:
            if file.path not in known and file.id not in self._has_gpus:
                with runs.path(run.id, file).open("rb") as stored:
                    content = recognize(stored, file.path, runs.limits)
                self._has_gpus[file.id] = bool(content and content.gpus)
        return any(known.get(file.path, self._has_gpus.get(file.id)) for file in run.present)


def remove_host_readings(mirror: MirroredRun) -> None:
    """Removes the host's readings from a run that now has its own GPU log. The user can undo it."""
    with suppress(NotFoundError):
        if (beside := mirror.record.beside) and mirror.file(beside):
            with mirror.runs.edit(mirror.run_id) as run:
                run.file(beside.path).growing = False
                run.file(beside.path).removed_at = time.time()
