"""Labels along the x axis. The server writes them, so every viewer sees the same clock."""

import math
from datetime import UTC, datetime
from typing import Any

import numpy as np

from wattline.analysis.units import PAGE_ENERGY_UNIT, format_moment
from wattline.components.chart.axes import Axis
from wattline.components.chart.figure import CHAR_PX, RIGHT_PX, as_text, round_ticks
from wattline.components.chart.rows import metric_title
from wattline.data_loaders.stamps import DAY_S

ROUND_STEPS_S = (
    *(first * 10.0**power for power in range(-6, 1) for first in (1, 2, 5)),
    *(10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200),
    *(first * 10**power * DAY_S for power in range(7) for first in (1, 2, 5)),
)
PX_PER_TICK, PX_PER_LOG_TICK = 85, 60
TITLES = {
    "folded": "Elapsed time, without the waits between attempts",
    "sample": "Sample number",
    "stretched": "Share of each file's own duration",
}


def clock_zero_s(axis: Axis) -> float | None:
    """The run's own wall clock at the timeline's 0, as seconds since 1970."""
    zero = axis.timeline.clock_at(0)
    return zero.timestamp() if zero else None


def is_dated(axis: Axis) -> bool:
    return axis.timeline.alignment.placements[0].source.parsed.info.clock != "no_date"


def axis_label(kind: str, step_name: str) -> str:
    return metric_title(step_name if kind == "step" else kind).replace("_", " ")


def axis_title(axis: Axis) -> str:
    if axis.kind == "energy":
        return f"GPU energy, {PAGE_ENERGY_UNIT.get() or 'Wh'}"
    if axis.is_count:
        label = axis_label(axis.kind, axis.step_name)
        return "Point number" if label == "Point" else as_text(label)
    if axis.kind in ("elapsed", "clock", "folded") and axis.timeline.estimated_clock:
        alone = len(axis.timeline.alignment.placements) == 1
        return "Elapsed time, estimated" if alone else "The training log's times are estimated"
    return TITLES.get(axis.kind, "")


def x_ticks(axis: Axis, start: float, end: float, width_px: float) -> dict[str, Any]:
    count = max(width_px / PX_PER_TICK, 2)
    if axis.kind == "stretched":
        return {"nticks": int(count) + 1, "ticksuffix": "%"}
    if axis.kind not in ("elapsed", "clock", "folded") or max(abs(start), abs(end)) > 1e10:
        whole = axis.kind in ("step", "sample") and 2 <= end - start <= count
        spacing = {"dtick": 1} if whole else {"nticks": int(count) + 1}
        if axis.log:
            most = width_px / PX_PER_LOG_TICK
            spacing = round_ticks(math.log10(start), math.log10(end), most, log=True)
        return spacing | {"exponentformat": "SI extended", "separatethousands": True}
    step_s = _round_step((end - start) / count)
    decimals = min(max(-math.floor(math.log10(step_s)), 0), 6)
    if decimals and axis.kind == "clock":
        step_s = _round_step(step_s * 1.3)
    zero_s = (clock_zero_s(axis) or 0.0) if axis.kind == "clock" else 0.0
    first, last = math.ceil((start + zero_s) / step_s), math.floor((end + zero_s) / step_s)
    ticks_s = np.arange(first, last + 1) * step_s
    if axis.kind == "clock":
        labels = [_clock_label(tick_s, step_s, decimals, is_dated(axis)) for tick_s in ticks_s]
    elif step_s >= 3600:
        labels = [f"{tick_s / 3600:,.0f} h" for tick_s in ticks_s]
    else:
        labels = [format_moment(tick_s, decimals) for tick_s in ticks_s]
    places, px_per_s = (ticks_s - zero_s).tolist(), width_px / (end - start)
    if labels:
        # Plotly centres a label on its tick. Blanks after the last move it clear of the edge.
        over_px = len(labels[-1]) * CHAR_PX / 2 - (end - places[-1]) * px_per_s - RIGHT_PX
        labels[-1] += "\N{FIGURE SPACE}" * math.ceil(2 * over_px / CHAR_PX)
    ticks = {"tickvals": places, "ticktext": labels}
    return ticks | {"tickmode": "array", "ticklabeloverflow": "allow"}


def _round_step(least_s: float) -> float:
    return next((step_s for step_s in ROUND_STEPS_S if step_s >= least_s), ROUND_STEPS_S[-1])


def _clock_label(tick_s: float, step_s: float, decimals: int, dated: bool) -> str:
    moment = datetime.fromtimestamp(round(tick_s, decimals), UTC)
    if dated and tick_s % DAY_S == 0:
        return f"{moment.day} {moment:%b}"
    if decimals:
        return f"{moment:%H:%M:%S.%f}"[: 9 + decimals]
    return f"{moment:%H:%M}" if step_s >= 60 else f"{moment:%H:%M:%S}"
