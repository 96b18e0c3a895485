"""MLflow's two local stores: a SQLite database, and a folder of small text files."""

import math
import re
import shutil
import sqlite3
import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from wattline.data_loaders.errors import LoadError
from wattline.data_loaders.formats.config_file import load_yaml
from wattline.data_loaders.limits import Limits
from wattline.data_loaders.lines import csv_lines
from wattline.data_loaders.tables import Outcome
from wattline.data_loaders.text.configs import scalar
from wattline.data_loaders.trackers.tracked_run import TrackedRun

SQLITE = b"SQLite format 3\0"
LOCK_WAIT_S = 2.0
_WRITE_AHEAD = b"\2\2"  # at bytes 18 and 19 of a database in that mode
_OUTCOMES: dict[object, Outcome] = {
    **dict.fromkeys(("RUNNING", "SCHEDULED", 1, 2), "running"),
    **dict.fromkeys(("FINISHED", 3), "finished"),
    **dict.fromkeys(("FAILED", "KILLED", 4, 5), "failed"),
}
_GPU_KEY = re.compile(r"system/(?:.+/)?gpu_")  # a node's id may stand in between
# The database stores an infinite value as the largest float.
_INFINITE: dict[object, float] = {sys.float_info.max: math.inf, -sys.float_info.max: -math.inf}
_Point = tuple[int, int, str, float | str]  # milliseconds, step, key, value


def database_runs(path: Path, log: Path | None = None) -> Iterator[TrackedRun]:
    """Yield the runs that are not deleted; none for another program's database.

    `log` is its write-ahead log, if that does not lie beside it.
    """
    try:
        with _snapshot(path, log or Path(f"{path}-wal")) as database:
            yield from _runs_in(database)
    except sqlite3.Error as error:
        if "locked" in str(error):
            cause = "is locked by a program that is writing to it. Try again in a moment."
        elif "readonly" in str(error):
            cause = "was left halfway through a write. Open it once with MLflow, which repairs it."
        else:
            cause = f"is damaged or cut off ({error}). Copy it again, or restore it from a backup."
        raise LoadError(f"The database {cause}") from None


@contextmanager
def _snapshot(path: Path, log: Path) -> Iterator[sqlite3.Connection]:
    """Open a copy, so that nothing is made beside the store and no writer has to wait long."""
    with tempfile.TemporaryDirectory(prefix="wattline-") as folder:
        copy = Path(folder, "copy")
        with path.open("rb") as file:
            writes_ahead = file.read(20)[18:] == _WRITE_AHEAD
        if writes_ahead:  # even a reader would make files beside it
            shutil.copyfile(path, copy)
            with suppress(FileNotFoundError):
                shutil.copyfile(log, f"{copy}-wal")
        with closing(sqlite3.connect(copy)) as database:
            if not writes_ahead:
                address = f"{path.resolve().as_uri()}?mode=ro"
                with closing(sqlite3.connect(address, LOCK_WAIT_S, uri=True)) as original:
                    original.execute("BEGIN")  # a backup alone would wait for a lock for ever
                    if _is_mlflow(original):  # else the copy stays empty
                        original.backup(database)
            yield database


def _is_mlflow(database: sqlite3.Connection) -> bool:
    tables = database.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall()
    return {("runs",), ("metrics",), ("params",), ("experiments",)} <= set(tables)


def _runs_in(database: sqlite3.Connection) -> Iterator[TrackedRun]:
    if not _is_mlflow(database):
        return
    database.text_factory = lambda text: text.decode(errors="replace")
    for table in ("metrics", "params"):  # older stores have none
        database.execute(f"CREATE INDEX IF NOT EXISTS index_{table}_run_uuid ON {table} (run_uuid)")
    runs = database.execute(
        "SELECT run_uuid, experiments.name, runs.name, status, start_time, end_time"
        " FROM runs LEFT JOIN experiments USING (experiment_id)"
        " WHERE 'deleted' NOT IN (ifnull(runs.lifecycle_stage, ''),"
        " ifnull(experiments.lifecycle_stage, '')) ORDER BY start_time, run_uuid"
    ).fetchall()
    for run_id, experiment, name, status, start_ms, end_ms in runs:
        points = database.execute(
            "SELECT CAST(ifnull(timestamp, 0) AS INTEGER), CAST(step AS INTEGER), key,"
            " CASE WHEN is_nan THEN 'nan' ELSE value END FROM metrics WHERE run_uuid = ?",
            [run_id],
        )
        params = database.execute("SELECT key, value FROM params WHERE run_uuid = ?", [run_id])
        yield _run((experiment, name or run_id), status, (start_ms, end_ms), dict(params), points)


def folder_runs(
    files: Mapping[str, Path], experiment: Path | None, limits: Limits
) -> Iterator[TrackedRun]:
    """Yield the run of one folder of a file store; none for a deleted run or a logged model.

    `files` are named within that folder, and `experiment` is the `meta.yaml` above it.
    """
    meta, above = _meta(files["meta.yaml"], limits), {}
    with suppress(LoadError):
        above = _meta(experiment, limits) if experiment else {}
    if "model_id" in meta or "deleted" in (it.get("lifecycle_stage") for it in (meta, above)):
        return
    params: dict[str, str] = {}
    points: list[_Point] = []
    for name, path in files.items():
        kind, _, key = name.partition("/")
        if kind == "params":
            params[key] = path.read_text("utf-8", "replace")
        elif kind == "metrics":
            points += _points_in(key, path)
    named = files.get("tags/mlflow.runName")
    title = meta.get("run_name") or (named and named.read_text("utf-8", "replace"))
    names = above.get("name"), title or meta.get("run_id") or "run"
    times_ms = meta.get("start_time"), meta.get("end_time")
    yield _run(names, meta.get("status"), times_ms, params, points)


def _meta(path: Path, limits: Limits) -> dict[str, Any]:
    meta = load_yaml(path.read_text("utf-8", "replace"), limits)
    if not isinstance(meta, dict):
        raise LoadError("MLflow's meta.yaml is empty or damaged.")
    return meta


def _points_in(key: str, path: Path) -> Iterator[_Point]:
    """Each line has a time, a value and a step. A last line with no end is still being written."""
    for number, line in enumerate(path.read_text("utf-8", "replace").split("\n")[:-1], 1):
        try:
            if cells := line.split():
                yield int(cells[0]), int([*cells, "0"][2]), key, float(cells[1])
        except (ValueError, IndexError):
            raise LoadError(f"MLflow's metrics/{key} is damaged on line {number}.") from None


def _run(
    names: tuple[object, object],
    status: object,
    times_ms: tuple[object, object],
    params: Mapping[str, object],
    points: Iterable[_Point],
) -> TrackedRun:
    run = TrackedRun(tuple(str(name) for name in names if name not in (None, "", "Default")))
    run.project = "".join(run.name[:-1])
    run.add_config({key.replace("/", "."): scalar(str(value)) for key, value in params.items()})
    points = ((ms, step, key, _INFINITE.get(value, value)) for ms, step, key, value in points)
    ordered = sorted(points, key=lambda point: point[:3])
    metrics = [point for point in ordered if not point[2].startswith("system/")]
    readings = [point for point in ordered if _GPU_KEY.match(point[2])]
    if metrics:
        rows = ((f"{ms / 1000:.3f}", step, key, value) for ms, step, key, value in metrics)
        run.files["metrics.csv"] = csv_lines([("timestamp", "step", "metric", "value"), *rows])
    if readings:
        samples = ((f"{ms / 1000:.3f}", key, value) for ms, _, key, value in readings)
        run.files["system.csv"] = csv_lines([("timestamp", "metric", "value"), *samples])
    start_s, end_s = (ms / 1000 if isinstance(ms, int) else None for ms in times_ms)
    logged_s = [point[0] / 1000 for point in (*ordered[:1], *ordered[-1:])]
    outcome = _OUTCOMES.get(status) if isinstance(status, str | int) else None
    run.add_job((start_s, end_s), logged_s, bool(readings), outcome)
    return run
