"""Decides whether a line with an epoch or a step of its own belongs to the eval heading above."""

from typing import NamedTuple

import numpy as np

from wattline.data_loaders.text import vocabulary
from wattline.data_loaders.text.block import Ints
from wattline.data_loaders.text.editable_rows import EditableRows
from wattline.data_loaders.text.headings import Heading
from wattline.data_loaders.text.layout import LineLayout


class _PrintedPosition(NamedTuple):
    epoch: str
    counter: str
    total: str


def _position(lines: EditableRows, row: int, layout: LineLayout) -> _PrintedPosition:
    spans = layout.epoch, layout.counter, layout.total
    return _PrintedPosition(
        *(lines.block.text(row, layout.shape, it) if it else "" for it in spans)
    )


def has_score(layout: LineLayout) -> bool:
    return any(
        vocabulary.is_metric(it.key) and "loss" not in it.key.lower() for it in layout.values
    )


class EvaluationLines:
    def __init__(self) -> None:
        self._trained: _PrintedPosition | None = None  # of the last training line with a counter
        self._first: _PrintedPosition | None = None  # of the first line under the heading
        self._shapes: set[str] = set()

    @property
    def is_open(self) -> bool:
        return self._first is not None

    def close(self) -> None:
        self._first = None
        self._shapes.clear()

    def note_training(self, lines: EditableRows, metric_rows: Ints, before: int) -> None:
        """Remember how far training had got above a row. Call it at headings and a block's end."""
        if at := int(np.searchsorted(metric_rows, before)):
            row = int(metric_rows[at - 1])
            layout = lines.layouts[lines.ids[row]]
            if not any(value.split == "eval" for value in layout.values):
                self._trained = _position(lines, row, layout)

    def takes(self, lines: EditableRows, row: int, layout: LineLayout, heading: Heading) -> bool:
        """Whether a line is one of the evaluation's batches, or a result at its first position."""
        if layout.format or layout.redrawn:
            return False
        if any(it.split or vocabulary.is_learning_rate(it.key) for it in layout.values):
            return False
        here = _position(lines, row, layout)
        if not self._counts_other_batches(here):
            if (layout.counter_kind == "batch" and here.counter) or layout.shape in self._shapes:
                return False
            if self._first not in (None, here) or not (heading.lists or has_score(layout)):
                return False
        self._first = self._first or here
        self._shapes.add(layout.shape)
        return True

    def _counts_other_batches(self, here: _PrintedPosition) -> bool:
        """Whether a counter has another total than training's, or went back within an epoch."""
        trained = self._trained
        if not (trained and here.counter.isdigit() and trained.counter.isdigit()):
            return False
        if here.epoch not in ("", trained.epoch):
            return False
        if here.total and trained.total and here.total != trained.total:
            return True
        return bool(here.epoch) and float(here.counter) < float(trained.counter)
