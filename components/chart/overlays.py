"""What is drawn across a figure's rows: phase bands, evaluations, events and notes."""

from collections.abc import Sequence
from itertools import groupby

import numpy as np

from wattline.analysis.kinds import KINDS, SHADED
from wattline.analysis.phases.blocks import Spans
from wattline.analysis.timeline import TiedSources
from wattline.analysis.units import counted
from wattline.columns.column import Floats
from wattline.components.chart.buckets import ViewBuckets
from wattline.components.chart.figure import CHAR_PX, Figure, Json, as_text, packed
from wattline.components.chart.shading import Shading, shade
from wattline.store.runs.stored_run import PinnedNote

EVENT_NAMES = {
    "checkpoint": "Checkpoint",
    "restart": "Restart",
    "oom": "Out of memory",
    "error": "Error",
    "finish": "Training finished",
    "mark": "Mark",
}
ALARMING = ("oom", "error")
MAX_MARKS = 150
MIN_BAND_PX = 0.75
MIN_GAP_PX = 12
THIN_BAND_PX = 2
_NO_LENGTH = "the log does not say how long it took"


def add_shading(figure: Figure, buckets: ViewBuckets) -> None:
    """Shade the phases. Each kind is one path, since a shape for each band takes seconds."""
    shadings: dict[object, Shading] = {}
    rows = zip(figure.rows, figure.domains, figure.meta["rows"], strict=True)
    figure.meta["phases"] = []
    for group, members in groupby(rows, key=lambda member: member[0].group):
        _, domains, row_metas = zip(*members, strict=True)
        if group is None or not group.phases:
            continue
        shading = shadings[group] = shadings.get(group) or shade(buckets, group)
        for spans, least_px in ((shading.bands, MIN_BAND_PX), (shading.intervals, 0.0)):
            _add_bands(figure, spans, domains[-1][0], domains[0][1], least_px)
        names = [phase.name for phase in group.phases]
        for row in row_metas:
            row["phases"] = len(figure.meta["phases"])
        figure.meta["phases"].append(
            {"inferred": group.inferred, "estimated": group.estimated, "striped": shading.striped}
            | {
                "bands": _spans_meta(shading.bands, KINDS),
                "named": _spans_meta(shading.named, names),
            }
        )
    if shadings:
        headers = zip(figure.domains, np.divide(figure.headers_px, figure.inner_px), strict=True)
        covers = "".join(f"M0,{top}H1V{top + header}H0Z" for (_, top), header in headers)
        figure.shapes.append(_filled(covers, figure.palette.card, "paper"))


def _spans_meta(spans: Spans, names: Sequence[str]) -> Json:
    starts, ends, labels = map(packed, (spans.starts, spans.ends, spans.labels.astype(float)))
    return {"starts": starts, "ends": ends, "labels": labels, "names": list(names)}


def _filled(path: str, color: str, xref: str = "x") -> Json:
    place = {"xref": xref, "yref": "paper", "layer": "below"}
    return {"type": "path", "path": path, "fillcolor": color, "line": {"width": 0}, **place}


def _add_bands(figure: Figure, spans: Spans, bottom: float, top: float, least_px: float) -> None:
    for label, kind in enumerate(SHADED):
        bands = spans.take(spans.labels == label)
        ends = np.maximum(bands.ends, figure.x_at(figure.px(bands.starts) + least_px))
        path = "".join(
            f"M{start:.13g},{bottom:.4f}H{end:.13g}V{top:.4f}H{start:.13g}Z"
            for start, end in zip(bands.starts.tolist(), ends.tolist(), strict=True)
        )
        if path:
            figure.shapes.append(
                _filled(path, figure.palette.bands[kind]) | {"fillrule": "nonzero"}
            )


def add_marks(figure: Figure, buckets: ViewBuckets, notes: Sequence[PinnedNote]) -> None:
    """Draw the events and notes. The tooltip gives their text."""
    figure.meta["marks"] = []
    if figure.rows:
        _add_events(figure, buckets)
        _add_notes(figure, buckets, notes)


def _add_events(figure: Figure, buckets: ViewBuckets) -> None:
    palette, axis = figure.palette, buckets.axis
    events = [event for event in axis.timeline.events if event.at is not None]
    shown = []
    for group in axis.timeline.groups:
        in_group = [event for event in events if event.group is group]
        places = axis.to_x(np.array([event.at for event in in_group], np.float64), group).tolist()
        for x, event in zip(places, in_group, strict=True):
            start = end = x
            if span := event.span:
                start, end = axis.to_x(np.array([span.start_s, span.end_s]), group).tolist()
            if start <= buckets.end and end >= buckets.start:
                shown.append((x, event, max(start, buckets.start), min(end, buckets.end)))
    # If there are too many, checkpoints and marks are left out first.
    shown.sort(key=lambda mark: mark[1].fact.values.get("type") in ("checkpoint", "mark"))
    tip = 6 / figure.inner_px
    paths = {"flag": "", "restart": "", "alarm": "", "span": ""}
    for x, event, start, end in shown[:MAX_MARKS]:
        fact, kind = event.fact, event.fact.values.get("type", "mark")
        domains = _domains_of(figure, event.group)
        top = domains[0][1]
        if kind in ("checkpoint", "finish", "mark"):
            left, x, right = figure.x_at(_px_within(figure, x, 3.5) + np.array([-3.5, 0, 3.5]))
            paths["flag"] += f"M{left:.13g},{top}H{right:.13g}L{x:.13g},{top - tip}Z"
        elif start <= x <= end:
            paths["alarm" if kind in ALARMING else "restart"] += _vertical_line(figure, x, domains)
        label = EVENT_NAMES.get(kind, "Mark")
        text = fact.text[:160]
        if event.span:
            text += f" {event.span.text}"
            paths["span"] += f"M{start:.13g},{top}H{end:.13g}V{top - tip / 2}H{start:.13g}Z"
        figure.meta["marks"].append({"from": start, "to": end, "label": label, "text": text})
    if paths["span"]:
        figure.shapes.append(_filled(paths["span"], palette.alarm) | {"layer": "above"})
    if paths["flag"]:
        figure.shapes.append(_filled(paths["flag"], palette.muted) | {"layer": "above"})
    _add_vertical_lines(
        figure, paths["restart"], {"color": palette.muted, "width": 1, "dash": "4px,3px"}
    )
    _add_vertical_lines(figure, paths["alarm"], {"color": palette.alarm, "width": 2})


def _domains_of(figure: Figure, group: TiedSources) -> list[tuple[float, float]]:
    """The vertical extent of each row that shows this group's files."""
    rows = zip(figure.rows, figure.domains, strict=True)
    return [domain for row, domain in rows if row.group is group] or figure.domains


def _px_within(figure: Figure, x: float, margin_px: float) -> float:
    """Where to draw a mark at x: just inside the plot, so that all of it shows."""
    return min(max(float(figure.px(x)), margin_px), figure.screen.plot_px - margin_px)


def _vertical_line(figure: Figure, x: float, domains: list[tuple[float, float]]) -> str:
    x = figure.x_at(_px_within(figure, x, 1))
    return "".join(f"M{x:.13g},{bottom:.4f}V{top:.4f}" for bottom, top in domains)


def _add_vertical_lines(figure: Figure, path: str, line: Json, layer: str = "above") -> None:
    if path:
        figure.shapes.append(
            {"type": "path", "path": path, "yref": "paper", "line": line, "layer": layer}
        )


def _add_notes(figure: Figure, buckets: ViewBuckets, notes: Sequence[PinnedNote]) -> None:
    axis, palette = buckets.axis, figure.palette
    spans = [(axis.x_at(n.start), axis.x_at(n.start if n.end is None else n.end), n) for n in notes]
    shown = [span for span in spans if span[1] >= buckets.start and span[0] <= buckets.end]
    shown.sort(key=lambda span: span[0])
    path, free_from_px = "", 0.0
    for start, end, note in shown[:MAX_MARKS]:
        path += "".join(
            _vertical_line(figure, x, figure.domains)
            for x in {start, end}
            if buckets.start <= x <= buckets.end
        )
        figure.meta["marks"].append({"from": start, "to": end, "label": "Note", "text": note.text})
        width_px = min(len(note.text), 28) * CHAR_PX + 10
        left_px = min(max(figure.px(start), 0), figure.screen.plot_px - width_px)
        if left_px >= free_from_px:
            free_from_px, left = left_px + width_px, float(figure.warped(figure.x_at(left_px)))
            figure.annotations.append(
                {"x": left, "xanchor": "left", "y": figure.domains[0][1], "yref": "paper"}
                | {"yanchor": "top", "showarrow": False, "text": as_text(note.text, 28)}
                | {"bgcolor": palette.ink, "font": {"color": palette.card, "size": 11}}
            )
    _add_vertical_lines(figure, path, {"color": palette.ink, "width": 1, "dash": "2px,2px"})


def add_eval_marks(figure: Figure, buckets: ViewBuckets) -> str:
    """Draws a vertical line for each evaluation that is too short to show as a band.

    If only some of the lines fit, it returns a remark for the axis' title that says so.
    """
    room = max(figure.screen.plot_px // MIN_GAP_PX, 1)
    path, in_view, drawn = "", 0, 0
    for group in dict.fromkeys(row.group for row in figure.rows if row.group):
        if buckets.axis.kind == "energy" and not group.meter:
            continue
        domains = _domains_of(figure, group)
        places, count = _marks_in_view(buckets, group, room)
        in_view, drawn = in_view + count, drawn + len(places)
        figure.meta["marks"] += [
            {"from": x, "to": x, "label": "Evaluation", "text": _NO_LENGTH} for x in places.tolist()
        ]
        thin = _thin_bands(figure, buckets, group, room)
        path += "".join(
            _vertical_line(figure, x, domains) for x in np.append(places, thin).tolist()
        )
    crowded = drawn * 2 * MIN_GAP_PX > figure.screen.plot_px
    color = figure.palette.crowded_mark if crowded else figure.palette.mark
    layer = "above" if any(row.heat for row in figure.rows) else "below"  # a heat map is opaque
    _add_vertical_lines(figure, path, {"color": color, "width": 1}, layer)
    return f"{drawn:,} of {counted(in_view, 'evaluation')} marked" if drawn < in_view else ""


def _marks_in_view(buckets: ViewBuckets, group: TiedSources, room: int) -> tuple[Floats, int]:
    """The places of the marks to draw, and how many marks the view holds."""
    axis, marks = buckets.axis, group.eval_marks
    by_step = axis.kind == "step"
    along = marks.steps if by_step else marks.at
    low, high = (buckets.start, buckets.end) if by_step else buckets.edges(group)[[0, -1]]
    inside = along[
        np.searchsorted(along, low - 1e-6) : np.searchsorted(along, high + 1e-6, "right")
    ]
    # Every nth keeps the marks as evenly spread as the evaluations are.
    kept = inside[:: -(-len(inside) // room) or 1]
    return (kept if by_step else axis.to_x(kept, group)), len(inside)


def _thin_bands(figure: Figure, buckets: ViewBuckets, group: TiedSources, room: int) -> Floats:
    """The middles of eval bands that are too thin to see, as all are on the step axis."""
    blocks = group.phase_totals.blocks["eval"]
    rows = blocks.rows(*buckets.edges(group)[[0, -1]])
    every = -(-(rows.stop - rows.start) // room) or 1
    starts, ends = (
        buckets.axis.to_x(it[rows][::every], group) for it in (blocks.starts, blocks.ends)
    )
    thin = figure.px(ends) - figure.px(starts) < THIN_BAND_PX
    # Thinned bands would misstate the share of evaluation, which the shading shows.
    crowded = every > 1 and not buckets.axis.is_count
    middles: Floats = (starts + ends)[thin & (not crowded)] / 2
    return middles
