"""Gives each new file its stored copy: a new one, or that of the log which it continues."""

import csv
import gzip
import io
import re
import time
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from typing import BinaryIO, cast

from wattline.live.watched.arrival import stamp_style
from wattline.live.watched.folder import WatchedFolder
from wattline.live.watched.mirror import Followed, MirroredRun, WatchedCopy
from wattline.store.errors import NotFoundError
from wattline.store.folders.classify import SAMPLE_BYTES, SMALL_BYTES, FileFacts, examine
from wattline.store.folders.contents import is_document, read_at, size_of
from wattline.store.folders.names import outside_checkpoint, unrotated

REWRITE_S = 2.0  # how long a program may take to write its file again
FEW_POINTS = 20  # a log that is found with no more than these has only just begun,
FRESH_S = 60.0  # if it was written this recently
_NUMBER = re.compile(r"\s*[-+]?\.?\d[\d.,:/eET+-]*(?:\s|$)")


class NotYetError(Exception):
    """A file is to be looked at again in the next poll."""


class FollowedFiles:
    """Knows which file each stored copy follows. `by_name` has them by the file's present name."""

    def __init__(self, folder: WatchedFolder, mirrors: Iterable[MirroredRun]) -> None:
        self._folder = folder
        self.by_name: dict[str, Followed] = {}
        # All copies by inode, and by name before rotation, so that a new file needs no search.
        self._copies: dict[int | str, dict[int, Followed]] = defaultdict(dict)
        self._released_at: dict[str, float] = {}
        for mirror in mirrors:
            for copy in mirror.record.copies:
                self._index(mirror, copy)

    def _index(self, mirror: MirroredRun, copy: WatchedCopy) -> None:
        for key in copy.inode, unrotated(copy.origin):
            self._copies[key][id(copy)] = mirror, copy
        if copy.source:
            self.by_name[copy.source] = mirror, copy

    def _known(self, key: int | str) -> list[Followed]:
        return [it for it in self._copies[key].values() if not it[0].record.retired]

    def follow(self, name: str, mirror: MirroredRun, copy: WatchedCopy) -> None:
        """Have a copy, new or not, follow the file of this name."""
        if not any(it is copy for it in mirror.record.copies):
            mirror.record.copies.append(copy)
        self.by_name.pop(copy.source or "", None)
        copy.source, copy.inode = name, self._folder.entries[name].inode
        self._index(mirror, copy)
        mirror.save()

    def release(self, name: str) -> None:
        """Stop following a name that now holds other content. The stored copy is kept."""
        mirror, copy = self.by_name.pop(name)
        copy.source, self._released_at[name] = None, time.monotonic()
        if self._folder.is_file(name):
            self._folder.unexamined[name] = 0.0
        mirror.save()
        mirror.set_growing(copy, False)

    def take_rotated(self, name: str, original: BinaryIO) -> bool:
        """Return whether a copy already holds this file's start, so that it is no new log.

        `train.log.1` and `train.log.1.gz` are such files after `train.log` has been rotated. Once
        the old name no longer holds the log, the copy gets the rest of it from this file.
        """
        inode, family = self._folder.entries[name].inode, unrotated(name)
        for mirror, copy in self._known(family) + self._known(inode):
            named_after = family != name != copy.origin and family == unrotated(copy.origin)
            moved = copy.inode == inode and name != copy.origin
            try:
                if named_after and mirror.is_packed_in(copy, original):
                    self._finish_from_gzip(mirror, copy, original)
                    return True
                is_whole = (named_after or moved) and mirror.is_continued_by(copy, original)
                if is_whole and not self._folder.is_file(copy.source or ""):
                    self.follow(name, mirror, copy)
                    if not copy.document:
                        mirror.finish(copy, original)
                if is_whole or (named_after and mirror.agrees(copy, original)):
                    return True
            except NotFoundError:
                if named_after:  # an inode alone proves nothing: a new file often reuses one
                    raise
        return False

    def _finish_from_gzip(self, mirror: MirroredRun, copy: WatchedCopy, packed: BinaryIO) -> None:
        """Copy the lines that were written just before a log was rotated and compressed."""
        size = int.from_bytes(read_at(packed, size_of(packed) - 4, 4), "little")  # gzip's own note
        if size != mirror.size(copy) % 2**32 and not self._folder.is_file(copy.source or ""):
            packed.seek(0)
            with suppress(EOFError):  # it is still being compressed, and so will change again
                original = cast(BinaryIO, gzip.GzipFile(fileobj=packed, mode="rb"))
                if not copy.document and mirror.is_continued_by(copy, original):
                    mirror.finish(copy, original)

    def continue_table(self, name: str, original: BinaryIO) -> bool:
        """Join a file with no header to the table that was truncated or rotated from its name."""
        earlier = [it for it in self._known(unrotated(name)) if it[1].origin == name]
        if not earlier or earlier[-1][1].document or not earlier[-1][1].begun:
            return False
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
            return False
        mirror.set_growing(last, True)
        start = mirror.runs.append(mirror.run_id, last.path, end, joint, durable=False)
        copy = replace(last, start=start, skip=skip, source=None, stampable=None)
        last.end, last.stampable = end, None
        self.follow(name, mirror, copy)
        return True

    def take_log(self, name: str, file: BinaryIO, mirror: MirroredRun, facts: FileFacts) -> None:
        """Follow a log into its run, unless it is an outdated version of a document."""
        folder, entry = self._folder, self._folder.entries[name]
        document = name in folder.tracked.made or is_document(file, name)
        origin = outside_checkpoint(name) if document else name
        earlier = [copy for copy in mirror.record.copies if copy.origin == origin]
        if earlier and document and earlier[-1].document:
            if entry.mtime_s <= (copy := earlier[-1]).mtime_s:
                return
        elif earlier and self._is_rewritten(mirror, earlier, file):
            mirror.replace(copy := earlier[-1], file)
        else:
            copy = WatchedCopy(mirror.claim_path(origin), origin, document=document)
            copy.found_at, copy.points = entry.mtime_s, facts.points
            copy.gpus, copy.training = facts.has_power, facts.has_metrics
            copy.is_current = _is_current(facts, entry.mtime_s)
            if not document and self._is_seen_from_start(name, file, facts):
                copy.stampable = stamp_style(read_at(file, 0, 4096), facts.is_table)
            if name not in folder.shared:
                mirror.give_up_borrowed_readings(facts)
        self.follow(name, mirror, copy)

    def _is_seen_from_start(self, name: str, file: BinaryIO, facts: FileFacts) -> bool:
        """Whether this is a training log with no clock, whose lines can be timed as they come."""
        entry = self._folder.entries[name]
        is_fresh = entry.mtime_s > time.time() - FRESH_S and entry.size < SAMPLE_BYTES
        if not (is_fresh and facts.clockless and facts.has_metrics and not facts.has_power):
            return False
        if facts.points <= FEW_POINTS and entry.size > SMALL_BYTES:  # only its start was examined
            facts = examine(file, self._folder.context(name))
        return facts.points <= FEW_POINTS or entry.first_mtime_s < entry.mtime_s

    def _is_rewritten(
        self, mirror: MirroredRun, earlier: list[WatchedCopy], file: BinaryIO
    ) -> bool:
        """Whether a file repeats its `earlier` copies, or only ever holds the latest values.

        Lightning's metrics.csv is written again when it gains a column.
        """
        last = earlier[-1]
        if last.source or last.start or not mirror.file(last):
            return False
        context = self._folder.context(last.origin)
        old = examine(io.BytesIO(mirror.head(last, SAMPLE_BYTES)), context)
        new = examine(file, context)
        repeats = old.first_points and old.first_points <= new.first_points
        if repeats and size_of(file) >= mirror.size(last):
            return True
        released_at = self._released_at.get(last.origin, 0.0)
        if old.first_points & new.first_points and time.monotonic() < released_at + REWRITE_S:
            raise NotYetError
        return len(earlier) > 1 and old.points == 1


def _is_current(facts: FileFacts, written_at: float) -> bool:
    """Whether a log's last stamp, in UTC or in this zone, is the time that it was written."""
    offsets_s = 0, time.localtime(written_at).tm_gmtoff
    return any(abs((facts.end_s or 0) - it - written_at) < FRESH_S for it in offsets_s)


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
