"""What each figure is called and how it is written, for the page and the terminal alike."""

import math
from collections.abc import Callable, Iterable, Mapping
from datetime import UTC, datetime
from typing import Any, NamedTuple

from wattline.analysis import units
from wattline.analysis.energy.cost import Tariff
from wattline.analysis.forecast import Forecast
from wattline.analysis.scores.spread import Spread
from wattline.analysis.units import format_count, format_energy, format_power, format_value

Writer = Callable[[Any], str]
LONGEST_DATED_S = 365 * 86_400


class Figure(NamedTuple):
    title: str
    write: Writer
    work: int = 1  # the steps, samples or tokens that an energy is given for


def format_figure(value: float | None) -> str:
    """Write four significant digits, and keep trailing zeros so that a column lines up."""
    if not value or not 1e-4 <= abs(value) < 1e12:
        return format_value(value)
    return f"{value:,.{max(3 - math.floor(math.log10(abs(value))), 0)}f}"


# By its key in the JSON outputs.
DESCRIBED = {
    "best": Figure("Best", format_figure),
    "duration_s": Figure("Duration", units.format_duration),
    "seconds": Figure("Time", units.format_duration),
    "energy_j": Figure("GPU energy", format_energy),
    "cpu_energy_j": Figure("CPU energy", format_energy),
    "ram_energy_j": Figure("RAM energy", format_energy),
    "counter_energy_j": Figure("Energy by the counter", format_energy),
    "corrected_energy_j": Figure("Corrected", format_energy),
    "uncertainty_j": Figure("±", format_energy),
    "corrected_power_w": Figure("Power", format_power),
    "mean_power_w": Figure("Mean power", format_power),
    "summed_peak_power_w": Figure("Peak power, summed", format_power),
    "peak_power_w": Figure("Peak power of one GPU", format_power),
    "peak_memory_mib": Figure("Peak memory", units.format_memory),
    "samples": Figure("Power readings", format_count),
    "dictionary_types": Figure("Dictionary", format_count),
    "unk_percent": Figure("Unknown words", lambda it: f"{format_value(it)}%"),
}
DATASET_KEYS = ("dictionary_types", "sentences", "tokens", "unk_percent")


def described(key: str) -> Figure:
    """Return a figure's description. Any other key holds text or a count."""
    return DESCRIBED.get(key) or Figure(key.capitalize(), _text_or_count)


def _text_or_count(value: str | float | None) -> str:
    return value if isinstance(value, str) else format_count(value)


def titles(keys: Iterable[str]) -> list[str]:
    return [described(key).title for key in keys]


def cells(record: Mapping[str, Any], keys: Iterable[str]) -> list[str]:
    return [described(key).write(record.get(key)) for key in keys]


def with_spread(spread: Spread, write: Writer) -> str:
    """Write a mean and its standard deviation in one unit, to the same decimals."""
    text = write(spread.mean)
    number, _, unit = text.partition(" ")
    if spread.sd is None or spread.mean is None:
        return text
    is_decimal = unit in ("", "s", "ms") or unit.endswith(("J", "Wh", "g"))  # unlike minutes
    if not is_decimal or "e" in number or not spread.mean:
        return f"{text} ± {write(spread.sd)}"
    # The mean was scaled by a power of ten, and for watt-hours by 3600 too.
    base = units.J_PER_WH if unit.endswith("Wh") else 1.0
    ratio = float(number.replace(",", "")) / (spread.mean / base) or 1.0
    sd = spread.sd / base * 10.0 ** round(math.log10(ratio))
    return f"{number} ± {sd:,.{len(number.partition('.')[2])}f} {unit}".strip()


def forecast_figures(forecast: Forecast, tariff: Tariff) -> list[tuple[str, str, str]]:
    """Return a label, a value and a detail for the progress and for each figure that is known."""
    done = f"{forecast.done:,.1f}".removesuffix(".0")
    length = f"{done} of {format_count(forecast.length)} {forecast.unit}s"
    whence = "as you set it" if forecast.basis == "you" else f"from {forecast.basis}"
    figures = [("Progress", f"{math.floor(100 * forecast.fraction)}%", f"{length}, {whence}")]

    def add(label: str, write: Writer, value: float | None, ends: list[float] | None) -> None:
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
    measured = forecast.measured_energy_j, forecast.measured_range_j
    add("Final measured energy", format_energy, *measured)
    priced, currency = forecast.priced(tariff), tariff.currency
    add("Final cost", lambda it: units.format_money(it, currency), priced.cost, priced.cost_range)
    return figures


def _rough_duration(seconds: float) -> str:
    whole_minutes_s = 60 * round(seconds / 60)
    return f"{seconds:.0f} s" if seconds < 120 else units.format_duration(whole_minutes_s)
