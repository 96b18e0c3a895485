"""Puts a job's readings, its start and its end into a run, and goes on while the job does."""

import math
import socket
import time
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from pathlib import Path

from filelock import FileLock

from wattline.analysis.units import format_duration
from wattline.live.jobs.record import HostJob, JobLink, JobRecord
from wattline.live.jobs.recordings import Recordings
from wattline.live.readings.copying import ReadingsCopier
from wattline.live.readings.history import FINE_S, KEEP_S, LIVE_S, THIN_ROW_S, ReadingHistory
from wattline.recorder.console import say
from wattline.recorder.folder import GPU, JOB
from wattline.recorder.job_file import JobLines
from wattline.store.documents import is_idle, sync
from wattline.store.errors import NotFoundError, OffsetError, StoreError
from wattline.store.file_names import free_name
from wattline.store.runs.run_store import RunStore

GPU_FILE = "job-gpus.csv"
ROUNDING_S = 0.001  # of a file's stamps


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
            if not sizes.get(link.gpu_path) and (caveat := self._caveat(job)):
                with suppress(NotFoundError), self._runs.edit(link.run) as run:
                    run.file(link.gpu_path).caveat = caveat
        size = sizes.get(link.job_path, 0)
        if link.job_path not in closed and (lines := self._job_lines(line, job, is_new=not size)):
            self._runs.append(link.run, link.job_path, size, lines, durable=False)
        if job.ended_at is not None:
            self._finish(link)

    def _caveat(self, job: HostJob) -> str | None:
        if (lost_s := self._history.oldest_s() - job.started_at) > THIN_ROW_S:
            return f"The readings of the job's first {format_duration(lost_s)} are no longer kept."
        if job.started_at < time.time() - FINE_S:
            return (
                f"Readings over {FINE_S // 86_400} days old are means of {THIN_ROW_S} s. The job's "
                "energy and peak are exact, but short phases cannot be told apart."
            )
        return None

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
