"""The exceptions with which a loader refuses a file, or asks to read it again."""

from typing import Any

from wattline.data_loaders.preview import Preview


class LoadError(Exception):
    """A source cannot be read. The message is a sentence with the cause, for the user.

    It leaves out the file's name, which whoever shows it adds. A table that was refused as
    ambiguous comes with a `preview`, from which the user can choose its columns.
    """

    def __init__(self, message: str, preview: Preview | None = None) -> None:
        super().__init__(message)
        self.preview = preview


class Reread(Exception):  # noqa: N818 - a request, not a failure
    """A late line changes the meaning of earlier ones: read the source again with these hints."""

    def __init__(self, **hints: Any) -> None:
        super().__init__(hints)
        self.hints = hints
