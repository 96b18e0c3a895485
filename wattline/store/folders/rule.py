"""The rule for which files form a run. docs/folders.md says it in words.

Training logs with one key form a run, and the other files join by their keys.
"""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import PurePosixPath
from typing import Any

from wattline.analysis.scores.settings import natural_order
from wattline.recorder.folder import JOB, MARKERS
from wattline.recorder.split_words import SPLIT_WORDS
from wattline.store.folders import names
from wattline.store.folders.classify import FileFacts, Role
from wattline.store.folders.job_outputs import tied_outputs
from wattline.store.folders.keys import Key, KeyedFile, named_apart, with_keys
from wattline.store.folders.resumed import resumed_runs

_STAGE = re.compile(r"(eval|val|test|infer|predict)[a-z]*_.*|(epoch|step|iter)_?\d+")
_SWEEP_TABLE = re.compile(r".*(summary|results|leaderboard|sweep|runs).*\.(csv|tsv|json|txt|xlsx)")
_LOG_SUFFIXES = (".log", ".out", ".err", ".jsonl", ".wandb")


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


def plan_runs(facts: Mapping[str, FileFacts]) -> list[PlannedRun]:
    """Return the runs that a folder's files form, in the order of their names.

    It opens no file: `facts` has what `classify` said of each, by its path in the folder.
    """
    files = with_keys(facts)
    by_role: dict[Role, list[KeyedFile]] = defaultdict(list)
    for file in files:
        by_role[file.facts.role].append(file)
    runs = _Runs(files)
    runs.add_training(by_role["training"])
    runs.drop_sweep_tables()
    runs.join_job_outputs(files)
    runs.add_unreadable(by_role["unknown"], by_role["training"], by_role["config"])
    runs.add_gpu_logs(by_role["gpu"])
    runs.add_others([*by_role["config"], *by_role["unknown"]])
    runs.add_stores(by_role["store"])
    runs.join_resumed()
    return runs.planned()


class _Runs:
    """The runs found so far, each as its key and its files."""

    def __init__(self, files: Sequence[KeyedFile]) -> None:
        self._own: dict[Key, list[KeyedFile]] = defaultdict(list)
        self._shared: dict[Key, list[KeyedFile]] = defaultdict(list)
        self._moved: dict[Key, Key] = {}  # the keys of runs that became part of another
        self._configured = {f.home for f in files if f.facts.role == "config" and not f.label}
        self._inner: dict[Key, list[Key]] = defaultdict(list)  # the keys that start with each
        for key in dict.fromkeys(key for file in files for key in (file.home, file.key)):
            for depth in range(len(key)):
                self._inner[key[:depth]].append(key)
        homes = {file.home for file in files if file.home}
        self._folder_keys = {(*h[:-1], names.plain_label(h[-1])): h for h in homes}
        self._folder_keys |= {home: home for home in homes}

    def _key(self, file: KeyedFile) -> Key:
        """`lr0.1.log` has the key of a folder `lr0.1`, if there is one."""
        return self._folder_keys.get(file.key, file.key) if file.label else file.home

    def _run_at(self, key: Key) -> Key | None:
        while key in self._moved:
            key = self._moved[key]
        return key if key in self._own else None

    def _below(self, key: Key) -> list[Key]:
        return [other for other in self._inner.get(key, ()) if other in self._own]

    def add_training(self, logs: Sequence[KeyedFile]) -> None:
        by_home: dict[Key, list[KeyedFile]] = defaultdict(list)
        for log in logs:
            by_home[log.home].append(log)
        for home, beside in by_home.items():
            apart = named_apart(beside, home in self._configured)
            for log in beside:
                named = log in apart or (log.label and log.key in self._folder_keys)
                self._own[self._key(log) if named else home].append(log)
        for key in sorted(self._own, key=len, reverse=True):
            inner = [k for k in self._below(key) if any(f.home != key for f in self._own[k])]
            for part in self._parts_of(key, inner):
                self._own[key] += self._own.pop(part)
                self._moved[part] = key

    def drop_sweep_tables(self) -> None:
        """A file such as `results.csv` above many runs sums them up, so it is not a run."""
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

    def join_job_outputs(self, files: Sequence[KeyedFile]) -> None:
        """Move each scheduler's output to its job's run. The files named like it will follow."""
        run_of = {log: key for key, logs in self._own.items() for log in logs}
        for output, run in list(tied_outputs(files, self._own)):
            if output.home and output.home in self._own:
                continue  # it lies in a run's folder
            if (old := run_of.get(output)) is not None and old != run:
                self._own[old].remove(output)
                self._own[run].append(output)
                if not self._own[old]:
                    del self._own[old]
            if self._run_at(self._key(output)) is None:
                self._moved[self._key(output)] = run

    def _parts_of(self, key: Key, inner: Sequence[Key]) -> list[Key]:
        """Return the subfolders that are part of this run, such as its evaluations or ranks."""
        logs = self._own[key]
        bases, depth = {log.base for log in logs}, len(logs[0].folders)

        def is_part(other: Key) -> bool:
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
        self, unknown: Sequence[KeyedFile], logs: Sequence[KeyedFile], configs: Sequence[KeyedFile]
    ) -> None:
        """List an unreadable log as a run if its path resembles the other runs' logs."""
        usual = {log.name_pattern for log in logs}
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
            in_row &= is_log or names.names_settings(file.label) or file.name_pattern in usual
            key = self._key(file) if in_row else file.home
            alike = file.name_pattern in usual or (is_log and key in labelled)
            if (in_row or (alike and key)) and not self._is_covered(key, in_row):
                self._own[key].append(file)

    def _is_covered(self, key: Key, labelled: bool) -> bool:
        """Whether this path equals, contains or is inside a run's path."""
        around = [key] if labelled else [key[:depth] for depth in range(len(key), 0, -1)]
        return any(self._run_at(each) is not None for each in around) or bool(self._below(key))

    def add_gpu_logs(self, logs: Sequence[KeyedFile]) -> None:
        trained, counts = len(self._own), Counter(log.directory for log in logs)
        left: list[KeyedFile] = []
        numbered = {log.name_pattern for log in logs if log.label and self._run_named_by(log)}
        for log in logs:
            if log.label and log.name_pattern not in numbered:
                log = log._replace(label=names.file_label(names.without_piece_number(log.base)))
            # Beside runs 0 to 17, `gpu_1.csv` of four such files is a GPU's and not a run's.
            if re.fullmatch(r"\d\d?", log.label) and counts[log.directory] < trained:
                log = log._replace(label="")
            run = self._run_at(self._key(log)) if log.label else None
            if run is None and (run := self._enclosing(log)) is None:
                run = self._named_alike(log)
            (left if run is None else self._own[run]).append(log)
        usual = {
            f.name_pattern for files in self._own.values() for f in files if f.facts.role == "gpu"
        }
        hosts = []
        for log in left:
            like_a_run = names.names_settings("/".join(log.key)) or log.name_pattern in usual
            if self._below(self._key(log)) or (trained and not (like_a_run and log.key)):
                hosts.append(log)
            else:  # a run with GPU logs alone
                first = next(it for it in left if it is log or _same_sensors(it, log))
                named = first.label and (not first.home or names.names_settings(first.label))
                self._own[first.key if named else first.home].append(log)
        self._share(hosts)

    def _run_named_by(self, file: KeyedFile) -> Key | None:
        return self._run_at(self._key(file)) or self._named_alike(file)

    def _enclosing(self, file: KeyedFile) -> Key | None:
        """Return the run whose folder holds this file, unless that folder holds other runs too."""
        for depth in range(len(file.home), -1, -1):
            if (run := self._run_at(file.home[:depth])) is not None:
                return None if self._below(run) else run
        return None

    def _named_alike(self, file: KeyedFile) -> Key | None:
        """Return the run `bert_101` for `gpu_101.csv`, if no other run has those words too."""
        words = set(file.label.split("_"))
        alike = [
            key
            for key in (self._below(file.home) if file.label else ())
            if key[:-1] == file.home and not re.fullmatch(r"\d\d?", key[-1])
            if words <= (own := set(key[-1].split("_"))) or own <= words
        ]
        return alike[0] if len(alike) == 1 else None

    def _share(self, hosts: Sequence[KeyedFile]) -> None:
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
                if not any(file.facts.has_power for file in self._own[key]):
                    self._shared[key].append(log)

    def add_others(self, files: Sequence[KeyedFile]) -> None:
        placed = {file.name for own in self._own.values() for file in own}
        for file in files:
            if file.name in placed:
                continue
            run = self._run_at(self._key(file))
            if run is None and not (file.label and file.facts.role == "config"):
                run = self._enclosing(file)
            if run is not None:
                self._own[run].append(file)
            elif file.facts.role == "config":
                key = self._key(file)
                # A configuration above several runs is theirs if only their seeds differ.
                for below in self._below(key):
                    if len(self._own) == 1 or (key and names.only_repeats(below[len(key) :])):
                        self._own[below].append(file)

    def add_stores(self, stores: Sequence[KeyedFile]) -> None:
        for store in stores:
            self._own[(*store.home, store.base)].append(store)

    def join_resumed(self) -> None:
        for later, first in list(resumed_runs(self._own)):
            if later in self._own and (run := self._run_at(first)) is not None:
                self._own[run] += self._own.pop(later)
                self._shared[run] = list(dict.fromkeys(self._shared[run] + self._shared[later]))
                self._moved[later] = run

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

    def _name_parts(self, key: Key, own: Sequence[KeyedFile]) -> list[str]:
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


def _same_sensors(one: KeyedFile, other: KeyedFile) -> bool:
    """Whether two logs' totals of energy are one machine's, as when each rank runs CodeCarbon."""
    if not (one.facts.first_mean and other.facts.first_mean):
        return False
    (start_s, mean_w), (other_s, other_w) = one.facts.first_mean, other.facts.first_mean
    alike = (one.directory, one.name_pattern) == (other.directory, other.name_pattern)
    return alike and abs(start_s - other_s) < 10 and math.isclose(mean_w, other_w, rel_tol=0.002)


def _common_folder(folders: Iterable[str]) -> str:
    levels = zip(*(folder.split("/") for folder in folders), strict=False)
    return "/".join(level[0] for level in takewhile(lambda it: len(set(it)) == 1, levels))
