"""Several runs overlaid, each from its metrics start."""

from collections.abc import Sequence
from dataclasses import replace

from wattline.components.chart.axes import Axis, AxisKind
from wattline.components.chart.buckets import ViewBuckets
from wattline.components.chart.figure import Figure, Screen
from wattline.components.chart.rows import (
    GPU_ROWS,
    SUMMABLE,
    Line,
    Row,
    default_rows,
    gpu_row,
    metric_line,
    row_of,
    row_titles,
)
from wattline.components.chart.run_figure import base_figure, buckets_for, simulated_title
from wattline.components.chart.view import View
from wattline.components.run_in_view import RunInView
from wattline.reports.compare import pick_metric
from wattline.store.cache import TableCache
from wattline.store.sums import summed_curve

COMMON_AXES: tuple[AxisKind, ...] = ("elapsed", "step", "energy")


def common_axes(runs: Sequence[RunInView], view: View) -> tuple[list[AxisKind], AxisKind | None]:
    """The axes that some run has, and the one to draw: by default, the one that most have."""
    counts = {kind: sum(Axis(run.timeline, kind).usable for run in runs) for kind in COMMON_AXES}
    kinds = [kind for kind in COMMON_AXES if counts[kind]]
    # Steps are the safer choice where a time is only estimated.
    counts["elapsed"] -= sum(run.timeline.estimated_clock for run in runs)
    default = max(kinds, key=counts.__getitem__, default=None)
    return kinds, next((kind for kind in kinds if kind == view.axis), default)


def common_rows(runs: Sequence[RunInView], view: View) -> tuple[dict[str, str], list[str]]:
    """Every row that some run has, and those to draw."""
    titles = {row: title for run in runs for row, title in row_titles(run.timeline).items()}
    wanted = view.rows
    if wanted is None:
        wanted = tuple(
            row for run in runs for row in default_rows(run.timeline) if row != "memory_mib"
        )
    return titles, sorted(
        (row for row in titles if row in wanted), key=lambda row: row not in GPU_ROWS
    )


def compare_figure(
    runs: Sequence[RunInView], view: View, screen: Screen, tables: TableCache
) -> Figure | None:
    if (kind := common_axes(runs, view)[1]) is None:
        return None
    axes = {
        n: axis
        for n, run in enumerate(runs)
        if (axis := Axis(run.timeline, kind, job_only=True)).usable
    }
    span = min(axis.span[0] for axis in axes.values()), max(axis.span[1] for axis in axes.values())
    start, end = view.range or (span[0], span[1] if span[1] > span[0] else span[0] + 1)
    run_buckets = {number: buckets_for(axis, start, end, screen) for number, axis in axes.items()}
    titles, shown = common_rows(runs, view)
    rows = []
    for row in shown:
        if row in GPU_ROWS:
            rows.append(_readings_row(runs, run_buckets, row, screen, tables))
        else:
            rows += _metric_rows(runs, run_buckets, row, titles[row], view, screen)
    first = next(iter(run_buckets.values()))
    simulated = any(run.timeline.simulated for run in runs)
    figure = base_figure(rows, first, screen, simulated_title(first.axis, simulated))
    estimated = any(run.timeline.estimated_clock for run in runs)
    if kind == "elapsed" and estimated and not first.axis.timeline.estimated_clock:
        figure.add_to_x_title("Elapsed time, estimated for some runs")
    figure.meta |= {"span": span, "job": span, "stepName": first.axis.step_name}
    return figure


def _left_out(runs: Sequence[RunInView], lines: Sequence[Line]) -> str:
    return f"{len(lines)} of {len(runs)} runs" if len(lines) < len(runs) else ""


def _readings_row(
    runs: Sequence[RunInView],
    run_buckets: dict[int, ViewBuckets],
    quantity: str,
    screen: Screen,
    tables: TableCache,
) -> Row:
    lines, remark = [], ""
    for number, buckets in run_buckets.items():
        opened = runs[number].opened
        if not (gpus := [gpu for gpu in opened.timeline.gpus if gpu.curves(quantity)]):
            continue
        curves = gpus[0].curves(quantity)
        if len(gpus) > 1:
            remark = "GPUs summed" if quantity in SUMMABLE else "each run's first GPU"
            if quantity in SUMMABLE:
                curves = [total] if (total := summed_curve(tables, opened, quantity)) else []
        if curves:
            points = buckets.readings(
                curves, opened.timeline.group_of(gpus[0].parts[0].placement), 2
            )
            lines.append(Line(opened.run.name, screen.palette.line(number), points))
    remark = "; ".join(filter(None, [remark, _left_out(runs, lines)]))
    return replace(gpu_row(quantity, lines), remark=remark, compact=True)


def _metric_rows(
    runs: Sequence[RunInView],
    run_buckets: dict[int, ViewBuckets],
    row: str,
    title: str,
    view: View,
    screen: Screen,
) -> list[Row]:
    """A row for each split, so that a colour always means a run."""
    rows = []
    for split in ("train", "eval"):
        lines, units = [], set()
        for number, buckets in run_buckets.items():
            timeline = runs[number].timeline
            metrics = [m for m in timeline.metrics if row_of(m.row) == row and m.id.split == split]
            metric = max(metrics, key=lambda m: len(m.series), default=None)
            if metric and split == "eval":
                metric = pick_metric(timeline, metric.row, split)
            color = screen.palette.line(number)
            if metric and (
                line := metric_line(buckets, metric, runs[number].opened.run.name, color, view)
            ):
                lines.append(line)
                units.add(metric.series.step_key if buckets.axis.kind == "step" else "")
        if lines:
            mixed = f"by {' or '.join(sorted(units))}" if len(units) > 1 else ""
            remark = "; ".join(filter(None, [_left_out(runs, lines), mixed]))
            rows.append(Row(f"{title}, {split}", "", lines, remark=remark, log_y=view.log_y))
    return rows
