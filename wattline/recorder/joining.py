"""Decides which recorders belong to one job, so that their recordings make one run."""

import hashlib
import os
import re
import secrets
import socket
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

T = TypeVar("T")

MAX_KEY_CHARS = 200
# Slurm's ids differ between clusters only by chance, and start again after a reset.
_SLURM_SCOPE = ("SLURM_CLUSTER_NAME", "SLURM_JOB_USER", "SLURM_JOB_NAME", "SLURM_SUBMIT_DIR")
_TORCHRUN = re.compile(r"torchrun|torch\.distributed\.(run|launch)")
_NODE_RANK = re.compile(r"--(?:node|machine)[_-]rank[= ](\d+)")  # as most launchers spell it


@dataclass(frozen=True)
class RecorderIdentity:
    """One recorder, and its place in its job. All but `id` are empty if the job has no key."""

    id: str = field(default_factory=lambda: secrets.token_hex(16))
    job: str = ""  # the job's key, such as "slurm-1234"
    scope: str = ""  # tells apart unrelated jobs that have the same key
    attempt: str = ""  # the launcher's count of restarts
    group: str = ""  # the same for all recorders of one attempt
    task: str = ""  # the rank, or else the host
    launch: str = ""  # the same for a task that is started again as part of this job

    @property
    def is_first_task(self) -> bool:
        return not self.task.isdecimal() or self.task == "0"


def identify(command: Sequence[str], key: str | None, user: str = "") -> RecorderIdentity:
    """Return a new recorder's identity, from the given key, Slurm's job id or torchrun's.

    People choose the same keys, so a key only joins the recorders of one `user`.
    """
    read = os.environ.get
    torchrun = _torchrun_options(command)
    task = _rank(command, torchrun) or socket.gethostname()
    if key and key.strip():
        return RecorderIdentity(job=key.strip()[:MAX_KEY_CHARS], scope=_digest(user), task=task)
    attempt = f"{read('SLURM_RESTART_COUNT') or 0}.{read('TORCHELASTIC_RESTART_COUNT') or 0}"
    if slurm_id := read("SLURM_JOB_ID"):
        # One allocation can run several trainings. The same command again is a retry.
        job, scope = f"slurm-{slurm_id}", _digest(*map(read, _SLURM_SCOPE))
        # The start time tells a job from an earlier one with its id. A requeue changes it too.
        address = _meeting_address(torchrun, {})
        group = _digest(read("SLURM_STEP_NUM_TASKS"), read("SLURM_JOB_START_TIME"), address)
        launch = _digest(*command)
    else:
        run_id = read("TORCHELASTIC_RUN_ID") or torchrun.get("rdzv_id", "none")
        address = _meeting_address(torchrun, os.environ)
        if run_id == "none" and not address:  # "none" is torchrun's default id
            return RecorderIdentity()
        job, scope = f"torchrun-{address if run_id == 'none' else run_id}", _digest(user)
        if torchrun and not address:  # with no other host to meet, the id is only this host's
            scope = _digest(user, socket.gethostname())
        group = _digest(address, read("WORLD_SIZE") or torchrun.get("nnodes"))
        launch = secrets.token_hex(4)  # people reuse one id for every launch
    return RecorderIdentity(
        secrets.token_hex(16), job[:MAX_KEY_CHARS], scope, attempt, group, task, launch
    )


def choose_run(
    recorder: RecorderIdentity, runs: Mapping[T, Sequence[RecorderIdentity]]
) -> T | None:
    """Return the run that the recorder joins, or None. `runs` has their recorders, oldest first."""
    fitting = [
        run
        for run, others in runs.items()
        if recorder.job and others and all(_is_same_job(recorder, other) for other in others)
    ]
    relaunched = [run for run in fitting if any(o.launch == recorder.launch for o in runs[run])]
    return (relaunched or fitting)[-1] if fitting else None


def _is_same_job(one: RecorderIdentity, other: RecorderIdentity) -> bool:
    """Say whether two recorders with the same key belong to one run.

    Different attempts always do. In one attempt they must be of one launch: either different tasks
    of it, or the same task that was started again with the same command.
    """
    if (one.job, one.scope) != (other.job, other.scope):
        return False
    if one.attempt != other.attempt:
        return True
    return one.group == other.group and (one.task != other.task or one.launch == other.launch)


def _rank(command: Sequence[str], torchrun: Mapping[str, str]) -> str | None:
    """Return what tells this recorder from the others of its attempt, if a launcher says."""
    read, stated = os.environ.get, _NODE_RANK.search(" ".join(command))
    node_rank = stated[1] if stated else read("PET_NODE_RANK")
    slurm_rank = read("SLURM_PROCID")
    if slurm_rank == "0":  # as it is on every node, where each has an `srun -n1` of its own
        alone = read("SLURM_STEP_NUM_TASKS", "1") == "1" and torchrun.get("nnodes", "1") != "1"
        slurm_rank = node_rank or (None if alone else slurm_rank)
    return read("RANK") or read("OMPI_COMM_WORLD_RANK") or slurm_rank or node_rank


def _torchrun_options(command: Sequence[str]) -> dict[str, str]:
    """Return the options of a torchrun in the command. It also takes them as PET_ variables."""
    launcher = _TORCHRUN.search(line := " ".join(command))
    if not launcher:
        return {}
    options = {
        name.removeprefix("PET_").lower(): value
        for name, value in os.environ.items()
        if name.startswith("PET_")
    }
    own_part = line[launcher.end() :].partition(".py")[0]  # the rest are the script's options
    pairs = re.findall(r"--([\w-]+)[= ]([^\s-]\S*)", own_part)
    return options | {name.replace("-", "_"): value for name, value in pairs}


def _meeting_address(torchrun: Mapping[str, str], environment: Mapping[str, str]) -> str:
    """Return where a job's processes meet, which no two jobs can use at once; or else ''."""
    if torchrun.get("nnodes", "1") != "1":
        host = torchrun.get("rdzv_endpoint") or torchrun.get("master_addr", "")
        port = torchrun.get("master_port", "")
    elif environment.get("RANK") and environment.get("WORLD_SIZE", "1") != "1":
        host, port = environment.get("MASTER_ADDR", ""), environment.get("MASTER_PORT", "")
    else:
        return ""
    host = re.sub(r"^(localhost|127\.0\.0\.1|::1)(?=:|$)", socket.gethostname(), host)
    return f"{host}:{port}" if host and port else host


def _digest(*parts: str | None) -> str:
    """Return a short hash, since a command can hold secrets."""
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:8]
