"""Divides CodeCarbon's emissions.csv into its jobs."""

import csv
from pathlib import Path

from wattline.data_loaders.errors import LoadError
from wattline.data_loaders.formats.codecarbon import column_key, is_codecarbon
from wattline.data_loaders.limits import Limits
from wattline.data_loaders.lines import LineCutter, csv_lines
from wattline.data_loaders.trackers.tracked_run import TrackedRun

EMISSIONS = "emissions.csv"
_HEAD_BYTES = 4096


def is_emissions_table(path: Path) -> bool:
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
    return b"emissions" in head.replace(b"\0", b"").lower()  # zeros, as in UTF-16


def codecarbon_runs(path: Path, limits: Limits) -> list[TrackedRun]:
    """Return a run for each `run_id`, with its rows as they are; none for another table."""
    content = path.read_bytes()
    cutter = LineCutter(content[: 16 * _HEAD_BYTES], limits)
    lines = b"".join([cutter.cut(content), *cutter.rest()]).decode(errors="replace").split("\n")
    for at, line in enumerate(lines[:20]):  # a title may stand above the header
        for separator in ",;\t|":
            if is_codecarbon(line.split(separator)):
                return _jobs(lines[at:], separator)
    return []


def _jobs(lines: list[str], separator: str) -> list[TrackedRun]:
    try:
        header, *rows = csv.reader(lines, delimiter=separator)
    except csv.Error as error:
        raise LoadError(f"CodeCarbon's table is damaged: {error}.") from None
    keys = [column_key(name) for name in header]
    jobs: dict[str, tuple[str, list[list[str]]]] = {}
    for row in rows:
        cells = dict(zip(keys, map(str.strip, row), strict=False))
        if any(map(str.isdigit, cells.get("timestamp", ""))) and "gpu_energy" in cells:
            project = cells.get("project_name", "")
            jobs.setdefault(cells.get("run_id") or project, (project, []))[1].append(row)
    return [
        TrackedRun((project,), {EMISSIONS: csv_lines([header, *own], separator)})
        for project, own in jobs.values()
    ]
