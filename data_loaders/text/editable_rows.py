"""A block's rows, whose layouts can be replaced one row at a time."""

from collections.abc import Callable, Hashable
from dataclasses import replace

import numpy as np

from wattline.data_loaders.tables import Fact
from wattline.data_loaders.text.block import Flags, Ints, LineBlock
from wattline.data_loaders.text.layout import LineLayout


class EditableRows:
    """One block's rows and their layouts, which the sections replace one by one."""

    def __init__(self, block: LineBlock, layouts: list[LineLayout], ids: Ints) -> None:
        self.block, self.layouts, self.ids = block, layouts, ids
        self.facts: list[Fact] = []
        self._variants: dict[Hashable, int] = {}
        self.filled: Flags = np.array([it.kind != "blank" for it in layouts])[ids]
        rows = np.flatnonzero(self.filled)
        self.last_draw = np.ones(len(block), bool)
        self.last_draw[rows[:-1]] = np.diff(block.lines[rows]) > 0

    def body(self, row: int, layout: LineLayout) -> str:
        return self.block.text(row, layout.shape, (layout.body, len(layout.shape)))

    def replace_layout(
        self, row: int, layout: LineLayout, why: Hashable, make: Callable[[], LineLayout]
    ) -> None:
        if (layout, why) not in self._variants:
            self._variants[layout, why] = len(self.layouts)
            self.layouts.append(make())
        self.ids[row] = self._variants[layout, why]

    def silence(self, row: int, layout: LineLayout) -> None:
        self.replace_layout(
            row, layout, None, lambda: replace(layout, values=(), epoch=None, counter=None)
        )

    def add(self, fact: Fact | None) -> None:
        self.facts += [fact] if fact else []
