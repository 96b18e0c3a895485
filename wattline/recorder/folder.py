"""Creates a recording's folder, or joins its job's, and removes its empty files at the end."""

import itertools
import re
import tempfile
import time
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from wattline.recorder.console import say
from wattline.recorder.job_file import DEFAULT_FOLDER_PREFIX, RunLabels, header_line, read_header
from wattline.recorder.joining import RecorderIdentity, choose_run

JOB = "job.jsonl"
JOB_NAME = r"job(?:-([0-9]+))?\.jsonl"  # of any recorder of a job, with its number
GPU = "gpu.csv"
HOST = "host.csv"
MARKERS = "markers.csv"
METRICS = "metrics.jsonl"
OUTPUT = "output.log"
FILES = (JOB, GPU, HOST, MARKERS, METRICS, OUTPUT)
MARKERS_HEADER = b"time,marker\n"
HEADER_WAIT_S = 2.0  # for the first line of a job file that another recorder has just created


def numbered(name: str, number: int) -> str:
    """Return a file's name for a job's nth recorder: gpu.csv, gpu-2.csv, gpu-3.csv and so on."""
    return name if number == 1 else name.replace(".", f"-{number}.")


def is_job_file(path: str) -> bool:
    return re.fullmatch(f"(.*/)?{JOB_NAME}", path) is not None


def is_output_log(path: str) -> bool:
    """Return whether a file is named as a recorder names its job's stamped output."""
    return re.fullmatch(r"(.*/)?output(-\d+)?\.log", path) is not None


@dataclass(frozen=True)
class RecordingFiles:
    """The files of one recorder, in a folder that the other recorders of its job may share."""

    folder: Path
    number: int
    identity: RecorderIdentity
    streamed: bool
    labels: RunLabels = field(default_factory=RunLabels)

    def path(self, name: str) -> Path:
        return self.folder / numbered(name, self.number)

    def with_rows(self) -> list[str]:
        """Return those of FILES that hold more than a header."""
        names = []
        for name in FILES:
            with suppress(OSError):
                if self.path(name).stat().st_size > (len(MARKERS_HEADER) if name == MARKERS else 0):
                    names.append(name)
        return names

    def tidy(self, remove_if_empty: bool, unwanted: Collection[str] = ()) -> bool:
        """Remove the `unwanted` files, and those with no rows. Return False if no file is left."""
        kept = set(self.with_rows()) - set(unwanted)
        with suppress(OSError):
            for name in set(FILES) - kept:
                self.path(name).unlink(missing_ok=True)
            if remove_if_empty:
                self.folder.rmdir()
        return bool(kept)


def recordings_in(folder: Path) -> list[RecordingFiles]:
    """Return the recordings whose job files lie directly in a folder, in order of their numbers."""
    found = []
    for path in folder.glob("job*.jsonl"):
        name = re.fullmatch(JOB_NAME, path.name)
        if name and (header := read_header(path)):
            found.append(RecordingFiles(folder, int(name[1] or 1), *header))
    return sorted(found, key=lambda files: files.number)


def claim(
    directory: Path | None, identity: RecorderIdentity, streamed: bool, labels: RunLabels
) -> RecordingFiles | None:
    """Begin a recorder's files, and return them. Return None if no folder can be written.

    They go into `directory`, or a folder named after the job or the time. If that holds another
    job's files, `-2` is added to its name. A temporary folder is the last resort.
    """
    label = re.sub(r"[^\w.-]+", "-", identity.job)[:60] or time.strftime("%Y-%m-%d-%H%M%S")
    wanted = directory or Path(DEFAULT_FOLDER_PREFIX + label)
    own = RecordingFiles(wanted, 1, identity, streamed, labels)
    try:
        files = _claim_at_or_beside(wanted.resolve(), own)
    except OSError as error:
        say(f"Cannot write to {wanted} ({error.strerror}).")
    else:
        if directory and files.folder != directory.resolve():
            say(f"{directory} already holds a recording, which is left as it is.")
        return files
    try:
        temporary = Path(tempfile.mkdtemp(prefix=f"{DEFAULT_FOLDER_PREFIX}{label}-"))
        return _claim_at_or_beside(temporary, own)
    except OSError:
        return None


def _claim_at_or_beside(wanted: Path, own: RecordingFiles) -> RecordingFiles:
    taken: dict[Path, list[RecorderIdentity]] = {}
    folder = wanted
    while True:
        in_use = any((folder / name).exists() for name in FILES)
        if not in_use and (joined := choose_run(own.identity, taken)):
            each = (replace(own, folder=joined, number=n) for n in itertools.count(2))
            return next(filter(_create, each))
        if not in_use and _create(first := replace(own, folder=folder)):
            return first
        taken[folder] = _recorders_of(folder) if own.identity.job else []
        folder = wanted.parent / f"{wanted.name}-{len(taken) + 1}"


def _recorders_of(folder: Path) -> list[RecorderIdentity]:
    deadline_s = time.monotonic() + HEADER_WAIT_S
    with suppress(OSError):
        while not (folder / JOB).stat().st_size and time.monotonic() < deadline_s:
            time.sleep(0.02)
    return [files.identity for files in recordings_in(folder)]


def _create(files: RecordingFiles) -> bool:
    """Create the job and marker files. Return False if another recorder has these names."""
    files.folder.mkdir(parents=True, exist_ok=True)
    if any(files.path(name).exists() for name in FILES):
        return False
    try:
        # Of recorders that start together, as on the nodes of one job, only one creates this.
        with files.path(JOB).open("xb") as job:
            labels = replace(files.labels, folder=files.folder.name)
            job.write(header_line(files.identity, time.time(), files.streamed, labels))
        files.path(MARKERS).write_bytes(MARKERS_HEADER)
    except FileExistsError:
        return False
    except OSError:
        for name in (JOB, MARKERS):
            files.path(name).unlink(missing_ok=True)
        raise
    return True
