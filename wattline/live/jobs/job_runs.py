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
            self._extend_recording(link)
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
                    if job:
                        self._extend(link, job)
                    elif not link.job:
                        self._extend_recording(link)
                except OffsetError:  # another process copied some; the next call resumes
                    continue
                except NotFoundError:  # a deleted run catches up if it is restored in time
                    if not job or job.ended_at is not None:
                        self._finish(link)
                except StoreError as error:
                    say(f"A run of this host's readings ends here: {error}")
                    self._finish(link)

    def _extend_recording(self, link: JobLink) -> None:
        """Copies the new readings, unless the file was removed or sampling paused for too long."""
        file = next((it for it in self._runs.get(link.run).files if it.path == link.gpu_path), None)
        if file and (file.removed_at or is_idle(self._runs.path(link.run, file), LIVE_S)):
            self._finish(link)
        elif not file or file.growing:
            self._writers_of(link)[0].copy(link.since_s or math.inf)

    def _writers_of(self, link: JobLink) -> tuple[ReadingsCopier, JobLines]:
        copier = ReadingsCopier(self._history, self._runs, link.run, link.gpu_path)
        return self._writers.setdefault(link[:2], (copier, JobLines(first_alive_s=0)))

    def _extend(self, link: JobLink, job: HostJob) -> None:
        if link.since_s:
            job = replace(job, started_at=link.since_s, seen_at=max(job.seen_at, link.since_s))
        if link.until_s:
            job = replace(job, seen_at=link.until_s, ended_at=link.until_s, exit_code=None)
        run = self._runs.get(link.run)
        files = {file.path: file for file in run.files}
        sizes = self._runs.sizes(run)
        if (file := files.get(link.gpu_path)) is None or (file.growing and not file.removed_at):
            self._copy_readings(link, job, is_new=not sizes.get(link.gpu_path))
        if (file := files.get(link.job_path)) is None or (file.growing and not file.removed_at):
            size = sizes.get(link.job_path, 0)
            if lines := self._job_lines(link, job, is_new=not size):
                self._runs.append(link.run, link.job_path, size, lines, durable=False)
        if job.ended_at is not None:
            self._finish(link)

    def _copy_readings(self, link: JobLink, job: HostJob, is_new: bool) -> None:
        edge_s = 0.001  # the file's stamps are rounded
        self._writers_of(link)[0].copy(job.started_at - edge_s, job.seen_at + edge_s, job.gpus)
        if is_new and (caveat := self._caveat(job)):
            with suppress(NotFoundError), self._runs.edit(link.run) as run:
                run.file(link.gpu_path).caveat = caveat

    def _caveat(self, job: HostJob) -> str | None:
        if (lost_s := self._history.oldest_s() - job.started_at) > THIN_ROW_S:
            return f"The readings of the job's first {format_duration(lost_s)} are no longer kept."
        if job.started_at < time.time() - FINE_S:
            return (
                f"Readings over {FINE_S // 86_400} days old are means of {THIN_ROW_S} s. The job's "
                "energy and peak are exact, but short phases cannot be told apart."
            )
        return None

    def _job_lines(self, link: JobLink, job: HostJob, is_new: bool) -> bytes:
        """Returns the events that the run's job file does not have yet."""
        line, lines, origin = self._writers_of(link)[1], [], job.origin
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
