"""Finds this process's rank in a distributed job."""

import os
import sys

RECORDER_RANKS_VARIABLE = "WATTLINE_RECORDER_RANKS"  # the recorder's own, as `ranks` gives them

# Rank, local rank and size, as torchrun, Open MPI and srun set them. Inner launchers come first.
_LAUNCHERS = (
    ("RANK", "LOCAL_RANK", "WORLD_SIZE"),
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_LOCAL_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("SLURM_PROCID", "SLURM_LOCALID", "SLURM_STEP_NUM_TASKS"),
)


def ranks() -> tuple[int | None, int]:
    """Return the global rank (None in a job of one process) and the rank on this host."""
    torch_rank, torch_size = _torch_rank_and_size()
    for names in _LAUNCHERS:
        rank, local_rank, size = map(_number, names)
        launched = rank is not None or local_rank is not None
        if launched and size != 1 and (size or names is _LAUNCHERS[0]):
            if local_rank is None and torch_rank is not None and size and torch_size > size:
                # The variables count hosts, and each host has spawned its own processes.
                local_rank = torch_rank % (torch_size // size)
            rank = _first_known(torch_rank, rank, local_rank)
            return rank, _first_known(local_rank, rank)
    return torch_rank, torch_rank or 0


def marks_phases() -> bool:
    """Return whether this process's phases are recorded.

    Only one process under each recorder marks them, or they would overlap. It is the one with the
    recorder's own rank or, under a further launcher, the first on the host.
    """
    own = ranks()
    return own[1] == 0 or str(own) == os.environ.get(RECORDER_RANKS_VARIABLE)


def _first_known(*numbers: int | None) -> int:
    return next(number for number in numbers if number is not None)


def _number(variable: str) -> int | None:
    text = os.environ.get(variable, "")
    return int(text) if text.isdecimal() else None


def _torch_rank_and_size() -> tuple[int | None, int]:
    distributed = sys.modules.get("torch.distributed")
    if distributed and distributed.is_available() and distributed.is_initialized():
        size = int(distributed.get_world_size())
        return int(distributed.get_rank()) if size > 1 else None, size
    return None, 1
