"""What assets/scatter.js needs to draw a plot, and the card around it.

Colours are given as CSS `light-dark()` pairs, so one plot serves both themes.
"""

from collections.abc import Sequence
from typing import Literal, NotRequired, TypedDict

from dash import html

from wattline.components.chart.figure import FONT
from wattline.components.chart.palette import DARK, LIGHT
from wattline.components.widgets import Node, ScriptComponent, attrs, button
from wattline.components.workspace.plot_axes import PlotAxis

COLORS = {
    name: f"light-dark({getattr(LIGHT, name)}, {getattr(DARK, name)})"
    for name in ("ink", "muted", "card", "alarm")
}
DASHES = ("none", "8 6", "2 3", "8 3 2 3", "15 6", "15 4 2 4")  # as SVG's stroke-dasharray
SYMBOLS = ("circle", "square", "diamond", "triangle-up", "triangle-down", "pentagon")


class Mark(TypedDict):
    x: float
    y: float
    sd: NotRequired[dict[Literal["x", "y"], float]]
    color: str
    text: list[str]  # the lines of its tooltip
    target: str | None  # a run's address, or # and a group's id


class Style(TypedDict):
    symbol: NotRequired[str]
    size_px: NotRequired[float]
    opacity: NotRequired[float]
    dash: NotRequired[str]  # of the line that joins the marks, if one does


class Layer(Style):
    marks: Sequence[Mark | None]  # one that lacks a figure leaves a gap in the line


class LegendKey(Style):
    label: str
    color: str


def reach(layers: Sequence[Layer], axis: Literal["x", "y"]) -> list[float]:
    """Returns how far the marks and their error bars go along an axis."""
    marks = [mark for layer in layers for mark in layer["marks"] if mark]
    ends = [it[axis] + side * it["sd"][axis] for it in marks if "sd" in it for side in (-1, 1)]
    return [mark[axis] for mark in marks] + ends


def plot_card(
    name: str,
    heading: list[Node],
    layers: list[Layer],
    keys: list[LegendKey],
    axes: tuple[PlotAxis, PlotAxis],
    remark: str,
) -> Node:
    x, y = axes
    x = x | {"title": " · ".join(filter(None, [x["title"], remark]))}
    plot = {"x": x, "y": y, "layers": layers, "keys": keys, "colors": COLORS, "font": FONT}
    saving = [
        button(kind.upper(), "quiet", data_command="plot-picture", data_format=kind)
        for kind in ("svg", "png")
    ]
    head = [
        html.Div(heading, className="heading", **attrs(data_controls="")),
        html.Div(saving, className="inline"),
    ]
    parts = [html.Div(head, className="between"), ScriptComponent("Plot", plot)]
    return html.Div(parts, className="card", id=name, key=name)
