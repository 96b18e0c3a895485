"""What can go wrong with stored data. Each message is a sentence for the user."""

import errno


class StoreError(Exception):
    """The request cannot be carried out as it stands."""


class NotFoundError(StoreError):
    """No such run or file."""


class DamagedError(StoreError):
    """A stored document cannot be read, or comes from a newer version. It is left as it is."""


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
