"""Carries one stream of a job's output to where it was going, and a copy to the log."""

import os
import re
import select
import subprocess
import sys
import threading
import time
from contextlib import suppress

from wattline.recorder.appending import AppendedFile, iso_stamp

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
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._standby = self._start_standby() if POSIX else None

    def start(self) -> None:
        os.close(self.job_end)
        self._thread.start()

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
