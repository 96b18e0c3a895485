"""Turns what a job prints into the stamped lines of output.log."""

import re
import threading
import time

from wattline.recorder.appending import AppendedFile, iso_stamp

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
