"""Hands what has been parsed of a long file to the page that waits for it."""

import threading
from typing import NamedTuple

from wattline.analysis.files.source import Source


class PartOfFile(NamedTuple):
    source: Source
    fraction: float  # of the file's bytes


class ReadSoFar:
    """Each part costs the reader a pause, so it offers one only while one is `wanted`."""

    def __init__(self) -> None:
        self.wanted = False
        self._part: PartOfFile | None = None
        self._offered = threading.Event()

    def offer(self, part: PartOfFile | None) -> None:
        """Give the part that is wanted; or None, once all has been read."""
        self._part, self.wanted = part, False
        self._offered.set()

    def take(self, wait_s: float) -> PartOfFile | None:
        """Return a part that nobody has had yet, if there is one in time."""
        self._offered.clear()
        if self._part is None:
            self.wanted = True
            self._offered.wait(wait_s)
        part, self._part = self._part, None
        return part
