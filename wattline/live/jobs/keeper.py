"""Keeps the record of jobs current, in the process that samples but not in its thread."""

import time
from collections import deque
from collections.abc import Sequence

from wattline.live.jobs.job_runs import JobRuns
from wattline.live.jobs.processes import ProcessTable
from wattline.live.jobs.record import HostJob, JobRecord
from wattline.live.jobs.tracker import JobTracker
from wattline.live.notifications import RunNotifications
from wattline.recorder.alarms import IDLE_AFTER_S
from wattline.recorder.intervals import GpuInterval
from wattline.recorder.job_file import describe_exit
from wattline.recorder.notifier import NotifyEvent
from wattline.store.errors import StoreError

SAVE_EVERY_S = 5.0  # and whenever a job starts or ends
UNREAD_S = 3.0  # with no reading for this long, jobs are followed by their processes alone
MAX_WAITING_S = 3_600  # of readings, while a disk hangs
NEWS_S = 86_400  # no notification is sent of a job that ended longer ago


class JobKeeper:
    """Takes the sampler's seconds to the tracker, saves its jobs, and tells of those that end.

    The sampler only appends to `waiting`, and another thread calls `update`. So a slow disk or a
    slow look at the processes cannot hold up the readings.
    """

    def __init__(
        self,
        record: JobRecord,
        processes: ProcessTable,
        job_runs: JobRuns,
        notifications: RunNotifications | None = None,
    ) -> None:
        self.waiting: deque[Sequence[GpuInterval]] = deque(maxlen=MAX_WAITING_S)
        self.problem: str | None = None
        self._record = record
        self._processes, self._job_runs, self._notifications = processes, job_runs, notifications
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
        for job in tracker.ended:
            if job.exit_code is None:
                self._notify(job, "finished", "ended", "It ended with an unknown exit code.")
            else:
                event: NotifyEvent = "failed" if job.exit_code else "finished"
                self._notify(job, event, event, f"It {describe_exit(job.exit_code)}.")
        for job in tracker.running.values():
            if job.seen_at - job.busy_at > IDLE_AFTER_S and job.id not in self._reported_idle:
                self._reported_idle.add(job.id)
                cause = f"Its GPUs have been idle for {IDLE_AFTER_S / 60:.0f} minutes."
                self._notify(job, "idle", "holds GPUs idle", cause)
        self._record.save([*tracker.running.values(), *tracker.ended], tracker.usage)
        tracker.ended.clear()
        tracker.usage.clear()
        self.problem = None

    def _notify(self, job: HostJob, event: NotifyEvent, verb: str, cause: str) -> None:
        if self._notifications and job.seen_at > time.time() - NEWS_S:
            stored = self._record.get(job.id)
            self._notifications.report_job(
                event,
                job.id,
                f"{job.title} {verb}",
                f"{cause} It was on GPU {', '.join(map(str, job.gpus))}.",
                job.energy_j,
                stored.run if stored else None,
                job.announced,
                job.gpus,
                job.started_at,
            )
