"""Tells a file that this host writes from one that another host writes to a shared disk."""

import ctypes
import os
import struct
import sys
import time
from collections.abc import Container, Iterable
from contextlib import suppress
from pathlib import Path

from wattline.live.readings.history import LIVE_S

WRITTEN = 0x2 | 0x80  # IN_MODIFY and IN_MOVED_TO in sys/inotify.h
EVENT = struct.Struct("iIII")  # what precedes a file's name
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

    def update(self, changed: Iterable[str]) -> None:
        """Listens to the folders of the `changed` files and no others, and takes in the writes."""
        now_s = time.monotonic()
        self._written_at = {n: at for n, at in self._written_at.items() if at > now_s - RECENT_S}
        for name in changed:
            folder, watch = name[: name.rfind("/") + 1], -1
            if self._descriptor >= 0:
                path = os.fsencode(self._root / folder)
                watch = self._libc.inotify_add_watch(self._descriptor, path, WRITTEN)
            if watch >= 0:
                self._folders[watch] = folder, now_s
            else:
                self._written_at[name] = now_s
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
