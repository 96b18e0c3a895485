"""Compares several runs' figures with a baseline's."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from wattline.analysis.cost import reach
from wattline.analysis.kinds import KINDS, prominence
from wattline.analysis.sensor import Correction, NoCorrection, correct, corrected_by_kind
from wattline.analysis.status import find_status
from wattline.analysis.timeline import Metric, Timeline
from wattline.reports.report import Report, plain

MIN_RUNS, MAX_RUNS = 2, 10


def config_differences(configs: Sequence[Mapping[str, Any]]) -> list[str]:
    """Returns the keys whose values differ between the configurations, in order."""
    keys = dict.fromkeys(key for config in configs for key in config)
    # As plain data, a NaN equals a NaN.
    held = {key: [(key in config, plain(config.get(key))) for config in configs] for key in keys}
    return [key for key, values in held.items() if any(value != values[0] for value in values)]


def pick_metric(timeline: Timeline, row: str, split: str | None = None) -> Metric | None:
    """Picks the main series with this name: eval before train, and epochs before steps."""
    found = [
        metric
        for metric in timeline.metrics
        if metric.row == row.lower() and split in (None, metric.id.split)
    ]
    found.sort(key=lambda m: (m.id.split != "eval", m.id.per != "epoch", m.id.rank))
    return next((metric for metric in found if metric.curve.extremes()), None)


def compare(
    runs: Sequence[tuple[str, Timeline]],
    baseline: int = 0,
    metric: str | None = None,
    target: float | None = None,
    corrections: Sequence[Correction | NoCorrection] | None = None,
) -> Report:
    """Returns the comparison, or raises ValueError. Pass `corrections` if they are known.

    A run's `change` gives each of its figures as a fraction above the baseline's, except that
    `best` is a plain difference.
    """
    if not MIN_RUNS <= len(runs) <= MAX_RUNS:
        raise ValueError(f"Choose from {MIN_RUNS} to {MAX_RUNS} runs to compare.")
    if not 0 <= baseline < len(runs):
        raise ValueError("The baseline must be one of the runs.")
    if target is not None and not math.isfinite(target):
        raise ValueError("The target must be a number.")
    timelines = [timeline for _, timeline in runs]
    choices = _choices(timelines)
    row = metric.lower() if metric else next(iter(choices), None)
    if row and row not in choices:
        others = f"Choose from {', '.join(list(choices)[:20])}." if choices else "They have none."
        raise ValueError(f"The runs have no metric {metric!r} with a best value. {others}")
    split, better = (choices[row], _direction(timelines, row)) if row else (None, 0)
    metrics = [pick_metric(timeline, row, split) if row else None for timeline in timelines]
    metrics = [each and replace(each, chosen_direction=better) for each in metrics]
    bests = [best.value for each in metrics if each and (best := each.best())]
    if target is None and bests:
        target = min(bests) if better > 0 else max(bests)
    corrections = corrections or [correct(timeline) for timeline in timelines]
    figures = [
        _energy(timeline, correction) | _quality(timeline, chosen, target)
        for timeline, correction, chosen in zip(timelines, corrections, metrics, strict=True)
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
            | {"clock_estimated": timeline.estimated_clock}
            | {"split_guessed": bool(chosen and chosen.split_guessed)}
            | {"status": find_status(timeline.sources).to_json()}
            | {"change": _changes(run, figures[baseline])}
            for (name, timeline), run, chosen in zip(runs, figures, metrics, strict=True)
        ],
        "config": _config(timelines),
    }
    return {key: plain(value) for key, value in result.items()}


def _direction(timelines: Sequence[Timeline], row: str) -> int:
    """Returns which way a measure improves. A correction in any run holds for all of them."""
    rated = [m for timeline in timelines for m in timeline.metrics if m.row == row and m.direction]
    return min(rated, key=lambda metric: metric.chosen_direction is None).direction


def _choices(timelines: Sequence[Timeline]) -> dict[str, str]:
    """Maps each loss or score to the split that most runs have it in, the main one first."""
    holders: dict[tuple[str, str], set[Timeline]] = {}
    metrics = [(timeline, metric) for timeline in timelines for metric in timeline.metrics]
    rated = {metric.row for _, metric in metrics if metric.direction}
    main = {(metric.row, metric.id.split) for _, metric in metrics if metric.main}
    for timeline, metric in metrics:
        if metric.row in rated:
            holders.setdefault((metric.row, metric.id.split), set()).add(timeline)
    choices: dict[str, str] = {}
    for row, split in sorted(
        holders,
        key=lambda key: (-len(holders[key]), key not in main, key[1] != "eval", prominence(key[0])),
    ):
        choices.setdefault(row, split)
    return choices


def _energy(timeline: Timeline, correction: Correction | NoCorrection) -> Report:
    corrected = corrected_by_kind(timeline, correction)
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


def _quality(timeline: Timeline, metric: Metric | None, target: float | None) -> Report:
    best = metric.best() if metric else None
    reached = reach(timeline, metric, target) if metric and target is not None else None
    return {
        "best": best.value if best else None,
        "target_reached": bool(reached) if best else None,
        "target_step": reached.step if reached else None,
        "target_seconds": reached.seconds if reached else None,
        "target_energy_j": reached.energy_j if reached else None,
    }


def _changes(run: Report, base: Report) -> Report:
    changes = {
        key: value / base[key] - 1 if value is not None and base[key] else None
        for key, value in run.items()
        if key != "target_reached"
    }
    known = run["best"] is not None and base["best"] is not None
    return changes | {"best": run["best"] - base["best"] if known else None}


def _config(timelines: Sequence[Timeline]) -> list[Report]:
    """Lists the settings that differ. A run's later dump wins, and a run with none is ignored."""
    configs = [
        {
            key: value
            for source in timeline.sources
            for fact in source.parsed.facts
            if fact.kind == "config"
            for key, value in fact.values.items()
        }
        for timeline in timelines
    ]
    return [
        {"key": key, "values": [config.get(key) for config in configs]}
        for key in config_differences([config for config in configs if config])
    ]
