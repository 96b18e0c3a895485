"""Appends a job's markers and metrics to the files of the recording that it runs in."""

import json
import os
import sys
import threading
import time
from collections.abc import Mapping
from typing import Any

from wattline.recorder.console import say

MARKERS_VARIABLE = "WATTLINE_MARKERS"
METRICS_VARIABLE = "WATTLINE_METRICS"
RECORDER_RANKS_VARIABLE = "WATTLINE_RECORDER_RANKS"  # the recorder's own, as `_ranks` gives them
LENGTH_KEY = "_total_steps"

_APPEND = os.O_WRONLY | os.O_APPEND | os.O_CREAT | getattr(os, "O_BINARY", 0)
_MAX_WARNINGS = 20
# Rank, local rank and size, as torchrun, Open MPI and srun set them. Inner launchers come first.
_LAUNCHERS = (
    ("RANK", "LOCAL_RANK", "WORLD_SIZE"),
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_LOCAL_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("SLURM_PROCID", "SLURM_LOCALID", "SLURM_STEP_NUM_TASKS"),
)


class Journal:
    """Writes markers and metrics. A row is one write, so processes never interleave theirs.

    No method raises: each problem is printed once on standard error.
    """

    def __init__(self, markers_path: str, metrics_path: str) -> None:
        self._markers_path = markers_path
        self._metrics_path = metrics_path
        self._warnings: set[str] = set()
        self._last_marker_s = 0.0
        self._length: dict[str, int] = {}
        self.forget_open_phases()

    def forget_open_phases(self) -> None:
        """Reset the open phases in a forked child, since its parent will end them."""
        self._lock = threading.RLock()  # A signal handler may open a phase while we hold it.
        self._depths: dict[str, int] = {}

    def begin(self, name: str, sync: bool, ago_s: float = 0.0) -> None:
        """Start a phase. One that is already open, in any thread, stays one interval."""
        try:
            if not _marks_phases():
                return
            if sync:
                self._synchronize_cuda()
            with self._lock:
                depth = self._depths[name] = self._depths.get(name, 0) + 1
                if depth == 1:
                    now_s = time.time()
                    self._mark(min(now_s, max(now_s - ago_s, self._last_marker_s)), f"{name}_start")
        except Exception as error:
            self._warn_once(f"A phase was not recorded ({error}).")

    def end(self, name: str, sync: bool) -> None:
        try:
            if sync and name in self._depths:
                self._synchronize_cuda()
            with self._lock:
                depth = self._depths.pop(name, 0)
                if depth > 1:
                    self._depths[name] = depth - 1
                elif depth:
                    self._mark(time.time(), f"{name}_end")
        except Exception as error:
            self._warn_once(f"A phase was not recorded ({error}).")

    def state_length(self, total_steps: float) -> None:
        """Have the next row say at which step the training will end. -1 or infinity is unknown."""
        self._length = {LENGTH_KEY: int(total_steps) if 0 < total_steps < float("inf") else 0}

    def write(self, values: Mapping[str, Any]) -> None:
        try:
            numbers = self._numbers(values)
            if numbers.keys() - {"step", "epoch", "rank"}:
                row = {"time": round(time.time(), 6), "step": None, "rank": _ranks()[0]} | numbers
                known = {key: value for key, value in row.items() if value is not None}
                _append(self._metrics_path, json.dumps(known | self._length))
                self._length = {}
        except Exception as error:
            self._warn_once(f"Metrics were not recorded ({error}).")

    def _numbers(self, values: Mapping[str, Any]) -> dict[str, float]:
        numbers = {}
        for key, value in values.items():
            if value is None:
                continue
            try:
                # item() and not float(): a tensor that requires grad warns on float().
                plain = value.item() if hasattr(value, "item") else value
                number = int(plain) if isinstance(plain, int) else float(plain)
            except Exception:
                self._warn_once(f"{key!r} was not recorded: its value is not a single number.")
            else:
                numbers["logged_time" if key == "time" else key] = number
        return numbers

    def _mark(self, time_s: float, marker: str) -> None:
        self._last_marker_s = time_s
        cell = " ".join(marker.split())
        if "," in cell or '"' in cell:
            cell = '"{}"'.format(cell.replace('"', '""'))
        _append(self._markers_path, f"{time_s:.6f},{cell}")

    def _synchronize_cuda(self) -> None:
        torch = sys.modules.get("torch")
        try:
            if torch and torch.cuda.is_initialized():
                torch.cuda.synchronize()
        except Exception as error:
            self._warn_once(f"CUDA could not be synchronised at a phase's edge ({error}).")

    def _warn_once(self, sentence: str) -> None:
        if sentence not in self._warnings and len(self._warnings) < _MAX_WARNINGS:
            self._warnings.add(sentence)
            say(sentence)


def _ranks() -> tuple[int | None, int]:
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


def _marks_phases() -> bool:
    """Return whether this process's phases are recorded.

    Only one process under each recorder marks them, or they would overlap. It is the one with the
    recorder's own rank or, under a further launcher, the first on the host.
    """
    own = _ranks()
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


def _append(path: str, line: str) -> None:
    # Opened for each row: a job may close our descriptor, and its number go to another file.
    descriptor = os.open(path, _APPEND, 0o666)
    try:
        os.write(descriptor, f"{line}\n".encode(errors="replace"))
    finally:
        os.close(descriptor)


def journal_variables(markers: object = os.devnull, metrics: object = os.devnull) -> dict[str, str]:
    """Return the variables by which a recorder gives its job these two files.

    They are never unset, so that a job's `echo >> "$WATTLINE_MARKERS"` cannot fail for want of it.
    Where a launcher starts a recorder for each rank, each keeps its own rank's markers.
    """
    files = {MARKERS_VARIABLE: str(markers), METRICS_VARIABLE: str(metrics)}
    return files | {RECORDER_RANKS_VARIABLE: str(_ranks())}


def _from_environment() -> Journal | None:
    markers_path = os.environ.get(MARKERS_VARIABLE)
    if not markers_path:
        return None
    found = Journal(markers_path, os.environ.get(METRICS_VARIABLE) or os.devnull)
    if sys.platform != "win32":
        os.register_at_fork(after_in_child=found.forget_open_phases)
    return found


journal = _from_environment()
"""The journal of this process. It is None outside a recording."""
