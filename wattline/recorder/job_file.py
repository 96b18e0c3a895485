"""job.jsonl: what a recording states about its run and its command. docs/recording.md lists it."""

import getpass
import json
import os
import re
import signal
import socket
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, fields, replace
from itertools import pairwise
from pathlib import Path, PurePath

from wattline.recorder.appending import iso_stamp
from wattline.recorder.joining import RecorderIdentity
from wattline.recorder.masking import mask

MAX_LABEL_CHARS = 200
MAX_TAGS = 50
DEFAULT_FOLDER_PREFIX = "wattline-"

_LAUNCHERS = ("torchrun", "torch.distributed.run", "accelerate", "deepspeed", "wattline", "uv")
_PYTHON_OR_SCRIPT = r"python[\d.]*(?:\.exe)?|torchrun|[^=\s]+\.(?:py|sh|R|jl|ipynb)"
# With no --job-name, Slurm names a job after its executable, or after how it was submitted.
_UNNAMED_JOB = re.compile(r"wrap|sbatch|interactive|wattline|(?:ba|z)?sh|python[\d.]*")

# Of these kinds, a job file has a line only when the values change.
FACTS = ("gpus", "gpu", "announces")
ALIVE_INTERVAL_S = 10.0
SILENT_AFTER_S = 45.0  # with no sign of life for this long, a recording counts as silent
MAX_HEADER_BYTES = 2**18


@dataclass(frozen=True)
class RunLabels:
    """These are in the first line of a job file, so they go wherever the recording goes."""

    name: str = ""  # only if the user gave one
    project: str = ""
    tags: tuple[str, ...] = ()
    user: str = ""
    script: str = ""
    job_name: str = ""  # Slurm's
    folder: str = ""  # the name of the folder that the recorder wrote

    def name_instead_of(self, name: str) -> str:
        """Return a run's name, such as "train.py, lr0.1" in place of its folder's "lr0.1".

        The folder's part tells a script's runs apart. Any other name was chosen, and stays.
        """
        own = self.folder.removeprefix(DEFAULT_FOLDER_PREFIX)
        is_folders = name == self.folder or name.endswith(f"/{DEFAULT_FOLDER_PREFIX}{own}")
        if is_folders and (title := self.job_name or self.script):
            name = f"{title}, {own}"[:MAX_LABEL_CHARS]
        return self.name or name


NO_LABELS = RunLabels()


def completed(given: RunLabels, command: Sequence[str]) -> RunLabels:
    """Add the user, the script and Slurm's name for the job to the labels that were given."""
    user, job_name = given.user, os.environ.get("SLURM_JOB_NAME", "")
    with suppress(KeyError, OSError):  # a container's user may have no name
        user = user or getpass.getuser()
    job_name = "" if _UNNAMED_JOB.fullmatch(job_name) else mask(job_name)[:MAX_LABEL_CHARS]
    return replace(given, user=user, script=_script_of(command), job_name=job_name)


def program_of(words: Sequence[str]) -> str:
    """Return the script or module that a process runs, or else its executable."""
    name = PurePath(words[0].partition(" ")[0]).name
    if name.lower().startswith("python"):
        plain = [
            word
            for before, word in pairwise(words)
            if word == "-c" or not (word.startswith("-") or before in ("-W", "-X"))
        ]
        name = PurePath(plain[0]).name if plain and plain[0] != "-c" else name
    if name in _LAUNCHERS:
        name = next((PurePath(w).name for w in words[1:] if re.fullmatch(r"[^=]+\.py", w)), name)
    return mask(name.encode(errors="replace").decode())[:80]


def _script_of(command: Sequence[str]) -> str:
    """Return the script of a command, behind any wrapper such as `srun`, `env` or `bash -c`."""
    words = list(command)
    if words[1:2] in (["-c"], ["-lc"]) and words[0].endswith("sh"):
        words = " ".join(words).split()
    words = [word if "=" in word else PurePath(word).name for word in words]
    starts = (i for i, word in enumerate(words) if re.fullmatch(_PYTHON_OR_SCRIPT, word))
    return program_of(words[next(starts, 0) :]) if words else ""


def job_line(event: str, time_s: float, **values: object) -> bytes:
    """Return one line of a job file."""
    return json.dumps({"wattline": event, "time": iso_stamp(time_s), **values}).encode() + b"\n"


class JobLines:
    """Makes the lines of one job file, and leaves out those that would say nothing new."""

    def __init__(self, first_alive_s: float = ALIVE_INTERVAL_S) -> None:
        self._stated: dict[object, object] = {("announces", None): {"messages": []}}
        self._alive_due_s = time.monotonic() + first_alive_s

    def __call__(self, event: str, time_s: float, **values: object) -> bytes:
        if event in FACTS:
            if self._stated.get(key := (event, values.get("gpu"))) == values:
                return b""
            self._stated[key] = values
        elif event == "alive":
            if time.monotonic() < self._alive_due_s:
                return b""
            self._alive_due_s = time.monotonic() + ALIVE_INTERVAL_S
        return job_line(event, time_s, **values)


def header_line(
    identity: RecorderIdentity, time_s: float, streamed: bool, labels: RunLabels = NO_LABELS
) -> bytes:
    known = {name: value for name, value in (asdict(identity) | asdict(labels)).items() if value}
    known |= {"host": socket.gethostname(), "pid": os.getpid()}
    return job_line("recorder", time_s, streamed=streamed, **known)


def read_header(path: Path) -> tuple[RecorderIdentity, bool] | None:
    """Return who wrote a job file, and whether it was streamed; None for any other file."""
    header = _header(path)
    values = {each.name: str(header.get(each.name, "")) for each in fields(RecorderIdentity)}
    return (RecorderIdentity(**values), bool(header.get("streamed"))) if header else None


def given_name(path: Path | None) -> str:
    """Return the `--name` that a job file states, or an empty text."""
    return str(_header(path).get("name", ""))[:MAX_LABEL_CHARS] if path else ""


def _header(path: Path) -> dict[str, object]:
    with suppress(OSError, ValueError, KeyError, TypeError, RecursionError), path.open("rb") as job:
        header = json.loads(job.readline(MAX_HEADER_BYTES))
        return dict(header) if header["wattline"] == "recorder" and header["id"] else {}
    return {}


def describe_exit(exit_code: int) -> str:
    """Return words that follow "The job", such as "was killed by SIGKILL (exit code 137)"."""
    try:
        return f"was killed by {signal.Signals(exit_code - 128).name} (exit code {exit_code})"
    except ValueError:
        return f"exited with code {exit_code}"
