"""What a recording says about its run: whose it is, which script it ran, and where it belongs."""

import getpass
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import PurePath

from wattline.recorder.masking import mask

MAX_LABEL_CHARS = 200
MAX_TAGS = 50
DEFAULT_FOLDER_PREFIX = "wattline-"

_LAUNCHERS = ("torchrun", "torch.distributed.run", "accelerate", "deepspeed", "wattline", "uv")
_PYTHON_OR_SCRIPT = r"python[\d.]*(?:\.exe)?|torchrun|[^=\s]+\.(?:py|sh|R|jl|ipynb)"
# With no --job-name, Slurm names a job after its executable, or after how it was submitted.
_UNNAMED_JOB = re.compile(r"wrap|sbatch|interactive|wattline|(?:ba|z)?sh|python[\d.]*")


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
