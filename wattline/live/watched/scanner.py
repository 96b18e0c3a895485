"""Finds the changed files under a folder, at a cost that does not grow with the folder."""

import os
import stat
import time
from collections import deque
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

RECENT = 300  # every scan checks this many of the files and folders that changed last
OTHERS_PER_SCAN = 500  # and this many of the others, taking turns
COARSE_MTIME_S = 2.0  # a folder can change again within this time and keep its mtime
_OPEN_FLAGS = sum(getattr(os, name, 0) for name in ("O_NOFOLLOW", "O_NONBLOCK"))
Wanted = Callable[[Path, bool], bool]  # says whether to include a path, given if it is a folder


@dataclass
class FolderEntry:
    """A file or a folder as it was last seen. Two are equal if nothing about it has changed."""

    inode: int
    size: int
    mtime_s: float
    first_mtime_s: float = field(compare=False)
    owner_uid: int | None = field(default=None, compare=False)
    children: set[str] | None = field(default=None, compare=False)  # None for a file
    settled: bool = field(default=False, compare=False)


class FolderScanner:
    """Scans a folder. Names are POSIX paths relative to it, and links are never followed."""

    def __init__(self, root: Path, wanted: Wanted, files_per_folder: int) -> None:
        self.root = root
        self.entries: dict[str, FolderEntry] = {}
        self._wanted = wanted
        self._files_per_folder = files_per_folder
        self._recent: list[str] = []
        self._unchecked: deque[str] = deque()

    def scan(self, always: Iterable[str] = ()) -> set[str]:
        """Returns the names that are new, changed or gone. `always` are checked on every scan."""
        if not self._unchecked:
            self._unchecked.extend(self.entries)
        count = min(OTHERS_PER_SCAN, len(self._unchecked))
        turn = [self._unchecked.popleft() for _ in range(count)]
        waiting = [name for name in {*always, *self._recent, *turn} if name in self.entries]
        changed: set[str] = set()
        waiting.append("")
        while waiting:
            waiting += self._check(waiting.pop(), changed)
        if changed:
            new = sorted(changed & self.entries.keys(), key=lambda n: -self.entries[n].mtime_s)
            self._recent = list(dict.fromkeys(new + self._recent))[:RECENT]
        return changed

    def is_file(self, name: str) -> bool:
        return name in self.entries and self.entries[name].children is None

    def open(self, name: str) -> BinaryIO:
        """Opens a file, unless it has become a link or a pipe since the scan."""
        path = self.root / name
        if path.resolve() != path or not path.is_file():
            raise FileNotFoundError(f"{path} is no longer a plain file.")
        return open(path, "rb", opener=lambda to, flags: os.open(to, flags | _OPEN_FLAGS))

    def _check(self, name: str, changed: set[str]) -> Collection[str]:
        """Checks one name. For a changed folder, returns the children that need checking too."""
        old, status = self.entries.get(name), None
        with suppress(OSError):
            status = os.lstat(f"{self.root}/{name}")
        is_folder = status is not None and stat.S_ISDIR(status.st_mode)
        if status is None or not (is_folder or stat.S_ISREG(status.st_mode)):
            self._forget(name, changed)
            return ()
        if old and (old.children is not None) != is_folder:
            self._forget(name, changed)
        first_s = old.first_mtime_s if old else status.st_mtime
        new = FolderEntry(status.st_ino, status.st_size, status.st_mtime, first_s, status.st_uid)
        if old == new and (old.settled or not is_folder):
            return ()
        changed.add(name)
        self.entries[name] = new
        if not is_folder:
            return ()
        new.settled = abs(time.time() - new.mtime_s) > COARSE_MTIME_S
        inodes = self._list(name)
        new.children = set(inodes)
        for child in (old and old.children) or ():
            if child not in inodes:
                self._forget(child, changed)
        known = self.entries
        return [c for c, inode in inodes.items() if c not in known or known[c].inode != inode]

    def _list(self, name: str) -> dict[str, int]:
        files: dict[str, int] = {}
        folders: dict[str, int] = {}
        with suppress(OSError), os.scandir(self.root / name) as listing:
            for child in listing:
                is_folder = child.is_dir(follow_symlinks=False)
                if not child.is_symlink() and self._wanted(Path(child.path), is_folder):
                    relative = f"{name}/{child.name}" if name else child.name
                    (folders if is_folder else files)[relative] = child.inode()
        # A subfolder with more files than a run can have is a data set.
        return folders if name and len(files) > self._files_per_folder else folders | files

    def _forget(self, name: str, changed: set[str]) -> None:
        if entry := self.entries.pop(name, None):
            changed.add(name)
            for child in entry.children or ():
                self._forget(child, changed)
