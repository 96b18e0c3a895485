"""The tiles with the headline figures of the range in view."""

from collections.abc import Iterator, Sequence

import numpy as np
from dash import html

from wattline.analysis import units
from wattline.analysis.clocks.alignment import counting_markers
from wattline.analysis.energy import pace
from wattline.analysis.energy.cost import steps_in_job
from wattline.analysis.gpus.summed import MAX_SUMMED_READINGS
from wattline.analysis.metrics.metric import spelled
from wattline.analysis.metrics.resume import main_series
from wattline.analysis.scores.ranking import best_score
from wattline.analysis.scores.trainings import separate_trainings, training_of
from wattline.analysis.timeline import Metric
from wattline.analysis.timeline.job_text import whole_log_energy_j
from wattline.analysis.units import DASH, counted, format_count, format_value, format_watt_hours
from wattline.columns.arrays import quantile, spread_rows
from wattline.columns.curve import Curve, Point
from wattline.components.chart.rows import default_rows, row_of, row_titles
from wattline.components.reading_marks import guess_badge
from wattline.components.run_in_view import RunInView
from wattline.components.widgets import Node, tile
from wattline.data_loaders.tables import HOST_PARTS

MAX_TILES = 5  # and one for the host
MOSTLY_READ_SHARE = 0.9
# A plateau stays this close to the peak, and for this share of the range before it.
PLATEAU_LEVEL, PLATEAU_SHARE = 0.9975, 0.1
PLATEAU_BUCKETS = 256
Tile = tuple[str, str, Node]  # the label, the figure, and the line under it


def tiles(shown: RunInView) -> list[Node]:
    """Returns a tile for each figure that the run has. Without GPUs, the log's take their place."""
    timeline = shown.timeline
    best = [_best(shown, timeline.headline)] if timeline.headline else []
    if timeline.gpus:
        memory = [_memory(shown)] if any(gpu.curves("memory_mib") for gpu in timeline.gpus) else []
        found = [_duration(shown), _energy(shown), _power(shown), *memory, *best]
    else:
        length = [_duration(shown)] if timeline.timed else _length_tile(shown)
        found = [*length, *best, *_log_tiles(shown)][:MAX_TILES]
    if timeline.host:
        found.insert(2 if timeline.gpus else 1, _measured_energy(shown))
    scope = html.Span(" · in view", className="scope") if shown.window else None
    return [tile([label, scope], value, detail) for label, value, detail in found]


def _range(shown: RunInView) -> tuple[float, float]:
    return shown.window or shown.timeline.span


def _why_no_energy(shown: RunInView) -> str:
    timeline = shown.timeline
    if timeline.meter:
        return "no readings of the job in view" if timeline.waits else "no readings in view"
    if not timeline.peak("power_w"):
        return "no power readings"
    is_alone = timeline.timed and not timeline.alignment.mode
    return "only one reading" if is_alone else "readings have no times"


def _duration(shown: RunInView) -> Tile:
    timeline = shown.timeline
    if not timeline.timed:
        count = sum(len(curve) for gpu in timeline.gpus for curve in gpu.curves("power_w"))
        if count and not shown.window:
            return "Power readings", format_count(count), "no file has a clock"
        return "Duration", DASH, "no file has a clock"
    label = "Duration, estimated" if timeline.groups[0].estimated_clock else "Duration"
    whole = units.format_duration(timeline.duration_s)
    if shown.window:
        first, last = timeline.groups[0].extent
        start, end = max(shown.window[0], first), min(shown.window[1], last)
        return label, units.format_duration(max(timeline.seconds(start, end), 0)), _of(shown, whole)
    attempts = f"in {timeline.attempts:,} attempts" if timeline.attempts > 1 else ""
    if trainings := separate_trainings(timeline):
        return label, whole, f"in {len(trainings):,} trainings"
    return label, whole, ", ".join(filter(None, [_progress(shown), attempts]))


def _of(shown: RunInView, figure: str) -> str:
    """Words the figure for the job's span, which the one in view can exceed."""
    cut = shown.timeline.span != shown.timeline.extent
    return f"against {figure} in the job's span" if cut else f"of {figure}"


def _progress(shown: RunInView) -> str:
    tied = shown.timeline.groups[0].placements
    for placement in tied:
        if markers := counting_markers(placement.source, "step"):
            return counted(steps_in_job(shown.timeline, placement, markers[1]), "train step")
    trained = [
        (metric.series, metric.job_rows[-1])
        for metric in shown.timeline.metrics
        if metric.placement in tied and metric.id.split == "train" and metric.job_rows
    ]
    for key in ("step", "epoch"):
        if lasts := [series.keys(key)[last] for series, last in trained if series.has(key)]:
            return f"to {key} {format_count(max(lasts))}"
    return ""


def _energy(shown: RunInView) -> Tile:
    timeline = shown.timeline
    energy_j, mean_w = timeline.meter.between(*_range(shown))
    if energy_j is None:
        return "GPU energy", DASH, _why_no_energy(shown)
    count, total = len(timeline.gpus), sum(not gpu.repeats for gpu in timeline.all_gpus)
    detail = f"on {count} of {total} GPUs" if count < total else f"on {counted(count, 'GPU')}"
    if total == 1 and timeline.gpus[0].totals_only:
        detail = "as totalled in the log"  # which may be over several GPUs
    if mean_w and energy_j / mean_w < MOSTLY_READ_SHARE * (timeline.duration_s or 0):
        detail += f", read for only {units.format_duration(energy_j / mean_w)}"
    if shown.window:
        detail = _of(shown, format_watt_hours(timeline.energy_j))
    elif timeline.span != timeline.extent or timeline.waits:
        detail += f"; whole log {format_watt_hours(whole_log_energy_j(timeline))}"
    return "GPU energy", format_watt_hours(energy_j), detail


def _measured_energy(shown: RunInView) -> Tile:
    timeline, host = shown.timeline, shown.timeline.host
    label = "Energy, partly estimated" if host.estimated else "Measured energy"
    if shown.window and not host.is_tied:
        return label, DASH, "the host's is known only as a total"
    if not (parts_j := host.energy_j(*_range(shown))):
        return label, DASH, "no readings of the host in view"
    gpu_j = timeline.meter.between(*_range(shown))[0]
    parts = [f"{HOST_PARTS[it]} {format_watt_hours(joules)}" for it, joules in parts_j.items()]
    text = ", ".join(part.replace(" ", "\N{NO-BREAK SPACE}") for part in parts)
    detail = html.Span(f"{'with ' if gpu_j else ''}the host's {text}", title=host.basis)
    return label, format_watt_hours(sum(parts_j.values(), gpu_j or 0)), detail


def _power(shown: RunInView) -> Tile:
    timeline, several = shown.timeline, len(shown.timeline.gpus) > 1
    label = "Mean power, summed" if several else "Mean power"
    peak = timeline.peak("power_w", *_range(shown))
    mean_w = timeline.meter.between(*_range(shown))[1]
    if mean_w is not None and any(gpu.totals_only for gpu in timeline.gpus):
        return label, units.format_power(mean_w), "from totals, so no peak"
    if peak is None:
        return label, DASH, _why_no_energy(shown)
    gpu, point = peak
    kind = f"{gpu.label} peak " if several else "peak "
    if mean_w is None:
        where = shown.link_to(f"at {shown.moment(point.at)}", point.at)
        return "Peak power", units.format_power(point.value), [f"{gpu.label}, " * several, where]
    if several and (summed := _summed_peak(shown)):
        kind, point = "summed peak ", summed
    where = f"{units.format_power(point.value)} at {shown.moment(point.at)}"
    return label, units.format_power(mean_w), [kind, shown.link_to(where, point.at)]


def _summed_peak(shown: RunInView) -> Point | None:
    """Returns the highest sum of the GPUs' power; None where they have no one sum."""
    curves = [curve for gpu in shown.timeline.gpus for curve in gpu.curves("power_w")]
    if sum(map(len, curves)) > MAX_SUMMED_READINGS and not shown.view.summed:
        return None
    total = shown.summed("power_w")
    extremes = total.extremes(*_range(shown)) if total else None
    return extremes[1] if extremes else None


def _memory(shown: RunInView) -> Tile:
    timeline = shown.timeline
    if (peak := timeline.peak("memory_mib", *_range(shown))) is None:
        return "Peak memory", DASH, "none in view"
    gpu, point = peak
    total = f"of {units.format_memory(mib)}" if (mib := gpu.info.memory_total_mib) else ""
    whose = " ".join(filter(None, [total, f"on {gpu.label}" * (len(timeline.gpus) > 1)]))
    began = _plateau_start(gpu.curves("memory_mib"), point, *_range(shown))
    words, at = ("at ", point.at) if began is None else ("plateau from ", began)
    detail = [f"{whose}, {words}" if whose else words, shown.link_to(shown.moment(at), at)]
    return "Peak memory", units.format_memory(point.value), detail


def _plateau_start(curves: Sequence[Curve], peak: Point, start: float, end: float) -> float | None:
    """Returns when memory levelled off, if its peak is only a few MiB above that and far later."""
    if len(curves) != 1 or peak.at <= start:
        return None
    curve, level = curves[0], PLATEAU_LEVEL * peak.value
    rows = curve.pick(np.linspace(start, peak.at, PLATEAU_BUCKETS + 1))
    rows = rows[(curve.at(rows) >= start) & (rows <= peak.row)]
    below = rows[curve.values[rows] < level]
    since = rows[rows > below[-1]] if len(below) else rows
    began = curve.point(since[0]).at if len(since) else peak.at
    return began if peak.at - began > PLATEAU_SHARE * (end - start) else None


def _best(shown: RunInView, metric: Metric) -> Tile:
    timeline = shown.timeline
    label = f"Best {metric.id.split} {spelled(metric.id.name)}"
    window = shown.window_of(timeline.group_of(metric.placement)) or metric.within
    if (extremes := metric.curve.extremes(*window)) is None:
        return label, DASH, "none in view"
    best = extremes[metric.direction > 0]
    detail = [shown.link_to(f"at {shown.moment(best.at)}", best.at)]
    start = timeline.span[0]
    if trainings := separate_trainings(timeline):
        training = training_of(trainings, metric, best.row)
        detail, start = [f"{training.name}, ", *detail], training.start
    if timeline.joined(metric) and (spent_j := timeline.meter.between(start, best.at)[0]):
        detail.append(f", after {format_watt_hours(spent_j)}" + " of it" * bool(trainings))
    score = best_score(timeline, metric) if metric.meaning.split == "eval" else None
    if score and score.test is not None and best == metric.best():
        detail.append(f", test {format_value(score.test)}")
    return label, format_value(best.value), [*detail, " ", guess_badge(shown, metric)]


def _length_tile(shown: RunInView) -> Iterator[Tile]:
    """Yields how far a log with no clock counts, if it has steps or epochs."""
    metrics = shown.timeline.metrics
    if (series := main_series({metric.id: metric.series for metric in metrics})) is not None:
        key = series.step_key
        lasts = [
            float(metric.series.keys(key)[rows[-1]])
            for metric in metrics
            if metric.series.has(key) and (rows := _rows_in_view(shown, metric))
        ]
        yield f"Last {key}", format_count(max(lasts, default=None)), "the log has no times"


def _log_tiles(shown: RunInView) -> Iterator[Tile]:
    """Yields the last values of the chart's first rows, with the log's speed after two of them."""
    timeline = shown.timeline
    rates = pace.named(timeline, pace.ANY_RATE)
    # The last value of a score with one point is its best, which has a tile.
    shown_elsewhere = [*rates, *(m for m in [timeline.headline] if m and len(m.curve) == 1)]
    order = {row: place for place, row in enumerate(row_titles(timeline))}
    order |= dict.fromkeys(default_rows(timeline), -1)
    by_label: dict[str, Metric] = {}
    for metric in sorted(
        (it for it in timeline.metrics if it not in shown_elsewhere),
        key=lambda it: (order[row_of(it.row)], it.direction, it.id.split == "eval", -len(it.curve)),
    ):
        by_label.setdefault(f"{metric.id.split} {spelled(metric.id.name)}", metric)
    lasts = [_last_value(shown, *each) for each in list(by_label.items())[:4]]
    yield from lasts[:2]
    for metric in rates[:1]:
        values = metric.curve.values[spread_rows(_rows_in_view(shown, metric), pace.MEDIAN_ROWS)]
        yield "Speed", format_value(quantile(values, 0.5)), f"median {metric.id.name}"
    yield from lasts[2:]


def _last_value(shown: RunInView, name: str, metric: Metric) -> Tile:
    if not (rows := _rows_in_view(shown, metric)):
        return f"Last {name}", DASH, "none in view"
    first, last = metric.curve.values[[rows[0], rows[-1]]].tolist()
    backs = metric.series.backs(metric.series.step_key)  # where another training starts
    one_pass = not ((rows[0] < backs) & (backs <= rows[-1])).any()
    began = len(rows) > 1 and np.isfinite(first) and one_pass
    detail = f"from {format_value(first)}, " if began else ""
    value = format_value(last) if np.isfinite(last) else "NaN"
    points = counted(len(rows), "point")
    return f"Last {name}", value, [detail, points, " ", guess_badge(shown, metric)]


def _rows_in_view(shown: RunInView, metric: Metric) -> range:
    if (window := shown.window_of(shown.timeline.group_of(metric.placement))) is None:
        return metric.job_rows
    # Where steps go back, the last pass through the range is the one that counts.
    return (metric.curve.rows_in(*window) or [range(0)])[-1]
