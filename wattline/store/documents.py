"""Writes that outlast a crash: versioned JSON files, each a dataclass, and appended pieces."""

import json
import os
import secrets
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from wattline.data_loaders.errors import LoadError
from wattline.store.errors import DamagedError, NewerVersionError, OffsetError

if TYPE_CHECKING:
    from pydantic import TypeAdapter

FORMAT_VERSION = 3  # only run.json differs from earlier formats: see runs/format_1.py
BUSY_TRIES = 100 if os.name == "nt" else 0
TEMPORARY_PREFIX = ".tmp-"
UNDO_S = 7 * 86_400  # what the user removes can be brought back for this long
LEFTOVER_S = 86_400  # a temporary file this old belongs to no operation under way

T = TypeVar("T")
FileMark = tuple[int, int, int]


@cache
def json_adapter(document_type: Any) -> "TypeAdapter[Any]":
    from pydantic import TypeAdapter  # slow to import, and a report stores nothing

    return TypeAdapter(document_type)


def read_document(path: Path, document_type: type[T]) -> T:
    """Read a JSON file into a dataclass. Raises FileNotFoundError or DamagedError."""
    content = _when_free(path.read_bytes)
    try:
        values = json.loads(content)
        if (version := values["version"]) > FORMAT_VERSION:
            raise NewerVersionError(
                f"{path.name} has format version {version}, from a newer Wattline. "
                "Upgrade to open it."
            )
        document: T = json_adapter(document_type).validate_python(values)  # type: ignore[arg-type]
    except (ValueError, KeyError, TypeError, RecursionError, LoadError) as error:
        raise DamagedError(f"{path.name} is damaged. Restore it from a backup.") from error
    return document


def find_document(path: Path, document_type: type[T]) -> T | None:
    """Read a JSON file into a dataclass, or return None if it is missing or damaged."""
    with suppress(FileNotFoundError, DamagedError):
        return read_document(path, document_type)
    return None


def write_document(path: Path, document: object) -> None:
    values = json_adapter(type(document)).dump_python(document, mode="json", exclude_none=True)  # type: ignore[arg-type]
    write_atomically(path, json.dumps({"version": FORMAT_VERSION, **values}, indent=1).encode())


def write_atomically(path: Path, content: bytes, durable: bool = True) -> None:
    with replacing(path, durable) as temporary:
        temporary.write_bytes(content)


@contextmanager
def replacing(path: Path, durable: bool = True) -> Iterator[Path]:
    """Yield a name to write a file under. That file then takes the place of `path` in one step."""
    temporary = path.with_name(TEMPORARY_PREFIX + new_id())
    try:
        yield temporary
        if durable:
            sync(temporary)
        _when_free(lambda: temporary.replace(path))
    finally:
        temporary.unlink(missing_ok=True)
    if durable:
        sync(path.parent)


@contextmanager
def scratch_folder(within: Path | None = None) -> Iterator[Path]:
    """Yield a folder that is deleted afterwards. If a crash leaves it, see `remove_leftovers`."""
    prefix = TEMPORARY_PREFIX if within else "wattline-"
    with tempfile.TemporaryDirectory(None, prefix, within, ignore_cleanup_errors=True) as folder:
        yield Path(folder)


def _when_free(call: Callable[[], T]) -> T:
    """Windows refuses to replace a file that is being read, and to read one being replaced."""
    for _ in range(BUSY_TRIES):
        with suppress(PermissionError):
            return call()
        time.sleep(0.02)
    return call()


def append_at(path: Path, offset: int, data: bytes, durable: bool = True) -> int:
    """Add a piece that starts where the file ends, and return the new size. Hold a lock for it."""
    if (size := path.stat().st_size if path.exists() else 0) != offset:
        raise OffsetError(size)
    try:
        with path.open("ab") as file:
            file.write(data)
        if durable:
            sync(path)
            if offset == 0:
                sync(path.parent)
    except OSError:
        with suppress(OSError):
            os.truncate(path, offset)  # so that the same piece can be sent again
        raise
    return offset + len(data)


def file_mark(status: os.stat_result) -> FileMark:
    """A file's size and times. They change with its content, even if a copy keeps its date."""
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


def is_idle(path: Path, for_s: float) -> bool:
    """Whether a file, or a folder and all in it, has not been written for that long."""
    return all(each.stat().st_mtime < time.time() - for_s for each in [path, *path.rglob("*")])


def remove_leftovers(folder: Path, within: str = "") -> None:
    """Remove the temporary files and folders of work that a crash cut short.

    `within` is a pattern for the folders under `folder` to look in. Those hold the user's files,
    so there only the names that `replacing` gives are taken.
    """
    for path in folder.glob(within + TEMPORARY_PREFIX + ("[0-9a-f]" * 12 if within else "*")):
        with suppress(OSError):
            if is_idle(path, LEFTOVER_S):
                (shutil.rmtree if path.is_dir() else os.unlink)(path)


def sync(path: Path) -> None:
    """Have a file, or a folder's list of names, outlast a power cut."""
    if os.name == "nt" and path.is_dir():
        return
    descriptor = os.open(path, os.O_RDONLY if path.is_dir() else os.O_RDWR)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def new_id() -> str:
    return secrets.token_hex(6)
