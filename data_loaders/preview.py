"""What is shown of a file while the user chooses its columns. It needs no pandas."""

from dataclasses import dataclass, field


@dataclass
class Preview:
    """A source's first rows, and what was made of them, for the user to correct."""

    columns: list[str] = field(default_factory=list)  # empty for a text log
    rows: list[list[str]] = field(default_factory=list)  # a text log has one cell a row
    detected: dict[str, str] = field(default_factory=dict)  # by the field names of Choices
