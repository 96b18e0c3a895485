"""The two plots of many runs: score against energy, and any figure against one setting."""

import math
import textwrap
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from dash import html

from wattline.analysis.scores.settings import POWER_LIMIT, Value, natural_order, written
from wattline.analysis.units import J_PER_WH, PAGE_ENERGY_UNIT, PREFIXES
from wattline.components.chart.figure import Json, as_text, round_ticks
from wattline.components.chart.palette import ALARM, CARD, INK, MUTED
from wattline.components.plot import plot
from wattline.components.widgets import Node, attrs, button, hint, select
from wattline.components.workspace.state import GREY, Workspace, group_id
from wattline.components.workspace.table import FIGURE_IDS
from wattline.reports.sweep import PARTS, RunGroup, SweepRun, describe_settings

DASHES = ("solid", "dash", "dot", "dashdot", "longdash", "longdashdot")
SYMBOLS = ("circle", "square", "diamond", "triangle-up", "triangle-down", "pentagon")
CROSS: Json = {"symbol": "x-thin-open", "size": 7, "color": ALARM}  # a run that is left out
MIN_DOTS = 3  # two runs are better told apart by their figures and curves
LARGEST = 1e300  # an axis around more than this would overflow
MAX_LABELLED_VALUES = 10  # up to here, each value of a setting has its own label
LABEL_END_CHARS = 9
LINE_CHARS = 34
LOG_TICKS = 4  # as many as fit on a phone
LOG_RATIO = 8  # settings that span this ratio get a logarithmic axis

Place = tuple[float, float]  # a value and its standard deviation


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
    coordinates: Sequence[float] = numbers if numeric else range(len(ordered))
    logarithmic = numeric and numbers[0] > 0 and numbers[-1] >= LOG_RATIO * numbers[0]
    axis: Json = {"type": "log" if logarithmic else "linear"}
    if logarithmic:
        axis |= round_ticks(math.log10(numbers[0]), math.log10(numbers[-1]), LOG_TICKS, log=True)
    if len(ordered) <= MAX_LABELLED_VALUES or not numeric:
        axis["tickvals"] = list(coordinates)
        axis["ticktext"] = [_tick_label(written(value)) for value in ordered]
    return axis, dict(zip(ordered, coordinates, strict=True))


def _titled(text: str) -> Json:
    return {"title": {"text": as_text(text, 80), "font": {"size": 12}, "standoff": 10}}


ERROR_BARS = legend_key("Mean ± 1 sd", symbol="cross-thin-open", size=10)


class FigureAxis(NamedTuple):
    figure: str
    title: str
    unit: float  # how many of the figure's own units make one on the axis

    def place(self, group: RunGroup) -> Place | None:
        """Returns a group's mean and standard deviation, or a lone run's own value."""
        mean, sd, _ = group.shown(self.figure)
        if all(self.figure in run.partial for run in group.runs):
            return None  # its share of the training would look like a bargain
        if mean is None or not abs(mean) + (sd or 0) < LARGEST:
            return None
        return mean / self.unit, (sd or 0) / self.unit


class SweepPlots:
    """Draws the cards of the two plots. One is left out if the runs lack its figures."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._sweep = workspace, workspace.sweep
        self._columns = self._sweep.columns()
        self._runs = [run for run in self._sweep.runs if not run.left_out]

    def draw(self) -> Node:
        cards = list(filter(None, [self._score_against_energy(), self._against_setting()]))
        return html.Div(cards, className="plots") if cards else None

    def _axis(self, figure: str) -> FigureAxis:
        title, _, count = self._columns[figure]
        most = max(run.figures[figure] or 0 for run in self._sweep.runs)
        size, name = (1.0, "J") if PAGE_ENERGY_UNIT.get() == "J" else (J_PER_WH, "Wh")
        energies = [(size * factor / count, prefix + name) for factor, prefix in PREFIXES]
        units = {
            **{part: [it for it in reversed(energies) if it[0] >= size] for part in PARTS},
            "unit_energy_j": energies[::-1],
            "duration_s": [(1.0, "s"), (60.0, "min"), (3600.0, "h")],
            "co2_kg": [(0.001, "g"), (1.0, "kg")],
        }.get(figure)
        if not units:
            guessed = figure == "best" and any("split_guessed" in run.marks for run in self._runs)
            return FigureAxis(figure, title + " (split guessed)" * guessed, 1.0)
        size, name = max((unit for unit in units if most >= 3 * unit[0]), default=units[0])
        return FigureAxis(figure, f"{title} ({name})", size)

    def _score_against_energy(self) -> Node:
        x, y, sweep = self._axis("energy_j"), self._axis("best"), self._sweep
        if sum(bool(x.place(it.alone) and y.place(it.alone)) for it in sweep.runs) < MIN_DOTS:
            return None
        workspace, front = self._workspace, sweep.best_tradeoffs

        def marks(groups: Sequence[RunGroup]) -> list[Mark]:
            return [self._mark(it, x.place(it), y.place(it), "best", "energy_j") for it in groups]

        behind = [run.alone for it in sweep.groups if it.runs[1:] for run in it.counted]
        placed = [g for g in sweep.groups if g.counted and x.place(g) and y.place(g)]
        colored = [group for group in workspace.color_numbers if group in placed]
        grey = [group for group in placed if group not in workspace.color_numbers]
        # Beside several groups, a run that crashed early would squeeze them into a corner.
        why = "Still running, not final" if sweep.ranked[1:] else "Left out"
        drawn = (it for it in sweep.read if it.state == "running" or not sweep.ranked[1:])
        crosses = [it for it in marks([run.alone for run in drawn if run.left_out]) if it.text]
        traces = [
            trace(marks(front), "solid"),
            trace(marks(behind), size=6, opacity=0.55),
            trace(crosses, **CROSS),
            trace(marks(grey), size=8),
            trace(marks(colored[::-1]), size=11),
            *(legend_key(workspace.short(g.label), workspace.color(g), size=10) for g in colored),
        ]
        traces += [legend_key(f"{len(grey):,} others", GREY, size=10)] * bool(grey)
        traces += [legend_key(why, **CROSS)] * bool(crosses)
        traces += [legend_key("Best trade-offs", MUTED, "solid")] * (len(front) > 1)
        traces += [ERROR_BARS] * sweep.grouped
        heading = [html.H2("Score against energy"), hint("Click a dot to open its run.")]
        return self._card("score-energy", heading, traces, {"title": x.title}, y.title)

    def _card(self, name: str, heading: Node, traces: list[Json], x: Json, y_title: str) -> Node:
        """Returns a card. `x` is plotly's axis with a plain `title`; `name` is also a picture's."""
        x_title = " · ".join(filter(None, [x["title"][:50], self._sweep.simulated_remark]))
        axes = x | _titled(x_title), _titled(y_title)
        drawn = plot(f"{y_title} against {x_title}", traces, *axes, showlegend=True)
        saving = [
            button(kind.upper(), "quiet", data_command="plot-picture", data_format=kind)
            for kind in ("svg", "png")
        ]
        controls = html.Div(heading, className="heading", **attrs(data_controls=""))
        head = html.Div([controls, html.Div(saving, className="inline")], className="between")
        return html.Div([head, drawn], className="card", id=name, key=name)

    def _mark(self, group: RunGroup, x: Place | None, y: Place | None, *figures: str) -> Mark:
        if x is None or y is None:
            return Mark()
        workspace, cells, first = self._workspace, self._columns, group.runs[0]
        owner, lone = workspace.group_of[first], len(group.runs) == 1
        text = [workspace.short(group.label)] + [f"Mean of {len(group.counted)}"] * (not lone)
        text += [f"{cells[it].title}: {group.text(it, cells[it])}" for it in figures]
        target = workspace.run_url(first.id) if lone else f"#{group_id(owner)}"
        tooltip = "<br>".join(map(wrapped, text))
        return Mark(x[0], y[0], x[1], y[1], workspace.color(owner), tooltip, target)

    def _against_setting(self) -> Node:
        sweep, query = self._sweep, self._workspace.query
        keys = [key for key in self._workspace.setting_keys if key in set(sweep.differing)]
        figures = {name: figure for name, figure in FIGURE_IDS.items() if figure in sweep.known}
        if not (keys and figures) or len(self._runs) < MIN_DOTS:
            return None
        usual_key = POWER_LIMIT if POWER_LIMIT in keys else keys[0]
        key = query.text("setting") if query.text("setting") in keys else usual_key
        about_speed = (key == POWER_LIMIT or "batch" in key) and "energy" in figures
        usual_figure = "energy" if about_speed else next(iter(figures))
        name = query.text("figure") if query.text("figure") in figures else usual_figure
        y = self._axis(figures[name])
        runs = [run for run in self._runs if key in run.settings]
        x_axis, places = setting_axis({run.settings[key] for run in runs})

        def marks(groups: Sequence[RunGroup]) -> list[Mark]:
            x = {it: places[it.runs[0].settings[key]] for it in groups}
            return [self._mark(it, (x[it], 0), y.place(it), y.figure) for it in groups]

        lines = self._lines(key, runs)
        sweep.average([cell for cells in lines.values() for cell in cells])
        size_px, opacity = (6, 0.55) if lines else (9, 1)
        traces = [trace(marks([it.alone for it in runs]), size=size_px, opacity=opacity)]
        for (label, cells), symbol, dash in zip(lines.items(), SYMBOLS, DASHES, strict=False):
            means = marks(cells)
            if any(len({self._workspace.group_of[r] for r in it.runs}) > 1 for it in cells):
                means = [it._replace(color=INK, target=None) for it in means]
            traces.append(trace(means, dash, symbol=symbol, size=11))
            traces.append(legend_key(label, MUTED, dash, symbol=symbol, size=10))
        traces += [ERROR_BARS] * any(len(it.runs) > 1 for cells in lines.values() for it in cells)
        titles = {name: self._columns[figure].title for name, figure in figures.items()}
        heading = [
            select("figure", titles, name, **attrs(aria_label="Figure to plot")),
            html.H2("against"),
            select("setting", {k: k for k in keys[:200]}, key, **attrs(aria_label="Setting")),
        ]
        return self._card("figure-setting", heading, traces, x_axis | {"title": key}, y.title)

    def _lines(self, key: str, runs: Sequence[SweepRun]) -> dict[str, list[RunGroup]]:
        """Returns the lines to draw, by label. Each has a group of runs for each value of `key`.

        Plotting against `lr` in a grid of `lr` and `width` gives a line for each width. With too
        many other settings there is one line of means, and in a random search there is none.
        """
        others = [other for other in self._sweep.keys if other != key]
        choices = {tuple(map(run.settings.get, others)) for run in runs}
        places = {tuple(map(run.settings.get, [*others, key])) for run in runs}
        apart = len(places) > len(choices) and 1 < len(choices) <= len(DASHES)
        lines: dict[str, dict[Value, list[SweepRun]]] = defaultdict(lambda: defaultdict(list))
        for run in sorted(runs, key=lambda run: natural_order(run.settings[key])):
            label = describe_settings(run.settings, others) if apart else "Mean"
            lines[label or "Other runs"][run.settings[key]].append(run)
        if len(choices) > 1 and not apart and len(lines["Mean"]) > len(runs) / 2:
            return {}  # a random search: a line through every run would say nothing
        return {
            label: [
                RunGroup(describe_settings(cell[0].settings, [*others * apart, key]), {}, cell)
                for cell in lines[label].values()
            ]
            for label in sorted(lines, key=natural_order)
        }
