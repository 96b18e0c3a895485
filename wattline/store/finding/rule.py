"""The rule for which files form a run. docs/folders.md says it in words.

A file's key is its path without the words that only name a kind of file, such as `logs`, `train`
or `gpu`. Training logs with one key form a run, and the other files join by their keys.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import PurePosixPath
from typing import Any, Literal, NamedTuple

from wattline.analysis.settings import natural_order
from wattline.recorder.folder import JOB, MARKERS
from wattline.recorder.script import SPLIT_WORDS
from wattline.store.finding import names

# An unknown file may be a log that cannot be read. A store is a tracker's that cannot be read.
Role = Literal["training", "gpu", "store", "config", "unknown", "other"]
_Key = tuple[str, ...]
_FIRST_RANK = re.compile(r"rank[_-]?0*[01](?!\d)", re.IGNORECASE)
_STAGE = re.compile(r"(eval|val|test|infer|predict)[a-z]*_.*|(epoch|step|iter)_?\d+")
_SWEEP_TABLE = re.compile(r".*(summary|results|leaderboard|sweep|runs).*\.(csv|tsv|json|txt|xlsx)")
_LOG_SUFFIXES = (".log", ".out", ".err", ".jsonl", ".wandb")


@dataclass(frozen=True)
class FileKind:
    """What the rule needs to know of a file's content."""

    role: Role
    has_power: bool = False  # true of GPU logs, and of training logs that hold readings too
    first_step: float | None = None  # of a log that starts well into training
    curves: frozenset[str] = frozenset()  # the names of those that a log starts with
    side_writer: bool = False  # TensorBoard made its folder, for `add_scalars` or `add_hparams`


@dataclass
class PlannedRun:
    name: str  # empty for the run that is the folder itself
    folder: str  # that holds all its own files
    files: list[str]
    shared: list[str] = field(default_factory=list)  # GPU logs that serve other runs too
    settings: dict[str, Any] = field(default_factory=dict)  # those that its name states

    def inner(self, name: str) -> str:
        """Return a file's name within the run."""
        return name.removeprefix(f"{self.folder}/")


class _File(NamedTuple):
    name: str
    kind: FileKind
    folders: tuple[str, ...]  # down to the last one that says whose file it is
    home: _Key  # the key of those folders
    label: str  # from the file's own name

    @property
    def base(self) -> str:
        return self.name.rpartition("/")[2]

    @property
    def directory(self) -> str:
        return names.outside_checkpoint(self.name).rpartition("/")[0]

    @property
    def key(self) -> _Key:
        return (*self.home, self.label) if self.label else self.home


def plan_runs(kinds: Mapping[str, FileKind]) -> list[PlannedRun]:
    """Return the runs that these files form, in the order of their names."""
    files = _described(kinds)
    by_role: dict[Role, list[_File]] = defaultdict(list)
    for file in files:
        by_role[file.kind.role].append(file)
    runs = _Runs(files)
    runs.add_training(by_role["training"])
    runs.drop_sweep_tables()
    runs.add_unreadable(by_role["unknown"], by_role["training"], by_role["config"])
    runs.add_gpu_logs(by_role["gpu"])
    runs.add_others([*by_role["config"], *by_role["unknown"]])
    runs.add_stores(by_role["store"])
    return runs.planned()


def _described(kinds: Mapping[str, FileKind]) -> list[_File]:
    # A recorder numbers the files of a job's further tasks, and a tracker's names are its own.
    whole = {name.rpartition("/")[0] for name in kinds if name.split("/")[-1] in (JOB, MARKERS)}
    # A job's processes are numbered from 0, though the first may log under a plain name.
    has_ranks = any(_FIRST_RANK.search(name) and "lora" not in name.lower() for name in kinds)
    respelled = str if has_ranks else names.with_rank_as_setting
    files = []
    for name in sorted(kinds, key=natural_order):
        *folders, base = name.split("/")
        label = "" if "/".join(folders) in whole else names.file_label(respelled(base))
        if kinds[name].side_writer or (len(folders) > 1 and folders[-2].startswith("attempt_")):
            folders = folders[:-1]
        while folders and not names.folder_label(respelled(folders[-1])):
            folders.pop()
        home = tuple(filter(None, map(names.folder_label, map(respelled, folders))))
        files.append(_File(name, kinds[name], tuple(folders), home, label))
    return files


class _Runs:
    """The runs found so far, each as its key and its files."""

    def __init__(self, files: Sequence[_File]) -> None:
        self._own: dict[_Key, list[_File]] = defaultdict(list)
        self._shared: dict[_Key, list[_File]] = defaultdict(list)
        self._moved: dict[_Key, _Key] = {}  # the keys of runs that became part of another
        self._configured = {f.home for f in files if f.kind.role == "config" and not f.label}
        self._inner: dict[_Key, list[_Key]] = defaultdict(list)  # the keys that start with each
        for key in dict.fromkeys(key for file in files for key in (file.home, file.key)):
            for depth in range(len(key)):
                self._inner[key[:depth]].append(key)
        homes = {file.home for file in files if file.home}
        self._folder_keys = {(*h[:-1], names.plain_label(h[-1])): h for h in homes}
        self._folder_keys |= {home: home for home in homes}

    def _key(self, file: _File) -> _Key:
        """`lr0.1.log` has the key of a folder `lr0.1`, if there is one."""
        return self._folder_keys.get(file.key, file.key) if file.label else file.home

    def _run_at(self, key: _Key) -> _Key | None:
        while key in self._moved:
            key = self._moved[key]
        return key if key in self._own else None

    def _below(self, key: _Key) -> list[_Key]:
        return [other for other in self._inner.get(key, ()) if other in self._own]

    def add_training(self, logs: Sequence[_File]) -> None:
        by_home: dict[_Key, list[_File]] = defaultdict(list)
        for log in logs:
            by_home[log.home].append(log)
        for home, beside in by_home.items():
            apart = _named_apart(beside, home in self._configured)
            for log in beside:
                named = log in apart or (log.label and log.key in self._folder_keys)
                self._own[self._key(log) if named else home].append(log)
        for key in sorted(self._own, key=len, reverse=True):
            inner = [k for k in self._below(key) if any(f.home != key for f in self._own[k])]
            for part in self._parts_of(key, inner):
                self._own[key] += self._own.pop(part)
                self._moved[part] = key

    def drop_sweep_tables(self) -> None:
        """A table of results above many runs is about them, and is no run."""
        for key, logs in list(self._own.items()):
            if all(_SWEEP_TABLE.fullmatch(log.base.lower()) for log in logs):
                others = [self._own[k] for k in self._below(logs[0].home) if k != key]
                # Runs may be named so themselves, as `results_a.csv` or `train2/results.csv`.
                alike = any(
                    f.base == logs[0].base or (f.label and _SWEEP_TABLE.fullmatch(f.base.lower()))
                    for files in others
                    for f in files
                )
                if len(others) > 1 and not alike:
                    del self._own[key]

    def _parts_of(self, key: _Key, inner: Sequence[_Key]) -> list[_Key]:
        """Return those of the subfolders under a run's logs that are no runs of their own."""
        logs = self._own[key]
        bases, depth = {log.base for log in logs}, len(logs[0].folders)

        def is_part(other: _Key) -> bool:
            files, labels = self._own[other], other[len(key) :]
            if key and _STAGE.fullmatch(labels[0]):
                return True
            if any(file.base in bases for file in files) or any(map(names.names_settings, labels)):
                return False
            only_events = all("tfevents" in file.name for file in files)
            by_tool = not all(map(names.folder_label, files[0].directory.split("/")[depth:]))
            if len(inner) == 1:
                return bool(key) or only_events or by_tool
            if other in self._configured or labels[-1].startswith("version"):
                return False
            # A trainer opens a new event folder for each attempt. Ranks have a folder each.
            attempt = only_events and names.is_time(files[0].folders[-1])
            attempt &= bool(key) or "trainer_state.json" in bases
            rank = all(re.search(r"worker|rank", file.base) for file in files)
            return attempt or rank or (key in self._configured and bool(key))

        return list(filter(is_part, inner))

    def add_unreadable(
        self, unknown: Sequence[_File], logs: Sequence[_File], configs: Sequence[_File]
    ) -> None:
        """Add a run for each that lies like the others, but of which no log can be read."""
        usual = {_shape(log) for log in logs}
        flat = {
            (log.directory, PurePosixPath(log.name).suffix)
            for log in logs
            if log.key in self._own and log.label
        }
        labelled = {self._key(config) for config in configs}
        for file in unknown:
            suffix = PurePosixPath(file.name).suffix
            is_log = suffix in _LOG_SUFFIXES or "tfevents" in file.name
            in_row = (file.directory, suffix) in flat and bool(file.label)
            in_row &= is_log or names.names_settings(file.label) or _shape(file) in usual
            key = self._key(file) if in_row else file.home
            alike = _shape(file) in usual or (is_log and key in labelled)
            if (in_row or (alike and key)) and not self._is_covered(key, in_row):
                self._own[key].append(file)

    def _is_covered(self, key: _Key, labelled: bool) -> bool:
        """Whether a run has this key or lies within it, or it lies within a run's folder."""
        around = [key] if labelled else [key[:depth] for depth in range(len(key), 0, -1)]
        return any(self._run_at(each) is not None for each in around) or bool(self._below(key))

    def add_gpu_logs(self, logs: Sequence[_File]) -> None:
        trained, counts = len(self._own), Counter(log.directory for log in logs)
        left: list[_File] = []
        for log in logs:
            # Beside runs 0 to 17, `gpu_1.csv` of four such files is a GPU's and not a run's.
            if re.fullmatch(r"\d\d?", log.label) and counts[log.directory] < trained:
                log = log._replace(label="")
            run = self._run_at(self._key(log)) if log.label else None
            if run is None and (run := self._enclosing(log)) is None:
                run = self._named_alike(log)
            (left if run is None else self._own[run]).append(log)
        usual = {_shape(f) for files in self._own.values() for f in files if f.kind.role == "gpu"}
        hosts = []
        for log in left:
            like_a_run = names.names_settings("/".join(log.key)) or _shape(log) in usual
            if self._below(self._key(log)) or (trained and not (like_a_run and log.key)):
                hosts.append(log)
            else:  # a run of readings alone
                named = log.label and (not log.home or names.names_settings(log.label))
                self._own[log.key if named else log.home].append(log)
        self._share(hosts)

    def _enclosing(self, file: _File) -> _Key | None:
        """Return the run whose folder holds this file, unless that folder holds other runs too."""
        for depth in range(len(file.home), -1, -1):
            if (run := self._run_at(file.home[:depth])) is not None:
                return None if self._below(run) else run
        return None

    def _named_alike(self, file: _File) -> _Key | None:
        """Return the one run whose name has the file's words, as `bert_101` for `gpu_101.csv`."""
        words = set(file.label.split("_"))
        alike = [
            key
            for key in (self._below(file.home) if file.label else ())
            if key[:-1] == file.home and not re.fullmatch(r"\d\d?", key[-1])
            if words <= (own := set(key[-1].split("_"))) or own <= words
        ]
        return alike[0] if len(alike) == 1 else None

    def _share(self, hosts: Sequence[_File]) -> None:
        """Give each log to the runs beside it that have no readings of their own."""
        for log in hosts:
            scope = self._key(log)
            while scope and not self._below(scope) and scope not in self._own:
                scope = scope[:-1]
            near = [key for key in self._own if key[: len(scope)] == scope]
            if scope and len(near) == 1:
                self._own[near[0]].append(log)
                continue
            for key in near:
                if not any(file.kind.has_power for file in self._own[key]):
                    self._shared[key].append(log)

    def add_others(self, files: Sequence[_File]) -> None:
        placed = {file.name for own in self._own.values() for file in own}
        for file in files:
            if file.name in placed:
                continue
            run = self._run_at(self._key(file))
            if run is None and not (file.label and file.kind.role == "config"):
                run = self._enclosing(file)
            if run is not None:
                self._own[run].append(file)
            elif file.kind.role == "config":
                key = self._key(file)
                # A configuration above several runs is theirs if only their seeds differ.
                for below in self._below(key):
                    if len(self._own) == 1 or (key and names.only_repeats(below[len(key) :])):
                        self._own[below].append(file)

    def add_stores(self, stores: Sequence[_File]) -> None:
        for store in stores:
            self._own[(*store.home, store.base)].append(store)

    def planned(self) -> list[PlannedRun]:
        runs = []
        for key, own in self._own.items():
            parts = self._name_parts(key, own)
            folder = _common_folder([*(file.directory for file in own), "/".join(parts)])
            shared = [log.name for log in self._shared[key]]
            telling = [part for part in parts if names.folder_label(part) or part[-1:].isdigit()]
            files = [file.name for file in own]  # logs first, so that their errors are too
            runs.append(
                PlannedRun("/".join(parts), folder, files, shared, names.settings_in(telling))
            )
        if len({run.settings[names.VARIANT] for run in runs if names.VARIANT in run.settings}) == 1:
            alike = all(names.VARIANT in run.settings for run in runs if run.settings)
            for run in runs if alike else ():
                run.settings.pop(names.VARIANT, None)
        return sorted(runs, key=lambda run: natural_order(run.name))

    def _name_parts(self, key: _Key, own: Sequence[_File]) -> list[str]:
        first = next((file for file in own if file.home == key), own[0])
        if first.home != key:
            return [*filter(None, first.directory.split("/")), names.stem_of(first.name)]
        if self._below(key) or not key:  # as Ultralytics' `train` beside `train2`
            folder = _common_folder(file.directory for file in own)
            names_split = "tfevents" in first.name and folder.split("/")[-1] in SPLIT_WORDS
            if len(folder) > len("/".join(first.folders)) and not names_split:
                return folder.split("/")
            if not key and not any("tfevents" in f.name or f.base in (JOB, MARKERS) for f in own):
                return [names.stem_of(first.name)] if len(self._own) > 1 else []
        return [*first.folders[:-1], *map(names.without_split, first.folders[-1:])]


def _named_apart(logs: Sequence[_File], configured: bool) -> set[_File]:
    """Return those of one folder's training logs whose own names make them runs."""
    labelled = [log for log in logs if log.label]
    home, labels = logs[0].home, {log.label for log in labelled}
    if any(map(names.names_settings, labels)) and (len(labels) > 1 or len(labelled) == len(logs)):
        return {log for log in labelled if len(labels) > 1 or not configured}
    if _is_resumed(logs):
        return set()
    suffixes: dict[str, set[str]] = defaultdict(set)
    for log in logs:
        suffixes[PurePosixPath(log.base).suffix].add(log.label)
    if not home:
        alike = any(len(each) > 1 for each in suffixes.values())
        return set(labelled) if alike or len(labels) > 1 else set()
    one_run = configured or len(labelled) < len(logs) or all(map(names.is_time, labels))
    in_one_place = len({log.directory for log in labelled}) < len(labels)
    # The runs of a sweep log the same things, and the parts of one run do not.
    curves = [log.kind.curves for log in labelled if log.kind.curves]
    alike = len(curves) < 2 or any(one & other for one, other in pairwise(curves))
    return set(labelled) if in_one_place and alike and not one_run else set()


def _is_resumed(logs: Sequence[_File]) -> bool:
    """Whether these logs, named alike but for numbers, each go on from a later step."""
    first_steps: dict[str, float] = {}
    for log in logs:
        first_steps[log.label] = max(first_steps.get(log.label, 0), log.kind.first_step or 0)
    alike = len({re.sub(r"[\d_.]|part", "", label) for label in first_steps} - {""}) <= 1
    steps = [first_steps[label] for label in sorted(first_steps, key=natural_order)]
    return alike and len(steps) > 1 and all(one < other for one, other in pairwise(steps))


def _shape(file: _File) -> str:
    return "tfevents" if "tfevents" in file.base else re.sub(r"\d+", "0", file.base)


def _common_folder(folders: Iterable[str]) -> str:
    common = []
    for parts in zip(*(folder.split("/") for folder in folders), strict=False):
        if len(set(parts)) > 1:
            break
        common.append(parts[0])
    return "/".join(common)
