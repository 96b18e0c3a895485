"""Corrects train and eval energy for a power sensor whose readings lag behind the GPU."""

from dataclasses import dataclass

import numpy as np

from wattline.analysis.kinds import KINDS, SHADED, Kind
from wattline.analysis.lag import (
    TICK_S,
    SensorFit,
    choose_stretches,
    fit_lag,
    seconds_by_kind,
    spread_rows,
)
from wattline.analysis.timeline import TiedSources, Timeline
from wattline.analysis.units import format_duration, format_share
from wattline.columns.column import Floats

MIN_FIT = 0.6
MIN_STRETCHES = 4
MIN_READINGS = 40
MAX_INTERVAL_S = 2.5
MAX_DOUBT = 0.1  # of the energy of train or of eval
MAX_POWER_DOUBT = 0.25  # past this, a kind's power is not given
USUAL_WINDOW_S = 1.0  # of recent NVIDIA GPUs; assumed where the run does not tell
MIN_RANGE_BLURS = 5
MAX_BLOCKS = 512  # of a kind; these stand for the rest
BLUR_POINTS = 16
MODEL_DOUBT = 0.02  # of the energy moved: no kind really has one steady power


@dataclass(frozen=True)
class NoCorrection:
    reason: str


@dataclass(frozen=True)
class CorrectedEnergy:
    energy_j: float | None  # None only where the energy as read is unknown too
    power_w: float | None
    uncertainty_j: float  # two standard errors of the correction; not the sensor's own accuracy


@dataclass(frozen=True)
class Correction:
    lag: SensorFit
    interval_s: float  # between readings

    @property
    def window_s(self) -> float:
        """The time that each reading averages over; 0 for an instantaneous sensor."""
        return _noticeable(self.lag.window_s)

    @property
    def delay_s(self) -> float:
        """How late the readings are; negative where the phases were stamped later still."""
        return _noticeable(self.lag.delay_s)

    @property
    def fit(self) -> float:
        return self.lag.fit

    @property
    def _blur_s(self) -> float:
        """How far from a change of kind the readings are affected."""
        return self.lag.window_s + abs(self.lag.delay_s) + self.interval_s

    def by_kind(
        self, timeline: Timeline, start: float = -np.inf, end: float = np.inf
    ) -> dict[Kind, CorrectedEnergy] | None:
        """Split the range's measured energy by kind, or return None if it is too short."""
        if (group := timeline.phased) is None:
            return None
        read = list(timeline.by_kind(start, end).values())
        read_j = np.array([usage.energy_j or 0.0 for usage in read])
        covered_s = np.array([j / (u.power_w or 1) for j, u in zip(read_j, read, strict=True)])
        if covered_s.sum() < MIN_RANGE_BLURS * self._blur_s:
            return None
        moved_j, doubt_j = self._moved(group, max(start, group.span[0]), min(end, group.span[1]))
        energy_j = np.maximum(read_j + moved_j, 0) * (covered_s > 0)
        if not energy_j.any():
            return None
        # What the sensor still owed at the range's two ends is shared out in proportion.
        shared_j = energy_j * (read_j.sum() / energy_j.sum() - 1)
        energy_j, doubt_j = energy_j + shared_j, np.hypot(doubt_j, shared_j) * (covered_s > 0)
        sure = doubt_j < MAX_POWER_DOUBT * energy_j
        return {
            kind: CorrectedEnergy(
                None if read[i].energy_j is None else float(energy_j[i]),
                float(energy_j[i] / covered_s[i]) if sure[i] else None,
                float(doubt_j[i]),
            )
            for i, kind in enumerate(KINDS)
        }

    def _moved(self, group: TiedSources, start: float, end: float) -> tuple[Floats, Floats]:
        """Return the energy to add to each kind's readings, and its uncertainty."""
        lag, moved_j, doubt_j = self.lag, [], []
        for kind, (starts, ends, weights) in enumerate(_pieces(group, start, end)):
            edges = np.stack([starts, ends])
            seconds = ends - starts
            covered_s = np.diff(group.meter.covered_s(edges.ravel()).reshape(2, -1), axis=0)[0]
            shares = weights * covered_s / np.maximum(seconds, 1e-9)
            each_j = np.diff(self._unreported_j(group, edges), axis=0)[0]
            moved_j.append(shares @ each_j)
            exposed_s = np.minimum(seconds, self._blur_s)
            step_w = max(abs(lag.power_w[kind] - other_w) for other_w in lag.power_w[:2])
            variances = [
                (MODEL_DOUBT * moved_j[-1]) ** 2,
                (lag.power_sd_w[kind] * shares @ exposed_s) ** 2,
                (step_w * lag.shift_sd_s * shares @ exposed_s / self._blur_s) ** 2,
                # A change falls anywhere between two readings, and no two blocks are alike.
                step_w**2 * shares @ np.minimum(seconds, self.interval_s) ** 2 / 6,
                lag.scatter_w**2 * shares @ exposed_s**2,
                shares @ (weights - 1) * (each_j.var() if len(each_j) else 0),
            ]
            doubt_j.append(2 * np.sqrt(sum(variances)))
        return np.array(moved_j), np.array(doubt_j)

    def _unreported_j(self, group: TiedSources, times: Floats) -> Floats:
        """Return the energy used by each time that the readings had not yet shown."""
        # The integral sees power through the window, and through the line between two readings.
        lag, places = self.lag, (np.arange(BLUR_POINTS) + 0.5) / BLUR_POINTS
        line = np.sign(places - 0.5) * (1 - np.sqrt(1 - np.abs(2 * places - 1)))
        ages_s = np.sort(np.add.outer(places * lag.window_s, line * self.interval_s), axis=None)
        ages_s = ages_s.reshape(BLUR_POINTS, -1).mean(axis=1) + lag.delay_s
        seen_s = seconds_by_kind(group, times - ages_s[:, None, None]).mean(axis=1)
        return np.tensordot(lag.power_w, seconds_by_kind(group, times) - seen_s, 1)


def _noticeable(seconds: float) -> float:
    return round(seconds, 2) if abs(seconds) > TICK_S / 2 else 0.0


def _pieces(group: TiedSources, start: float, end: float) -> list[tuple[Floats, Floats, Floats]]:
    """Return a sample of each kind's stretches in a range, and how many each represents."""
    pieces = []
    for kind in SHADED:
        blocks = group.phase_totals.blocks[kind]
        touching = blocks.rows(start, end)
        rows = spread_rows(range(touching.start, touching.stop), MAX_BLOCKS)
        weights = np.full(len(rows), (touching.stop - touching.start) / max(len(rows), 1))
        starts, ends = (np.clip(own[rows], start, end) for own in (blocks.starts, blocks.ends))
        pieces.append((starts, ends, weights))
    # "Other" begins where the range does, and where each block ends.
    starts = np.concatenate([[start], *(ends for _, ends, _ in pieces)])
    ends = np.full(len(starts), end)
    for blocks in group.phase_totals.blocks.values():
        rows = np.searchsorted(blocks.ends, starts, "right")
        later = rows < len(blocks)
        ends[later] = np.clip(blocks.starts[rows[later]], starts[later], ends[later])
    return [*pieces, (starts, ends, np.concatenate([[1.0], *(piece[2] for piece in pieces)]))]


def correct(timeline: Timeline) -> Correction | NoCorrection:
    group = timeline.phased
    if not timeline.meter:
        return NoCorrection("The run has no timed power readings.")
    if group is None:
        return NoCorrection("The run has no train or eval phases.")
    if not group.meter:
        return NoCorrection("Nothing ties the phases to the power readings.")
    if group.inferred:
        return NoCorrection(
            "The phases are only inferred from log lines, so their edges are too rough."
        )
    interval_s = group.meter.interval_s
    if interval_s > MAX_INTERVAL_S:
        every = format_duration(interval_s)
        return NoCorrection(f"Power was read every {every}, too seldom to show the sensor's lag.")
    stretches = choose_stretches(group, interval_s)
    if len(stretches.firsts) < MIN_STRETCHES or len(stretches.times) < MIN_READINGS:
        return NoCorrection("The run has too few changes of phase to show the sensor's lag.")
    if np.ptp(stretches.power_w) < 0.1:
        return NoCorrection("The power readings do not change with the phases.")
    correction = Correction(fit_lag(group, stretches, interval_s), interval_s)
    return _reason_to_reject(timeline, correction) or correction


def _reason_to_reject(timeline: Timeline, correction: Correction) -> NoCorrection | None:
    if correction.fit < MIN_FIT:
        share = format_share(correction.fit)
        return NoCorrection(
            f"The phases explain only {share} of how power varies, too little to go by."
        )
    kinds = correction.by_kind(timeline)
    if (
        kinds is None
        or correction.lag.ambiguous
        or any(
            kinds[kind].uncertainty_j > MAX_DOUBT * (kinds[kind].energy_j or 0) for kind in SHADED
        )
    ):
        return NoCorrection(
            "The phases are too short or too regular for the readings to separate them."
        )
    if correction.lag.at_limit:
        return NoCorrection(
            "The readings are further from the phases than a sensor's lag explains."
        )
    return None


def too_short(timeline: Timeline, correction: Correction | NoCorrection) -> set[str]:
    """The phase names whose intervals are on average shorter than the sensor can resolve."""
    window_s = correction.window_s if isinstance(correction, Correction) else USUAL_WINDOW_S
    names = set()
    for group in timeline.groups:
        resolution_s = max(window_s, group.meter.interval_s) if group.meter else 0.0
        for (_, name), tally in group.phase_totals.tallies.items():
            if tally.totals[0] < resolution_s * tally.count:
                names.add(name)
    return names


def corrected_by_kind(
    timeline: Timeline, correction: Correction | NoCorrection
) -> dict[Kind, CorrectedEnergy]:
    """Return the whole run's corrected energies, or nothing where no correction applies."""
    return (correction.by_kind(timeline) or {}) if isinstance(correction, Correction) else {}


def best_by_kind(
    timeline: Timeline, correction: Correction | NoCorrection
) -> dict[Kind, CorrectedEnergy]:
    """The whole run's figures: corrected where they can be, and otherwise as read."""
    return corrected_by_kind(timeline, correction) or {
        kind: CorrectedEnergy(usage.energy_j, usage.power_w, 0.0)
        for kind, usage in timeline.by_kind().items()
    }
