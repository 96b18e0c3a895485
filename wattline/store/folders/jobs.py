"""Joins what one training left in several places: a scheduler's output, and a resumed job."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise

from wattline.analysis.scores.settings import defining
from wattline.recorder.folder import JOB
from wattline.store.folders import names
from wattline.store.folders.keys import Key, KeyedFile, is_resumed

_ID_IN_NAME = re.compile(r"(?:(?<![a-z\d=.])|(?<=job)|(?<=job=))(\d{4,})(_\d+)?(?![a-z\d.])")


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
