"""`wattline record`: runs a job and writes what its GPUs did, and what it printed, to a folder."""

import os
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from wattline.recorder.alarms import JobAlarms
from wattline.recorder.causes import ask_slurm
from wattline.recorder.command import NotStartedError, run_job
from wattline.recorder.console import say
from wattline.recorder.ending import Deadline, command_line, print_push_command, print_summary
from wattline.recorder.folder import GPU, HOST, JOB, MARKERS, METRICS, RecordingFiles, claim
from wattline.recorder.joining import identify
from wattline.recorder.journal import MARKERS_VARIABLE, METRICS_VARIABLE
from wattline.recorder.labels import NO_LABELS, RunLabels, completed
from wattline.recorder.notifier import EVENTS, Notifier
from wattline.recorder.ranks import MARKING_RANK_VARIABLE, RECORDER_RANK_VARIABLE, ranks
from wattline.recorder.recording import Recording
from wattline.recorder.sampling import check_interval
from wattline.recorder.signals import SignalQueue

if TYPE_CHECKING:
    from wattline.recorder.streaming import Streamer

EXIT_WAIT_S = 5.0
NOTIFIED_FOLDER = ".notified"


def record(
    command: Sequence[str],
    directory: Path | None,
    server: str | None,
    token: str | None,
    interval_s: float = 0.1,
    job_key: str | None = None,
    notify: Sequence[str] = (),
    notify_on: Collection[str] = EVENTS,
    exit_wait_s: float = EXIT_WAIT_S,
    labels: RunLabels = NO_LABELS,
) -> int:
    """Runs the command under a recording, and returns its exit code.

    The files go to `directory`, or to a new folder, and also to the `server` if there is one.
    Recorders with the same `job_key` make one run. After the job, the summary, the server and the
    `notify` URLs get at most `exit_wait_s` together. With no command, it samples until it is
    interrupted, and returns 0.

    Call it from the main thread. Raises ValueError, before anything runs, for a bad interval.
    """
    check_interval(interval_s)
    with SignalQueue() as signals:
        is_labelled, labels = labels != NO_LABELS, completed(labels, command)
        identity = identify(command, job_key, user=labels.user)
        files = claim(directory, identity, bool(server), labels)
        if files is None:
            say("Nothing is recorded.")
            return _run(command, None, signals)[0] if command else 1
        alarms = None
        if notify and command:
            notifier = Notifier(notify, notify_on, files.folder / NOTIFIED_FOLDER, token)
            alarms = JobAlarms(notifier, files)
        recording = Recording(files, interval_s, bool(command), alarms)
        if recording.gpu_error and not (command or recording.rapl.zones):
            say(recording.gpu_error)
            recording.close()
            files.tidy(directory is None, [JOB])
            return 1
        say(f"Recording to {files.folder}" + ("" if command else " until Ctrl-C"))
        if recording.gpu_error:
            rest = "The job runs, and its log is kept," if command else "The CPU is sampled"
            say(f"{recording.gpu_error} {rest} without GPU readings.")
        streamer = _start_streaming(files, server, token) if server else None
        if alarms and streamer:
            alarms.address = lambda: streamer.url
        exit_code, started = _run(command, recording, signals)
        deadline = Deadline(exit_wait_s, signals)
        stopped = ask_slurm() if command and files.identity.is_first_task else None
        if command:
            recording.command_ended(exit_code, stopped)
        recording.close()
        if alarms:
            alarms.ended(exit_code, stopped)
            Deadline(exit_wait_s / 2, signals).wait_until(lambda: not alarms.notifier.sending)
            recording.leave_unsent_to_server()
        unwanted = [] if started else [GPU, HOST]
        # A job file that has only its header serves to join other recorders, or to resume a stream.
        if not (files.identity.job or server or (started and (command or is_labelled))):
            unwanted.append(JOB)
        kept = files.tidy(directory is None, unwanted)
        signals.discard()
        _print_ending(files, kept, streamer, token, deadline)
        if alarms and not deadline.wait_until(lambda: not alarms.notifier.sending):
            say("A notification got no answer in time, and may not have arrived.")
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
        variables |= recording.variables
        recording.command_starts()
    try:
        return run_job(command, variables, recording.log if recording else None, signals), True
    except NotStartedError as error:
        say(str(error))
        return error.exit_code, False


def _start_streaming(files: RecordingFiles, server: str, token: str | None) -> "Streamer | None":
    # Imported here: requests would add a third to the memory of a recording with no server.
    from wattline.recorder.server_api import ServerError
    from wattline.recorder.streaming import Streamer

    try:
        return Streamer(files, server, token)
    except ServerError as error:
        say(f"{error} The recording is not streamed.")
        return None


def _print_ending(
    files: RecordingFiles,
    kept: bool,
    streamer: "Streamer | None",
    token: str | None,
    deadline: Deadline,
) -> None:
    """Print the summary and where the run is, while the server catches up."""
    if streamer:
        streamer.end()
    if not kept:
        say("Nothing was recorded.")
        return
    if files.identity.is_first_task:
        print_summary(files.folder, deadline)
    say(f"Open the run with: {command_line(str(files.folder))}")
    if streamer and deadline.wait_until(lambda: streamer.stopped) and streamer.finished:
        say(f"It is also at {streamer.url}")
    elif streamer:
        print_push_command(files.folder, streamer.server, token, streamer.token_refused)
