"""Watches folders, so that their logs appear as runs and grow as they are written."""

import logging
import math
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from filelock import FileLock, Timeout

from wattline.data_loaders.trackers.stores import why_not_read
from wattline.data_loaders.trackers.wandb import NEEDS_EXTRA
from wattline.live.background import Repeater
from wattline.live.host import LiveHost
from wattline.live.watched.activity import Activity, is_quiet
from wattline.live.watched.folder import WatchedFolder
from wattline.live.watched.host_power import HostPower
from wattline.live.watched.mirror import PIECE_BYTES, MirroredRun, WatchedCopy
from wattline.live.watched.recorded_logs import RecordedLogs
from wattline.live.watched.rotation import FollowedFiles, NotYetError
from wattline.live.watched.runs import WatchedRuns
from wattline.recorder.folder import MARKERS_HEADER
from wattline.store.errors import NotFoundError, OffsetError, StoreError
from wattline.store.folders.classify import LOGS, examine, may_hold_logs
from wattline.store.folders.contents import size_of
from wattline.store.library import Library
from wattline.store.options.given import NO_ANSWERS, Answers
from wattline.store.runs.run_store import id_for

POLL_S = 0.3
BUDGET_S = 0.5  # of one poll, so that taking in a big folder does not hold up a growing log
RETRY_S = 5.0
LINK_EVERY_S = 2.0  # how often it is asked which logs belong in a recording
LINK_REST_FACTOR = 100


class Watcher(Repeater):
    """Copies what is written in the watched folders into stored runs, a few times a second.

    Of several processes that share a data folder, the one that holds a folder's lock watches it.
    With a `host`, a growing log also gets its job's power. `answers` are the command's options.
    """

    def __init__(
        self,
        library: Library,
        folders: Sequence[Path],
        host: LiveHost | None = None,
        answers: Answers = NO_ANSWERS,
    ) -> None:
        super().__init__("watcher", lambda: self.poll(BUDGET_S), POLL_S)
        self._library, self._host, self._answers = library, host, answers
        self._roots = list(dict.fromkeys(folder.resolve() for folder in folders))
        data_dir = library.data_dir.resolve()
        self._stored = [data_dir / part for part in ("runs", "cache", "state")]
        self._left_out = {data_dir, *self._roots}
        self._watches: dict[Path, tuple[FileLock, _Watch]] = {}
        self._polling = threading.Lock()

    def stop(self) -> None:
        """Stop watching, so that another process can take the folders over."""
        super().stop()
        while self._watches:
            lock, watch = self._watches.popitem()[1]
            if watch.power:
                watch.power.local.close()
            lock.release()

    def poll(self, budget_s: float = math.inf) -> None:
        """Copy what is new. What does not fit in `budget_s` waits for the next poll."""
        with self._polling:
            for root in self._roots:
                if root in self._watches or self._claim(root):
                    self._watches[root][1].poll(budget_s)

    def _claim(self, root: Path) -> bool:
        state_folder = self._library.data_dir / "state" / "watch" / id_for(str(root))
        state_folder.mkdir(parents=True, exist_ok=True)
        lock = FileLock(state_folder / "lock", blocking=False, thread_local=False)
        try:
            lock.acquire()
        except Timeout:
            return False
        folder = WatchedFolder(root, self._wanted, self._library.runs, state_folder, self._answers)
        self._watches[root] = lock, _Watch(folder, self._host)
        return True

    def _wanted(self, path: Path, is_folder: bool) -> bool:
        if is_folder and (path in self._left_out or any(map(path.is_relative_to, self._stored))):
            return False
        return may_hold_logs(path, is_folder)


class _Watch:
    """Follows the files of one folder, in the process that holds the folder's lock."""

    def __init__(self, folder: WatchedFolder, host: LiveHost | None) -> None:
        self._folder, self._runs, self._activity = folder, WatchedRuns(folder), Activity(folder)
        self._files = FollowedFiles(folder, self._runs.mirrors.values())
        self._recorded = RecordedLogs(folder.runs)
        self.power = host and HostPower(host, folder)
        self._due = dict.fromkeys(self._files.by_name, 0.0)  # names, and when to look at each
        self._duplicates: set[str] = set()  # files whose start another's copy holds
        self._logged_errors: dict[str, str] = {}
        self._link_at = self._deadline = -math.inf
        self._incomplete = True  # some run may lack its configuration or a shared GPU log

    def poll(self, budget_s: float) -> None:
        folder, followed = self._folder, self._files.by_name
        self._activity.growing &= followed.keys()
        changed = folder.changes(self._activity.growing, followed)
        self._due |= {name: 0.0 for name in changed if folder.is_file(name) or name in followed}
        if self.power:
            self.power.local.update(it for it in changed if not is_quiet(folder.mtime_s(it)))
        self._deadline = time.monotonic() + budget_s
        # Followed files come first, so that a rotated one is released before it is found again.
        self._work_on([name for name in self._due if name in followed], self._update_copy)
        if is_placed := folder.plan(self._deadline):
            self._runs.take_over_dropped_runs()
            new = self._due.keys() - followed.keys() - folder.unexamined.keys()
            is_placed = self._work_on(list(new), self._take)
        # A shared log is linked once it has been copied, so that no run is summed from half of it.
        if is_placed and (self._incomplete or folder.is_regrouped):
            self._incomplete = folder.is_regrouped = False
            for name in self._runs.update():
                self._release(name)
        self._update_active_runs()
        if (now := time.monotonic()) > self._link_at:
            self._recorded.update(self._runs.mirrors.values())
            # It looks at every run, so a large folder's first intake would take quadratic time.
            rest_s = 0 if is_placed else LINK_REST_FACTOR * (time.monotonic() - now)
            self._link_at = now + max(LINK_EVERY_S, rest_s)

    def _work_on(self, names: list[str], work: Callable[[str], None]) -> bool:
        """Work on those that are due. Return False if the time ran out."""
        now = time.monotonic()
        for name in sorted((it for it in names if self._due[it] <= now), key=self._urgency):
            del self._due[name]
            with self._retry_on_error(name):
                work(name)
            if time.monotonic() > self._deadline:
                return False
        return True

    def _urgency(self, name: str) -> tuple[bool, int, float, str]:
        """Return a sort key: files that are being written first, then those nearest the top."""
        return is_quiet(mtime_s := self._folder.mtime_s(name)), name.count("/"), mtime_s, name

    @contextmanager
    def _retry_on_error(self, name: str) -> Iterator[None]:
        """Catch any failure with one file, which is retried later while the others go on."""
        try:
            yield
        except NotYetError:
            self._due[name] = 0.0
        except Exception as error:
            self._due[name] = time.monotonic() + RETRY_S
            quiet = isinstance(error, NotFoundError | FileNotFoundError | OffsetError)
            if not quiet and self._logged_errors.get(name) != str(error):
                self._logged_errors[name] = str(error)
                path, is_bug = self._folder.root / name, not isinstance(error, OSError | StoreError)
                logger = logging.getLogger("wattline")
                logger.warning("Cannot follow %r: %s", str(path), error, exc_info=is_bug)

    def _update_copy(self, name: str) -> None:
        """Bring a followed file's copy up to date, whether it is longer, replaced or gone."""
        mirror, copy = self._files.by_name[name]
        if not self._folder.is_file(name):
            self._forget(name)
            mirror.set_growing(copy, False)
            return
        with self._folder.open(name) as original:
            written_at = self._activity.written_at.get(name)
            if copy.document:
                grew = mirror.refresh(copy, original, name)
                self._incomplete |= grew and copy.gpus
            elif mirror.is_continued_by(copy, original):
                grew = self._append(mirror, copy, original, written_at)
            else:
                self._release(name)
                return
        copy.mtime_s = self._folder.mtime_s(name)
        mirror.give(copy.path, self._folder.context(name).choices)
        if self.power and grew and written_at:  # else it may be an old log that was copied in
            self.power.grew(mirror, name, written_at)
        self._activity.note_write(name, mirror, grew and bool(written_at))

    def _append(
        self, mirror: MirroredRun, copy: WatchedCopy, original: BinaryIO, written_at: float | None
    ) -> bool:
        """Copy a log's new bytes, and return whether it had any."""
        if self.power and written_at and copy.stampable and size_of(original) > mirror.size(copy):
            mirror.begin_stamping(copy, written_at)
        # Lines that were written while no server ran are as old as the file's last write.
        arrived_s = min(math.inf if written_at else self._folder.mtime_s(copy.source), time.time())
        copied = length = mirror.append(copy, original, arrived_s)
        while length == PIECE_BYTES:
            if time.monotonic() > self._deadline:
                raise NotYetError
            length = mirror.append(copy, original, arrived_s)
        return copied > 0

    def _forget(self, name: str) -> None:
        """Note that a followed log is no longer at its name. A duplicate may be where it went."""
        self._activity.forget(name, self._files.by_name[name][0])
        self._due |= dict.fromkeys(self._duplicates, 0.0)
        self._duplicates.clear()

    def _release(self, name: str) -> None:
        """Have a followed file taken as a new one."""
        self._forget(name)
        self._files.release(name)
        self._due[name] = 0.0

    def _take(self, name: str) -> None:
        """Begin to follow a file, if it is a log that no copy holds yet."""
        if not self._folder.is_file(name):
            return
        self._incomplete |= self._folder.role(name) != "unknown"
        with self._folder.open(name) as original:
            is_made = name in self._folder.tracked.made  # and so is always whole
            if not is_made and self._files.take_rotated(name, original):
                self._duplicates.add(name)
                return
            # A recorder sends no file that has only its header.
            if size_of(original) > len(MARKERS_HEADER) and (streamed := self._runs.streamed(name)):
                self._files.follow(name, *streamed)
            elif is_made or not self._files.continue_table(name, original):
                self._take_new(name, original)
        if name in self._files.by_name:
            self._update_copy(name)

    def _take_new(self, name: str, original: BinaryIO) -> None:
        folder, plan = self._folder, self._folder.plan_of.get(name)
        facts = folder.examined[name][1]
        if facts.role != "unknown" and not facts.points:  # it was told by its name alone
            facts = examine(original, folder.context(name))
        if facts.role in LOGS:
            if mirror := self._runs.place(name):
                self._files.take_log(name, original, mirror, facts)
        elif plan and plan.files[0] == name and not self._runs.has_logs(plan):
            # A run that cannot be read is listed with its cause, unless it may only be starting.
            is_final = name in folder.tracked.made or is_quiet(folder.mtime_s(name))
            if not (is_final or why_not_read(folder.path(name)) == NEEDS_EXTRA):
                self._due[name] = time.monotonic() + RETRY_S
            elif mirror := self._runs.place(name):
                mirror.keep_whole(name)

    def _update_active_runs(self) -> None:
        if self.power:
            self.power.link_jobs(self._activity.runs, self._files.by_name)
        for mirror in [it for it, rests_at in self._activity.runs.items() if is_quiet(rests_at)]:
            with self._retry_on_error(mirror.record.name):
                if self.power:
                    self.power.extend(mirror)
                self._activity.update(mirror, self._due)
