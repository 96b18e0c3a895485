"""The two plots of many runs: score against energy, and any figure against one setting."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from dash import html

from wattline.analysis.scores.settings import POWER_LIMIT, Value, natural_order
from wattline.analysis.units import J_PER_WH, PAGE_ENERGY_UNIT, PREFIXES
from wattline.components.plot import ALARM, INK, MUTED
from wattline.components.widgets import Node, attrs, hint, select
from wattline.components.workspace.columns import FIGURE_IDS, TableColumns
from wattline.components.workspace.plot_card import (
    Mark,
    legend_key,
    plot_card,
    setting_axis,
    trace,
    wrapped,
)
from wattline.components.workspace.state import GREY, Workspace, group_id
from wattline.reports.sweep import RunGroup, SweepRun, describe_settings, simulated_remark
from wattline.reports.sweep_table import figure_text

DASHES = ("solid", "dash", "dot", "dashdot", "longdash", "longdashdot")
SYMBOLS = ("circle", "square", "diamond", "triangle-up", "triangle-down", "pentagon")
ERROR_BARS = legend_key("Mean ± 1 sd", symbol="cross-thin-open", size=10)
MIN_DOTS = 3  # two runs are better told apart by their figures and curves
LARGEST = 1e300  # an axis around more than this would overflow

Place = tuple[float, float]  # a value and its standard deviation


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

    def __init__(self, workspace: Workspace, columns: TableColumns) -> None:
        self._workspace, self._columns, self._sweep = workspace, columns, workspace.sweep

    def draw(self) -> list[Node]:
        return [card for card in (self._score_against_energy(), self._against_setting()) if card]

    def _axis(self, figure: str) -> FigureAxis:
        title, _, count = self._columns.cells[figure]
        most = max(run.figures[figure] or 0 for run in self._sweep.runs)
        size, name = (1.0, "J") if PAGE_ENERGY_UNIT.get() == "J" else (J_PER_WH, "Wh")
        energies = [(size * factor / count, prefix + name) for factor, prefix in PREFIXES]
        units = {
            "energy_j": [unit for unit in reversed(energies) if unit[0] >= size],
            "unit_energy_j": energies[::-1],
            "duration_s": [(1.0, "s"), (60.0, "min"), (3600.0, "h")],
        }.get(figure)
        if not units:
            guessed = figure == "best" and any(run.split_guessed for run in self._sweep.runs)
            return FigureAxis(figure, title + " (split guessed)" * guessed, 1.0)
        size, name = max((unit for unit in units if most >= 3 * unit[0]), default=units[0])
        return FigureAxis(figure, f"{title} ({name})", size)

    def _score_against_energy(self) -> Node:
        x, y, sweep = self._axis("energy_j"), self._axis("best"), self._sweep
        if sum(bool(x.place(it.alone) and y.place(it.alone)) for it in sweep.runs) < MIN_DOTS:
            return None
        workspace, front = self._workspace, sweep.best_tradeoffs

        def marks(groups: Sequence[RunGroup]) -> list[Mark]:
            return [self._mark(it, x.place(it), y.place(it), ("best", "energy_j")) for it in groups]

        behind = [
            run.alone for group in sweep.groups if len(group.runs) > 1 for run in group.counted
        ]
        left_out, why = self._left_out()
        placed = [g for g in sweep.groups if g.counted and x.place(g) and y.place(g)]
        colored = [group for group in workspace.color_numbers if group in placed]
        grey = [group for group in placed if group not in workspace.color_numbers]
        crosses = [
            it._replace(color=ALARM) for it in marks([it.alone for it in left_out]) if it.text
        ]
        traces = [
            trace(marks(front), "solid"),
            trace(marks(behind), size=6, opacity=0.55),
            trace(crosses, symbol="x-thin-open", size=7),
            trace(marks(grey), size=8),
            trace(marks(colored[::-1]), size=11),
            *(legend_key(workspace.short(g.label), workspace.color(g), size=10) for g in colored),
        ]
        traces += [legend_key(f"{len(grey):,} others", GREY, size=10)] * bool(grey)
        traces += [legend_key(why, ALARM, symbol="x-thin-open", size=7)] * bool(crosses)
        traces += [legend_key("Best trade-offs", MUTED, "solid")] * (len(front) > 1)
        traces += [ERROR_BARS] * sweep.grouped
        heading = [html.H2("Score against energy"), hint("Click a dot to open its run.")]
        return plot_card("score-energy", heading, traces, (self._x_title(x.title), y.title), {})

    def _x_title(self, title: str) -> str:
        return " · ".join(filter(None, [title[:50], simulated_remark(self._sweep)]))

    def _left_out(self) -> tuple[list[SweepRun], str]:
        """Returns the runs to draw though they count in no mean, and their name in the legend."""
        left_out = [run for run in self._workspace.readable if run.left_out]
        if len(self._sweep.ranked) <= 1:
            return left_out, "Left out"
        # A run that crashed early would squeeze the others into a corner.
        return [run for run in left_out if run.state == "running"], "Still running, not final"

    def _mark(
        self, group: RunGroup, x: Place | None, y: Place | None, figures: Sequence[str]
    ) -> Mark:
        if x is None or y is None:
            return Mark()
        workspace, cells, first = self._workspace, self._columns.cells, group.runs[0]
        owner, lone = workspace.group_of[first], len(group.runs) == 1
        text = [workspace.short(group.label)] + [f"Mean of {len(group.counted)}"] * (not lone)
        text += [f"{cells[it].title}: {figure_text(group, it, cells[it])}" for it in figures]
        target = workspace.run_url(first.id) if lone else f"#{group_id(owner)}"
        tooltip = "<br>".join(map(wrapped, text))
        return Mark(x[0], y[0], x[1], y[1], workspace.color(owner), tooltip, target)

    def _against_setting(self) -> Node:
        sweep, query = self._sweep, self._workspace.query
        keys = [key for key in self._columns.setting_keys if key in set(sweep.differing)]
        figures = {name: figure for name, figure in FIGURE_IDS.items() if figure in sweep.known}
        if not (keys and figures) or sum(not run.left_out for run in sweep.runs) < MIN_DOTS:
            return None
        usual_key = POWER_LIMIT if POWER_LIMIT in keys else keys[0]
        key = query.text("setting") if query.text("setting") in keys else usual_key
        about_speed = (key == POWER_LIMIT or "batch" in key) and "energy" in figures
        usual_figure = "energy" if about_speed else next(iter(figures))
        name = query.text("figure") if query.text("figure") in figures else usual_figure
        y = self._axis(figures[name])
        runs = [run for run in sweep.runs if key in run.settings and not run.left_out]
        x_axis, places = setting_axis({run.settings[key] for run in runs})

        def marks(groups: Sequence[RunGroup]) -> list[Mark]:
            return [
                self._mark(it, (places[it.runs[0].settings[key]], 0), y.place(it), [y.figure])
                for it in groups
            ]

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
        titles = {name: self._columns.titles[name] for name in figures}
        heading = [
            select("figure", titles, name, **attrs(aria_label="Figure to plot")),
            html.H2("against"),
            select("setting", {k: k for k in keys[:200]}, key, **attrs(aria_label="Setting")),
        ]
        return plot_card("figure-setting", heading, traces, (self._x_title(key), y.title), x_axis)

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
