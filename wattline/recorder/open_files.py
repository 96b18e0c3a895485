"""Finds which files a job writes, from the names of its open files and pipes. No file is read."""

import os
import stat
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import psutil

PROC = Path("/proc")

Children = dict[int, list[psutil.Process]]


def files_written(
    jobs: Mapping[str, Collection[int]], launchers: Collection[int] = ()
) -> dict[str, set[Path]]:
    """Returns the files that each job has open for writing, or that its output is piped into.

    A job is given by the ids of its processes, and includes their descendants. A filter such as
    `tee` reads its standard input, while the `launchers` may read a job's output anywhere.
    """
    children: Children = defaultdict(list)
    everyone = {process.pid: process for process in psutil.process_iter(["ppid"])}
    for process in everyone.values():
        children[process.info["ppid"]].append(process)
    trees = {
        job: [
            one
            for pid in everyone.keys() & pids
            for one in _with_descendants(everyone[pid], children)
        ]
        for job, pids in jobs.items()
    }
    outputs = {job: _pipes(tree, stat.S_IWUSR, "12") for job, tree in trees.items()}
    readers = {
        process: _pipes([process], stat.S_IRUSR, None if pid in launchers else "0")
        for pid, process in everyone.items()
        if pid != os.getpid()
    }
    files = {}
    for job, tree in trees.items():
        pipes, foreign = outputs[job], set().union(*outputs.values()) - outputs[job]
        # As in `bash run.sh | grep loss | tee log`. Who reads two jobs may write either's log.
        while further := [
            process
            for process, read in readers.items()
            if read & pipes and not read & foreign and process not in tree
        ]:
            tree, pipes = tree + further, pipes | _pipes(further, stat.S_IWUSR, "12")
        files[job] = {path for process in tree for path in open_for_writing(process)}
    return files


def open_for_writing(process: psutil.Process) -> set[Path]:
    with suppress(psutil.Error, OSError):
        return {Path(one.path) for one in process.open_files() if getattr(one, "mode", "") != "r"}
    return set()


def _with_descendants(process: psutil.Process, children: Children) -> Iterator[psutil.Process]:
    yield process
    for child in children[process.pid]:
        yield from _with_descendants(child, children)


def _pipes(
    processes: Sequence[psutil.Process], end: int, descriptors: Sequence[str] | None
) -> set[str]:
    """Returns the pipes that are open at these descriptors, or at any, for reading or writing."""
    pipes = set()
    for process in processes:
        folder = PROC / str(process.pid) / "fd"
        with suppress(OSError):
            for link in [folder / name for name in descriptors or ()] or folder.iterdir():
                with suppress(FileNotFoundError):
                    if (name := str(link.readlink())).startswith("pipe:") and (
                        link.lstat().st_mode & end
                    ):
                        pipes.add(name)
    return pipes
