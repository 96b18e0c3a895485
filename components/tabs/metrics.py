"""The Metrics tab: each series' lowest, highest and last value."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from itertools import product

import numpy as np
from dash import html

from wattline.analysis.gpus.devices import Gpu
from wattline.analysis.timeline import Metric
from wattline.analysis.units import DASH, format_count, format_memory, format_power, format_value
from wattline.columns.arrays import Span
from wattline.columns.curve import Curve, Point
from wattline.components.chart import rows
from wattline.components.chart.rows import GPU_ROWS, HOST_ROW, metric_label, row_of
from wattline.components.reading_marks import GUESSED, series_link
from wattline.components.run_in_view import RunInView
from wattline.components.widgets import Node, badge, link, table

PAGE_ROWS = 15
HEADER = ("Series", "Split or GPU", "Points", ["Min", html.Small()], ["Max", html.Small()], "Last")
WRITERS = {"power_w": format_power, "memory_mib": format_memory}


def metrics_tab(shown: RunInView) -> list[Node]:
    timeline = shown.timeline
    by_row: dict[str, list[Metric]] = {}
    for metric in timeline.metrics:
        by_row.setdefault(row_of(metric.row), []).append(metric)
    # A row is made only if it is on the page. Metrics come first, since GPUs may be many.
    makers: list[Callable[[], list[Node]]] = []
    for row in rows.row_titles(timeline):
        makers += [partial(_metric, shown, it, by_row[row]) for it in by_row.get(row, ())]
    for row in GPU_ROWS:
        makers += [partial(_readings, shown, gpu, row) for gpu in timeline.gpus if gpu.curves(row)]
    makers += [partial(_readings, shown, it, "power_w", HOST_ROW) for it in timeline.host.devices]
    page, pager = shown.page(makers, PAGE_ROWS)
    header, body = [*HEADER, *[None] * shown.editable], (make() for make in page)
    return [html.Div(table("Series", header, body, 2), className="series"), pager]


def _readings(shown: RunInView, gpu: Gpu, quantity: str, row: str = "") -> list[Node]:
    title, unit = GPU_ROWS[quantity]
    write = WRITERS.get(quantity, lambda value: f"{format_value(value)} {unit}".replace(" %", "%"))
    curves = sorted(gpu.curves(quantity), key=lambda curve: curve.span)
    timeline = shown.timeline
    span = (-math.inf, math.inf) if timeline.span == timeline.extent else timeline.span
    held = gpu.held(*span)
    figures = _figures(shown, row or quantity, curves, write, lambda p: shown.moment(p.at), held)
    return [title, gpu.label.replace("GPU ", "GPU\N{NO-BREAK SPACE}"), *figures, None]


def _metric(shown: RunInView, metric: Metric, among: list[Metric]) -> list[Node]:
    series, key = metric.series, metric.series.step_key

    def where(point: Point) -> str:
        return f"{key} {format_count(series.keys(key)[point.row])}"

    curve, (start, end) = metric.curve, metric.within
    figures = _figures(shown, row_of(metric.row), [curve], format_value, where, [(start, end)])
    if missing := np.count_nonzero(((at := curve.at(series.missing)) >= start) & (at <= end)):
        figures[0] += f" ({missing:,} NaN)"
    main = badge("main score") if metric.meaning.main else None
    title = [rows.metric_title(metric.id.name), main]
    split = html.Span(metric_label(metric, among), title=GUESSED if metric.split_guessed else None)
    edit = shown.editable and link("Edit", series_link(metric), aria_label=f"Edit {metric.label}")
    return [title, split, *figures, edit]


def _figures(
    shown: RunInView,
    row: str,
    curves: Sequence[Curve],
    write: Callable[[float], str],
    where: Callable[[Point], str],
    spans: Sequence[Span],
) -> list[Node]:
    """Returns the count, the extremes and the last of the values in the job's `spans`."""
    pieces = list(product(curves, spans))
    points = [point for curve, span in pieces for point in curve.extremes(*span) or ()]
    extremes: list[Node] = [[DASH, html.Small()], [DASH, html.Small()]]
    if points:
        pair = [pick(points, key=lambda point: point.value) for pick in (min, max)]
        links = [shown.link_to(f"at {where(it)}", it.at, rows=[row]) for it in pair]
        extremes = [[write(it.value), html.Small(to)] for it, to in zip(pair, links, strict=True)]
    inside = [c.values[it.start : it.stop] for c, span in pieces for it in c.rows_in(*span)]
    last_text = DASH
    if inside:
        last = float(inside[-1][-1])
        last_text = write(last) if math.isfinite(last) else str(last).replace("nan", "NaN")
    return [format_count(sum(map(len, inside))), *extremes, last_text]
