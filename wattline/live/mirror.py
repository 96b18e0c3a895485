"""Keeps a stored run whose files are copies of watched files. Copying resumes at a copy's size."""

import shutil
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

from wattline.live.recognition import read_at, size_of, unpacked_head
from wattline.store.documents import TEMPORARY_PREFIX, sync, write_document
from wattline.store.errors import NotFoundError
from wattline.store.incoming import check_count, check_size, checked_path, free_name
from wattline.store.run import MAX_NAME_CHARS, RunFile, new_id
from wattline.store.runs import RunStore, id_for

PIECE_BYTES = 8 * 2**20
COMPARED_BYTES = 4096


@dataclass
class WatchedCopy:
    """The stored copy of a watched file. A file that is rotated or truncated gets a new copy."""

    path: str  # in the run
    origin: str = ""  # the name under which it was found
    source: str | None = None  # its name now; None once other content has taken that name
    inode: int = 0
    mtime_s: float = 0.0  # kept for documents only
    document: bool = False  # replaced as a whole, and never appended to
    gpus: bool = False
    training: bool = False
    begun: bool = False  # it was stored once, so if the run lacks it, the user deleted it


@dataclass
class MirrorState:
    """What is saved about a watched run, so that copying can resume after a restart."""

    key: str
    name: str
    folder: str  # within the watched one; empty for files at its top
    copies: list[WatchedCopy] = field(default_factory=list)
    beside: WatchedCopy | None = None  # the host's readings


class MirroredRun:
    """Copies watched files into one run. Raises NotFoundError for what the user has deleted."""

    def __init__(self, runs: RunStore, state_folder: Path, record: MirrorState) -> None:
        self.runs = runs
        self.record = record
        self.run_id = id_for(record.key)
        self._path = state_folder / f"{self.run_id}.json"

    def save(self) -> None:
        write_document(self._path, self.record)

    def free_path(self, name: str) -> str:
        """Returns an unused path in the run. The first call creates the run."""
        record = self.record
        if not any(copy.begun for copy in record.copies):
            self.runs.create(record.name[:MAX_NAME_CHARS], {}, key=record.key)
        taken = [file.path for file in self.runs.get(self.run_id).files]
        taken += [copy.path for copy in [*record.copies, record.beside] if copy]
        return free_name(checked_path(name), taken)

    def file(self, copy: WatchedCopy) -> RunFile | None:
        """Returns the run's entry for a copy, or None if nothing has been copied yet."""
        files = self.runs.get(self.run_id).files
        file = next((file for file in files if file.path == copy.path), None)
        if file.removed_at if file else copy.begun:
            raise NotFoundError(f"{copy.path} was deleted.")
        return file

    def stored(self, copy: WatchedCopy) -> Path:
        return self.runs.path(self.run_id, RunFile(copy.path))

    def size(self, copy: WatchedCopy) -> int:
        return self.stored(copy).stat().st_size if self.file(copy) else 0

    def agrees(self, copy: WatchedCopy, original: BinaryIO) -> bool:
        """Says whether copy and original match at their start, and where the shorter ends."""
        size = min(self.size(copy), size_of(original))
        if not size:
            return True
        length = min(size, COMPARED_BYTES)
        with self.stored(copy).open("rb") as stored:
            return all(
                read_at(stored, at, length) == read_at(original, at, length)
                for at in (0, size - length)
            )

    def is_packed_in(self, copy: WatchedCopy, original: BinaryIO) -> bool:
        """Says whether the original is a gzip of the copy."""
        if not self.file(copy):
            return False
        with self.stored(copy).open("rb") as stored:
            head = stored.read(COMPARED_BYTES)
        return bool(head) and unpacked_head(original, len(head)) == head

    def is_continued_by(self, copy: WatchedCopy, original: BinaryIO) -> bool:
        return size_of(original) >= self.size(copy) and self.agrees(copy, original)

    def append(self, copy: WatchedCopy, original: BinaryIO) -> int:
        """Copies the next piece, and returns its length."""
        file, size = self.file(copy), self.size(copy)
        if piece := read_at(original, size, PIECE_BYTES):
            check_size(copy.path, size_of(original), self.runs.limits)
            if file and not file.growing:
                self.set_growing(copy, True)
            self.runs.append(self.run_id, copy.path, size, piece, durable=False)
            self.mark_begun(copy)
        return len(piece)

    def replace(self, copy: WatchedCopy, original: BinaryIO) -> None:
        """Stores all of the original in the copy's place, keeping the user's choices for it."""
        self.file(copy)
        check_size(copy.path, size_of(original), self.runs.limits)
        target = self.stored(copy)
        with self.runs.edit(self.run_id) as run:
            if all(file.path != copy.path for file in run.files):
                check_count(len(run.present) + 1, self.runs.limits)
                run.files.append(RunFile(copy.path))
            run.file(copy.path).id = new_id()  # so that nothing parsed earlier is used
            run.file(copy.path).growing = not copy.document
            target.parent.mkdir(parents=True, exist_ok=True)
            temporary = target.with_name(TEMPORARY_PREFIX + new_id())
            try:
                original.seek(0)
                with temporary.open("wb") as file:
                    shutil.copyfileobj(original, file)
                sync(temporary)
                temporary.replace(target)
            finally:
                temporary.unlink(missing_ok=True)
        copy.begun = True

    def mark_begun(self, copy: WatchedCopy) -> None:
        if not copy.begun:
            copy.begun = True
            self.save()

    def set_growing(self, copy: WatchedCopy, growing: bool) -> None:
        with suppress(NotFoundError):
            if (file := self.file(copy)) and file.growing != growing:
                sync(self.stored(copy))
                self.runs.set_growing(self.run_id, growing, [copy.path])
