"""Compares several runs' figures with a baseline's."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any

from wattline.analysis.energy.cost import energy_uncertainty_j, reach
from wattline.analysis.energy.sensor import Correction, NoCorrection, correct, corrected_by_kind
from wattline.analysis.job.status import find_status
from wattline.analysis.kinds import KINDS
from wattline.analysis.scores.best import best_score
from wattline.analysis.scores.ranking import (
    choose_ranking,
    divisors,
    find_scores,
    pick_metric,
    rankings,
)
from wattline.analysis.scores.run_config import run_config
from wattline.analysis.scores.settings import comparable, differing_keys
from wattline.analysis.timeline import Metric, Timeline
from wattline.analysis.timeline.shared_logs import without_unmatched_logs
from wattline.reports.report import Report, is_unchecked, plain

SCORES = ("best", "test")
MIN_RUNS = 2
MAX_RUNS = 10  # that fit side by side, with a column and a colour each


def config_differences(configs: Sequence[Mapping[str, Any]]) -> list[str]:
    """Returns the keys whose values differ between the configurations, in order."""
    return differing_keys([{k: comparable(plain(v)) for k, v in it.items()} for it in configs])


def compare(
    runs: Sequence[tuple[str, Timeline]],
    baseline: int = 0,
    metric: str | None = None,
    target: float | None = None,
    corrections: Sequence[Correction | NoCorrection] | None = None,
) -> Report:
    """Returns the comparison, or raises ValueError. Pass `corrections` if they are known.

    A run's `change` gives each of its figures as a fraction above the baseline's, except that
    `best` and `test` are plain differences.
    """
    if len(runs) < MIN_RUNS:
        raise ValueError("Choose two runs or more to compare.")
    if not 0 <= baseline < len(runs):
        raise ValueError("The baseline must be one of the runs.")
    if target is not None and not math.isfinite(target):
        raise ValueError("The target must be a number.")
    timelines = [without_unmatched_logs(timeline) for _, timeline in runs]
    scores, configs = list(map(find_scores, timelines)), list(map(run_config, timelines))
    choices = rankings(scores)
    ranking = choose_ranking(choices, metric)
    row, split, better = (*ranking.key, ranking.direction) if ranking else (None, None, 0)
    ranked = [ranking.score_in(each) if ranking else None for each in scores]
    metrics = [
        pick_metric(timeline, row, split) if row and score else None
        for timeline, score in zip(timelines, ranked, strict=True)
    ]
    metrics = [each and replace(each, chosen_direction=better) for each in metrics]
    scales = divisors(row or "", ranked, configs)
    statuses = [find_status(timeline.sources) for timeline in timelines]
    bests = [
        (status.state == "failed", best.value / scale)
        for each, scale, status in zip(metrics, scales, statuses, strict=True)
        if each and (best := each.best())
    ]
    if target is None and bests:  # a run that crashed early does not lower the bar
        target = min(bests, key=lambda best: (best[0], better * best[1]))[1]
    corrections = corrections or [correct(timeline) for timeline in timelines]
    figures = [
        _energy(timeline, correction) | _quality(timeline, chosen, target, scale)
        for timeline, correction, chosen, scale in zip(
            timelines, corrections, metrics, scales, strict=True
        )
    ]
    result = {
        "baseline": baseline,
        "metric": row,
        "split": split,
        "higher_is_better": better > 0 if better else None,
        "target": target,
        "metrics": list(choices),
        "runs": [
            {"name": name, "simulated": timeline.simulated, **run}
            | {"clock_estimated": timeline.estimated_clock, "unchecked": is_unchecked(timeline)}
            | {"split_guessed": bool(chosen and chosen.split_guessed)}
            | {"status": status.to_json(), "best_from_percent": scale > 1}
            | {"change": _changes(run, figures[baseline])}
            for (name, _), timeline, run, chosen, status, scale in zip(
                runs, timelines, figures, metrics, statuses, scales, strict=True
            )
        ],
        "config": _config(configs),
    }
    return {key: plain(value) for key, value in result.items()}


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


def _quality(
    timeline: Timeline, metric: Metric | None, target: float | None, divisor: int
) -> Report:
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
    """Lists the settings that differ. A run with no configuration is ignored."""
    return [
        {"key": key, "values": [config.get(key) for config in configs]}
        for key in config_differences([config for config in configs if config])
    ]
