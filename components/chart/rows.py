"""The rows that a run offers, and the lines that each draws in a view."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import PurePosixPath

import numpy as np

from wattline.analysis.metrics.metric import prominence, spelled
from wattline.analysis.timeline import Metric, TiedSources, Timeline
from wattline.analysis.units import format_duration
from wattline.columns.arrays import Floats
from wattline.columns.curve import Curve
from wattline.components.chart.buckets import LinePoints, ViewBuckets
from wattline.components.chart.palette import INK, LINES, SPLITS, line_color
from wattline.components.chart.view import View
from wattline.data_loaders.tables import HOST_PARTS, READINGS

GPU_ROWS = {
    "power_w": ("Power", "W"),
    "memory_mib": ("Memory", "MiB"),
    "utilization_pct": ("Utilisation", "%"),
    "temperature_c": ("Temperature", "°C"),
    "sm_clock_mhz": ("SM clock", "MHz"),
}
HOST_ROW = "host_power_w"
SUMMABLE = ("power_w", "memory_mib")
RANKS = {-1: 0, 1: 1, 0: 2}  # by a metric's direction: losses, then scores, then the rest
MAX_GPU_LINES = 10
MAX_METRIC_LINES = 16
MIN_SMOOTHED_POINTS = 40
HEAT_CELL_BUCKETS = 2
MAX_TICK_CHARS = 7  # of a label beside a heat map
MAX_NAMED_MACHINES = 16
MAX_NAMED_GPUS = 8

Sums = Callable[[str], Curve | None]


@dataclass(frozen=True)
class Line:
    """One curve of a row, with its points in view and its style."""

    label: str
    color: str
    points: LinePoints
    raw: LinePoints | None = None  # drawn faintly behind the smoothed line
    dotted: bool = False
    sparse: bool = False  # it has few points, so each is marked
    sd: Floats | None = None  # for a mean: the half-width of its band at each point
    reach: Floats | None = None  # for a mean: the lowest and the highest value at each point
    parts: Sequence[tuple[str, int]] = ()  # for many lines in one: each label, and where it ends

    @property
    def bands(self) -> list[tuple[LinePoints, LinePoints]]:
        """The lower and the upper edge of each band around it."""
        x, y = self.points.x, self.points.y
        edges = [self.reach, None if self.sd is None else (y - self.sd, y + self.sd)]
        return [(LinePoints(x, it[0]), LinePoints(x, it[1])) for it in edges if it is not None]

    def divided(self, by: float) -> "Line":
        """Returns it in a larger unit."""
        points, raw = (it and replace(it, y=it.y / by) for it in (self.points, self.raw))
        sd, reach = (None if it is None else it / by for it in (self.sd, self.reach))
        return replace(self, points=points or self.points, raw=raw, sd=sd, reach=reach)


@dataclass(frozen=True)
class HeatMap:
    labels: list[str]
    edges: Floats
    values: Floats  # a row for each label
    ticks: dict[int, str]  # the short names of some of the rows


@dataclass(frozen=True)
class Row:
    """One strip of the chart, with its own y axis. It holds lines, or else a heat map."""

    title: str
    unit: str = ""
    lines: list[Line] = field(default_factory=list)
    heat: HeatMap | None = None
    group: TiedSources | None = None  # the files whose phases shade this row
    remark: str = ""
    compact: bool = False
    log_y: bool = False
    has_legend: bool = True  # False where the rows share one


def row_of(name: str) -> str:
    """Returns the id of a metric's row. A logged `power_w` must not take the GPUs' own row."""
    return f"logged {name}" if name in (*READINGS, HOST_ROW) else name


def metric_title(name: str) -> str:
    name = spelled(name)
    return name.capitalize() if name.isalpha() and name.islower() else name


def row_titles(timeline: Timeline) -> dict[str, str]:
    """Every row's title by its id: the GPUs' first, then the measures of quality, then the rest."""
    titles = {
        quantity: title
        for quantity, (title, _) in GPU_ROWS.items()
        if any(quantity in part.readings for gpu in timeline.gpus for part in gpu.parts)
    }
    if timeline.host:
        titles[HOST_ROW] = " and ".join(HOST_PARTS[part] for part in timeline.host.meters)
    ordered = sorted(timeline.metrics, key=lambda m: (RANKS[m.direction], prominence(m.id.name)))
    for metric in ordered:
        titles.setdefault(row_of(metric.row), metric_title(metric.id.name))
    return titles


def default_rows(timeline: Timeline) -> list[str]:
    """The rows shown at first: power, memory, loss and the main score, or the nearest to them."""
    titles = row_titles(timeline)
    readings = [row for row in titles if row in GPU_ROWS]
    metrics = [row for row in titles if row not in (*GPU_ROWS, HOST_ROW)]
    ways = {row_of(metric.row): metric.direction for metric in timeline.metrics}
    losses, scores = ([row for row in metrics if ways.get(row) == way] for way in (-1, 1))
    if (headline := timeline.headline) and (headline.direction > 0 or headline.meaning.main):
        scores = [row_of(headline.row)]
    trained = {row_of(metric.row) for metric in timeline.metrics if metric.id.split == "train"}
    first_trained = [row for row in losses if row in trained][:1]
    chosen = list(dict.fromkeys(losses[:1] + first_trained + scores[:1]))
    if headline and len(chosen) < 2 and row_of(headline.row) not in chosen:
        chosen.append(row_of(headline.row))
    readings = [row for row in readings if row in SUMMABLE] or readings[:2]
    return readings + [HOST_ROW] * bool(timeline.host) + (chosen or metrics[:2])


def shown_rows(timeline: Timeline, view: View) -> list[str]:
    wanted = default_rows(timeline) if view.rows is None else view.rows
    return [row for row in row_titles(timeline) if row in wanted]


def build_rows(buckets: ViewBuckets, view: View, sums: Sums) -> list[Row]:
    """Returns the rows that a view shows. `sums` gives a quantity's total over the GPUs."""
    timeline, rows = buckets.axis.timeline, []
    for row in shown_rows(timeline, view):
        if row in GPU_ROWS:
            rows.append(_gpu_row(buckets, row, view, sums))
        elif row == HOST_ROW:
            rows.append(_host_row(buckets))
        else:
            metrics = [metric for metric in timeline.metrics if row_of(metric.row) == row]
            rows.append(_metric_row(buckets, metrics, view))
    return list(map(_with_duration, rows)) if buckets.axis.kind == "stretched" else rows


def _with_duration(row: Row) -> Row:
    """The row, with a remark that says how long 100% is on the stretched axis."""
    assert row.group
    first, last = row.group.span
    about = "about " if row.group.estimated_clock else ""
    length = f"over {about}{format_duration(last - first)}"
    return replace(row, remark="; ".join(filter(None, [length, row.remark])))


def gpu_row(quantity: str, lines: list[Line], heat: HeatMap | None = None) -> Row:
    """A row of readings, with memory in GiB once it is large."""
    title, unit = GPU_ROWS[quantity]
    values = [line.points.y for line in lines] + ([heat.values.ravel()] if heat else [])
    if quantity == "memory_mib" and any((each >= 1024).any() for each in values):
        unit = "GiB"
        lines = [line.divided(1024) for line in lines]
        heat = heat and replace(heat, values=heat.values / 1024)
    return Row(title, unit, lines, heat, compact=quantity != "power_w")


def _gpu_row(buckets: ViewBuckets, quantity: str, view: View, sums: Sums) -> Row:
    timeline = buckets.axis.timeline
    gpus = [gpu for gpu in timeline.gpus if gpu.curves(quantity)]
    groups = [timeline.group_of(gpu.parts[0].placement) for gpu in gpus]
    lines, heat, remark = [], None, ""
    if view.summed and quantity in SUMMABLE and len(gpus) > 1:
        if total := sums(quantity):
            points = buckets.readings([total], groups[0])
            lines = [Line(f"{len(gpus)} GPUs summed", INK, points)]
        else:
            remark = "these GPUs were never read at the same time"
    elif len(gpus) > MAX_GPU_LINES:
        cells = [
            buckets.highest(gpu, quantity, group, HEAT_CELL_BUCKETS)
            for gpu, group in zip(gpus, groups, strict=True)
        ]
        edges = buckets.x_edges[::HEAT_CELL_BUCKETS]
        places = [(gpu.host or gpu.parts[0].placement.source.name, gpu.index) for gpu in gpus]
        labels = [gpu.label for gpu in gpus]
        heat = HeatMap(labels, edges, np.array(cells), heat_ticks(places))
    else:
        few = len(timeline.all_gpus) <= len(LINES)  # then each keeps its colour
        for number, (gpu, group) in enumerate(zip(gpus, groups, strict=True)):
            points = buckets.readings(gpu.curves(quantity), group, 2 if len(gpus) > 2 else 1)
            color = line_color(timeline.all_gpus.index(gpu) if few else number)
            lines.append(Line(gpu.label, color, points))
    return replace(gpu_row(quantity, lines, heat), group=groups[0], remark=remark)


def _host_row(buckets: ViewBuckets) -> Row:
    timeline = buckets.axis.timeline
    host, group, lines = timeline.host, timeline.groups[0], []
    names = {device.host for device in host.devices}
    for number, label in enumerate(dict.fromkeys(device.label for device in host.devices)):
        curves = [c for it in host.devices if it.label == label for c in it.curves("power_w")]
        color = line_color(len(timeline.all_gpus) + number)
        label = label.removeprefix(f"{min(names)} ") if len(names) == 1 else label
        lines.append(Line(label, color, buckets.readings(curves, group)))
    remarks = ["whole host", "estimated" * bool(host.estimated)]
    remarks.append("spread over the job" * (not host.is_tied))
    title, remark = row_titles(timeline)[HOST_ROW], "; ".join(filter(None, remarks))
    return Row(title, "W", lines, group=group, remark=remark, compact=bool(timeline.gpus))


def metric_line(
    buckets: ViewBuckets, metric: Metric, label: str, color: str, view: View
) -> Line | None:
    raw = buckets.metric(metric)
    if raw is None:
        return None
    if not is_dense(metric) or not view.smoothing:
        return Line(label, color, raw, sparse=not is_dense(metric))
    return Line(label, color, buckets.metric(metric, view.smoothing) or raw, raw)


def is_dense(metric: Metric) -> bool:
    """Whether a metric is worth smoothing. Evaluations and epoch summaries are averages already."""
    averaged = metric.id.per == "epoch" or metric.id.split == "eval"
    return not averaged and len(metric.series) >= MIN_SMOOTHED_POINTS


def metric_label(metric: Metric, among: Sequence[Metric]) -> str:
    """A legend label with only what sets this metric apart from the others in its row."""
    identity, peers = metric.id, [m for m in among if m.id.split == metric.id.split]
    label = identity.split + " (guessed)" * metric.split_guessed
    if identity.per == "epoch" and any(m.id.per != "epoch" for m in peers):
        label += " per epoch"
    if identity.rank >= 0 and any(m.id.rank != identity.rank for m in peers):
        label += f" rank {identity.rank}"
    if any(m.placement is not metric.placement for m in peers):
        label += f" ({metric.placement.source.name})"
    return label


def _metric_row(buckets: ViewBuckets, metrics: list[Metric], view: View) -> Row:
    axis = buckets.axis
    metrics = sorted(metrics, key=lambda m: (m.id.split != "train", m.id.per != "step", m.id.rank))
    remarks, lines = [], []
    if len(metrics) > MAX_METRIC_LINES:
        remarks.append(f"{MAX_METRIC_LINES} of {len(metrics)} series")
    seen: set[tuple[str, str]] = set()
    for number, metric in enumerate(metrics[:MAX_METRIC_LINES]):
        split, per = metric.id.split, metric.id.per
        color = line_color(number) if (split, per) in seen else SPLITS[split]
        line = metric_line(buckets, metric, metric_label(metric, metrics), color, view)
        if line is None:
            remarks.append("withheld until you confirm that the files are one run")
            continue
        lines.append(replace(line, dotted=per == "epoch" and (split, "step") in seen))
        seen.add((split, per))
        if axis.kind == "step" and (key := metric.series.step_key) != axis.step_name:
            remarks.append(f"{line.label} by {key}")
    group = axis.timeline.group_of(metrics[0].placement)
    remark = "; ".join(dict.fromkeys(remarks))
    return Row(metric_title(metrics[0].id.name), "", lines, None, group, remark, log_y=view.log_y)


def heat_ticks(gpus: Sequence[tuple[str, str]]) -> dict[int, str]:
    """Labels a heat map's rows: each machine's first, or every few GPUs if there is one machine.

    `gpus` has each row's host or file, and its index.
    """
    firsts = [row for row, gpu in enumerate(gpus) if row == 0 or gpu[0] != gpus[row - 1][0]]
    if len(firsts) == 1:
        rows = range(0, len(gpus), -(-len(gpus) // MAX_NAMED_GPUS))
        return {row: _shortened(f"GPU {gpus[row][1]}") for row in rows}
    names = _what_differs([gpus[row][0] for row in firsts])
    ticks = list(zip(firsts, names, strict=True))
    return dict(ticks[:: -(-len(ticks) // MAX_NAMED_MACHINES)])


def _what_differs(names: list[str]) -> list[str]:
    """Drops the words that all the names share: `logs/node3/gpu.csv` becomes `node3`."""
    words = [re.findall(r"[^\W_]+", name) for name in names]
    shared = set.intersection(*map(set, words))
    short = ["-".join(word for word in each if word not in shared) for each in words]
    stems = [PurePosixPath(name).stem for name in names]
    if len(set(stems)) == len(names) and max(map(len, stems)) <= MAX_TICK_CHARS:
        return stems
    return [_shortened(part or stem) for part, stem in zip(short, stems, strict=True)]


def _shortened(name: str) -> str:
    return name if len(name) <= MAX_TICK_CHARS else f"{name[:2]}…{name[3 - MAX_TICK_CHARS :]}"
