"""Gives each file a key, and tells which logs are one job's and which are runs of their own.

A file's key is its path without generic words, such as `logs`, `train` or `gpu`. So
`logs/lr0.1/train.log` and `gpu_lr0.1.csv` both have the key `("lr0.1",)`, and are of one run.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import pairwise
from pathlib import PurePosixPath
from typing import NamedTuple, TypeVar

from wattline.analysis.scores.settings import defining, natural_order
from wattline.recorder.folder import JOB, MARKERS
from wattline.store.folders import names
from wattline.store.folders.classify import FileFacts

Key = tuple[str, ...]
SAME_START_S = 60.0
_Item = TypeVar("_Item")
_By = TypeVar("_By")
_FIRST_RANK = re.compile(r"rank[_-]?0*[01](?!\d)", re.IGNORECASE)
_ID_IN_NAME = re.compile(r"(?:(?<![a-z\d=.])|(?<=job)|(?<=job=))(\d{4,})(_\d+)?(?![a-z\d.])")


class KeyedFile(NamedTuple):
    """For `resnet/logs/gpu_lr0.1.csv`, `home` is `("resnet",)` and `label` is `lr0.1`."""

    name: str
    facts: FileFacts
    folders: tuple[str, ...]  # down to the last one that says whose file it is
    home: Key  # the key of those folders
    label: str  # from the file's own name, or that of the folder that it is named like

    @property
    def base(self) -> str:
        return self.name.rpartition("/")[2]

    @property
    def suffix(self) -> str:
        return PurePosixPath(self.name).suffix

    @property
    def directory(self) -> str:
        return names.outside_checkpoint(self.name).rpartition("/")[0]

    @property
    def key(self) -> Key:
        return (*self.home, self.label) if self.label else self.home

    @property
    def name_pattern(self) -> str:
        """Its name with a 0 for each number, so that `gpu_1.csv` and `gpu_23.csv` are alike."""
        return "tfevents" if "tfevents" in self.base else re.sub(r"\d+", "0", self.base)


def grouped(items: Iterable[_Item], by: Callable[[_Item], _By]) -> dict[_By, list[_Item]]:
    groups = defaultdict(list)
    for item in items:
        groups[by(item)].append(item)
    return groups


def with_keys(facts: Mapping[str, FileFacts]) -> list[KeyedFile]:
    # A recorder numbers the files of a job's further tasks, and a tracker's names are its own.
    whole = {name.rpartition("/")[0] for name in facts if name.split("/")[-1] in (JOB, MARKERS)}
    # A job's processes are numbered from 0, though the first may log under a plain name.
    has_ranks = any(_FIRST_RANK.search(name) and "lora" not in name.lower() for name in facts)
    respelled = str if has_ranks else names.with_rank_as_setting
    files = []
    for name in sorted(facts, key=natural_order):
        *folders, base = name.split("/")
        label = "" if "/".join(folders) in whole else names.file_label(respelled(base))
        if facts[name].side_writer or (len(folders) > 1 and folders[-2].startswith("attempt_")):
            folders = folders[:-1]
        while folders and not names.folder_label(respelled(folders[-1])):
            folders.pop()
        home = tuple(filter(None, map(names.folder_label, map(respelled, folders))))
        files.append(KeyedFile(name, facts[name], tuple(folders), home, label))
    # `my_log_a.txt` is named like the folder `my_log_a`, though a file's label has fewer words.
    homes = {file.home for file in files if file.home}
    alike = {(*home[:-1], names.plain_label(home[-1])): home[-1] for home in sorted(homes)}
    return [
        it._replace(label=alike[it.key])
        if it.label and it.key in alike and it.key not in homes
        else it
        for it in files
    ]


def named_apart(logs: Sequence[KeyedFile], configured: bool) -> set[KeyedFile]:
    """Return which of one folder's training logs are separate runs, as `adam.log` and `sgd.log`.

    `configured` says that the folder has a configuration, which suggests that it is one run.
    """
    labelled = [log for log in logs if log.label]
    home, labels = logs[0].home, {log.label for log in labelled}
    if any(map(names.names_settings, labels)) and (len(labels) > 1 or len(labelled) == len(logs)):
        return {log for log in labelled if len(labels) > 1 or not configured}
    if is_resumed(logs):
        return set()
    if not home:
        suffixes = {log.suffix for log in logs if not log.label}
        is_one = len(labels) == 1 and not any(log.suffix in suffixes for log in labelled)
        return set() if is_one else set(labelled)
    one_run = configured or len(labelled) < len(logs)
    in_one_place = len({log.directory for log in labelled}) < len(labels)
    # The runs of a sweep log the same things, and the parts of one run do not.
    curves = [log.facts.curves for log in labelled if log.facts.curves]
    alike = len(curves) < 2 or any(one & other for one, other in pairwise(curves))
    return set(labelled) if in_one_place and alike and not one_run else set()


def start_together(logs: Sequence[KeyedFile]) -> bool:
    """Whether the clocks of these GPU logs say that they are of one job's GPUs or hosts."""
    starts_s = [log.facts.start_s for log in logs if log.facts.start_s is not None]
    return bool(starts_s) and max(starts_s) - min(starts_s) < SAME_START_S


def are_several_jobs(logs: Sequence[KeyedFile]) -> bool:
    """Whether one folder's GPU logs are of several runs, going by their names and their clocks."""
    labels = {log.label for log in logs} - {""}
    only_times_differ = len(set(map(names.without_times, labels))) < len(labels)
    return len(labels) > 1 and (only_times_differ or not start_together(logs))


def are_repetitions(logs: Sequence[KeyedFile]) -> bool:
    """Whether logs such as `gpu_1.csv` and `gpu_2.csv` count runs, and not GPUs."""
    numbers = [it for log in logs for it in re.findall(r"gpu[_.-](\d\d?)\.", log.base.lower())]
    from_zero = "0" in numbers and logs[0].facts.start_s is None
    return len(numbers) == len(logs) > 1 and not (from_zero or start_together(logs))


def is_resumed(logs: Sequence[KeyedFile]) -> bool:
    """Whether these are attempts at one run: names that differ in a number, and rising steps."""
    first_steps: dict[str, float] = {}
    for log in logs:
        first_steps[log.label] = max(first_steps.get(log.label, 0), log.facts.first_step or 0)
    alike = len({re.sub(r"[\d_.]|part", "", label) for label in first_steps} - {""}) <= 1
    steps = [first_steps[label] for label in sorted(first_steps, key=natural_order)]
    return alike and len(steps) > 1 and all(one < other for one, other in pairwise(steps))


def tied_outputs(
    files: Sequence[KeyedFile], runs: Mapping[Key, Sequence[KeyedFile]]
) -> Iterator[tuple[KeyedFile, Key]]:
    """Yield each `slurm-4101.out` that names one run's folder or is named by it, with that key."""
    outputs = {file: job for file in files if (job := names.job_of_output(file.name))}
    by_folder: dict[str, set[Key]] = defaultdict(set)
    by_id: dict[str, set[Key]] = defaultdict(set)
    for key, logs in runs.items() if outputs else ():
        for log in logs:
            if key and log.home == key and log not in outputs:
                by_folder[folder := "/".join(log.folders).lower()].add(key)
                for job, task in _ID_IN_NAME.findall(names.without_times(folder)):
                    by_id[job].add(key)
                    by_id[job + task].add(key)
    folder_runs = set().union(*by_folder.values())
    for file in files:
        for job in file.facts.job_ids if file.home in folder_runs else ():
            by_id[job].add(file.home)
    claims: dict[Key, list[KeyedFile]] = defaultdict(list)
    for output, job in outputs.items():
        if len(keys := by_id[job] or _runs_written_by(output, by_folder)) == 1:
            claims[min(keys)].append(output)
    for key, claiming in claims.items():
        # The jobs of a sweep may all write to one folder. They are one run only if they resume.
        logs = [output for output in claiming if output.facts.role == "training"]
        if len({outputs[log] for log in logs}) < 2 or is_resumed(logs):
            yield from ((output, key) for output in claiming)


def _runs_written_by(output: KeyedFile, by_folder: Mapping[str, set[Key]]) -> set[Key]:
    """A path may be absolute, or count from any folder above the output."""
    above, keys = output.name.lower().split("/")[:-1], set[Key]()
    for parts in (path.split("/")[-12:] for path in output.facts.writes_to):
        folders = {
            "/".join([*above[:depth], *parts[start:end]])
            for depth in range(len(above) + 1)
            for end in range(len(parts) + 1)
            for start in range(end)
        }
        keys |= by_folder.get(max(sorted(folders & by_folder.keys()), key=len, default=""), set())
    return keys


def resumed_runs(runs: Mapping[Key, Sequence[KeyedFile]]) -> Iterator[tuple[Key, Key]]:
    """Yield each run that resumes another, and the run with which that training began.

    Runs are one training if they have the same settings and the same place, one starts afresh,
    and the rest each start at another step. Their place is where they save checkpoints, or the
    `-o` of `wattline record`, which gives a relaunch into `out` the folder `out-2`.
    Forks of one checkpoint save in places of their own, so they stay apart.
    """
    recordings = {it.directory for files in runs.values() for it in files if it.base == JOB}
    families: dict[object, list[tuple[float, Key]]] = defaultdict(list)
    is_late = any(it.facts.first_step for files in runs.values() for it in files)
    for key, files in runs.items() if is_late else ():
        starts = [it.facts.first_step or 0 for it in files if it.facts.has_metrics]
        wanted = {re.sub(r"-\d+$", "", it.directory) for it in files if it.base == JOB} & recordings
        named = defining(names.settings_in(min(wanted).split("/") if wanted else key))
        settings = named.union(*(it.facts.settings for it in files))
        for place in wanted.union(*(it.facts.checkpoints for it in files)) if starts else ():
            families[place, settings].append((min(starts), key))
    for family in map(sorted, families.values()):
        if not family[0][0] and all(one[0] < other[0] for one, other in pairwise(family)):
            yield from ((key, family[0][1]) for _, key in family[1:])
