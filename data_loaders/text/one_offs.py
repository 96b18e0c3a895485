"""Finds the numbers that a log prints once beside its curves, such as a closing summary."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from wattline.data_loaders.errors import Reread
from wattline.data_loaders.names import SeriesName, words
from wattline.data_loaders.parser import ReadContext
from wattline.data_loaders.tables import SourceInfo
from wattline.data_loaders.text.block import Ints, LineBlock
from wattline.data_loaders.text.layout import LineLayout
from wattline.data_loaders.text.series import MetricPoints, Positions

_CURVE_POINTS = 3
_MOST_QUOTED = 8
_UNPLACED = ("loose", "weak")


def _is_prose(layout: LineLayout) -> bool:
    """Whether a line mentions a score in passing, as notes do, with no `key: value`."""
    body = layout.shape[layout.body :]
    return not re.search(r"[:=]\W{0,3}0", body) and len(words(body)) > 4 * len(layout.values) + 1


class OneOffFinder:
    """Finds series of one point. A final evaluation is kept if it has a step or an epoch."""

    def __init__(self, context: ReadContext, info: SourceInfo) -> None:
        self._lines: list[int] = context.hints.get("one_off_lines", [])
        self._active = not self._lines and context.choices.metrics is None
        # Each series' first point: line, value, is it on an axis, does its line lack a position.
        self._first: dict[SeriesName, tuple[int, float, bool, bool]] = {}
        self._in_prose: set[SeriesName] = set()
        if self._lines:
            text = f"Printed only once, and so not drawn: {context.hints['one_off_values']}."
            info.note("assumed", text, self._lines)

    def silence(self, block: LineBlock, layouts: list[LineLayout], ids: Ints) -> None:
        """Remove, in place, the values of the lines that the first pass found."""
        for row in np.flatnonzero(np.isin(block.lines, self._lines)).tolist():
            if layouts[ids[row]].kind in _UNPLACED:
                layouts.append(replace(layouts[ids[row]], values=()))
                ids[row] = len(layouts) - 1

    def watch(
        self,
        block: LineBlock,
        layouts: Sequence[LineLayout],
        ids: Ints,
        points: MetricPoints,
        at: Positions,
    ) -> None:
        for index, name in enumerate(points.names if self._active else ()):
            if name not in self._first and len(own := np.flatnonzero(points.series == index)):
                row = points.rows[own[0]]
                on_an_axis = not (np.isnan(at.step[row]) and np.isnan(at.epoch[row]))
                unplaced = layouts[ids[row]].kind in _UNPLACED
                if _is_prose(layouts[ids[row]]):
                    self._in_prose.add(name)
                line, value = int(block.lines[row]), float(points.values[own[0]])
                self._first[name] = line, value, on_an_axis, unplaced

    def finish(self, lengths: Counter[SeriesName]) -> None:
        """Raises Reread if there are lines to leave out."""
        curves = {name.per for name, length in lengths.items() if length >= _CURVE_POINTS}
        are_notes = not curves and all(first[3] for first in self._first.values())
        found, needed = {}, set()
        for name, (line, value, on_an_axis, unplaced) in self._first.items():
            beside = (name.split == "train" and name.per in curves) if on_an_axis else curves
            if (
                unplaced
                and (beside or (are_notes and name in self._in_prose))
                and lengths[name] == 1
            ):
                found[f"{name.name} {value:g}"] = line
            else:
                needed.add(line)
        if found := {text: line for text, line in found.items() if line not in needed}:
            quoted = ", ".join(list(found)[:_MOST_QUOTED]) + "…" * (len(found) > _MOST_QUOTED)
            raise Reread(one_off_lines=sorted(set(found.values())), one_off_values=quoted)
