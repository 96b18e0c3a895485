"""Keeps the data folder from the machine's other users."""

from contextlib import suppress
from pathlib import Path

PARTS = ("runs", "cache", "state")


def make_private(data_dir: Path) -> None:
    """Make the data folder, new or not, readable by its user alone."""
    for part in PARTS:
        (data_dir / part).mkdir(parents=True, exist_ok=True)
        (data_dir / part).chmod(0o700)
    # A folder that holds other things too, or that another user owns, is not ours to close.
    if all(path.name in PARTS for path in data_dir.iterdir()):
        with suppress(PermissionError):
            data_dir.chmod(0o700)
