"""Words a forecast, for the page and the terminal alike."""

import math
from collections.abc import Callable
from datetime import UTC, datetime

from wattline.analysis.energy.cost import Tariff
from wattline.analysis.forecast import Forecast
from wattline.analysis.units import format_count, format_duration, format_energy, format_money

LONGEST_DATED_S = 365 * 86_400


def forecast_figures(forecast: Forecast, tariff: Tariff) -> list[tuple[str, str, str]]:
    """Return a label, a value and a detail for the progress and for each figure that is known."""
    done = f"{forecast.done:,.1f}".removesuffix(".0")
    length = f"{done} of {format_count(forecast.length)} {forecast.unit}s"
    whence = "as you set it" if forecast.basis == "you" else f"from {forecast.basis}"
    figures = [("Progress", f"{math.floor(100 * forecast.fraction)}%", f"{length}, {whence}")]

    def add(
        label: str, write: Callable[[float], str], value: float | None, ends: list[float] | None
    ) -> None:
        if value is not None and ends:
            figures.append((label, f"about {write(value)}", " to ".join(map(write, ends))))

    def clock(left_s: float) -> str:
        now = datetime.fromtimestamp((forecast.ends_at or 0) - forecast.seconds_left, UTC)
        end = datetime.fromtimestamp(now.timestamp() + left_s, UTC).astimezone()
        return end.strftime("%H:%M" if end.date() == now.astimezone().date() else "%d %b, %H:%M")

    left = forecast.seconds_left, forecast.seconds_range
    add("Time left" if forecast.ends_at else "Time left, if it goes on", _rough_duration, *left)
    if forecast.ends_at and left[1][1] < LONGEST_DATED_S:
        add(f"End, {datetime.fromtimestamp(forecast.ends_at, UTC).astimezone():%Z}", clock, *left)
    add("Final GPU energy", format_energy, forecast.energy_j, forecast.energy_range_j)
    add(
        "Final measured energy",
        format_energy,
        forecast.measured_energy_j,
        forecast.measured_range_j,
    )
    priced = forecast.priced(tariff)
    add("Final cost", lambda it: format_money(it, tariff.currency), priced.cost, priced.cost_range)
    return figures


def _rough_duration(seconds: float) -> str:
    return f"{seconds:.0f} s" if seconds < 120 else format_duration(60 * round(seconds / 60))
