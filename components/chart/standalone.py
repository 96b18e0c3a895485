"""A run's chart for use with no server: in the HTML report, and in a notebook."""

from collections.abc import Sequence

from wattline.analysis.timeline import Timeline
from wattline.components.chart.figure import Json, Screen
from wattline.components.chart.palette import LIGHT
from wattline.components.chart.rows import Sums
from wattline.components.chart.run_figure import run_figure
from wattline.components.chart.view import View
from wattline.store.runs.stored_run import PinnedNote

BUCKETS = 5_000


def standalone_figure(
    timeline: Timeline, notes: Sequence[PinnedNote], view: View, sums: Sums
) -> Json | None:
    """A figure with detail to spare, which plotly itself zooms. None if nothing can be drawn."""
    figure = run_figure(timeline, notes, view, Screen(LIGHT, 1000), sums, BUCKETS)
    if figure is None:
        return None
    x_axis = figure.layout["xaxis"]
    del figure.layout["width"]
    # Joules are only labels on an axis of watt-hours, so that axis keeps its ticks.
    if figure.meta["axis"] != "energy" and x_axis.pop("tickvals", None) is not None:
        del x_axis["ticktext"], x_axis["tickmode"], x_axis["ticklabeloverflow"]
        title = x_axis["title"]["text"].removeprefix("Elapsed time, ")
        x_axis["title"]["text"] = " · ".join(filter(None, ["Elapsed, s", title]))
        figure.layout["margin"]["b"] = 46
    x_axis |= {"showspikes": True, "spikemode": "across", "spikethickness": 1}
    figure.layout |= {"hovermode": "x unified", "hoversubplots": "axis"}
    figure.layout["meta"] = {"seconds": figure.meta["axis"] in ("elapsed", "clock", "sample")}
    return figure.to_json()
