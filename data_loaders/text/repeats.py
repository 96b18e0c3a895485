"""Finds metric lines with no counter that come so often that each must be a step."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from wattline.data_loaders.errors import Reread
from wattline.data_loaders.parser import ReadContext
from wattline.data_loaders.tables import SourceInfo
from wattline.data_loaders.text.block import Floats, Ints
from wattline.data_loaders.text.layout import LineLayout

_OFTEN = 20  # lines with one key and no epoch between them: more than a host has ranks


def _bare_key(layout: LineLayout) -> str | None:
    bare = layout.values and not (layout.epoch or layout.counter or layout.per)
    return layout.values[0].key if bare and layout.values[0].split != "eval" else None


class RepeatFinder:
    def __init__(self, context: ReadContext, info: SourceInfo) -> None:
        self._info = info
        self._key: str | None = context.hints.get("counted_key")
        self._counted = 0
        self._runs: Counter[str] = Counter()

    def mark(self, layout: LineLayout) -> LineLayout:
        if self._key is None or _bare_key(layout) != self._key:
            return layout
        self._info.note("assumed", f"The {self._key} lines give no step, so each counts as one.")
        return replace(layout, counter_kind="line", per="step")

    def count(self, layouts: Sequence[LineLayout], ids: Ints, counts: Floats) -> None:
        """Number the marked lines, in place."""
        rows = np.flatnonzero(np.array([it.counter_kind == "line" for it in layouts])[ids])
        counts[rows] = self._counted + np.arange(1, len(rows) + 1)
        self._counted += len(rows)

    def watch(self, layouts: Sequence[LineLayout], ids: Ints, steps: Floats) -> None:
        """Raises Reread once a key has come often enough for its lines to be counted."""
        if self._key is not None:
            return
        keys = [_bare_key(layout) for layout in layouts]
        relevant = np.array([bool(key or it.epoch) for key, it in zip(keys, layouts, strict=True)])
        for index in ids[relevant[ids] & np.isnan(steps)].tolist():
            if (key := keys[index]) is None:
                self._runs.clear()
                continue
            self._runs[key] += 1
            if self._runs[key] == _OFTEN:
                raise Reread(counted_key=key)
