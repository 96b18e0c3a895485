"""What can go wrong with stored data. Each message is a sentence for the user."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager

from wattline.data_loaders.errors import LoadError


class StoreError(Exception):
    """The request cannot be carried out as it stands."""


class NotFoundError(StoreError):
    """No such run or file."""


class DamagedError(StoreError):
    """A stored document cannot be read. It is left as it is."""


class NewerVersionError(DamagedError):
    """A stored document comes from a newer Wattline, which can still open it."""


class TooLargeError(StoreError):
    """Past one of the limits."""


class DiskFullError(StoreError):
    def __init__(self) -> None:
        super().__init__("The server's disk is full. Free some space, then try again.")


class OffsetError(StoreError):
    """A piece does not start where the file ends."""

    def __init__(self, size: int) -> None:
        super().__init__(f"The file holds {size:,} bytes; send the piece that starts there.")
        self.size = size


def is_disk_full(error: OSError) -> bool:
    return error.errno in (errno.ENOSPC, errno.EDQUOT)


class InputError(Exception):
    """The files or the arguments cannot be used. The message says why."""


@contextmanager
def input_errors(*others: type[Exception]) -> Iterator[None]:
    """Raise every failure that the input or the disk caused, and the `others`, as an InputError."""
    caught: tuple[type[Exception], ...] = (StoreError, LoadError, *others)
    try:
        yield
    except caught as error:
        raise InputError(str(error)) from None
    except BrokenPipeError:  # as with `| head`, which click ends quietly
        raise
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        raise InputError(f"{place}{error.strerror or error}") from error
