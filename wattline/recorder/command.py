"""Runs the job's command, passing its input, output and signals through unchanged."""

import os
import queue
import signal
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Self

from wattline.recorder.appending import AppendedFile
from wattline.recorder.console import in_background, say
from wattline.recorder.relay import POSIX, OutputRelay

STDOUT, STDERR = 1, 2
# On Windows, Python writes to a pipe in the code page, and fails on what a console would show.
PYTHON_DEFAULTS = {"PYTHONUNBUFFERED": "1"} | ({} if POSIX else {"PYTHONIOENCODING": "utf-8"})

# Every signal that ends a process unless it is handled, but for faults of the recorder itself.
_ENDING_NAMES = (
    *("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGUSR1", "SIGUSR2", "SIGBREAK", "SIGABRT"),
    *("SIGALRM", "SIGVTALRM", "SIGPROF", "SIGXCPU", "SIGIO", "SIGPWR", "SIGSTKFLT"),
)
_ENDING = [
    *(getattr(signal, name) for name in _ENDING_NAMES if hasattr(signal, name)),
    *range(getattr(signal, "SIGRTMIN", 1), getattr(signal, "SIGRTMAX", 0) + 1),
]
_DUMPING_CORE = ("QUIT", "ABRT", "XCPU")  # the idle process traps these, to leave no core file
RESIZED = getattr(signal, "SIGWINCH", None)


class SignalQueue:
    """Catches the signals that would end the recorder, so that it can decide what they mean.

    Use it as a `with` block, in the main thread.
    """

    def __enter__(self) -> Self:
        self._received: queue.SimpleQueue[int | None] = queue.SimpleQueue()
        self._impatient = False
        # An ignored signal, as under nohup, must stay ignored for the job to inherit that.
        self._previous = {
            number: signal.signal(number, lambda number, _frame: self._received.put(number))
            for number in filter(None, [RESIZED, *_ENDING])
            if signal.getsignal(number) != signal.SIG_IGN
        }
        return self

    def __exit__(self, *exception: object) -> None:
        for number, handler in self._previous.items():
            signal.signal(number, handler)

    def next(self, timeout_s: float = 0.5) -> int | None:
        """Return the next signal, or None after the timeout or a call of `wake`."""
        with suppress(queue.Empty):
            return self._received.get(timeout=timeout_s)
        return None

    def wake(self) -> None:
        self._received.put(None)

    def wait_until(self, is_done: Callable[[], bool], deadline_s: float) -> bool:
        """Return whether it is done in time. A signal ends this wait and those that follow."""
        while not is_done():
            if self._impatient or time.monotonic() >= deadline_s:
                return False
            self._impatient = self.next(0.02) not in (None, RESIZED)
        return True

    def discard(self) -> None:
        """Forget the signals so far, which were meant for the job."""
        self._impatient = False
        while not self._received.empty():
            self._received.get()


class GroupSignalDetector:
    """Tells whether a signal went to the recorder alone or to all its process group.

    Ctrl-C, `timeout` and Slurm signal the job too, and a second copy from us could cut short the
    checkpoint that it is saving. An idle process in the same group dies of such a signal.
    """

    def __init__(self) -> None:
        self._start()

    def also_got(self, number: int) -> bool:
        try:
            code = self._process.wait(0.1)
        except subprocess.TimeoutExpired:
            return False
        self.close()
        with suppress(OSError):
            self._start()
        return code == -number or any(number == getattr(signal, f"SIG{n}") for n in _DUMPING_CORE)

    def close(self) -> None:
        if self._process.stdin:
            self._process.stdin.close()
        self._process.wait()

    def _start(self) -> None:
        idle = ["/bin/sh", "-c", f"trap exit {' '.join(_DUMPING_CORE)}; read -r line"]
        silent = subprocess.DEVNULL
        self._process = subprocess.Popen(idle, stdin=subprocess.PIPE, stdout=silent, stderr=silent)


def run_job(
    command: Sequence[str],
    variables: Mapping[str, str],
    log: AppendedFile | None,
    signals: SignalQueue,
) -> tuple[int, bool]:
    """Run the command. Return its exit code, as a shell gives it, and whether it could be started.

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
        say(f"Cannot run {command[0]}: {error.strerror}.")
        return 127 if isinstance(error, FileNotFoundError) else 126, False
    finally:
        for relay in relays:
            relay.start()
    _forward_signals_until_exit(process, relays, signals)
    for relay in relays:
        relay.finish()
    return process.returncode if process.returncode >= 0 else 128 - process.returncode, True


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

    in_background(wake_at_exit)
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
