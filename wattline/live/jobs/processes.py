"""Finds the job that a GPU process belongs to, and how its processes ended."""

import os
import re
import shlex
import struct
import sys
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import Protocol

import psutil

from wattline.recorder.masking import mask

MAX_COMMAND_CHARS = 2_000
PROC = Path("/proc")
CGROUPS = Path("/sys/fs/cgroup")
RANK_VARIABLES = frozenset({"RANK", "LOCAL_RANK", "OMPI_COMM_WORLD_RANK", "PADDLE_TRAINER_ID"})
# From linux/pidfd.h. Since Linux 6.15, this gives the exit status of a process that was reaped.
PIDFD_GET_INFO, PIDFD_INFO_EXIT, PIDFD_INFO = 0xC040FF0B, 8, struct.Struct("Q52xi")

_SHELL = re.compile(r"-?(?:ba|da|z|k|c|tc|fi|a)?sh")
# Programs whose children have nothing to do with each other.
_JOB_STARTER = re.compile(
    r"(?:tmux|screen|sshd|systemd|init|tini|cron|jupyter|node|java|code|xargs|parallel|make|"
    r"wandb|raylet|supervisord|containerd|slurmstepd|explorer|cmd|powershell)(?![a-z_]).*",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class JobOrigin:
    """Who started a job, and with what. Only `key` and `pid` are known of an unseen process."""

    key: str  # the same for all processes of one job
    pid: int  # of the process at the top of its tree
    created_at: float = 0.0  # of that process; tells it from a later one with the same pid
    user: str | None = None
    command: str | None = None
    program: str = "Unseen process"
    slurm_id: str | None = None
    slurm_cgroup: str | None = None  # a folder that exists for as long as the Slurm job does
    ancestors: tuple[int, ...] = ()  # of the first of its processes that was seen on a GPU


class ProcessTable(Protocol):
    def origin(self, pid: int, gpu_pids: Collection[int]) -> JobOrigin:
        """Returns the job of a GPU process. `gpu_pids` are all that are on a GPU now."""

    def watch(self, pids: Collection[int]) -> None:
        """Follows these processes, and no others, so that their exit codes can be read."""

    def is_alive(self, pid: int) -> bool: ...

    def exit_code(self, pid: int) -> int | None: ...


class HostProcesses:
    """This host's processes, as far as this user may see them."""

    def __init__(self) -> None:
        self._watched: dict[int, tuple[psutil.Process | None, int | None]] = {}
        self._own = {os.getpid(), *(parent.pid for parent in psutil.Process().parents())}

    def origin(self, pid: int, gpu_pids: Collection[int]) -> JobOrigin:
        try:
            return self._origin(psutil.Process(pid), gpu_pids)
        except psutil.Error:
            return JobOrigin(f"unseen:{pid}", pid)

    def _origin(self, process: psutil.Process, gpu_pids: Collection[int]) -> JobOrigin:
        root, parents = process, process.parents()
        for parent in parents:
            if parent.pid in self._own or not _is_same_job(parent, root, gpu_pids):
                break
            root = parent
        slurm_id, cgroup = _slurm_job(process)
        words, user = root.cmdline() or [root.name()], process.username()
        return JobOrigin(
            f"slurm:{slurm_id}:{user}" if slurm_id else f"tree:{root.pid}:{root.create_time():.0f}",
            root.pid,
            root.create_time(),
            user,
            hide_secrets(words),
            _program(words),
            slurm_id,
            cgroup,
            tuple(parent.pid for parent in parents),
        )

    def watch(self, pids: Collection[int]) -> None:
        for pid in self._watched.keys() - set(pids):
            if (descriptor := self._watched.pop(pid)[1]) is not None:
                os.close(descriptor)
        for pid in set(pids) - self._watched.keys():
            process = descriptor = None
            with suppress(psutil.Error, OSError, AttributeError):  # only Linux has pidfd_open
                process = psutil.Process(pid)
                descriptor = os.pidfd_open(pid)
            self._watched[pid] = process, descriptor

    def is_alive(self, pid: int) -> bool:
        process = self._watched.get(pid, (None, None))[0]
        with suppress(psutil.Error):
            return bool(process and process.is_running() and process.status() != "zombie")
        return False

    def exit_code(self, pid: int) -> int | None:
        """Returns how a watched process ended, if the kernel tells. Signal N gives 128 + N."""
        process, descriptor = self._watched.get(pid, (None, None))
        if process is None or self.is_alive(pid):
            return None
        status = _zombie_status(pid) if process.is_running() else None
        if status is None and descriptor is not None:
            status = _reaped_status(descriptor)
        if status is None:
            return None
        code = os.waitstatus_to_exitcode(status)
        return 128 - code if code < 0 else code


def hide_secrets(words: list[str]) -> str:
    """Returns a command line without its secrets."""
    text = shlex.join(words).encode(errors="replace").decode()[: 2 * MAX_COMMAND_CHARS]
    return mask(text)[:MAX_COMMAND_CHARS]


def _is_same_job(parent: psutil.Process, child: psutil.Process, gpu_pids: Collection[int]) -> bool:
    try:
        words = parent.cmdline() or [parent.name()]
        if parent.pid <= 1 or parent.username() != child.username():
            return False
        if parent.pid in gpu_pids:
            return True
        if _JOB_STARTER.fullmatch(_program(words)):
            return False
        shell = _SHELL.fullmatch(PurePath(words[0]).name)
        above, below = _environment(parent), _environment(child)
        if RANK_VARIABLES & below.keys():
            interactive = shell and all(word.startswith("-") for word in words[1:])
            return not interactive
        # A sweep's driver gives each of its trials a GPU of its own.
        same_gpus = above.get("CUDA_VISIBLE_DEVICES") == below.get("CUDA_VISIBLE_DEVICES")
        return same_gpus and not shell
    except psutil.Error:
        return False


def _environment(process: psutil.Process) -> dict[str, str]:
    with suppress(psutil.Error):
        return process.environ()
    return {}


def _program(words: list[str]) -> str:
    """Returns the script or module that a command runs, or else its executable."""
    name = PurePath(words[0].partition(" ")[0]).name
    if name.lower().startswith("python"):
        plain = [word for word in words[1:] if word == "-c" or not word.startswith("-")]
        name = PurePath(plain[0]).name if plain and plain[0] != "-c" else name
    if name in ("torchrun", "torch.distributed.run", "accelerate", "deepspeed", "wattline", "uv"):
        name = next((PurePath(w).name for w in words[2:] if re.fullmatch(r"[^=]+\.py", w)), name)
    return name.encode(errors="replace").decode()[:80]


def _slurm_job(process: psutil.Process) -> tuple[str | None, str | None]:
    """Returns the id and cgroup of a Slurm job. Unlike an environment, anyone can read a cgroup."""
    with suppress(OSError):
        cgroups = (PROC / str(process.pid) / "cgroup").read_text(errors="replace")
        if found := re.search(r"(?m)^\d+:([^:]*):/(.*slurm.*/job_(\d+))(?:/|$)", cgroups):
            return found[3], str(CGROUPS / found[1] / found[2])
    return _environment(process).get("SLURM_JOB_ID"), None


def _zombie_status(pid: int) -> int | None:
    with suppress(OSError, IndexError, psutil.Error):
        fields = (PROC / str(pid) / "stat").read_bytes().rpartition(b")")[2].split()
        status = int(fields[49])
        # The kernel shows 0 to those who may not trace the process.
        if status or os.geteuid() == psutil.Process(pid).uids().real:
            return status
    return None


def _reaped_status(descriptor: int) -> int | None:
    if sys.platform == "linux":
        import fcntl

        with suppress(OSError):
            answer = fcntl.ioctl(descriptor, PIDFD_GET_INFO, PIDFD_INFO.pack(PIDFD_INFO_EXIT, 0))
            mask, status = PIDFD_INFO.unpack(answer)
            return int(status) if mask & PIDFD_INFO_EXIT else None
    return None
