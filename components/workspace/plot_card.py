"""The parts of the workspace's scatter plots: dots, legend keys, a setting's axis and the card."""

import math
import textwrap
from collections.abc import Sequence
from typing import NamedTuple

from dash import html

from wattline.analysis.scores.settings import Value, natural_order, written
from wattline.components.chart.figure import Json, as_text, round_ticks
from wattline.components.plot import CARD, MUTED, plot
from wattline.components.widgets import Node, attrs, button

MAX_LABELLED_VALUES = 10  # up to here, each value of a setting has its own label
LABEL_END_CHARS = 9
LINE_CHARS = 34
LOG_TICKS = 4  # as many as fit on a phone
LOG_RATIO = 8  # settings that span this ratio get a logarithmic axis


class Mark(NamedTuple):
    """One dot of a plot: a run, or a group's mean with its standard deviations."""

    x: float | None = None  # without a place, it is a gap in its line
    y: float | None = None
    x_sd: float | None = None
    y_sd: float | None = None
    color: str = MUTED
    text: str = ""  # its tooltip, in plotly's markup
    target: str | None = None  # what a click opens: a run's address, or # and a group's id


def wrapped(text: str) -> str:
    """Returns a user's text for plotly, in lines that fit a phone's screen."""
    return "<br>".join(map(as_text, textwrap.wrap(text, LINE_CHARS, max_lines=4, placeholder="…")))


def _tick_label(text: str) -> str:
    """Shortens a value in its middle, since names such as llama-2-7b often differ at the end."""
    short = f"{text[:LABEL_END_CHARS]}…{text[-LABEL_END_CHARS:]}"
    return as_text(min(text, short, key=len))


def trace(marks: Sequence[Mark], dash: str = "", **marker: object) -> Json:
    """Returns a trace of dots styled by `marker`, and joined by a line if there is a `dash`."""
    x, y, x_sd, y_sd, colors, texts, targets = list(zip(*marks, strict=True)) or [()] * 7
    bars = {"color": MUTED, "thickness": 1, "width": 0}
    return {
        **{"x": x, "y": y, "hovertext": texts, "customdata": targets},
        "mode": "+".join(["lines"] * bool(dash) + ["markers"] * bool(marker)),
        "line": {"color": MUTED, "width": 1.3, "dash": dash},
        "marker": {"color": colors, "line": {"color": CARD, "width": 1}, "opacity": 1, **marker},
        "error_x": {"array": x_sd, "visible": bool(marker) and any(x_sd), **bars},
        "error_y": {"array": y_sd, "visible": bool(marker) and any(y_sd), **bars},
        "hoverinfo": "text" if marker else "skip",
        "showlegend": False,
    }


def legend_key(label: str, color: str = MUTED, dash: str = "", **marker: object) -> Json:
    """Returns a trace that appears only in the legend."""
    named = {"name": wrapped(label), "showlegend": True}
    return trace([Mark(color=color)], dash, **marker) | named


def setting_axis(values: set[Value]) -> tuple[Json, dict[Value, float]]:
    """Returns plotly's axis for a setting's values, and each value's coordinate on it."""
    ordered = sorted(values, key=natural_order)
    numbers = [value for value in ordered if not isinstance(value, str)]
    numeric = bool(numbers) and len(numbers) == len(ordered)
    places: dict[Value, float] = dict(
        zip(ordered, numbers if numeric else range(len(ordered)), strict=True)
    )
    logarithmic = numeric and numbers[0] > 0 and numbers[-1] >= LOG_RATIO * numbers[0]
    axis: Json = {"type": "log" if logarithmic else "linear"}
    if logarithmic:
        axis |= round_ticks(math.log10(numbers[0]), math.log10(numbers[-1]), LOG_TICKS, log=True)
    if len(ordered) <= MAX_LABELLED_VALUES or not numeric:
        axis["tickvals"] = list(places.values())
        axis["ticktext"] = [_tick_label(written(value)) for value in ordered]
    return axis, places


def plot_card(
    name: str, heading: list[Node], traces: list[Json], titles: tuple[str, str], x_axis: Json
) -> Node:
    """Returns the card. `titles` are those of the x and y axes, and `name` is also a picture's."""
    x_title, y_title = (
        {"text": as_text(it, 80), "font": {"size": 12}, "standoff": 10} for it in titles
    )
    label, x_axis = f"{titles[1]} against {titles[0]}", x_axis | {"title": x_title}
    drawn = plot(label, traces, x_axis, {"title": y_title}, showlegend=True)
    saving = [
        button(kind.upper(), "quiet", data_command="plot-picture", data_format=kind)
        for kind in ("svg", "png")
    ]
    head = [
        html.Div(heading, className="heading", **attrs(data_controls="")),
        html.Div(saving, className="inline"),
    ]
    return html.Div(
        [html.Div(head, className="between"), drawn], className="card", id=name, key=name
    )
