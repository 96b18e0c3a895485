"""Files on their way into a run: their names checked, and archives opened."""

import shutil
import zipfile
import zlib
from collections.abc import Iterable, Mapping
from pathlib import Path, PurePosixPath

from data_loaders.limits import Limits
from data_loaders.reader import is_archive
from store.errors import StoreError, TooLargeError
from wattline._files import WEIGHT_SUFFIXES

MAX_PATH_BYTES = 900
MAX_PART_BYTES = 240


def checked_path(name: str) -> str:
    """A file's name within a run, which cannot lead out of the run's folder."""
    parts = name.replace("\\", "/").split("/")
    encoded = [part.encode(errors="replace") for part in parts]
    if any(part in ("", ".", "..") or not part.isprintable() for part in parts) or name[1:2] == ":":
        raise StoreError(f"{name[:100]!r} is not a usable file name.")
    if max(map(len, encoded)) > MAX_PART_BYTES or len(b"/".join(encoded)) > MAX_PATH_BYTES:
        raise StoreError(f"The file name that starts {name[:60]!r} is too long.")
    return "/".join(parts)


def free_name(name: str, taken: Iterable[str]) -> str:
    """`name`, numbered if it clashes with a file or a folder that is already there."""
    used = [PurePosixPath(other.casefold()) for other in taken]
    candidate, number = name, 1
    while any(
        (own := PurePosixPath(candidate.casefold())).is_relative_to(other)
        or other.is_relative_to(own)
        for other in used
    ):
        number += 1
        first, slash, rest = name.partition("/")
        stem, dot, suffixes = first.partition(".")
        candidate = f"{stem} ({number}){dot}{suffixes}{slash}{rest}"
    return candidate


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
                target = scratch / f"{len(list(scratch.iterdir()))}"
                with archive.open(member) as source, target.open("wb") as file:
                    shutil.copyfileobj(source, file)
                unpacked[checked_path(member.filename.removeprefix("./"))] = target
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError):
        return {}
    return unpacked


def _wanted(member: zipfile.ZipInfo) -> bool:
    path = PurePosixPath(member.filename)
    hidden = any(part.startswith((".", "__MACOSX")) for part in path.parts)
    return not (member.is_dir() or hidden or path.suffix.lower() in WEIGHT_SUFFIXES)
