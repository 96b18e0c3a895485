"""Runs the job's command, passing its input, output and signals through unchanged."""

import errno
import os
import subprocess
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress

from wattline.recorder.appending import AppendedFile
from wattline.recorder.console import say
from wattline.recorder.relay import POSIX, OutputRelay
from wattline.recorder.signals import RESIZED, GroupSignalDetector, SignalQueue

STDOUT, STDERR = 1, 2
# On Windows, Python writes to a pipe in the code page, and fails on what a console would show.
PYTHON_DEFAULTS = {"PYTHONUNBUFFERED": "1"} | ({} if POSIX else {"PYTHONIOENCODING": "utf-8"})


class NotStartedError(Exception):
    """The command could not be run. `exit_code` is what a shell would give."""

    def __init__(self, program: str, error: OSError) -> None:
        super().__init__(f"Cannot run {program}: {error.strerror}.")
        self.exit_code = 127 if error.errno == errno.ENOENT else 126


def run_job(
    command: Sequence[str],
    variables: Mapping[str, str],
    log: AppendedFile | None,
    signals: SignalQueue,
) -> int:
    """Run the command and return its exit code, or 128 + N after death by signal N.

    The job keeps our standard input and process group, so Ctrl-C, Ctrl-Z and a debugger's prompt
    work as usual, and killing the group leaves no orphan.
    """
    relays = _open_relays(log) if log else []
    try:
        process = subprocess.Popen(
            command,
            env={**PYTHON_DEFAULTS, **os.environ, **variables},
            stdout=relays[0].job_end if relays else None,
            stderr=relays[-1].job_end if relays else None,
            close_fds=False,  # The job inherits the descriptors that the recorder inherited.
        )
    except OSError as error:
        raise NotStartedError(command[0], error) from error
    finally:
        for relay in relays:
            relay.start()
    _forward_signals_until_exit(process, relays, signals)
    for relay in relays:
        relay.finish()
    return process.returncode if process.returncode >= 0 else 128 - process.returncode


def _open_relays(log: AppendedFile) -> list[OutputRelay]:
    try:
        # Streams that go to one place share a relay, which keeps their order.
        merged = POSIX and os.path.sameopenfile(STDOUT, STDERR)
        targets = [STDOUT] if merged else [STDOUT, STDERR]
        return [OutputRelay(target, log) for target in targets]
    except OSError as error:
        say(f"The job's output is not recorded ({error.strerror}).")
        return []


def _forward_signals_until_exit(
    process: "subprocess.Popen[bytes]", relays: list[OutputRelay], signals: SignalQueue
) -> None:
    def wake_at_exit() -> None:
        process.wait()
        signals.wake()

    threading.Thread(target=wake_at_exit, daemon=True).start()
    detector = None
    with suppress(OSError):
        detector = GroupSignalDetector()
    while process.returncode is None:
        number = signals.next()
        if number is None or not POSIX:  # A Windows console signals every process itself.
            continue
        if number == RESIZED:
            for relay in relays:
                relay.match_window_size()
        elif detector and detector.also_got(number):
            continue
        with suppress(PermissionError):  # We may not signal a job that runs under sudo.
            process.send_signal(number)
    if detector:
        detector.close()
