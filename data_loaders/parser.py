"""The interface that each format's parser implements."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from wattline.data_loaders.choices import Choices
from wattline.data_loaders.limits import Limits
from wattline.data_loaders.mapping_rules import Format
from wattline.data_loaders.tables import SourceInfo, Tables


@dataclass(frozen=True)
class ReadContext:
    """The path, choices and limits that a parser gets with a file's bytes."""

    path: str = ""  # relative to the run. Never decides the format; it may name a split.
    choices: Choices = field(default_factory=Choices)
    limits: Limits = field(default_factory=Limits)
    hints: dict[str, Any] = field(default_factory=dict)  # from an earlier Reread
    formats: tuple[Format, ...] = ()  # those that the user has checked or corrected


class Parser(ABC):
    """Turns a source into tables, piece by piece.

    Where the pieces are cut changes nothing. A parser keeps a bounded state that pickles, so
    that a growing file resumes where it stopped, and it gives out rows as soon as it can, since
    a growing file may never finish.
    """

    info: SourceInfo
    reads_redraws = False  # a block may then end in a carriage return, so that a live bar shows

    @abstractmethod
    def feed(self, block: bytes, first_line: int) -> Tables:
        """Read whole lines of UTF-8, each ending in a line feed.

        A carriage return is left only within a line, where a progress bar was redrawn.
        """

    def prepare(self, block: bytes, first_line: int) -> Callable[[], Tables]:
        """Do the part of `feed` that changes no state, and return the rest.

        Another thread may still be doing the rest for earlier blocks.
        """
        return partial(self.feed, block, first_line)

    @abstractmethod
    def finish(self, tail: bytes, line: int) -> Tables:
        """End the source. `tail` is a last line with no line end: whole, cut off, or empty."""
