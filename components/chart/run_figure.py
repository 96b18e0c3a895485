"""The figure for one view of one run: for its page, a picture, an offline report or a notebook.

Away from its page a figure is light, and has the axis titles and the legend that the page draws
around it or does without.
"""

import math
from collections.abc import Sequence

import numpy as np

from wattline.analysis.timeline import TiedSources, Timeline
from wattline.components.chart.axes import usable_axes
from wattline.components.chart.buckets import ViewBuckets
from wattline.components.chart.figure import CHAR_PX, Figure, Json, Screen, as_text, packed
from wattline.components.chart.overlays import add_marks
from wattline.components.chart.palette import in_light
from wattline.components.chart.rows import Row, Sums, build_rows
from wattline.components.chart.shading import add_shading, phase_key
from wattline.components.chart.ticks import axis_title, clock_zero_s, is_dated, x_ticks
from wattline.components.chart.view import View
from wattline.store.runs.stored_run import PinnedNote

STANDALONE_BUCKETS = 5_000
PAPER = Screen(900, y_titles=True)
TIME_TITLES = {"elapsed": "Elapsed time", "clock": "Clock time"}
TIME_UNITS = ("", " (min:s)", " (h:min:s)")  # by the colons in a label
TITLE_PX, LEGEND_ROW_PX, LEGEND_MARK_PX = 30, 20, 45


def base_figure(
    rows: Sequence[Row], buckets: ViewBuckets, screen: Screen, title: str = ""
) -> Figure:
    """With no `title`, the axis has its own. That flags simulated data, so a picture does too."""
    axis = buckets.axis
    figure = Figure(rows, buckets, screen, title or axis_title(axis))
    figure.add_to_x_title("Simulated data" * (axis.timeline.simulated and not title))
    figure.layout["xaxis"] |= x_ticks(axis, buckets.start, buckets.end, screen.plot_px)
    figure.meta |= {"span": axis.extent, "job": axis.span, "stepName": axis.step_name}
    figure.meta["count"] = axis.kind.replace("_", " ") if axis.is_count else None
    return figure


def run_figure(
    timeline: Timeline,
    notes: Sequence[PinnedNote],
    view: View,
    screen: Screen,
    sums: Sums,
    bucket_count: int | None = None,
) -> Figure | None:
    """Draws one view of a run. Returns None if the run has nothing to draw.

    A curve is reduced to about one bucket for every two pixels. A larger `bucket_count` keeps more
    detail, for a figure that will be zoomed without a server.
    """
    if (placed := view.place(timeline)) is None:
        return None
    buckets = ViewBuckets(*placed, screen.bucket_count)
    detailed = ViewBuckets(*placed, bucket_count) if bucket_count else buckets
    rows = build_rows(detailed, view, sums)
    figure = base_figure(rows, buckets, screen)
    add_shading(figure, buckets)
    add_marks(figure, buckets, notes)
    figure.meta["key"] = [entry.trace() for entry in phase_key(timeline)]
    for row, row_meta in zip(rows, figure.meta["rows"], strict=True):
        row_meta["group"] = timeline.groups.index(row.group) if row.group else 0
    shown = {0, *(row_meta["group"] for row_meta in figure.meta["rows"])}
    figure.meta["along"] = {str(it): _axis_values(buckets, timeline.groups[it]) for it in shown}
    figure.meta |= {"clockZero": clock_zero_s(buckets.axis), "dated": is_dated(buckets.axis)}
    figure.meta["estimated"] = [group.estimated_clock for group in timeline.groups]
    return figure


def _axis_values(buckets: ViewBuckets, group: TiedSources) -> Json:
    """Returns the time, step and energy at evenly spaced places across the view.

    The tooltip shows them, and the page uses them to keep its range when the x axis is switched.
    """
    axis, times = buckets.axis, buckets.edges(group)
    others = usable_axes(axis.timeline) | {axis.kind: axis}
    # The tooltip gives no other axis than these, and the energy at every pixel of 64 GPUs would
    # cost more than the chart itself.
    fine = ("elapsed", "sample", "step")
    coarse = np.interp(np.linspace(0, len(times) - 1, 65), np.arange(len(times)), times)
    is_even = axis.is_timeline and not axis.log
    along = {
        kind: other.to_x(times if kind in fine else coarse, group) for kind, other in others.items()
    }
    return {
        kind: packed(values[[0, -1]] if values is times and is_even else values)
        for kind, values in (along | {"timeline": times}).items()
    }


def standalone_figure(
    timeline: Timeline, notes: Sequence[PinnedNote], view: View, sums: Sums
) -> Json | None:
    """Returns a figure for the HTML report or a notebook, which uses plotly's zoom and hover."""
    figure = run_figure(timeline, notes, view, PAPER, sums, STANDALONE_BUCKETS)
    return zoomable(figure) if figure else None


def picture(figure: Figure, name: str = "") -> Json:
    """Returns a figure that was drawn for PAPER, ready to be saved, with `name` as its title."""
    drawn = _standalone(figure, TIME_TITLES.get(figure.meta["axis"], ""))
    layout, x_axis = drawn["layout"], drawn["layout"]["xaxis"]
    unit = TIME_UNITS[max((it.count(":") for it in x_axis.get("ticktext", ())), default=0)]
    x_axis["title"]["text"] = x_axis["title"]["text"].replace("Elapsed time", f"Elapsed time{unit}")
    if name:
        layout["title"] = {"text": f"<b>{as_text(name, 90)}</b>", "font": {"size": 15}}
        layout["title"] |= {"xref": "paper", "x": 0, "y": 1, "yanchor": "top", "pad": {"t": 10}}
        layout["margin"]["t"] = TITLE_PX
        layout["height"] += TITLE_PX
    return drawn


def zoomable(figure: Figure) -> Json:
    """Returns a figure that was drawn for PAPER, with plotly's own zoom and hover."""
    kind = figure.meta["axis"]
    drawn = _standalone(figure, "Elapsed time" * (kind in TIME_TITLES))
    layout, x_axis = drawn["layout"], drawn["layout"]["xaxis"]
    del layout["width"]
    # Fixed labels would not follow a zoom. In a report, offline.js writes them anew.
    for key in ("tickvals", "ticktext", "tickmode", "dtick", "minorloglabels"):
        x_axis.pop(key, None)
    if timed := kind in (*TIME_TITLES, "folded"):
        x_axis |= {"ticksuffix": " s", "hoverformat": ",.3~f"}
    for line in (it for it in drawn["data"] if "name" in it and "yaxis" in it):
        row = layout[line["yaxis"].replace("y", "yaxis")]["title"]["text"].replace("<br>", " ")
        line["hovertemplate"] = f"%{{y:.5~g}}  <i>{row}</i>"
    x_axis |= {"showspikes": True, "spikemode": "across", "spikethickness": 1}
    layout |= {"hovermode": "x unified", "hoversubplots": "axis"}
    layout["meta"] = {"timed": timed, "timeline": kind in (*TIME_TITLES, "sample")}
    return drawn


def _standalone(figure: Figure, time_title: str) -> Json:
    layout, keys = figure.layout, figure.meta["key"]
    if time_title and not (title := layout["xaxis"]["title"]["text"]).startswith("Elapsed"):
        layout["xaxis"]["title"]["text"] = ""
        figure.add_to_x_title(" · ".join(filter(None, [time_title, title])))
    key_px = max((len(key["name"]) for key in keys), default=0) * CHAR_PX + LEGEND_MARK_PX
    layout["height"] += LEGEND_ROW_PX * math.ceil(len(keys) / max(PAPER.plot_px // key_px, 1))
    layout["legend"] = {"orientation": "h", "yref": "container", "y": 0, "yanchor": "bottom"}
    layout["legend"] |= {"x": 0.5, "xanchor": "center", "itemclick": False}
    layout["showlegend"] = layout["xaxis"]["automargin"] = True
    layout["xaxis"]["title"]["standoff"] = 10
    layout["margin"] |= {"l": 64, "b": 56, "autoexpand": True}
    data = [it | {"showlegend": False} for it in figure.data] + keys
    return in_light({"data": data, "layout": layout})
