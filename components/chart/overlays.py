"""What is marked across a figure's rows: events, notes, and evaluations that have no width."""

from collections.abc import Sequence

import numpy as np

from wattline.analysis.timeline import TiedSources
from wattline.analysis.units import counted
from wattline.columns.arrays import Floats
from wattline.components.chart.buckets import ViewBuckets
from wattline.components.chart.figure import CHAR_PX, Figure, as_text, box
from wattline.components.chart.palette import ALARM, CARD, CROWDED_MARK, INK, MARK, MUTED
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
MIN_GAP_PX = 12
THIN_BAND_PX = 2


def add_marks(figure: Figure, buckets: ViewBuckets, notes: Sequence[PinnedNote]) -> None:
    """Draws the marks, and lists their texts in the figure's `meta` for the tooltip."""
    figure.meta["marks"] = []
    if figure.rows:
        _add_events(figure, buckets)
        _add_notes(figure, buckets, notes)
        _add_evaluations(figure, buckets)


def _add_events(figure: Figure, buckets: ViewBuckets) -> None:
    axis, shown = buckets.axis, []
    for group in axis.timeline.groups:
        events = [it for it in axis.timeline.events if it.at is not None and it.group is group]
        places = axis.to_x(np.array([event.at for event in events], np.float64), group).tolist()
        for x, event in zip(places, events, strict=True):
            start = end = x
            if span := event.span:
                start, end = axis.to_x(np.array([span.start_s, span.end_s]), group).tolist()
            if start <= buckets.end and end >= buckets.start:
                shown.append((x, event, max(start, buckets.start), min(end, buckets.end)))
    # If there are too many, checkpoints and marks are left out first.
    shown.sort(key=lambda mark: mark[1].fact.values.get("type") in ("checkpoint", "mark"))
    for x, event, start, end in shown[:MAX_MARKS]:
        kind, text = event.fact.values.get("type", "mark"), event.fact.text[:160]
        top, tip = _domains_of(figure, event.group)[0][1], 6 / figure.inner_px
        if kind in ("checkpoint", "finish", "mark"):
            left, x, right = figure.x_at(_px_within(figure, x, 3.5) + np.array([-3.5, 0, 3.5]))
            triangle = f"M{left:.13g},{top}H{right:.13g}L{x:.13g},{top - tip}Z"
            figure.add_path("flags", triangle, fillcolor=MUTED)
        elif start <= x <= end and kind in ALARMING:
            _add_line(figure, x, event.group, color=ALARM, width=2)
        elif start <= x <= end:
            _add_line(figure, x, event.group, color=MUTED, width=1, dash="4px,3px")
        if event.span:
            text += f" {event.span.text}"
            figure.add_path("spans", box(start, end, top - tip / 2, top), fillcolor=ALARM)
        _explain(figure, start, end, EVENT_NAMES.get(kind, "Mark"), text)


def _add_notes(figure: Figure, buckets: ViewBuckets, notes: Sequence[PinnedNote]) -> None:
    axis, free_from_px = buckets.axis, 0.0
    spans = [(axis.x_at(n.start), axis.x_at(n.start if n.end is None else n.end), n) for n in notes]
    shown = [span for span in spans if span[1] >= buckets.start and span[0] <= buckets.end]
    for start, end, note in sorted(shown, key=lambda span: span[0])[:MAX_MARKS]:
        for x in (it for it in {start, end} if buckets.start <= it <= buckets.end):
            _add_line(figure, x, None, color=INK, width=1, dash="2px,2px")
        _explain(figure, start, end, "Note", note.text)
        width_px = min(len(note.text), 28) * CHAR_PX + 10
        left_px = min(max(figure.px(start), 0), figure.screen.plot_px - width_px)
        if left_px >= free_from_px:
            free_from_px, left = left_px + width_px, float(figure.warped(figure.x_at(left_px)))
            figure.annotations.append(
                {"x": left, "xanchor": "left", "y": figure.domains[0][1], "yref": "paper"}
                | {"yanchor": "top", "showarrow": False, "text": as_text(note.text, 28)}
                | {"bgcolor": INK, "font": {"color": CARD, "size": 11}}
            )


def _add_evaluations(figure: Figure, buckets: ViewBuckets) -> None:
    """Draws a line for each evaluation that has no band. The axis says if only some of them fit."""
    room, in_view, drawn = max(figure.screen.plot_px // MIN_GAP_PX, 1), 0, 0
    layer = "above" if any(row.heat for row in figure.rows) else "below"  # a heat map is opaque
    for group in dict.fromkeys(row.group for row in figure.rows if row.group):
        if buckets.axis.kind == "energy" and not group.meter:
            continue
        places, count = _marks_in_view(buckets, group, room)
        in_view, drawn = in_view + count, drawn + len(places)
        color = CROWDED_MARK if 2 * len(places) > room else MARK
        for x in places.tolist():
            _explain(figure, x, x, "Evaluation", "the log does not say how long it took")
        for x in np.append(places, _thin_bands(figure, buckets, group, room)).tolist():
            _add_line(figure, x, group, layer, color=color, width=1)
    if drawn < in_view:
        figure.add_to_x_title(f"{drawn:,} of {counted(in_view, 'evaluation')} marked")


def _marks_in_view(buckets: ViewBuckets, group: TiedSources, room: int) -> tuple[Floats, int]:
    """The places of the marks to draw, and how many marks the view holds."""
    axis, marks = buckets.axis, group.eval_marks
    by_step = axis.kind == "step"
    along = marks.steps if by_step else marks.at
    low, high = (buckets.start, buckets.end) if by_step else buckets.edges(group)[[0, -1]]
    inside = along[along.searchsorted(low - 1e-6) : along.searchsorted(high + 1e-6, "right")]
    # Every nth keeps the marks as evenly spread as the evaluations are.
    kept = inside[:: -(-len(inside) // room) or 1]
    return (kept if by_step else axis.to_x(kept, group)), len(inside)


def _thin_bands(figure: Figure, buckets: ViewBuckets, group: TiedSources, room: int) -> Floats:
    """The middles of eval bands that are too thin to see, as all are on the step axis."""
    blocks = group.phase_totals.blocks["eval"]
    rows = blocks.rows(*buckets.edges(group)[[0, -1]])
    every = -(-(rows.stop - rows.start) // room) or 1
    starts = buckets.axis.to_x(blocks.starts_s[rows][::every], group)
    ends = buckets.axis.to_x(blocks.ends_s[rows][::every], group)
    thin = figure.px(ends) - figure.px(starts) < THIN_BAND_PX
    # Thinned bands would misstate the share of evaluation, which the shading shows.
    crowded = every > 1 and not buckets.axis.is_count
    middles: Floats = (starts + ends)[thin & (not crowded)] / 2
    return middles


def _explain(figure: Figure, start: float, end: float, label: str, text: str) -> None:
    figure.meta["marks"].append({"from": start, "to": end, "label": label, "text": text})


def _domains_of(figure: Figure, group: TiedSources | None) -> list[tuple[float, float]]:
    """The vertical extent of each row that shows this group's files, or else of every row."""
    rows = zip(figure.rows, figure.domains, strict=True)
    return [domain for row, domain in rows if row.group is group] or figure.domains


def _px_within(figure: Figure, x: float, margin_px: float) -> float:
    """Where to draw a mark at x: just inside the plot, so that all of it shows."""
    return min(max(float(figure.px(x)), margin_px), figure.screen.plot_px - margin_px)


def _add_line(
    figure: Figure, x: float, group: TiedSources | None, layer: str = "above", **line: object
) -> None:
    """Draws a vertical line through a group's rows."""
    x, domains = figure.x_at(_px_within(figure, x, 1)), _domains_of(figure, group)
    path = "".join(f"M{x:.13g},{bottom:.4f}V{top:.4f}" for bottom, top in domains)
    figure.add_path(str(line), path, line=line, layer=layer)
