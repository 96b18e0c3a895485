"""Turns a folder, an archive or an upload into runs, each with the paths of its files."""

import re
import secrets
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import repeat
from pathlib import Path, PurePosixPath
from typing import Any

from wattline.data_loaders.archives import is_archive, why_not_unpacked
from wattline.data_loaders.choices import Choices
from wattline.data_loaders.limits import Limits
from wattline.data_loaders.mapping_rules import Format
from wattline.store.errors import StoreError
from wattline.store.file_names import free_name
from wattline.store.folders.archives import unpack_archives
from wattline.store.folders.contents import CONSOLE_SUFFIXES, kind_of, may_hold_logs
from wattline.store.folders.names import top_folder
from wattline.store.folders.rule import plan_runs
from wattline.store.options.folder import choices_by_file

FILES_FACTOR = 25  # a sweep may have this many times the files of one run
LARGEST_EXTRA_BYTES = 16 * 2**20  # a larger file that is no log is data, and joins no run

Mapper = Callable[..., Iterator[Any]]  # `map`, or that of a pool of processes


@dataclass
class FoundRun:
    name: str  # empty for the run that is the folder itself
    files: dict[str, Path]  # by their names within the run
    shared: list[str] = field(default_factory=list)  # those that serve other runs too
    settings: dict[str, Any] = field(default_factory=dict)  # those that its name states
    origins: dict[str, str] = field(default_factory=dict)  # each file's name in the folder
    curves: set[str] = field(default_factory=set)  # the names of those that its logs start with
    choices: dict[str, Choices] = field(default_factory=dict)  # how each file is read


def sweep_limits(limits: Limits) -> Limits:
    return replace(limits, files=FILES_FACTOR * limits.files)


def unpacked(files: Mapping[str, Path], scratch: Path, limits: Limits) -> dict[str, Path]:
    """Replace each archive at the top by its members, in a folder of its name if it has none."""
    found = dict(files)
    for name, path in files.items():
        if "/" in name or not is_archive(path):
            continue
        (folder := scratch / secrets.token_hex(4)).mkdir()
        members = unpack_archives({name: path}, folder, sweep_limits(limits))
        if members.get(name) == path:
            continue
        del found[name]
        top = top_folder(members)
        stem = top or re.sub(r"(\.tar)?\.\w+$", "", name) or "archive"
        prefix = free_name(stem, {other.partition("/")[0] for other in found})
        found |= {f"{prefix}/{m.removeprefix(f'{top}/')}": file for m, file in members.items()}
    if len(found) == 1 and (cause := why_not_unpacked(*found.values())):
        raise StoreError(cause)
    return found


def without_top(files: Mapping[str, Path]) -> tuple[str, dict[str, Path]]:
    top = top_folder(files)
    return top, {name.removeprefix(f"{top}/"): path for name, path in files.items()}


def find_runs(
    files: Mapping[str, Path],
    limits: Limits,
    choices: Mapping[str, Choices] | None = None,
    mapper: Mapper = map,
    formats: tuple[Format, ...] = (),
) -> list[FoundRun]:
    """Return the runs that a folder's files form. By default, its wattline.yaml gives choices."""
    names = _worth_opening(files, limits)
    choices = choices_by_file(files, {}) if choices is None else choices
    chosen = [choices.get(name) for name in names]
    found = mapper(kind_of, names, map(files.get, names), repeat(limits), chosen, repeat(formats))
    kinds = dict(zip(names, found, strict=True))
    runs = []
    for plan in plan_runs(kinds):
        run = FoundRun(plan.name, {}, settings=plan.settings)
        readable = any(kinds[name].role in ("training", "gpu") for name in plan.files)
        for name in (*plan.files, *plan.shared):
            is_extra = readable and kinds[name].role == "unknown"
            if is_extra and files[name].stat().st_size > LARGEST_EXTRA_BYTES:
                continue
            inner = free_name(plan.inner(name), run.files)
            run.files[inner], run.origins[inner] = files[name], name
            run.choices[inner] = choices.get(name, Choices())
            run.curves |= kinds[name].curves
            if name in plan.shared:
                run.shared.append(inner)
        runs.append(run)
    return runs


def may_be_one_run(runs: Sequence[FoundRun]) -> bool:
    """Whether these are loose files with no curve in common, as the parts of one run are."""
    loose = not any("/" in origin for run in runs for origin in run.origins.values())
    counts = Counter(curve for run in runs for curve in run.curves)
    return loose and max(counts.values(), default=0) == 1


def _worth_opening(files: Mapping[str, Path], limits: Limits) -> list[str]:
    counts = Counter(name.rpartition("/")[0] for name in files)

    def wanted(name: str) -> bool:
        path, folder = PurePosixPath(name), name.rpartition("/")[0]
        # A subfolder with more files than a run can have is a data set.
        crowded = folder and counts[folder] > limits.files and path.suffix not in CONSOLE_SUFFIXES
        inside = all(may_hold_logs(Path(up), True) for up in path.parents[:-1])
        return inside and not crowded and may_hold_logs(Path(name), False)

    return list(filter(wanted, files))
