"""Carries one stream of a job's output to where it was going, and a copy to the log."""

import os
import select
import subprocess
import sys
import threading
from contextlib import suppress

from wattline.recorder.stamping import LineStamper

if sys.platform != "win32":
    import termios

POSIX = sys.platform != "win32"
QUIET_S = 0.2
CHUNK_BYTES = 2**16
# More than a pipe or a terminal can hold when the job ends, yet finite if a descendant prints on.
FINAL_READS = 64

# Waits for its input to end, which is when the recorder does, then copies descriptor 2 to 1.
_STANDBY = "read -r line; exec cat <&2 2>/dev/null"


class OutputRelay:
    """Copies one output stream. Give `job_end` to the job, then call `start`.

    A standby process holds the stream open and takes over when the recorder is gone. Otherwise
    killing the recorder would break the job's next print, and so the job.
    """

    def __init__(self, target: int, stamper: LineStamper) -> None:
        self._target = target
        self._stamper = stamper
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
