"""Converts energy to money and CO2, to energy per unit of work, and to energy to a target."""

import math
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, compress

import numpy as np

from wattline.analysis import units
from wattline.analysis.clocks.alignment import Placement, counting_markers
from wattline.analysis.energy import pace
from wattline.analysis.energy.sensor import Correction, NoCorrection
from wattline.analysis.files.source import Intervals
from wattline.analysis.metrics.resume import JoinedSeries
from wattline.analysis.timeline import Metric, Timeline
from wattline.columns.arrays import Floats

MAX_CURRENCY_CHARS = 8
SENSOR_ERROR = 0.03  # an allowance for the sensor itself; see docs/sweeps.md

USUAL_UNITS = ("step", "sample", "token")

Unit = str  # one of those, or what any other logged count counts


@dataclass(frozen=True)
class Tariff:
    """What a kWh costs in money and in CO2. A value out of range raises ValueError."""

    price_per_kwh: float | None = None
    currency: str | None = None
    grid_g_per_kwh: float | None = None
    pue: float | None = None  # the facility's energy over the equipment's; 1 if not given

    def __post_init__(self) -> None:
        for value, what, least, most in (
            (self.price_per_kwh, "price of a kWh", 0, 1_000_000),
            (self.grid_g_per_kwh, "grid's grams of CO2 for a kWh", 0, 5_000),
            (self.pue, "PUE", 1, 10),
        ):
            is_valid = isinstance(value, int | float) and least <= value <= most
            if value is not None and not is_valid:
                raise ValueError(f"The {what} must be a number from {least:,} to {most:,}.")
        if len(self.currency or "") > MAX_CURRENCY_CHARS:
            raise ValueError(f"The currency can have at most {MAX_CURRENCY_CHARS} characters.")

    def describe(self) -> str:
        """Write the rates, as in "0.3 EUR and 400 g of CO₂ per kWh, with a PUE of 1.2"."""
        given = (self.price_per_kwh, self.currency or ""), (self.grid_g_per_kwh, "g of CO₂")
        rates = " and ".join(f"{rate:g} {unit}".strip() for rate, unit in given if rate is not None)
        rates = "a price of " * (self.price_per_kwh is not None and not self.currency) + rates
        return f"{rates} per kWh" + (f", with a PUE of {self.pue:g}" if self.pue else "")


NO_RATES = Tariff()


def given_rates(
    price: float | None = None,
    currency: str | None = None,
    co2_per_kwh: float | None = None,
    pue: float | None = None,
) -> Tariff:
    """Return the rates that a user has typed, or raise ValueError."""
    tariff = Tariff(price, currency, co2_per_kwh, pue)
    if 0 < (co2_per_kwh or 0) < 1:  # no grid is so clean
        raise ValueError("Give the CO2 of a kWh in grams: 400, not 0.4.")
    return tariff


@dataclass(frozen=True)
class Bill:
    money: float | None
    co2_g: float | None

    def to_json(self) -> dict[str, float | None]:
        return {"cost": self.money, "co2_kg": self.co2_g and self.co2_g / 1000}

    def written(self, tariff: Tariff) -> dict[str, str]:
        """Return the amounts for which there is a rate, by their titles."""
        cost, co2 = units.format_money(self.money, tariff.currency), units.format_mass(self.co2_g)
        rates = tariff.price_per_kwh, tariff.grid_g_per_kwh
        return dict(compress([("Cost", cost), ("CO₂", co2)], (rate is not None for rate in rates)))


def measured_j(*parts_j: float | None) -> float | None:
    """Return the sum of those of the GPUs', the CPU's and the RAM's energy that are known."""
    known_j = [part_j for part_j in parts_j if part_j is not None]
    return sum(known_j) if known_j else None


def bill(energy_j: float | None, tariff: Tariff) -> Bill:
    """Return the price and the CO2 of this much energy."""
    if energy_j is None:
        return Bill(None, None)
    kwh = energy_j / units.J_PER_WH / 1000 * (tariff.pue or 1)
    rates = (tariff.price_per_kwh, tariff.grid_g_per_kwh)
    return Bill(*(None if rate is None else rate * kwh for rate in rates))


def job_bill(timeline: Timeline, tariff: Tariff) -> Bill:
    host_j = timeline.host.energy_j(*timeline.span)
    return bill(measured_j(timeline.energy_j, *host_j.values()), tariff)


@dataclass(frozen=True)
class UnitCost:
    """The energy of one step, sample or token. `basis` tells the user how it was worked out."""

    per: Unit
    energy_j: float
    basis: str
    guessed: bool = False  # it rests on a guess about what a logged number counts


def unit_costs(timeline: Timeline, correction: Correction | NoCorrection) -> list[UnitCost]:
    """Return the energy per step, sample, token or other count, each by its most direct method."""
    group = timeline.phased
    marked = group and group.meter and not group.inferred and len(group.gpus) == len(timeline.gpus)
    best = (correction.by_kind(timeline) or timeline.by_kind()) if marked else None
    train_w = best["train"].power_w if best else None
    by_markers = _by_markers(timeline, correction, train_w)
    methods = [chain(by_markers, _by_steps(timeline, "step"))]
    logged = [pace.unit_of(it.metric) for it in timeline.counts if not it.is_step]
    for per in dict.fromkeys(it for it in (*USUAL_UNITS, *logged) if it != "step"):
        by_rate = _by_rate(timeline, per, train_w)
        by_steps = _by_steps(timeline, per) if per == "sample" else ()
        methods.append(chain(_by_count(timeline, per), by_rate, by_steps))
    return [cost for method in methods if (cost := next(method, None))]


def _by_markers(
    timeline: Timeline, correction: Correction | NoCorrection, train_w: float | None
) -> Iterator[UnitCost]:
    """Divide the train energy by the number of marked steps."""
    seconds = timeline.by_kind()["train"].seconds
    if not (timeline.phased and train_w and seconds):
        return
    for placement in timeline.phased.placements:
        if markers := counting_markers(placement.source, "step"):
            name, intervals = markers
            energy = "corrected train" if isinstance(correction, Correction) else "train"
            if count := steps_in_job(timeline, placement, intervals):
                basis = f"{energy} energy over {units.counted(count, f'{name} interval')}"
                yield UnitCost("step", train_w * seconds / count, basis)


def steps_in_job(timeline: Timeline, placement: Placement, steps: Intervals) -> int:
    """Count the marked steps that start within the job."""
    if not timeline.span_chosen:
        return len(steps)
    start_s, end_s = placement.scale.back(np.array(timeline.span))
    return int(np.diff(steps.starts_s.searchsorted([start_s - 1e-6, end_s - 1e-6]))[0])


def _by_steps(timeline: Timeline, per: Unit) -> Iterator[UnitCost]:
    """Divide energy by the rise of a log's step counter, if that counts `per`.

    Some logs count samples where others count steps, as in `[640/60000]`.
    """
    stepped = [m for m in timeline.metrics if m.id.split == "train" and m.series.has("step")]
    # A file has one counter, which its longest series shows best.
    counts: dict[Placement, Unit | None] = {}
    for metric in sorted(stepped, key=lambda metric: -len(metric.curve)):
        if (file := metric.placement) not in counts:
            other = None if pace.named(timeline, pace.TOKEN_RATE) else "sample"
            counts[file] = other if pace.steps_count_samples(timeline, metric) else "step"
        if counts[file] == per:
            for cost in _by_progress(timeline, metric, per, metric.series.keys("step")):
                guess = "; that its counter is of samples, and not of steps, is a guess"
                guessed = UnitCost(per, cost.energy_j, cost.basis + guess, True)
                yield cost if per == "step" else guessed


def _by_count(timeline: Timeline, per: Unit) -> Iterator[UnitCost]:
    """Divide energy by the rise of a logged count, such as `consumed_samples`."""
    for count in timeline.counts:
        if not count.is_step and pace.unit_of(count.metric) == per:
            yield from _by_progress(timeline, count.metric, per, count.against(count.metric).keys)


def _by_progress(timeline: Timeline, metric: Metric, per: Unit, done: Floats) -> Iterator[UnitCost]:
    """Divide energy by the rise of `done`, over the series' longest part without a restart."""
    if not timeline.joined(metric):
        return
    curve = metric.curve
    pieces = metric.series.pieces if isinstance(metric.series, JoinedSeries) else []
    files = np.cumsum([0, *(rows for _, rows in pieces)])
    bounds = np.unique(np.concatenate([curve.backs, curve.breaks, files, [len(curve)]]))
    longest = int(np.diff(bounds).argmax())
    lo, hi = bounds[longest : longest + 2]
    read = np.array([log.span for gpu in timeline.gpus for log in gpu.power_logs])
    start, end = curve.scale.back(np.clip([read.min(), read.max()], *metric.within))
    keys = curve.keys[lo:hi]
    first, last = lo + keys.searchsorted(start), lo + keys.searchsorted(end, "right") - 1
    if first < last and (count := float(done[last] - done[first])) > 0:
        energy_j = timeline.spent_j(metric, curve.point(first).at, curve.point(last).at)
        if energy_j:
            amount = units.format_value(count) if count >= 1e12 else units.format_count(count)
            basis = f"all energy while the log counted {amount} {per}s, over that count"
            yield UnitCost(per, energy_j / count, basis)


def _by_rate(timeline: Timeline, per: Unit, train_w: float | None) -> Iterator[UnitCost]:
    """Divide power by a logged rate, such as samples a second."""
    pattern = {"sample": pace.SAMPLE_RATE, "token": pace.TOKEN_RATE}.get(per)
    for rate in pace.job_rates(timeline, pattern) if pattern else ():
        metric = rate.metric
        power_w = train_w or timeline.meter.between(*np.clip(metric.curve.span, *metric.within))[1]
        if timeline.joined(metric) and power_w:
            power, name = "train" if train_w else "mean", metric.id.name
            median = units.format_value(pace.typical(metric))
            basis = f"{power} power over the median {name} of {median}"
            basis += f", times {rate.gpus} GPUs" * (rate.gpus > 1)
            if rate.guessed:
                whose = "each GPU" if rate.gpus > 1 else "all the GPUs together"
                basis += f"; that it is for {whose} is a guess. To settle it, rename that series"
                basis += f" to {name}_per_gpu or {name}_total"
            yield UnitCost(per, power_w / rate.per_s, basis, rate.guessed)


def energy_uncertainty_j(timeline: Timeline, start_s: float, end_s: float) -> float | None:
    """Return how far the energy that was read in a range may be from the true one.

    It allows for the sensor's own error, for one reading's worth at the ends, and for unread time.
    """
    meter = timeline.meter
    energy_j, power_w = meter.between(start_s, end_s)
    if energy_j is None or power_w is None:
        return None
    unread_s = float(meter.unread_s(np.array([start_s, end_s]))[0])
    # Totals from a counter are exact at their ends, however far apart.
    edge_s = 0 if all(gpu.totals_only for gpu in timeline.gpus) else meter.interval_s
    return math.hypot(SENSOR_ERROR * energy_j, power_w * edge_s, power_w * unread_s)


@dataclass(frozen=True)
class TargetReached:
    at: float
    step: float | None
    value: float
    seconds: float | None  # from the start of the job, without its waits
    energy_j: float | None


def reach(timeline: Timeline, metric: Metric, target: float) -> TargetReached | None:
    """Find when a metric first reached a target, and the time and energy that took.

    It is None if the target was never reached, or if the metric has no better direction.
    """
    better, curve = metric.direction, metric.curve

    def reaches(lo: int, hi: int) -> bool:
        rows = curve.track.extremes(lo, hi)
        return bool(rows and better * curve.values[rows[better > 0]] >= better * target)

    lo, hi = metric.job_rows.start, metric.job_rows.stop
    if not better or math.isnan(target) or not reaches(lo, hi):
        return None
    row = bisect_left(range(hi), True, lo, key=lambda last: reaches(lo, last + 1))
    point, start = curve.point(row), timeline.group_of(metric.placement).span[0]
    step = float(metric.series.keys("step")[row]) if metric.series.has("step") else None
    seconds = timeline.seconds(start, point.at) if timeline.has_times(metric) else None
    energy_j = timeline.spent_j(metric, start, point.at)
    return TargetReached(point.at, step, point.value, seconds, energy_j)
