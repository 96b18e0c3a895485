"""Ties a scheduler's output, such as `slurm-4101.out`, to the run folder that its job wrote."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from wattline.store.folders import names
from wattline.store.folders.keys import FileKind, Key, KeyedFile, is_resumed

HEAD_BYTES = 2**16
_OUTPUT = re.compile(r"(?:^slurm-|[_.-](?=\d{4}))(\d+(?:_\d+)?)\.(?:out|err)$")
_ID_IN_NAME = re.compile(r"(?:(?<![a-z\d=.])|(?<=job)|(?<=job=))(\d{4,})(_\d+)?(?![a-z\d.])")
_STATED_ID = re.compile(r"(?<![\w/])(?:(?:slurm[_ ])?job[_ ]?id\W{1,4}|slurm-)(\d+)\b")
# As in `output_dir: runs/a` or `Saving the model to runs/a/last.pt`, but not `Loading runs/a`.
_WRITTEN = re.compile(
    r"(?:(?:sav|writ|logg)\w{0,4} (?:[\w ]{0,30} )?(?:to|in|at)"
    r"|(?<![a-z])(?:out|output|log|save|work|run|exp|experiment|results?)"
    r"[_ .-]?(?:dir|directory|folder|path))[\"':= ]+([^\s\"',;()]+)"
)


def with_job_clues(kind: FileKind, name: str, path: Path) -> FileKind:
    """Add where an output says that its job writes, or which job another file says it is of."""
    is_output = _OUTPUT.search(name.rpartition("/")[2])
    if kind.role not in ("training", "config") and not is_output:
        return kind
    try:
        with path.open("rb") as file:
            head = file.read(HEAD_BYTES).decode(errors="replace").lower()
    except OSError:
        return kind  # reading its run reports the cause
    if is_output:
        return replace(kind, writes_to=frozenset(it.rstrip("./") for it in _WRITTEN.findall(head)))
    mentioned = "job" in head or "slurm" in head  # far quicker than the search
    return replace(kind, job_ids=frozenset(_STATED_ID.findall(head))) if mentioned else kind


def tied_outputs(
    files: Sequence[KeyedFile], runs: Mapping[Key, Sequence[KeyedFile]]
) -> Iterator[tuple[KeyedFile, Key]]:
    """Yield each output that names one run's folder, or is named by one, with that run's key."""
    outputs = {file: found[1] for file in files if (found := _OUTPUT.search(file.base))}
    if not outputs:
        return
    by_folder: dict[str, set[Key]] = defaultdict(set)
    by_id: dict[str, set[Key]] = defaultdict(set)
    for key, logs in runs.items():
        for log in logs:
            if key and log.home == key and log not in outputs:
                by_folder[folder := "/".join(log.folders).lower()].add(key)
                for job, task in _ID_IN_NAME.findall(names.without_times(folder)):
                    by_id[job].add(key)
                    by_id[job + task].add(key)
    folder_runs = set().union(*by_folder.values())
    for file in files:
        for job in file.kind.job_ids if file.home in folder_runs else ():
            by_id[job].add(file.home)
    claims: dict[Key, list[KeyedFile]] = defaultdict(list)
    for output, job in outputs.items():
        if len(keys := by_id[job] or _runs_written_by(output, by_folder)) == 1:
            claims[min(keys)].append(output)
    for key, claiming in claims.items():
        # The jobs of a sweep may all write to one folder. They are one run only if they resume.
        logs = [output for output in claiming if output.kind.role == "training"]
        if len({outputs[log] for log in logs}) < 2 or is_resumed(logs):
            yield from ((output, key) for output in claiming)


def _runs_written_by(output: KeyedFile, by_folder: Mapping[str, set[Key]]) -> set[Key]:
    """A path may be absolute, or count from any folder above the output."""
    above, keys = output.name.lower().split("/")[:-1], set[Key]()
    for parts in (path.split("/")[-12:] for path in output.kind.writes_to):
        folders = {
            "/".join([*above[:depth], *parts[start:end]])
            for depth in range(len(above) + 1)
            for end in range(len(parts) + 1)
            for start in range(end)
        }
        keys |= by_folder.get(max(sorted(folders & by_folder.keys()), key=len, default=""), set())
    return keys
