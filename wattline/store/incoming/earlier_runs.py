"""Recognises the stored runs that came from a folder, and brings them up to date from it.

A name proves nothing, since every Hydra sweep has a run `0`. The logs' content does.
"""

import filecmp
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from wattline.store.documents import new_id
from wattline.store.file_names import free_name
from wattline.store.folders.classify import LOGS, Role
from wattline.store.folders.contents import read_at, size_of
from wattline.store.folders.keys import grouped
from wattline.store.runs.run_store import RunStore, place
from wattline.store.runs.stored_run import RunFile, StoredRun

COMPARED_BYTES = 2**14
HEAD_BYTES = 2**8
Linkable = Callable[[Path], Path]  # gives a file with the same content that will never change


class EarlierRun(NamedTuple):
    run: StoredRun
    names: dict[str, str]  # of its files in the folder, by their paths in the run
    logs: list[str]  # the names of its own logs there
    is_sure: bool  # those begin as the stored ones do


def earlier_runs(
    runs: RunStore,
    stored: Sequence[StoredRun],
    folder: str,
    files: Mapping[str, Path],
    role: Callable[[str], Role],
) -> list[EarlierRun]:
    """Return the runs that a folder of these `files` gave before, those in use first.

    A run whose logs were overwritten counts too, unless its project has another folder's runs.
    """
    by_head = cache(lambda: grouped(files, lambda name: _head(files[name])))

    def compared(run: StoredRun, origin: str | None) -> EarlierRun:
        names = _names_in(folder, files, run, origin)
        own = [it for it in run.present if it.path in names and not it.shared_as]
        logs = [it for it in own if role(names[it.path]) in LOGS]
        logs = logs or [it for it in own if role(names[it.path]) == "unknown"]
        agree = [is_same_log(runs.path(run.id, it), files[names[it.path]]) for it in logs]
        return EarlierRun(run, names, [names[it.path] for it in logs], bool(logs) and all(agree))

    def by_content(run: StoredRun) -> Iterator[EarlierRun]:
        """An earlier release kept a run's origin only as its name, which the user may change."""
        for log in run.present[:1] if run.folder is not None else ():
            for name in () if log.origin else by_head().get(_head(runs.path(run.id, log)), ()):
                yield compared(run, name.rpartition("/")[0])

    found = []
    for run in stored:
        is_anothers = run.folder not in (None, "", folder)  # only a guess, for an earlier release's
        if run.unlisted or run.split_into or (is_anothers and any(it.origin for it in run.files)):
            continue
        if not (earlier := compared(run, run.origin)).is_sure:
            earlier = next((it for it in by_content(run) if it.is_sure), earlier)
        if earlier.is_sure or (not is_anothers and (earlier.logs or run.origin is not None)):
            found.append(earlier)
    sure = [it for it in found if it.is_sure]
    kept = [it.run for it in sure if not it.run.deleted_at]
    projects = {run.project for run in kept if run.origin is not None or run.folder}
    unsure = [it for it in found if not it.is_sure and it.run.project in projects]
    origins = [it.run.origin for it in found if it.run.project in projects]
    if not all(it.logs and it.run.folder for it in unsure) or len(set(origins)) < len(origins):
        unsure = []
    # A run that was deleted stays so. If all were, the folder starts afresh.
    sure = [it for it in sure if projects or not it.run.deleted_at]
    return sorted([*sure, *unsure], key=lambda it: (bool(it.run.deleted_at), it.run.created_at))


def _head(path: Path) -> bytes:
    with suppress(OSError), path.open("rb") as file:
        return file.read(HEAD_BYTES)
    return b""


def _names_in(
    folder: str, files: Mapping[str, Path], run: StoredRun, origin: str | None
) -> dict[str, str]:
    """Return the names in the folder of a run's files, by their paths in the run.

    Where none was stored, a path counts from one of the folders in the run's origin. In a run that
    was kept whole it starts with the dropped folder.
    """
    parts, names = (origin or "").split("/"), {}
    for file in (it for it in run.files if not it.attached):
        possible = ["/".join([*parts[:depth], file.path]) for depth in range(len(parts), -1, -1)]
        if origin is None:
            top, _, rest = file.path.partition("/")
            possible = [rest] if top == folder else []
        for name in [file.origin] if file.origin else reversed(possible):
            if name in files:
                names[file.path] = name
    return names


def is_same_log(stored: Path, new: Path) -> bool:
    """Whether two files are one log at two moments."""
    with suppress(OSError), stored.open("rb") as old, new.open("rb") as now:
        if not (size := min(size_of(old), size_of(now))):
            return False
        if stored.suffix == ".json" and size_of(old) < size_of(now):  # it grows in the middle
            return read_at(old, size // 2, size // 4) in read_at(now, 0, 2 * size)
        length = min(size, COMPARED_BYTES)
        ends = 0, size - length
        return all(read_at(old, at, length) == read_at(now, at, length) for at in ends)
    return False


def update_file(
    runs: RunStore, run: StoredRun, path: str, source: Path, linkable: Linkable | None = None
) -> bool:
    """Store a file's new content in a run that is being edited. Return whether it was stored.

    It is not if it is older, or if the user has removed the file. What it overwrites is kept beside
    it. A shared log is stored even if it is the same, so that new and old runs have one file of it.
    """
    if path not in (taken := [it.path for it in run.files]):
        if runs.was_purged(run.id, path):
            return False
        run.files.append(RunFile(path))
    if (target := runs.path(run.id, file := run.file(path))).exists():
        agrees, growth = is_same_log(target, source), source.stat().st_size - target.stat().st_size
        is_same = filecmp.cmp(target, source, shallow=False)
        if (agrees and growth < 0) or (is_same and not file.shared_as):
            return False
        if not (is_same or (agrees and growth)):
            run.files.append(old := RunFile(free_name(f"earlier/{path}", taken), attached=True))
            place(target, runs.path(run.id, old), link=True)
            runs.save(run)
    place(linkable(source) if linkable else source, target, link=bool(linkable))
    file.id = new_id()  # so that nothing parsed earlier is used
    return True
