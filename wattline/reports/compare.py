"""Sets a few of a sweep's runs side by side, against one of them as the baseline."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any

from wattline.analysis.energy.cost import energy_uncertainty_j, reach
from wattline.analysis.energy.sensor import Correction, NoCorrection, correct, corrected_by_kind
from wattline.analysis.job.status import find_status
from wattline.analysis.kinds import KINDS
from wattline.analysis.scores.best import best_score
from wattline.analysis.scores.ranking import (
    pick_metric,
)
from wattline.analysis.scores.settings import comparable, differing_keys
from wattline.analysis.timeline import Timeline
from wattline.analysis.timeline.shared_logs import without_unmatched_logs
from wattline.reports.report import Report, plain
from wattline.reports.sweep import Sweep, SweepRun

SCORES = ("best", "test")
MIN_RUNS = 2
MAX_RUNS = 10  # that fit side by side, with a column and a colour each


def config_differences(configs: Sequence[Mapping[str, Any]]) -> list[str]:
    """Returns the keys whose values differ between the configurations, in order."""
    return differing_keys([{k: comparable(plain(v)) for k, v in it.items()} for it in configs])


def compare(
    sweep: Sweep,
    timelines: Mapping[SweepRun, Timeline],
    baseline: int = 0,
    target: float | None = None,
    corrections: Sequence[Correction | NoCorrection] | None = None,
) -> Report:
    """Return what `wattline compare --json` prints for some of a sweep's runs.

    The sweep has chosen the metric and its unit. This adds what needs each run's timeline: the
    energy by phase, and what it took to reach `target`. A run's `change` gives each figure as a
    fraction above the baseline's, except that `best` and `test` are plain differences.
    Pass `corrections` if the sensors' are known. A bad request raises ValueError.
    """
    if len(timelines) < MIN_RUNS:
        raise ValueError("Choose two runs or more to compare.")
    if not 0 <= baseline < len(timelines):
        raise ValueError("The baseline must be one of the runs.")
    if target is not None and not math.isfinite(target):
        raise ValueError("The target must be a number.")
    target = _reached_by_all(sweep, timelines) if target is None else target
    figures, records = [], []
    for number, (run, whole) in enumerate(timelines.items()):
        timeline = without_unmatched_logs(whole)
        correction = corrections[number] if corrections else correct(timeline)
        figures.append(_energy(timeline, correction) | _quality(sweep, run, timeline, target))
        records.append(_about(run, timeline) | figures[-1])
    for record, own in zip(records, figures, strict=True):
        record["change"] = _changes(own, figures[baseline])
    result = {
        "baseline": baseline,
        **sweep.ranked_by(),
        "target": target,
        "metrics": list(sweep.rankings),
        "runs": records,
        "config": _config([run.summary.config if run.summary else {} for run in timelines]),
    }
    return {key: plain(value) for key, value in result.items()}


def _reached_by_all(sweep: Sweep, runs: Iterable[SweepRun]) -> float | None:
    """Return the worst of the runs' best scores. A run that crashed does not lower the bar."""
    better = sweep.ranking.direction if sweep.ranking else 0
    bests = [(run.state, best) for run in runs if (best := run.figures["best"]) is not None]
    return min(bests, key=lambda it: (it[0] == "failed", better * it[1]))[1] if bests else None


def _about(run: SweepRun, timeline: Timeline) -> Report:
    return {
        "name": run.name,
        "simulated": timeline.simulated,
        "status": find_status(timeline.sources).to_json(),
        "problem": run.problem,
        "clock_estimated": timeline.estimated_clock,
        "unchecked": run.unchecked,
        "split_guessed": run.split_guessed,
        "best_from_percent": run.from_percent,
    }


def _energy(timeline: Timeline, correction: Correction | NoCorrection) -> Report:
    corrected = corrected_by_kind(timeline, correction) if timeline.meter else {}
    read, memory = timeline.by_kind(), timeline.peak("memory_mib")
    energy_j, power_w = timeline.meter.between(*timeline.span)
    figures = {
        "duration_s": timeline.duration_s,
        "energy_j": energy_j,
        "mean_power_w": power_w,
        "peak_memory_mib": memory[1].value if memory else None,
    }
    for kind in KINDS:
        figures[f"{kind}_energy_j"] = read[kind].energy_j if timeline.phased else None
        figures[f"{kind}_corrected_energy_j"] = corrected[kind].energy_j if corrected else None
    return figures


def _quality(sweep: Sweep, run: SweepRun, timeline: Timeline, target: float | None) -> Report:
    """Return a run's best score, and the steps, time and energy that it took to the target."""
    metric, divisor = None, 100 if run.from_percent else 1
    if sweep.ranking and run.figures["best"] is not None:
        metric = pick_metric(timeline, *sweep.ranking.key)
        metric = metric and replace(metric, chosen_direction=sweep.ranking.direction)
    score = best_score(timeline, metric) if metric else None
    reached, uncertainty_j = None, None
    if metric and target is not None:
        slack = 0 if divisor == 1 else 1e-9 * metric.direction  # 0.57 * 100 is not quite 57
        reached = reach(timeline, metric, target * divisor - slack)
    if reached and reached.energy_j is not None:
        uncertainty_j = energy_uncertainty_j(timeline, timeline.span[0], reached.at)
    return {
        "best": score.best / divisor if score else None,
        "test": score.test and score.test / divisor if score else None,
        "score": asdict(score) if score else None,
        "target_reached": bool(reached) if score else None,
        "target_step": reached.step if reached else None,
        "target_seconds": reached.seconds if reached else None,
        "target_energy_j": reached.energy_j if reached else None,
        "target_uncertainty_j": uncertainty_j,
    }


def _changes(run: Report, base: Report) -> Report:
    changes = {
        key: value / base[key] - 1 if value is not None and base[key] else None
        for key, value in run.items()
        if key not in ("score", "target_reached", "target_uncertainty_j")
    }
    return changes | {
        key: None if None in (run[key], base[key]) else run[key] - base[key] for key in SCORES
    }


def _config(configs: Sequence[Mapping[str, Any]]) -> list[Report]:
    """List the settings that differ. A run with no configuration is ignored."""
    return [
        {"key": key, "values": [config.get(key) for config in configs]}
        for key in config_differences([config for config in configs if config])
    ]
