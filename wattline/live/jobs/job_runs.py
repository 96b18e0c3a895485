"""Gives each job of this host one run: that of its recorder, or else one with the host's readings.

A recording may have been streamed, pushed or found in a watched folder. Either way its job file
says who the recorder was, when the job reached which GPUs, and which files it wrote.
"""

import json
import math
import socket
import threading
import time
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path
from typing import Any

import psutil
from filelock import FileLock

from wattline.live.jobs.processes import JobOrigin
from wattline.live.jobs.record import HostJob, JobLink, JobRecord
from wattline.live.readings.history import KEEP_S, LIVE_S, ReadingHistory, ReadingsCopier
from wattline.recorder.console import say
from wattline.recorder.folder import GPU, JOB, is_job_file
from wattline.recorder.job_file import SILENT_AFTER_S, JobLines
from wattline.store.documents import is_idle, sync
from wattline.store.errors import NotFoundError, OffsetError, StoreError
from wattline.store.file_names import free_name
from wattline.store.runs.run_store import RunStore

START_UP_S = 60.0  # a recorder writes its first line within this time
SAME_MOMENT_S = 5.0  # a recorder and the server notice the same thing within this time
ALL_GPUS_S = 30.0  # a job's ranks reach their GPUs within this time; who comes later is a neighbour

GPU_FILE = "job-gpus.csv"
ROUNDING_S = 0.001  # of a file's stamps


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


class JobRuns:
    """Gives a run the two files that describe a job of this host, and keeps them growing.

    One has the readings of the job's GPUs. The other is a job file as a recorder writes it, with
    the start, the end and the exit code. The command line is left out, since runs get shared.
    The run is a watched log's, or is made on request. The Live page's recording is such a run
    with no job, which gets the readings of all GPUs. Any process may call any method.
    """

    def __init__(self, folder: Path, history: ReadingHistory, runs: RunStore) -> None:
        self.record, self._history, self._runs = JobRecord(folder), history, runs
        self.recordings = Recordings(runs)
        self._lock = FileLock(folder / "job-runs.lock")
        self._writers: dict[tuple[str, str], tuple[ReadingsCopier, JobLines]] = {}  # by job and run
        self._host = socket.gethostname()

    def run_of(self, job: HostJob) -> str | None:
        """Returns the id of the job's run, unless that was deleted."""
        with suppress(StoreError):
            return self._runs.get(job.run).id if job.run else None
        return None

    def make_run(self, job_id: str) -> str:
        """Returns the id of the job's run. Two people who ask get the same one."""
        with self._lock:
            if (job := self.record.get(job_id)) is None:
                raise NotFoundError("There is no such job.")
            if run_id := self.run_of(job) or self.recordings.run_of(job):
                return run_id
            if job.seen_at <= self._history.oldest_s():
                raise StoreError(
                    f"This job's readings are gone. They are kept up to {KEEP_S // 86_400} days."
                )
            name = f"{job.title}, {datetime.fromtimestamp(job.started_at):%Y-%m-%d %H:%M}"
            run_id = self._runs.create(name, {}).id
            self._extend(self.link(job, run_id, watched=False), job)
            return run_id

    def recording(self) -> JobLink | None:
        """Returns the link of the recording that was started on the Live page, while it lasts."""
        return next((link for link in self.record.open_links() if not link.job), None)

    def start_recording(self, name: str, since_s: float) -> str:
        """Returns the run's id. Two people who start a recording at once get the same run."""
        with self._lock:
            if not (link := self.recording()):
                link = JobLink("", self._runs.create(name, {}).id, GPU, "", False, since_s)
                self.record.add_link(link)
                self.extend((), [link])
            return link.run

    def keep(self, name: str, since_s: float) -> str:
        """Stores the readings of all GPUs from that time until now as a run, and returns its id."""
        link = JobLink("", self._runs.create(name, {}).id, GPU, "", False, since_s)
        try:
            self._extend(link, None)
        finally:
            self._finish(link)
        return link.run

    def stop_recording(self) -> str | None:
        """Returns the id of the run that was finished, if a recording was under way."""
        with self._lock:
            if link := self.recording():
                self.extend((), [link])
                self._finish(link)
            return link.run if link else None

    def link(
        self, job: HostJob, run_id: str, watched: bool = True, since_s: float | None = None
    ) -> JobLink:
        """Notes that a run is to get this job's files, beside those of any earlier attempt.

        `extend` does the copying. With `since_s`, the run gets only the job's part from then on.
        """
        with self._lock:
            links = [link for link in self.record.open_links() if link.run == run_id]
            if known := next((link for link in links if link.job == job.id), None):
                return known
            taken = [file.path for file in self._runs.get(run_id).files]
            taken += [path for link in links for path in (link.gpu_path, link.job_path)]
            paths = free_name(GPU_FILE, taken), free_name(JOB, taken)
            link = JobLink(job.id, run_id, *paths, watched, since_s)
            self.record.add_link(link)
            return link

    def hand_over(self, job: HostJob, written: Collection[str]) -> float | None:
        """Ends a job's part in each watched run whose log it has stopped writing.

        A script that runs trials in turn does so. `written` has the runs that it writes now.
        Returns when the job's part in the next run begins, or None if that gets the whole job.
        """
        with self._lock:
            for link in self.record.open_links():
                left = link.watched and link.run not in written
                if link.job == job.id and left and not link.until_s:
                    self.record.add_link(link._replace(until_s=time.time()))
            return self.record.handed_over_at(job.id)

    def extend(self, running: Iterable[HostJob], links: list[JobLink]) -> None:
        """Copies what is new. `running` holds jobs that are fresher than the record has them."""
        by_id = {job.id: job for job in running}
        for link in links:
            job = by_id.get(link.job) or self.record.get(link.job)
            with self._lock:
                try:
                    self._extend(link, job)
                except OffsetError:  # another process copied some; the next call resumes
                    continue
                except NotFoundError:  # a deleted run catches up if it is restored in time
                    if not job or job.ended_at is not None:
                        self._finish(link)
                except StoreError as error:
                    say(f"A run of this host's readings ends here: {error}")
                    self._finish(link)

    def _extend(self, link: JobLink, job: HostJob | None) -> None:
        """Brings a link's files up to date, unless the user has removed or finished them."""
        run = self._runs.get(link.run)
        closed = {file.path for file in run.files if file.removed_at or not file.growing}
        sizes = self._runs.sizes(run)
        copier = ReadingsCopier(self._history, self._runs, link.run, link.gpu_path)
        copier, line = self._writers.setdefault(link[:2], (copier, JobLines(first_alive_s=0)))
        if job is None:  # a recording ends if sampling has paused for long
            path = sizes.get(link.gpu_path) and self._runs.path(run.id, run.file(link.gpu_path))
            if link.gpu_path in closed or (path and is_idle(path, LIVE_S)):
                self._finish(link)
            else:
                copier.copy(link.since_s or math.inf)
            return
        if link.since_s:
            job = replace(job, started_at=link.since_s, seen_at=max(job.seen_at, link.since_s))
        if link.until_s:
            job = replace(job, seen_at=link.until_s, ended_at=link.until_s, exit_code=None)
        if link.gpu_path not in closed:
            copier.copy(job.started_at - ROUNDING_S, job.seen_at + ROUNDING_S, job.gpus)
            if not sizes.get(link.gpu_path) and (caveat := self._history.caveat(job.started_at)):
                with suppress(NotFoundError), self._runs.edit(link.run) as run:
                    run.file(link.gpu_path).caveat = caveat
        size = sizes.get(link.job_path, 0)
        if link.job_path not in closed and (lines := self._job_lines(line, job, is_new=not size)):
            self._runs.append(link.run, link.job_path, size, lines, durable=False)
        if job.ended_at is not None:
            self._finish(link)

    def _job_lines(self, line: JobLines, job: HostJob, is_new: bool) -> bytes:
        """Returns the events that the run's job file does not have yet."""
        lines, origin = [], job.origin
        if is_new:
            labels = {"job": f"slurm-{origin.slurm_id}"} if origin.slurm_id else {}
            labels |= {"user": origin.user, "script": origin.program} if origin.user else {}
            lines.append(line("start", job.started_at, host=self._host, **labels))
        lines.append(line("gpus", job.seen_at, used=list(map(str, job.gpus)), possible=[]))
        for index in {*job.shared_gpus, *job.mig_gpus, *["cpu"] * job.shared_host}:
            sharing = "mig" if index in job.mig_gpus else "shared"
            lines.append(line("gpu", job.seen_at, host=self._host, gpu=index, sharing=sharing))
        lines.append(line("announces", job.seen_at, messages=list(job.announced)))
        if job.ended_at is None:
            return b"".join([*lines, line("alive", job.seen_at)])
        return b"".join([*lines, line("end", job.ended_at, exit_code=job.exit_code)])

    def _finish(self, link: JobLink) -> None:
        with suppress(StoreError, OSError), self._runs.edit(link.run, deleted_too=True) as run:
            for file in run.files:
                if file.path in (link.gpu_path, link.job_path):
                    file.growing = False
                    sync(self._runs.path(run.id, file))
        self.record.close_link(link)
        self._writers.pop(link[:2], None)
