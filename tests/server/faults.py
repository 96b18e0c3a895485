"""Makes the nth write of an operation go wrong."""

import errno
import io
import os
import signal
from contextlib import contextmanager

import pytest

CALLS_THAT_WRITE = ("mkdir", "rename", "replace", "link", "fsync")


class Fault:
    """`kind` is "full once", "full from then on" or "killed"."""

    def __init__(self, kind, nth):
        self.kind, self.left = kind, nth

    @property
    def struck(self):
        return self.left < 0

    def write(self, partly=lambda: None):
        self.left -= 1
        if self.left == -1 or (self.struck and self.kind == "full from then on"):
            partly()
            if self.kind == "killed":
                os.kill(os.getpid(), signal.SIGKILL)
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    @contextmanager
    def armed(self):
        with pytest.MonkeyPatch.context() as patch:
            for name in CALLS_THAT_WRITE:
                patch.setattr(os, name, self._failing(getattr(os, name)))
            patch.setattr(io, "open", self._opening(io.open))
            yield

    def _failing(self, real):
        def call(*args, **options):
            self.write()
            return real(*args, **options)

        return call

    def _opening(self, real):
        def call(file, mode="r", *args, **options):
            if not set(mode) & set("wa+"):
                return real(file, mode, *args, **options)
            self.write()
            return _File(real(file, mode, *args, **options), self)

        return call


class _File:
    """When its write goes wrong, half of the data has reached the disk."""

    def __init__(self, file, fault):
        self._file, self._fault = file, fault

    def write(self, data):
        self._fault.write(lambda: (self._file.write(data[: len(data) // 2]), self._file.flush()))
        return self._file.write(data)

    def __getattr__(self, name):
        return getattr(self._file, name)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._file.close()
