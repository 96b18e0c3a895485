"""Reads the values of a block's metric lines, and sorts them into series."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from wattline.data_loaders.arrays import distinct, factorize, rows_by_code
from wattline.data_loaders.names import SeriesName, SeriesNamer, check_series_count, tidy
from wattline.data_loaders.parser import ReadContext
from wattline.data_loaders.tables import SourceInfo, Table
from wattline.data_loaders.tabular.columns import MEMORY_UNITS, TIME_UNITS
from wattline.data_loaders.tabular.metrics import metric_table
from wattline.data_loaders.text.block import Flags, Floats, Ints, LineBlock, place, places, previous
from wattline.data_loaders.text.layout import LineLayout, ValueSpan

_PLACEHOLDER = "Negative losses were left out: pipeline stages that compute no loss print them."
_UNIT_SIZES = (TIME_UNITS, MEMORY_UNITS)
_Slots = list[tuple[LineLayout, ValueSpan]]  # every value of every layout in a block


@dataclass
class Positions:
    """Where in the run each of a block's rows is."""

    rank: Floats
    step: Floats
    epoch: Floats
    last_batch: Flags


@dataclass
class MetricPoints:
    rows: Ints
    series: Ints  # indexes `names`
    values: Floats
    names: list[SeriesName]

    def keep(self, kept: Flags) -> "MetricPoints":
        if kept.all():
            return self
        return MetricPoints(self.rows[kept], self.series[kept], self.values[kept], self.names)

    def table(self, at: Positions, times_s: Floats, lines: Ints) -> Table | None:
        if not len(self.rows):
            return None
        numbers: Table = {
            "rank": at.rank.astype(np.int32)[self.rows],
            "value": self.values,
            "time_s": times_s[self.rows],
            "step": at.step[self.rows],
            "epoch": at.epoch[self.rows],
            "line": lines[self.rows],
        }
        return metric_table(self.names, self.series, **numbers)


class SeriesCollector:
    def __init__(self, context: ReadContext, info: SourceInfo) -> None:
        self._limits = context.limits
        self._info = info
        self._namer = SeriesNamer(context.limits, info)
        chosen = context.choices.metrics
        self._chosen = None if chosen is None else {tidy(name).name for name in chosen} | {*chosen}
        self._drawn: dict[tuple[SeriesName, float], float] = {}
        self._drawn_steps: dict[tuple[SeriesName, float], float] = {}
        self._units: dict[object, str] = {}
        self._ranked: set[tuple[SeriesName, int]] = set()
        self.lengths: Counter[SeriesName] = Counter()  # before the user's choice of metrics

    def read(
        self, block: LineBlock, layouts: Sequence[LineLayout], ids: Ints, at: Positions
    ) -> MetricPoints:
        slots = [(layout, value) for layout in layouts for value in layout.values]
        sizes = np.array([len(layout.values) for layout in layouts])
        counts = sizes[ids]
        rows = np.repeat(np.arange(len(ids)), counts)
        first_slot = (np.cumsum(sizes) - sizes)[ids] - (np.cumsum(counts) - counts)
        which = first_slot[rows] + np.arange(len(rows))
        if not len(rows):
            return MetricPoints(rows, which, np.empty(0), [])

        def flagged(flags: list[bool]) -> Flags | None:
            return np.array(flags)[which] if any(flags) else None

        if (averages := flagged([value.last_batch_only for _, value in slots])) is not None:
            kept = ~averages | at.last_batch[rows]
            rows, which = rows[kept], which[kept]
        table = places([place(layout.shape, value.span) for layout, value in slots])
        values = block.numbers(rows, table, which)
        slots = self._in_first_units(slots, which)
        if any(value.scale != 1 for _, value in slots):
            values = values * np.array([value.scale for _, value in slots])[which]
        points = MetricPoints(rows, which, values, [])
        points.series, points.names = self._name(block, slots, rows, which)

        kept = np.ones(len(rows), bool)
        if (unsigned := flagged([value.never_negative for _, value in slots])) is not None:
            kept = ~(unsigned & (values < 0))
            if not kept.all():
                self._info.note("assumed", _PLACEHOLDER, block.lines[rows[~kept]].tolist())
        if (redrawn := flagged([layout.redrawn for layout, _ in slots])) is not None:
            is_eval_bar = np.array(
                [all(v.split == "eval" for v in layout.values) for layout, _ in slots]
            )[which]
            is_result = is_eval_bar & at.last_batch[rows]
            kept[redrawn] &= self._is_new(points.keep(redrawn), at, is_result[redrawn])
        return self._count(points.keep(kept), at)

    def _in_first_units(self, slots: _Slots, which: Ints) -> _Slots:
        """Convert each key to the unit that it had first, so that 900ms and 1.2s are one curve."""
        if not any(value.unit for _, value in slots):
            return slots
        slots = slots.copy()
        for at in distinct(which):
            layout, value = slots[at]
            if family := next((it for it in _UNIT_SIZES if value.unit.lower() in it), None):
                twins = sum(it.key == value.key for it in layout.values)
                identity = (
                    value.key,
                    value.split,
                    value.per,
                    min(family),
                    twins > 1 and value.unit,
                )
                unit = self._units.setdefault(identity, value.unit)
                scale = family[value.unit.lower()] / family[unit.lower()]
                slots[at] = layout, replace(value, unit=unit, scale=scale)
        return slots

    def _name(
        self, block: LineBlock, slots: _Slots, rows: Ints, which: Ints
    ) -> tuple[Ints, list[SeriesName]]:
        """Name the series in the order that they appear, which decides who gets a tidy name."""
        keys = [""]
        table = places([place(layout.shape, value.key_span) for layout, value in slots])
        codes = which
        if (table[0] >= 0).any():
            spelled = (table[0] >= 0)[which]
            texts = block.texts(rows[spelled], table, which[spelled]).dictionary_encode()
            keys += [text.decode(errors="replace") for text in texts.dictionary.to_pylist()]
            codes = which.copy()
            codes[spelled] += (texts.indices.to_numpy().astype(np.int64) + 1) * len(slots)
        indexes, found = factorize(codes)
        names: dict[SeriesName, int] = {}
        series = []
        for code in found:
            layout, value = slots[code % len(slots)]
            key = keys[code // len(slots)] or value.key
            unit = "" if value.unit in ("", "s") else f" {value.unit}"
            key = (
                value.prefix + (layout.rename(key) if layout.rename else key) + unit + value.suffix
            )
            name = self._namer.name(
                key, value.split or "train", value.per or "step", value.split_stated
            )
            series.append(names.setdefault(name, len(names)))
        return np.array(series, np.int64)[indexes], list(names)

    def _is_new(self, points: MetricPoints, at: Positions, is_result: Flags) -> Flags:
        """Flag the points that a progress bar has not shown before, since redraws repeat them."""
        new = np.ones(len(points.rows), bool)
        ranks, _ = factorize(at.rank[points.rows])
        for members in rows_by_code(ranks * len(points.names) + points.series):
            rows = points.rows[members]
            name, rank = points.names[points.series[members[0]]], float(at.rank[rows[0]])
            marks = np.nan_to_num(points.values[members], nan=np.inf, posinf=np.inf)
            if (name.split, name.per) == ("train", "step"):
                marks = at.step[rows]
            new[members] = marks != previous(marks, self._drawn.get((name, rank), np.nan))
            self._drawn[name, rank] = marks[-1]
            # A finished evaluation at a new step is a new point, even if its score is the same.
            steps = np.nan_to_num(at.step[rows], nan=-1)
            moved = steps != previous(steps, self._drawn_steps.get((name, rank), np.nan))
            new[members] |= moved & is_result[members]
            self._drawn_steps[name, rank] = steps[-1]
        return new

    def _count(self, points: MetricPoints, at: Positions) -> MetricPoints:
        sizes = np.bincount(points.series, minlength=len(points.names)).tolist()
        self.lengths.update(dict(zip(points.names, sizes, strict=True)))
        if (at.rank >= 0).any():
            pairs = distinct(at.rank[points.rows].astype(np.int64) * len(sizes) + points.series)
            self._ranked |= {(points.names[it % len(sizes)], it // len(sizes)) for it in pairs}
            check_series_count(len(self._ranked), self._limits)
        if self._chosen is None:
            return points
        return points.keep(np.array([self.is_chosen(name) for name in points.names])[points.series])

    def is_chosen(self, series: SeriesName) -> bool:
        return self._chosen is None or series.name in self._chosen
