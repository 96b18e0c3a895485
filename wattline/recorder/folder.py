"""Creates a recording's folder, and removes its empty files at the end."""

import itertools
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from wattline.recorder.console import say

GPU = "gpu.csv"
MARKERS = "markers.csv"
METRICS = "metrics.jsonl"
OUTPUT = "output.log"
FILES = (GPU, MARKERS, METRICS, OUTPUT)
MARKERS_HEADER = b"time,marker\n"


def claim(directory: Path | None) -> Path | None:
    """Return an absolute folder that holds no other recording, or None if none is writable."""
    dated = time.strftime("wattline-%Y-%m-%d-%H%M%S")
    wanted = directory or Path(dated)
    try:
        folder = _claim_at_or_beside(wanted.resolve())
    except OSError as error:
        say(f"Cannot write to {wanted} ({error.strerror}).")
    else:
        if directory and folder != directory.resolve():
            say(f"{directory} already holds a recording, which is left as it is.")
        return folder
    try:
        return _claim_at_or_beside(Path(tempfile.mkdtemp(prefix=f"{dated}-")))
    except OSError:
        return None


def has_rows(path: Path) -> bool:
    try:
        return path.stat().st_size > (len(MARKERS_HEADER) if path.name == MARKERS else 0)
    except OSError:
        return False


def tidy(folder: Path, remove_if_empty: bool) -> bool:
    """Remove the recording's files that got no rows. Return False if no file is left."""
    empty = [folder / name for name in FILES if not has_rows(folder / name)]
    with suppress(OSError):
        for path in empty:
            path.unlink(missing_ok=True)
        if remove_if_empty:
            folder.rmdir()
    return len(empty) < len(FILES)


def _claim_at_or_beside(wanted: Path) -> Path:
    folder, numbers = wanted, itertools.count(2)
    while not _take(folder):
        folder = wanted.parent / f"{wanted.name}-{next(numbers)}"
    return folder


def _take(folder: Path) -> bool:
    folder.mkdir(parents=True, exist_ok=True)
    if any((folder / name).exists() for name in FILES):
        return False
    try:
        # Of recorders that start together, as on the nodes of one job, only one creates this.
        with (folder / MARKERS).open("xb") as markers:
            markers.write(MARKERS_HEADER)
    except FileExistsError:
        return False
    except OSError:
        (folder / MARKERS).unlink(missing_ok=True)
        raise
    return True
