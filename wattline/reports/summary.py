"""A run's headline figures."""

from dataclasses import dataclass

import numpy as np

from wattline.analysis.status import RunStatus, find_status
from wattline.analysis.timeline import Timeline

SPARKLINE_BUCKETS = 48


@dataclass(frozen=True)
class Summary:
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


def summarize(timeline: Timeline) -> Summary:
    headline = timeline.headline
    best = headline.best() if headline else None
    return Summary(
        duration_s=timeline.duration_s,
        energy_j=timeline.meter.between(*timeline.span)[0],
        gpu_count=len(timeline.gpus),
        best_name=headline.id.name if headline else None,
        best_split=headline.id.split if headline else None,
        best_value=best.value if best else None,
        power_w=_sparkline(timeline),
        simulated=timeline.simulated,
        status=find_status(timeline.sources),
        duration_estimated=timeline.timed and timeline.groups[0].estimated_clock,
        best_split_guessed=bool(headline and headline.split_guessed),
        unread_files=sum(bool(source.error) for source in timeline.sources),
    )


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
