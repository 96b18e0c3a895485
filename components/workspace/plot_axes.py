"""The range and the labels of each axis of a workspace's plot."""

import math
from collections.abc import Iterable
from typing import TypedDict

from wattline.analysis.scores.settings import Value, natural_order, written
from wattline.components.chart.ticks import decimal_step

MAX_TICKS = 8
MAX_LABELLED_VALUES = 10  # up to here, each value of a setting has its own label
LOG_RATIO = 8  # settings that span this ratio get a logarithmic axis
MARGIN = 0.06  # of the values' span, on each side


class PlotAxis(TypedDict):
    title: str
    range: tuple[float, float]
    ticks: list[tuple[float, str]]  # each with its place


def number_axis(title: str, values: Iterable[float]) -> PlotAxis:
    low, high = _range(values)
    step = decimal_step((high - low) / MAX_TICKS, finest=1e-300)
    style = f",.{max(-math.floor(math.log10(step)), 0)}f" if 1e-6 <= step < 1e9 else ".12g"
    places = [n * step for n in range(math.ceil(low / step), math.floor(high / step) + 1)]
    return PlotAxis(title=title, range=(low, high), ticks=[(p, format(p, style)) for p in places])


def setting_axis(key: str, values: set[Value]) -> tuple[PlotAxis, dict[Value, float]]:
    """Returns the axis for a setting, and where each of its values lies on it."""
    ordered = sorted(values, key=natural_order)
    numbers = [value for value in ordered if not isinstance(value, str)]
    numeric = bool(numbers) and len(numbers) == len(ordered)
    logarithmic = numeric and numbers[0] > 0 and numbers[-1] >= LOG_RATIO * numbers[0]
    places: dict[Value, float] = {value: number for number, value in enumerate(ordered)}
    if numeric:
        places = {value: math.log10(value) if logarithmic else float(value) for value in numbers}
    axis = number_axis(key, places.values())
    if len(ordered) <= MAX_LABELLED_VALUES or not numeric:
        axis["ticks"] = [(places[value], written(value)) for value in ordered]
    elif logarithmic:
        axis["ticks"] = _log_ticks(*axis["range"])
    return axis, places


def _range(values: Iterable[float]) -> tuple[float, float]:
    ordered = sorted(values) or [0.0]
    low, high = ordered[0], ordered[-1]
    size = max(abs(low), abs(high), 1e-290) if low or high else 1.0
    # Values that differ only by rounding are drawn as the same.
    room = MARGIN * (high - low if high - low > 1e-9 * size else size)
    return low - room, high + room


def _log_ticks(low: float, high: float) -> list[tuple[float, str]]:
    """Labels powers of ten, and on a short axis their doubles and halves too."""
    every = math.ceil((high - low) / MAX_TICKS)
    powers = [power for power in range(math.floor(low), math.ceil(high)) if power % every == 0]
    factors = (1, 2, 5) if high - low < 3 else (1,)
    ticks = [(power + math.log10(n), float(f"{n}e{power}")) for power in powers for n in factors]
    return [(at, f"{value:g}") for at, value in ticks if low <= at <= high and 0 < value < math.inf]
