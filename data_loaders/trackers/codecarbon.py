"""Divides CodeCarbon's emissions.csv into its jobs."""

from contextlib import suppress
from pathlib import Path

from wattline.data_loaders.formats.codecarbon import column_key, is_codecarbon
from wattline.data_loaders.formats.dialect import find_dialect
from wattline.data_loaders.limits import Limits
from wattline.data_loaders.lines import LineCutter, csv_lines
from wattline.data_loaders.trackers.tracked_run import TrackedRun

EMISSIONS = "emissions.csv"
_HEAD_BYTES, _HEAD_LINES = 4096, 50


def is_emissions_table(path: Path) -> bool:
    with suppress(OSError), path.open("rb") as file:
        return b"emissions" in file.read(_HEAD_BYTES).replace(b"\0", b"").lower()  # as in UTF-16
    return False


def codecarbon_runs(path: Path, limits: Limits) -> list[TrackedRun]:
    """Return a run for each `run_id`, with its rows as they are; none unless there are several."""
    content = path.read_bytes()
    cutter = LineCutter(content[: 16 * _HEAD_BYTES], limits)
    lines = b"".join([cutter.cut(content), *cutter.rest()]).decode(errors="replace").split("\n")
    dialect = find_dialect(lines[:_HEAD_LINES], limits)
    if not (dialect and is_codecarbon(header := dialect.names)):
        return []
    keys = [column_key(name) for name in header]
    jobs: dict[str, tuple[str, list[list[str]]]] = {}
    for row in map(dialect.split, lines[dialect.first_line :]):
        cells = dict(zip(keys, map(str.strip, row), strict=False))
        if any(map(str.isdigit, cells.get("timestamp", ""))) and "gpu_energy" in cells:
            project = cells.get("project_name", "")
            jobs.setdefault(cells.get("run_id") or project, (project, []))[1].append(row)
    return [
        TrackedRun((project,), {EMISSIONS: csv_lines([header, *own], dialect.separator)})
        for project, own in jobs.values()
        if len(jobs) > 1
    ]
