"""Divides CodeCarbon's emissions.csv into its jobs."""

import csv
import io
from pathlib import Path

from wattline.data_loaders.errors import LoadError
from wattline.data_loaders.formats.codecarbon import is_codecarbon
from wattline.data_loaders.trackers.tracked_run import TrackedRun

EMISSIONS = "emissions.csv"


def separator_in(path: Path) -> str | None:
    """Return what separates the columns of CodeCarbon's table, or None for any other file."""
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        header = file.readline(2**14)
    return next((mark for mark in ",;\t" if is_codecarbon(header.split(mark))), None)


def codecarbon_runs(path: Path, separator: str) -> list[TrackedRun]:
    """Return a run for each `run_id`, with its rows as they are."""
    try:
        with path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
            header, *rows = filter(any, csv.reader(file, delimiter=separator))
    except csv.Error as error:
        raise LoadError(f"CodeCarbon's table is damaged: {error}.") from None
    keys = [name.strip().lower() for name in header]
    jobs: dict[tuple[str, str], list[list[str]]] = {}
    for row in rows:
        cells = dict(zip(keys, row, strict=False))
        if row != header and len(row) == len(header):  # a shorter one is still being written
            jobs.setdefault((cells.get("project_name", ""), cells.get("run_id", "")), []).append(
                row
            )
    runs = []
    for (project, _), own in jobs.items():
        writer = csv.writer(text := io.StringIO(), delimiter=separator, lineterminator="\n")
        writer.writerows([header, *own])
        runs.append(TrackedRun((project,), {EMISSIONS: text.getvalue().encode()}))
    return runs
