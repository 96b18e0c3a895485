"""Stacks rows on one x axis, as a plotly figure.

The figure is built from plain dictionaries, because plotly's own classes take longer to
validate a figure than the browser takes to draw it.
`layout.meta` tells assets/chart.js what it needs to zoom and to read values off.
"""

import base64
import re
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from html import escape
from typing import Any

import numpy as np

from wattline.analysis.units import format_value
from wattline.columns.arrays import Floats
from wattline.components.chart.buckets import LinePoints, ViewBuckets
from wattline.components.chart.palette import ALARM, CARD, GRID, INK, MUTED
from wattline.components.chart.rows import HeatMap, Line, Row

Json = dict[str, Any]
Key = tuple[str, str, bool]  # of a legend: its label, its colour, and whether it is dotted

FONT = "Inter, system-ui, -apple-system, 'Segoe UI', Roboto, sans-serif"
LEFT_PX, RIGHT_PX, HEADER_PX, AXIS_PX = 50, 24, 28, 46
ROWS_PX = 450  # the height that up to four rows share
CHAR_PX, LINE_PX = 6.8, 16
Y_TICK_PX = 24
MAX_KEY_CHARS = 32
BAND_OPACITY = 0.16
VIRIDIS = "#440154", "#21918c", "#fde725"  # a heat map's low, middle and high
MARKED_POINTS_PX = 6  # points at least this far apart are marked
NOT_IN_SVG = re.compile(r"[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]")


@dataclass(frozen=True)
class Screen:
    width_px: int
    y_titles: bool = False  # a row's title stands along its y axis, as in a paper, and not above it

    @property
    def plot_px(self) -> int:
        return self.width_px - LEFT_PX - RIGHT_PX

    @property
    def bucket_count(self) -> int:
        """An even number of buckets, each about two pixels wide."""
        return self.plot_px // 4 * 2


def packed(values: np.typing.NDArray[Any]) -> Json:
    """An array in plotly's base64 form."""
    return {"dtype": "f8", "bdata": base64.b64encode(values.astype("<f8").tobytes()).decode()}


def as_text(text: str, max_chars: int = 60) -> str:
    """Shorten and escape a user's text, so that plotly reads no tags, templates or TeX in it."""
    text = text if len(text) <= max_chars else text[: max(max_chars - 1, 1)] + "…"
    text = NOT_IN_SVG.sub("\N{REPLACEMENT CHARACTER}", text)
    return escape(text, quote=False).replace("%{", "%&#123;").replace("$", "&#36;")


def box(left: float, right: float, bottom: float, top: float) -> str:
    """Returns a rectangle for `Figure.add_path`."""
    return f"M{left:.13g},{bottom:.4f}H{right:.13g}V{top:.4f}H{left:.13g}Z"


def key_trace(label: str, color: str, symbol: str) -> Json:
    """Returns a trace with no points, which only shows in the legend of a saved picture."""
    marker = {"color": color, "symbol": symbol, "size": 10}
    return {"x": [None], "y": [None], "name": as_text(label), "mode": "markers", "marker": marker}


class Figure:
    """A plotly figure that stacks `rows` over the x range of `buckets`.

    shading.py and overlays.py then add paths, `annotations` and `meta`. `to_json` gives the result.
    """

    def __init__(
        self, rows: Sequence[Row], buckets: ViewBuckets, screen: Screen, x_title: str
    ) -> None:
        start, end, self.log = buckets.start, buckets.end, buckets.axis.log
        self.rows, self.start, self.end, self.screen = rows, start, end, screen
        heights = _heights(rows)
        legends = [self._legend(row) for row in rows]
        self.headers_px = [HEADER_PX + LINE_PX * (len(lines) - 1) for lines in legends]
        self.inner_px = max(sum(heights) + sum(self.headers_px), 1)
        self.data: list[Json] = []
        self.shapes: list[Json] = []
        self._paths: dict[str, Json] = {}
        self.annotations: list[Json] = []
        self.domains: list[tuple[float, float]] = []
        self.meta: Json = {"range": [start, end], "margins": [LEFT_PX, RIGHT_PX, AXIS_PX]}
        self.meta |= {"rows": [], "axis": buckets.axis.kind, "log": self.log}
        self.layout: Json = {
            "width": screen.width_px,
            "height": max(self.inner_px + AXIS_PX, 120),
            "margin": {"l": LEFT_PX, "r": RIGHT_PX, "t": 0, "b": AXIS_PX, "autoexpand": False},
            "font": {"family": FONT, "size": 12, "color": MUTED},
            "paper_bgcolor": CARD,
            "plot_bgcolor": "rgba(0,0,0,0)",
            "showlegend": False,
            "shapes": self.shapes,
            "annotations": self.annotations,
            "meta": self.meta,
            "xaxis": {
                "type": "log" if self.log else "linear",
                "range": self.warped(np.array([start, end])).tolist(),
                "anchor": "free",
                "position": 0,
                "showgrid": False,
                "zeroline": False,
                "ticks": "outside",
                "tickcolor": MUTED,
                "ticklen": 4,
                "tickangle": 0,
                "title": {"text": x_title, "font": {"size": 12}},
            },
        }
        top_px = 0
        for number, row in enumerate(rows):
            top_px += self.headers_px[number]
            remark = self._add_row(row, str(number + 1) if number else "", top_px, heights[number])
            self._add_header(row, remark, legends[number], self.domains[number][1])
            top_px += heights[number]

    def warped(self, x: Any) -> Any:
        """Returns x, a number or an array, as plotly takes a range or an annotation's place."""
        return np.log10(np.maximum(x, 1e-300)) if self.log else x

    def px(self, x: Any) -> Any:
        """Returns how far x, a number or an array, lies from the plot's left edge."""
        first, last = self.layout["xaxis"]["range"]
        return (self.warped(x) - first) * (self.screen.plot_px / (last - first))

    def x_at(self, px: Any) -> Any:
        first, last = self.layout["xaxis"]["range"]
        warped = first + px * ((last - first) / self.screen.plot_px)
        return 10**warped if self.log else warped

    def add_to_x_title(self, remark: str) -> None:
        title = self.layout["xaxis"]["title"]
        title["text"] = " · ".join(filter(None, [title["text"], remark]))

    def add_path(self, name: str, path: str, **style: object) -> None:
        """Adds an SVG path, whose x is the axis' and whose y runs from 0 to 1 over all the rows.

        Paths of one name become one shape, since a shape for each takes the browser seconds.
        """
        if not path:
            return
        if name not in self._paths:
            shape = {"type": "path", "path": "", "yref": "paper", "fillrule": "nonzero"}
            self._paths[name] = shape | {"line": {"width": 0}} | style
            self.shapes.append(self._paths[name])
        self._paths[name]["path"] += path

    def to_json(self) -> Json:
        return {"data": self.data, "layout": self.layout}

    def _add_row(self, row: Row, suffix: str, top_px: int, height_px: int) -> str:
        """Adds a row's axis and traces, and returns the remark for its header."""
        domain = max(1 - (top_px + height_px) / self.inner_px, 0), 1 - top_px / self.inner_px
        self.domains.append(domain)
        y_axis: Json = {
            "domain": domain,
            "anchor": "x",
            "fixedrange": True,
            "gridcolor": GRID,
            "zeroline": False,
            "ticklabelstandoff": 4,
            "ticklabeloverflow": "allow",  # so that plotly need not measure each label
            "exponentformat": "SI",
        }
        meta: Json = {"title": row.title, "unit": row.unit, "top": top_px, "height": height_px}
        remark = row.remark
        if row.heat:
            y_axis |= self._add_heat(row.heat, f"y{suffix}", meta)
            remark = f"{len(row.heat.labels)} GPUs; the highest reading in each cell"
        else:
            scale = _y_scale(row, self.start, self.end)
            low, high = scale["range"]
            y_axis |= scale | round_ticks(low, high, height_px / Y_TICK_PX, scale["type"] == "log")
            self.data += [_band(*b, it.color, f"y{suffix}") for it in row.lines for b in it.bands]
            crowd_first = sorted(row.lines, key=lambda line: not line.parts)
            meta["lines"] = [self._add_line(line, f"y{suffix}", scale) for line in crowd_first]
            meta["scale"] = scale
            if row.log_y and scale["type"] != "log":
                remark = remark or "linear, as values reach zero or less"
            if row.lines and not scale.get("showticklabels", True):
                remark = remark or "no points in view"
            if not row.lines:
                self.data.append({"type": "scatter", "x": [], "y": [], "yaxis": f"y{suffix}"})
        if self.screen.y_titles:
            y_axis |= {"title": _y_title(row, height_px), "automargin": True}
            y_axis |= {"showline": True, "linecolor": MUTED}
        self.layout[f"yaxis{suffix}"] = y_axis
        self.meta["rows"].append(meta)
        return remark

    def _add_line(self, line: Line, y_axis: str, scale: Json) -> Json:
        points = line.points
        if line.raw:
            raw = self._trace(line.raw, y_axis, {"color": line.color, "width": 1})
            self.data.append(raw | {"opacity": 0.3, "name": f"{as_text(line.label)}, raw"})
        style = {"color": line.color, "width": 1.7 if len(points.steps) else 1.3}
        trace = self._trace(points, y_axis, style | {"dash": "dot" if line.dotted else "solid"})
        spacing_px = MARKED_POINTS_PX if line.sparse else 3 * MARKED_POINTS_PX
        marked = self._spacing_px(points) > spacing_px * (1 if line.sd is None else 4)
        if marked:
            marker = {"size": 5 if line.sparse else 3.5}
            trace |= {"mode": "lines+markers", "marker": marker, "cliponaxis": False}
        if line.parts:  # a crowd stays in the background
            trace |= {"opacity": 0.45, "line": style | {"width": 1}}
        self.data.append(trace | {"name": as_text(line.label)})
        meta = {"label": line.label, "color": line.color, "trace": len(self.data) - 1}
        meta |= {"smoothed": bool(line.raw), "missing": points.missing_x.tolist()}
        if line.sd is not None:
            meta["sd"] = packed(line.sd)
        if line.parts:
            meta["parts"] = line.parts
        if len((line.raw or points).steps):
            meta["stepName"] = (line.raw or points).step_name
        if not marked and len(isolated := points.isolated):
            dot = {"color": line.color, "size": 4}
            self._add_marks(points.x[isolated], points.y[isolated], y_axis, dot)
        if len(missing_x := points.missing_x):
            low, high = scale["range"]
            y = np.full(len(missing_x), low + 0.94 * (high - low))
            stroke = {"color": ALARM, "width": 1.5}
            cross = {"symbol": "x-thin", "size": 6, "line": stroke}
            self._add_marks(missing_x, 10**y if scale["type"] == "log" else y, y_axis, cross)
        return meta

    def _spacing_px(self, points: LinePoints) -> float:
        """How far apart a line's points are, on average."""
        x = np.clip(points.x[np.isfinite(points.x)], self.start, self.end)
        return float(np.ptp(self.px(x)) / (len(x) - 1)) if len(x) > 2 else np.inf

    def _trace(self, points: LinePoints, y_axis: str, line: Json) -> Json:
        data = {"x": packed(points.x), "y": packed(points.y)}
        if len(points.steps):
            data["customdata"] = packed(points.steps)
        if points.passes:
            data["meta"] = {"passes": points.passes, "moments": packed(points.moments)}
        return {"type": "scatter", "mode": "lines", "yaxis": y_axis, "line": line, **data}

    def _add_marks(self, x: Floats, y: Floats, y_axis: str, marker: Json) -> None:
        trace = self._trace(LinePoints(x, y), y_axis, {})
        self.data.append(trace | {"mode": "markers", "marker": marker, "hoverinfo": "skip"})

    def _add_heat(self, heat: HeatMap, y_axis: str, meta: Json) -> Json:
        count, cells = heat.values.shape
        z = packed(heat.values) | {"shape": f"{count},{cells}"}
        self.data.append(
            {"type": "heatmap", "x": packed(heat.edges), "z": z, "yaxis": y_axis}
            | {"colorscale": "Viridis", "showscale": False}
        )
        meta["heat"] = {"labels": heat.labels, "trace": len(self.data) - 1}
        return {
            "range": [count - 0.5, -0.5],
            "showgrid": False,
            "tickvals": list(heat.ticks),
            "ticktext": [as_text(name) for name in heat.ticks.values()],
            "tickfont": {"size": 10},
        }

    def _legend(self, row: Row) -> list[list[Key]]:
        """Breaks a row's legend into lines. The first, beside the title, has all keys or none."""
        keys = [(line.label, line.color, line.dotted) for line in row.lines]
        if any(len(line.points.missing_x) for line in row.lines):
            keys.append(("NaN", ALARM, False))
        keys = _heat_legend(row.heat, row.unit) if row.heat else keys * row.has_legend
        room = int(self.screen.plot_px / CHAR_PX)
        beside = room - len(row.title + row.unit + row.remark) - 6
        if _chars(keys) <= max(beside, 0):
            return [keys]
        lines: list[list[Key]] = [[], []]
        for key in keys:
            if lines[-1] and _chars([*lines[-1], key]) > room:
                lines.append([])
            lines[-1].append(key)
        return lines

    def _add_header(self, row: Row, remark: str, legend: list[list[Key]], y: float) -> None:
        room = int(self.screen.plot_px / CHAR_PX) - _chars(legend[0]) - len(row.unit) - 4
        title = as_text(row.title, max(room - min(len(remark), room // 2), 12))
        text = f'<b><span style="color:{INK}">{title}</span></b>  {row.unit}'
        text = "" if self.screen.y_titles else text
        if remark:
            text += f"  <i>{as_text(remark, max(room - len(row.title), 8))}</i>"
        beside, *below = ("   ".join(map(_key_text, keys)) for keys in legend)
        place = {"xref": "paper", "yref": "paper", "y": y, "yanchor": "bottom", "showarrow": False}
        text = "<br>".join([text or " ", *below])
        self.annotations.append(place | {"x": 0, "xanchor": "left", "align": "left", "text": text})
        if beside:
            self.annotations.append(place | {"x": 1, "xanchor": "right", "text": beside})


def _y_title(row: Row, height_px: int) -> Json:
    text = f"{row.title} ({row.unit})" if row.unit else row.title
    width = int((height_px + HEADER_PX) / CHAR_PX)
    lines = textwrap.wrap(text, width, max_lines=3, placeholder="…")
    return {"text": "<br>".join(map(as_text, lines)), "font": {"size": 12}}


def _band(lower: LinePoints, upper: LinePoints, color: str, y_axis: str) -> Json:
    """Returns a trace that fills the area between two edges."""
    # Each unbroken stretch is a polygon: out along the lower edge, and back along the upper.
    x, y = [np.empty(0)], [np.empty(0)]
    for known in np.ma.clump_unmasked(np.ma.masked_invalid(lower.y)):  # type: ignore[no-untyped-call]
        x += [lower.x[known], upper.x[known][::-1], np.array([np.nan])]
        y += [lower.y[known], upper.y[known][::-1], np.array([np.nan])]
    outline = {"x": packed(np.concatenate(x)), "y": packed(np.concatenate(y)), "yaxis": y_axis}
    fill = {"fill": "toself", "fillcolor": color, "opacity": BAND_OPACITY}
    return {"type": "scatter", "mode": "none", "hoverinfo": "skip", **outline, **fill}


def _chars(keys: list[Key]) -> int:
    return sum(min(len(label), MAX_KEY_CHARS) + 4 for label, _, _ in keys)


def _key_text(key: Key) -> str:
    label, color, dotted = key
    mark = "×" if label == "NaN" else "┅" if dotted else "●"
    return f'<span style="color:{color}">{mark}</span> {as_text(label, MAX_KEY_CHARS)}'


def _heat_legend(heat: HeatMap, unit: str) -> list[Key]:
    values = heat.values[np.isfinite(heat.values)]
    if not len(values):
        return []
    stops = zip(np.linspace(values.min(), values.max(), 3), VIRIDIS, strict=True)
    return [(f"{format_value(value)} {unit}", color, False) for value, color in stops]


def _heights(rows: Sequence[Row]) -> list[int]:
    weights = [0.62 if row.compact else 1.0 for row in rows]
    unit_px = min(max(ROWS_PX / (sum(weights) or 1), 105), 300)
    return [
        min(max(3 * len(row.heat.labels), 110), 256) if row.heat else round(unit_px * weight)
        for row, weight in zip(rows, weights, strict=True)
    ]


def _y_scale(row: Row, start: float, end: float) -> Json:
    """The y axis that fits the values in view, so that zooming rescales every row."""
    drawn = [it for line in row.lines for it in (line.points, line.raw, *sum(line.bands, ())) if it]
    values = np.concatenate([[], *(points.values_within(start, end) for points in drawn)])
    if not len(values):
        return {"type": "linear", "range": [0, 1], "showticklabels": False, "showgrid": False}
    log_y = row.log_y and values.min() > 0
    low, high = float(values.min()), float(values.max())
    if log_y:
        low, high = float(np.log10(low)), float(np.log10(high))
    room = 0.07 * high - 0.07 * low or abs(high) * 0.05 or 1.0
    scale: Json = {"type": "log" if log_y else "linear", "range": [low - room, high + room]}
    # An SI prefix on a small number reads as a unit.
    return scale | ({"exponentformat": "e"} if np.abs(values).max() < 1e3 else {})


def round_ticks(low: float, high: float, most: float, log: bool) -> Json:
    """Returns a tick spacing that gives at least two labels, and room for about `most` of them.

    Plotly's own may give one label, and on a logarithmic axis prints 7, 8 and 9 over each other.
    With `log`, `low` and `high` are powers of ten.
    """
    if not 1e-300 < high - low < np.inf:
        return {}
    least = (high - low) / most
    if log and high - low > np.log10(5):  # then it holds two of 1, 2 and 5
        return {"dtick": "D2" if least < 0.4 else int(np.ceil(least)), "minorloglabels": "complete"}
    if log:  # labels are closest at the high end
        low, high, least = 10**low, 10**high, 10**high * np.log(10) * least
    steps = 10.0 ** np.floor(np.log10(least)) * np.array([0.2, 0.5, 1, 2, 5, 10])
    steps = steps[np.floor(high / steps) > np.ceil(low / steps)]
    step = float(min(steps[steps >= least], default=steps.max(initial=least / 10)))
    return {"dtick": f"L{step:.12g}" if log else step}
