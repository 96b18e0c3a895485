"""Corrects train and eval energy for a power sensor whose readings lag behind the GPU.

Such a sensor credits some of each phase's energy to the next. `correct` fits the lag, and the
`Correction` moves that energy back. docs/energy.md has the method and its measured errors.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from wattline.analysis.energy import lag
from wattline.analysis.energy.lag import SensorFit, seconds_by_kind
from wattline.analysis.kinds import KINDS, SHADED, Kind
from wattline.analysis.timeline import TiedSources, TimeAndEnergy, Timeline
from wattline.analysis.units import format_duration, format_share
from wattline.columns.arrays import Floats, rise_between, spread_rows

MIN_FIT = 0.6  # the share of the variance explained; it is less if train and eval draw alike
MIN_READINGS = 12  # near changes of kind
MAX_INTERVAL_S = 2.5
# A correction is used if train and eval are each this sure, or far surer than they are as read.
MAX_DOUBT = 0.1  # of the kind's energy
MAX_DOUBT_OF_MOVED = 0.5  # of the energy by which it is corrected
MAX_POWER_DOUBT = 0.25  # past this, a kind's power is not given
USUAL_WINDOW_S = 1.0  # of recent NVIDIA GPUs; assumed where the run does not tell
USUAL_LAG_S = 0.6  # half of that window, and a delay
MIN_WARNED_SHARE = 0.02  # uncorrected phases get a warning if that lag would change them this much
MIN_RANGE_BLURS = 5  # a range is corrected if it is this many times the window, delay and interval
MAX_BLOCKS = 512  # of a kind; these stand for the rest
RIVAL_BLOCKS = 64
BLUR_POINTS = 16
MODEL_DOUBT = 0.05  # of the energy moved: no real sensor has exactly a response that is tried
MISFIT_DOUBT = 0.1  # of the energy moved, times the share of power's swing that the fit misses
MAX_INSTANT_AGE_S = 0.4  # an instantaneous reading looks back no further
SAMPLING_WINDOW_S = 0.3  # a sensor with a shorter window may not watch all of the time
SWING_SHARE, SWING_S = 0.15, 0.3  # scatter this wide and this slow may be aliasing
ALIASING = " If the load repeats in step with the sensor's updates, the total may be wrong too."
GAIN_NOTE = "The sensor's own gain comes on top: 0.93 to 1.03 times a meter on five tested cards."


@dataclass(frozen=True)
class NoCorrection:
    """Why a run's energy by kind is left as it was read."""

    reason: str
    warning: str | None = None  # set where the figures as read may be noticeably wrong
    window_s = USUAL_WINDOW_S

    def by_kind(self, timeline: Timeline, *span: float) -> dict[Kind, TimeAndEnergy]:
        return {}


@dataclass(frozen=True)
class Correction:
    """A sensor's fitted lag, with which the energy of any range can be corrected.

    It holds no readings, so it is small enough to cache, and `by_kind` takes the timeline again.
    """

    lag: SensorFit
    interval_s: float  # between readings
    # Where the log also has instantaneous readings, `lag` describes those, and the usual readings
    # average them over this window.
    averaging_s: float = 0.0
    # For each kind, how far other assumptions would move the energy of each of its stretches.
    model_doubt_j: tuple[float, ...] = (0.0,) * len(KINDS)
    warning = None

    @property
    def window_s(self) -> float:
        """The time that each reading averages over; 0 for an instantaneous sensor."""
        return _noticeable(self.averaging_s or self.lag.window_s)

    @property
    def delay_s(self) -> float:
        """How late the readings are; negative where the phases were stamped later still."""
        return _noticeable(self.lag.delay_s + (self.lag.window_s / 2 if self.averaging_s else 0))

    @property
    def _blur_s(self) -> float:
        """How far from a change of kind the readings are affected."""
        return self.lag.window_s + abs(self.lag.delay_s) + self.interval_s

    def by_kind(
        self, timeline: Timeline, start: float = -np.inf, end: float = np.inf
    ) -> dict[Kind, TimeAndEnergy]:
        """Return each kind's corrected energy in a range; nothing if the range is too short.

        Energy only moves between the kinds, so they still add up to what was measured.
        """
        if (group := timeline.phased) is None:
            return {}
        read = list(timeline.by_kind(start, end).values())
        read_j = np.array([usage.energy_j or 0.0 for usage in read])
        covered_s = np.array([j / (u.power_w or 1) for j, u in zip(read_j, read, strict=True)])
        if covered_s.sum() < MIN_RANGE_BLURS * self._blur_s:
            return {}
        moved_j, doubt_j = self._moved(group, max(start, group.span[0]), min(end, group.span[1]))
        if not self.averaging_s and self.lag.window_s < max(SAMPLING_WINDOW_S, self.interval_s):
            # What the GPU did between two looks is unknown, and a periodic load can hide there.
            unseen_j = self.lag.scatter_w * np.sqrt(covered_s * self.lag.scatter_lasts_s)
            doubt_j = np.hypot(doubt_j, 2 * unseen_j)
        energy_j = np.maximum(read_j + moved_j, 0) * (covered_s > 0)
        if not energy_j.any():
            return {}
        # What the sensor still owed at the range's two ends is shared out in proportion.
        shared_j = energy_j * (read_j.sum() / energy_j.sum() - 1)
        energy_j, doubt_j = energy_j + shared_j, np.hypot(doubt_j, shared_j) * (covered_s > 0)
        sure = doubt_j < MAX_POWER_DOUBT * energy_j
        return {
            kind: TimeAndEnergy(
                energy_j=None if read[i].energy_j is None else float(energy_j[i]),
                power_w=float(energy_j[i] / covered_s[i]) if sure[i] else None,
                uncertainty_j=float(doubt_j[i]),
            )
            for i, kind in enumerate(KINDS)
        }

    def _moved(self, group: TiedSources, start: float, end: float) -> tuple[Floats, Floats]:
        """Return the energy to add to each kind's readings, and its uncertainty."""
        fit, moved_j, doubt_j = self.lag, [], []
        instant = lag.with_instant_power(group) if self.averaging_s else None
        misfit = MODEL_DOUBT + MISFIT_DOUBT * np.sqrt(1 - fit.fit)
        for kind, (edges, weights, shares) in enumerate(_sample_pieces(group, start, end)):
            seconds = edges[1] - edges[0]
            each_j = self._lacking_j(group, edges)
            modelled_j = shares @ each_j
            if instant:
                owed_j = partial(lag.still_in_window_j, instant, self.averaging_s)
                each_j += rise_between(owed_j, edges)
            moved_j.append(shares @ each_j)
            exposed_s = np.minimum(seconds, self._blur_s)
            averaged_s = np.minimum(seconds, self.averaging_s / 2)
            step_w = max(abs(fit.power_w[kind] - other_w) for other_w in fit.power_w[:2])
            variances = [
                (misfit * modelled_j) ** 2,
                (fit.power_sd_w[kind] * shares @ exposed_s) ** 2,
                (step_w * fit.shift_sd_s * shares @ exposed_s / self._blur_s) ** 2,
                # A change falls anywhere between two readings, and no two blocks are alike.
                step_w**2 * shares @ np.minimum(seconds, self.interval_s) ** 2 / 6,
                fit.scatter_w**2 * shares @ (exposed_s + averaged_s) ** 2,
                shares @ (weights - 1) * (each_j.var() if len(each_j) else 0),
            ]
            model_j = self.model_doubt_j[kind] * shares.sum()
            doubt_j.append(np.hypot(2 * np.sqrt(sum(variances)), model_j))
        return np.array(moved_j), np.array(doubt_j)

    def with_rivals(
        self, group: TiedSources, rivals: list[tuple[float, SensorFit]]
    ) -> "Correction":
        """Return a copy whose uncertainty covers how far the rival fits would move the result."""
        doubts_j, (plausibility, fits) = [], zip(*rivals, strict=True)
        for edges, _, shares in _sample_pieces(group, *group.span, RIVAL_BLOCKS):
            each_j = np.array([replace(self, lag=fit)._lacking_j(group, edges) for fit in fits])
            moved_j = each_j @ shares / max(shares.sum(), 1e-9)
            doubts_j.append(float((np.abs(moved_j - moved_j[0]) * plausibility).max()))
        return replace(self, model_doubt_j=tuple(doubts_j))

    def _lacking_j(self, group: TiedSources, edges: Floats) -> Floats:
        """Return for each span the energy used in it but, by the model, read outside it."""
        # The integral sees power through the window, and through the line between two readings.
        fit, places = self.lag, (np.arange(BLUR_POINTS) + 0.5) / BLUR_POINTS
        line = np.sign(places - 0.5) * (1 - np.sqrt(1 - np.abs(2 * places - 1)))
        ages_s = np.sort(np.add.outer(fit.ages_s(BLUR_POINTS), line * self.interval_s), axis=None)
        ages_s = ages_s.reshape(BLUR_POINTS, -1).mean(axis=1) + fit.delay_s
        seen_s = seconds_by_kind(group, edges - ages_s[:, None, None]).mean(axis=1)
        unreported_j = np.tensordot(fit.power_w, seconds_by_kind(group, edges) - seen_s, 1)
        lacking_j: Floats = unreported_j[1] - unreported_j[0]
        return lacking_j


def _sample_pieces(
    group: TiedSources, start: float, end: float, max_blocks: int = MAX_BLOCKS
) -> Iterator[tuple[Floats, Floats, Floats]]:
    """Yield a sample of the stretches of train, then of eval, then of other, within a range.

    Sampling keeps the work the same for a million blocks as for a thousand. Each item has:

    - The stretches' edges, as a row of starts and a row of ends.
    - How many stretches each one stands for.
    - That number times the share of the stretch that has readings.
    """
    pieces = []
    for blocks in group.phase_totals.blocks.values():
        touching = blocks.rows(start, end)
        rows = spread_rows(range(touching.start, touching.stop), max_blocks)
        weights = np.full(len(rows), (touching.stop - touching.start) / max(len(rows), 1))
        starts, ends = (np.clip(own[rows], start, end) for own in (blocks.starts_s, blocks.ends_s))
        pieces.append((starts, ends, weights))
    # "Other" begins where the range does, and where each block ends.
    starts = np.concatenate([[start], *(ends for _, ends, _ in pieces)])
    ends = np.full(len(starts), end)
    for blocks in group.phase_totals.blocks.values():
        rows = np.searchsorted(blocks.ends_s, starts, "right")
        later = rows < len(blocks)
        ends[later] = np.clip(blocks.starts_s[rows[later]], starts[later], ends[later])
    pieces.append((starts, ends, np.concatenate([[1.0], *(piece[2] for piece in pieces)])))
    for starts, ends, weights in pieces:
        edges = np.stack([starts, ends])
        covered_s = rise_between(group.meter.covered_s, edges)
        yield edges, weights, weights * covered_s / np.maximum(ends - starts, 1e-9)


def _noticeable(seconds: float) -> float:
    return round(seconds, 2) if abs(seconds) > lag.TICK_S / 2 else 0.0


def correct(timeline: Timeline) -> Correction | NoCorrection:
    """Fit the sensor's lag for a run, or say why that cannot be done."""
    if not timeline.meter:
        return NoCorrection("The run has no timed power readings.")
    if any(gpu.totals_only for gpu in timeline.gpus):
        return NoCorrection("The run has totals of energy, and no power readings to correct.")
    if (group := timeline.phased) is None:
        return NoCorrection("The run has no train or eval phases.")
    if not group.meter:
        return NoCorrection("Nothing ties the phases to the power readings.")
    if group.inferred:
        reason = "The phases are only inferred from log lines, so their edges are too rough."
        return NoCorrection(reason)
    if isinstance(found := _fit_sensor(timeline, group), str):
        return NoCorrection(found, _warning_if_lag_matters(timeline, group, found))
    return found


def _warning_if_lag_matters(timeline: Timeline, group: TiedSources, reason: str) -> str | None:
    """Say so if a usual sensor's lag would change the energy of train or eval noticeably."""
    extremes = [curve.extremes() for gpu in group.gpus for curve in gpu.curves("power_w")]
    if all(low.value > 0.98 * high.value for low, high in filter(None, extremes)):
        return None
    read, shares, brief = timeline.by_kind(), [], False
    for kind, (edges, weights, _) in zip(SHADED, _sample_pieces(group, *group.span), strict=False):
        if not (read_j := read[kind].energy_j):
            continue
        # The readings that follow each block by a usual lag, as far as the log goes.
        lag_s = np.minimum(USUAL_LAG_S, group.span[1] - edges[1])
        later_j, now_j = (rise_between(group.meter.energy_j, edges + s) for s in (lag_s, 0))
        shares.append(abs(float(weights @ (later_j - now_j))) / read_j)
        # Blocks this short blur into one power, so the readings cannot show what is wrong.
        brief |= read[kind].count > 1 and np.median(edges[1] - edges[0]) < USUAL_WINDOW_S
    if not brief and max(shares, default=0) < MIN_WARNED_SHARE:
        return None
    amount = "far off" if brief else f"off by {format_share(max(shares))} or so"
    return f"Energy by phase may be {amount}, as the sensor's lag is not corrected. {reason}"


def _fit_sensor(timeline: Timeline, group: TiedSources) -> Correction | str:
    """Return the correction, or else the reason that there is none."""
    interval_s = group.meter.interval_s
    if interval_s > MAX_INTERVAL_S:
        every = format_duration(interval_s)
        return f"Power was read every {every}, too seldom to show the sensor's lag."
    stretches = lag.choose_stretches(group, interval_s)
    if len(stretches.times) < MIN_READINGS:
        return "There are too few readings near a change of phase to show the sensor's lag."
    if np.ptp(stretches.power_w) < 0.1:
        return "The power readings do not change with the phases."
    instant = lag.with_instant_power(group)
    if instant and (averaging_s := lag.averaging_window_s(instant, stretches)):
        best, rivals = lag.fit_lag(lag.choose_stretches(instant, interval_s), MAX_INSTANT_AGE_S)
        correction = Correction(best, interval_s, averaging_s)
        if not _reason_to_reject(timeline, correction):
            return correction.with_rivals(group, rivals)
    best, rivals = lag.fit_lag(stretches)
    correction = Correction(best, interval_s)
    return _reason_to_reject(timeline, correction) or correction.with_rivals(group, rivals)


def _reason_to_reject(timeline: Timeline, correction: Correction) -> str | None:
    """Return why a fit is too unsure to use, or None if it is good enough."""
    fit, share = correction.lag, format_share(correction.lag.fit)
    # Slow swings are what a load that repeats in step with the sensor's updates looks like.
    swings = fit.scatter_w > SWING_SHARE * max(fit.power_w) and fit.scatter_lasts_s > SWING_S
    note = ALIASING if swings else ""
    if fit.fit < MIN_FIT:
        return f"The phases explain only {share} of how power varies, too little to go by.{note}"
    if fit.at_limit:
        return "The readings are further from the phases than a sensor's lag explains."
    kinds, read = correction.by_kind(timeline), timeline.by_kind()
    if kinds and not (fit.ambiguous or any(_is_unsure(kinds[k], read[k].energy_j) for k in SHADED)):
        return None
    if swings:
        return f"Power swings too widely within the phases.{note}"
    return "The phases are too short or too regular for the readings to separate them."


def _is_unsure(corrected: TimeAndEnergy, read_j: float | None) -> bool:
    energy_j = corrected.energy_j or 0.0
    moved_j = abs(energy_j - (read_j or 0.0))
    return corrected.uncertainty_j > max(MAX_DOUBT * energy_j, MAX_DOUBT_OF_MOVED * moved_j)


def too_short(timeline: Timeline, correction: Correction | NoCorrection) -> set[str]:
    """The phase names whose intervals are on average shorter than the sensor can resolve."""
    window_s = correction.window_s
    return {
        name
        for group in timeline.groups
        for (_, name), tally in group.phase_totals.tallies.items()
        if group.meter and tally.totals[0] < max(window_s, group.meter.interval_s) * tally.count
    }
