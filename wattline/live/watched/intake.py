"""Decides whether a newly found file is a known log that moved or a new log, and of which run."""

import csv
import io
import logging
import math
import re
import time
from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import replace
from functools import cache
from itertools import islice
from os.path import commonpath
from pathlib import Path
from typing import BinaryIO, NamedTuple

from wattline.live.watched.arrival import StampStyle, stamp_style
from wattline.live.watched.host_power import give_up_shared_logs, remove_host_readings
from wattline.live.watched.layout import WatchedLayout
from wattline.live.watched.mirror import MirroredRun, MirrorState, WatchedCopy
from wattline.live.watched.recorded_logs import RecordedLogs
from wattline.live.watched.tracker_files import ScannerWithTrackers
from wattline.recorder.folder import FILES, GPU, JOB, MARKERS, MARKERS_HEADER, numbered
from wattline.recorder.job_file import read_header
from wattline.store.documents import read_document
from wattline.store.errors import DamagedError, NotFoundError, StoreError
from wattline.store.folders.classify import (
    LOGS,
    QUICK_SAMPLE_BYTES,
    SAMPLE_BYTES,
    FileFacts,
    examine,
    is_document,
    read_at,
    size_of,
)
from wattline.store.folders.names import outside_checkpoint, stem_of, unrotated
from wattline.store.incoming.earlier_runs import earlier_runs
from wattline.store.incoming.folder_import import Answers
from wattline.store.incoming.streams import Streams, stream_key
from wattline.store.options.given import ChoicesByGlob
from wattline.store.runs.first_projects import placed_runs
from wattline.store.runs.run_store import RunStore, id_for
from wattline.store.runs.stored_run import MAX_NAME_CHARS

FEW_POINTS = 20  # a log that is found with no more than these has only just begun,
FRESH_S = 60.0  # if it was written this recently
_NUMBER = re.compile(r"\s*[-+]?\.?\d[\d.,:/eET+-]*(?:\s|$)")
SIBLINGS = 9  # a new run goes to the project that most of this many before it are in
REWRITE_S = 2.0  # how long a program may take to write its file again


class FollowedFile(NamedTuple):
    mirror: MirroredRun
    copy: WatchedCopy


class NotYetError(Exception):
    """It is too soon to tell which log a file is, or of which run."""


class FileIntake:
    """Keeps the runs of one watched folder, and knows which file each stored copy follows.

    `followed` has that by the file's present name. It is saved in `state_folder`, so that copying
    resumes after a restart.
    """

    def __init__(
        self,
        folder: ScannerWithTrackers,
        runs: RunStore,
        state_folder: Path,
        by_glob: ChoicesByGlob,
        answers: Answers,
    ) -> None:
        self._folder, self._runs, self._state_folder = folder, runs, state_folder
        self._mirrors: dict[str, MirroredRun] = {}  # by key
        self._streams, self._recorded = Streams(runs), RecordedLogs(runs)
        self.layout = WatchedLayout(folder, runs, by_glob, answers)
        self._damaged: set[str] = set()
        self._released_at: dict[str, float] = {}
        for path in sorted(state_folder.glob("*.json")):
            try:
                record = read_document(path, MirrorState)
            except DamagedError as error:
                logging.getLogger("wattline").warning("A run is no longer watched: %s", error)
                self._damaged.add(path.stem)
            else:
                if (mirror := MirroredRun(runs, state_folder, record)).recover():
                    self._mirrors[record.key] = mirror
        self._index_all()
        used, names = {it.record.project for it in self._mirrors.values()}, self._project_names()
        self.layout.own_project = next((it for it in names if it in used), names[0])

    def _project_names(self) -> list[str]:
        """Returns `runs`, `vision/runs` and so on, since many people's folders are called alike."""
        parts = self._folder.root.parts
        return ["/".join(parts[-count:]) for count in range(1, len(parts) + 1)]

    def take_over_dropped_runs(self) -> None:
        """Follows the logs of the runs that were dropped from this folder, in those same runs."""
        folder, known = self._folder, {it.run_id for it in self._mirrors.values()} | self._damaged
        stored = [it for it in placed_runs(self._runs) if it.folder is not None]
        stored = [it for it in stored if not (it.id in known or it.merged_from or it.streamed)]
        files = {name: folder.path(name) for name in filter(folder.is_file, folder.entries)}
        facts = cache(lambda name: self.layout.facts_now(name, math.inf) or FileFacts())
        for run, names, logs, _ in earlier_runs(
            self._runs, stored, folder.root.name, files, lambda name: facts(name).role
        ):
            if any(map(self._mirror_with, logs)):
                continue
            record = MirrorState(f"dropped:{run.id}", run.origin or "", "", run_id=run.id)
            record.layout, record.project = run.layout, self.layout.project_of(logs[0])
            for path, name in names.items():
                copy = WatchedCopy(path, name, name, document=True, begun=True)
                if run.file(path).shared_as:
                    record.links[f"{id_for(self._key(f'shared:{name}'))}/{name}"] = path, ""
                elif name in logs:
                    with folder.open(name) as original:
                        copy.document = name in folder.made or is_document(original, name)
                    copy.gpus, copy.training = facts(name).has_power, facts(name).has_metrics
                    copy.found_at = folder.entries[name].mtime_s
                    record.folder = name.removesuffix(path).rstrip("/")
                    record.copies.append(copy)
                else:
                    record.configs[name] = copy
            mirror = MirroredRun(self._runs, self._state_folder, record)
            for copy in record.copies:
                self._follow(copy.origin, FollowedFile(mirror, copy))

    def _key(self, label: str) -> str:
        return f"watch:{self._folder.root}:{label}"

    def _index_all(self) -> None:
        copies = [
            FollowedFile(it, copy) for it in self._mirrors.values() for copy in it.record.copies
        ]
        self.followed = {each.copy.source: each for each in copies if each.copy.source}
        # All copies by inode, and by name before rotation, so that a new file needs no search.
        self._copies: dict[int | str, list[FollowedFile]] = defaultdict(list)
        for each in copies:
            self._index(each)

    def _index(self, followed: FollowedFile) -> None:
        self._mirrors[followed.mirror.record.key] = followed.mirror
        for key in followed.copy.inode, unrotated(followed.copy.origin):
            if not any(copy is followed.copy for _, copy in self._copies[key]):
                self._copies[key].append(followed)

    def _copies_of(self, name: str) -> list[FollowedFile]:
        return [each for each in self._copies[unrotated(name)] if each.copy.origin == name]

    def release(self, name: str) -> None:
        """Stops following a name that now holds other content. The stored copy is kept."""
        mirror, copy = self.followed.pop(name)
        copy.source, self._released_at[name] = None, time.monotonic()
        mirror.save()
        mirror.set_growing(copy, False)

    def rotated_from(self, name: str, original: BinaryIO) -> FollowedFile | None:
        """Returns the copy that already holds this file's start, if the file was only renamed.

        `train.log.1` and `train.log.1.gz` are such files after `train.log` has been rotated.
        """
        if name in self._folder.made:
            return None
        inode, family = self._folder.entries[name].inode, unrotated(name)
        for mirror, copy in [*self._copies[family], *self._copies[inode]]:
            named_after = family != name != copy.origin and family == unrotated(copy.origin)
            moved = copy.inode == inode and name != copy.origin
            if not (named_after or moved):
                continue
            try:
                if (moved and mirror.is_continued_by(copy, original)) or (
                    named_after
                    and (mirror.agrees(copy, original) or mirror.is_packed_in(copy, original))
                ):
                    return FollowedFile(mirror, copy)
            except NotFoundError:
                if named_after:  # an inode alone proves nothing: a new file often reuses one
                    raise
        return None

    def adopt(self, name: str, original: BinaryIO, known: FollowedFile) -> bool:
        """Follows a copy's file to its new name, unless the old name still exists."""
        if self._folder.is_file(known.copy.source or ""):
            return False
        if not known.mirror.is_continued_by(known.copy, original):
            return False
        self._follow(name, known)
        return True

    def take(self, name: str, original: BinaryIO, deadline: float) -> FollowedFile | None:
        """Starts to follow a log. Returns None for any other file, or an outdated version."""
        # A recorder sends no file that has only its header.
        if size_of(original) > len(MARKERS_HEADER) and (streamed := self._streamed(name)):
            streamed.mirror.record.copies.append(streamed.copy)
            return self._follow(name, streamed)
        is_made = name in self._folder.made  # from a tracker's store, and so always whole
        may_continue = size_of(original) and not is_made
        if may_continue and (continued := self._continue_table(name, original)):
            return continued
        if (content := self.layout.facts_now(name, deadline)) is None:
            raise NotYetError
        if content.role != "unknown" and not content.was_parsed:
            content = examine(original, self.layout.context(name))  # it was told by its name alone
        if not (content and content.role in LOGS and (mirror := self._mirror_for(name))):
            return None
        document = is_made or is_document(original, name)
        place = outside_checkpoint(name) if document else name
        earlier = [copy for copy in mirror.record.copies if copy.origin == place]
        if earlier and document and earlier[-1].document:
            copy = earlier[-1]
            if self._folder.entries[name].mtime_s <= copy.mtime_s:
                return None
        elif earlier and self._is_rewritten(mirror, earlier, original):
            mirror.replace(copy := earlier[-1], original)
        else:
            copy = WatchedCopy(mirror.free_path(place), place, name, document=document)
            copy.found_at = self._folder.entries[name].mtime_s
            copy.gpus, copy.training = content.has_power, content.has_metrics
            copy.points, copy.is_current = content.points, _is_current(content, copy.found_at)
            copy.stampable = None if document else self._stamp_style(name, original, content)
            if content.has_power:
                remove_host_readings(mirror)
            if name not in self.layout.shared:
                give_up_shared_logs(mirror, content)
            mirror.record.copies.append(copy)
        return self._follow(name, FollowedFile(mirror, copy))

    def _streamed(self, name: str) -> FollowedFile | None:
        """Returns where a recorder's file belongs, if that recorder also streams to a server.

        The place is the same file of the same run that the stream appends to. So the recording is
        one run, whichever of the two comes first or breaks off.
        """
        folder, _, base = name.rpartition("/")
        number = next(map(int, re.findall(r"-([0-9]{1,6})\.", base)), 1)
        plain = next((each for each in FILES if numbered(each, number) == base), None)
        job_file = name.removesuffix(base) + numbered(JOB, number)
        if not (plain and self._folder.is_file(job_file)):
            return None
        identity, streamed = read_header(self._folder.path(job_file)) or (None, False)
        origins = self._copies_of(job_file)
        # What an earlier version made a run of its own stays there.
        if not (identity and streamed) or any(
            it.copy.source and not it.copy.streamed for it in origins
        ):
            return None
        run_name = (folder or self._folder.root.name or "Run")[:MAX_NAME_CHARS]
        if identity.job:
            run, number = self._streams.join(identity, run_name)
        else:
            run, number = self._streams.begin(identity.id, run_name), 1
        key = stream_key(run.recorders[0].id if run.recorders else identity.id)
        mirror = self._mirrors[key] = self._mirror_of(key, run_name, folder)
        copy = WatchedCopy(numbered(plain, number), name, name, gpus=plain == GPU, streamed=True)
        return FollowedFile(mirror, copy)

    def _continue_table(self, name: str, original: BinaryIO) -> FollowedFile | None:
        """Joins a file with no header to the table that was truncated or rotated from its name."""
        earlier = self._copies_of(name)
        if not earlier or earlier[-1].copy.document or not earlier[-1].copy.begun:
            return None
        mirror, last = earlier[-1]
        first = next(copy for _, copy in earlier if copy.path == last.path)
        skip = 0
        while zeros := len(piece := read_at(original, skip, 2**20)) - len(piece.lstrip(b"\0")):
            skip += zeros
        line, ended, _ = piece.partition(b"\n")
        end = mirror.stored_end(last)
        header, unended = mirror.head(first).partition(b"\n")[0], mirror.tail(last, end)
        joint = _joint(header, unended.rpartition(b"\n")[2], line) if ended else None
        if joint is None:
            return None
        mirror.set_growing(last, True)
        start = self._runs.append(mirror.run_id, last.path, end, joint, durable=False)
        mirror.record.copies.append(copy := replace(last, start=start, skip=skip, source=None))
        last.end = end
        last.stampable = copy.stampable = None
        return self._follow(name, FollowedFile(mirror, copy))

    def _stamp_style(self, name: str, original: BinaryIO, content: FileFacts) -> StampStyle | None:
        """Returns how to stamp a training log with no clock, if it was seen from its start."""
        entry = self._folder.entries[name]
        fresh = entry.mtime_s > time.time() - FRESH_S and entry.size < SAMPLE_BYTES
        if fresh and content.points <= FEW_POINTS and entry.size > QUICK_SAMPLE_BYTES:
            content = examine(original, self.layout.context(name)) or content
        from_start = content.points <= FEW_POINTS or entry.first_mtime_s < entry.mtime_s
        is_untimed = content.clockless and content.has_metrics and not content.has_power
        if not (is_untimed and from_start and fresh):
            return None
        head = read_at(original, 0, 4096)
        return None if b"\0" in head else stamp_style(head.partition(b"\n")[0], content.is_table)

    def _follow(self, name: str, followed: FollowedFile) -> FollowedFile:
        mirror, copy = followed
        self.followed.pop(copy.source or "", None)
        copy.source, copy.inode = name, self._folder.entries[name].inode
        mirror.save()
        self.followed[name] = followed
        self._index(followed)
        return followed

    def _is_rewritten(
        self, mirror: MirroredRun, earlier: list[WatchedCopy], original: BinaryIO
    ) -> bool:
        """Says whether the file repeats its earlier content, or only ever holds the latest values.

        Lightning's metrics.csv is written again when it gains a column.
        """
        last = earlier[-1]
        if last.source or last.start or not mirror.file(last):
            return False
        context = self.layout.context(last.origin)
        old = examine(io.BytesIO(mirror.head(last, SAMPLE_BYTES)), context)
        if old is None or (content := examine(original, context)) is None:
            return False
        repeats = old.first_points and old.first_points <= content.first_points
        if repeats and size_of(original) >= mirror.size(last):
            return True
        released_at = self._released_at.get(last.origin, 0.0)
        if old.first_points & content.first_points and time.monotonic() < released_at + REWRITE_S:
            raise NotYetError
        return len(earlier) > 1 and old.points == 1

    def _mirror_for(self, name: str) -> MirroredRun | None:
        """Returns the run that a new log joins or begins, or None if a layout leaves it out.

        It is that of an earlier log of the same name, or else of the logs that are planned with it.
        A GPU log that many runs share gets an unlisted run of its own.
        """
        if mirror := self._mirror_with(name):
            return mirror
        if (plan := self.layout.plan_of.get(name)) is None:
            if self.layout.layout_of(name) and name not in self.layout.shared:
                return None
            holder = self._mirror(f"shared:{name}", name, "", name)
            holder.record.unlisted = True
            return holder
        if streamed := next(filter(None, map(self._streamed, plan.files)), None):
            return streamed.mirror
        # A resumed job may have a run of its own from before it showed whose checkpoint it took.
        logs = self.layout.logs_of(plan)
        for other in sorted(logs, key=lambda it: -len(commonpath([it, name]))):
            if mirror := self._mirror_with(other):
                with suppress(NotFoundError):
                    if not plan.name and stem_of(other) != stem_of(name):
                        self._runs.get(mirror.run_id)  # a new log does not join a deleted run
                    return mirror
        if plan.name:
            label = f"{plan.name}/" if plan.name == plan.folder else plan.name
            return self._mirror(label, plan.name, plan.folder, name)
        recorded = self._folder.is_file(MARKERS) or self._folder.is_file(GPU)
        if recorded or "tfevents" in name or "/" in outside_checkpoint(name):
            return self._mirror("", self._folder.root.name or "Run", "", name)
        return self._mirror(stem_of(name), stem_of(name), "", name)

    def _mirror_with(self, name: str) -> MirroredRun | None:
        copies = self._copies[unrotated(name)] or self._copies[outside_checkpoint(name)]
        return copies[-1].mirror if copies else None

    def _copy_of(self, name: str) -> FollowedFile | None:
        return self.followed.get(name) or next(reversed(self._copies_of(name)), None)

    def regroup(self) -> list[str]:
        """Deletes the runs whose files a new layout groups otherwise, and returns those files."""
        freed = []
        for mirror in self._mirrors.values():
            record = mirror.record
            names = [it.source for it in record.copies if it.source in self.followed and it.source]
            if not names or record.layout == self.layout.layout_of(names[0]):
                continue
            plan = self.layout.plan_of.get(names[0])
            logs = self.layout.logs_of(plan) if plan else []
            is_same = set(names) <= set(logs) and not (record.links and plan and not plan.shared)
            is_same &= all(self._mirror_with(log) in (None, mirror) for log in logs)
            if not (is_same or record.copies[0].streamed or (record.unlisted and not plan)):
                with suppress(NotFoundError):
                    self._runs.set_growing(mirror.run_id, False)
                    self._runs.set_deleted(mirror.run_id, True)
                record.copies, record.retired = [], True
                mirror.save()
                freed += names
        if freed:
            self._index_all()
        return freed

    def complete_runs(self, quiet_s: float) -> None:
        """Gives the runs their configurations and shared GPU logs.

        A run whose log cannot be read is stored too, once that has been quiet for `quiet_s`.
        """
        for plan in self.layout.plans:
            name, files = plan.files[0], [*plan.files, *map(outside_checkpoint, plan.files)]
            is_quiet = self._folder.entries[name].mtime_s < time.time() - quiet_s
            if any(map(self._copy_of, files)) or not (is_quiet or name in self._folder.made):
                continue
            with suppress(OSError, StoreError), self._folder.open(name) as original:
                is_log = examine(original, self.layout.context(name))
                if not is_log and (mirror := self._mirror_for(name)):
                    copy = WatchedCopy(mirror.free_path(name), name, document=True)
                    mirror.replace(copy, original)
                    mirror.record.copies.append(copy)
                    mirror.save()
                    self._index(FollowedFile(mirror, copy))
        self.layout.complete_runs(self._copy_of)

    def link_recorded_logs(self) -> None:
        if self._mirrors:
            self._recorded.update(self._mirrors.values())

    def _mirror(self, label: str, name: str, folder: str, log: str) -> MirroredRun:
        mirror = self._mirror_of(self._key(label), name, folder)
        if (record := mirror.record).retired:
            return self._mirror(f"{label}+", name, folder, log)
        if not self._mirrors:
            others = (it for it in self._runs.all() if it.id != mirror.run_id and not it.deleted_at)
            taken, names = {it.project for it in others if it.origin}, self._project_names()
            self.layout.own_project = next((it for it in names if it not in taken), names[0])
        if not record.copies:
            record.layout, record.project = self.layout.layout_of(log), self.layout.project_of(log)
            tags, project = list(self.layout.answers.tags), self._where_now(record.project)
            mirror.labels = {"project": project, "tags": tags, "origin": name}
        return mirror

    def _where_now(self, project: str) -> str:
        """Returns what has become of a project, which the user may have renamed."""
        siblings = (it for it in reversed(self._mirrors.values()) if it.record.project == project)
        projects: Counter[str] = Counter({project: 0})
        for mirror in islice(siblings, SIBLINGS):
            with suppress(StoreError):
                projects[self._runs.get(mirror.run_id).project] += 1
        return projects.most_common(1)[0][0]

    def _mirror_of(self, key: str, name: str, folder: str) -> MirroredRun:
        if id_for(key) in self._damaged:
            raise NotFoundError("What was copied into this run is not known.")
        record = MirrorState(key, name, folder, purges_are_noted=True)
        return self._mirrors.get(key) or MirroredRun(self._runs, self._state_folder, record)


def _is_current(content: FileFacts, written_at: float) -> bool:
    """Says whether a log's last stamp, in UTC or in this zone, is the time that it was written."""
    offsets_s = 0, time.localtime(written_at).tm_gmtoff
    return any(abs((content.end_s or 0) - it - written_at) < FRESH_S for it in offsets_s)


def _joint(header: bytes, unended: bytes, line: bytes) -> bytes | None:
    """Return the bytes to put between a table and its next row. None if `line` is no row.

    `unended` is the table's last line, if that was cut short.
    """
    separator = max((b",", b";", b"\t"), key=header.count)
    names = _cells(header, separator)
    if len(names) < 2 or any(map(_NUMBER.match, names)):
        return None
    for joint, row in ((b"\n" if unended else b"", line), (b"", unended + line)):
        cells = _cells(row, separator)
        if len(cells) == len(names) and any(map(_NUMBER.match, cells)):
            return joint
    return None


def _cells(line: bytes, separator: bytes) -> list[str]:
    with suppress(csv.Error):
        return next(csv.reader([line.decode(errors="replace")], delimiter=separator.decode()), [])
    return []
