"""Watches folders, so that their logs appear as runs and grow as they are written."""

import heapq
import json
import logging
import math
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import takewhile
from pathlib import Path
from typing import BinaryIO

from filelock import FileLock, Timeout

from wattline.data_loaders.mapping_rules import Format
from wattline.data_loaders.reader import HEAD_BYTES
from wattline.live.background import Repeater
from wattline.live.host import LiveHost
from wattline.live.watched.host_power import HostPowerRecorder
from wattline.live.watched.intake import FileIntake, FollowedFile, NotYetError
from wattline.live.watched.local_writes import LocalWrites
from wattline.live.watched.mirror import PIECE_BYTES, MirroredRun
from wattline.live.watched.tracker_files import ScannerWithTrackers
from wattline.live.watched.writers import LogWriters
from wattline.store.errors import NotFoundError, OffsetError, StoreError
from wattline.store.folders.classify import (
    DOCUMENT_BYTES,
    GZIP,
    ZIP,
    may_hold_logs,
    read_at,
    size_of,
)
from wattline.store.incoming.folder_import import Answers
from wattline.store.library import Library
from wattline.store.options.given import ChoicesByGlob
from wattline.store.runs.run_store import id_for

POLL_S = 0.3
BUDGET_S = 0.5  # of one poll, so that taking in a big folder does not hold up a growing log
QUIET_S = 600.0
# Until then a run is Live only for this many times as long as its logs were seen to be written, and
# for a moment at least. So logs that were copied in are finished almost at once.
LIVE_FACTOR, LEAST_LIVE_S = 60, 4.0
RETRY_S = 5.0
LINK_EVERY_S = 2.0  # how often it is asked which logs belong in a recording
LINK_REST_FACTOR = 100
FEWEST_POINTS = 3  # a log with fewer has only just begun, however long its next line takes
RECHECK_S = 2.0  # before a long file that is no log is examined again


class Watcher:
    """Copies what is written in the watched folders into stored runs, a few times a second.

    Of several processes that share a data folder, the one that holds a folder's lock watches it.
    With a `host`, a growing log also gets its job's power. `by_glob` has the options with which the
    files are read, and `answers` their layout, project and tags.
    """

    def __init__(
        self,
        library: Library,
        folders: Sequence[Path],
        host: LiveHost | None = None,
        by_glob: ChoicesByGlob | None = None,
        answers: Answers | None = None,
    ) -> None:
        self._library, self._host = library, host
        self._given = by_glob or {}, answers or Answers()
        self._roots = list(dict.fromkeys(folder.resolve() for folder in folders))
        data_dir = library.data_dir.resolve()
        self._stored = [data_dir / part for part in ("runs", "cache", "state")]
        self._left_out = {data_dir, *self._roots}
        self._watches: dict[Path, tuple[FileLock, _WatchedFolder]] = {}
        self._polling = threading.Lock()
        self._repeater = Repeater("watcher", lambda: self.poll(BUDGET_S), POLL_S)

    def start(self) -> None:
        self._repeater.start()

    def stop(self) -> None:
        """Stops watching, so that another process can take the folders over."""
        self._repeater.stop()
        while self._watches:
            lock, watch = self._watches.popitem()[1]
            watch.close()
            lock.release()

    def poll(self, budget_s: float = math.inf) -> None:
        """Copies what is new. What does not fit in `budget_s` waits for the next poll."""
        with self._polling:
            for root in self._roots:
                if watch := self._claim(root):
                    watch.poll(budget_s, self._library.runs.formats.in_use())

    def _claim(self, root: Path) -> "_WatchedFolder | None":
        if root not in self._watches:
            state_folder = self._library.data_dir / "state" / "watch" / id_for(str(root))
            state_folder.mkdir(parents=True, exist_ok=True)
            lock = FileLock(state_folder / "lock", blocking=False, thread_local=False)
            try:
                lock.acquire()
            except Timeout:
                return None
            folder = ScannerWithTrackers(
                root, self._wanted, self._library.limits, state_folder / "runs"
            )
            intake = FileIntake(folder, self._library.runs, state_folder, *self._given)
            self._watches[root] = lock, _WatchedFolder(folder, intake, self._host)
        return self._watches[root][1]

    def _wanted(self, path: Path, is_folder: bool) -> bool:
        if is_folder and (path in self._left_out or any(map(path.is_relative_to, self._stored))):
            return False
        return may_hold_logs(path, is_folder)


class _WatchedFolder:
    """Follows the files of one folder, in the process that holds the folder's lock.

    In each poll the scanner says which files changed, and those become due. The intake says what a
    new file is and where it belongs, and that run's mirror copies the bytes.
    """

    def __init__(
        self, folder: ScannerWithTrackers, intake: FileIntake, host: LiveHost | None
    ) -> None:
        self._folder, self._intake, self._host = folder, intake, host
        self._writers = LogWriters(host.jobs) if host else None
        self._local = LocalWrites(folder.root) if host else None
        self._due = dict.fromkeys(intake.followed, 0.0)  # names, and when to check each
        self._waiting: list[tuple[object, str]] = []  # a heap of the new files that are due
        self._is_first_poll = True
        self._recheck_at: dict[str, float] = {}
        self._duplicates: set[str] = set()
        self._written_at: dict[str, float] = {}  # of the files whose copies have caught up
        self._growing: set[str] = set()
        self._resting: dict[MirroredRun, float] = {}  # since when, the earliest first
        self._active: dict[MirroredRun, HostPowerRecorder | None] = {}
        self._logged_errors: dict[str, str] = {}
        self._formats: tuple[Format, ...] = ()
        self._link_at = -math.inf
        self._incomplete = False  # some run may lack its configuration or a shared GPU log

    def close(self) -> None:
        if self._local:
            self._local.close()

    def poll(self, budget_s: float, formats: tuple[Format, ...]) -> None:
        changed = self._folder.scan(self._growing)
        if self._intake.layout.update_options(changed):
            changed |= self._folder.entries.keys()
            self._incomplete = True
        if formats != self._formats:  # a file that was no log may be one now
            self._formats = formats
            changed |= self._folder.entries.keys() - self._intake.followed.keys()
        for name in changed:
            entry = self._folder.entries.get(name)
            if self._local and entry and entry.mtime_s > time.time() - QUIET_S:
                self._local.note_change(name)
            self._incomplete |= self._intake.layout.note_change(name)
            if self._folder.is_file(name) or name in self._intake.followed:
                self._due[name] = self._recheck_at.pop(name, 0.0)
        if self._local:
            self._local.update()
        if self._is_first_poll:
            self._intake.take_over_dropped_runs()
            self._is_first_poll, self._incomplete = False, True
        deadline = time.monotonic() + budget_s
        self._update_due_files(deadline)
        # A shared log is linked once it has been copied, so that no run is summed from half of it.
        if (
            self._incomplete
            and time.monotonic() < deadline
            and self._intake.layout.update(deadline)
        ):
            self._incomplete = bool(freed := self._intake.regroup())
            for name in freed:
                self._forget(name)
                self._due[name] = 0.0
            self._intake.complete_runs(QUIET_S)
        self._update_active_runs()
        if (now := time.monotonic()) > self._link_at:
            self._intake.link_recorded_logs()
            # It looks at every run, so a large folder's first intake would take quadratic time.
            rest_s = LINK_REST_FACTOR * (time.monotonic() - now) if self._waiting else 0
            self._link_at = now + max(LINK_EVERY_S, rest_s)

    def _update_due_files(self, deadline: float) -> None:
        """Followed files come first, so that a rotated one is released before it is found again."""
        for followed, waiting in ((True, []), (False, self._waiting)):
            for name, due in list(self._due.items()):
                if due <= time.monotonic() and (name in self._intake.followed) == followed:
                    del self._due[name]
                    heapq.heappush(waiting, (self._urgency(name), name))
            while waiting:
                with self._retry_on_error(name := heapq.heappop(waiting)[1]):
                    self._update_file(name, deadline)
                if time.monotonic() > deadline:
                    break
            if followed:
                self._due |= {name: 0.0 for _, name in waiting}

    def _urgency(self, name: str) -> tuple[bool, int, float]:
        """Returns a sort key: files that are being written first, then those nearest the top."""
        mtime_s = entry.mtime_s if (entry := self._folder.entries.get(name)) else 0.0
        return mtime_s < time.time() - QUIET_S, name.count("/"), mtime_s

    @contextmanager
    def _retry_on_error(self, name: str) -> Iterator[None]:
        """Catches any failure with one file, which is retried later while the others go on."""
        try:
            yield
        except NotYetError:
            self._due[name] = 0.0
        except Exception as error:
            self._due[name] = time.monotonic() + RETRY_S
            quiet = isinstance(error, NotFoundError | FileNotFoundError | OffsetError)
            if not quiet and self._logged_errors.get(name) != str(error):
                self._logged_errors[name] = str(error)
                logging.getLogger("wattline").warning(
                    "Cannot follow %r: %s",
                    str(self._folder.root / name),
                    error,
                    exc_info=not isinstance(error, OSError | StoreError),
                )

    def _update_file(self, name: str, deadline: float) -> None:
        """Brings one file's copy up to date, whether it is new, longer, replaced or gone."""
        followed = self._intake.followed.get(name)
        if not self._folder.is_file(name):
            if followed:
                self._forget(name)
                self._finish(followed)
            return
        with self._folder.open(name) as original:
            if followed is None:
                self._take_new_file(name, original, deadline)
            elif followed.copy.document:
                self._replace(name, original, followed)
            elif followed.mirror.is_continued_by(followed.copy, original):
                self._append(name, original, followed, deadline)
            else:
                self._intake.release(name)
                self._forget(name)
                self._due[name] = 0.0

    def _forget(self, name: str) -> None:
        self._growing.discard(name)
        self._written_at.pop(name, None)
        self._due |= dict.fromkeys(self._duplicates, 0.0)  # one of them may be where it went
        self._duplicates.clear()

    def _take_new_file(self, name: str, original: BinaryIO, deadline: float) -> None:
        if known := self._intake.rotated_from(name, original):
            if not self._intake.adopt(name, original, known):
                self._duplicates.add(name)
            elif not known.copy.document:
                while known.mirror.append(known.copy, original):
                    pass
                self._finish(known)
            return
        followed = self._intake.take(name, original, deadline)
        self._incomplete |= followed is not None
        if followed is None:
            if size_of(original) > HEAD_BYTES:
                self._recheck_at[name] = time.monotonic() + RECHECK_S
        elif followed.copy.document:
            self._replace(name, original, followed)
        else:
            self._append(name, original, followed, deadline)

    def _append(
        self, name: str, original: BinaryIO, followed: FollowedFile, deadline: float
    ) -> None:
        mirror, copy = followed
        known = name in self._written_at
        if self._host and known and copy.stampable and size_of(original) > mirror.size(copy):
            mirror.begin_stamping(copy, self._written_at[name])
        # Lines that were written while no server ran are as old as the file's last write.
        arrived_s = time.time() if known else min(self._folder.entries[name].mtime_s, time.time())
        copied = length = mirror.append(copy, original, arrived_s)
        while length == PIECE_BYTES:
            if time.monotonic() > deadline:
                self._due[name] = 0.0
                return
            length = mirror.append(copy, original, arrived_s)
        self._note_write(name, followed, grew=copied > 0 and known)

    def _replace(self, name: str, original: BinaryIO, followed: FollowedFile) -> None:
        mirror, copy = followed
        mtime_s, again = self._folder.entries[name].mtime_s, copy.begun
        if changed := mtime_s != copy.mtime_s:
            shrunk = again and size_of(original) < mirror.size(copy)
            if shrunk and name not in self._folder.made and not _is_complete(original):
                return  # the last state stays
            mirror.replace(copy, original)
            self._incomplete |= copy.gpus
            copy.mtime_s = mtime_s
            mirror.save()
        self._note_write(name, followed, grew=changed and again and name in self._written_at)

    def _note_write(self, name: str, followed: FollowedFile, grew: bool) -> None:
        """Notes a write. Only a file that this host is seen to add to gets power.

        Others may be old logs that were copied in, or another host's on a shared disk.
        """
        entry = self._folder.entries[name]
        followed.copy.mtime_s = entry.mtime_s
        followed.mirror.give(followed.copy, self._intake.layout.choices(name))
        is_local = grew and self._local and self._local.wrote_any(self._folder.originals(name))
        if (power := self._activate(followed.mirror)) and is_local:
            power.grew(entry, self._written_at[name])
        if grew or name not in self._written_at:
            self._written_at[name] = time.time() if grew else min(entry.mtime_s, time.time())
        self._growing.add(name)
        self._resting.pop(followed.mirror, None)

    def _activate(self, mirror: MirroredRun) -> HostPowerRecorder | None:
        if mirror not in self._active:
            host, writers = self._host, self._writers
            self._active[mirror] = (
                HostPowerRecorder(host, mirror, writers) if host and writers else None
            )
        return self._active[mirror]

    def _finish(self, followed: FollowedFile) -> None:
        self._activate(followed.mirror)  # so that the readings beside it are finished too
        followed.mirror.set_growing(followed.copy, False)

    def _run_of(self, path: Path) -> str | None:
        root = self._folder.root
        name = path.relative_to(root).as_posix() if path.is_relative_to(root) else ""
        return followed.mirror.run_id if (followed := self._intake.followed.get(name)) else None

    def _update_active_runs(self) -> None:
        """Finishes the files that have gone quiet, and gives the other runs their new power."""
        for name in list(self._growing):
            if (followed := self._intake.followed.get(name)) is None:
                self._growing.discard(name)
            elif self._written_at[name] < time.time() - QUIET_S:
                self._growing.discard(name)
                with self._retry_on_error(name):
                    if followed.copy.stamps:  # its last line may have no end
                        with self._folder.open(name) as original:
                            followed.mirror.append(followed.copy, original)
                    self._finish(followed)
        for mirror, _ in [
            *takewhile(lambda it: it[1] < time.time() - QUIET_S, self._resting.items())
        ]:
            del self._resting[mirror]
            self._activate(mirror)  # so that it is finished below
        growing = {self._intake.followed[name].mirror for name in self._growing}
        for mirror, power in list(self._active.items()):
            with self._retry_on_error(mirror.record.name), suppress(NotFoundError):
                if power:
                    power.find_writers(self._run_of, len(mirror.record.copies))
                    power.extend()
                if mirror in growing and self._is_at_rest(mirror):
                    self._growing -= {copy.source for copy in mirror.record.copies}
                    self._resting[mirror] = time.time()
                    mirror.set_resting(True)
                # The job that writes a resting run may yet be found.
                elif mirror not in growing and not (power and mirror in self._resting):
                    if mirror.record.beside:
                        mirror.set_growing(mirror.record.beside, False)
                    del self._active[mirror]
                    if mirror not in self._resting:
                        mirror.set_resting(False)

    def _is_at_rest(self, mirror: MirroredRun) -> bool:
        """Says whether nothing suggests that a job still writes this run, new as its files are."""
        record = mirror.record
        copies = {it.source: it for it in record.copies if it.source and it.source in self._growing}
        if (
            record.jobs
            or record.beside
            or any(it.streamed or it.source in self._due for it in record.copies)
        ):
            return False
        logs = [it for it in copies.values() if it.training]
        if any(it.is_current for it in logs) or (
            0 < max((it.points for it in logs), default=0) < FEWEST_POINTS
        ):
            return False
        written_s = max(
            it.mtime_s - min(it.found_at, self._folder.entries[name].first_mtime_s)
            for name, it in copies.items()
        )
        quiet_s = time.time() - max(self._written_at[name] for name in copies)
        return quiet_s > max(LEAST_LIVE_S, LIVE_FACTOR * written_s)


def _is_complete(document: BinaryIO) -> bool:
    """Says whether a JSON document is fully written. Compressed files are not checked."""
    content = read_at(document, 0, DOCUMENT_BYTES)
    with suppress(ValueError, RecursionError):
        return content.startswith((GZIP, ZIP)) or json.loads(content) is not None
    return False
