"""Unfinished uploads. Pieces are kept as they arrive, so that an interrupted upload resumes."""

import hashlib
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from filelock import FileLock

from wattline.store import documents
from wattline.store.documents import append_at, is_idle, new_id, read_document, sync, write_document
from wattline.store.errors import NotFoundError, StoreError, TooLargeError
from wattline.store.file_names import check_count, check_size, checked_path
from wattline.store.folders.classify import FileFacts
from wattline.store.folders.found import Folder, sweep_limits
from wattline.store.incoming.folder_import import FolderImport
from wattline.store.options.folder import FolderOptions
from wattline.store.options.given import Answers
from wattline.store.runs.run_store import ID_PATTERN, RunStore
from wattline.store.runs.stored_run import DEFAULT_PROJECT, MAX_NAME_CHARS, checked_text

KEEP_S = 86_400
GONE = "There is no such upload. It was cancelled, or left unfinished for a day."


@dataclass
class _Upload:
    name: str | None = None
    run: str | None = None  # the id of the run that the files go to
    files: dict[str, int] = field(default_factory=dict)  # the least size of each, by path
    # Set when committing begins. The run links to the pieces, so they must not change after it.
    final_sizes: dict[str, int] | None = None
    done: bool = False
    may_split: bool = False  # it may be many runs, and so may have more files
    parts: list[str] = field(default_factory=list)  # the ids of the runs that it was split into


class Uploads:
    """Takes files in pieces: `begin`, `append` for each piece, then `commit` or `commit_split`.

    Every step can be repeated, since a client cannot know whether a request that broke off worked.
    """

    def __init__(self, folder: Path, runs: RunStore) -> None:
        self._folder = folder
        self._runs = runs
        # What the last upload's files are, so that trying another layout parses nothing again.
        self._known: tuple[object, dict[str, FileFacts]] = (None, {})

    def begin(
        self,
        name: str | None,
        run_id: str | None,
        expected: Mapping[str, int],
        may_split: bool = False,
    ) -> str:
        """Start an upload. `expected` has the files' sizes, so that limits refuse them at once."""
        present = self._runs.get(run_id).present if run_id else []
        may_split = may_split and not run_id
        self._check_count(len(present) + len(expected), may_split)
        files = {checked_path(path): size for path, size in expected.items()}
        for path, size in files.items():
            check_size(path, size, self._runs.limits)
        name = checked_text(name, "name", MAX_NAME_CHARS) if name and name.strip() else None
        upload = _Upload(name, run_id or None, files, may_split=may_split)
        folder = self._folder / new_id()
        try:
            (folder / "files").mkdir(parents=True)
            write_document(folder / "upload.json", upload)
            sync(self._folder)
        except OSError:
            shutil.rmtree(folder, ignore_errors=True)
            raise
        return folder.name

    def _check_count(self, count: int, may_split: bool) -> None:
        if not may_split:
            check_count(count, self._runs.limits)
        elif count > (most := sweep_limits(self._runs.limits).files):
            raise TooLargeError(f"An upload can have at most {most:,} files, not {count:,}.")

    def sizes(self, upload_id: str) -> dict[str, int]:
        with self._open(upload_id) as (folder, upload):
            return upload.final_sizes or _received(folder, upload)

    def append(self, upload_id: str, path: str, offset: int, data: bytes) -> int:
        """Add a piece to a file, and return the file's new size."""
        path = checked_path(path)
        check_size(path, offset + len(data), self._runs.limits)
        with self._open(upload_id) as (folder, upload):
            if upload.final_sizes:
                raise StoreError("This upload was committed, and takes no more data.")
            if path not in upload.files:
                self._check_count(len(upload.files) + 1, upload.may_split)
                upload.files = upload.files | {path: 0}
                write_document(folder / "upload.json", upload)
            return append_at(_file(folder, path), offset, data)

    def commit(self, upload_id: str) -> str:
        """Make the run, or add to it, exactly once however often this is called. Returns its id."""
        with self._committing(upload_id, split=False) as (folder, upload):
            files, key = {p: _file(folder, p) for p in upload.files}, f"upload:{upload_id}"
            if not upload.done and upload.run:
                self._runs.add_files(upload.run, files, key, link=True)
            elif not upload.done:
                project = FolderOptions.among(files).project(min(files))
                upload.run = self._runs.create(upload.name, files, key, True, project=project).id
        return upload.run or upload.parts[0]

    def preview(self, upload_id: str, answers: Answers) -> dict[str, Any]:
        """Return what `commit_split` would do, as docs/api.md lists it."""
        with self._open(upload_id) as (folder, upload):
            if upload.done or upload.run:
                return {"names": [], "unread": [], "answer": "many" if upload.parts else "one"}
            with self._import(folder, upload, answers) as planned:
                return _preview(planned)

    def commit_split(self, upload_id: str, answers: Answers) -> list[str]:
        """Make or update a run for each that the files form, exactly once. Returns their ids."""
        with self._committing(upload_id, split=True) as (folder, upload):
            if not upload.done:
                with self._runs.batch_lock, self._import(folder, upload, answers) as planned:
                    upload.parts = planned.store(f"upload:{upload_id}")
        return upload.parts

    @contextmanager
    def _committing(self, upload_id: str, split: bool) -> Iterator[tuple[Path, _Upload]]:
        """Close an upload to more data. After the block, mark it done and drop its pieces."""
        with self._open(upload_id) as (folder, upload):
            if split and upload.run:
                raise StoreError("This upload is for one run, so it cannot be split.")
            if not upload.final_sizes:
                upload.final_sizes = _complete_sizes(folder, upload)
                write_document(folder / "upload.json", upload)
            yield folder, upload
            if not upload.done:
                write_document(folder / "upload.json", replace(upload, done=True))
            shutil.rmtree(folder / "files", ignore_errors=True)

    @contextmanager
    def _import(self, folder: Path, upload: _Upload, answers: Answers) -> Iterator[FolderImport]:
        version = folder, _complete_sizes(folder, upload), (formats := self._runs.formats.in_use())
        with documents.scratch_folder(folder) as scratch:
            files = {path: _file(folder, path) for path in upload.files}
            dropped = Folder(files, scratch, self._runs.limits)
            dropped.name = upload.name or dropped.name
            known_version, facts = self._known
            dropped.facts |= facts if known_version == version else {}
            dropped.classify_files(formats=formats)
            self._known = version, dropped.facts
            yield FolderImport(self._runs, dropped, answers)

    def cancel(self, upload_id: str) -> None:
        with self._open(upload_id) as (folder, _):
            (folder / "upload.json").unlink()
        shutil.rmtree(folder, ignore_errors=True)

    def tidy(self) -> None:
        for folder in self._folder.glob("*/"):
            with suppress(OSError):
                if is_idle(folder, KEEP_S):
                    shutil.rmtree(folder)

    @contextmanager
    def _open(self, upload_id: str) -> Iterator[tuple[Path, _Upload]]:
        folder = self._folder / upload_id
        if not (ID_PATTERN.fullmatch(upload_id) and (folder / "upload.json").exists()):
            raise NotFoundError(GONE)
        with FileLock(folder / ".lock"):
            try:
                status = (path := folder / "upload.json").stat()
                upload = replace(_read(path, (status.st_ino, status.st_mtime_ns, status.st_size)))
            except FileNotFoundError as error:
                raise NotFoundError(GONE) from error
            yield folder, upload


@lru_cache(maxsize=4)
def _read(path: Path, _version: object) -> _Upload:
    """It lists every file, so reading it again for each file's piece would take quadratic time."""
    return read_document(path, _Upload)


def _preview(planned: FolderImport) -> dict[str, Any]:
    folder, found = planned.folder, planned.found
    projects = list(dict.fromkeys(map(planned.project_of, found)))
    is_one = not (folder.name or planned.layout) and folder.may_be_one_run(found)
    is_loose = projects in ([], [DEFAULT_PROJECT]) and not planned.layout
    answer = "one" if is_one or (len(found) < 2 and is_loose) else "many"
    is_open = planned.updates or (len(found) > 1 and not is_one) or (planned.layout and not found)
    return {
        "answer": None if is_open or (planned.new_project and answer == "many") else answer,
        "names": [] if is_one else [planned.name_of(run.name) for run in found],
        "unread": [] if is_one else list(planned.left_out),
        "runs": [
            run.described()
            | {"name": planned.name_of(run.name), "stored": run.name in planned.updates}
            for run in found
        ],
        "left_out": planned.left_out,
        "replaced": [run.name for run in planned.replaced],
        "layout": planned.layout,
        "projects": projects,
        "same_name": folder.name if planned.new_project else None,
        "untimed": sum(len(run.untimed) for run in found),
        "interval_s": planned.interval_s,
    }


def _file(folder: Path, path: str) -> Path:
    # Hashed, so that no two names clash here, whatever the file system makes of letter case.
    return folder / "files" / hashlib.sha256(path.encode()).hexdigest()[:32]


def _received(folder: Path, upload: _Upload) -> dict[str, int]:
    files = {path: _file(folder, path) for path in upload.files}
    return {path: file.stat().st_size for path, file in files.items() if file.exists()}


def _complete_sizes(folder: Path, upload: _Upload) -> dict[str, int]:
    sizes = _received(folder, upload)
    for path, expected in upload.files.items():
        if path not in sizes:
            raise StoreError(f"The upload is incomplete: {path} has not been sent.")
        if sizes[path] < expected:
            raise StoreError(
                f"The upload is incomplete: {path} has {sizes[path]:,} of {expected:,} bytes."
            )
    if not sizes:
        raise StoreError("The upload has no files.")
    return sizes
