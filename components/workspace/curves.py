"""The runs' curves on one axis, each counted from its job's start.

Up to ten separate runs are drawn in full, with every spike. Groups and crowds are drawn from means,
with a band that holds their spikes.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

from wattline.analysis.metrics.names import prominence
from wattline.analysis.scores.ranking import divisors
from wattline.columns.curve import enclosing
from wattline.components.chart.axes import Axis, count_kind
from wattline.components.chart.figure import Figure, Screen, key_trace
from wattline.components.chart.rows import GPU_ROWS, SUMMABLE, Row, gpu_row, metric_title, row_of
from wattline.components.chart.run_figure import base_figure, buckets_for
from wattline.components.chart.ticks import axis_title
from wattline.components.chart.view import View
from wattline.components.workspace.lines import RunCurves, group_lines, in_full, load_curves
from wattline.components.workspace.state import MAX_DRAWN_RUNS, Workspace
from wattline.reports.sweep import SweepRun
from wattline.server.access import open_run

MAX_KEYS = 24


class SweepCurves:
    """Chooses the axis and the rows for the workspace's chart, and draws its figure."""

    def __init__(self, workspace: Workspace, screen: Screen) -> None:
        self._workspace, self._sweep, self._screen = workspace, workspace.sweep, screen
        self.view = View.parse(workspace.query_text)
        self.legend: list[tuple[str, str, bool]] = []  # of the figure: label, colour, is dotted
        read = self._sweep.read
        runs = [run for group in self._sweep.best_first for run in group.runs if run in read]
        self._summaries = {run: read[run] for run in runs[:MAX_DRAWN_RUNS]}

    @cached_property
    def axes(self) -> tuple[list[str], str | None]:
        """The axes that some run has, and the one to draw: by default, the one that most have."""
        summaries = self._summaries.values()
        counts: dict[str, float] = {
            "elapsed": sum(each.duration_s is not None for each in summaries),
            "step": sum(bool(each.scores) or "step" in each.unit_energy_j for each in summaries),
            "energy": sum(each.energy_j is not None for each in summaries),
        }
        kinds = [kind for kind, count in counts.items() if count]
        # Steps are the safer choice where a time is only estimated, and seeds line up on them.
        counts["elapsed"] -= sum(each.duration_estimated for each in summaries)
        counts["step"] += 0.5 * (not in_full(self._workspace))
        default = max(kinds, key=counts.__getitem__, default=None)
        logged = Counter(name for each in summaries for name in sorted(each.count_names))
        kinds += [count_kind(name) for name, _ in logged.most_common()]
        return kinds, next((kind for kind in kinds if kind == self.view.axis), default)

    @cached_property
    def rows(self) -> tuple[dict[str, str], list[str]]:
        """The title of every row that some run has, and the rows to draw."""
        summaries, sweep = self._summaries.values(), self._sweep
        held = {quantity for summary in summaries for quantity in summary.quantities}
        titles = {row: title for row, (title, _) in GPU_ROWS.items() if row in held}
        scores = {key[0]: score for summary in summaries for key, score in summary.scores.items()}
        order = {k: ((-1, 1, 0).index(it.direction), prominence(k)) for k, it in scores.items()}
        for row in sorted(scores, key=order.__getitem__):
            titles[row_of(row)] = metric_title(scores[row].name)
        losses = [row for row, ranking in sweep.rankings.items() if ranking.direction < 0]
        usual = sorted(losses, key=prominence)[:1] + ([sweep.ranking.row] if sweep.ranking else [])
        default = {"power_w", *map(row_of, usual or list(scores)[:2])}
        wanted = default if self.view.rows is None else self.view.rows
        shown = [row for row in titles if row in wanted]
        return titles, shown if shown or self.view.rows is not None else list(titles)[:1]

    def figure(self) -> Figure | None:
        if (kind := self.axes[1]) is None:
            return None
        view = replace(self.view, axis=kind, rows=tuple(self.rows[1]))
        runs = load_curves(self._workspace, self._summaries, view, self.axes[0], self._screen)
        if not runs:
            return None
        axis = Axis(open_run(next(iter(runs)).id).timeline, kind, job_only=True, log=view.log_x)
        span = enclosing(curves.span for curves in runs.values())
        buckets = buckets_for(axis, *view.range_of(span, axis.log), self._screen)
        rows = [replace(row, has_legend=False) for row in self._rows(runs)]
        figure = base_figure(rows, buckets, self._screen, self._x_title(axis))
        figure.meta |= {"span": span, "job": span}
        keys = {(line.label, line.color, line.dotted): 0 for row in rows for line in row.lines}
        self.legend = list(keys)[:MAX_KEYS]
        figure.meta["key"] = [  # for a picture
            key_trace(label, color, "line-ew-open" if dotted else "circle")
            for label, color, dotted in self.legend
        ]
        return figure

    def _x_title(self, axis: Axis) -> str:
        summaries, total = self._summaries.values(), len(self._sweep.read)
        parts = ["Elapsed time" if axis.kind == "elapsed" else axis_title(axis)]
        if axis.kind == "elapsed" and (estimated := sum(s.duration_estimated for s in summaries)):
            parts[0] += ", estimated" + " for some runs" * (estimated < len(summaries))
        if self._sweep.grouped:
            parts.append("Bands are ± 1 sd")
        if len(summaries) < total:
            parts.append(f"The best {len(summaries):,} of {total:,} runs")
        return " · ".join(filter(None, [*parts, self._sweep.simulated_remark]))

    def _rows(self, runs: dict[SweepRun, RunCurves]) -> Iterator[Row]:
        titles, shown = self.rows
        summaries = self._summaries
        for row in shown:
            # Each split has a row, so that a colour always means a run or a group.
            for split in [""] if row in GPU_ROWS else ["train", "eval"]:
                scores = [summary.scores.get((row, split)) for summary in summaries.values()]
                scales = divisors(row, scores, [summary.config for summary in summaries.values()])
                lines = {
                    run: line.divided(scale) if scale > 1 else line
                    for run, scale in zip(summaries, scales, strict=True)
                    if run in runs and (line := runs[run].lines.get((row, split)))
                }
                drawn = group_lines(self._workspace, lines)
                remarks = [f"{len(lines)} of {len(summaries)} runs" * (len(lines) < len(summaries))]
                step_names = sorted({line.points.step_name for line in lines.values()})
                if self.axes[1] == "step" and len(step_names) > 1:
                    remarks.append(f"by {' or '.join(step_names)}")
                if any(line.points.are_means for line in lines.values()):
                    remarks.append("local means; outer bands hold the lows and highs")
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
