"""Works out a run's status: running, silent, finished, failed or unknown."""

import re
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from wattline.analysis.files.source import Source
from wattline.analysis.units import shortened
from wattline.columns.series import Series
from wattline.data_loaders.tables import CommandLifetime, Fact
from wattline.recorder.causes import remoteness, slurm_stop, stop_news
from wattline.recorder.folder import is_output_log
from wattline.recorder.job_file import SILENT_AFTER_S, describe_exit

State = Literal["running", "silent", "finished", "failed", "unknown"]

PAUSE_FACTOR = 3.0  # a log is late after this many times its longest recent pause
PAUSE_POINTS = 4096
START_SPREAD_S = 5.0  # the tasks of one attempt may be this far from overlapping
DYING_S = 5.0  # other ranks may log for this long after one has crashed
DYING_STEPS = 5  # and a job for this many more steps, once it is told to stop
COPY_SPREAD_S = 60.0  # files that were copied together are this close in their times
TRACKER_SILENT_S = 600.0  # a tracker calls a run that was killed running for ever
MAX_CAUSE_CHARS = 200
_SLURM_LINE = re.compile(r"\*\*\* (JOB|STEP) .* CANCELLED AT")


@dataclass(frozen=True)
class RunStatus:
    """How a job ended, or whether it is still at work."""

    state: State
    exit_code: int | None = None  # death by signal N is 128 + N
    cause: str | None = None  # the error that ended the log
    ended: bool = False  # the job is known to be over, if not always how it went
    cut_off: bool = False  # its recording stops before its end
    stopped: str | None = None  # why Slurm stopped a failed job, such as "timed out"

    @property
    def is_stated(self) -> bool:
        """Whether the files say anything at all about the job's state."""
        return self.state != "unknown" or self.ended or self.cut_off

    def to_json(self) -> dict[str, object]:
        stopped = {"stopped": self.stopped} if self.stopped else {}
        return {"state": self.state, "exit_code": self.exit_code, **stopped}

    @property
    def label(self) -> str:
        """A few words for a badge or a table, such as "Failed (exit 1)"."""
        if self.stopped:
            return self.stopped.capitalize()
        if self.state == "unknown" and self.is_stated:
            return "Ended" if self.ended else "Cut off"
        return self.state.title() + (f" (exit {self.exit_code})" if self.exit_code else "")

    @property
    def explanation(self) -> str:
        if self.stopped:
            said = f"Slurm stopped the job: it {stop_news(self.stopped)}."
            return said + (f" Before that: {self.cause}" if self.cause else "")
        if self.state == "failed":
            how = describe_exit(self.exit_code) if self.exit_code else "stopped with an error"
            return f"The job {how}" + (f": {self.cause}" if self.cause else ".")
        if self.state == "unknown" and self.ended:
            return "The job has ended, but its exit code is not known."
        if self.cut_off:
            return "The recording stops before the job's end, so the figures may fall short."
        if self.state == "finished" and self.exit_code is None:
            return "The log says that training finished."
        return {
            "running": "The job is still running, so its figures are not final.",
            "silent": "The run is still open, but nothing arrives. The job may have been killed.",
            "finished": "The job ended with exit code 0.",
            "unknown": "These logs don't say how the job ended.",
        }[self.state]


def find_status(sources: Sequence[Source], now_s: float | None = None) -> RunStatus:
    """Return the status of the last attempt. An exit code outranks what the logs suggest."""
    now_s = time.time() if now_s is None else now_s
    attempt = last_attempt(sources)
    commands = [command for _, command in attempt]
    if any(command.exit_code or command.stopped for command in commands):
        return _failure(sources, commands)
    if commands and all(command.exit_code == 0 for command in commands):
        return RunStatus("finished", 0, ended=True)
    if stated := next((command for command in commands if command.outcome), None):
        if stated.outcome == "running":
            return RunStatus("running" if now_s - stated.end_s < TRACKER_SILENT_S else "silent")
        if stated.outcome == "failed":
            return _failure(sources, commands)
        return RunStatus("finished", ended=True)
    awaited = [source for source, command in attempt if source.growing and not command.ended]
    if awaited:
        alive = any(now_s - source.written_at < SILENT_AFTER_S for source in awaited)
        return RunStatus("running" if alive else "silent")
    if fatal_errors(sources):
        return _failure(sources, commands)
    ends_unrecorded = any(not command.ended for command in commands)
    if not ends_unrecorded and _says_finished(sources):
        return RunStatus("finished", ended=True)
    if commands:
        return RunStatus("unknown", ended=not ends_unrecorded, cut_off=ends_unrecorded)
    if growing := [source for source in sources if source.growing]:
        quiet_s = now_s - max(source.written_at for source in growing)
        late = quiet_s > max(SILENT_AFTER_S, PAUSE_FACTOR * longest_pause_s(growing))
        return RunStatus("silent" if late else "running")
    return RunStatus("unknown")


def last_attempt(sources: Sequence[Source]) -> list[tuple[Source, CommandLifetime]]:
    """Return the commands of the latest start of the job, one for each task, newest first."""
    everything = [(source, it) for source in sources for it in source.parsed.info.commands]
    everything.sort(key=lambda pair: pair[1].start_s, reverse=True)
    found: dict[tuple[str, str], tuple[Source, CommandLifetime]] = {}
    for source, command in everything:
        if found:
            oldest = list(found.values())[-1][1]
            if command.attempt != oldest.attempt:
                continue
            # With no count of restarts from a launcher, only the times tell attempts apart.
            slack_s = START_SPREAD_S if command.ended else SILENT_AFTER_S
            if not command.attempt and command.end_s < oldest.start_s - slack_s:
                continue
        found.setdefault((command.attempt, command.task), (source, command))
    return list(found.values())


def longest_pause_s(sources: Sequence[Source]) -> float:
    """Return the longest recent time between two points of the most frequent metric, or 0."""
    timed = [series for source in sources for series in source.parsed.series_with("time_s")]
    times_s = max(timed, key=len).keys("time_s")[-PAUSE_POINTS:] if timed else np.empty(0)
    return float(np.diff(times_s).max(initial=0))


def fatal_errors(sources: Sequence[Source]) -> list[tuple[Source, Fact]]:
    """Return the errors after which the job made no more progress, the likeliest cause first."""
    start_s = min((command.start_s for _, command in last_attempt(sources)), default=-np.inf)
    errors = [
        (source, fact)
        for source in sources
        for fact in _errors_at_end(source)
        if source.parsed.info.clock != "utc" or (fact.time_s or np.inf) >= start_s - 1
        if not _goes_on(source, fact, sources)
    ]

    def order(error: tuple[Source, Fact]) -> tuple[bool, int, float]:
        source, fact = error
        time_s = fact.time_s if source.parsed.info.clock == "utc" else None
        return fact.values["type"] != "oom", remoteness(fact.text), time_s or np.inf

    return sorted(errors, key=order)


def _failure(sources: Sequence[Source], commands: Sequence[CommandLifetime]) -> RunStatus:
    failed = [command for command in commands if command.exit_code]
    first = min(failed, key=lambda command: command.end_s, default=None)  # it took the others down
    errors = [fact.text for _, fact in fatal_errors(sources)]
    stopped = next((command.stopped for command in commands if command.stopped), None)
    for text in errors:
        # srun also cancels a step, and gives no reason, when one of its tasks has failed.
        if (line := _SLURM_LINE.search(text)) and not stopped:
            stop = slurm_stop(text)
            stopped = stop if line[1] == "JOB" or stop != "cancelled" or text == errors[0] else None
    causes = [text for text in errors if not (stopped and remoteness(text))]
    cause = shortened(" ".join(causes[0].split()), MAX_CAUSE_CHARS) if causes else None
    return RunStatus("failed", first.exit_code if first else None, cause, True, stopped=stopped)


def _says_finished(sources: Sequence[Source]) -> bool:
    """Whether a log says that training finished, with no more training after that."""
    for source in sources:
        parsed = source.parsed
        last = next((f for f in reversed(parsed.events) if f.values.get("type") == "finish"), None)
        # Early stopping may be announced before the last epoch's training loss.
        row = -2 if last and "stop" in last.text.lower() else -1
        curves = [it for name, it in parsed.series.items() if name.split == "train" and len(it) > 1]
        trained = [series.keys("line")[row] for series in curves]
        if last and last.line >= max(trained, default=0) and not _goes_on(source, last, sources):
            return True
    return False


def _errors_at_end(source: Source) -> list[Fact]:
    """Return a file's errors that come after its last sign of progress."""
    parsed = source.parsed
    errors = [fact for fact in parsed.events if fact.values.get("type") in ("error", "oom")]
    if not errors:
        return []
    curves = parsed.series.values()
    lines = [series.keys("line")[-1] for series in curves]
    last_lines = {fact.values.get("type"): fact.line for fact in parsed.events}
    progress = max([*lines, last_lines.get("restart", 0), last_lines.get("finish", 0)])
    # Trainers skip a batch that runs out of memory, but may save a checkpoint as they crash.
    saved = last_lines.get("checkpoint", 0)
    late = [fact for fact in errors if fact.line >= progress]
    fatal = [fact for fact in late if fact.values["type"] != "oom" or fact.line >= saved]
    # Other ranks log on until they miss the one that failed, and a job until it has saved.
    follows = bool(fatal) and all(remoteness(fact.text) for fact in fatal)
    since = max([last_lines.get("restart", 0), *map(_line_before_last_steps, curves)])
    earlier = [fact for fact in errors if since < fact.line < progress]
    return [fact for fact in earlier if follows or _SLURM_LINE.search(fact.text)] + fatal


def _line_before_last_steps(series: Series) -> float:
    """Return the line that a series reached DYING_STEPS steps before its end; 0 if unknown."""
    steps = series.keys(series.step_key)[-PAUSE_POINTS:]
    rows = np.flatnonzero(np.diff(steps))[: -DYING_STEPS + 1] + len(series) - len(steps)
    return float(series.keys("line")[rows[-1]]) if len(rows) else 0.0


def _goes_on(source: Source, event: Fact, sources: Sequence[Source]) -> bool:
    """Whether another file shows that the job went on after this event, such as an error."""
    parsed = source.parsed
    # A traceback has no stamp of its own, so it may be later than the last stamp before it.
    slack_s = DYING_S + PAUSE_FACTOR * longest_pause_s([source])
    stamped = parsed.timed and (parsed.series or is_output_log(source.name))
    for other in sources:
        if other is source or not other.parsed.series:
            continue
        if stamped and event.time_s is not None and other.parsed.info.clock == parsed.info.clock:
            ends_s = [series.keys("time_s")[-1] for series in other.parsed.series_with("time_s")]
            if parsed.info.clock != "relative" and max(ends_s, default=0) > event.time_s + slack_s:
                return True
        elif parsed.series:
            if _reaches_further(other, source):
                return True
        elif other.written_at > source.written_at + (DYING_S if other.growing else COPY_SPREAD_S):
            return True
    return False


def _reaches_further(later: Source, crashed: Source) -> bool:
    """Return whether a file has the crashed file's metrics well past its last step."""
    for identity, series in crashed.parsed.series.items():
        other, key = later.parsed.series.get(identity), series.step_key
        if other is not None and key != "point" and other.has(key):
            return bool(other.keys(key)[-1] > 1.05 * series.keys(key)[-1] + 1)
    return False
