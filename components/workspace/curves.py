"""The runs' curves on one axis, each counted from its job's start.

Up to ten separate runs are drawn in full, with every spike. Groups and crowds are drawn from means.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property

from wattline.analysis.kinds import prominence
from wattline.analysis.scores import divisors
from wattline.components.chart.axes import Axis, AxisKind
from wattline.components.chart.buckets import LinePoints, ViewBuckets
from wattline.components.chart.figure import CHAR_PX, Figure, Screen, as_text
from wattline.components.chart.rows import (
    GPU_ROWS,
    SUMMABLE,
    Line,
    Row,
    gpu_row,
    metric_line,
    metric_title,
    row_of,
)
from wattline.components.chart.run_figure import base_figure, buckets_for
from wattline.components.chart.view import View
from wattline.components.workspace.bands import crowd_line, group_line, scaled
from wattline.components.workspace.state import GREY, MAX_DRAWN_RUNS, Workspace
from wattline.components.workspace.thinning import ThinRun, ThinView, shown_metric, thin_run
from wattline.reports.compare import MAX_RUNS
from wattline.reports.summary import Summary
from wattline.reports.sweep import SweepRun
from wattline.server.access import open_run
from wattline.server.site import current_site
from wattline.store.sums import summed_curve

AXIS_TITLES = {"elapsed": "Elapsed time", "energy": "GPU energy, Wh"}


class SweepCurves:
    def __init__(self, workspace: Workspace, screen: Screen) -> None:
        self._workspace, self._sweep, self._screen = workspace, workspace.sweep, screen
        self.view = View.parse(workspace.query_text)
        self._summaries: dict[SweepRun, Summary] = {}
        for group in dict.fromkeys([*self._sweep.ranked, *self._sweep.groups]):
            if len(self._summaries) < MAX_DRAWN_RUNS:
                runs = group.runs[:MAX_DRAWN_RUNS]
                self._summaries |= {r: r.summary for r in runs if r.summary and not r.problem}
        self._in_full = len(self._sweep.groups) <= MAX_RUNS and not self._sweep.grouped

    @cached_property
    def axes(self) -> tuple[list[AxisKind], AxisKind | None]:
        """The axes that some run has, and the one to draw: by default, the one that most have."""
        summaries = self._summaries.values()
        counts: dict[AxisKind, float] = {
            "elapsed": sum(each.duration_s is not None for each in summaries),
            "step": sum(bool(each.scores) or "step" in each.unit_energy_j for each in summaries),
            "energy": sum(each.energy_j is not None for each in summaries),
        }
        kinds = [kind for kind, count in counts.items() if count]
        # Steps are the safer choice where a time is only estimated, and seeds line up on them.
        counts["elapsed"] -= sum(each.duration_estimated for each in summaries)
        counts["step"] += 0.5 * self._sweep.grouped
        default = max(kinds, key=counts.__getitem__, default=None)
        return kinds, next((kind for kind in kinds if kind == self.view.axis), default)

    @cached_property
    def rows(self) -> tuple[dict[str, str], list[str]]:
        """The title of every row that some run has, and the rows to draw."""
        summaries, sweep = self._summaries.values(), self._sweep
        held = {quantity for summary in summaries for quantity in summary.quantities}
        titles = {row: title for row, (title, _) in GPU_ROWS.items() if row in held}
        scores = {key[0]: score for summary in summaries for key, score in summary.scores.items()}
        for row in sorted(
            scores, key=lambda r: ((-1, 1, 0).index(scores[r].direction), prominence(r))
        ):
            titles[row_of(row)] = metric_title(scores[row].name)
        losses = [row for row, ranking in sweep.rankings.items() if ranking.direction < 0]
        usual = [
            *sorted(losses, key=prominence)[:1],
            *([sweep.ranking.row] if sweep.ranking else []),
        ]
        default = {"power_w", *map(row_of, usual or list(scores)[:2])}
        wanted = default if self.view.rows is None else self.view.rows
        shown = [row for row in titles if row in wanted]
        return titles, shown if shown or self.view.rows is not None else list(titles)[:1]

    def figure(self) -> Figure | None:
        if (kind := self.axes[1]) is None:
            return None
        drawer = _FullCurves if self._in_full else _ThinCurves
        lines = drawer(self._workspace, self._summaries, self.view, self._screen)
        if not (spans := lines.load(kind, self.rows[1])):
            return None
        span = min(s[0] for s in spans.values()), max(s[1] for s in spans.values())
        start, end = self.view.range or (span[0], span[1] if span[1] > span[0] else span[0] + 1)
        rows = list(self._rows(lines, start, end))
        axis = Axis(open_run(next(iter(spans)).id).timeline, kind, job_only=True)
        buckets = buckets_for(axis, start, end, self._screen)
        figure = base_figure(rows, buckets, self._screen, self._x_title(axis))
        figure.meta |= {"span": span, "job": span, "stepName": axis.step_name}
        # A picture has no tooltip, so it gets the keys that the rows' own legends have no room for.
        keys = {line.label: line.color for row in rows for line in row.lines}
        crowded = (sum(len(label) + 4 for label in keys) + 60) * CHAR_PX > self._screen.plot_px
        if crowded or any(len(label) > 32 for label in keys):
            figure.meta["key"] = [
                {"label": as_text(label), "symbol": "●", "color": c} for label, c in keys.items()
            ]
        return figure

    def _x_title(self, axis: Axis) -> str:
        summaries, total = self._summaries.values(), len(self._workspace.readable)
        step = "Point number" if axis.step_name == "point" else axis.step_name.capitalize()
        parts = [AXIS_TITLES.get(axis.kind, step)]
        if axis.kind == "elapsed" and (estimated := sum(s.duration_estimated for s in summaries)):
            parts[0] += ", estimated" + " for some runs" * (estimated < len(summaries))
        if self._sweep.grouped:
            parts.append("Bands are ± 1 sd")
        if len(summaries) < total:
            parts.append(f"The best {len(summaries):,} of {total:,} runs")
        return " · ".join(parts + ["Simulated data"] * any(each.simulated for each in summaries))

    def _rows(self, lines: "_FullCurves | _ThinCurves", start: float, end: float) -> Iterator[Row]:
        titles, shown = self.rows
        summaries = self._summaries
        for row in shown:
            # Each split has a row, so that a colour always means a run or a group.
            for split in [""] if row in GPU_ROWS else ["train", "eval"]:
                scores = [summary.scores.get((row, split)) for summary in summaries.values()]
                scales = divisors(row, scores, [summary.config for summary in summaries.values()])
                drawn, remarks = lines.row(
                    row, split, dict(zip(summaries, scales, strict=True)), (start, end)
                )
                if any(score and score.split_guessed for score in scores):
                    remarks.append("split guessed")
                if max(scales) > 1:
                    remarks.append("percent as fractions")
                if row in GPU_ROWS and any(each.gpu_count > 1 for each in summaries.values()):
                    remarks.append("GPUs summed" if row in SUMMABLE else "each run's first GPU")
                remark = "; ".join(filter(None, remarks))
                if row in GPU_ROWS:
                    yield replace(gpu_row(row, drawn), remark=remark, compact=True)
                elif drawn:
                    title = f"{titles[row]}, {split}"
                    yield Row(title, "", drawn, remark=remark, log_y=self.view.log_y)


class _Curves:
    def __init__(
        self, workspace: Workspace, runs: Iterable[SweepRun], view: View, screen: Screen
    ) -> None:
        self.workspace, self.runs, self.view, self.screen = workspace, list(runs), view, screen
        self.kind: AxisKind = "elapsed"

    def label(self, run: SweepRun) -> str:
        return self.workspace.short(run.name) + (f" ({run.left_out})" if run.left_out else "")

    def color(self, run: SweepRun) -> str:
        return self.workspace.color(self.workspace.group_of[run], self.screen.palette)

    def remarks(self, drawn: int, step_keys: set[str]) -> list[str]:
        mixed = self.kind == "step" and len(step_keys) > 1
        return [
            f"{drawn} of {len(self.runs)} runs" if drawn < len(self.runs) else "",
            f"by {' or '.join(sorted(step_keys))}" if mixed else "",
        ]


class _FullCurves(_Curves):
    """Draws each run from its own columns, as its page does."""

    def load(self, kind: AxisKind, _rows: list[str]) -> dict[SweepRun, tuple[float, float]]:
        self.kind = kind
        self._opened = {r: open_run(r.id) for r in self.workspace.sweep.runs if r in self.runs}
        axes = {run: Axis(it.timeline, kind, job_only=True) for run, it in self._opened.items()}
        self._axes = {run: axis for run, axis in axes.items() if axis.usable}
        self._buckets: dict[SweepRun, ViewBuckets] = {}
        return {run: axis.span for run, axis in self._axes.items()}

    def row(
        self, row: str, split: str, scales: dict[SweepRun, int], shown: tuple[float, float]
    ) -> tuple[list[Line], list[str]]:
        lines, step_keys = [], set()
        for run, axis in self._axes.items():
            buckets = self._buckets.setdefault(run, buckets_for(axis, *shown, self.screen))
            if row in GPU_ROWS:
                if points := self._readings(run, buckets, row):
                    lines.append(Line(self.label(run), self.color(run), points))
            elif (metric := shown_metric(axis.timeline, row, split)) and (
                line := metric_line(buckets, metric, self.label(run), self.color(run), self.view)
            ):
                lines.append(scaled(line, scales[run]))
                step_keys.add(str(metric.series.step_key))
        return lines, self.remarks(len(lines), step_keys)

    def _readings(self, run: SweepRun, buckets: ViewBuckets, quantity: str) -> LinePoints | None:
        opened = self._opened[run]
        if not (gpus := [gpu for gpu in opened.timeline.gpus if gpu.curves(quantity)]):
            return None
        curves = gpus[0].curves(quantity)
        if len(gpus) > 1 and quantity in SUMMABLE:
            total = summed_curve(current_site().library.tables, opened, quantity)
            curves = [total] if total else []
        group = opened.timeline.group_of(gpus[0].parts[0].placement)
        return buckets.readings(curves, group, 2) if curves else None


class _ThinCurves(_Curves):
    """Draws a mean and a band for each group. All that have no colour become one grey line."""

    def load(self, kind: AxisKind, rows: list[str]) -> dict[SweepRun, tuple[float, float]]:
        self.kind = kind
        view = ThinView(kind, self.view.range, tuple(rows), self.view.smoothing)
        self._thin: dict[SweepRun, ThinRun] = {}
        for run in self.runs:
            listed = self.workspace.listed[run.id]
            lasting = bool(listed.run and not listed.run.growing)
            if thin := thin_run(current_site().library, run.id, listed.revision, lasting, view):
                self._thin[run] = thin
        return {run: thin.span for run, thin in self._thin.items()}

    def row(
        self, row: str, split: str, scales: dict[SweepRun, int], _shown: tuple[float, float]
    ) -> tuple[list[Line], list[str]]:
        key, workspace = (row, split), self.workspace
        holders = {run: thin for run, thin in self._thin.items() if key in thin.curves}
        curves = {r: (t.curves[key][0], t.curves[key][1] / scales[r]) for r, t in holders.items()}
        colored, grey = [], []
        for group in dict.fromkeys([*workspace.color_numbers, *workspace.sweep.groups]):
            color = workspace.color(group, self.screen.palette)
            lines = []
            if counted := [curves[run] for run in group.counted if run in curves]:
                lines.append(group_line(workspace.short(group.label), color, counted))
            for run in group.runs:
                if run.left_out and run in curves:
                    line = Line(self.label(run), color, LinePoints(*curves[run]), dotted=True)
                    lines.append(line)
            if group in workspace.color_numbers:
                colored += lines
            else:
                grey += lines
        colored.sort(key=lambda line: line.dotted)
        step_keys = {thin.step_keys[key] for thin in holders.values() if key in thin.step_keys}
        means = "local means" if any(key in thin.thinned for thin in holders.values()) else ""
        crowd = [crowd_line(grey, GREY)] if grey else []
        return colored + crowd, [*self.remarks(len(holders), step_keys), means]
