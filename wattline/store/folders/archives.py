"""Replaces the archives among some files by their members, within the limits."""

import secrets
import shutil
from collections.abc import Mapping
from pathlib import Path, PurePosixPath

from wattline.data_loaders.archives import UNREADABLE, is_archive, members
from wattline.data_loaders.limits import Limits
from wattline.recorder.files import is_wanted, usable_name
from wattline.store.errors import TooLargeError
from wattline.store.file_names import check_count, check_size, checked_path, free_name
from wattline.store.folders.trackers import with_tracked_runs

MAX_ENTRIES_PER_FILE = 100  # of an archive, with its folders and hidden files


def expand(files: Mapping[str, Path], scratch: Path, limits: Limits) -> dict[str, Path]:
    """Return the files with each archive and tracker's store replaced by what it holds."""
    expanded = with_tracked_runs(unpack_archives(files, scratch, limits), scratch, limits)
    check_count(len(expanded), limits)
    return {checked_path(name): path for name, path in expanded.items()}


def unpack_archives(files: Mapping[str, Path], scratch: Path, limits: Limits) -> dict[str, Path]:
    """Return the files with each archive replaced by its members, unpacked into `scratch`."""
    check_count(len(files), limits)
    expanded = {checked_path(name): path for name, path in files.items()}
    for name, path in list(expanded.items()):
        check_size(name, path.stat().st_size, limits)
        if is_archive(path) and (unpacked := _unpack(name, path, scratch, limits)):
            del expanded[name]
            alone = not expanded  # then no name clashes, and a sweep's many need no checking
            for member, file in unpacked.items():
                expanded[member if alone else free_name(member, expanded)] = file
            check_count(len(expanded), limits)
    return expanded


def _unpack(name: str, path: Path, scratch: Path, limits: Limits) -> dict[str, Path]:
    """Return nothing if the archive cannot be opened. It is then kept, and reported as such."""
    unpacked: dict[str, Path] = {}
    size = 0
    try:
        for count, member in enumerate(members(path)):
            parts = PurePosixPath(member.name.replace("\\", "/").lstrip("/")).parts
            wanted = member.is_file and is_wanted(parts)
            size += member.size if wanted or member.must_pass else 0
            check_size(f"{name}, unpacked,", size, limits)
            if max(len(unpacked) + wanted, count // MAX_ENTRIES_PER_FILE) > limits.files:
                raise TooLargeError(
                    f"A run can have at most {limits.files:,} files. {name} has more."
                )
            if wanted and (source := member.open()):
                target = scratch / secrets.token_hex(8)
                with source, target.open("wb") as file:
                    shutil.copyfileobj(source, file)
                unpacked[checked_path(usable_name(parts))] = target
    except UNREADABLE:
        return {}
    return unpacked
