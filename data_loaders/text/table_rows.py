"""Reads the lines that depend on a table's header, or on an earlier drawing of their bar."""

from dataclasses import replace

from wattline.data_loaders.text import columns
from wattline.data_loaders.text.editable_rows import EditableRows
from wattline.data_loaders.text.layout import LineLayout
from wattline.data_loaders.text.splits import all_with_split


class TableRows:
    def __init__(self) -> None:
        self.task = ""  # tells apart tables that share a header
        self._headers: dict[int, tuple[str, ...]] = {}
        self._epoch_open: bool | None = None
        self._bar: tuple[str, bool] | None = None  # its total, and whether it has finished

    def start_epoch(self) -> None:
        self._epoch_open, self._bar = True, None

    def visit(self, lines: EditableRows, row: int, layout: LineLayout) -> None:
        block = lines.block
        if layout.kind == "header":
            names = tuple(block.text(row, layout.shape, cell) for cell in layout.cells)
            self._headers[len(names)], self._bar = names, None
        elif layout.last_draw_only and self._is_redraw(lines, row, layout):
            return
        elif layout.kind == "row":
            self._row(lines, row, layout)
        elif layout.subset:
            subset = block.text(row, layout.shape, layout.subset)
            lines.replace_layout(row, layout, subset, lambda: _of_subset(layout, subset))
        elif layout.follows_heading:
            self._epoch_result(lines, row, layout)

    def _is_redraw(self, lines: EditableRows, row: int, layout: LineLayout) -> bool:
        """Whether a progress bar repeats itself. Later drawings keep only their eval values."""
        done = total = ""
        if lines.last_draw[row] and layout.counter and layout.total:
            done = lines.block.text(row, layout.shape, layout.counter)
            total = lines.block.text(row, layout.shape, layout.total)
        if done != total or not lines.last_draw[row]:
            self._bar = (total, False) if total else self._bar
            lines.silence(row, layout)
            return True
        if self._bar == (total, True):
            held_out = tuple(value for value in layout.values if value.split == "eval")
            lines.replace_layout(row, layout, "again", lambda: replace(layout, values=held_out))
            return True
        self._bar = (total, True) if self._bar == (total, False) else None
        return False

    def _row(self, lines: EditableRows, row: int, layout: LineLayout) -> None:
        names = self._headers.get(len(layout.cells))
        if names and names[0] != "Class":
            self._epoch_open = True
        elif names and self._epoch_open is not None:
            # Ultralytics ends by validating its best weights again.
            names, self._epoch_open = names if self._epoch_open else None, False
        if names:
            why = (names, self.task)
            lines.replace_layout(row, layout, why, lambda: columns.under_header(layout, *why))
        elif layout.counter:
            lines.silence(row, layout)

    def _epoch_result(self, lines: EditableRows, row: int, layout: LineLayout) -> None:
        """Mark Keras's `evaluate` as a test. It prints like an epoch, but with no heading."""
        if self._epoch_open:
            self._epoch_open = False
        elif self._epoch_open is False and not any(it.split == "eval" for it in layout.values):
            lines.replace_layout(row, layout, "test", lambda: all_with_split(layout, "test"))


def _of_subset(layout: LineLayout, subset: str) -> LineLayout:
    prefix = "" if subset == "valid" else f"{subset} "
    return replace(layout, values=tuple(replace(it, prefix=prefix) for it in layout.values))
