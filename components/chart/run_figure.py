"""The figure for one view of one run."""

from collections.abc import Sequence

import numpy as np

from wattline.analysis.timeline import TiedSources, Timeline
from wattline.components.chart.axes import Axis, usable_axes
from wattline.components.chart.buckets import ViewBuckets
from wattline.components.chart.figure import Figure, Json, Screen, packed
from wattline.components.chart.overlays import add_marks, add_shading
from wattline.components.chart.rows import Row, Sums, build_rows
from wattline.components.chart.ticks import axis_title, clock_zero_s, is_dated, x_ticks
from wattline.components.chart.view import View
from wattline.store.run import PinnedNote

PX_A_BUCKET = 2


def frame_for(axis: Axis, start: float, end: float, screen: Screen) -> ViewBuckets:
    return ViewBuckets(axis, start, end, screen.plot_px // (2 * PX_A_BUCKET) * 2)


def base_figure(rows: Sequence[Row], frame: ViewBuckets, screen: Screen, title: str) -> Figure:
    figure = Figure(rows, frame.start, frame.end, screen, title)
    figure.layout["xaxis"] |= x_ticks(frame.axis, frame.start, frame.end, screen.plot_px)
    figure.meta |= {"axis": frame.axis.kind, "span": frame.axis.span}
    return figure


def run_figure(
    timeline: Timeline,
    notes: Sequence[PinnedNote],
    view: View,
    screen: Screen,
    sums: Sums,
    buckets: int | None = None,
) -> Figure | None:
    """None if the run has nothing to draw. More `buckets` leave detail to zoom into."""
    if (placed := view.place(timeline)) is None:
        return None
    frame = frame_for(*placed, screen)
    rows = build_rows(
        ViewBuckets(*placed, buckets) if buckets else frame, view, screen.palette, sums
    )
    figure = base_figure(rows, frame, screen, simulated_title(frame.axis, timeline.simulated))
    add_shading(figure, frame)
    add_marks(figure, frame, notes)
    for row, told in zip(rows, figure.meta["rows"], strict=True):
        told["group"] = timeline.groups.index(row.group) if row.group else 0
    shown = {0, *(told["group"] for told in figure.meta["rows"])}
    axis = frame.axis
    figure.meta["along"] = {str(number): _along(frame, timeline.groups[number]) for number in shown}
    figure.meta |= {"stepName": axis.step_name, "clockZero": clock_zero_s(axis)}
    figure.meta["dated"] = is_dated(axis)
    return figure


def simulated_title(axis: Axis, simulated: bool) -> str:
    """So that an exported picture says it too."""
    return " · ".join(filter(None, [axis_title(axis), "Simulated data" if simulated else ""]))


def _along(frame: ViewBuckets, group: TiedSources) -> Json:
    """Each axis' value along the view: for the tooltip, and to keep the range on a switch."""
    axis, times = frame.axis, frame.edges(group)
    others = usable_axes(axis.timeline) | {axis.kind: axis}
    # The energy at every pixel of 64 GPUs would cost more than the chart itself.
    coarse = np.interp(np.linspace(0, len(times) - 1, 65), np.arange(len(times)), times)
    along: Json = {
        kind: packed(other.to_x(coarse if kind == "energy" else times, group))
        for kind, other in others.items()
    }
    return along | {"timeline": packed(times)}
