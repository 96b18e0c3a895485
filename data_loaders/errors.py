"""How a loader gives up, or asks to start again."""

from typing import Any


class LoadError(Exception):
    """A source cannot be read. The message is a sentence with the cause, for the user.

    It leaves out the file's name, which whoever shows it adds.
    """


class Reread(Exception):  # noqa: N818 - a request, not a failure
    """A late line changes the meaning of earlier ones: read the source again with these hints."""

    def __init__(self, **hints: Any) -> None:
        super().__init__(hints)
        self.hints = hints
