"""The tiles with the headline figures of the range in view."""

from dash import html

from wattline.analysis.alignment import counting_markers
from wattline.analysis.kinds import spelled
from wattline.analysis.units import (
    DASH,
    counted,
    format_count,
    format_duration,
    format_energy,
    format_memory,
    format_power,
    format_value,
    format_watt_hours,
)
from wattline.components.run_in_view import RunInView
from wattline.components.tabs.series import guess_badge
from wattline.components.widgets import Node


def tiles(shown: RunInView) -> list[Node]:
    return [_tile(shown, *make(shown)) for make in (_duration, _energy, _power, _memory, _best)]


def _tile(shown: RunInView, label: str, value: str, detail: Node) -> Node:
    scope = html.Span(" · in view", className="scope") if shown.window else None
    return html.Div(
        [
            html.Div([label, scope], className="label"),
            html.Div(value, className="value"),
            html.Div(detail, className="detail"),
        ],
        className="tile",
    )


def _range(shown: RunInView) -> tuple[float, float]:
    return shown.window or shown.timeline.span


def _why_no_energy(shown: RunInView) -> str:
    timeline = shown.timeline
    if timeline.meter:
        return "no readings in view"
    if not timeline.peak("power_w"):
        return "no power readings" if timeline.gpus else "no GPU log in this run"
    return (
        "only one reading"
        if timeline.timed and not timeline.alignment.mode
        else "readings have no times"
    )


def _duration(shown: RunInView) -> tuple[str, str, Node]:
    timeline = shown.timeline
    if not timeline.timed:
        return "Duration", DASH, "no file has a clock"
    label = "Duration, estimated" if timeline.groups[0].estimated_clock else "Duration"
    if shown.window:
        first, last = timeline.groups[0].span
        start, end = max(shown.window[0], first), min(shown.window[1], last)
        whole = f"of {format_duration(timeline.duration_s)}"
        return label, format_duration(max(end - start, 0)), whole
    return label, format_duration(timeline.duration_s), _progress(shown)


def _progress(shown: RunInView) -> str:
    tied = shown.timeline.groups[0].placements
    for placement in tied:
        if markers := counting_markers(placement.source, "step"):
            return counted(len(markers[1]), "train step")
    trained = [
        m.series for m in shown.timeline.metrics if m.placement in tied and m.id.split == "train"
    ]
    for key in ("step", "epoch"):
        if lasts := [series.keys(key)[-1] for series in trained if series.has(key)]:
            return f"to {key} {format_count(max(lasts))}"
    return ""


def _energy(shown: RunInView) -> tuple[str, str, Node]:
    timeline = shown.timeline
    energy_j, _ = timeline.meter.between(*_range(shown))
    if energy_j is None:
        return "GPU energy", DASH, _why_no_energy(shown)
    detail = format_energy(energy_j)
    if shown.window:
        detail += f", of {format_watt_hours(timeline.meter.between(*timeline.span)[0])}"
    elif len(timeline.all_gpus) > 1:
        share = "" if len(timeline.gpus) == len(timeline.all_gpus) else f"{len(timeline.gpus)} of "
        detail += f" on {share}{len(timeline.all_gpus)} GPUs"
    return "GPU energy", format_watt_hours(energy_j), detail


def _power(shown: RunInView) -> tuple[str, str, Node]:
    timeline, several = shown.timeline, len(shown.timeline.gpus) > 1
    label = "Mean power, summed" if several else "Mean power"
    peak = timeline.peak("power_w", *_range(shown))
    if peak is None:
        return label, DASH, _why_no_energy(shown)
    gpu, point = peak
    where = shown.link_to(f"{format_power(point.value)} at {shown.moment(point.at)}", point.at)
    mean_w = timeline.meter.between(*_range(shown))[1]
    return label, format_power(mean_w), [f"{gpu.label} peak " if several else "peak ", where]


def _memory(shown: RunInView) -> tuple[str, str, Node]:
    timeline = shown.timeline
    peak = timeline.peak("memory_mib", *_range(shown))
    if peak is None:
        return (
            "Peak memory",
            DASH,
            "no memory readings" if timeline.gpus else "no GPU log in this run",
        )
    gpu, point = peak
    detail = [f"{gpu.label}, from " if len(timeline.gpus) > 1 else "reached at "]
    where = shown.link_to(shown.moment(point.at), point.at)
    total = f", of {format_memory(gpu.info.memory_total_mib)}" if gpu.info.memory_total_mib else ""
    return "Peak memory", format_memory(point.value), [*detail, where, total]


def _best(shown: RunInView) -> tuple[str, str, Node]:
    timeline, metric = shown.timeline, shown.timeline.headline
    if metric is None:
        reason = "no finite loss or score" if timeline.metrics else "no training log in this run"
        return "Best metric", DASH, reason
    label = f"Best {metric.id.split} {spelled(metric.id.name)}"
    window = shown.window_of(timeline.group_of(metric.placement)) or timeline.span
    if (extremes := metric.curve.extremes(*window)) is None:
        return label, DASH, "none in view"
    best = extremes[metric.direction > 0]
    detail = [shown.link_to(f"at {shown.moment(best.at)}", best.at)]
    if timeline.joined(metric) and (
        spent_j := timeline.meter.between(timeline.span[0], best.at)[0]
    ):
        detail.append(f", after {format_watt_hours(spent_j)}")
    return label, format_value(best.value), [*detail, " ", guess_badge(shown, metric)]
