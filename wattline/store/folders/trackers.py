"""Replaces the trackers' stores among a folder's files by a folder of plain files for each run."""

import hashlib
import logging
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Set
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from wattline.data_loaders.errors import LoadError
from wattline.data_loaders.limits import Limits
from wattline.data_loaders.parser import ReadContext
from wattline.data_loaders.trackers.codecarbon import codecarbon_runs, is_emissions_table
from wattline.data_loaders.trackers.mlflow import folder_runs
from wattline.data_loaders.trackers.stores import STORE_SUFFIXES, stored_runs
from wattline.data_loaders.trackers.tracked_run import TrackedRun
from wattline.data_loaders.trackers.wandb import wandb_runs
from wattline.recorder.files import usable_name
from wattline.recorder.folder import JOB, numbered
from wattline.recorder.job_file import job_line
from wattline.store.folders.classify import classify, may_hold_logs
from wattline.store.folders.names import folder_label

_MLFLOW_OWN = re.compile(r"meta\.yaml|(metrics|params|tags|inputs|outputs)/.*")
_WANDB_OWN = re.compile(r"[^/]*\.wandb.*|logs/.*|tmp/.*|files/(config\.yaml|wandb-.*|require.*)")
_WANDB_DEBUG_LOG = re.compile(r"(?:^|(?<!files)/)debug[^/]*\.log$")
_WrittenRun = tuple[TrackedRun, dict[str, Path]]  # the run's own `files` are emptied


@dataclass
class TrackerStore:
    """A tracker's database or folder among a folder's files, with a function that reads it."""

    name: str  # of its file, or of its run's folder
    place: str  # the folder in which its runs appear
    files: list[str]  # that its runs replace
    read: Callable[[], Iterable[TrackedRun] | None]
    extras: dict[str, str] = field(default_factory=dict)  # files that move into its one run


class TrackedFiles:
    """The plain files that stand for the runs of a folder's stores. They are written to `scratch`.

    A watched folder calls `update` again whenever a store has changed.
    """

    def __init__(self, scratch: Path) -> None:
        self.scratch = scratch
        self.runs: dict[str, list[_WrittenRun] | None] = {}  # by store; None if it is not read
        self.made: dict[str, Path] = {}  # by their names in the folder
        self.hidden: set[str] = set()  # the stores' own files, which go into no run
        self._folders: dict[str, tuple[TrackerStore, str]] = {}  # of each run, with its project

    def update(self, stores: Iterable[TrackerStore], changed: Set[str] = frozenset()) -> None:
        """Read the stores that are new or have a `changed` file. One that fails keeps its runs."""
        # A store that was there before comes first, so that its runs keep their names.
        known, order = self.runs, {name: number for number, name in enumerate(self.runs)}
        self.runs, self.made, self.hidden, self._folders = {}, {}, set(), {}
        taken: set[tuple[str, ...]] = set()
        for store in sorted(stores, key=lambda it: order.get(it.name, len(order))):
            runs = known.get(store.name)
            if store.name not in known or not changed.isdisjoint(store.files):
                if (new := self._written_runs(store)) is None and runs:
                    logging.getLogger("wattline").warning("Cannot read %r for now.", store.name)
                runs = runs if new is None else new
            self.runs[store.name] = runs
            # W&B's debug logs would pass for a training's.
            debug_logs = filter(_WANDB_DEBUG_LOG.search, store.files)
            self.hidden.update(debug_logs if runs is None else store.files)
            for run, written in runs or ():
                self._folders[folder := _run_folder(store.place, run, taken)] = store, run.project
                self.made |= {f"{folder}/{name}": path for name, path in written.items()}

    def replacing(self, files: Mapping[str, Path], stores: list[TrackerStore]) -> dict[str, Path]:
        """Return the files with each of the stores that can be read replaced by its runs' files."""
        self.update(stores)
        found = {name: path for name, path in files.items() if name not in self.hidden}
        for folder, (store, _) in self._folders.items():
            found |= {f"{folder}/{name}": files[full] for name, full in store.extras.items()}
        return found | self.made

    def project(self, name: str) -> str | None:
        """Return the tracker's experiment or project, if this file is of a tracked run."""
        return next((self._folders[it][1] for it in _ancestors(name) if it in self._folders), None)

    def originals(self, name: str) -> list[str]:
        """Return the files in the folder that change when this one does."""
        return self._folders[_parent(name)][0].files if name in self.made else [name]

    def _written_runs(self, store: TrackerStore) -> list[_WrittenRun] | None:
        """Return None for a file that stays as it is. If it is a store, reading it says why."""
        is_file = store.name in store.files
        try:
            runs = store.read() or ()
            written = [(replace(it, files={}), self._written(it.files)) for it in runs]
        except (LoadError, OSError) as error:
            cause = {JOB: job_line("unreadable", 0, cause=str(error))}
            name = store.name.rpartition("/")[2]
            return None if is_file else [(TrackedRun((name,)), self._written(cause))]
        # A database with no runs may be another program's. A folder with none is a deleted run.
        return None if is_file and not written else written

    def _written(self, files: Mapping[str, bytes]) -> dict[str, Path]:
        """Each file is named by its content, so one that has not changed keeps its path."""
        paths = {}
        for name, content in files.items():
            paths[name] = self.scratch / hashlib.sha256(content).hexdigest()[:32]
            if not paths[name].exists():
                paths[name].write_bytes(content)
        return paths


def _run_folder(place: str, run: TrackedRun, taken: set[tuple[str, ...]]) -> str:
    """Make up a folder for a run, with a key that is not `taken`, so that no two are joined."""
    *outer, own = (re.sub(r"[/\\]", "_", part).strip(". ") or "run" for part in run.name or [""])
    outer, folder, number = [*filter(None, place.split("/")), *outer], own, 0
    above = tuple(filter(None, map(folder_label, outer)))
    while not (label := folder_label(folder)) or (*above, label) in taken:
        number += 1 if number or not label else 2
        folder = f"{own}_run{number}"
    taken.add((*above, label))
    return usable_name([*outer, folder])


def tracker_stores(files: Mapping[str, Path], limits: Limits) -> list[TrackerStore]:
    """Return the stores of MLflow and W&B among these files."""
    bases = {_parent(name) for name in files if name.endswith(("meta.yaml", ".wandb"))}
    within: dict[str, dict[str, str]] = {base: {} for base in sorted(bases)}
    for name in files if bases else ():
        for base in filter(within.__contains__, _ancestors(name)):
            within[base][name.removeprefix(f"{base}/")] = name
    stores = [*_mlflow_folders(files, within, limits), *_wandb_stores(files, within)]
    for name in files:
        if name.lower().endswith(STORE_SUFFIXES) and not name.lower().endswith(".wandb"):
            own = [each for each in (name, f"{name}-wal", f"{name}-shm") if each in files]
            read = partial(stored_runs, files[name], files.get(f"{name}-wal"))
            stores.append(TrackerStore(name, _parent(name), own, read))
    return stores


def stores_of_many_runs(files: Mapping[str, Path], limits: Limits) -> list[TrackerStore]:
    """Return the trackers' stores, and CodeCarbon's tables unless training logs lie beside them."""
    stores = tracker_stores(files, limits)
    for name, path in files.items():
        is_table = name.lower().endswith(".csv") and is_emissions_table(path)
        if is_table and not _has_training(_parent(name), files, limits):
            read = partial(codecarbon_runs, path, limits)
            stores.append(TrackerStore(name, _parent(name), [name], read))
    return stores


def _wandb_stores(
    files: Mapping[str, Path], within: Mapping[str, Mapping[str, str]]
) -> Iterator[TrackerStore]:
    """A resumed run has a folder for each attempt, in which `run-ID.wandb` has the same name."""
    attempts: dict[tuple[str, str], dict[str, Mapping[str, str]]] = {}
    names = [name for name in files if name.lower().endswith(".wandb")]
    for name in sorted(names, key=lambda name: name.replace("offline-run-", "run-")):
        place, _, base = name.rpartition("/")
        inside = within.get(place, {})
        if "files/wandb-history.jsonl" in inside:
            continue  # an old client wrote the same as plain files
        if "logs/debug-internal.log" in inside or re.search(r"run-\d{8}_[^/]*$", place):
            attempts.setdefault((_parent(place), base), {})[name] = inside
        else:
            attempts.setdefault((place, base), {})[name] = {base: name}
    for (place, _), folders in attempts.items():
        # Beside its runs' folders, W&B links to the debug logs of the latest.
        links = {f"{place}/debug{it}.log".lstrip("/") for it in ("", "-internal")}
        own, extras = list(links) if links <= files.keys() else [], dict[str, str]()
        for number, inside in enumerate(folders.values(), 1):
            own += inside.values()
            extras |= {
                numbered(k, number): v for k, v in inside.items() if not _WANDB_OWN.fullmatch(k)
            }
        read = partial(wandb_runs, [files[name] for name in folders])
        yield TrackerStore(next(iter(folders)), place, own, read, extras)


def _has_training(folder: str, files: Mapping[str, Path], limits: Limits) -> bool:
    while folder and not folder_label(folder.rpartition("/")[2]):
        folder = _parent(folder)
    return any(
        name.endswith(STORE_SUFFIXES)
        or classify(path, ReadContext(name, limits=limits)).role == "training"
        for name, path in files.items()
        if name.startswith(f"{folder}/".lstrip("/")) and may_hold_logs(Path(name), False)
    )


def _mlflow_folders(
    files: Mapping[str, Path], within: Mapping[str, Mapping[str, str]], limits: Limits
) -> Iterator[TrackerStore]:
    for folder, inside in within.items():
        has_id = re.fullmatch(r"(.*/)?(m-)?[0-9a-f]{32}", folder)
        if "meta.yaml" in inside and (has_id or any(n.startswith("tags/mlflow.") for n in inside)):
            if any(re.fullmatch(r"[0-9a-f]{32}/meta\.yaml", name) for name in inside):
                continue  # an experiment has tags too
            above = files.get(f"{_parent(folder)}/meta.yaml".lstrip("/")) if folder else None
            own = {name: files[full] for name, full in inside.items()}
            place = re.sub(r"(^|/)mlruns$", "", _parent(_parent(folder)))
            extras = {name: it for name, it in inside.items() if not _MLFLOW_OWN.fullmatch(name)}
            read = partial(folder_runs, own, above, limits)
            yield TrackerStore(folder, place, list(inside.values()), read, extras)


def _parent(name: str) -> str:
    return name.rpartition("/")[0]


def _ancestors(name: str) -> list[str]:
    parts = name.split("/")
    return ["/".join(parts[:depth]) for depth in range(len(parts))]
