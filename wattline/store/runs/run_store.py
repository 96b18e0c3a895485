"""Runs on disk: a folder each, with `run.json` and the source files byte for byte.

A change takes effect when `run.json` is replaced or the folder is renamed into place, so an
interrupted one leaves only files that nothing refers to. Those stay, like any that a user has put
there. Several processes may share the folder.
"""

import hashlib
import os
import re
import shutil
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any, BinaryIO

from filelock import FileLock

from wattline.data_loaders.archives import is_archive
from wattline.data_loaders.choices import Choices
from wattline.data_loaders.limits import Limits
from wattline.data_loaders.parser import ReadContext
from wattline.recorder.folder import is_job_file
from wattline.recorder.job_file import MAX_HEADER_BYTES
from wattline.recorder.masking import mask_path
from wattline.store import documents
from wattline.store.documents import FileMark, new_id, read_document, scratch_folder, write_document
from wattline.store.errors import DamagedError, NewerVersionError, NotFoundError, StoreError
from wattline.store.file_names import check_count, check_size, checked_path, free_name
from wattline.store.folders.archives import expand
from wattline.store.folders.classify import worth_opening
from wattline.store.options.folder import choices_by_file
from wattline.store.options.formats import FormatStore
from wattline.store.runs.stored_run import MAX_NAME_CHARS, RunFile, StoredRun

DELETED_MARK = "deleted"
ID_PATTERN = re.compile(r"[0-9a-f]{12}")


def id_for(key: str) -> str:
    """The id of the run that is created with this key."""
    return hashlib.sha256(key.encode(errors="replace")).hexdigest()[:12]


def _logs_first(files: Mapping[str, Path]) -> list[str]:
    """Return the names with the largest log first, and pictures, weights and the like last."""
    logs = {*worth_opening(files, len(files)), *(name for name in files if is_archive(files[name]))}
    return sorted(files, key=lambda name: (name not in logs, -files[name].stat().st_size))


def name_for(paths: list[str]) -> str:
    """A name for a run of these files: their common folder, or else the first file's."""
    first = PurePosixPath(paths[0]) if paths else PurePosixPath("Run")
    common = len(first.parts) > 1 and all(p.startswith(f"{first.parts[0]}/") for p in paths)
    stem = PurePosixPath(re.sub(r"\.(?:gz|bz2|xz)$", "", first.name)).stem
    return (first.parts[0] if common else stem).strip()[:MAX_NAME_CHARS] or "Run"


class RunStore:
    """Makes, changes and removes the runs in a folder. It parses nothing: `Library` does that.

    `get` reads a `StoredRun`, and `with store.edit(run_id) as run:` changes one safely.
    """

    def __init__(self, folder: Path, limits: Limits) -> None:
        self.folder = folder
        self.limits = limits
        self.formats = FormatStore(folder.parent / "state" / "formats.json")
        # It has an empty file for each run or file that was removed for good.
        self._purged = folder.parent / "state" / "purged"
        folder.mkdir(parents=True, exist_ok=True)

    def context(self, name: str, choices: Choices) -> ReadContext:
        """Return how a file is read here: with this store's limits and remembered formats."""
        return ReadContext(name, choices, self.limits, formats=self.formats.in_use())

    def ids(self) -> list[str]:
        return list(filter(ID_PATTERN.fullmatch, os.listdir(self.folder)))  # noqa: PTH208 (slow)

    def all(self) -> Iterator[StoredRun]:
        """Every run that can be read, deleted ones too."""
        for run_id in self.ids():
            with suppress(StoreError):
                yield self.get(run_id, deleted_too=True)

    def stamp(self, run_id: str) -> tuple[int, int, int]:
        """A cheap value that changes whenever `run.json` does."""
        with self._reading(run_id) as path:
            status = path.stat()
        return status.st_ino, status.st_mtime_ns, status.st_size

    def get(self, run_id: str, deleted_too: bool = False) -> StoredRun:
        with self._reading(run_id) as path:
            run = read_document(path, StoredRun)
        if run.deleted_at and not deleted_too:
            raise NotFoundError("This run was deleted.")
        run.id = run_id  # a folder restored or copied under another name is that run
        return run

    @contextmanager
    def _reading(self, run_id: str) -> Iterator[Path]:
        folder = self._folder(run_id)
        try:
            yield folder / "run.json"
        except OSError as error:
            if not folder.is_dir():
                raise NotFoundError("There is no such run.") from error
            raise DamagedError(f"run.json cannot be read: {error.strerror}.") from error

    def path(self, run_id: str, file: RunFile) -> Path:
        return self._folder(run_id) / "files" / checked_path(file.path)

    def _folder(self, run_id: str) -> Path:
        if not ID_PATTERN.fullmatch(run_id):
            raise NotFoundError("There is no such run.")
        return self.folder / run_id

    @property
    def batch_lock(self) -> FileLock:
        """Hold it from looking at many runs until changing them, so that nothing is done twice.

        A singleton can be taken again by its holder. It is not kept, since it survives no fork.
        """
        return FileLock(self.folder.parent / "state" / ".batch", is_singleton=True)

    def _lock(self, run_id: str) -> FileLock:
        self.stamp(run_id)  # so that no lock file makes a folder for a run that is not there
        return FileLock(self._folder(run_id) / ".lock")

    @contextmanager
    def edit(self, run_id: str, deleted_too: bool = False) -> Iterator[StoredRun]:
        """Change the run as it is now, so that two people's changes both hold.

        A file that is taken off its list is deleted by the next `tidy`, as it may still be read.
        """
        with self._lock(run_id):
            run = self.get(run_id, deleted_too)
            self._take_back_parts(run)
            place_before = run.listed_in, run.deleted_at
            paths_before = {file.path for file in run.files}
            yield run
            run.dropped = sorted(paths_before.union(run.dropped) - {it.path for it in run.files})
            self.save(run)
            if place_before != (run.listed_in, run.deleted_at):
                os.utime(self.folder)  # which tells every process's Catalog

    def save(self, run: StoredRun) -> None:
        """Store the changes so far. Call it only within `edit`."""
        run.check_labels()
        write_document(self._folder(run.id) / "run.json", run)

    def _take_back_parts(self, run: StoredRun) -> None:
        """Delete the runs that a split made, if it was undone or a crash cut it short."""
        if run.split_into and not run.deleted_at:
            for part in run.split_into:
                with suppress(NotFoundError):
                    self.set_deleted(part, True)
            run.split_into = []
            self.save(run)

    def create(
        self,
        name: str | None,
        files: Mapping[str, Path],
        key: str | None = None,
        link: bool = False,
        prepare: Callable[[StoredRun], None] = lambda _run: None,
        **fields: Any,
    ) -> StoredRun:
        """A new run with copies of these files; or the run that already has this `key`.

        With `link`, the files are the caller's own and never change, so they need no copying.
        `fields` are those of `StoredRun`, such as `project`, and empty ones keep their defaults.
        `prepare` can fill in more of the run before it is first saved.
        """
        run_id = id_for(key) if key else new_id()
        if self._folder(run_id).exists():
            return self.get(run_id, deleted_too=True)
        given = {field: value for field, value in fields.items() if value}
        run = StoredRun(run_id, mask_path(name or name_for(_logs_first(files))), **given)
        with scratch_folder(self.folder) as scratch:
            staged = scratch / "run"
            (staged / "files").mkdir(parents=True)
            expanded = expand(files, scratch, self.limits)
            choices = choices_by_file(expanded, {})
            for path, source in expanded.items():
                file = RunFile(free_name(path, (other.path for other in run.files)))
                file.give(choices[path])
                place(source, staged / "files" / file.path, link or source.parent == scratch)
                run.files.append(file)
            prepare(run)
            for path in sorted(filter(is_job_file, expanded), key=len)[:1]:
                with expanded[path].open("rb") as job_file:
                    run.take_labels(job_file.readline(MAX_HEADER_BYTES))
            run.check_labels()
            write_document(staged / "run.json", run)
            try:
                staged.rename(self._folder(run_id))
            except OSError:
                if not self._folder(run_id).exists():
                    raise
        documents.sync(self.folder)
        return self.get(run_id, deleted_too=True)

    def add_files(
        self, run_id: str, files: Mapping[str, Path], key: str | None = None, link: bool = False
    ) -> None:
        """Add files, numbering any whose name is taken. The same `key` adds them only once."""
        with scratch_folder(self.folder) as scratch:
            expanded = expand(files, scratch, self.limits)
            with self.edit(run_id) as run:
                ids = {path: id_for(f"{key}/{path}") if key else new_id() for path in expanded}
                if any(file.id in ids.values() for file in run.files):
                    return
                check_count(len(run.present) + len(expanded), self.limits)
                for path, source in expanded.items():
                    file = RunFile(free_name(path, (other.path for other in run.files)), ids[path])
                    place(source, self._add(run, file), link or source.parent == scratch)

    def attach(self, run_id: str, files: Mapping[str, Path]) -> None:
        """Keep files with a run that are not to be read. They are linked, and added only once."""
        with self.edit(run_id, deleted_too=True) as run:
            known = {file.path for file in run.files}
            logs = [file.path for file in run.files if not file.attached]
            for path, source in files.items():
                if (file := RunFile(free_name(path, logs), attached=True)).path not in known:
                    place(source, self._add(run, file), link=True)

    def append(self, run_id: str, path: str, offset: int, data: bytes, durable: bool = True) -> int:
        """Add to a growing file, which its first piece creates. Returns the new size.

        A deleted stream goes on growing, so that Undo brings back all that its recorder sent.
        """
        path = checked_path(path)
        check_size(path, offset + len(data), self.limits)
        if (run := self.get(run_id, deleted_too=True)).deleted_at and not run.streamed:
            raise NotFoundError("This run was deleted.")
        if all(file.path != path for file in run.files):
            self._start_file(run_id, path)
            if is_job_file(path):
                with self.edit(run_id, deleted_too=True) as run:
                    run.take_labels(data.partition(b"\n")[0])
        with self._lock(run_id):
            file = self.get(run_id, deleted_too=True).file(path)
            target = self.path(run_id, file)
            if not file.growing and target.stat().st_size == offset:
                raise StoreError(f"{path} is finished, and takes no more data.")
            return documents.append_at(target, offset, data, durable)

    def _start_file(self, run_id: str, path: str) -> None:
        with self.edit(run_id, deleted_too=True) as run:
            taken = [file.path for file in run.files]
            if path in taken:
                return
            if free_name(path, taken) != path:
                raise StoreError(f"The name {path} clashes with another file of the run.")
            check_count(len(run.present) + 1, self.limits)
            self._add(run, RunFile(path, growing=True)).touch()

    def _add(self, run: StoredRun, file: RunFile) -> Path:
        """List a file, and return its path. What lies there may be the user's, so is renamed."""
        run.files.append(file)
        (target := self.path(run.id, file)).parent.mkdir(parents=True, exist_ok=True)
        if file.path in run.dropped:
            target.unlink(missing_ok=True)
        elif target.exists():
            target.rename(target.with_name(f"{new_id()}-{target.name[-50:]}"))
        return target

    def sizes(self, run: StoredRun) -> dict[str, int]:
        """The size of each file by path, removed ones included. A missing file is left out."""
        sizes = {}
        for file in run.files:
            with suppress(OSError):
                sizes[file.path] = self.path(run.id, file).stat().st_size
        return sizes

    def marks(self, run: StoredRun) -> dict[str, FileMark]:
        """A cheap value that changes when one of the run's files changes, is added or goes."""
        marks = {}
        for file in run.present:
            with suppress(OSError, ValueError):
                status = os.stat(f"{self.folder}/{run.id}/files/{file.path}")  # noqa: PTH116
                # A host's log goes on after this run has ended. A copy of it does not.
                goes_on = file.grows_elsewhere and status.st_nlink > 1 and not run.growing
                marks[file.path] = (0, 0, 0) if goes_on else documents.file_mark(status)
        return marks

    def set_growing(self, run_id: str, growing: bool, paths: list[str] | None = None) -> None:
        """Finish some or all of a run's files, or let them grow again."""
        with self.edit(run_id, deleted_too=True) as run:
            for file in run.files:
                if paths is None or file.path in paths:
                    file.growing = growing

    def set_deleted(self, run_id: str, deleted: bool) -> None:
        try:
            with self.edit(run_id, deleted_too=True) as run:
                run.deleted_at = time.time() if deleted else None
                if run.split_into:  # bringing back a run that was split undoes the split
                    self.save(run)
                    self._take_back_parts(run)
            for part in run.merged_from:
                with suppress(NotFoundError):
                    self.set_deleted(part, deleted)
        except NewerVersionError:
            raise
        except DamagedError:  # its run.json is left as it is, and a file beside it says so
            if deleted:
                (self._folder(run_id) / DELETED_MARK).touch()
                return
        (self._folder(run_id) / DELETED_MARK).unlink(missing_ok=True)

    def damaged_run_deleted_at(self, run_id: str) -> float | None:
        """When a run whose `run.json` cannot be read was deleted, if it was."""
        with suppress(OSError):
            return (self._folder(run_id) / DELETED_MARK).stat().st_mtime
        return None

    def purge(self, run_id: str) -> None:
        """Remove a run for good."""
        self._note_purge(run_id)
        with scratch_folder(self.folder) as scratch:
            self._folder(run_id).rename(scratch / "run")

    def was_purged(self, run_id: str, path: str = "") -> bool:
        """Whether a run, or a file of it, was removed on purpose. A backup may merely lack it."""
        return (self._purged / id_for(f"{run_id}/{path}")).exists()

    def _note_purge(self, run_id: str, path: str = "") -> None:
        self._purged.mkdir(parents=True, exist_ok=True)
        (self._purged / id_for(f"{run_id}/{path}")).touch()

    def tidy(self) -> None:
        """Remove what interrupted operations left behind, and what was deleted a week ago."""
        documents.remove_leftovers(self.folder)
        expiry = time.time() - documents.UNDO_S
        for run_id in self.ids():
            documents.remove_leftovers(self._folder(run_id), within="**/")
            with suppress(StoreError, OSError):
                try:
                    deleted_at = self._tidied(run_id, expiry).deleted_at
                except DamagedError:
                    deleted_at = self.damaged_run_deleted_at(run_id)
                if deleted_at and deleted_at < expiry:
                    self.purge(run_id)

    def _tidied(self, run_id: str, expiry: float) -> StoredRun:
        with self._lock(run_id):
            self._take_back_parts(run := self.get(run_id, deleted_too=True))
            expired = [it for it in run.files if it.removed_at and it.removed_at <= expiry]
            for file in expired:
                self._note_purge(run_id, file.path)
                run.files.remove(file)
            if gone := [*expired, *map(RunFile, run.dropped)]:
                for file in gone:
                    self.path(run_id, file).unlink(missing_ok=True)
                self.save(replace(run, dropped=[]))
        return run


def place(source: Path | BinaryIO, target: Path, link: bool = False) -> None:
    """Put a file at `target` in one step, safe from a power cut. With `link`, try a hard link."""
    target.parent.mkdir(parents=True, exist_ok=True)
    with documents.replacing(target) as temporary:
        if not isinstance(source, Path):
            source.seek(0)
            with temporary.open("wb") as file:
                shutil.copyfileobj(source, file)
        elif not (link and _linked(source, temporary)):
            shutil.copyfile(source, temporary)


def _linked(source: Path, target: Path) -> bool:
    with suppress(OSError):  # not every file system has hard links
        os.link(source, target)
    return target.exists()
