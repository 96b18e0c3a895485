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

    def table(
        self, header: Sequence[str], rows: Iterable[Sequence[object]], text_columns: int = 1
    ) -> None:
        """Print an empty line and a table. With no rows, print nothing.

        The first `text_columns` align left.
        No figure is broken across lines. The columns that do not fit follow in another table,
        which repeats the first. Only a text of over half the terminal's width is folded.
        """
        from rich.cells import cell_len
        from rich.table import Table

        lines = [list(map(printable, row)) for row in [header, *rows]]
        room = self._console.width
        widths = [
            min(max(map(cell_len, [*title.split(), title[:9], *cells, " "])), room // 2 - 1)
            for title, *cells in zip(*lines, strict=True)
        ]
        parts = [[0]]
        for place in range(1, len(widths)):
            if sum(widths[it] + 2 for it in parts[-1]) + widths[place] > room:
                parts.append([0])
            parts[-1].append(place)
        for part in parts if lines[1:] else ():
            table = Table(box=None, pad_edge=False)
            roomy = sum(max(cell_len(line[it]) for line in lines) + 2 for it in part) <= room + 2
            for it in part:
                table.add_column(lines[0][it], overflow="fold", width=None if roomy else widths[it])
                table.columns[-1].justify = "left" if it < text_columns else "right"
            for line in lines[1:]:
                table.add_row(*(line[it] for it in part))
            self._console.print("", table)
