"""Finds out whether other people's work runs on a job's GPUs, whose readings then include it."""

from collections import Counter
from contextlib import suppress

import psutil

from wattline.recorder.gpus import GpuReading, GpuSource

JOB_VARIABLE = "WATTLINE_RECORDED_JOB"  # marks the processes of a job, under all its recorders
CHECKS_IN_A_ROW = 2  # a process that is seen only once may be starting or ending
BUSY_MEMORY_MIB = 1024
BUSY_UTILIZATION_PCT = 20


class SharingDetector:
    """Call `check` once before the job starts, and then every few seconds.

    In a container NVML gives the host's process ids, which name nothing here, or it lists only
    the container's processes. So the time of a process's arrival and their count are used too.
    """

    def __init__(self, source: GpuSource, job_mark: str) -> None:
        self._source = source
        self._job_mark = job_mark
        self._earlier: set[int] | None = None  # the processes that were there before the job
        self._of_job: dict[int, bool] = {}  # by process id
        self._suspected: Counter[int] = Counter()

    def check(self, readings: list[GpuReading]) -> set[int]:
        """Return the indices of the GPUs that are now seen to be shared."""
        listed = {
            gpu.index: {process.pid for process in self._source.processes(gpu) or ()}
            for gpu in self._source.gpus
        }
        everyone = {pid for pids in listed.values() for pid in pids}
        if self._earlier is None:
            busy = {reading.gpu.index for reading in readings if _is_busy(reading)}
            # Another task of the job may have started already.
            siblings = bool(everyone or busy) and self._count_job_processes() > 0
            self._earlier = {p for p in everyone if psutil.pid_exists(p) or not siblings}
            return set() if everyone or siblings else busy
        known = self._of_job
        self._of_job = {p: known[p] if p in known else self._is_of_job(p) for p in everyone}
        ours = {pid for pid, of_job in self._of_job.items() if of_job}
        for index, pids in listed.items():
            shared = self._has_strangers(pids, ours, self._earlier)
            self._suspected[index] = self._suspected[index] + 1 if shared else 0
        return {index for index, count in self._suspected.items() if count >= CHECKS_IN_A_ROW}

    def _has_strangers(self, pids: set[int], ours: set[int], earlier: set[int]) -> bool:
        if not (others := pids - ours):
            return False
        # With none of ours in sight, a newcomer may be the job itself, as under `docker run`.
        if ours or others & earlier:
            return True
        from_host = not any(map(psutil.pid_exists, others))
        return from_host and len(others) > max(self._count_job_processes(), 1)

    def _count_job_processes(self) -> int:
        return sum(map(self._is_of_job, psutil.pids()))

    def _is_of_job(self, pid: int) -> bool:
        with suppress(psutil.Error, OSError):
            process = psutil.Process(pid)
            with suppress(psutil.AccessDenied):
                if process.environ().get(JOB_VARIABLE) == self._job_mark:
                    return True
            return psutil.Process() in process.parents()
        return False


def _is_busy(reading: GpuReading) -> bool:
    return (reading.memory_mib or 0) > BUSY_MEMORY_MIB and (
        reading.utilization_pct or 0
    ) > BUSY_UTILIZATION_PCT
