"""Catches the signals that would end the recorder, so that it can decide what they mean."""

import queue
import signal
import subprocess
from contextlib import suppress
from types import FrameType
from typing import Self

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
    """A queue of the signals received while the `with` block runs, in the main thread."""

    def __enter__(self) -> Self:
        self._received: queue.SimpleQueue[int | None] = queue.SimpleQueue()
        numbers = filter(None, [RESIZED, *_ENDING])
        # An ignored signal, as under nohup, must stay ignored for the job to inherit that.
        self._previous = {
            number: signal.signal(number, self._catch)
            for number in numbers
            if signal.getsignal(number) != signal.SIG_IGN
        }
        return self

    def __exit__(self, *exception: object) -> None:
        for number, handler in self._previous.items():
            signal.signal(number, handler)

    def next(self, timeout_s: float = 0.5) -> int | None:
        """Return the next signal, or None after the timeout or a call of `wake`."""
        try:
            return self._received.get(timeout=timeout_s)
        except queue.Empty:
            return None

    def interrupted(self, timeout_s: float = 0.5) -> bool:
        return self.next(timeout_s) not in (None, RESIZED)

    def wake(self) -> None:
        self._received.put(None)

    def discard(self) -> None:
        while not self._received.empty():
            self._received.get()

    def _catch(self, number: int, frame: FrameType | None) -> None:
        self._received.put(number)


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
        self._process = subprocess.Popen(
            ["/bin/sh", "-c", f"trap exit {' '.join(_DUMPING_CORE)}; read -r line"],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
