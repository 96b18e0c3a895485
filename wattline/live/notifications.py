"""Watches the runs that grow on a server, and notifies the operator of what happens to them."""

import logging
import socket
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress

from wattline.analysis.energy.sensor import NoCorrection
from wattline.analysis.findings import ending, training
from wattline.analysis.findings.grid import ReadingGrid
from wattline.analysis.job.status import PAUSE_FACTOR, RunStatus, last_attempt, longest_pause_s
from wattline.analysis.units import format_duration, format_watt_hours
from wattline.live.background import Repeater
from wattline.live.jobs.record import HostJob
from wattline.recorder.alarms import IDLE_AFTER_S
from wattline.recorder.job_file import SILENT_AFTER_S
from wattline.recorder.notifier import Notifier, NotifyEvent
from wattline.store.errors import StoreError
from wattline.store.library import Library, OpenedRun

POLL_S = 2.0
SETTLE_S = 5.0  # after a job's end, its last readings and lines may still be on their way
MAX_AGE_S = 86_400.0  # what happened longer ago is no news
STOP_WAIT_S = 3.0

News = tuple[NotifyEvent, str, str]  # an event, with words for its message's title and its cause
_HELD_IDLE: News = "idle", "holds GPUs idle", f"It has done no work for {IDLE_AFTER_S / 60:g} min."


class RunNotifications(Repeater):
    """Sends the operator one message when a run or a job on this host fails, hangs or ends.

    A run is *followed* from when it is first seen running, or from when its recorder ends while
    notifications are on. Only followed runs bring messages, so the old runs of a data folder bring
    no flood at start-up. state/followed/ has an empty file for each, which outlasts a restart.
    """

    def __init__(self, library: Library, notifier: Notifier, url_of: Callable[[str], str]) -> None:
        """`url_of` makes a page's address from its path."""
        super().__init__("notifications", self.poll, POLL_S)
        self._library, self.notifier, self._url_of = library, notifier, url_of
        self._folder = folder = library.data_dir / "state" / "followed"
        folder.mkdir(exist_ok=True)
        with suppress(FileExistsError):
            (folder / "since").touch(exist_ok=False)
        self._since_s = (folder / "since").stat().st_mtime
        self._started_s = time.time()
        self._settled: dict[str, object] = {}  # the stamps of runs that need no further look
        # By GPU of this host: the last run that is charged for it with no process to tell, as the
        # time at which its log last grew, and for each event of a job whether the run has it too.
        self._guessed: dict[str, tuple[float, dict[str, bool]]] = {}
        self._jobs: deque[tuple[float, HostJob]] = deque()  # to tell of, each with when it is due

    def stop(self) -> None:
        super().stop()
        while self._jobs:
            self._send_job(self._jobs.popleft()[1])
        deadline_s = time.monotonic() + STOP_WAIT_S
        while self.notifier.sending and time.monotonic() < deadline_s:
            time.sleep(0.05)

    def report_job(self, job: HostJob) -> None:
        """Tell of a job on this host that has ended, or else is idle. This never waits.

        Nothing is sent if the job has a run that is followed, since that run tells the same.
        """
        if job.run:
            with suppress(StoreError, OSError):
                if self._library.runs.get(job.run).growing:  # `poll` may not have seen it yet
                    (self._folder / job.run).touch()
        if job.seen_at > time.time() - MAX_AGE_S and not (job.run and self._is_followed(job.run)):
            # It may be the job of a guessed run, whose last lines are on their way.
            waits = any(str(gpu) in self._guessed for gpu in job.gpus)
            self._jobs.append((time.monotonic() + SETTLE_S * waits, job))

    def _send_job(self, job: HostJob) -> None:
        """Tell of a job, unless a run on its GPU grew while it ran and has come to the same event.

        The job is then taken to be the unseen writer of that run's log.
        """
        event, news, cause = _ending(job.status) if job.status.ended else _HELD_IDLE
        guessed = filter(None, (self._guessed.get(str(gpu)) for gpu in job.gpus))
        if not any(grew_at > job.started_at and told[event] for grew_at, told in guessed):
            cause += f" It was on GPU {', '.join(map(str, job.gpus))}."
            body = _body(cause, job.energy_j, None, self._url_of("live"))
            self.notifier.send(event, f"job {job.id}", f"{job.title} {news}", body, job.announced)

    def poll(self) -> None:
        """Look at each run that may have changed, and send what is due."""
        runs = self._library.runs
        for run_id in runs.ids():
            with suppress(StoreError, OSError):
                if self._settled.get(run_id) == (stamp := runs.stamp(run_id)):
                    continue
                run = runs.get(run_id, deleted_too=True)
                followed = self._is_followed(run_id)
                new_stream = run.streamed and run.created_at > self._earliest_s
                if not (run.deleted_at or run.unlisted) and (run.growing or followed or new_stream):
                    opened = self._library.open(run_id)
                    try:
                        self._check(opened, followed)
                    except Exception:  # one run's fault must not silence the others
                        logging.getLogger("wattline").exception("Cannot check run %s", run_id)
                        self._settled[run_id] = stamp
                if run.deleted_at or not run.growing:
                    self._settled[run_id] = stamp
                    if followed and not run.resting:  # a slow job may rest between two lines
                        (self._folder / run_id).unlink(missing_ok=True)
        while self._jobs and self._jobs[0][0] <= time.monotonic():
            self._send_job(self._jobs.popleft()[1])

    @property
    def _earliest_s(self) -> float:
        return max(self._since_s, time.time() - MAX_AGE_S)

    def _is_followed(self, run_id: str) -> bool:
        return (self._folder / run_id).exists()

    def _check(self, opened: OpenedRun, followed: bool) -> None:
        """Send the messages that one run's present state calls for, unless they were sent."""
        run, timeline, sources = opened.run, opened.timeline, opened.timeline.sources
        status = timeline.status()
        commands = [command for _, command in last_attempt(sources)]
        logs = [source for source in sources if not source.parsed.devices]
        grew_at = max((source.written_at for source in logs), default=0)
        if not any(command.used_gpus for command in commands) and (run.growing or followed):
            told = {"failed": status.state == "failed", "idle": status.state == "running"}
            own = [gpu.index for gpu in timeline.gpus if gpu.host == socket.gethostname()]
            self._guessed |= dict.fromkeys(own, (grew_at, told | {"finished": status.ended}))
        recent = max((command.end_s for command in commands), default=0) > self._earliest_s
        if opened.updated_at < time.time() - MAX_AGE_S:
            return
        if not (followed or recent or status.state == "running"):
            return
        if run.growing and not followed:
            (self._folder / run.id).touch()
        attempt = commands and (commands[0].attempt or min(c.start_s for c in commands))
        # With no command, errors that follow each other with no progress between are one crash.
        points = sum(len(series) for source in sources for series in source.parsed.series.values())
        subject = f"run {run.id} {attempt or (status.cause and points) or ''}"
        # A recorder that has gone silent sends nothing.
        announced = {name for c in commands for name in c.announced if status.state != "silent"}

        def send(event: NotifyEvent, news: str, cause: str) -> None:
            url = self._url_of(f"runs/{run.id}")
            body = _body(cause, timeline.energy_j, timeline.duration_s, url)
            name = run.name + " (simulated)" * timeline.simulated
            # A NaN stays in the run's curve through later attempts, so it is sent once for the run.
            about = f"run {run.id}" if event == "nan" else subject
            self.notifier.send(event, about, f"{name} {news}", body, announced)

        grid = ReadingGrid(timeline, NoCorrection(""))
        if nan := training.nan_loss(grid):
            send("nan", f"has a loss that is {nan.title.split()[-1]}", nan.text)
        if status.state == "running":
            if hang := ending.hang(grid):
                send("silent", "may hang", hang.text)
            if idle := ending.held_idle(timeline):
                send("idle", "holds GPUs idle", idle)
        # A watched log also goes quiet when all is well. After a restart, recorders need a moment.
        elif status.state == "silent" and (commands or run.streamed):
            if time.time() - self._started_s > SILENT_AFTER_S:
                send("silent", "has gone silent", status.explanation)
        elif status.ended:
            # With no command to end, the job may yet go on after its traceback.
            ends = [source.written_at for source, it in last_attempt(sources) if it.ended]
            wait_s = max(2 * SETTLE_S, PAUSE_FACTOR * longest_pause_s(sources))
            settled_at = max(ends, default=0) + SETTLE_S if commands else grew_at + wait_s
            if not run.growing or time.time() > settled_at:
                send(*_ending(status))


def _ending(status: RunStatus) -> News:
    news = status.state if status.state != "unknown" else "ended"
    return "failed" if news == "failed" else "finished", news, status.explanation


def _body(cause: str, energy_j: float | None, duration_s: float | None, url: str) -> str:
    energy = "not known" if energy_j is None else format_watt_hours(energy_j)
    span = f", in {format_duration(duration_s)}" if duration_s else ""
    return f"{cause}\nGPU energy: {energy}{span}.\n{url}"
