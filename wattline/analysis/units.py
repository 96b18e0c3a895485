"""Formats figures with their units. An unknown figure is written as a dash."""

import math
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from functools import wraps
from typing import Literal

DASH = "–"
J_PER_WH = 3600.0
PREFIXES = ((1e9, "G"), (1e6, "M"), (1e3, "k"), (1.0, ""), (1e-3, "m"), (1e-6, "µ"), (1e-9, "n"))

EnergyUnit = Literal["Wh", "J"]
# The unit of every energy on the page that is being drawn. It is None outside a page.
PAGE_ENERGY_UNIT: ContextVar[EnergyUnit | None] = ContextVar("page_energy_unit", default=None)


def _dash_if_unknown(write: Callable[[float], str]) -> Callable[[float | None], str]:
    @wraps(write)
    def checked(value: float | None) -> str:
        return DASH if value is None or not math.isfinite(value) else write(value)

    return checked


def _digits(value: float, significant: int) -> str:
    """Write a number without an exponent, with at least this many significant digits."""
    whole = math.floor(math.log10(abs(value))) + 1 if value else significant
    return f"{value:,.{min(max(significant - whole, 0), 6)}f}"


def _energy_in(unit: EnergyUnit, energy_j: float, significant: int) -> str:
    value = energy_j / J_PER_WH if unit == "Wh" else energy_j
    size = 1.0 if 0.1 <= abs(value) < 1 else abs(value)  # 0.5 Wh reads better than 500 mWh
    factor, prefix = next((each for each in PREFIXES if size >= each[0]), (1.0, ""))
    return f"{_digits(value / factor, significant)} {prefix}{unit}"


@_dash_if_unknown
def format_energy(energy_j: float) -> str:
    """Write an energy in the page's unit; outside a page, in joules."""
    return _energy_in(PAGE_ENERGY_UNIT.get() or "J", energy_j, 3)


@_dash_if_unknown
def format_watt_hours(energy_j: float) -> str:
    """Write a headline energy to four digits, in watt-hours unless the page's unit is joules."""
    return _energy_in(PAGE_ENERGY_UNIT.get() or "Wh", energy_j, 4)


def work_per_figure(unit: str, energy_j: float) -> tuple[int, str]:
    """Return how many steps, samples or tokens to give the energy of, and that amount in words.

    One sample takes millionths of a watt-hour, so a page in Wh gives the energy of many. So
    does a page in joules for what takes under a microjoule, as a FLOP does.
    """
    least_j = 0.1 * J_PER_WH if PAGE_ENERGY_UNIT.get() == "Wh" else 1e-6
    if not 0 < energy_j < least_j:
        return 1, unit
    power = math.ceil(math.log(least_j / energy_j, 1000))
    amount = f"1{'kMBT'[power - 1]}" if power < 5 else f"1e{3 * power}"
    return 1000**power, f"{amount} {unit}s"


@_dash_if_unknown
def format_power(power_w: float) -> str:
    return f"{_digits(power_w, 3)} W"


@_dash_if_unknown
def format_memory(memory_mib: float) -> str:
    return f"{memory_mib / 1024:,.2f} GiB" if abs(memory_mib) >= 1024 else f"{memory_mib:.0f} MiB"


@_dash_if_unknown
def format_duration(seconds: float) -> str:
    if seconds < 1:
        return f"{seconds * 1000:.3g} ms" if seconds else "0 s"
    if seconds < 119.95:
        return f"{seconds:.1f} s"
    for large_s, large, small_s, small in ((60, "min", 1, "s"), (3600, "h", 60, "min")):
        whole, rest = divmod(round(seconds / small_s), large_s // small_s)
        if whole < (60 if large == "min" else 48):
            return f"{whole} {large} {rest} {small}" if rest else f"{whole} {large}"
    days = seconds / 86_400
    return f"{days:.1f} days" if days < 730 else f"{days / 365.25:.1f} years"


def format_about(seconds: float) -> str:
    """Write an estimated duration, which from ten seconds up has no decimals."""
    return f"about {f'{seconds:.0f} s' if 10 <= seconds < 119.5 else format_duration(seconds)}"


def format_shift(shift_s: float) -> str:
    """Write a signed duration to the millisecond, as +8 h or -5 h 30 min."""
    minutes, milliseconds = divmod(round(abs(shift_s) * 1000), 60_000)
    parts = {"h": minutes // 60, "min": minutes % 60, "s": milliseconds / 1000}
    text = " ".join(f"{count:.12g} {unit}" for unit, count in parts.items() if count)
    return f"{'-' if shift_s < 0 else '+'}{text}" if text else "0 s"


def format_moment(elapsed_s: float, decimals: int = 0) -> str:
    """Write an elapsed time as 1:14 or 2:01:14."""
    minutes, seconds = divmod(round(abs(elapsed_s), decimals), 60)
    hours, minutes = divmod(int(minutes), 60)
    lead = f"{hours}:{minutes:02d}" if hours else str(minutes)
    width = decimals + 3 if decimals else 2
    return f"{'−' if elapsed_s < 0 else ''}{lead}:{seconds:0{width}.{decimals}f}"


@_dash_if_unknown
def format_value(value: float) -> str:
    """Write a metric's value to four significant digits."""
    return f"{value:,.0f}" if 1e4 <= abs(value) < 1e12 else f"{value:.4g}"


@_dash_if_unknown
def format_count(count: float) -> str:
    return f"{count:,.0f}" if count == round(count) else f"{count:,.2f}"


@_dash_if_unknown
def format_share(fraction: float) -> str:
    return f"{fraction:.1%}" if 0 < abs(fraction) < 0.095 else f"{fraction:.0%}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(items: Sequence[str]) -> str:
    """Join one or more items as in a sentence: "a, b and c"."""
    return " and ".join(filter(None, [", ".join(items[:-1]), items[-1]]))


def shortened(text: str, max_chars: int) -> str:
    return text if len(text) <= max_chars else f"{text[: max_chars - 1]}…"


@_dash_if_unknown
def format_mass(mass_g: float) -> str:
    return f"{_digits(mass_g / 1000, 3)} kg" if mass_g >= 1000 else f"{_digits(mass_g, 3)} g"


def format_money(amount: float | None, currency: str | None) -> str:
    if amount is None:
        return DASH
    return f"{f'{amount:,.2f}' if amount >= 1 else _digits(amount, 2)} {currency or ''}".strip()
