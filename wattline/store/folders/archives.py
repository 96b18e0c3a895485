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
from wattline.store.folders.trackers import TrackedFiles, tracker_stores

MAX_ENTRIES_PER_FILE = 100  # of an archive, with its folders and hidden files
_MANY_RUNS = " If these are many runs, open them with `wattline runs` or `--logdir`."


def expand(files: Mapping[str, Path], scratch: Path, limits: Limits) -> dict[str, Path]:
    """Return the files with each archive and tracker's store replaced by what it holds."""
    check_count(len(files), limits, _MANY_RUNS)
    expanded = {checked_path(name): path for name, path in files.items()}
    for name, path in list(expanded.items()):
        check_size(name, path.stat().st_size, limits)
        if unpacked := unpack(name, path, scratch, limits):
            del expanded[name]
            for member, file in unpacked.items():
                expanded[free_name(member, expanded)] = file
            check_count(len(expanded), limits)
    expanded = TrackedFiles(scratch).replacing(expanded, tracker_stores(expanded, limits))
    check_count(len(expanded), limits)
    return {checked_path(name): path for name, path in expanded.items()}


def unpack(name: str, path: Path, scratch: Path, limits: Limits) -> dict[str, Path]:
    """Return an archive's members. One that cannot be opened has none, and reading it says why."""
    unpacked: dict[str, Path] = {}
    size, most = 0, limits.files
    try:
        for count, member in enumerate(members(path) if is_archive(path) else ()):
            parts = PurePosixPath(member.name.replace("\\", "/").lstrip("/")).parts
            wanted = member.is_file and is_wanted(parts)
            size += member.size if wanted or member.must_pass else 0
            check_size(f"{name}, unpacked,", size, limits)
            if max(len(unpacked) + wanted, count // MAX_ENTRIES_PER_FILE) > most:
                raise TooLargeError(f"A run can have at most {most:,} files. {name} has more.")
            if wanted and (source := member.open()):
                target = scratch / secrets.token_hex(8)
                with source, target.open("wb") as file:
                    shutil.copyfileobj(source, file)
                unpacked[checked_path(usable_name(parts))] = target
    except UNREADABLE:
        return {}
    return unpacked
