"""`wattline record`: runs a job and writes what its GPUs did, and what it printed, to a folder."""

import os
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from wattline.recorder.command import STDERR, NotStartedError, run_job
from wattline.recorder.console import say
from wattline.recorder.folder import GPU, JOB, MARKERS, METRICS, RecordingFiles, claim
from wattline.recorder.joining import identify
from wattline.recorder.journal import MARKERS_VARIABLE, METRICS_VARIABLE
from wattline.recorder.ranks import MARKING_RANK_VARIABLE, RECORDER_RANK_VARIABLE, ranks
from wattline.recorder.recording import Recording
from wattline.recorder.sampling import check_interval
from wattline.recorder.sharing import JOB_VARIABLE
from wattline.recorder.signals import SignalQueue

if TYPE_CHECKING:
    from wattline.recorder.streaming import Streamer

SERVER_SILENCE_S = 5.0
SERVER_CATCH_UP_S = 60.0
SUMMARY_S = 120.0


def record(
    command: Sequence[str],
    directory: Path | None,
    server: str | None,
    token: str | None,
    interval_s: float = 0.1,
    job_key: str | None = None,
) -> int:
    """Returns the job's exit code. With no command, samples until interrupted and returns 0.

    Call it from the main thread. Raises ValueError, before anything runs, for a bad interval.
    """
    check_interval(interval_s)
    with SignalQueue() as signals:
        files = claim(directory, identify(command, job_key), streamed=bool(server))
        if files is None:
            say("Nothing is recorded.")
            return _run(command, None, signals)[0] if command else 1
        recording = Recording(files, interval_s, bool(command))
        if not command and recording.gpu_error:
            say(recording.gpu_error)
            recording.close()
            _remove(files, JOB)
            files.tidy(remove_if_empty=directory is None)
            return 1
        say(f"Recording to {files.folder}" + ("" if command else " until Ctrl-C"))
        if recording.gpu_error:
            say(f"{recording.gpu_error} The job runs, and its log is kept, without GPU readings.")
        streamer = _start_streaming(files, server, token) if server else None
        exit_code, started = _run(command, recording, signals)
        recording.close()
        if not started:
            _remove(files, GPU)
        # A job file that has only its header serves to join other recorders, or to resume a stream.
        if not (files.identity.job or server or (command and started)):
            _remove(files, JOB)
        kept = files.tidy(remove_if_empty=directory is None)
        signals.discard()
        _print_ending(files.folder if kept else None, server, streamer, signals)
        return exit_code


def _run(
    command: Sequence[str], recording: Recording | None, signals: SignalQueue
) -> tuple[int, bool]:
    """Return the exit code, and whether the command could be started."""
    if not command:
        while not signals.interrupted():
            pass
        return 0, True
    variables = {
        # Never unset, so that a job's `echo >> "$WATTLINE_MARKERS"` cannot fail for want of it.
        MARKERS_VARIABLE: str(recording.files.path(MARKERS)) if recording else os.devnull,
        METRICS_VARIABLE: str(recording.files.path(METRICS)) if recording else os.devnull,
        # Where a launcher starts a recorder for each rank, each keeps its own rank's markers.
        MARKING_RANK_VARIABLE: str(ranks()[1]),
        RECORDER_RANK_VARIABLE: str(ranks()[0]),
    }
    if recording:
        variables[JOB_VARIABLE] = recording.job_mark
        recording.command_starts()
    try:
        outcome = run_job(command, variables, recording.log if recording else None, signals), True
    except NotStartedError as error:
        say(str(error))
        outcome = error.exit_code, False
    if recording:
        recording.command_ended(outcome[0])
    return outcome


def _remove(files: RecordingFiles, name: str) -> None:
    with suppress(OSError):
        files.path(name).unlink()


def _start_streaming(files: RecordingFiles, server: str, token: str | None) -> "Streamer | None":
    # Imported here: requests would add a third to the memory of a recording with no server.
    from wattline.recorder.client import ServerError
    from wattline.recorder.streaming import Streamer

    try:
        return Streamer(files, server, token)
    except ServerError as error:
        say(f"{error} The recording is not streamed.")
        return None


def _print_ending(
    folder: Path | None, server: str | None, streamer: "Streamer | None", signals: SignalQueue
) -> None:
    """Print the summary and where the run is. Each wait is bounded, and a signal ends it."""
    sent = streamer is not None and _wait_for_server(streamer, signals)
    if folder is None:
        say("Nothing was recorded.")
        return
    _print_summary(folder, signals)
    say(f"Open the run with: {shlex.join(['wattline', str(folder)])}")
    if streamer and sent:
        say(f"It is also at {streamer.url}")
    elif server:
        again = shlex.join(["wattline", "push", str(folder), "--server", server.partition("?")[0]])
        say(f"The server does not have all of it. Send it later with: {again}")


def _wait_for_server(streamer: "Streamer", signals: SignalQueue) -> bool:
    streamer.end()
    deadline_s = time.monotonic() + SERVER_CATCH_UP_S
    while not streamer.finished and not signals.interrupted(0.02):
        if time.monotonic() > min(deadline_s, streamer.last_progress_s + SERVER_SILENCE_S):
            break
    return streamer.finished


def _print_summary(folder: Path, signals: SignalQueue) -> None:
    """Run `wattline report` in another process, which keeps pandas out of this one."""
    command = [sys.executable, "-m", "wattline", "report", str(folder)]
    deadline_s = time.monotonic() + SUMMARY_S
    try:
        with tempfile.TemporaryFile("w+", errors="replace") as errors:
            report = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=STDERR, stderr=errors
            )
            while report.poll() is None:
                if signals.interrupted(0.02) or time.monotonic() > deadline_s:
                    report.kill()
            errors.seek(0)
            said = errors.read().strip().splitlines()
    except OSError as error:
        say(f"There is no summary: {error.strerror}.")
        return
    if report.returncode:
        say(f"There is no summary: {said[-1] if said else 'it was cut short.'}")
    else:
        for line in said:
            say(line)
