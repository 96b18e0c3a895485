"""Recognises a tracker's store that is one file, and says why one cannot be read."""

from collections.abc import Iterable
from pathlib import Path

from wattline.data_loaders.errors import LoadError
from wattline.data_loaders.trackers import mlflow, wandb
from wattline.data_loaders.trackers.tracked_run import TrackedRun

STORE_SUFFIXES = (".db", ".sqlite", ".sqlite3", ".wandb")
NO_RUNS = "The database holds no MLflow runs."


def stored_runs(path: Path, log: Path | None = None) -> Iterable[TrackedRun] | None:
    """Return the runs of a database or a `.wandb` file, or None for any other file."""
    with path.open("rb") as file:
        start = file.read(len(mlflow.SQLITE))
    if start == mlflow.SQLITE:
        return mlflow.database_runs(path, log)
    return wandb.wandb_runs([path]) if start.startswith(wandb.MAGIC) else None


def why_not_read(path: Path) -> str | None:
    """Explain a store that is still in a run as one file. None for any other file."""
    try:
        if (runs := stored_runs(path)) is None:
            is_named = path.name == "mlflow.db" or path.suffix == ".wandb"
            return "The tracker's store is empty, or its start is damaged." if is_named else None
        if list(runs):
            return "This is a tracker's store, which could not be read before. Add it again."
    except LoadError as error:
        return str(error)
    return NO_RUNS
