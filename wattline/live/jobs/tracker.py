"""Follows jobs through the GPUs' process lists, and charges every second of a GPU to someone."""

import time
from collections import defaultdict, deque
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from pathlib import Path

from wattline.live.jobs.job_runs import JobRuns
from wattline.live.jobs.processes import JobOrigin, ProcessTable
from wattline.live.jobs.record import Holder, HostJob, UsageKey, UsageTotals
from wattline.recorder.alarms import IDLE_AFTER_S, IDLE_UTILIZATION_PCT
from wattline.recorder.gpus import GpuInterval
from wattline.store.documents import new_id
from wattline.store.errors import StoreError

SAVE_EVERY_S = 5.0  # and whenever a job starts or ends
UNREAD_S = 3.0  # with no reading for this long, jobs are followed by their processes alone
MAX_WAITING_S = 3_600  # of readings, while a disk hangs
OFF_GPU_S = 5.0  # a job whose processes live on has ended after this long on no GPU
UNLISTED_S = 30.0  # an unseen job has ended once its GPUs have listed no processes for this long
STOPPED_CODES = (137, 143)  # SIGKILL and SIGTERM, with which a parent ends workers that are done


class JobTracker:
    """Turns each second's process lists and energy into jobs and usage, and saves them.

    The sampler only appends to `waiting`, and another thread calls `update`. So a slow disk or a
    slow look at the processes cannot hold up the readings. `report` gets each job when it ends,
    and while it has held its GPUs idle for long.
    """

    def __init__(
        self, job_runs: JobRuns, processes: ProcessTable, report: Callable[[HostJob], None] | None
    ) -> None:
        self.waiting: deque[Sequence[GpuInterval]] = deque(maxlen=MAX_WAITING_S)
        self.problem: str | None = None
        self._job_runs, self._record = job_runs, job_runs.record
        self._processes, self._report = processes, report
        self._origins: dict[int, JobOrigin] = {}
        self._listed_at: dict[int, float] = {}  # when each GPU's processes were last listed
        self._running: dict[str, HostJob] = {}  # by their origin's key
        self._ended: list[HostJob] = []  # these and the usage are what is not saved yet
        self._usage: dict[UsageKey, UsageTotals] = defaultdict(UsageTotals)
        self._saved: object = None  # the running jobs' outline at the last save
        self._saved_at = self._updated_at = time.monotonic()

    def update(self, final: bool = False) -> None:
        """Takes in the waiting seconds. A failure becomes `problem`, and is tried again."""
        if not (self.waiting or final or time.monotonic() > self._updated_at + UNREAD_S):
            return
        self._updated_at = time.monotonic()
        try:
            if self._saved is None:  # the jobs that an earlier server left running go on
                self._running = {job.origin.key: job for job in self._record.running()}
                self._saved = ()
            if not (self.waiting or final):
                self._end_jobs(time.time(), ())
            while self.waiting:
                self._add(self.waiting.popleft())
            outline = [(job.id, job.gpus, job.pids) for job in self._running.values()]
            due = self._updated_at > self._saved_at + SAVE_EVERY_S
            if final or due or self._ended or outline != self._saved:
                self._save([*self._running.values(), *self._ended])
                self._saved, self._saved_at, self.problem = outline, self._updated_at, None
            self._job_runs.extend(self._running.values(), self._record.open_links())
        except (StoreError, OSError) as error:
            self.problem = f"Jobs cannot be recorded. {error}"
        if final:
            self._processes.watch(())

    def _save(self, jobs: list[HostJob]) -> None:
        for job in jobs:
            job.recording = job.recording or self._job_runs.recordings.run_of(job)
            has_news = job.ended_at is not None or job.seen_at - job.busy_at > IDLE_AFTER_S
            if self._report and has_news:
                stored = self._record.get(job.id)  # a watcher may have linked it to a run
                self._report(replace(job, run=stored.run if stored else None))
        self._record.save(jobs, self._usage)
        self._ended.clear()
        self._usage.clear()

    def _add(self, intervals: Sequence[GpuInterval]) -> None:
        """Takes the same second of all GPUs: starts, charges and ends the jobs that it shows."""
        pids = {pid for interval in intervals for pid in interval.pids or ()}
        self._origins = {p: self._origins.get(p) or self._processes.origin(p, pids) for p in pids}
        by_key = defaultdict(list)
        for pid in sorted(pids):
            by_key[self._origins[pid].key].append(pid)
        for own in by_key.values():
            job = self._find_or_start(own, min(interval.start_s for interval in intervals))
            job.shared_host |= len(by_key) > 1
        for interval in intervals:
            self._charge(interval)
        self._end_jobs(max(interval.last.time_s for interval in intervals), by_key)

    def _end_jobs(self, now_s: float, listed: Collection[str]) -> None:
        """Ends the jobs that are over. `listed` has the keys of those that are on a GPU now."""
        jobs = list(self._running.values())
        self._processes.watch({pid for job in jobs for pid in (job.origin.pid, *job.pids)})
        for job in jobs:
            if job.origin.key not in listed and self._has_ended(job, now_s):
                self._end(job)

    def _find_or_start(self, pids: list[int], start_s: float) -> HostJob:
        """Returns the job of these processes, which have one origin."""
        origin = self._origins[pids[0]]
        job = self._running.get(origin.key)
        relaunched = job and not origin.is_slurm_job and set(job.pids).isdisjoint(pids)
        if job and relaunched and not any(map(self._processes.is_alive, job.pids)):
            self._end(job)  # its driver has gone on to the next trial
        if origin.key not in self._running:
            self._running[origin.key] = HostJob(new_id(), origin, start_s, start_s, busy_at=start_s)
        job, table = self._running[origin.key], self._processes
        # A process that has left the GPU is kept while it may yet fail, or if it has.
        left = [p for p in job.pids if p not in pids and (table.is_alive(p) or table.exit_code(p))]
        job.pids = pids + left
        return job

    def _charge(self, interval: GpuInterval) -> None:
        """Books one second of one GPU: to its jobs by their activity, or as unknown or unused."""
        gpu, end_s = interval.last.gpu, interval.last.time_s
        if interval.pids is not None:
            self._listed_at[gpu.index] = end_s
        if not interval.pids:
            unseen = interval.pids is None or interval.last.busy
            self._count(interval, "unknown" if unseen else "unused")
            return
        activity: dict[str, float] = defaultdict(float)
        stated = {pid: interval.activity.get(pid, 0.0) for pid in interval.pids}
        utilization = interval.last.utilization_pct
        # A share over 100% is a fault of the driver. Such processes have what the others leave.
        faulty = [pid for pid, share_pct in stated.items() if share_pct > 100]
        left_pct = (utilization or 0) - sum(stated[pid] for pid in stated if pid not in faulty)
        for pid, share_pct in stated.items():
            own_pct = max(left_pct, 0) / len(faulty) if pid in faulty else share_pct
            activity[self._origins[pid].key] += own_pct
        total = sum(activity.values())
        gpu_idle = utilization is not None and utilization < IDLE_UTILIZATION_PCT
        for key, own in activity.items():
            job, share = self._running[key], own / total if total else 1 / len(activity)
            idle = gpu_idle or not share
            job.gpus = sorted({*job.gpus, gpu.index})
            if gpu.uuid and gpu.uuid not in job.uuids:
                job.uuids.append(gpu.uuid)
            if len(activity) > 1:
                job.shared_gpus = sorted({*job.shared_gpus, gpu.index})
            if gpu.mig:
                job.mig_gpus = sorted({*job.mig_gpus, gpu.index})
            job.seen_at = max(job.seen_at, end_s)
            job.busy_at = job.busy_at if idle else end_s
            if interval.energy_j is not None:
                job.energy_j = (job.energy_j or 0.0) + share * interval.energy_j
            user = job.origin.user or ""
            self._count(interval, "job" if user else "unknown", user, share, len(activity), idle)

    def _count(
        self,
        interval: GpuInterval,
        holder: Holder,
        user: str = "",
        share: float = 1.0,
        sharers: int = 1,
        idle: bool = False,
    ) -> None:
        end_s = interval.last.time_s
        for month, month_s in _by_month(interval.start_s, end_s):
            seconds = month_s / sharers
            energy_j = (interval.energy_j or 0.0) * share * month_s / (end_s - interval.start_s)
            metered_s = seconds * (interval.energy_j is not None)
            self._usage[UsageKey(month, interval.last.gpu.index, holder, user)].add(
                UsageTotals(seconds, metered_s, energy_j, energy_j * (sharers > 1), seconds * idle)
            )

    def _has_ended(self, job: HostJob, now_s: float) -> bool:
        """Says whether a job that is on no GPU now is over, and not just between two steps."""
        origin = job.origin
        if origin.slurm_cgroup:
            return not Path(origin.slurm_cgroup).exists()
        if self._processes.exit_code(origin.pid) is not None and not origin.is_slurm_job:
            return True
        # While one of its GPUs lists no processes, only its own processes can tell.
        listed_at = min((self._listed_at.get(gpu, 0.0) for gpu in job.gpus), default=0.0)
        if listed_at > job.seen_at + OFF_GPU_S:
            return True
        wait_s = UNLISTED_S if origin.user is None else OFF_GPU_S
        return now_s > job.seen_at + wait_s and not any(map(self._processes.is_alive, job.pids))

    def _end(self, job: HostJob) -> None:
        job.ended_at = job.seen_at
        job.exit_code = self._processes.exit_code(job.origin.pid)
        codes = [self._processes.exit_code(pid) for pid in job.pids]
        if job.exit_code is None:
            job.exit_code = next(filter(None, codes), None if None in codes else 0)
        elif not job.exit_code:  # a parent need not pass on that its worker crashed
            job.exit_code = next((code for code in codes if code and code not in STOPPED_CODES), 0)
        self._ended.append(self._running.pop(job.origin.key))


def _by_month(start_s: float, end_s: float) -> Iterator[tuple[str, float]]:
    """Yields each local month that a time range touches, with the seconds that fall in it."""
    while start_s < end_s:
        start = datetime.fromtimestamp(start_s)
        next_s = datetime(start.year + start.month // 12, start.month % 12 + 1, 1).timestamp()
        yield f"{start.year}-{start.month:02}", min(end_s, next_s) - start_s
        start_s = next_s
