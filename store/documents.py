"""Small versioned JSON files, each a dataclass, written all at once or not at all."""

import json
import os
import secrets
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from pydantic import TypeAdapter

from data_loaders.errors import LoadError
from store.errors import DamagedError

FORMAT_VERSION = 1
TEMPORARY_PREFIX = ".tmp-"

T = TypeVar("T")


@cache
def _adapter(kind: Any) -> TypeAdapter[Any]:
    return TypeAdapter(kind)


def read_document(path: Path, kind: type[T]) -> T:
    """Raises FileNotFoundError or DamagedError."""
    content = path.read_bytes()
    try:
        values = json.loads(content)
        if (version := values["version"]) > FORMAT_VERSION:
            raise DamagedError(
                f"{path.name} has format version {version}, from a newer Wattline. "
                "Upgrade to open it."
            )
        document: T = _adapter(kind).validate_python(values)  # type: ignore[arg-type]
    except (ValueError, KeyError, TypeError, RecursionError, LoadError) as error:
        raise DamagedError(f"{path.name} is damaged. Restore it from a backup.") from error
    return document


def write_document(path: Path, document: object) -> None:
    values = _adapter(type(document)).dump_python(document, mode="json", exclude_none=True)  # type: ignore[arg-type]
    write_atomically(path, json.dumps({"version": FORMAT_VERSION, **values}, indent=1).encode())


def write_atomically(path: Path, content: bytes, durable: bool = True) -> None:
    temporary = temporary_beside(path)
    try:
        temporary.write_bytes(content)
        if durable:
            sync(temporary)
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)
    if durable:
        sync(path.parent)


def temporary_beside(path: Path) -> Path:
    return path.with_name(TEMPORARY_PREFIX + secrets.token_hex(8))


def sync(path: Path) -> None:
    """Have a file, or a folder's list of names, outlast a power cut."""
    if os.name == "nt" and path.is_dir():
        return
    descriptor = os.open(path, os.O_RDONLY if path.is_dir() else os.O_RDWR)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
