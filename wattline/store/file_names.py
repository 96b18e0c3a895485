"""Checks the names, the number and the sizes of the files that go into a run."""

import os
import re
from collections.abc import Iterable

from wattline.data_loaders.limits import Limits
from wattline.recorder.files import MAX_PART_BYTES, MAX_PATH_BYTES
from wattline.store.errors import StoreError, TooLargeError

NOT_TEXT = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")


def checked_path(name: str) -> str:
    """A file's name within a run, which cannot lead out of the run's folder."""
    parts = name.replace("\\", "/").split("/")
    leads_out = any(part in ("", ".", "..") for part in parts) or (os.name == "nt" and ":" in name)
    if leads_out or NOT_TEXT.search(name):
        raise StoreError(f"{name[:100]!r} is not a usable file name.")
    if len(name.encode()) > MAX_PATH_BYTES or max(len(p.encode()) for p in parts) > MAX_PART_BYTES:
        raise StoreError(f"The file name that starts {name[:60]!r} is too long.")
    return "/".join(parts)


def free_name(name: str, taken: Iterable[str]) -> str:
    """`name`, numbered if it clashes with a file or a folder that is already there."""
    used = [f"{other.casefold()}/" for other in taken]
    first, slash, rest = name.partition("/")
    stem, dot, suffixes = first.partition(".")
    candidate, number = name, 1
    while _clashes(f"{candidate.casefold()}/", used):
        number += 1
        candidate = f"{stem} ({number}){dot}{suffixes}{slash}{rest}"
    return candidate


def _clashes(own: str, used: list[str]) -> bool:
    return own.startswith(tuple(used)) or any(other.startswith(own) for other in used)


def check_count(count: int, limits: Limits, hint: str = "") -> None:
    if count > limits.files:
        raise TooLargeError(f"A run can have at most {limits.files:,} files, not {count:,}.{hint}")


def check_size(name: str, size: int, limits: Limits) -> None:
    if size > limits.file_bytes:
        raise TooLargeError(f"{name} is over the limit of {limits.file_bytes:,} bytes a file.")
