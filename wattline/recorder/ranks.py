"""Finds this process's rank in a distributed job."""

import os
import sys

MARKING_RANK_VARIABLE = "WATTLINE_MARKING_RANK"

# Rank, local rank and size, as torchrun, Open MPI and srun set them. Inner launchers come first.
_LAUNCHERS = (
    ("RANK", "LOCAL_RANK", "WORLD_SIZE"),
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_LOCAL_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("SLURM_PROCID", "SLURM_LOCALID", "SLURM_STEP_NUM_TASKS"),
)


def ranks() -> tuple[int | None, int]:
    """Return the global rank (None in a job of one process) and the rank on this host."""
    torch_rank = _torch_rank()
    for names in _LAUNCHERS:
        rank, local_rank, size = map(_number, names)
        launched = rank is not None or local_rank is not None
        if launched and size != 1 and (size or names is _LAUNCHERS[0]):
            rank = _first_known(torch_rank, rank, local_rank)
            return rank, _first_known(local_rank, rank)
    return torch_rank, torch_rank or 0


def _first_known(*numbers: int | None) -> int:
    return next(number for number in numbers if number is not None)


def _number(variable: str) -> int | None:
    text = os.environ.get(variable, "")
    return int(text) if text.isdecimal() else None


def _torch_rank() -> int | None:
    distributed = sys.modules.get("torch.distributed")
    if distributed and distributed.is_available() and distributed.is_initialized():
        return int(distributed.get_rank()) if distributed.get_world_size() > 1 else None
    return None
