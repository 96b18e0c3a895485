"""Finds the runs in a folder, an archive or an upload, or among the files of one stored run."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

from wattline.analysis.timeline import Timeline
from wattline.data_loaders.archives import why_not_unpacked
from wattline.data_loaders.limits import Limits
from wattline.data_loaders.mapping_rules import Format
from wattline.data_loaders.parser import ReadContext
from wattline.recorder.folder import JOB
from wattline.recorder.job_file import given_name
from wattline.recorder.masking import mask_path
from wattline.store.errors import StoreError
from wattline.store.file_names import free_name
from wattline.store.folders.archives import unpack
from wattline.store.folders.classify import LOGS, FileFacts, Read, Role, classify, worth_opening
from wattline.store.folders.names import top_folder
from wattline.store.folders.rule import FoundRun, plan_runs
from wattline.store.folders.trackers import TrackedFiles, stores_of_many_runs
from wattline.store.options.folder import FolderOptions
from wattline.store.options.layout import Layout, settings_of

FILES_FACTOR = 25  # a sweep may have this many times the files of one run
LARGEST_EXTRA_BYTES = 16 * 2**20  # a larger file that is no log is data, and joins no run
NAMES_SHOWN = 3

WHY_LEFT_OUT: dict[Role, str] = {
    "training": "it sums up several runs",
    "gpu": "every run near it has readings of its own",
    "host": "every run near it has readings of its own",
    "config": "it is no one run's configuration",
    "unknown": "no metrics or power were found in it",
    "other": "it is code, media or data, going by its name and folder",
}

Mapper = Callable[..., Iterator[Any]]  # `map`, or that of a pool of processes


class Folder:
    """A folder's files by their names in it, with its archives and trackers' stores opened.

    Call `classify_files` once, and then `find_runs` with any layout.
    """

    def __init__(
        self, files: Mapping[str, Path], scratch: Path, limits: Limits, name: str | None = None
    ) -> None:
        """Without a `name`, it is the one folder that holds all these files, if there is one."""
        files = _unpacked(files, scratch, limits)
        top = top_folder(files) if name is None else ""
        files = {inner.removeprefix(f"{top}/"): path for inner, path in files.items()}
        self.name, self._limits, self._tracked = name or top, limits, TrackedFiles(scratch)
        self.files = self._tracked.replacing(files, stores_of_many_runs(files, limits))
        self.options = FolderOptions.among(self.files)
        self.choices = {it: self.options.choices(it, {}) for it in self.files}
        self.facts: dict[str, FileFacts] = {}

    def classify_files(
        self, mapper: Mapper = map, formats: tuple[Format, ...] = (), read: Read | None = None
    ) -> None:
        names = [it for it in worth_opening(self.files, self._limits.files) if it not in self.facts]
        context = partial(ReadContext, limits=self._limits, formats=formats)
        contexts = [context(name, self.choices[name]) for name in names]
        facts = mapper(partial(classify, read=read), map(self.files.get, names), contexts)
        self.facts |= zip(names, facts, strict=True)

    def role(self, name: str) -> Role:
        return self.facts[name].role if name in self.facts else "other"

    def find_runs(self, layout: Layout | None = ()) -> tuple[list[FoundRun], dict[str, str]]:
        """Return the runs, and for each file that is in none of them, why not."""
        runs = plan_runs(self.facts, self.options.layouts(layout))
        for run in runs:
            if not run.layout and self.role(run.files[0]) in LOGS:
                run.files = [name for name in run.files if not self._is_data(name)]
            gpu_logs = [name for name in (*run.files, *run.shared) if self.role(name) == "gpu"]
            run.untimed = [name for name in gpu_logs if self.facts[name].clockless]
        used = {name for run in runs for name in run.origins.values()} | self.options.files
        return runs, {it: self._why_left_out(it, layout) for it in self.files if it not in used}

    def _is_data(self, name: str) -> bool:
        is_unknown = self.role(name) == "unknown"
        return is_unknown and self.files[name].stat().st_size > LARGEST_EXTRA_BYTES

    def project(self, run: FoundRun) -> str | None:
        """Return the project that a wattline.yaml or a tracker names."""
        return self.options.project(run.files[0]) or self._tracked.project(run.files[0]) or None

    def names(self, runs: Sequence[FoundRun]) -> list[str]:
        """Return a different name for each run: its recorder's `--name`, or else its own.

        Runs that were given one name also keep their own, as in "baseline, seed-1".
        """
        own = [mask_path(run.name or self.name) for run in runs]
        job_files = [self.files.get(run.origins.get(JOB, "")) for run in runs]
        names = [given_name(path) or it for path, it in zip(job_files, own, strict=True)]
        uses = Counter(names)
        pairs = zip(names, own, strict=True)
        return [name if uses[name] == 1 or name == it else f"{name}, {it}" for name, it in pairs]

    def _why_left_out(self, name: str, given: Layout | None) -> str:
        top, layout = self.options.layout(name, given)
        if layout and settings_of(name.removeprefix(top), layout) is None:
            return "it matches no template of the layout"
        return WHY_LEFT_OUT[self.role(name)]

    def require_runs(self, runs: Sequence[FoundRun], layout: Layout | None) -> None:
        """Raise if there are no runs, with the cause."""
        if runs:
            return
        logs = [name for name in self.files if self.role(name) in LOGS]
        cause = "no file holds metrics or power."
        if logs and self.options.layouts(layout):
            cause = f"no log matches the layout. Its paths start inside the folder, as in {logs[0]}"
        raise StoreError(f"There are no runs in {self.name or 'these files'}: {cause}")

    def may_be_one_run(self, runs: Sequence[FoundRun]) -> bool:
        """Whether these may be the parts of one run: no folders, and no metric logged twice."""
        curves = [{c for it in run.origins.values() for c in self.facts[it].curves} for run in runs]
        loose = not any("/" in name for run in runs for name in run.origins.values())
        return loose and max(Counter(chain(*curves)).values(), default=0) == 1


def sweep_limits(limits: Limits) -> Limits:
    return replace(limits, files=FILES_FACTOR * limits.files)


def _unpacked(files: Mapping[str, Path], scratch: Path, limits: Limits) -> dict[str, Path]:
    """Replace each archive at the top by a folder. `a.zip` gives `a/`, unless it holds one."""
    found = dict(files)
    for name, path in files.items():
        if "/" not in name and (members := unpack(name, path, scratch, sweep_limits(limits))):
            del found[name]
            top = top_folder(members)
            stem = top or re.sub(r"(\.tar)?\.\w+$", "", name) or "archive"
            prefix = free_name(stem, {other.partition("/")[0] for other in found})
            found |= {f"{prefix}/{m.removeprefix(f'{top}/')}": it for m, it in members.items()}
    if len(found) == 1 and (cause := why_not_unpacked(*found.values())):
        raise StoreError(cause)
    return found


def run_names(timeline: Timeline, paths: Mapping[str, Path]) -> list[str]:
    """Return the names of the runs that a timeline's files form, with no more parsing."""
    top = top_folder(paths)
    files = {name.removeprefix(f"{top}/"): path for name, path in paths.items()}
    read = {it.name.removeprefix(f"{top}/"): it for it in timeline.sources}
    facts = {n: classify(files[n], ReadContext(n), lambda _, its: read[its.path]) for n in read}
    layouts = {}
    with suppress(StoreError):  # the run is shown whatever has become of its wattline.yaml
        layouts = FolderOptions.among(files).layouts(())
    return [plan.name or top or "the folder's own" for plan in plan_runs(facts, layouts)]


def listed_names(names: Sequence[str]) -> str:
    """Return words such as "18 runs: a, b, c and 15 more"."""
    more = f" and {len(names) - NAMES_SHOWN:,} more" if len(names) > NAMES_SHOWN else ""
    return f"{len(names):,} runs: {', '.join(names[:NAMES_SHOWN])}{more}"
