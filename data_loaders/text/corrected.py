"""Applies the user's corrections while a text log is read."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from wattline.data_loaders.corrections import PlottedNumber, SeriesCorrection, correction_for
from wattline.data_loaders.names import split_of
from wattline.data_loaders.text.block import Ints, LineBlock
from wattline.data_loaders.text.layout import LineLayout, ValueSpan
from wattline.data_loaders.text.line_kinds import find_name, split_kind, split_line
from wattline.data_loaders.text.phases import PHASES
from wattline.data_loaders.text.series import MetricPoints
from wattline.data_loaders.text.splits import split_word, with_split
from wattline.data_loaders.text.unread_listing import position_role


def add_plotted(
    block: LineBlock, layouts: list[LineLayout], ids: Ints, plots: Sequence[PlottedNumber]
) -> None:
    """Add a value for each number that the user chose to plot, in place."""
    for index, layout in enumerate(layouts[:] if plots else ()):
        kind = split_line(layout.shape, layout.body)[0]
        own = {it: name for it in plots for of, name in [split_kind(it.kind)] if of == kind}
        layouts[index] = _with_plots(layout, [it for it, name in own.items() if not name])
        rows = np.flatnonzero(ids == index).tolist() if any(own.values()) else []
        variants: dict[tuple[PlottedNumber, ...], int] = {(): index}
        spans = {name: find_name(layout.shape, layout.body, name) for name in own.values() if name}
        for row in rows:
            names = {block.text(row, layout.shape, span) for span in spans.values() if span}
            chosen = tuple(it for it, name in own.items() if name in names)
            if chosen not in variants:
                variants[chosen] = len(layouts)
                layouts.append(_with_plots(layouts[index], chosen))
            ids[row] = variants[chosen]


def _with_plots(layout: LineLayout, plots: Sequence[PlottedNumber]) -> LineLayout:
    numbers = split_line(layout.shape, layout.body)[1] if plots else []
    chosen = {numbers[plot.index].span: plot.name for plot in plots}
    if not chosen:
        return layout
    word = split_word(layout.shape[layout.body :])
    added = [
        with_split(ValueSpan(name, span, split=split_of(name)), word)
        for span, name in chosen.items()
    ]
    if layout.values:
        last = layout.values[-1]
        added = [
            it if it.split else replace(it, split=last.split, split_stated=last.split_stated)
            for it in added
        ]
        kept = [value for value in layout.values if value.span not in chosen]
        return replace(layout, values=(*kept, *added))
    places = {position_role(it): it.span for it in reversed(numbers) if it.span not in chosen}
    epoch, counter = layout.epoch or places.get("epoch"), layout.counter or places.get("step")
    return replace(
        layout,
        kind="metrics",
        values=tuple(added),
        epoch=epoch,
        counter=counter,
        per="step" if counter else "epoch" if epoch else None,
    )


def correct_phases(
    phase: Ints, points: MetricPoints, corrections: Sequence[SeriesCorrection]
) -> None:
    """Give a line the phase of its series' corrected split, in place, so that the bands follow."""
    if not any(correction.split for correction in corrections) or not len(points.rows):
        return
    splits = [
        correction_for(corrections, name.name, name.split, name.per).split or name.split
        for name in points.names
    ]
    moved = np.array([new != name.split for new, name in zip(splits, points.names, strict=True)])
    is_eval = np.array([split == "eval" for split in splits])[points.series]
    rows = points.rows[moved[points.series]]
    values, evals = (np.bincount(points.rows, weights)[rows] for weights in (None, is_eval))
    cases = [evals == values, evals == 0]  # a line with values of both splits shows no phase
    phase[rows] = np.select(cases, [PHASES.index("eval"), PHASES.index("train")], -1)
