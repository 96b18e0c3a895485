"""What each figure is called and how it is written, by its key in the JSON outputs."""

import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from wattline.analysis import units
from wattline.analysis.scores.spread import Spread
from wattline.analysis.units import format_count, format_energy, format_power, format_value

Writer = Callable[[Any], str]


class Figure(NamedTuple):
    title: str
    write: Writer
    work: int = 1  # the steps, samples or tokens that an energy is given for


def format_figure(value: float | None) -> str:
    """Write four significant digits, and keep trailing zeros so that a column lines up."""
    if not value or not 1e-4 <= abs(value) < 1e12:
        return format_value(value)
    return f"{value:,.{max(3 - math.floor(math.log10(abs(value))), 0)}f}"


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
