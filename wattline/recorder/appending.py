"""Appends lines to a file through a buffer, so that a slow or full disk cannot stop the job."""

import threading
from datetime import datetime
from pathlib import Path

from wattline.recorder.console import in_background
from wattline.recorder.gpus import Notify

MAX_PENDING_BYTES = 8 * 2**20
MAX_WAIT_S = 2.0  # how long a full buffer may wait for the disk before lines are dropped


def iso_stamp(time_s: float) -> str:
    """Return the local time in ISO 8601, with milliseconds and the UTC offset."""
    return datetime.fromtimestamp(round(time_s, 3)).astimezone().isoformat(timespec="milliseconds")


class AppendedFile:
    """A file that grows by whole lines. `add` buffers them, and `flush` writes them.

    The file appears with its first line. While it cannot be written, lines wait in memory up to
    a limit, and the file never ends in half a line.
    """

    def __init__(self, path: Path, notify: Notify, header: bytes = b"") -> None:
        self.path, self._notify, self._header = path, notify, header
        self._pending = bytearray()
        self._lock = threading.Lock()
        self._writing = threading.Lock()
        self.problem: str | None = None  # while the file cannot be written
        self._stalled = False
        self.dropped_lines = 0
        self._reported_lines = 0  # how many of those the user has been told of

    def add(self, lines: bytes) -> bool:
        """Buffer the lines. Return False if they were dropped because the disk fails or hangs."""
        if self._is_full(lines) and not (self.problem or self._stalled):
            # In a thread of its own, so that a disk that hangs holds the caller only once.
            self._stalled = True
            in_background(self.flush).join(MAX_WAIT_S)
        with self._lock:
            if self._is_full(lines):
                self.dropped_lines += lines.count(b"\n")
                return False
            self._pending += lines
            return True

    def flush(self) -> None:
        with self._writing:
            with self._lock:
                lines = bytes(self._pending)
            if lines and self._write(lines):
                with self._lock:
                    del self._pending[: len(lines)]
                if self._reported_lines < self.dropped_lines:
                    self._reported_lines = self.dropped_lines
                    self._notify(f"Some lines are missing from {self.path}: its disk fell behind.")
            self._stalled = False

    def _is_full(self, lines: bytes) -> bool:
        return bool(self._pending) and len(self._pending) + len(lines) > MAX_PENDING_BYTES

    def _write(self, lines: bytes) -> bool:
        try:
            with self.path.open("ab", buffering=0) as file:
                start = file.tell()
                rest = memoryview(lines if start else self._header + lines)
                try:
                    while rest:
                        rest = rest[file.write(rest) :]
                except OSError:
                    file.truncate(start)
                    raise
        except OSError as error:
            if not self.problem:
                self._notify(f"Cannot write {self.path} ({error.strerror}). Will keep trying.")
            self.problem = f"Cannot write {self.path} ({error.strerror})."
            return False
        self.problem = None
        return True
