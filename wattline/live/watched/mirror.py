"""Keeps a stored run whose files are copies of watched files. Copying resumes at a copy's size."""

import io
import json
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO

from wattline.data_loaders.choices import Choices
from wattline.live.watched.arrival import StampStyle, add_stamps, remove_stamps
from wattline.live.watched.folder import WatchedFolder
from wattline.store.documents import new_id, sync, write_document
from wattline.store.errors import DamagedError, NotFoundError
from wattline.store.file_names import check_count, check_size, checked_path, free_name
from wattline.store.folders.classify import READINGS, FileFacts, examine
from wattline.store.folders.contents import is_compressed, read_at, size_of, unpacked_head
from wattline.store.folders.rule import FoundRun
from wattline.store.runs.run_store import place
from wattline.store.runs.stored_run import DEFAULT_PROJECT, MAX_NAME_CHARS, RunFile, StoredRun

PIECE_BYTES = 8 * 2**20
COMPARED_BYTES = 4096
STAMPED = "It has no clock, so its times are when its lines arrived. Buffered lines come late."


@dataclass
class WatchedCopy:
    """The stored copy of a watched file. A file that is rotated or truncated gets a new copy."""

    path: str  # in the run
    origin: str = ""  # the name under which it was found
    source: str | None = None  # its name now; None once other content has taken that name
    inode: int = 0
    found_at: float = 0.0  # the file's mtime when it was taken as a log
    mtime_s: float = 0.0  # the file's, when it was last copied
    document: bool = False  # replaced as a whole, and never appended to
    gpus: bool = False
    training: bool = False
    start: int = 0  # where it begins in the stored file, if it continues an earlier copy
    end: int | None = None  # where it ends there, once a later copy continues it
    skip: int = 0  # the zeros that a writer leaves in front after its file was truncated
    stampable: StampStyle | None = None  # it has no clock, and was seen from its first lines
    stamps: StampStyle | None = None  # how the times of arrival were added
    streamed: bool = False  # its recorder sends the same bytes to the same stored file
    points: int = 0  # in its longest series, when it was found
    is_current: bool = False  # its own clock said that it was being written when it was found
    begun: bool = False  # it was stored once, so if the run lacks it, the user deleted it


@dataclass
class MirrorState:
    """What is saved about a watched run, so that copying can resume after a restart."""

    name: str
    folder: str  # within the watched one; empty for files at its top
    copies: list[WatchedCopy] = field(default_factory=list)
    beside: WatchedCopy | None = None  # the host's readings
    jobs: dict[str, str] = field(default_factory=dict)  # that write it, with their GPU files
    # The files that it holds but does not follow, by name in the folder: its configurations, a log
    # that cannot be read, and those that were dropped before the folder was watched.
    configs: dict[str, WatchedCopy] = field(default_factory=dict)
    # For each GPU log that it shares with other runs, its path here and the linked file's id.
    links: dict[str, tuple[str, str]] = field(default_factory=dict)
    # Its files that a recording shows: that run's id, the path here, and the path there.
    lent: list[tuple[str, str, str]] = field(default_factory=list)
    name_settings: dict[str, Any] = field(default_factory=dict)
    layout: list[str] = field(default_factory=list)  # that its files were last placed by
    project: str = ""  # as its folder last stated it; the user may have moved the run since
    retired: bool = False  # a new layout gave its files to other runs
    unlisted: bool = False  # it only holds a GPU log for other runs
    purges_are_noted: bool = False  # else, as before version 0.3, what is absent was deleted


class MirroredRun:
    """Copies watched files into one stored run, and compares a copy with its original.

    What has been copied is always worked out from the stored file's size, so a crash at any moment
    loses and doubles nothing. Methods raise NotFoundError for what the user has deleted.
    """

    def __init__(self, folder: WatchedFolder, run_id: str, record: MirrorState) -> None:
        self._folder, self.runs, self.run_id, self.record = folder, folder.runs, run_id, record
        self._unstamped: dict[tuple[str, int], tuple[int, int]] = {}  # stored end, and size
        self._facts: dict[str, FileFacts] = {}  # of the files that are no copies, by id

    def save(self) -> None:
        write_document(self._folder.state_folder / f"{self.run_id}.json", self.record)

    def followed(self) -> dict[str, WatchedCopy]:
        """Returns the copies that follow a file, by its name."""
        return {copy.source: copy for copy in self.record.copies if copy.source}

    def recover(self) -> bool:
        """Forgets the copies that are absent though nobody deleted them, so they are made again.

        A backup of a running server takes `runs/` first, so the saved state can name runs and
        files that the backup lacks. Returns False if the whole run is absent in that way.
        """
        record, runs = self.record, self.runs
        if not record.purges_are_noted:
            return True
        try:
            listed = {file.path for file in runs.get(self.run_id, deleted_too=True).files}
        except NotFoundError:
            return runs.was_purged(self.run_id)
        except DamagedError:
            return True

        def is_known(path: str) -> bool:
            return path in listed or runs.was_purged(self.run_id, path)

        record.copies = [copy for copy in record.copies if is_known(copy.path)]
        record.configs = {name: it for name, it in record.configs.items() if is_known(it.path)}
        record.links = {key: link for key, link in record.links.items() if is_known(link[0])}
        for copy in [*record.copies, *record.configs.values()]:
            if copy.path in listed and not (stored := self.stored(copy)).exists():
                stored.parent.mkdir(parents=True, exist_ok=True)
                stored.touch()
                copy.mtime_s, copy.stamps = 0.0, None
        return True

    def claim_path(self, name: str) -> str:
        """Returns the path in the run for a file of the folder, which it may hold already."""
        held = self.record.configs.pop(name, None)
        return held.path if held else self.free_path(name)

    def free_path(self, name: str) -> str:
        record = self.record
        taken = [file.path for file in self.runs.get(self.run_id).files]
        taken += [copy.path for copy in [*record.copies, record.beside] if copy]
        return free_name(checked_path(name.removeprefix(f"{record.folder}/")), taken)

    def file(self, copy: WatchedCopy) -> RunFile | None:
        """Returns the run's entry for a copy, or None if nothing has been copied yet."""
        files = self.runs.get(self.run_id).files
        file = next((file for file in files if file.path == copy.path), None)
        if file.removed_at if file else copy.begun:
            raise NotFoundError(f"{copy.path} was deleted.")
        return file

    def stored(self, copy: WatchedCopy) -> Path:
        return self.runs.path(self.run_id, RunFile(copy.path))

    def stored_end(self, copy: WatchedCopy) -> int:
        """Returns where a copy ends in its stored file, or 0 if nothing has been copied yet."""
        return (copy.end or self.stored(copy).stat().st_size) if self.file(copy) else 0

    def size(self, copy: WatchedCopy) -> int:
        """Returns how many of the original's bytes have been copied."""
        end = self.stored_end(copy)
        if not copy.stamps:
            return copy.skip + end - copy.start
        counted_to, size = self._unstamped.get((copy.path, copy.start), (copy.start, copy.skip))
        with self.stored(copy).open("rb") as stored:
            stored.seek(counted_to)
            while counted_to < end and (lines := stored.read(min(PIECE_BYTES, end - counted_to))):
                lines += stored.readline(end - counted_to - len(lines))
                counted_to += len(lines)
                size += len(remove_stamps(lines, copy.stamps))
        self._unstamped[copy.path, copy.start] = counted_to, size
        return size

    def head(self, copy: WatchedCopy, length: int = COMPARED_BYTES) -> bytes:
        """Returns the first bytes that were copied, as the original had them."""
        with self.stored(copy).open("rb") as stored:
            head = read_at(stored, copy.start, min(length, self.stored_end(copy) - copy.start))
        if copy.stamps and len(head) == length:
            head = head[: _whole_lines(head)]
        return remove_stamps(head, copy.stamps) if copy.stamps else head

    def tail(self, copy: WatchedCopy, end: int) -> bytes:
        """Returns the last bytes before a place in the stored file, as the original had them."""
        start = max(end - COMPARED_BYTES, copy.start)
        with self.stored(copy).open("rb") as stored:
            tail = read_at(stored, start, end - start)
        if copy.stamps and start > copy.start:
            tail = b"".join(tail.splitlines(keepends=True)[1:])
        return remove_stamps(tail, copy.stamps) if copy.stamps else tail

    def agrees(self, copy: WatchedCopy, original: BinaryIO) -> bool:
        """Says whether copy and original match at their start, and where the shorter ends."""
        copied = self.size(copy)
        if (size := min(copied, size_of(original))) <= copy.skip:
            return True
        head = self.head(copy)[: size - copy.skip]
        # Among stamps, only the copy's own end can be found without reading it all.
        unknown = copy.stamps and size < copied
        tail = b"" if unknown else self.tail(copy, self.stored_end(copy) - (copied - size))
        same_head = read_at(original, copy.skip, len(head)) == head
        return same_head and read_at(original, size - len(tail), len(tail)) == tail

    def is_packed_in(self, copy: WatchedCopy, original: BinaryIO) -> bool:
        """Says whether the original is a gzip of the copy."""
        if not self.file(copy):
            return False
        head = self.head(copy)
        return bool(head) and unpacked_head(original, len(head)) == head

    def is_continued_by(self, copy: WatchedCopy, original: BinaryIO) -> bool:
        """Says whether the original is the copied file, with or without more at its end."""
        # On a shared disk, a recorder's stream can be ahead of its file.
        long_enough = copy.streamed or size_of(original) >= self.size(copy)
        return long_enough and self.agrees(copy, original)

    def append(self, copy: WatchedCopy, original: BinaryIO, arrived_s: float | None = None) -> int:
        """Copies the next piece, and returns the length that was read.

        With `arrived_s`, a line that is to be stamped waits for its end.
        """
        file, end = self.file(copy), self.stored_end(copy)
        piece = b"" if copy.end else read_at(original, self.size(copy), PIECE_BYTES)
        length = len(piece)
        if copy.stamps and piece:
            whole = _whole_lines(piece) or (length if length == PIECE_BYTES else 0)
            piece = piece[:whole] if arrived_s else piece
            # The rest of a line that was begun earlier has its stamp already.
            begun = end > copy.start and self.tail(copy, end)[-1:] not in (b"\r", b"\n", b"")
            rest = b"".join(piece.splitlines(keepends=True)[: int(begun)])
            time_s = arrived_s or time.time()
            piece = rest + add_stamps(piece[len(rest) :], copy.stamps, time_s, has_header=False)
        if piece:
            check_size(copy.path, size_of(original), self.runs.limits)
            if file and not file.growing:
                self.set_growing(copy, True)
            self.runs.append(self.run_id, copy.path, end, piece, durable=False)
            self.mark_begun(copy)
        return length

    def begin_stamping(self, copy: WatchedCopy, first_lines_s: float) -> None:
        """Stamps the lines that are stored, and from now on those that arrive."""
        if style := copy.stampable:
            lines = self.stored(copy).read_bytes()
            copy.stampable, copy.stamps = None, style
            self.save()  # first, since removing stamps that are not there changes nothing
            stamped = add_stamps(lines, style, first_lines_s, has_header=True)
            self._store(copy, io.BytesIO(stamped), STAMPED)

    def finish(self, copy: WatchedCopy, original: BinaryIO) -> None:
        """Copies all the rest of a log that will grow no more."""
        while self.append(copy, original):
            pass
        self.set_growing(copy, False)

    def replace(self, copy: WatchedCopy, original: BinaryIO) -> None:
        """Stores all of the original in the copy's place, keeping the user's choices for it."""
        copy.stampable = copy.stamps = None
        self._store(copy, original)

    def refresh(self, copy: WatchedCopy, original: BinaryIO, name: str) -> bool:
        """Replaces a document that has changed, and returns whether it did."""
        if (mtime_s := self._folder.mtime_s(name)) == copy.mtime_s:
            return False
        has_shrunk = copy.source and copy.begun and size_of(original) < self.size(copy)
        if has_shrunk and name not in self._folder.tracked.made and not _is_complete(original):
            return False  # the last state stays
        self.replace(copy, original)
        copy.mtime_s = mtime_s
        self.save()
        return True

    def keep_whole(self, name: str) -> None:
        """Holds the latest version of a file that is no log, such as a configuration."""
        if name not in (configs := self.record.configs):
            configs[name] = WatchedCopy(self.free_path(name), name, document=True)
        if configs[name].mtime_s != self._folder.mtime_s(name):
            with self._folder.open(name) as original:
                self.refresh(configs[name], original, name)

    def _store(self, copy: WatchedCopy, original: BinaryIO, caveat: str | None = None) -> None:
        self._unstamped.clear()
        self.file(copy)
        check_size(copy.path, size_of(original), self.runs.limits)
        with self.runs.edit(self.run_id) as run:
            if all(file.path != copy.path for file in run.files):
                check_count(len(run.present) + 1, self.runs.limits)
                run.files.append(RunFile(copy.path))
            run.file(copy.path).id = new_id()  # so that nothing parsed earlier is used
            run.file(copy.path).caveat = caveat
            run.file(copy.path).growing = not copy.document
            place(original, self.stored(copy))
        copy.begun = True

    def give(self, path: str, choices: Choices) -> None:
        """Has a file read with the folder's options."""
        file = choices != Choices() and self.file(WatchedCopy(path))
        if file and file.given != choices:
            with self.runs.edit(self.run_id) as run:
                run.file(path).give(choices)

    def describe(self, plan: FoundRun, project: str) -> None:
        """Keeps the name, settings and project up to date, but for what the user has changed.

        `resnet/adam.log` is the run `resnet` until `resnet/sgd.log` comes, and then `resnet/adam`.
        """
        record, layout = self.record, list(plan.layout)
        related = plan.name.startswith(f"{record.name}/") or record.name.startswith(f"{plan.name}/")
        name = plan.name if plan.name and (related or record.layout != layout) else record.name
        now = name, plan.settings, layout, project
        if now != (record.name, record.name_settings, record.layout, record.project):
            with self.runs.edit(self.run_id) as run:
                run.name_settings, run.layout = plan.settings, layout
                run.name = name[:MAX_NAME_CHARS] if run.name == record.name else run.name
                # A run with no project yet is a stream's, or is from before there were projects.
                unset = DEFAULT_PROJECT, self._folder.root.name
                if run.project in {record.project or it for it in unset}:
                    run.project = project
            record.name, record.name_settings, record.layout, record.project = now
            self.save()

    def retire(self) -> list[str]:
        """Deletes the run, and returns the logs that it followed."""
        with suppress(NotFoundError):
            self.runs.set_growing(self.run_id, False)
            self.runs.set_deleted(self.run_id, True)
        names = list(self.followed())
        self.record.copies, self.record.configs, self.record.retired = [], {}, True
        self.save()
        return names

    def lend(self, held: RunFile, run: StoredRun, path: str) -> bool:
        """Makes `path` in a run the same file as `held`. Returns False if the disk cannot link."""
        if all(it.path != path for it in run.files) and not self.runs.was_purged(run.id, path):
            run.files.append(RunFile(path))
        link = run.file(path)
        source, target = self.runs.path(self.run_id, held), self.runs.path(run.id, link)
        if link.id != held.id:
            place(source, target, link=True)
        link.id = held.id
        link.give(held.choices)
        return target.samefile(source)

    def share(self, holder: "MirroredRun", copy: WatchedCopy) -> None:
        """Links to the one copy of a GPU log, so that it takes no more space and grows for all."""
        record, key = self.record, f"{holder.run_id}/{copy.path}"
        if not (held := holder.file(copy)) or record.beside or record.jobs:
            return
        path, linked_id = record.links.get(key, (copy.path if holder is self else "", ""))
        if linked_id != held.id:
            with self.runs.edit(self.run_id) as run:
                linked = holder.lend(held, run, path := path or self.claim_path(copy.origin))
                run.file(path).shared_as = held.id if linked else f"{held.id} in {run.id}"
                run.file(path).grows_elsewhere = linked and not copy.document
            record.links[key] = path, held.id
            self.save()
        self.give(path, held.choices)

    def _host_paths(self) -> set[str]:
        beside = self.record.beside
        return {*self.record.jobs.values(), *([beside.path] if beside else [])}

    def _facts_of(self, file: RunFile) -> FileFacts:
        if file.id not in self._facts:
            with self.runs.path(self.run_id, file).open("rb") as stored:
                context = self.runs.context(file.path, file.choices)
                self._facts[file.id] = examine(stored, context)
        return self._facts[file.id]

    def has_own_gpus(self) -> bool:
        """Says whether the run has a GPU log that did not come from this host's history."""
        known = {copy.path: copy.gpus for copy in self.record.copies}
        known |= dict.fromkeys(self._host_paths(), False)
        files = self.runs.get(self.run_id).present
        return any(known[f.path] if f.path in known else self._facts_of(f).has_power for f in files)

    def give_up_borrowed_readings(self, own: FileFacts) -> None:
        """Stops reading the host's and the shared logs that measure the same as an `own` new one.

        The user can restore the host's. A shared one is kept, since other runs may link to it.
        """
        is_reading = own.has_power or own.role in READINGS
        for file in self.runs.get(self.run_id).present if is_reading else ():
            shared = self._facts_of(file) if file.shared_as else None
            if own.has_power and file.path in self._host_paths():
                with self.runs.edit(self.run_id) as run:
                    run.file(file.path).growing, run.file(file.path).removed_at = False, time.time()
            elif shared and (own.has_power if shared.has_power else own.role == shared.role):
                with self.runs.edit(self.run_id) as run:
                    run.file(file.path).attached = True

    def mark_begun(self, copy: WatchedCopy) -> None:
        if not copy.begun:
            copy.begun = True
            self.save()

    def set_resting(self, resting: bool) -> None:
        """A resting run counts as finished, but its page looks out for more."""
        if self.runs.get(self.run_id).resting != resting:
            with self.runs.edit(self.run_id) as run:
                run.resting = resting

    def set_growing(self, copy: WatchedCopy, growing: bool) -> None:
        with suppress(NotFoundError):
            if (file := self.file(copy)) and file.growing != growing:
                sync(self.stored(copy))
                self.runs.set_growing(self.run_id, growing, [copy.path])


Followed = tuple[MirroredRun, WatchedCopy]


def _is_complete(document: BinaryIO) -> bool:
    """Says whether a JSON document is fully written. Compressed files are not checked."""
    with suppress(ValueError, RecursionError):
        return is_compressed(document) or json.loads(read_at(document, 0, -1)) is not None
    return False


def _whole_lines(data: bytes) -> int:
    """Returns the length up to the last line end."""
    return max(data.rfind(b"\n"), data.rfind(b"\r")) + 1
