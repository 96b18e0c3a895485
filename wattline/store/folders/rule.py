"""Says which files form a run: as a layout says, or else by a guess. See docs/folders.md.

The guess is that training logs with one key form a run, and the other files join by their keys.
The user corrects it with a layout, Merge or Split, so a tree that it misses needs no new rule.
"""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import combinations, takewhile
from typing import Any, get_args

from wattline.analysis.scores.settings import comparable, natural_order
from wattline.recorder.folder import JOB, MARKERS
from wattline.recorder.masking import mask
from wattline.store.file_names import free_name
from wattline.store.folders import keys, names
from wattline.store.folders.classify import READINGS, FileFacts, Role
from wattline.store.folders.keys import Key, KeyedFile, grouped
from wattline.store.options.layout import Layout, settings_of

_STAGE = re.compile(r"(eval|val|test|infer|predict)[a-z]*_.*|(epoch|step|iter)_?\d+")
_SWEEP_TABLE = re.compile(r".*(summary|results|leaderboard|sweep|runs).*\.(csv|tsv|json|txt|xlsx)")
_LOG_NAME = re.compile(r".*\.(log|out|err|jsonl|wandb)|.*tfevents.*")
_Settings = frozenset[tuple[str, str]]


@dataclass
class FoundRun:
    """A run of a folder. Its files are named by their paths in the folder."""

    name: str  # empty for the run that is the folder itself
    folder: str  # that holds all its own files
    files: list[str]  # its logs first, so that their errors are too
    shared: list[str]  # GPU logs that serve other runs too
    settings: dict[str, Any]  # those that its name states
    layout: Layout = ()  # the one that gave its files and settings; none if they are guessed
    untimed: list[str] = field(default_factory=list)  # the GPU logs that have no times

    @cached_property
    def origins(self) -> dict[str, str]:
        """Each file's name in the folder, by its name within the run."""
        origins: dict[str, str] = {}
        for name in (*self.files, *self.shared):
            origins[free_name(name.removeprefix(f"{self.folder}/"), origins)] = name
        return origins

    def described(self) -> dict[str, Any]:
        """Return what a user needs to check the grouping."""
        files = list(self.origins.values())
        return {"name": self.name, "settings": mask(self.settings), "files": files}


def plan_runs(facts: Mapping[str, FileFacts], layouts: Mapping[str, Layout]) -> list[FoundRun]:
    """Return the runs that a folder's files form, in the order of their names.

    It opens no file: `facts` has what `classify` said of each, by its path in the folder.
    `layouts` are by the folder that they describe, which is empty or ends in a slash.
    """
    runs, left = list[FoundRun](), dict(facts)
    for folder in sorted(layouts, key=len, reverse=True):
        inside = {name: left.pop(name) for name in list(left) if name.startswith(folder)}
        runs += _laid_out(inside, folder, layouts[folder])
    return sorted([*runs, *_guessed(left)], key=lambda run: natural_order(run.name))


def _laid_out(facts: Mapping[str, FileFacts], top: str, layout: Layout) -> Iterator[FoundRun]:
    """Files with the same settings are one run.

    A configuration or a GPU log with only some of a run's settings, as `{model}/gpu.csv` beside
    `{model}/{seed}.log`, serves each run that has those.
    """
    files: dict[_Settings, list[str]] = defaultdict(list)
    in_order: dict[_Settings, dict[str, str]] = {}
    logs_first = sorted(facts, key=lambda it: (get_args(Role).index(facts[it].role), it))
    for name in logs_first:
        settings = settings_of(name.removeprefix(top), layout)
        if settings is not None and facts[name].role != "other":
            files[key := frozenset(settings.items())].append(name)
            in_order.setdefault(key, settings)
    roles = {key: {facts[name].role for name in names} for key, names in files.items()}
    sizes = sorted(set(map(len, files)))

    def above(key: _Settings) -> list[_Settings]:
        parts = (frozenset(it) for n in sizes if n < len(key) for it in combinations(key, n))
        return [it for it in parts if it in files and "training" not in roles[it]]

    served = {key: above(key) for key in files if roles[key] != {"config"}}
    serving = set[_Settings]().union(*served.values())
    for key in served.keys() - serving:
        outer = sorted(name for it in served[key] for name in files[it])
        own = files[key] + [name for name in outer if facts[name].role == "config"]
        shared = [name for name in outer if facts[name].role in READINGS - roles[key]]
        run_name = (top + "/".join(in_order[key].values())).rstrip("/")
        folder = _common_folder([run_name, *(name.rpartition("/")[0] for name in files[key])])
        stated = {setting: comparable(text) for setting, text in in_order[key].items()}
        yield FoundRun(run_name, folder, own, shared, stated, layout)


def _guessed(facts: Mapping[str, FileFacts]) -> list[FoundRun]:
    files = keys.with_keys(facts)
    by_role = grouped(files, lambda file: file.facts.role)
    runs = _Runs(files)
    runs.add_training(by_role["training"])
    runs.join_job_outputs(files)
    runs.add_unreadable(by_role["unknown"], by_role["training"])
    runs.add_readings(by_role["gpu"])
    runs.add_readings(by_role["host"])
    runs.add_others([*by_role["config"], *by_role["unknown"]])
    for store in by_role["store"]:
        runs.own[(*store.home, store.base)].append(store)
    for later, first in list(keys.resumed_runs(runs.own)):
        runs.join(later, first)
    return _with_variants(runs.found())


class _Runs:
    """The runs found so far, each as its key and its files."""

    def __init__(self, files: Sequence[KeyedFile]) -> None:
        self.own: dict[Key, list[KeyedFile]] = defaultdict(list)
        self._shared: dict[Key, list[KeyedFile]] = defaultdict(list)
        self._moved: dict[Key, Key] = {}  # the keys of runs that became part of another
        self._configured = {f.home for f in files if f.facts.role == "config" and not f.label}
        self._config_keys = {file.key for file in files if file.facts.role == "config"}
        self._homes = {file.home for file in files}
        self._inner: dict[Key, list[Key]] = defaultdict(list)  # the keys that start with each
        for key in dict.fromkeys(key for file in files for key in (file.home, file.key)):
            for depth in range(len(key)):
                self._inner[key[:depth]].append(key)

    def _run_at(self, key: Key) -> Key | None:
        while key in self._moved:
            key = self._moved[key]
        return key if key in self.own else None

    def _below(self, key: Key) -> list[Key]:
        return [other for other in self._inner.get(key, ()) if other in self.own]

    def _has_below(self, key: Key) -> bool:
        return any(other in self.own for other in self._inner.get(key, ()))

    def _enclosing(self, file: KeyedFile) -> Key | None:
        """Return the run whose folder holds this file, unless that folder holds other runs too."""
        for depth in range(len(file.home), -1, -1):
            if (run := self._run_at(file.home[:depth])) is not None:
                return None if self._has_below(run) else run
        return None

    def join(self, part: Key, whole: Key) -> None:
        if part in self.own and (run := self._run_at(whole)) is not None:
            self.own[run] += self.own.pop(part)
            self._shared[run] = list(dict.fromkeys(self._shared[run] + self._shared[part]))
            self._moved[part] = run

    def add_training(self, logs: Sequence[KeyedFile]) -> None:
        for home, beside in grouped(logs, lambda log: log.home).items():
            apart = keys.named_apart(beside, home in self._configured)
            for log in beside:
                self.own[log.key if log in apart or log.key in self._homes else home].append(log)
        for key in sorted(self.own, key=len, reverse=True):
            inner = [k for k in self._below(key) if any(f.home != key for f in self.own[k])]
            for part in [it for it in inner if self._is_part(it, key, is_alone=len(inner) == 1)]:
                self.join(part, key)
        # A file such as `results.csv` above many runs sums them up, unless theirs are named so too.
        for key, own in list(self.own.items()):
            if all(_SWEEP_TABLE.fullmatch(log.base.lower()) for log in own):
                others = [self.own[it][0].base for it in self._below(own[0].home) if it != key]
                if len(others) > 1 and not any(map(_SWEEP_TABLE.fullmatch, others)):
                    del self.own[key]

    def _is_part(self, inner: Key, key: Key, is_alone: bool) -> bool:
        """Whether a subfolder is part of the run above it, as its evaluations or attempts are."""
        files, labels = self.own[inner], inner[len(key) :]
        bases = {log.base for log in self.own[key]}
        if key and _STAGE.fullmatch(labels[0]):
            return True
        if any(file.base in bases for file in files) or any(map(names.names_settings, labels)):
            return False
        only_events = all("tfevents" in file.name for file in files)
        if is_alone:
            by_tool = not all(map(names.folder_label, files[0].directory.split("/")))
            return bool(key) or only_events or by_tool
        if inner in self._configured or labels[-1].startswith("version"):
            return False
        # A trainer opens a new event folder for each attempt. Ranks have a folder each.
        is_attempt = only_events and names.is_time(files[0].folders[-1])
        is_rank = all(re.search(r"worker|rank", file.base) for file in files)
        is_stage = bool(key) and key in self._configured  # as `a/stage1` under `a/config.yaml`
        return is_stage or is_rank or (is_attempt and (bool(key) or "trainer_state.json" in bases))

    def join_job_outputs(self, files: Sequence[KeyedFile]) -> None:
        """Move each scheduler's output to its job's run. The files named like it will follow."""
        run_of = {log: key for key, logs in self.own.items() for log in logs}
        for output, run in list(keys.tied_outputs(files, self.own)):
            if output.home and output.home in self.own:
                continue  # it lies in a run's folder
            if (old := run_of.get(output, run)) != run:
                self.own[old].remove(output)
                self.own[run].append(output)
                if not self.own[old]:
                    del self.own[old]
            if self._run_at(output.key) is None:
                self._moved[output.key] = run

    def add_unreadable(self, unknown: Sequence[KeyedFile], logs: Sequence[KeyedFile]) -> None:
        """List an unreadable log as a run if its path resembles the other runs' logs."""
        usual = {log.name_pattern for log in logs}
        rows = {(log.directory, log.suffix) for log in logs if log.label and log.key in self.own}
        for file in unknown:
            is_log = file.name_pattern in usual or _LOG_NAME.fullmatch(file.base)
            in_row = file.label and (file.directory, file.suffix) in rows
            if in_row and (is_log or names.names_settings(file.label)):
                key, around = file.key, [file.key]
            elif file.name_pattern in usual or (is_log and file.home in self._config_keys):
                key, around = file.home, [file.home[: n + 1] for n in range(len(file.home))]
            else:
                continue
            if key and all(self._run_at(it) is None for it in around) and not self._has_below(key):
                self.own[key].append(file)

    def add_readings(self, logs: Sequence[KeyedFile]) -> None:
        """Give each log of power to the run that it is named after or lies in, or else to many."""
        known, counts = len(self.own), Counter(log.directory for log in logs)
        longer: dict[Key, list[Key]] = defaultdict(list)
        for key in filter(None, self.own if logs else ()):
            for label in names.shortened(key[-1]):
                longer[*key[:-1], label].append(key)
        numbered = {it.name_pattern for it in logs if self._run_named_by(it, longer)}
        left: list[KeyedFile] = []
        for (_, whole), pieces in grouped(logs, _whole_log).items():
            repeated = not known and keys.are_repetitions(pieces)
            for log in pieces:
                if log.label and not repeated and log.name_pattern not in numbered:
                    log = log._replace(label=whole)
                # Beside runs 0 to 17, `gpu_1.csv` of four such files is a GPU's and not a run's.
                if _is_gpu_number(log, log.label) and counts[log.directory] < known:
                    log = log._replace(label="")
                run = self._run_named_by(log, longer) or self._enclosing(log)
                (left if run is None else self.own[run]).append(log)
        usual, hosts = {file.name_pattern for own in self.own.values() for file in own}, []
        for home, beside in grouped(left, lambda log: log.home).items():
            apart = not home or keys.are_several_jobs(beside)
            totals = [log for log in beside if log.facts.first_mean_w]
            for log in beside:
                like_a_run = names.names_settings("/".join(log.key)) or log.name_pattern in usual
                if self._has_below(log.key) or (known and not (like_a_run and log.key)):
                    hosts.append(log)
                    continue
                first = next((it for it in totals if _same_sensors(it, log)), log)
                is_named = apart or names.names_settings(log.label)
                self.own[first.key if is_named else home].append(log)
        for log in hosts:
            self._share(log)

    def _run_named_by(self, log: KeyedFile, longer: Mapping[Key, list[Key]]) -> Key | None:
        """Return the run `bert_101` for `gpu_101.csv` or `bert_101_watts.csv`, if it alone fits.

        `longer` has the runs by each key that is theirs with some words left out.
        """
        if log.label and (run := self._run_at(log.key)):
            return run
        labels = (it for it in names.shortened(log.label) if not _is_gpu_number(log, it))
        shorter = [(*log.home, it) for it in labels if (*log.home, it) in self.own]
        most = max((key[-1].count("_") for key in shorter), default=0)
        closest = [key for key in shorter if key[-1].count("_") == most]
        alike = longer.get((*log.home, log.label)) or closest
        return alike[0] if len(alike) == 1 else None

    def _share(self, log: KeyedFile) -> None:
        """Give a host's log to the runs beside it that have no such readings of their own."""
        scope = log.key
        while scope and not self._has_below(scope) and scope not in self.own:
            scope = scope[:-1]
        near = [key for key in self.own if key[: len(scope)] == scope]
        for key in near:
            own = (it.facts for it in self.own[key])
            if scope and len(near) == 1:
                self.own[key].append(log)
            elif not any(it.has_power if log.facts.has_power else it.role == "host" for it in own):
                self._shared[key].append(log)

    def add_others(self, files: Sequence[KeyedFile]) -> None:
        placed = {file.name for own in self.own.values() for file in own}
        for file in (it for it in files if it.name not in placed):
            is_config, run = file.facts.role == "config", self._run_at(file.key)
            if run is None and not (file.label and is_config):
                run = self._enclosing(file)
            if run is not None:
                self.own[run].append(file)
            # A configuration above several runs is theirs if only their seeds differ.
            for key in self._below(file.key) if is_config and run is None else ():
                if len(self.own) == 1 or (file.key and names.only_repeats(key[len(file.key) :])):
                    self.own[key].append(file)

    def found(self) -> list[tuple[FoundRun, list[KeyedFile]]]:
        runs = []
        for key, own in self.own.items():
            name, shared = self._name(key, own), [log.name for log in self._shared[key]]
            folder = _common_folder([*(file.directory for file in own), name])
            settings = names.settings_in(_telling(name))
            runs.append((FoundRun(name, folder, [it.name for it in own], shared, settings), own))
        return runs

    def _name(self, key: Key, own: Sequence[KeyedFile]) -> str:
        first = next((file for file in own if file.home == key), own[0])
        if first.home != key:
            return f"{first.directory}/{names.stem_of(first.name)}".removeprefix("/")
        if self._has_below(key) or not key:  # as Ultralytics' `train` beside `train2`
            folder = _common_folder(file.directory for file in own)
            if len(folder) > len("/".join(first.folders)) and "tfevents" not in first.name:
                return folder
            if not key and not any("tfevents" in f.name or f.base in (JOB, MARKERS) for f in own):
                return names.stem_of(first.name) if len(self.own) > 1 else ""
        return names.without_split("/".join(first.folders))


def _telling(name: str) -> list[str]:
    return [part for part in name.split("/") if names.folder_label(part) or part[-1:].isdigit()]


def _with_variants(found: Sequence[tuple[FoundRun, Sequence[KeyedFile]]]) -> list[FoundRun]:
    """Give `vgg_1` and `vgg_2` one variant, to be averaged by, but not `vgg_16` and `vgg_19`."""
    repeats, runs = defaultdict(list), [run for run, _ in found]
    for run, own in found:
        stem, number = names.repetition_in(_telling(run.name))
        # Stamped training logs with no readings are mostly tries at changing code.
        counts = isinstance(number, int) or (number and any(it.facts.has_power for it in own))
        if counts and not (run.settings or names.job_of_output(own[0].name)):
            repeats[stem].append((number, run))
    # A variant that all have says nothing.
    if len({run.settings.get(names.VARIANT) for run in runs if run.settings}) == 1:
        for run in runs:
            run.settings.pop(names.VARIANT, None)
    # Trainings that are all called `model_N` are more often different tries than repetitions.
    are_tries = len(repeats) == 1 and any(own[0].facts.role == "training" for _, own in found)
    if are_tries or all(len(each) == 1 for each in repeats.values()):
        return runs
    common = _common_folder("/".join(stem[:-1]) for stem in repeats)
    for stem, each in repeats.items():
        numbers = [number for number, _ in each if isinstance(number, int)] or [0]
        is_count = min(numbers) <= 1 and max(numbers) <= 2 * len(each)
        for number, run in each if is_count and re.search(r"[^\W\d_]", "".join(stem[-1:])) else ():
            variant = "/".join(stem).removeprefix(f"{common}/")
            run.settings = {names.VARIANT: variant, names.REPETITION: number}
    return runs


def _is_gpu_number(log: KeyedFile, label: str) -> bool:
    """A short number in a GPU log's name is more often a GPU's or a host's than a run's."""
    return log.facts.has_power and label.isdigit() and len(label) < 3


def _whole_log(log: KeyedFile) -> tuple[str, str]:
    """Return what the pieces of one log, and the logs of one job's GPUs, have in common."""
    return log.directory, names.file_label(names.without_piece_number(log.base))


def _same_sensors(one: KeyedFile, other: KeyedFile) -> bool:
    """Whether two logs' totals of energy are one machine's, as when each rank runs CodeCarbon."""
    means_w = one.facts.first_mean_w or 0, other.facts.first_mean_w or 0
    alike = math.isclose(*means_w, rel_tol=0.002) and one.directory == other.directory
    return alike and one.name_pattern == other.name_pattern and keys.start_together([one, other])


def _common_folder(folders: Iterable[str]) -> str:
    levels = zip(*(folder.split("/") for folder in folders), strict=False)
    return "/".join(level[0] for level in takewhile(lambda it: len(set(it)) == 1, levels))
