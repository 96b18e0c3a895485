"""Draws a line across the rows for each evaluation that has no width in the view."""

import numpy as np

from wattline.analysis.timeline import TiedSources
from wattline.analysis.units import counted
from wattline.columns.column import Floats
from wattline.components.chart.buckets import ViewBuckets
from wattline.components.chart.figure import Figure
from wattline.components.chart.overlays import add_vertical_lines, domains_of, vertical_line

MIN_GAP_PX = 12
THIN_BAND_PX = 2
_NO_LENGTH = "the log does not say how long it took"


def add_eval_marks(figure: Figure, buckets: ViewBuckets) -> str:
    """Returns a remark for the axis' title if there is no room for them all."""
    room = max(figure.screen.plot_px // MIN_GAP_PX, 1)
    path, in_view, drawn = "", 0, 0
    for group in dict.fromkeys(row.group for row in figure.rows if row.group):
        if buckets.axis.kind == "energy" and not group.meter:
            continue
        domains = domains_of(figure, group)
        places, count = _marks_in_view(buckets, group, room)
        in_view, drawn = in_view + count, drawn + len(places)
        figure.meta["marks"] += [
            {"from": x, "to": x, "label": "Evaluation", "text": _NO_LENGTH} for x in places.tolist()
        ]
        thin = _thin_bands(figure, buckets, group, room)
        path += "".join(vertical_line(figure, x, domains) for x in np.append(places, thin).tolist())
    crowded = drawn * 2 * MIN_GAP_PX > figure.screen.plot_px
    color = figure.palette.crowded_mark if crowded else figure.palette.mark
    layer = "above" if any(row.heat for row in figure.rows) else "below"  # a heat map is opaque
    add_vertical_lines(figure, path, {"color": color, "width": 1}, layer)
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
    px = figure.screen.plot_px / (buckets.end - buckets.start)
    # Thinned bands would misstate the share of evaluation, which the shading shows.
    crowded = every > 1 and buckets.axis.kind != "step"
    middles: Floats = (starts + ends)[((ends - starts) * px < THIN_BAND_PX) & (not crowded)] / 2
    return middles
