"""A run's headline figures."""

from contextlib import suppress

import numpy as np

from wattline.analysis.energy import pace
from wattline.analysis.energy.cost import USUAL_UNITS, energy_uncertainty_j, unit_costs
from wattline.analysis.energy.sensor import NoCorrection, correct
from wattline.analysis.forecast import forecast
from wattline.analysis.gpus.meter import MIN_COVERAGE
from wattline.analysis.job.attempts import start_step
from wattline.analysis.metrics.metric import main_losses
from wattline.analysis.scores.ranking import best_score, find_scores
from wattline.analysis.scores.run_config import run_config
from wattline.analysis.scores.settings import GPU_MODEL, POWER_LIMIT, comparable
from wattline.analysis.timeline import Timeline
from wattline.columns.arrays import Floats
from wattline.reports.report import is_unchecked, plain
from wattline.reports.stretches import stretches_of

SPARKLINE_BUCKETS = 48


class Summary:
    """The few figures of a run that lists and sweeps need.

    It is small and is cached, so a list of a thousand runs opens none of their files.
    """

    def __init__(self, timeline: Timeline) -> None:
        timeline = timeline.without_unmatched_logs()
        errors = [f"{it.name}: {it.error}" for it in timeline.sources if it.error]
        has_data = timeline.metrics or any(it.parsed.span_s for it in timeline.sources)
        self.unread_files = len(errors)
        # Why none of its files can be read. A configuration alone makes no run.
        self.problem = errors[0] if errors and not has_data else None
        self.simulated, self.unchecked = timeline.simulated, is_unchecked(timeline)
        self.status = timeline.status()
        self.forecast = forecast(timeline) if self.status.state == "running" else None
        self.started_at, self.duration_s = _started_at(timeline), timeline.duration_s
        self.duration_estimated = timeline.timed and timeline.groups[0].estimated_clock
        self.job_guessed = bool(timeline.job and timeline.job.guessed)
        self._read_settings(timeline)
        self._read_energy(timeline)
        self._read_training(timeline)

    def _read_settings(self, timeline: Timeline) -> None:
        models = sorted({gpu.info.name for gpu in timeline.gpus if gpu.info.name})
        limits_w = [gpu.info.power_limit_w for gpu in timeline.gpus if gpu.info.power_limit_w]
        self.config = plain(run_config(timeline))
        self.gpu_count, self.gpu_model = len(timeline.gpus), " + ".join(models) or None
        self.power_limit_w = round(float(np.mean(limits_w)), 1) if limits_w else None
        hardware = {GPU_MODEL: self.gpu_model, POWER_LIMIT: self.power_limit_w}
        values = self.config | {key: value for key, value in hardware.items() if value}
        self.settings = {key: comparable(value) for key, value in values.items()}

    def _read_energy(self, timeline: Timeline) -> None:
        host_j = timeline.host.energy_j(*timeline.span)  # the whole host's
        self.energy_j = timeline.energy_j
        self.cpu_energy_j, self.ram_energy_j = host_j.get("cpu"), host_j.get("ram")
        self.host_estimated = timeline.host.estimated  # those of "cpu" and "ram" that are
        self.energy_uncertainty_j = energy_uncertainty_j(timeline, *timeline.span)
        self.energy_partial = _is_partly_read(timeline)
        # By their attributes' names: the energies that it has a log of, and those of them that
        # are unknown or miss much of the job.
        host = {f"{part}_energy_j" for part in host_j}
        self.logged = host | {"energy_j"} if timeline.gpus else host
        gpu = {"energy_j"} if self.energy_partial or self.energy_j is None else set()
        self.unread = self.logged & (gpu | host if timeline.host.short_logs else gpu)
        self.stretches = tuple(stretches_of(timeline))  # from which `Total` adds up several runs
        self.quantities = {q for gpu in timeline.gpus for part in gpu.parts for q in part.readings}
        self.power_w = _sparkline(timeline)

    def _read_training(self, timeline: Timeline) -> None:
        self.score, self.scores = best_score(timeline), find_scores(timeline)
        stepped = [m.series for m in timeline.metrics if m.series.step_key != "point"]
        self.last_step = max((it.bounds(it.step_key)[1] for it in stepped), default=None)
        self.start_step = start_step(timeline.trainings)  # of the checkpoint that it began from
        losses = main_losses(timeline.metrics)
        self.diverged = bool(losses) and not np.isfinite(losses[0].series.track.values[-1])
        self.count_names = {it.name for it in timeline.counts if not it.is_step}  # as "tokens"
        # The sensor's fit takes time, and only marked phases use it.
        marked = timeline.meter and timeline.phased and not timeline.phased.inferred
        correction = correct(timeline) if marked else NoCorrection("")
        rates, costs = _rates(timeline), unit_costs(timeline, correction) if timeline.meter else []
        # These three go by "sample", "token" and "step".
        self.rates = {unit: per_s for unit, (per_s, _) in rates.items() if per_s > 0}
        self.unit_energy_j = {it.per: it.energy_j for it in costs if it.per in USUAL_UNITS}
        self.guessed_units = {unit for unit, (_, is_guess) in rates.items() if is_guess}
        self.guessed_units.update(it.per for it in costs if it.guessed)


def _started_at(timeline: Timeline) -> float | None:
    """Return the job's start in seconds since 1970, if a log dates it.

    A stamp with no zone is taken to be in this machine's, so it is shown as it was written.
    """
    with suppress(OverflowError, ValueError, OSError):  # a time that no calendar has
        if started := timeline.timed and timeline.clock_at(timeline.span[0]):
            info = timeline.alignment.placements[0].parsed.info
            if info.clock == "utc":
                return started.timestamp() - (info.utc_offset_s or 0)
            return started.replace(tzinfo=None).timestamp() if info.clock == "local" else None
    return None


def _is_partly_read(timeline: Timeline) -> bool:
    if not (timeline.meter and timeline.duration_s):
        return False
    unread_s = timeline.meter.unread_s(np.array(timeline.groups[0].span))[0]
    return bool(unread_s > (1 - MIN_COVERAGE) * timeline.duration_s + 2 * timeline.meter.interval_s)


def _rates(timeline: Timeline) -> dict[str, tuple[float, bool]]:
    """Returns the median speeds that the log states, and the steps done over the time taken.

    Each comes with whether it rests on a guess.
    """
    rates = {}
    for unit, pattern in (("sample", pace.SAMPLE_RATE), ("token", pace.TOKEN_RATE)):
        for rate in pace.job_rates(timeline, pattern)[:1]:
            rates[unit] = rate.per_s, rate.guessed
    stepped = [m for m in timeline.metrics if m.series.has("step") and timeline.has_times(m)]
    stepped = [] if timeline.estimated_clock else stepped
    longest = max(stepped, key=lambda metric: len(metric.curve), default=None)
    if longest and len(rows := longest.job_rows) > 1 and not len(longest.series.backs("step")):
        ends = np.array([rows[0], rows[-1]])
        if (seconds := timeline.seconds(*longest.curve.at(ends))) > 0:
            per_s = float(np.ptp(longest.series.keys("step")[ends])) / seconds
            if not pace.steps_count_samples(timeline, longest):
                rates["step"] = per_s, False
            elif not rates:
                rates["sample"] = per_s, True
    return rates


def mean_power_w(timeline: Timeline, edges: Floats) -> Floats:
    """Return the GPUs' mean power between each two edges, or NaN where it was not read."""
    covered_s = np.diff(timeline.meter.covered_s(edges))
    return np.diff(timeline.meter.energy_j(edges)) / np.where(covered_s > 1e-9, covered_s, np.nan)


def _sparkline(timeline: Timeline) -> list[float | None]:
    curves = [curve for gpu in timeline.gpus for curve in gpu.curves("power_w")]
    if not curves:
        return []
    spans = np.clip([curve.span for curve in curves], *timeline.span)
    edges = np.linspace(np.min(spans), np.max(spans), SPARKLINE_BUCKETS + 1)
    if timeline.meter:
        power_w = mean_power_w(timeline, edges)
    else:
        power_w = np.sum([gpu.nearest("power_w", edges[1:]) for gpu in timeline.gpus], axis=0)
    return [round(value, 1) if np.isfinite(value) else None for value in power_w.tolist()]
