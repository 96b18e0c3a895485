"""The card around a plot: its axes, its legend and its buttons.

Colours are given as CSS `light-dark()` pairs, which assets/workspace.js resolves.
"""

from typing import NamedTuple

from dash import html

from wattline.analysis.settings import Value, natural_order, written
from wattline.components.chart.figure import FONT, Json, as_text
from wattline.components.chart.palette import DARK, LIGHT
from wattline.components.widgets import Node, ScriptComponent, attrs, button

INK, MUTED, GRID, CARD, ALARM = (
    f"light-dark({getattr(LIGHT, name)}, {getattr(DARK, name)})"
    for name in ("ink", "muted", "grid", "card", "alarm")
)
LINE_STYLES = ("solid", "dash", "dot", "dashdot", "longdash", "longdashdot")
SYMBOLS = ("circle", "square", "diamond", "triangle-up", "triangle-down", "pentagon")
GLYPHS = dict(zip(SYMBOLS, "●■◆▲▼⬟", strict=True)) | {"x": "×", "cross": "+"}
MAX_TICKS = 10
LOG_RATIO = 8  # settings that span this ratio get a logarithmic axis


class LegendKey(NamedTuple):
    label: str
    color: str
    symbol: str | None = "circle"
    line_style: str | None = None

    def node(self) -> Node:
        glyph = GLYPHS[self.symbol] if self.symbol else "―"
        return html.Span([html.Span(f"{glyph} ", style={"color": self.color}), self.label[:60]])

    def trace(self) -> Json:
        """Returns a trace with no points, for the legend of a picture."""
        mode = "+".join(["lines"] * bool(self.line_style) + ["markers"] * bool(self.symbol))
        return {"x": [None], "y": [None], "name": as_text(self.label), "mode": mode} | {
            "marker": {"color": self.color, "symbol": self.symbol, "size": 9},
            "line": {"color": self.color, "dash": self.line_style, "width": 1.3},
        }


def plot_card(
    name: str,
    heading: list[Node],
    traces: list[Json],
    keys: list[LegendKey],
    x_axis: Json,
    y_title: str,
    remark: str,
) -> Node:
    x_title = " · ".join(filter(None, [as_text(x_axis["title"]), remark]))
    style = {"gridcolor": GRID, "zeroline": False, "fixedrange": True}
    style |= {"exponentformat": "SI", "minexponent": 5, "ticklabelstandoff": 4}
    layout = {
        "margin": {"l": 66, "r": 14, "t": 8, "b": 46},
        "font": {"family": FONT, "size": 12, "color": MUTED},
        "paper_bgcolor": CARD,
        "plot_bgcolor": CARD,
        "xaxis": style | x_axis | {"title": _title(x_title)},
        "yaxis": style | {"title": _title(as_text(y_title))},
        "showlegend": False,  # plotly would draw the plot again to make room for it
        "hovermode": "closest",
        "hoverlabel": {"bgcolor": CARD, "bordercolor": MUTED, "align": "left"}
        | {"font": {"color": INK, "family": FONT, "size": 12}},
        "dragmode": False,
    }
    saving = [
        button(kind.upper(), "quiet", data_command="plot-picture", data_format=kind)
        for kind in ("svg", "png")
    ]
    head = [
        html.Div(heading, className="heading", **attrs(data_controls="")),
        html.Div(saving, className="inline"),
    ]
    figure = {"data": traces, "layout": layout, "keys": [key.trace() for key in keys]}
    legend = html.Div([key.node() for key in keys], className="legend keys")
    parts = [html.Div(head, className="between"), ScriptComponent("Plot", figure), legend]
    return html.Div(parts, className="card", id=name, key=name)


def _title(text: str) -> Json:
    return {"text": text, "font": {"size": 12}, "standoff": 8}


def setting_axis(key: str, values: set[Value]) -> tuple[Json, dict[Value, float]]:
    """Returns the axis for a setting, and where each of its values lies on it."""
    ordered = sorted(values, key=natural_order)
    numbers = [value for value in ordered if not isinstance(value, str)]
    axis: Json = {"title": key}
    places: dict[Value, float] = {value: number for number, value in enumerate(ordered)}
    if numeric := bool(numbers) and len(numbers) == len(ordered):
        places = {value: value for value in numbers}
        if numbers[0] > 0 and numbers[-1] >= LOG_RATIO * numbers[0]:
            axis |= {"type": "log", "minorloglabels": "complete"}
    if len(ordered) <= MAX_TICKS or not numeric:
        axis["tickvals"] = [places[value] for value in ordered]
        axis["ticktext"] = [as_text(written(value), 18) for value in ordered]
        axis["automargin"] = not numeric
    return axis, places
