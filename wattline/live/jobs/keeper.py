"""Keeps the record of jobs current, in the process that samples but not in its thread."""

import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import replace

from wattline.live.jobs.job_runs import JobRuns
from wattline.live.jobs.processes import ProcessTable
from wattline.live.jobs.record import HostJob, JobRecord
from wattline.live.jobs.tracker import JobTracker
from wattline.recorder.alarms import IDLE_AFTER_S
from wattline.recorder.intervals import GpuInterval
from wattline.store.errors import StoreError

SAVE_EVERY_S = 5.0  # and whenever a job starts or ends
UNREAD_S = 3.0  # with no reading for this long, jobs are followed by their processes alone
MAX_WAITING_S = 3_600  # of readings, while a disk hangs


class JobKeeper:
    """Takes the sampler's seconds to the tracker, saves its jobs, and tells of those that end.

    The sampler only appends to `waiting`, and another thread calls `update`. So a slow disk or a
    slow look at the processes cannot hold up the readings. `report` gets each job when it ends,
    and when it has first held its GPUs idle for long.
    """

    def __init__(
        self,
        record: JobRecord,
        processes: ProcessTable,
        job_runs: JobRuns,
        report: Callable[[HostJob], None] | None = None,
    ) -> None:
        self.waiting: deque[Sequence[GpuInterval]] = deque(maxlen=MAX_WAITING_S)
        self.problem: str | None = None
        self._record = record
        self._processes, self._job_runs, self._report = processes, job_runs, report
        self._tracker: JobTracker | None = None
        self._saved: object = None
        self._saved_at = -SAVE_EVERY_S
        self._updated_at = time.monotonic()
        self._reported_idle: set[str] = set()

    def update(self, final: bool = False) -> None:
        """Takes in the waiting seconds. A failure becomes `problem`, and is tried again."""
        unread = not self.waiting and time.monotonic() > self._updated_at + UNREAD_S
        if not (self.waiting or final or unread):
            return
        self._updated_at = time.monotonic()
        try:
            self._tracker = self._tracker or JobTracker(self._processes, self._record.running())
            if unread:
                self._tracker.end_jobs(time.time())
            self._update(self._tracker, final)
        except (StoreError, OSError) as error:
            self.problem = f"Jobs cannot be recorded. {error}"
        if final:
            self._processes.watch(())

    def _update(self, tracker: JobTracker, final: bool) -> None:
        while self.waiting:
            tracker.add(self.waiting.popleft())
        running = {job.id: job for job in tracker.running.values()}
        outline = [(job.id, job.gpus, job.pids) for job in running.values()]
        due = time.monotonic() > self._saved_at + SAVE_EVERY_S
        if final or due or tracker.ended or outline != self._saved:
            self._save(tracker)
            self._saved, self._saved_at = outline, time.monotonic()
        self._job_runs.extend(running, self._record.open_links())

    def _save(self, tracker: JobTracker) -> None:
        for job in [*tracker.running.values(), *tracker.ended]:
            job.recording = job.recording or self._job_runs.recordings.run_of(job)
            is_idle = job.seen_at - job.busy_at > IDLE_AFTER_S and job.id not in self._reported_idle
            if self._report and (job.ended_at is not None or is_idle):
                self._reported_idle.add(job.id)
                stored = self._record.get(job.id)  # a watcher may have linked it to a run
                self._report(replace(job, run=job.recording or (stored.run if stored else None)))
        self._record.save([*tracker.running.values(), *tracker.ended], tracker.usage)
        tracker.ended.clear()
        tracker.usage.clear()
        self.problem = None
