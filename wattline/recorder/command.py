"""Runs the job's command, passing its input, output and signals through unchanged.

A copy of the output goes to the log, with a stamp on each line.
"""

import os
import queue
import re
import select
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Self

from wattline.recorder.appending import AppendedFile, iso_stamp
from wattline.recorder.console import in_background, say

if sys.platform != "win32":
    import termios

POSIX = sys.platform != "win32"
QUIET_S = 0.2
CHUNK_BYTES = 2**16
# More than a pipe or a terminal can hold when the job ends, yet finite if a descendant prints on.
FINAL_READS = 64

# Waits for its input to end, which is when the recorder does, then copies descriptor 2 to 1.
_STANDBY = "read -r line; exec cat <&2 2>/dev/null"
MAX_LINE_BYTES = 2**20

# Colours and cursor movement, window titles and links, and the backspaces of some progress bars.
_CONTROLS = re.compile(rb"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)|\x08")
# Held from reading the clock to adding the lines, so that two streams' stamps stay in order.
_in_order = threading.Lock()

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


class LineStamper:
    """Stamps one stream's lines, fed in any pieces. Each redraw of a progress bar is a line."""

    def __init__(self, log: AppendedFile) -> None:
        self._log = log
        self._unfinished = b""
        self._redrawing = False

    def feed(self, chunk: bytes) -> None:
        pieces = (self._unfinished + chunk).replace(b"\r\n", b"\n").splitlines(keepends=True)
        whole = pieces[-1].endswith((b"\r", b"\n")) or len(pieces[-1]) > MAX_LINE_BYTES
        self._unfinished = b"" if whole else pieces.pop()
        self._add(pieces)

    def pause(self) -> None:
        """Stamp an unfinished progress bar when the stream goes quiet, not at its next redraw."""
        if self._redrawing:
            self.finish()

    def finish(self) -> None:
        if self._unfinished:
            self.feed(b"\r")

    def _add(self, pieces: list[bytes]) -> None:
        lines = []
        for piece in pieces:
            was_redrawing, self._redrawing = self._redrawing, piece.endswith(b"\r")
            text = _CONTROLS.sub(b"", piece.rstrip(b"\r\n"))
            if not (was_redrawing or self._redrawing) or text.strip():
                lines.append(text)
        if lines:
            with _in_order:
                stamp = iso_stamp(time.time()).encode()
                self._log.add(b"".join([b"%b %b\n" % (stamp, line) for line in lines]))


class OutputRelay:
    """Copies one output stream. Give `job_end` to the job, then call `start`.

    A standby process holds the stream open and takes over when the recorder is gone. Otherwise
    killing the recorder would break the job's next print, and so the job.
    """

    def __init__(self, target: int, log: AppendedFile) -> None:
        self._target = target
        self._stamper = LineStamper(log)
        self.is_terminal = POSIX and os.isatty(target)
        self._source, self.job_end = _open_terminal() if self.is_terminal else os.pipe()
        self.match_window_size()
        self._job_ended = threading.Event()
        self._standby = self._start_standby() if POSIX else None

    def start(self) -> None:
        os.close(self.job_end)
        self._thread = in_background(self._run)

    def match_window_size(self) -> None:
        if self.is_terminal:
            with suppress(termios.error):
                termios.tcsetwinsize(self._source, termios.tcgetwinsize(self._target))

    def finish(self) -> None:
        """Returns once all that the job printed has been passed on."""
        self._job_ended.set()
        # Windows cannot poll a pipe, so a descendant that holds it would keep us here.
        self._thread.join(None if POSIX else 5)

    def _start_standby(self) -> "subprocess.Popen[bytes]":
        return subprocess.Popen(
            ["/bin/sh", "-c", _STANDBY],
            stdin=subprocess.PIPE,
            stdout=self._target,
            stderr=self._source,
            env={"PATH": os.defpath + os.pathsep + os.environ.get("PATH", "")},
            start_new_session=True,  # Out of reach of Ctrl-C.
        )

    def _run(self) -> None:
        still_open = True  # So that the standby also takes over after a fault in this thread.
        try:
            still_open = self._copy_until_the_job_ends()
            self._stamper.finish()
        finally:
            self.is_terminal = False
            if self._standby and self._standby.stdin:
                if not still_open:
                    self._standby.kill()
                    self._standby.wait()
                self._standby.stdin.close()
            os.close(self._source)

    def _copy_until_the_job_ends(self) -> bool:
        """Copy the stream. Return True if a descendant of the job still holds it open."""
        reads_left = FINAL_READS
        while reads_left:
            ended = self._job_ended.is_set()
            reads_left -= ended
            if POSIX and not select.select([self._source], [], [], 0 if ended else QUIET_S)[0]:
                if ended:
                    break
                self._stamper.pause()
                continue
            try:
                chunk = os.read(self._source, CHUNK_BYTES)
            except OSError:  # A terminal raises this when its other end is closed.
                return False
            if not chunk:
                return False
            self._stamper.feed(chunk)
            if not self._pass_on(chunk):
                return False
        return True

    def _pass_on(self, chunk: bytes) -> bool:
        """Write the chunk. Return False if the reader closed the pipe, as `head` does."""
        while chunk:
            try:
                # Unlike os.write, a file object gives UTF-8 to a Windows console as text.
                with open(self._target, "wb", buffering=0, closefd=False) as target:
                    written = target.write(chunk)
                if written is None:  # A non-blocking target that is full.
                    select.select([], [self._target], [])
                chunk = chunk[written:]
            except BrokenPipeError:
                return False
            except OSError:  # A closed terminal or a full disk. The log still gets it.
                break
        return True


def _open_terminal() -> tuple[int, int]:
    ours, theirs = os.openpty()
    settings = termios.tcgetattr(theirs)
    settings[1] &= ~termios.OPOST  # The real terminal turns "\n" into "\r\n"; once is enough.
    termios.tcsetattr(theirs, termios.TCSANOW, settings)
    return ours, theirs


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
        self._process.communicate()  # which ends its input, and waits for it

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
