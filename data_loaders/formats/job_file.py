"""A recording's job.jsonl: when its command ran, how it ended, and which GPUs it used."""

import json
import re
from datetime import datetime
from typing import Any, get_args

from wattline.data_loaders.errors import LoadError
from wattline.data_loaders.parser import Parser, ReadContext
from wattline.data_loaders.tables import CommandLifetime, Outcome, SourceInfo, Tables
from wattline.recorder.causes import SLURM_STOPS

JOB_FILE_FORMAT = "Wattline job"
_PREVIEW_LINES = 10
_NAMING_KEYS = ("host", "job", "attempt", "task")
_DROPPED = "The disk could not take some lines of the job's output, so the log lacks them."


def open_job_file(head: str, _context: ReadContext) -> Parser | None:
    is_ours = re.match(r'\s*\{\s*"wattline"\s*:\s*"(recorder|start|gpu|unreadable)"', head)
    return JobFileParser() if is_ours else None


class JobFileParser(Parser):
    """Fills no table: all that the file states goes into its SourceInfo."""

    def __init__(self) -> None:
        self.info = SourceInfo(JOB_FILE_FORMAT, "utc")
        self._header: dict[str, Any] = {}  # the recorder's line, which holds for all after it
        self._gpus: list[list[str]] = []  # the used and the possible ones, as last stated

    def feed(self, block: bytes, first_line: int) -> Tables:
        for line, text in enumerate(block.decode(errors="replace").split("\n"), first_line):
            if not text.strip():
                continue
            if line <= _PREVIEW_LINES:
                self.info.preview.rows.append([text[:300]])
            try:
                self._read(json.loads(text))
            except (ValueError, KeyError, TypeError, OverflowError, RecursionError):
                self.info.note("skipped", "Lines that are not an event of the job.", [line])
        return Tables()

    def finish(self, tail: bytes, line: int) -> Tables:
        return self.feed(tail, line)

    def _read(self, entry: dict[str, Any]) -> None:
        info, event = self.info, entry["wattline"]
        stamp = datetime.fromisoformat(entry["time"])
        if (offset := stamp.utcoffset()) is None:
            raise ValueError("The time has no zone.")
        if info.utc_offset_s is None:
            info.utc_offset_s = offset.total_seconds()
        time_s, known = stamp.timestamp(), self._header | entry
        host, job_key, attempt, task = (str(known.get(key, "")) for key in _NAMING_KEYS)
        if event == "recorder":
            self._header = entry
        elif event == "gpus":  # the first comes before the command starts
            self._gpus = [list(map(str, entry[key])) for key in ("used", "possible")]
        elif event == "start":
            pid = int(known.get("pid", 0))
            info.commands.append(
                CommandLifetime(time_s, time_s, False, None, host, job_key, attempt, task, pid)
            )
        if event in ("start", "gpus") and info.commands and self._gpus:
            command = info.commands[-1]
            command.used_gpus, command.possible_gpus = self._gpus
        elif event == "announces" and info.commands:
            info.commands[-1].announced = list(map(str, entry["messages"]))
        elif event == "gpu" and entry["sharing"] in ("mig", "shared"):
            info.shared_gpus[host, str(entry["gpu"])] = entry["sharing"]
        elif event == "unreadable":  # it stands for a run of a tracker's store
            raise LoadError(str(entry["cause"]))
        elif event == "dropped":
            info.note("warning", _DROPPED, count=int(entry["lines"]))
        elif event in ("alive", "end") and info.commands and not info.commands[-1].ended:
            command, code = info.commands[-1], entry.get("exit_code")
            command.exit_code = None if code is None else int(code)
            command.end_s, command.ended = max(command.end_s, time_s), event == "end"
            command.stopped = entry["stopped"] if entry.get("stopped") in SLURM_STOPS else None
            if entry.get("outcome") in get_args(Outcome):
                command.outcome, command.ended = entry["outcome"], entry["outcome"] != "running"
