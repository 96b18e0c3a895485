"""What can go wrong with stored data. Each message is a sentence for the user."""


class StoreError(Exception):
    """The request cannot be carried out as it stands."""


class NotFoundError(StoreError):
    """No such run or file."""


class DamagedError(StoreError):
    """A stored document cannot be read, or comes from a newer version. It is left as it is."""


class TooLargeError(StoreError):
    """Past one of the limits."""


class OffsetError(StoreError):
    """A piece does not start where the file ends."""

    def __init__(self, size: int) -> None:
        super().__init__(f"The file holds {size:,} bytes; send the piece that starts there.")
        self.size = size
