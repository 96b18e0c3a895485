"""Prints lines and tables of users' text, in which markup and control characters have no effect."""

from collections.abc import Iterable, Sequence
from typing import Any


def printable(text: object) -> str:
    """Return the text with a space for each control character."""
    return "".join(char if char.isprintable() else " " for char in str(text))


class Terminal:
    """Where a report is printed. `options` are those of rich's Console, such as `file`."""

    def __init__(self, **options: Any) -> None:
        from rich.console import Console  # slow to import, and the dashboard prints nothing

        self._console = Console(markup=False, highlight=False, emoji=False, **options)

    def say(self, text: str, style: str | None = None) -> None:
        self._console.print(printable(text), style=style, soft_wrap=True)

    def paragraph(self, *lines: str, style: str | None = None) -> None:
        """Print an empty line and then these. With no lines, print nothing."""
        for line in ("", *lines) if lines else ():
            self.say(line, style)

    def table(self, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
        """Print an empty line and a table. With no rows, print nothing."""
        from rich.table import Table

        table = Table(*map(printable, header), box=None, pad_edge=False)
        for place, column in enumerate(table.columns):
            column.justify, column.overflow = "right" if place else "left", "fold"
        for row in rows:
            table.add_row(*map(printable, row))
        if table.row_count:
            self._console.print("", table)
