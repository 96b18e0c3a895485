"""job.jsonl: what a recording states about its command. docs/recording.md lists the events."""

import json
import os
import signal
import socket
import time
from contextlib import suppress
from dataclasses import asdict, fields
from pathlib import Path

from wattline.recorder.appending import iso_stamp
from wattline.recorder.joining import RecorderIdentity
from wattline.recorder.labels import MAX_LABEL_CHARS, NO_LABELS, RunLabels

# Of these kinds, a job file has a line only when the values change.
FACTS = ("gpus", "gpu", "announces")
ALIVE_INTERVAL_S = 10.0
SILENT_AFTER_S = 45.0  # with no sign of life for this long, a recording counts as silent
MAX_HEADER_BYTES = 2**18


def job_line(event: str, time_s: float, **values: object) -> bytes:
    """Return one line of a job file."""
    return json.dumps({"wattline": event, "time": iso_stamp(time_s), **values}).encode() + b"\n"


class JobLines:
    """Makes the lines of one job file, and leaves out those that would say nothing new."""

    def __init__(self, first_alive_s: float = ALIVE_INTERVAL_S) -> None:
        self._stated: dict[object, object] = {("announces", None): {"messages": []}}
        self._alive_due_s = time.monotonic() + first_alive_s

    def __call__(self, event: str, time_s: float, **values: object) -> bytes:
        if event in FACTS:
            if self._stated.get(key := (event, values.get("gpu"))) == values:
                return b""
            self._stated[key] = values
        elif event == "alive":
            if time.monotonic() < self._alive_due_s:
                return b""
            self._alive_due_s = time.monotonic() + ALIVE_INTERVAL_S
        return job_line(event, time_s, **values)


def header_line(
    identity: RecorderIdentity, time_s: float, streamed: bool, labels: RunLabels = NO_LABELS
) -> bytes:
    known = {name: value for name, value in (asdict(identity) | asdict(labels)).items() if value}
    known |= {"host": socket.gethostname(), "pid": os.getpid()}
    return job_line("recorder", time_s, streamed=streamed, **known)


def read_header(path: Path) -> tuple[RecorderIdentity, bool] | None:
    """Return who wrote a job file, and whether it was streamed; None for any other file."""
    header = _header(path)
    values = {each.name: str(header.get(each.name, "")) for each in fields(RecorderIdentity)}
    return (RecorderIdentity(**values), bool(header.get("streamed"))) if header else None


def given_name(path: Path | None) -> str:
    """Return the `--name` that a job file states, or an empty text."""
    return str(_header(path).get("name", ""))[:MAX_LABEL_CHARS] if path else ""


def _header(path: Path) -> dict[str, object]:
    with suppress(OSError, ValueError, KeyError, TypeError, RecursionError), path.open("rb") as job:
        header = json.loads(job.readline(MAX_HEADER_BYTES))
        return dict(header) if header["wattline"] == "recorder" and header["id"] else {}
    return {}


def describe_exit(exit_code: int) -> str:
    """Return words that follow "The job", such as "was killed by SIGKILL (exit code 137)"."""
    try:
        return f"was killed by {signal.Signals(exit_code - 128).name} (exit code {exit_code})"
    except ValueError:
        return f"exited with code {exit_code}"
