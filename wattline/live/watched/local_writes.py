"""Tells a file that this host writes from one that another host writes to a shared disk."""

import ctypes
import os
import struct
import sys
import time
from collections.abc import Container
from contextlib import suppress
from pathlib import Path

from wattline.live.readings.history import LIVE_S

# From sys/inotify.h: a file was written, or took another's place; and what precedes its name.
IN_MODIFY, IN_MOVED_TO, EVENT = 0x2, 0x80, struct.Struct("iIII")
RECENT_S = 10.0  # a write is noticed, and its file copied, within this time


class LocalWrites:
    """Asks Linux's inotify, which hears of every write by this host and of none by another.

    That holds for any user and container. Without inotify, every write may be this host's.
    """

    def __init__(self, root: Path) -> None:
        self._root, self._descriptor = root, -1
        if sys.platform == "linux":
            self._libc = ctypes.CDLL(None)
            self._descriptor = self._libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
        self._folders: dict[int, tuple[str, float]] = {}  # by watch, with their last change
        self._written_at: dict[str, float] = {}

    def note_change(self, name: str) -> None:
        """Listens to the folder of a file that has just changed."""
        folder, watch = name[: name.rfind("/") + 1], -1
        if self._descriptor >= 0:
            path = os.fsencode(self._root / folder)
            watch = self._libc.inotify_add_watch(self._descriptor, path, IN_MODIFY | IN_MOVED_TO)
        if watch >= 0:
            self._folders[watch] = folder, time.monotonic()
        else:
            self._written_at[name] = time.monotonic()

    def update(self) -> None:
        """Takes in what was written, and stops listening where nothing changes any more."""
        now_s = time.monotonic()
        self._written_at = {n: at for n, at in self._written_at.items() if at > now_s - RECENT_S}
        events, offset = b"", 0
        with suppress(OSError):  # there are none
            events = os.read(self._descriptor, 2**20)
        while offset < len(events):
            watch, _, _, length = EVENT.unpack_from(events, offset)
            offset += EVENT.size + length
            if watch in self._folders:
                name = os.fsdecode(events[offset - length : offset].rstrip(b"\0"))
                self._written_at[self._folders[watch][0] + name] = now_s
        for watch, (_, changed_at) in list(self._folders.items()):
            if changed_at < now_s - LIVE_S:
                self._libc.inotify_rm_watch(self._descriptor, watch)
                del self._folders[watch]

    def wrote_any(self, names: Container[str]) -> bool:
        """Says whether this host has written one of these files in the last few seconds."""
        return any(name in names for name in self._written_at)

    def close(self) -> None:
        with suppress(OSError):
            os.close(self._descriptor)
