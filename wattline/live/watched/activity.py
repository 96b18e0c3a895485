"""Says which watched runs are Live, and finishes the others."""

import time
from collections.abc import Container

from wattline.live.watched.folder import WatchedFolder
from wattline.live.watched.mirror import MirroredRun, WatchedCopy

QUIET_S = 600.0  # a log that is not written for this long is finished
# Until then a run is Live only for this many times as long as its logs were seen to be written, and
# for a moment at least. So logs that were copied in are finished almost at once.
LIVE_FACTOR, LEAST_LIVE_S = 60, 4.0
FEWEST_POINTS = 3  # a log with fewer has only just begun, however long its next line takes


class Activity:
    """Is told of each write, and finishes the logs that go quiet.

    A run that is not quiet yet, but shows no sign of a job, rests: it counts as finished, and its
    page looks out for more.
    """

    def __init__(self, folder: WatchedFolder) -> None:
        self._folder = folder
        self.written_at: dict[str, float] = {}  # of the files whose copies have caught up
        self.growing: set[str] = set()
        self.runs: dict[MirroredRun, float] = {}  # those not quiet; if one rests, its last write

    def note_write(self, name: str, mirror: MirroredRun, grew: bool) -> None:
        first_s = min(self._folder.entries[name].mtime_s, time.time())
        self.written_at[name] = time.time() if grew else self.written_at.get(name, first_s)
        self.growing.add(name)
        self.runs[mirror] = 0.0

    def forget(self, name: str, mirror: MirroredRun) -> None:
        self.growing.discard(name)
        self.written_at.pop(name, None)
        self.runs[mirror] = 0.0

    def update(self, mirror: MirroredRun, behind: Container[str]) -> None:
        """Finish a run's quiet logs, or let it rest. The files `behind` are not all copied yet."""
        record = mirror.record
        copies = {name: it for name, it in mirror.followed().items() if name in self.growing}
        recent = {name: it for name, it in copies.items() if not is_quiet(self.written_at[name])}
        may_rest = recent and not any(it.streamed or it.source in behind for it in record.copies)
        rests = bool(may_rest and not (record.jobs or record.beside) and self._seems_over(recent))
        for name in copies.keys() - (() if rests else recent):
            self.growing.remove(name)
            if copies[name].stamps and not rests:  # its last line may have no end
                with self._folder.open(name) as original:
                    mirror.append(copies[name], original)
            mirror.set_growing(copies[name], False)
        if rests:
            self.runs[mirror] = max(self.written_at[name] for name in recent)
        elif not recent:
            del self.runs[mirror]
            if record.beside:
                mirror.set_growing(record.beside, False)
        if rests or not recent:
            mirror.set_resting(rests)

    def _seems_over(self, copies: dict[str, WatchedCopy]) -> bool:
        """Whether nothing suggests that a job still writes these files, new as they are."""
        logs = [it for it in copies.values() if it.training]
        has_just_begun = 0 < max((it.points for it in logs), default=0) < FEWEST_POINTS
        written_s = max(
            it.mtime_s - min(it.found_at, self._folder.entries[name].first_mtime_s)
            for name, it in copies.items()
        )
        quiet_s = time.time() - max(self.written_at[name] for name in copies)
        is_silent = quiet_s > max(LEAST_LIVE_S, LIVE_FACTOR * written_s)
        return is_silent and not (has_just_begun or any(it.is_current for it in logs))


def is_quiet(written_at: float) -> bool:
    return written_at < time.time() - QUIET_S
