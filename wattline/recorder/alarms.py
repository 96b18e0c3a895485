"""What `record --notify` watches for, without the analysis that a server has.

The thresholds are also the server's, so that both mean the same by a hang and by idle GPUs.
"""

import math
import re
import socket
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from wattline.recorder.causes import remoteness, stop_news
from wattline.recorder.folder import JOB, MARKERS, METRICS, OUTPUT, RecordingFiles, recordings_in
from wattline.recorder.gpus import GpuInterval
from wattline.recorder.job_file import describe_exit
from wattline.recorder.notifier import Notifier, NotifyEvent
from wattline.recorder.processes import GpuUse

IDLE_AFTER_S = 600.0
IDLE_UTILIZATION_PCT = 5
BUSY_UTILIZATION_PCT = 50
HELD_MEMORY_MIB = 512
MIN_HANG_S = 300.0
HANG_FACTOR = 10.0
MIN_LOG_LINES = 5  # with fewer, a log has no habit yet
MAX_READING_AGE_S = 120.0
READ_BYTES = 2**20
TAIL_BYTES = 2**16

# Infinity counts only as `wattline.log` spells it: scripts print "best loss: inf" as they start.
_BAD_LOSS = re.compile(rb"(?i:loss)[\"']?[ \t:=]+(?:tensor\()?[\"']?-?((?i:nan)|Infinity)\b")
_ERROR = re.compile(
    r"(?m)(?:^\S+|\]:) +((?![\w.]*ChildFailed)[\w.]*(?:Error|Exception|Interrupt)\b.{0,160})"
)


def hang_after_s(longest_pause_s: float) -> float:
    """Return how long a log must be quiet, under busy GPUs, to count as hanging."""
    return max(MIN_HANG_S, HANG_FACTOR * longest_pause_s)


class JobAlarms:
    """Sends a recorded job's messages: a NaN loss, idle GPUs, a hang, and how it ended.

    Give each second of the GPUs to `add`, call `check` every second or so, and call `ended` once.
    It reads the job's log from the recording's files.
    """

    def __init__(self, notifier: Notifier, files: RecordingFiles) -> None:
        self.notifier = notifier
        self.url = ""  # of the run, once a server has it
        self._files = files
        self._energies_j: dict[int, float] = {}  # by GPU
        self._use = GpuUse()
        self._read_to: dict[str, int] = dict.fromkeys((METRICS, OUTPUT), 0)
        self._size = self._writes = 0
        self._longest_pause_s = 0.0
        self._load_known_s = -math.inf
        self._started_s = self._written_s = self._worked_s = self._rested_s = time.monotonic()

    def add(self, intervals: Sequence[GpuInterval], use: GpuUse) -> None:
        self._use = use
        for interval in intervals:
            index = interval.last.gpu.index
            self._energies_j[index] = self._energies_j.get(index, 0) + (interval.energy_j or 0)
        own = [interval.last for interval in intervals if interval.last.gpu.index in use.gpus]
        if known := [reading for reading in own if reading.utilization_pct is not None]:
            # A GPU with unified memory reports none, so there a process of the job holds it.
            held = [
                each.utilization_pct or 0
                for each in known
                if (use.used if each.memory_mib is None else each.memory_mib > HELD_MEMORY_MIB)
            ]
            if not held or max(held) >= IDLE_UTILIZATION_PCT:
                self._worked_s = time.monotonic()
            if max(reading.utilization_pct or 0 for reading in known) < BUSY_UTILIZATION_PCT:
                self._rested_s = time.monotonic()
            self._load_known_s = time.monotonic()

    def check(self) -> None:
        self._check_loss()
        now_s = time.monotonic()
        size = sum(_size(self._files.path(name)) for name in (OUTPUT, METRICS, MARKERS))
        if size != self._size:
            if self._writes >= MIN_LOG_LINES:  # the pauses of start-up are no habit
                self._longest_pause_s = max(self._longest_pause_s, now_s - self._written_s)
            self._size, self._written_s, self._writes = size, now_s, self._writes + 1
        if now_s - self._load_known_s > MAX_READING_AGE_S:  # no GPU, a lost one, or a MIG slice
            self._worked_s = self._rested_s = now_s
        if now_s - self._worked_s > IDLE_AFTER_S:
            minutes = f"{IDLE_AFTER_S / 60:.0f} min"
            self._send("idle", "holds GPUs idle", f"Its GPUs have done no work for {minutes}.")
        quiet_s = now_s - max(self._written_s, self._rested_s)
        if self._writes > MIN_LOG_LINES and quiet_s > hang_after_s(self._longest_pause_s):
            cause = f"It has logged nothing for {quiet_s / 60:.0f} min while its GPUs are busy."
            self._send("silent", "may hang", cause)

    def ended(self, exit_code: int, stopped: str | None = None) -> None:
        self._check_loss()
        if stopped:
            news = stop_news(stopped)
            self._send("failed", news, f"Slurm stopped the job: it {news}.")
        elif exit_code:
            errors = _ERROR.findall(_tail(self._files.path(OUTPUT)))
            cause = f": {min(reversed(errors), key=remoteness).strip()}" if errors else "."
            self._send("failed", "failed", f"The job {describe_exit(exit_code)}{cause}")
        elif self._is_last_to_finish():
            self._send("finished", "finished", "The job ended with exit code 0.")

    def _is_last_to_finish(self) -> bool:
        """Say whether this is the last of the job's tasks to end, and all have succeeded.

        Only the tasks that share the first task's folder can know that, so the others say no.
        """
        own = self._files
        tasks = {
            each.identity.task: each
            for each in [*recordings_in(own.folder), own]
            if each.identity.attempt == own.identity.attempt
        }
        return any(each.identity.is_first_task for each in tasks.values()) and all(
            each is own or '"exit_code": 0' in _tail(each.path(JOB)) for each in tasks.values()
        )

    def _check_loss(self) -> None:
        for name, offset in self._read_to.items():
            with suppress(OSError), self._files.path(name).open("rb") as file:
                file.seek(offset)
                while text := file.read(READ_BYTES) + file.readline(READ_BYTES):
                    self._read_to[name] = file.tell()
                    if bad := _BAD_LOSS.search(text):
                        self._read_to = {}
                        what = "NaN" if bad[1].lower() == b"nan" else "infinite"
                        self._send("nan", f"has a loss that is {what}", f"The loss became {what}.")
                        return

    def _send(self, event: NotifyEvent, news: str, cause: str) -> None:
        identity, folder = self._files.identity, self._files.folder
        # The tasks of one attempt share the folder, so only the first to notice sends.
        earlier = recordings_in(folder)[: self._files.number - 1]
        subject = identity.attempt or str(sum(it.identity.task == identity.task for it in earlier))
        minutes = (time.monotonic() - self._started_s) / 60
        energy = "GPU energy: not known"
        energies_j = [joules for i in self._use.gpus if (joules := self._energies_j.get(i))]
        if count := len(energies_j):
            energy_wh = sum(energies_j) / 3600
            amount = f"{energy_wh / 1000:,.2f} kWh" if energy_wh >= 1000 else f"{energy_wh:.3g} Wh"
            energy = f"GPU energy: {amount} on {count} GPU{'s' * (count > 1)}"
            energy += "" if self._use.used else " (guessed)"
        lines = [
            cause,
            f"{energy}, in {minutes:,.1f} min on {socket.gethostname()}.",
            self.url or f"Open it with: wattline {folder}",
        ]
        self.notifier.send(event, subject, f"{folder.name} {news}", "\n".join(lines))


def _size(path: Path) -> int:
    with suppress(OSError):
        return path.stat().st_size
    return 0


def _tail(path: Path) -> str:
    with suppress(OSError), path.open("rb") as file:
        file.seek(max(_size(path) - TAIL_BYTES, 0))
        return file.read().decode(errors="replace")
    return ""
