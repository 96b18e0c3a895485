"""Finds the runs in a folder, an archive or an upload, or among the files of one stored run."""

import re
import secrets
import shlex
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath
from typing import Any

from wattline.analysis.timeline import Timeline
from wattline.data_loaders.archives import is_archive, why_not_unpacked
from wattline.data_loaders.choices import Choices
from wattline.data_loaders.limits import Limits
from wattline.data_loaders.mapping_rules import Format
from wattline.data_loaders.parser import ReadContext
from wattline.store.errors import StoreError
from wattline.store.file_names import free_name
from wattline.store.folders.archives import unpack_archives
from wattline.store.folders.classify import CONSOLE_SUFFIXES, classify, is_worth_opening
from wattline.store.folders.names import top_folder
from wattline.store.folders.rule import plan_runs
from wattline.store.options.folder import choices_by_file

FILES_FACTOR = 25  # a sweep may have this many times the files of one run
LARGEST_EXTRA_BYTES = 16 * 2**20  # a larger file that is no log is data, and joins no run

Mapper = Callable[..., Iterator[Any]]  # `map`, or that of a pool of processes


@dataclass
class FoundRun:
    """A run that the rule found, with all that is needed to read it or to store it."""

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
    """Replace each archive at the top by a folder. `a.zip` gives `a/`, unless it holds one."""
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
    """Classify a folder's files, and return the runs that they form.

    `files` has each one's path by its name in the folder. Without `choices`, they are read as the
    folder's wattline.yaml says.
    """
    names = _worth_opening(files, limits)
    choices = choices_by_file(files, {}) if choices is None else choices
    contexts = [ReadContext(it, choices[it], limits, formats=formats) for it in names]
    facts = dict(zip(names, mapper(classify, map(files.get, names), contexts), strict=True))
    runs = []
    for plan in plan_runs(facts):
        run = FoundRun(plan.name, {}, settings=plan.settings)
        readable = any(facts[name].role in ("training", "gpu") for name in plan.files)
        for name in (*plan.files, *plan.shared):
            is_extra = readable and facts[name].role == "unknown"
            if is_extra and files[name].stat().st_size > LARGEST_EXTRA_BYTES:
                continue
            inner = free_name(plan.inner(name), run.files)
            run.files[inner], run.origins[inner] = files[name], name
            run.choices[inner] = choices[name]
            run.curves |= facts[name].curves
            if name in plan.shared:
                run.shared.append(inner)
        runs.append(run)
    return runs


def may_be_one_run(runs: Sequence[FoundRun]) -> bool:
    """Whether these may be the parts of one run: no folders, and no metric logged twice."""
    loose = not any("/" in origin for run in runs for origin in run.origins.values())
    counts = Counter(curve for run in runs for curve in run.curves)
    return loose and max(counts.values(), default=0) == 1


def _worth_opening(files: Mapping[str, Path], limits: Limits) -> list[str]:
    counts = Counter(name.rpartition("/")[0] for name in files)

    def wanted(name: str) -> bool:
        path, folder = PurePosixPath(name), name.rpartition("/")[0]
        # A subfolder with more files than a run can have is a data set.
        crowded = folder and counts[folder] > limits.files and path.suffix not in CONSOLE_SUFFIXES
        return is_worth_opening(name) and not crowded

    return list(filter(wanted, files))


NAMES_SHOWN = 3


def run_names(timeline: Timeline, paths: Mapping[str, Path]) -> list[str]:
    """Return the names of the runs that a timeline's files form, with no more parsing."""
    top = top_folder(source.name for source in timeline.sources)
    facts = {
        it.name.removeprefix(f"{top}/"): classify(paths[it.name], ReadContext(it.name), it.parsed)
        for it in timeline.sources
    }
    return [plan.name or top or "the folder's own" for plan in plan_runs(facts)]


def listed_names(names: Sequence[str]) -> str:
    """Return words such as "18 runs: a, b, c and 15 more"."""
    more = f" and {len(names) - NAMES_SHOWN:,} more" if len(names) > NAMES_SHOWN else ""
    return f"{len(names):,} runs: {', '.join(names[:NAMES_SHOWN])}{more}"


def many_runs_advice(paths: Sequence[Path], find_names: Callable[[], list[str]]) -> str | None:
    """Return what a command says if the folder or archive that it reads as one run holds many."""
    folder = next((p for p in paths if p.is_dir() or (p.is_file() and is_archive(p))), None)
    if folder is None or len(names := find_names()) < 2:
        return None
    path = shlex.quote(str(folder))
    serving = f", or `wattline --logdir {path}` to see them in the browser"
    text = (
        f"{folder} looks like {listed_names(names)}. It is read as one run here. "
        f"Use `wattline runs {path}` to list them{serving if folder.is_dir() else ''}."
    )
    return "".join(char if char.isprintable() else "?" for char in text)
