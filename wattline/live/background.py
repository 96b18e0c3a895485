"""Repeats a function in a background thread. An exception is logged and does not end it."""

import logging
import threading
from collections.abc import Callable

from wattline.recorder.console import in_background

STOP_WAIT_S = 5.0  # a driver or a network disk can hang for good


class Repeater:
    """Calls `work` again and again between `start` and `stop`, with `pause_s` between the calls.

    Work that lasts long should return once `stopping` is set.
    """

    def __init__(self, name: str, work: Callable[[], object], pause_s: float) -> None:
        self.stopping = threading.Event()
        self._name, self._work, self._pause_s = name, work, pause_s
        self._thread: threading.Thread | None = None

    def start(self) -> None:
        if not (self._thread and self._thread.is_alive()):
            self.stopping.clear()
            self._thread = in_background(self._repeat)

    def stop(self) -> None:
        self.stopping.set()
        if self._thread:
            self._thread.join(STOP_WAIT_S)

    def _repeat(self) -> None:
        last_error = None
        while not self.stopping.is_set():
            try:
                self._work()
            except Exception as error:
                if last_error != (last_error := repr(error)):
                    logging.getLogger("wattline").exception(f"The {self._name} will try again.")
            self.stopping.wait(self._pause_s)
