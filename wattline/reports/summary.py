"""A run's headline figures."""

from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from wattline.analysis.energy import pace
from wattline.analysis.energy.cost import (
    USUAL_UNITS,
    UnitCost,
    energy_uncertainty_j,
    has_times,
    unit_costs,
)
from wattline.analysis.energy.sensor import NoCorrection, correct
from wattline.analysis.forecast import Forecast, forecast
from wattline.analysis.gpus.meter import MIN_COVERAGE
from wattline.analysis.job.attempts import start_step
from wattline.analysis.job.status import RunStatus, find_status
from wattline.analysis.metrics.metric import main_losses
from wattline.analysis.scores.ranking import MetricKey, Score, find_scores
from wattline.analysis.scores.run_config import run_config
from wattline.analysis.scores.settings import GPU_MODEL, POWER_LIMIT, Settings, comparable
from wattline.analysis.timeline import Timeline
from wattline.analysis.timeline.shared_logs import without_unmatched_logs
from wattline.reports.report import is_unchecked, plain
from wattline.reports.stretches import Stretch, stretches_of

SPARKLINE_BUCKETS = 48


@dataclass(frozen=True)
class Summary:
    """The few figures of a run that lists and sweeps need.

    It is small and is cached, so a list of a thousand runs opens none of their files.
    """

    duration_s: float | None
    energy_j: float | None
    gpu_count: int
    best_name: str | None
    best_split: str | None
    best_value: float | None
    power_w: list[float | None]  # the mean of each of a few equal stretches
    simulated: bool
    unread_files: int
    status: RunStatus
    best_split_guessed: bool = False
    duration_estimated: bool = False
    config: dict[str, Any] = field(default_factory=dict)
    scores: dict[MetricKey, Score] = field(default_factory=dict)
    gpu_model: str | None = None
    power_limit_w: float | None = None  # of each GPU; their mean if they differ
    energy_uncertainty_j: float | None = None
    energy_partial: bool = False  # power was not read for much of the job
    stretches: tuple[Stretch, ...] = ()  # from which `Total` adds up several runs
    job_guessed: bool = False  # the files did not state its span or its GPUs
    rates: dict[str, float] = field(default_factory=dict)  # a second, by "sample", "token", "step"
    unit_energy_j: dict[str, float] = field(default_factory=dict)  # by the same units
    guessed_units: tuple[str, ...] = ()  # whose rate or energy rests on a guess about a number
    last_step: float | None = None
    start_step: float = 0  # or epoch: that of the checkpoint from which its logs begin
    diverged: bool = False  # its main loss became NaN or infinite for good
    count_names: tuple[str, ...] = ()  # its logged values that rise, such as "tokens"
    started_at: float | None = None  # the job's start, in seconds since 1970, if a log dates it
    quantities: tuple[str, ...] = ()  # those that its GPUs' logs hold
    problem: str | None = None  # why none of its files can be read
    unchecked: bool = False  # a file is read by a guess that nobody has confirmed
    # These two are the whole host's.
    cpu_energy_j: float | None = None
    ram_energy_j: float | None = None
    host_estimated: tuple[str, ...] = ()  # "cpu", "ram": those that their source only estimated
    host_partial: bool = False  # they were not read for much of the job
    forecast: Forecast | None = None  # only of a job that is running

    @cached_property
    def settings(self) -> Settings:
        """Its configuration in comparable form, with its GPUs' model and power limit."""
        hardware = {GPU_MODEL: self.gpu_model, POWER_LIMIT: self.power_limit_w}
        values = self.config | {key: value for key, value in hardware.items() if value}
        return {key: comparable(value) for key, value in values.items()}

    @cached_property
    def logged(self) -> set[str]:
        """The energies, by their fields' names, of the parts that it has a log of."""
        host = {it for it in ("cpu_energy_j", "ram_energy_j") if getattr(self, it) is not None}
        return host | {"energy_j"} if self.gpu_count else host

    @cached_property
    def unread(self) -> set[str]:
        """Those of `logged` that are unknown, or that miss much of the job."""
        gpu = {"energy_j"} if self.energy_partial or self.energy_j is None else set()
        return self.logged & (gpu | {"cpu_energy_j", "ram_energy_j"} if self.host_partial else gpu)


def summarize(timeline: Timeline) -> Summary:
    timeline = without_unmatched_logs(timeline)
    headline = timeline.headline
    best = headline.best() if headline else None
    models = sorted({gpu.info.name for gpu in timeline.gpus if gpu.info.name})
    limits_w = [gpu.info.power_limit_w for gpu in timeline.gpus if gpu.info.power_limit_w]
    stepped = [m.series for m in timeline.metrics if m.series.step_key != "point"]
    rates, costs, losses = _rates(timeline), _unit_costs(timeline), main_losses(timeline.metrics)
    guessed = [unit for unit, (_, is_guess) in rates.items() if is_guess]
    host_j = timeline.host.energy_j(*timeline.span)
    return Summary(
        duration_s=timeline.duration_s,
        energy_j=timeline.energy_j,
        gpu_count=len(timeline.gpus),
        best_name=headline.id.name if headline else None,
        best_split=headline.id.split if headline else None,
        best_value=best.value if best else None,
        power_w=_sparkline(timeline),
        simulated=timeline.simulated,
        status=(status := find_status(timeline.sources)),
        forecast=forecast(timeline) if status.state == "running" else None,
        duration_estimated=timeline.timed and timeline.groups[0].estimated_clock,
        best_split_guessed=bool(headline and headline.split_guessed),
        unread_files=sum(bool(source.error) for source in timeline.sources),
        config=plain(run_config(timeline)),
        scores=find_scores(timeline),
        gpu_model=" + ".join(models) or None,
        power_limit_w=round(float(np.mean(limits_w)), 1) if limits_w else None,
        energy_uncertainty_j=energy_uncertainty_j(timeline, *timeline.span),
        energy_partial=_is_partly_read(timeline),
        stretches=tuple(stretches_of(timeline)),
        job_guessed=bool(timeline.job and timeline.job.guessed),
        rates={unit: rate for unit, (rate, _) in rates.items() if rate > 0},
        unit_energy_j={cost.per: cost.energy_j for cost in costs if cost.per in USUAL_UNITS},
        guessed_units=(*guessed, *(cost.per for cost in costs if cost.guessed)),
        last_step=max((series.bounds(series.step_key)[1] for series in stepped), default=None),
        start_step=start_step(timeline.trainings),
        diverged=bool(losses) and not np.isfinite(losses[0].series.track.values[-1]),
        count_names=tuple({it.name: 0 for it in timeline.counts if not it.is_step}),
        started_at=_started_at(timeline),
        quantities=tuple({q: 0 for g in timeline.gpus for part in g.parts for q in part.readings}),
        problem=why_unreadable(timeline),
        unchecked=is_unchecked(timeline),
        cpu_energy_j=host_j.get("cpu"),
        ram_energy_j=host_j.get("ram"),
        host_estimated=timeline.host.estimated,
        host_partial=bool(timeline.host.short_logs),
    )


def why_unreadable(timeline: Timeline) -> str | None:
    """Returns the first file's error if no file has data. A configuration alone makes no run."""
    if timeline.metrics or any(each.parsed.span_s for each in timeline.sources):
        return None
    return next((f"{it.name}: {it.error}" for it in timeline.sources if it.error), None)


def _started_at(timeline: Timeline) -> float | None:
    """A stamp with no zone is taken to be in this machine's, so it is shown as it was written."""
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
    stepped = [m for m in timeline.metrics if m.series.has("step") and has_times(timeline, m)]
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


def _unit_costs(timeline: Timeline) -> list[UnitCost]:
    if not timeline.meter:
        return []
    # The fit takes time, and only marked phases use it.
    marked = timeline.phased and not timeline.phased.inferred
    correction = correct(timeline) if marked else NoCorrection("")
    return unit_costs(timeline, correction)


def _sparkline(timeline: Timeline) -> list[float | None]:
    curves = [curve for gpu in timeline.gpus for curve in gpu.curves("power_w")]
    if not curves:
        return []
    spans = np.clip([curve.span for curve in curves], *timeline.span)
    edges = np.linspace(np.min(spans), np.max(spans), SPARKLINE_BUCKETS + 1)
    if timeline.meter:
        covered_s = np.diff(timeline.meter.covered_s(edges))
        power_w = np.diff(timeline.meter.energy_j(edges)) / np.where(
            covered_s > 1e-6, covered_s, np.nan
        )
    else:
        power_w = np.sum([gpu.nearest("power_w", edges[1:]) for gpu in timeline.gpus], axis=0)
    return [round(value, 1) if np.isfinite(value) else None for value in power_w.tolist()]
