"""Finds the job that a GPU process belongs to, and how its processes ended.

A job is a Slurm job, or else a tree of processes. Its top is found by climbing from the GPU process
for as long as each is a rank or a worker of its parent. So `torchrun` and its ranks are one job,
while the trainings that a sweep script starts are one each.
"""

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

from wattline.recorder.job_file import program_of
from wattline.recorder.masking import mask
from wattline.recorder.notifier import ANNOUNCED_VARIABLE
from wattline.recorder.processes import PROC, RECORDER_VARIABLE, is_in_container, open_for_writing

MAX_COMMAND_CHARS = 2_000
CGROUPS = Path("/sys/fs/cgroup")
RANK_VARIABLES = ("RANK", "LOCAL_RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK", "PADDLE_TRAINER_ID")
_VISIBLE = "CUDA_VISIBLE_DEVICES"
# From linux/pidfd.h. Since Linux 6.15, this gives the exit status of a process that was reaped.
PIDFD_GET_INFO, PIDFD_INFO_EXIT, PIDFD_INFO = 0xC040FF0B, 8, struct.Struct("Q52xi")

_SHELL = re.compile(r"-?(?:ba|da|z|k|c|tc|fi|a)?sh")
# Programs whose children have nothing to do with each other.
_JOB_STARTER = re.compile(
    r"(?:tmux|screen|sshd|systemd|init|tini|cron|jupyter|node|java|code|xargs|parallel|make|"
    r"wandb|raylet|supervisord|containerd|slurmstepd|explorer|cmd|powershell)(?![a-z_]).*",
    re.IGNORECASE,
)
# Another user's environment cannot be read, so there only the commands tell of ranks.
_RANK_LAUNCHER = re.compile(
    r"torchrun|accelerate|deepspeed[\w.]*|(?:torch|paddle)\.distributed\.\w+|mpirun|mpiexec|orted"
)
_RANK_OPTION = re.compile(r"--(?:local[_-])?rank(?:=\d+)?")
# From Slurm 26.05 a job's folder is named by its SLUID, such as sEKNKTV3WPV500, by default.
_SLURM_CGROUP = re.compile(
    r"(?m)^\d+:([^:]*):/(.*slurm.*/(?:job_(\d+)(?=/|$)|(s[0-9A-Z]{13})(?=/step_)))"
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
    recorder: str | None = None  # the id of the `wattline record` that started it
    announced: tuple[str, ...] = ()  # the messages that this recorder sends itself
    in_container: bool = False

    @property
    def is_slurm_job(self) -> bool:
        """Whether it is all of a Slurm job, which outlasts each of its processes."""
        return self.key.startswith("slurm:")


class ProcessTable(Protocol):
    """What the tracker needs to know about processes: the real ones, or the simulated lab's."""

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
        environment = _environment(process)
        # A rank that every process has, as in a Kubernetes pod, says nothing of who belongs where.
        has_rank = any(_ranks(parent) != _ranks(process) for parent in parents)
        for parent in parents:
            if parent.pid in self._own or not _is_same_job(parent, root, has_rank, gpu_pids):
                break
            root = parent
        slurm_key, slurm_id, cgroup = _slurm_job(process)
        if slurm_key and RECORDER_VARIABLE not in environment and _is_swept(root, slurm_key):
            slurm_key = cgroup = None
        words, user = root.cmdline() or [root.name()], process.username()
        created_at = root.create_time()
        return JobOrigin(
            f"slurm:{slurm_key}:{user}" if slurm_key else f"tree:{root.pid}:{created_at:.0f}",
            root.pid,
            created_at,
            user,
            hide_secrets(words),
            program_of(words),
            slurm_id,
            cgroup,
            tuple(parent.pid for parent in parents),
            environment.get(RECORDER_VARIABLE),
            tuple(environment.get(ANNOUNCED_VARIABLE, "").split()),
            is_in_container(process.pid),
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


def _is_same_job(
    parent: psutil.Process, child: psutil.Process, has_rank: bool, gpu_pids: Collection[int]
) -> bool:
    """Says whether a process is a rank or a worker of its parent, and so part of its job."""
    try:
        words, own_words = (each.cmdline() or [each.name()] for each in (parent, child))
        if parent.pid <= 1 or parent.username() != child.username():
            return False
        if parent.pid in gpu_pids and program_of(words) == program_of(own_words):
            return True  # as Lightning's first rank starts the others
        if _JOB_STARTER.fullmatch(program_of(words)):
            return False
        shell = _SHELL.fullmatch(PurePath(words[0]).name)
        if (has_rank and _ranks(child)) or any(map(_RANK_OPTION.fullmatch, own_words)):
            return not (shell and all(word.startswith("-") for word in words[1:]))
        if any(_RANK_LAUNCHER.fullmatch(PurePath(word).name) for word in words[:4]):
            return True
        return not shell and _is_worker(child, parent) and not _is_trial(child, parent)
    except psutil.Error:
        return False


def _is_swept(root: psutil.Process, slurm_key: str) -> bool:
    """Says whether a process is one of several that a Python program in its Slurm job runs.

    Such processes are a sweep's trials. They are separate jobs, although Slurm sees one.
    """
    if not ((parent := root.parent()) and _runs_python(parent.cmdline())):
        return False
    return len(parent.children()) > 1 and _slurm_job(parent)[0] == slurm_key


def _runs_python(words: list[str]) -> bool:
    return any("python" in PurePath(word).name.lower() for word in words[:1])


def _is_worker(child: psutil.Process, parent: psutil.Process) -> bool:
    """Says whether a process runs its parent's code: forked, or spawned by `multiprocessing`."""
    words = child.cmdline() or [""]
    if words == parent.cmdline() or any("from multiprocessing." in word for word in words):
        return True
    with suppress(psutil.AccessDenied):  # one that has given itself a title, as vLLM's do
        return _runs_python([child.exe()]) and not _runs_python(words)
    return False


def _is_trial(worker: psutil.Process, parent: psutil.Process) -> bool:
    """Says whether a worker is a training of its own, as in a sweep with `multiprocessing`.

    It is if it was given other GPUs than its parent, or if it and a sibling each write their own
    log. Ranks may write logs too, but they listen on a port for each other.
    """
    above, below = _environment(parent), _environment(worker)
    if above and "PATH" in below and above.get(_VISIBLE) != below.get(_VISIBLE):
        return True
    inherited = open_for_writing(parent)
    logs = {
        each: frozenset(p for p in open_for_writing(each) - inherited if _may_be_own_log(p))
        for each in parent.children()
    }
    if "MASTER_ADDR" in below or not logs.get(worker) or len(set(filter(None, logs.values()))) < 2:
        return False
    return all(each.status != psutil.CONN_LISTEN for each in worker.net_connections("tcp"))


def _may_be_own_log(path: Path) -> bool:
    return "rank" not in path.name.lower() and not path.is_relative_to("/dev")


def _ranks(process: psutil.Process) -> dict[str, str]:
    return {name: text for name, text in _environment(process).items() if name in RANK_VARIABLES}


def _environment(process: psutil.Process) -> dict[str, str]:
    with suppress(psutil.Error):
        return process.environ()
    return {}


def _slurm_job(process: psutil.Process) -> tuple[str | None, str | None, str | None]:
    """Returns the key, the id and the cgroup of a process's Slurm job, or None for each.

    The cgroup and the title of Slurm's daemon are asked first. Anyone can read those, while only
    its owner can read a process's environment.
    """
    job_id = _environment(process).get("SLURM_JOB_ID")
    with suppress(psutil.Error):  # and anyone can read a title, such as "slurmstepd: [77.batch]"
        titles = "\n".join(" ".join(parent.cmdline()) for parent in process.parents())
        job_id = next(iter(re.findall(r"(?m)^slurmstepd: \[(\d+)\.", titles)), job_id)
    with suppress(OSError):
        cgroups = (PROC / str(process.pid) / "cgroup").read_text(errors="replace")
        if found := _SLURM_CGROUP.search(cgroups):
            key = found[3] or found[4]
            return key, found[3] or job_id or key, str(CGROUPS / found[1] / found[2])
    return job_id, job_id, None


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
