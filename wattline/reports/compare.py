"""Sets a few of a sweep's runs side by side, against one of them as the baseline."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from wattline.analysis.energy.cost import energy_uncertainty_j, reach
from wattline.analysis.energy.sensor import Correction, NoCorrection, correct, corrected_by_kind
from wattline.analysis.job.status import find_status
from wattline.analysis.kinds import KINDS
from wattline.analysis.scores.ranking import pick_metric
from wattline.analysis.scores.settings import comparable, differing_keys
from wattline.analysis.timeline import Timeline
from wattline.analysis.timeline.shared_logs import without_unmatched_logs
from wattline.reports.report import Report, plain
from wattline.reports.sweep import BILLED, OF_WORK, SCORES, TOTALS, Sweep, SweepRun
from wattline.reports.verdict import guess_remark

BY_PHASE = {
    f"{kind}{how}_energy_j": f"{kind.title()}, {words}"
    for kind in KINDS
    for how, words in (("", "as read"), ("_corrected", "corrected (estimate)"))
}
TO_TARGET = ("target_step", "target_seconds", "target_energy_j")
COMPARED = [*SCORES, *TOTALS, *BILLED, "mean_power_w", "peak_memory_mib", *BY_PHASE, *TO_TARGET]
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
    rows = []
    for number, (run, whole) in enumerate(timelines.items()):
        timeline = without_unmatched_logs(whole)
        correction = corrections[number] if corrections else correct(timeline)
        rows.append(_figures(run, timeline, correction) | _to_target(sweep, run, timeline, target))
    own = pd.DataFrame(rows, list(timelines), dtype=object)
    table = sweep.table.loc[own.index].drop(columns=["status", "config", *OF_WORK]).join(own)
    is_whole = [[key not in partial for key in COMPARED] for partial in table["partial"]]
    figures = table[COMPARED].astype(float).where(pd.DataFrame(is_whole, own.index, COMPARED))
    base = figures.iloc[baseline]
    change = (figures / base - 1).assign(**{it: figures[it] - base[it] for it in SCORES})
    configs = list(sweep.table.loc[own.index, "config"])
    differing = config_differences(list(filter(None, configs)))
    result = {
        "baseline": baseline,
        **sweep.ranked_by(),
        "remark": guess_remark(sweep),
        "target": target,
        "currency": sweep.tariff.currency,
        "metrics": list(sweep.rankings),
        "runs": [{**table.loc[it], "change": dict(change.loc[it])} for it in table.index],
        "config": [{"key": key, "values": [it.get(key) for it in configs]} for key in differing],
    }
    return {key: plain(value) for key, value in result.items()}


def _reached_by_all(sweep: Sweep, runs: Iterable[SweepRun]) -> float | None:
    """Return the worst of the runs' best scores. One that ended badly does not lower the bar."""
    better = sweep.ranking.direction if sweep.ranking else 0
    bests = [
        (bool(run.left_out) and run.state not in ("running", "silent"), better * best, best)
        for run in runs
        if (best := run.figures["best"]) is not None
    ]
    return min(bests)[-1] if bests else None


def _figures(run: SweepRun, timeline: Timeline, correction: Correction | NoCorrection) -> Report:
    corrected = corrected_by_kind(timeline, correction) if timeline.meter else {}
    read, memory = timeline.by_kind(), timeline.peak("memory_mib")
    figures: Report = {
        "status": find_status(timeline.sources).to_json(),
        "clock_estimated": timeline.estimated_clock,
        "partial": sorted(run.partial.union(BY_PHASE if "energy_j" in run.partial else ())),
        "estimated": sorted(run.estimated) + ["target_seconds"] * timeline.estimated_clock,
        "mean_power_w": timeline.meter.between(*timeline.span)[1],
        "peak_memory_mib": memory[1].value if memory else None,
    }
    for kind in KINDS:
        figures[f"{kind}_energy_j"] = read[kind].energy_j if timeline.phased else None
        figures[f"{kind}_corrected_energy_j"] = corrected[kind].energy_j if corrected else None
    return figures


def _to_target(sweep: Sweep, run: SweepRun, timeline: Timeline, target: float | None) -> Report:
    """Return the steps, time and energy that a run took to the target.

    They are unknown if its logs begin from another job's checkpoint.
    """
    reached, ranking, start = None, sweep.ranking, timeline.span[0]
    scored = run.figures["best"] is not None
    if ranking and scored and target is not None and (it := pick_metric(timeline, *ranking.key)):
        if run.from_percent:
            target = 100 * target - 1e-9 * ranking.direction  # 0.57 * 100 is not quite 57
        reached = reach(timeline, replace(it, chosen_direction=ranking.direction), target)
    way = None if run.resumed_from else reached
    known = way if way and way.energy_j is not None else None
    return {
        "target_reached": bool(reached) if scored else None,
        **{it: way and getattr(way, it.removeprefix("target_")) for it in TO_TARGET},
        "target_uncertainty_j": known and energy_uncertainty_j(timeline, start, known.at),
    }
