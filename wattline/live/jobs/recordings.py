"""Knows the recordings that this server holds, so that a recorded job gets no second run.

A recording may have been streamed, pushed or found in a watched folder. Either way its job file
says who the recorder was, when the job reached which GPUs, and which files it wrote.
"""

import json
import math
import socket
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any

import psutil

from wattline.live.jobs.processes import JobOrigin
from wattline.live.jobs.record import HostJob
from wattline.recorder.folder import is_job_file
from wattline.recorder.job_file import SILENT_AFTER_S
from wattline.store.errors import StoreError
from wattline.store.runs.run_store import RunStore

START_UP_S = 60.0  # a recorder writes its first line within this time
SAME_MOMENT_S = 5.0  # a recorder and the server notice the same thing within this time
ALL_GPUS_S = 30.0  # a job's ranks reach their GPUs within this time; who comes later is a neighbour


@dataclass(eq=False)
class KnownRecording:
    """What one recorder's job file has stated so far."""

    run_id: str
    header: dict[str, Any] = field(default_factory=dict)  # the recorder's own line
    start_s: float = math.inf
    end_s: float = -math.inf  # while the job runs, the time until which it counts as alive
    arrivals: list[tuple[float, set[str]]] = field(default_factory=list)  # on GPUs, by UUID
    files: frozenset[tuple[str, int]] = frozenset()  # that the job wrote, by name and inode
    offset: int = 0  # up to which the job file has been read

    def read_on(self, path: Path) -> None:
        with suppress(OSError), path.open("rb") as file:
            file.seek(self.offset)
            for line in file:
                if not line.endswith(b"\n"):
                    return
                self.offset += len(line)
                with suppress(ValueError, KeyError, TypeError, OverflowError, RecursionError):
                    self._take(json.loads(line))

    def _take(self, entry: dict[str, Any]) -> None:
        event, time_s = entry["wattline"], datetime.fromisoformat(entry["time"]).timestamp()
        if event == "recorder":
            self.header, self.start_s = entry, time_s
        elif event in ("start", "alive", "end"):
            self.end_s = time_s + SILENT_AFTER_S * (event != "end")
        elif event == "writes":
            self.files |= {(name, inode) for name, inode in entry["files"]}
        elif event == "gpus" and (uuids := entry["used"] or entry["possible"]):
            first_s = self.arrivals[0][0] if self.arrivals else time_s
            if entry["used"] or time_s < first_s + ALL_GPUS_S:
                self.arrivals.append((time_s, set(uuids)))

    def was_running(self, time_s: float) -> bool:
        return self.start_s - SAME_MOMENT_S < time_s < self.end_s + SAME_MOMENT_S

    def started(self, origin: JobOrigin) -> bool:
        """Says whether the recorder started this job. Another user's shows only its ancestors."""
        header = self.header
        if origin.recorder:
            return header.get("id") == origin.recorder
        if header.get("host") == socket.gethostname() and header.get("pid") in origin.ancestors:
            with suppress(psutil.Error):
                # Ids are used again, and a container's name other processes out here.
                return -1 < self.start_s - psutil.Process(header["pid"]).create_time() < START_UP_S
        return False

    def arrived_with(self, job: HostJob) -> bool:
        """Says whether the recorder saw its job reach the same GPUs at the same moment."""
        return any(
            abs(time_s - job.started_at) < SAME_MOMENT_S and uuids.intersection(job.uuids)
            for time_s, uuids in self.arrivals
        )


class Recordings:
    """Follows the job files of all stored runs. Each line is read once. Any thread may ask."""

    def __init__(self, runs: RunStore) -> None:
        self._runs, self._lock = runs, threading.Lock()
        # By run: its stamp, and its job files, each with its path if it may still grow.
        self._known: dict[str, tuple[object, list[tuple[KnownRecording, Path | None]]]] = {}

    def all(self) -> list[KnownRecording]:
        found = []
        with self._lock:
            for run_id in self._runs.ids():
                with suppress(StoreError, OSError):
                    found += self._of_run(run_id)
        return [each for each in found if each.header]

    def run_of(self, job: HostJob) -> str | None:
        """Returns the run of the recorder that started a job of this host, if one did.

        Where a container hides how the two are related, the GPUs and the time must tell.
        """
        origin, recordings = job.origin, self.all()
        found = [each for each in recordings if each.started(origin)]
        if not origin.recorder and (origin.in_container or not origin.created_at):
            found += [each for each in recordings if each.arrived_with(job)]
        return found[0].run_id if found else None

    def _of_run(self, run_id: str) -> list[KnownRecording]:
        stamp = self._runs.stamp(run_id)
        if self._known.get(run_id, (None, []))[0] != stamp:
            run, job_files = self._runs.get(run_id, deleted_too=True), []
            for file in () if run.deleted_at else run.present:
                if is_job_file(file.path):
                    recording, path = KnownRecording(run_id), self._runs.path(run_id, file)
                    recording.read_on(path)
                    job_files.append((recording, path if file.growing else None))
            self._known[run_id] = stamp, job_files
        for recording, growing in self._known[run_id][1]:
            if growing:
                recording.read_on(growing)
        return [recording for recording, _ in self._known[run_id][1]]
