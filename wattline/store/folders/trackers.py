"""Replaces the trackers' stores among a folder's files by a folder of plain files for each run."""

import hashlib
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from wattline.data_loaders.errors import LoadError
from wattline.data_loaders.limits import Limits
from wattline.data_loaders.parser import ReadContext
from wattline.data_loaders.trackers.codecarbon import codecarbon_runs, is_emissions_table
from wattline.data_loaders.trackers.mlflow import folder_run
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
WrittenRun = tuple[TrackedRun, dict[str, Path]]  # the run's own `files` are emptied


@dataclass
class TrackerStore:
    """A tracker's database or folder among a folder's files, with a function that reads it."""

    name: str  # of its file, or of its run's folder
    place: str  # the folder in which its runs appear
    files: list[str]  # that its runs replace
    read: Callable[[], Iterable[TrackedRun | None] | None]
    extras: dict[str, str] = field(default_factory=dict)  # files that move into its one run
    is_folder: bool = False

    def hidden_files(self, was_read: bool) -> list[str]:
        """Return the files that go into no run. W&B's debug logs would pass for a training's."""
        return [it for it in self.files if was_read or _WANDB_DEBUG_LOG.search(it)]


def find_stores(files: Mapping[str, Path], limits: Limits, jobs: bool) -> list[TrackerStore]:
    """Return the stores of MLflow and W&B among these files.

    With `jobs`, CodeCarbon's table counts as one too, unless training logs lie beside it.
    """
    bases = {_parent(name) for name in files if name.endswith(("meta.yaml", ".wandb"))}
    within: dict[str, dict[str, str]] = {base: {} for base in bases}
    for name in files if bases else ():
        for base in filter(within.__contains__, _ancestors(name)):
            within[base][name.removeprefix(f"{base}/")] = name
    stores = list(_mlflow_folders(files, within, limits)) + _wandb_stores(files, within)
    for name, path in files.items():
        folder, suffix = _parent(name), Path(name).suffix.lower()
        if suffix in STORE_SUFFIXES and suffix != ".wandb":
            own = [each for each in (name, f"{name}-wal", f"{name}-shm") if each in files]
            read = partial(stored_runs, path, files.get(f"{name}-wal"))
            stores.append(TrackerStore(name, folder, own, read))
        elif jobs and suffix == ".csv":
            with suppress(OSError):
                if is_emissions_table(path) and not _serves_logs(folder, files, limits):
                    divide = partial(_several_jobs, path, limits)
                    stores.append(TrackerStore(name, folder, [name], divide))
    return stores


def _wandb_stores(
    files: Mapping[str, Path], within: Mapping[str, Mapping[str, str]]
) -> list[TrackerStore]:
    """A resumed run has a folder for each attempt, in which `run-ID.wandb` has the same name."""
    stores: dict[tuple[str, str], tuple[TrackerStore, list[Path]]] = {}
    names = [name for name in files if name.lower().endswith(".wandb")]
    unclaimed = set(files if names else ())
    for name in sorted(names, key=lambda name: name.replace("offline-run-", "run-")):
        place, own = _parent(name), Path(name).name
        inside = within.get(place, {})
        if "files/wandb-history.jsonl" in inside:
            continue  # an old client wrote the same as plain files
        if "logs/debug-internal.log" in inside or re.search(r"run-\d{8}_[^/]*$", place):
            place = _parent(place)
        else:
            inside = {own: name}
        if (place, own) not in stores:
            paths: list[Path] = []
            stores[place, own] = TrackerStore(name, place, [], partial(wandb_runs, paths)), paths
        store, paths = stores[place, own]
        paths.append(files[name])
        store.files += inside.values()
        # Beside its runs' folders, W&B links to the debug logs of the latest.
        links = {f"{place}/debug{it}.log".lstrip("/") for it in ("", "-internal")}
        if links <= unclaimed:
            store.files += sorted(links)
            unclaimed -= links
        for short, full in inside.items():
            if full != name and not _WANDB_OWN.fullmatch(short):
                store.extras[numbered(short, len(paths))] = full
    return [store for store, _ in stores.values()]


def _several_jobs(path: Path, limits: Limits) -> list[TrackedRun] | None:
    runs = codecarbon_runs(path, limits)
    return runs if len(runs) > 1 else None


def _serves_logs(folder: str, files: Mapping[str, Path], limits: Limits) -> bool:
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
            extras = {
                name: full for name, full in inside.items() if not _MLFLOW_OWN.fullmatch(name)
            }
            read = partial(_one_run, own, above, limits)
            yield TrackerStore(folder, place, list(inside.values()), read, extras, is_folder=True)


def _one_run(files: dict[str, Path], above: Path | None, limits: Limits) -> list[TrackedRun | None]:
    return [folder_run(files, above, limits)]


def write_runs(store: TrackerStore, scratch: Path) -> list[WrittenRun] | None:
    """Write a store's runs into `scratch`, each file named by its content.

    Returns None for a file that stays as it is. If it is a store, reading it says what is wrong.
    """
    try:
        if (runs := store.read()) is None:
            return None
        written = [(replace(it, files={}), _written(it.files, scratch)) for it in runs if it]
    except (LoadError, OSError) as error:
        if not store.is_folder:
            return None
        cause = job_line("unreadable", 0, cause=str(error))
        return [(TrackedRun((store.name.rpartition("/")[2],)), _written({JOB: cause}, scratch))]
    return written if written or store.is_folder else None


def _written(files: Mapping[str, bytes], scratch: Path) -> dict[str, Path]:
    paths = {name: scratch / hashlib.sha256(data).hexdigest()[:32] for name, data in files.items()}
    for name, path in paths.items():
        if not path.exists():
            path.write_bytes(files[name])
    return paths


class RunFolders:
    """Makes up a folder name for each tracked run, so that the rule never joins two of them."""

    def __init__(self) -> None:
        self._taken: set[tuple[str, ...]] = set()
        self._projects: dict[str, str] = {}  # by folder

    def project(self, name: str) -> str | None:
        """Return the tracker's experiment or project, if this file is of a tracked run."""
        return next(filter(None, map(self._projects.get, _ancestors(name))), None)

    def name(self, place: str, run: TrackedRun) -> str:
        parts = run.name
        *outer, own = (re.sub(r"[/\\]", "_", part).strip(". ") or "run" for part in parts or [""])
        outer, folder, number = [*filter(None, place.split("/")), *outer], own, 0
        above = tuple(filter(None, map(folder_label, outer)))
        while not (label := folder_label(folder)) or (*above, label) in self._taken:
            number += 1 if number or not label else 2
            folder = f"{own}_run{number}"
        self._taken.add((*above, label))
        self._projects[name := usable_name([*outer, folder])] = run.project
        return name


def with_tracked_runs(
    files: Mapping[str, Path], scratch: Path, limits: Limits, folders: RunFolders | None = None
) -> dict[str, Path]:
    """Return the files with each store that can be read replaced by its runs' files.

    Without `folders` to name them, the files are for one run, and CodeCarbon's table stays whole.
    """
    found, jobs, folders = dict(files), bool(folders), folders or RunFolders()
    for store in find_stores(files, limits, jobs):
        runs = write_runs(store, scratch)
        for name in store.hidden_files(was_read=runs is not None):
            found.pop(name, None)
        for run, written in runs or ():
            folder = folders.name(store.place, run)
            extras = {name: files[full] for name, full in store.extras.items()}
            found |= {f"{folder}/{name}": path for name, path in (extras | written).items()}
    return found


def _parent(name: str) -> str:
    return name.rpartition("/")[0]


def _ancestors(name: str) -> list[str]:
    parts = name.split("/")
    return ["/".join(parts[:depth]) for depth in range(len(parts))]
