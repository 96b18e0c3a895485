"""Answers "which GPUs and files are this job's?" from the host's processes.

For the GPUs, the recorder and the watched logs both ask `find_job_gpus`, and differ only in how
they tell whether a process is the job's. Files are found by their names, and none is read.
"""

import os
import stat
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from wattline.recorder.gpus import GpuInterval, GpuReading

RECORDER_VARIABLE = "WATTLINE_RECORDER"  # marks the processes of one recorder's command
JOB_VARIABLE = "WATTLINE_RECORDED_JOB"  # marks the processes of a job, under all its recorders
BUSY_CORE_PCT = 50
CONTEXT_MIB = 200  # a process that opens a GPU takes more than this

PROC = Path("/proc")


class GpuUse(NamedTuple):
    """A job's GPUs, by index. The job has none if both are empty."""

    used: frozenset[int] = frozenset()  # its processes were listed on these
    possible: frozenset[int] = frozenset()  # where it may run unseen; their readings must decide

    @property
    def gpus(self) -> frozenset[int]:
        return self.used or self.possible


def find_job_gpus(
    listed: Mapping[int, Collection[int] | None],
    is_own: Callable[[int], bool | None],
    earlier: GpuUse | None = None,
) -> GpuUse:
    """Returns a job's GPUs: those of `earlier`, and those on which it is or may be now.

    `listed` has each GPU's process ids, or None for a GPU that hides them. `is_own` says whether
    a process is the job's, or None if that cannot be told.
    """
    used, possible = map(set, earlier or GpuUse())
    for index, pids in listed.items():
        answers = {None} if pids is None else set(map(is_own, pids))
        if True in answers:
            used.add(index)
        elif None in answers:
            possible.add(index)
    return GpuUse(frozenset(used), frozenset(() if used else possible))


class RecordedGpus:
    """Follows a recorded command over the GPUs. Call `check` before it starts, then each second.

    In a container NVML gives the host's process ids, which name nothing here, or it lists no
    process at all. The job can then be on any GPU where a process or some work arrives after it.
    """

    def __init__(self, recorder_id: str, job_mark: str, named: Collection[int] | None) -> None:
        """`named` are the GPUs in CUDA_VISIBLE_DEVICES, if it is set. They only narrow a guess."""
        self._recorder_id, self._job_mark, self._named = recorder_id, job_mark, named
        self._before: dict[int, GpuReading] = {}  # each GPU's first reading
        self._earlier: set[int] = set()  # the processes that were there before the job
        self._came_first = True  # no other task of the job had started by then
        self._listing: set[int] = set()  # the GPUs that have ever listed a process
        self._own: dict[int, bool | None] = {}  # by process id
        self._arrivals = GpuUse()
        self._unexplained: set[int] = set()  # GPUs that may hide the job among earlier work
        self._suspected: set[int] = set()  # the GPUs that seemed shared at the last check
        self.shared: set[int] = set()  # the job's GPUs on which others work too

    @property
    def use(self) -> GpuUse:
        """The job's GPUs as far as they are known by now."""
        if self._arrivals.used or self._named == ():
            return GpuUse(self._arrivals.used)
        possible = self._arrivals.possible or frozenset(self._unexplained)
        return GpuUse(possible=possible.intersection(self._named or ()) or possible)

    def check(self, intervals: Sequence[GpuInterval], has_started: bool) -> None:
        """Updates `use` and `shared` from each GPU's last second."""
        listed = {it.last.gpu.index: it.pids for it in intervals}
        everyone = {pid for pids in listed.values() for pid in pids or ()}
        if not self._before:  # a slow driver first answers after the start
            self._earlier = set() if has_started else everyone
            in_use = everyone or any(it.last.busy for it in intervals)
            self._came_first = not (in_use and self._count_processes())
        self._own = {p: self._own[p] if p in self._own else self._is_own(p) for p in everyone}
        self._listing |= {index for index, pids in listed.items() if pids}
        now = {it.last.gpu.index: it.last for it in intervals}
        woken = {i for i in now if _woke(self._before.setdefault(i, now[i]), now[i])}
        self._arrivals = find_job_gpus(
            {i: None if i in woken - self._listing else pids or () for i, pids in listed.items()},
            lambda pid: self._own[pid] or (False if pid in self._earlier else self._own[pid]),
            self._arrivals,
        )
        # Where one GPU hides its processes, no list can be trusted to be whole.
        hiding = {i for i in now.keys() - self._listing if now[i].busy or listed[i] is None}
        unseen = {i for i, pids in listed.items() if None in map(self._own.get, pids or ())}
        self._unexplained |= hiding | (unseen if hiding else unseen & woken)
        # A process that is seen only once may be starting or ending.
        suspected = {i for i in self.use.gpus & now.keys() if self._is_shared(i, listed[i] or ())}
        self.shared, self._suspected = self.shared | (suspected & self._suspected), suspected

    def _is_shared(self, index: int, pids: Collection[int]) -> bool:
        """Says whether a GPU seems to be used by others besides the job.

        Where processes cannot be told apart, it is if it was in use before the job, or lists more
        of them than the job has.
        """
        mark = JOB_VARIABLE, self._job_mark
        others = {pid for pid in pids if not (self._own[pid] or _is_marked(pid, *mark))}
        if self._arrivals.used or any(self._own[pid] is False for pid in others):
            return bool(others)
        if self._came_first and (others & self._earlier if pids else self._before[index].busy):
            return True
        unseen = sum(not psutil.pid_exists(pid) for pid in others)
        return unseen > 1 and unseen > self._count_processes()

    def _count_processes(self) -> int:
        return sum(_is_marked(pid, JOB_VARIABLE, self._job_mark) for pid in psutil.pids())

    def _is_own(self, pid: int) -> bool | None:
        """Says whether a process is the job's, or None if that cannot be told.

        What `docker run` or a running Ray cluster starts is no descendant of ours, and has none of
        our variables.
        """
        if _is_marked(pid, RECORDER_VARIABLE, self._recorder_id):
            return True
        hidden = not psutil.pid_exists(pid) or is_in_container(pid)
        return None if hidden or (pid not in self._earlier and _serves_us(pid)) else False


def _serves_us(pid: int) -> bool:
    """Says whether the job has a connection to a process or to its parent, as to Ray's workers."""
    with suppress(psutil.Error, OSError):
        process = psutil.Process(pid)
        theirs = {(remote, local) for local, remote in _ports([process, process.parent()])}
        return bool(theirs and theirs & _ports(psutil.Process().children(recursive=True)))
    return False


def _ports(processes: Sequence[psutil.Process | None]) -> set[tuple[int, int]]:
    """Returns each connection's local and remote port. Its two ends may spell a host apart."""
    found = []
    for process in filter(None, processes):
        with suppress(psutil.Error):
            found += process.net_connections("tcp")
    return {(it.laddr[1], it.raddr[1]) for it in found if it.laddr and it.raddr}


def _is_marked(pid: int, variable: str, value: str) -> bool:
    """Says whether a process has this value of a variable, or descends from this recorder."""
    with suppress(psutil.Error, OSError):
        process = psutil.Process(pid)
        with suppress(psutil.AccessDenied):
            if process.environ().get(variable) == value:
                return True
        return psutil.Process() in process.parents()
    return False


def busy_strangers(job_mark: str) -> set[int]:
    """Returns the processes of other jobs that have kept a core busy since the last call.

    The kernel's threads, which have no command, and processes in containers may work for this job.
    """
    busy = set()
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.cpu_percent() > BUSY_CORE_PCT and process.cmdline():
                busy.add(process.pid)
    return {p for p in busy if not (_is_marked(p, JOB_VARIABLE, job_mark) or is_in_container(p))}


def is_in_container(pid: int) -> bool:
    """Says whether a process has another id in a namespace within ours. Anyone may read that."""
    with suppress(OSError):
        lines = Path(f"/proc/{pid}/status").read_bytes().splitlines()
        return any(line.startswith(b"NSpid:") and len(line.split()) > 2 for line in lines)
    return False


def _woke(before: GpuReading, now: GpuReading) -> bool:
    """Says whether a GPU that was not at work has since taken memory or begun to draw power."""
    took_memory = (now.memory_mib or 0) > (before.memory_mib or 0) + CONTEXT_MIB
    draws_more = bool(before.power_w and (now.power_w or 0) > 1.3 * before.power_w + 10)
    return not before.busy and (now.busy or took_memory or draws_more)


def files_written(
    jobs: Mapping[str, Collection[int]], launchers: Collection[int] = ()
) -> dict[str, set[Path]]:
    """Returns the files that each job has open for writing, or that its output is piped into.

    A job is given by the ids of its processes, and includes their descendants. A filter such as
    `tee` reads its standard input, while the `launchers` may read a job's output anywhere.
    """
    children = defaultdict(list)
    everyone = {process.pid: process for process in psutil.process_iter(["ppid"])}
    for pid, process in everyone.items():
        children[process.info["ppid"]].append(pid)
    trees = {job: _with_descendants(everyone.keys() & pids, children) for job, pids in jobs.items()}
    outputs = {job: _pipes(tree, stat.S_IWUSR, "12") for job, tree in trees.items()}
    readers = {
        pid: _pipes([pid], stat.S_IRUSR, None if pid in launchers else "0")
        for pid in everyone.keys() - {os.getpid()}
    }
    files = {}
    for job, tree in trees.items():
        pipes, foreign = outputs[job], set().union(*outputs.values()) - outputs[job]
        # As in `bash run.sh | grep loss | tee log`. Who reads two jobs may write either's log.
        filters = {pid for pid, read in readers.items() if not read & foreign}
        while further := {pid for pid in filters - tree if readers[pid] & pipes}:
            tree, pipes = tree | further, pipes | _pipes(further, stat.S_IWUSR, "12")
        files[job] = {path for pid in tree for path in open_for_writing(everyone[pid])}
    return files


def open_for_writing(process: psutil.Process) -> set[Path]:
    with suppress(psutil.Error, OSError):
        return {Path(one.path) for one in process.open_files() if getattr(one, "mode", "") != "r"}
    return set()


def _with_descendants(pids: set[int], children: Mapping[int, list[int]]) -> set[int]:
    further = {child for pid in pids for child in children[pid]} - pids
    return _with_descendants(pids | further, children) if further else pids


def _pipes(pids: Collection[int], end: int, descriptors: Sequence[str] | None) -> set[str]:
    """Returns the pipes that are open at these descriptors, or at any, for reading or writing."""
    pipes = set()
    for folder in (PROC / str(pid) / "fd" for pid in pids):
        with suppress(OSError):
            for link in [folder / name for name in descriptors or ()] or folder.iterdir():
                with suppress(FileNotFoundError):
                    name = str(link.readlink())
                    if name.startswith("pipe:") and link.lstat().st_mode & end:
                        pipes.add(name)
    return pipes
