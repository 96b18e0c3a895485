"""What a source can state about the job itself, apart from any table."""

from dataclasses import dataclass, field
from typing import Literal

from wattline.data_loaders.tables import SourceInfo

# Why a GPU's readings are not the job's alone: other MIG slices, or other people's processes.
Sharing = Literal["mig", "shared"]
Outcome = Literal["running", "finished", "failed"]


@dataclass
class CommandLifetime:
    """One start of a job's command on one host, as a recorder or a server saw it."""

    start_s: float
    end_s: float  # when it ended or, until then, when it was last seen alive
    ended: bool = False
    exit_code: int | None = None  # None if unknown. Death by signal N is 128 + N.
    host: str = ""
    job_key: str = ""  # such as "slurm-1234"; empty if the job has none
    attempt: str = ""  # the launcher's count of restarts, if it has one
    task: str = ""  # tells apart the commands that run side by side in one attempt
    pid: int = 0  # of the recorder; 0 if unknown
    outcome: Outcome | None = None  # a tracker's word for its state, where it has no exit code
    stopped: str | None = None  # why Slurm stopped it, such as "timed out"
    # GPUs by UUID, or else by index. Those that its processes used; None if nobody looked.
    used_gpus: list[str] | None = None
    possible_gpus: list[str] = field(default_factory=list)  # where it may have run unseen
    announced: list[str] = field(default_factory=list)  # the messages that need no server


@dataclass
class JobInfo(SourceInfo):
    """The SourceInfo of a source that describes a job's command."""

    commands: list[CommandLifetime] = field(default_factory=list)
    shared_gpus: dict[tuple[str, str], Sharing] = field(default_factory=dict)  # by (host, gpu)
