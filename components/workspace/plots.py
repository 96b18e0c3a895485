"""The two plots of many runs: score against energy, and any figure against one setting."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from dash import html

from wattline.analysis.settings import POWER_LIMIT, Value, natural_order
from wattline.analysis.units import J_PER_WH, PAGE_ENERGY_UNIT, PREFIXES
from wattline.components.chart.figure import Json, as_text
from wattline.components.widgets import Node, attrs, hint, select
from wattline.components.workspace.columns import FIGURE_IDS, TableColumns
from wattline.components.workspace.plot_card import (
    ALARM,
    CARD,
    INK,
    LINE_STYLES,
    MUTED,
    SYMBOLS,
    LegendKey,
    plot_card,
    setting_axis,
)
from wattline.components.workspace.state import GREY, Workspace, group_id
from wattline.reports.sweep import RunGroup, SweepRun, describe_settings, simulated_remark
from wattline.reports.sweep_table import figure_text, known_figures


class FigureAxis(NamedTuple):
    figure: str
    title: str
    unit: float  # how many of the figure's own units make one on the axis

    def place(self, group: RunGroup) -> tuple[float | None, float]:
        """Returns a group's mean and standard deviation, or a lone run's own value."""
        mean, sd, _ = group.spread(self.figure)
        mean = group.runs[0].figures[self.figure] if len(group.runs) == 1 else mean
        return None if mean is None else mean / self.unit, (sd or 0.0) / self.unit


class SweepPlots:
    def __init__(self, workspace: Workspace, columns: TableColumns) -> None:
        self._workspace, self._columns, self._sweep = workspace, columns, workspace.sweep
        self._simulated = simulated_remark(self._sweep)
        self._known = known_figures(self._sweep)

    def draw(self) -> list[Node]:
        return [card for card in (self._score_against_energy(), self._against_setting()) if card]

    def _axis(self, figure: str) -> FigureAxis:
        title = self._columns.cells[figure].title
        most = max(run.figures[figure] or 0 for run in self._sweep.runs)
        count = self._columns.work_count if figure == "unit_energy_j" else 1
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
        if not {"best", "energy_j"} <= set(self._known):
            return None
        x, y, sweep = self._axis("energy_j"), self._axis("best"), self._sweep
        front = sweep.best_tradeoffs
        line: Json = {"mode": "lines", "line": {"color": MUTED, "width": 1.4}}
        line |= {"x": [x.place(g)[0] for g in front], "y": [y.place(g)[0] for g in front]}
        traces: list[Json] = [line | {"name": "Best trade-offs", "hoverinfo": "skip"}]

        def points(groups: Sequence[RunGroup]) -> Json:
            return self._points(groups, list(map(x.place, groups)), y, ("best", "energy_j"))

        singles = self._single_runs()
        traces += [points(_alone(runs)) | style for runs, style in singles]
        workspace = self._workspace
        placed = [
            g for g in sweep.groups if g.counted and None not in (x.place(g)[0], y.place(g)[0])
        ]
        colored = [group for group in workspace.color_numbers if group in placed]
        grey = [group for group in placed if group not in workspace.color_numbers]
        traces.append(points(grey + colored[::-1]) | {"name": "Means"})
        traces[-1]["marker"] |= {"size": [8] * len(grey) + [11] * len(colored), "opacity": 1}
        keys = [LegendKey(workspace.short(g.label), workspace.color(g)) for g in colored]
        keys += [LegendKey(f"{len(grey):,} others", GREY)] * bool(grey)
        keys += [LegendKey(style["name"], ALARM, "x") for _, style in singles if "name" in style]
        keys += [LegendKey("Best trade-offs", MUTED, None, "solid")] * (len(front) > 1)
        keys += [LegendKey("Mean ± 1 sd", MUTED, "cross")] * sweep.grouped
        about = hint("Click a dot to open its run.")
        heading = [html.H2("Score against energy"), about]
        return plot_card(
            "score-energy", heading, traces, keys, {"title": x.title}, y.title, self._simulated
        )

    def _single_runs(self) -> list[tuple[list[SweepRun], Json]]:
        """Returns the runs behind the means, and those that are left out, each with a style."""
        groups = self._sweep.groups
        behind = [run for group in groups if len(group.runs) > 1 for run in group.counted]
        colors = [self._workspace.color(self._workspace.group_of[run]) for run in behind]
        dots = {"marker": {"size": 6, "color": colors, "opacity": 0.55}}
        crosses: Json = {
            "marker": {"symbol": "x-thin", "size": 7, "line": {"color": ALARM, "width": 1.6}}
        }
        crosses |= {"name": "Failed or unfinished"}
        # A run that crashed early would squeeze the others into a corner.
        left_out = [run for run in self._workspace.readable if run.left_out]
        if len(self._sweep.ranked) > 1:
            left_out = [run for run in left_out if run.state == "running"]
            crosses["name"] = "Still running, not final"
        return [(runs, style) for runs, style in ((behind, dots), (left_out, crosses)) if runs]

    def _points(
        self,
        groups: Sequence[RunGroup],
        xs: Sequence[tuple[Any, float]],
        y: FigureAxis,
        figures: Sequence[str],
    ) -> Json:
        """Returns a trace with a marker for each group. A click opens the group or the run."""
        workspace, columns = self._workspace, self._columns.cells
        ys = list(map(y.place, groups))
        texts = [
            f"<b>{as_text(workspace.short(group.label))}</b>"
            + (f"<br>Mean of {len(group.counted)}" if len(group.runs) > 1 else "")
            + "".join(
                f"<br>{as_text(columns[name].title)}: {figure_text(group, name, columns[name])}"
                for name in figures
            )
            for group in groups
        ]
        owners = [workspace.group_of[group.runs[0]] for group in groups]
        targets = [
            workspace.run_url(group.runs[0].id) if len(group.runs) == 1 else f"#{group_id(owner)}"
            for group, owner in zip(groups, owners, strict=True)
        ]
        colors = list(map(workspace.color, owners))
        bars = {"type": "data", "color": MUTED, "thickness": 1, "width": 0}
        return {
            "mode": "markers",
            "x": [mean for mean, _ in xs],
            "y": [mean for mean, _ in ys],
            "error_x": bars | {"array": [sd for _, sd in xs], "visible": any(sd for _, sd in xs)},
            "error_y": bars | {"array": [sd for _, sd in ys], "visible": any(sd for _, sd in ys)},
            "marker": {"size": 11, "color": colors, "line": {"color": CARD, "width": 1}},
            "hovertext": texts,
            "hoverinfo": "text",
            "customdata": targets,
        }

    def _against_setting(self) -> Node:
        sweep, query = self._sweep, self._workspace.query
        keys = [key for key in self._columns.setting_keys if key in set(sweep.differing)]
        figures = {name: figure for name, figure in FIGURE_IDS.items() if figure in self._known}
        if not (keys and figures):
            return None
        usual_key = POWER_LIMIT if POWER_LIMIT in keys else keys[0]
        key = query.text("setting") if query.text("setting") in keys else usual_key
        about_speed = (key == POWER_LIMIT or "batch" in key) and "energy" in figures
        usual_figure = "energy" if about_speed else next(iter(figures))
        name = query.text("figure") if query.text("figure") in figures else usual_figure
        y = self._axis(figures[name])
        runs = [run for run in sweep.runs if key in run.settings and not run.left_out]
        x_axis, places = setting_axis(key, {run.settings[key] for run in runs})

        def points(groups: Sequence[RunGroup]) -> Json:
            xs = [(places[group.runs[0].settings[key]], 0.0) for group in groups]
            return self._points(groups, xs, y, [y.figure])

        dots = points(_alone(runs))
        traces, legend = [dots], []
        lines = self._lines(key, runs)
        for number, (label, cells) in enumerate(lines.items()):
            trace: Json = points(cells) | {"mode": "lines+markers"}
            trace["line"] = {"color": MUTED, "width": 1.3, "dash": LINE_STYLES[number]}
            trace["marker"]["symbol"] = SYMBOLS[number]
            if any(len({self._workspace.group_of[r] for r in it.runs}) > 1 for it in cells):
                trace["marker"]["color"], trace["customdata"] = INK, None
            traces.append(trace)
            legend.append(LegendKey(label, MUTED, SYMBOLS[number], LINE_STYLES[number]))
        dots["marker"] |= {"size": 6, "opacity": 0.55} if lines else {"size": 9}
        titles = {name: self._columns.titles[name] for name in figures}
        heading = [
            select("figure", titles, name, **attrs(aria_label="Figure to plot")),
            html.H2("against"),
            select("setting", {k: k for k in keys[:200]}, key, **attrs(aria_label="Setting")),
        ]
        return plot_card(
            "figure-setting", heading, traces, legend, x_axis, y.title, self._simulated
        )

    def _lines(self, key: str, runs: Sequence[SweepRun]) -> dict[str, list[RunGroup]]:
        """Returns the means to join: a line for each choice of the other settings, if few."""
        others = [other for other in self._sweep.keys if other != key]
        choices = {tuple(map(run.settings.get, others)) for run in runs}
        in_a_grid = len({(*map(r.settings.get, others), r.settings[key]) for r in runs}) > len(
            choices
        )
        apart = in_a_grid and 1 < len(choices) <= len(LINE_STYLES)
        lines: dict[str, dict[Value, list[SweepRun]]] = {}
        for run in sorted(runs, key=lambda run: natural_order(run.settings[key])):
            label = describe_settings(run.settings, others) if apart else "Mean"
            lines.setdefault(label or "Other runs", {}).setdefault(run.settings[key], []).append(
                run
            )
        if len(choices) > 1 and not apart and len(lines["Mean"]) > len(runs) / 2:
            return {}  # a random search: a line through every run would say nothing
        return {
            label: [
                RunGroup(describe_settings(cell[0].settings, [*others * apart, key]), {}, cell)
                for cell in lines[label].values()
            ]
            for label in sorted(lines, key=natural_order)
        }


def _alone(runs: Sequence[SweepRun]) -> list[RunGroup]:
    return [RunGroup(run.name, run.settings, [run]) for run in runs]
