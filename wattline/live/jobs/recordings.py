"""Finds the run that a job of this host already has because `wattline record` started it."""

import re
import socket
from contextlib import suppress
from datetime import datetime
from typing import Any

import psutil

from wattline.live.jobs.processes import JobOrigin
from wattline.live.jobs.record import HostJob
from wattline.recorder.folder import JOB_NAME
from wattline.recorder.job_file import first_event
from wattline.store.errors import StoreError
from wattline.store.runs import RunStore

START_UP_S = 60.0  # a recorder writes its first line within this time


class Recordings:
    """Knows the first line of each run's job files, however the run came to this server."""

    def __init__(self, runs: RunStore) -> None:
        self._runs = runs
        self._headers: dict[str, tuple[object, list[dict[str, Any]]]] = {}  # with the run's stamp

    def run_of(self, job: HostJob) -> str | None:
        origin = job.origin
        for run_id in self._runs.ids() if origin.created_at else ():
            with suppress(StoreError, OSError, ValueError):
                if any(_started(header, origin) for header in self._headers_of(run_id)):
                    return run_id
        return None

    def _headers_of(self, run_id: str) -> list[dict[str, Any]]:
        stamp = self._runs.stamp(run_id)
        if self._headers.get(run_id, (None, []))[0] != stamp:
            run = self._runs.get(run_id, deleted_too=True)
            files = [file for file in run.present if re.fullmatch(f"(.*/)?{JOB_NAME}", file.path)]
            paths = [] if run.deleted_at else [self._runs.path(run_id, file) for file in files]
            self._headers[run_id] = stamp, list(map(first_event, paths))
        return self._headers[run_id][1]


def _started(header: dict[str, Any], origin: JobOrigin) -> bool:
    """Says whether this recorder started the job. Another user's job shows only its ancestors."""
    if origin.recorder:
        return header.get("id") == origin.recorder
    if header.get("host") == socket.gethostname() and header.get("pid") in origin.ancestors:
        with suppress(psutil.Error, KeyError, TypeError):
            written_s = datetime.fromisoformat(header["time"]).timestamp()
            # Ids are used again, and a container's name other processes out here.
            return -1 < written_s - psutil.Process(header["pid"]).create_time() < START_UP_S
    return False
