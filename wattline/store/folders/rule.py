"""Guesses which files form a run, where no layout says so. docs/folders.md says it in words.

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

from wattline.recorder.folder import JOB, MARKERS
from wattline.recorder.split_words import SPLIT_WORDS
from wattline.store.folders import keys, names
from wattline.store.folders.classify import FileFacts
from wattline.store.folders.job_outputs import tied_outputs
from wattline.store.folders.keys import Key, KeyedFile, grouped
from wattline.store.folders.resumed import resumed_runs
from wattline.store.options.layout import Layout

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
    layout: Layout = ()  # the one that gave its files and settings; none if they are guessed

    def inner(self, name: str) -> str:
        """Return a file's name within the run."""
        return name.removeprefix(f"{self.folder}/")


def guess_runs(facts: Mapping[str, FileFacts]) -> list[PlannedRun]:
    files = keys.with_keys(facts)
    by_role = grouped(files, lambda file: file.facts.role)
    runs = _Runs(files)
    runs.add_training(by_role["training"])
    runs.drop_sweep_tables()
    runs.join_job_outputs(files)
    runs.add_unreadable(by_role["unknown"], by_role["training"], by_role["config"])
    runs.add_readings(by_role["gpu"])
    runs.add_readings(by_role["host"])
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

    def _has_below(self, key: Key) -> bool:
        return any(other in self._own for other in self._inner.get(key, ()))

    def add_training(self, logs: Sequence[KeyedFile]) -> None:
        for home, beside in grouped(logs, lambda log: log.home).items():
            apart = keys.named_apart(beside, home in self._configured)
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
        return any(self._run_at(each) is not None for each in around) or self._has_below(key)

    def add_readings(self, logs: Sequence[KeyedFile]) -> None:
        """Give each log of power to the run that it is named after or lies in, or else to many."""
        known, counts = len(self._own), Counter(log.directory for log in logs)
        longer: dict[Key, list[Key]] = defaultdict(list)
        for key in filter(None, self._own if logs else ()):
            for label in names.shortened(key[-1]):
                longer[*key[:-1], label].append(key)
        numbered = {it.name_pattern for it in logs if it.label and self._run_named_by(it, longer)}
        left: list[KeyedFile] = []
        for (_, whole), pieces in grouped(logs, _whole_log).items():
            repeated = not known and keys.are_repetitions(pieces)
            for log in pieces:
                if log.label and not repeated and log.name_pattern not in numbered:
                    log = log._replace(label=whole)
                # Beside runs 0 to 17, `gpu_1.csv` of four such files is a GPU's and not a run's.
                is_number = log.facts.has_power and re.fullmatch(r"\d\d?", log.label)
                if is_number and counts[log.directory] < known:
                    log = log._replace(label="")
                if (run := self._run_named_by(log, longer)) is None:
                    run = self._enclosing(log)
                (left if run is None else self._own[run]).append(log)
        self._add_lone_readings(left, bool(known))

    def _add_lone_readings(self, logs: Sequence[KeyedFile], beside_runs: bool) -> None:
        usual = {f.name_pattern for files in self._own.values() for f in files}
        hosts = []
        for home, beside in grouped(logs, lambda log: log.home).items():
            apart = not home or keys.are_several_jobs(beside)
            totals = [log for log in beside if log.facts.first_mean_w]
            for log in beside:
                like_a_run = names.names_settings("/".join(log.key)) or log.name_pattern in usual
                if self._has_below(self._key(log)) or (
                    beside_runs and not (like_a_run and log.key)
                ):
                    hosts.append(log)
                    continue
                first = next((it for it in totals if _same_sensors(it, log)), log)
                is_named = apart or names.names_settings(first.label)
                self._own[first.key if is_named else home].append(log)
        self._share(hosts)

    def _run_named_by(self, log: KeyedFile, longer: Mapping[Key, list[Key]]) -> Key | None:
        """Return the run `bert_101` for `gpu_101.csv` or `bert_101_watts.csv`, if it alone fits.

        `longer` has the runs by each key that is theirs with some words left out.
        """
        if not log.label:
            return None
        if (run := self._run_at(self._key(log))) is not None:
            return run
        # A short number in a GPU log's name is more often a GPU's or a host's than a run's.
        labels = names.shortened(log.label)
        labels = {it for it in labels if not (log.facts.has_power and re.fullmatch(r"\d\d?", it))}
        shorter = [(*log.home, it) for it in labels if (*log.home, it) in self._own]
        most = max((key[-1].count("_") for key in shorter), default=0)
        alike = longer.get(log.key) or [key for key in shorter if key[-1].count("_") == most]
        return alike[0] if len(alike) == 1 else None

    def _enclosing(self, file: KeyedFile) -> Key | None:
        """Return the run whose folder holds this file, unless that folder holds other runs too."""
        for depth in range(len(file.home), -1, -1):
            if (run := self._run_at(file.home[:depth])) is not None:
                return None if self._has_below(run) else run
        return None

    def _share(self, hosts: Sequence[KeyedFile]) -> None:
        """Give each log to the runs beside it that have no readings of their own."""
        for log in hosts:
            scope, has_power = self._key(log), log.facts.has_power
            while scope and not self._has_below(scope) and scope not in self._own:
                scope = scope[:-1]
            near = [key for key in self._own if key[: len(scope)] == scope]
            if scope and len(near) == 1:
                self._own[near[0]].append(log)
                continue
            for key in near:
                own = (it.facts for it in self._own[key])
                if not any(it.has_power if has_power else it.role == "host" for it in own):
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
        runs, repeats = [], defaultdict(list)
        for key, own in self._own.items():
            parts = self._name_parts(key, own)
            folder = common_folder([*(file.directory for file in own), "/".join(parts)])
            shared = [log.name for log in self._shared[key]]
            telling = [part for part in parts if names.folder_label(part) or part[-1:].isdigit()]
            files = [file.name for file in own]  # logs first, so that their errors are too
            run = PlannedRun("/".join(parts), folder, files, shared, names.settings_in(telling))
            runs.append(run)
            found = names.repetition_in(telling)
            # Stamped training logs with no readings are mostly tries at changing code.
            counts = found and (isinstance(found[1], int) or any(it.facts.has_power for it in own))
            if found and counts and not (run.settings or names.job_of_output(files[0])):
                repeats[found[0]].append((found[1], run))
        if len({run.settings[names.VARIANT] for run in runs if names.VARIANT in run.settings}) == 1:
            alike = all(names.VARIANT in run.settings for run in runs if run.settings)
            for run in runs if alike else ():
                run.settings.pop(names.VARIANT, None)
        # Trainings that are all called `model_N` are more often different tries than repetitions.
        if len(repeats) > 1 or all(own[0].facts.role != "training" for own in self._own.values()):
            _mark_repetitions(repeats)
        return runs

    def _name_parts(self, key: Key, own: Sequence[KeyedFile]) -> list[str]:
        first = next((file for file in own if file.home == key), own[0])
        if first.home != key:
            return [*filter(None, first.directory.split("/")), names.stem_of(first.name)]
        if self._has_below(key) or not key:  # as Ultralytics' `train` beside `train2`
            folder = common_folder(file.directory for file in own)
            names_split = "tfevents" in first.name and folder.split("/")[-1] in SPLIT_WORDS
            if len(folder) > len("/".join(first.folders)) and not names_split:
                return folder.split("/")
            if not key and not any("tfevents" in f.name or f.base in (JOB, MARKERS) for f in own):
                return [names.stem_of(first.name)] if len(self._own) > 1 else []
        return [*first.folders[:-1], *map(names.without_split, first.folders[-1:])]


def _mark_repetitions(repeats: Mapping[Key, list[tuple[int | str, PlannedRun]]]) -> None:
    """Give `vgg_1` and `vgg_2` one variant, to be averaged by, but not `vgg_16` and `vgg_19`."""
    common = common_folder("/".join(stem[:-1]) for stem in repeats)
    for stem, runs in repeats.items() if any(len(it) > 1 for it in repeats.values()) else ():
        numbers = [number for number, _ in runs if isinstance(number, int)]
        if (
            any(map(str.isalpha, "".join(stem[-1:])))
            and min(numbers, default=0) <= 1
            and max(numbers, default=0) <= 2 * len(runs)
        ):
            variant = "/".join(stem).removeprefix(f"{common}/")
            for number, run in runs:
                run.settings = {names.VARIANT: variant, names.REPETITION: number}


def _whole_log(log: KeyedFile) -> tuple[str, str]:
    """Return what the pieces of one log, and the logs of one job's GPUs, have in common."""
    return log.directory, names.file_label(names.without_piece_number(log.base))


def _same_sensors(one: KeyedFile, other: KeyedFile) -> bool:
    """Whether two logs' totals of energy are one machine's, as when each rank runs CodeCarbon."""
    means_w = one.facts.first_mean_w or 0, other.facts.first_mean_w or 0
    alike = math.isclose(*means_w, rel_tol=0.002) and one.directory == other.directory
    return alike and one.name_pattern == other.name_pattern and keys.start_together([one, other])


def common_folder(folders: Iterable[str]) -> str:
    levels = zip(*(folder.split("/") for folder in folders), strict=False)
    return "/".join(level[0] for level in takewhile(lambda it: len(set(it)) == 1, levels))
