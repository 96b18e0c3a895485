"""A small plotly plot that follows the page's theme. assets/plot.js draws it."""

from wattline.components.chart.figure import FONT, Json
from wattline.components.chart.palette import CARD, GRID, INK, MUTED
from wattline.components.widgets import Node, script_component

AXIS = {
    "gridcolor": GRID,
    "zeroline": False,
    "fixedrange": True,
    "automargin": True,
    "ticklabeloverflow": "allow",  # the margins grow to hold a label, rather than hide it
    "exponentformat": "e",
    "minexponent": 6,
    "separatethousands": True,
}
LAYOUT = {
    "legend": {"orientation": "h", "yref": "container", "y": 0, "yanchor": "bottom"}
    | {"x": 0.5, "xanchor": "center", "itemclick": False, "itemdoubleclick": False},
    "hoverlabel": {"bgcolor": CARD, "bordercolor": MUTED, "font": {"color": INK}},
    "margin": {"l": 10, "r": 10, "t": 6, "b": 30},
    "font": {"family": FONT, "size": 12, "color": MUTED},
    "paper_bgcolor": CARD,
    "plot_bgcolor": CARD,
}


def plot(label: str, traces: list[Json], x_axis: Json, y_axis: Json, **layout: object) -> Node:
    """Returns a plot of plotly's traces, which a screen reader announces as `label`.

    A point's `customdata` is what a click on it opens: an address, or # and a group's id.
    """
    layout = {**LAYOUT, "xaxis": AXIS | x_axis, "yaxis": AXIS | y_axis, **layout}
    return script_component("Plot", figure={"data": traces, "layout": layout}, label=label)
