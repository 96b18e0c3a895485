"""Checks the names of files on their way into a run, and unpacks archives."""

import lzma
import os
import re
import secrets
import shutil
import zipfile
import zlib
from collections.abc import Iterable, Mapping
from pathlib import Path, PurePosixPath

from wattline.data_loaders.limits import Limits
from wattline.data_loaders.reader import is_archive
from wattline.recorder.files import WEIGHT_SUFFIXES
from wattline.store.errors import StoreError, TooLargeError

MAX_PATH_BYTES = 900
MAX_PART_BYTES = 240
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


def check_count(count: int, limits: Limits) -> None:
    if count > limits.files:
        raise TooLargeError(f"A run can have at most {limits.files:,} files, not {count:,}.")


def check_size(name: str, size: int, limits: Limits) -> None:
    if size > limits.file_bytes:
        raise TooLargeError(f"{name} is over the limit of {limits.file_bytes:,} bytes a file.")


def expand(files: Mapping[str, Path], scratch: Path, limits: Limits) -> dict[str, Path]:
    """The same files, with each zip archive replaced by its members, unpacked into `scratch`."""
    check_count(len(files), limits)
    expanded = {checked_path(name): path for name, path in files.items()}
    for name, path in list(expanded.items()):
        check_size(name, path.stat().st_size, limits)
        if is_archive(path) and (members := _unpack(name, path, scratch, limits)):
            del expanded[name]
            for member, unpacked in members.items():
                expanded[free_name(member, expanded)] = unpacked
            check_count(len(expanded), limits)
    return expanded


def _unpack(name: str, path: Path, scratch: Path, limits: Limits) -> dict[str, Path]:
    """Nothing, if the archive cannot be opened: it is then kept and reported as unreadable."""
    unpacked: dict[str, Path] = {}
    try:
        with zipfile.ZipFile(path) as archive:
            members = [member for member in archive.infolist() if _wanted(member)]
            check_count(len(members), limits)
            # A member yields no more than the size that it declares.
            check_size(f"{name}, unpacked,", sum(member.file_size for member in members), limits)
            for member in members:
                target = scratch / secrets.token_hex(8)
                with archive.open(member) as source, target.open("wb") as file:
                    shutil.copyfileobj(source, file)
                path_within = PurePosixPath(member.filename.lstrip("/")).as_posix()
                unpacked[checked_path(path_within)] = target
    except (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, RuntimeError):
        return {}
    return unpacked


def _wanted(member: zipfile.ZipInfo) -> bool:
    path = PurePosixPath(member.filename)
    hidden = any(part.startswith((".", "__MACOSX")) for part in path.parts)
    return not (member.is_dir() or hidden or path.suffix.lower() in WEIGHT_SUFFIXES)
