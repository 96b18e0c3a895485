"""Sets a few of a sweep's runs side by side, against one of them as the baseline."""

import math
from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import replace
from typing import Any

from wattline.analysis import units
from wattline.analysis.energy.cost import energy_uncertainty_j, reach
from wattline.analysis.energy.sensor import Correction, NoCorrection, correct
from wattline.analysis.kinds import KINDS
from wattline.analysis.scores.ranking import pick_metric
from wattline.analysis.scores.settings import comparable, differing_keys
from wattline.analysis.timeline import Timeline
from wattline.reports import verdict
from wattline.reports.figures import DESCRIBED, Figure
from wattline.reports.report import Report, plain
from wattline.reports.sweep import BILLED, OF_WORK, SCORES, TOTALS, Sweep, SweepRun
from wattline.reports.terminal import Terminal

BY_PHASE = {
    f"{kind}{how}_energy_j": Figure(f"{kind.title()}, {words}", units.format_watt_hours)
    for kind in KINDS
    for how, words in (("", "as read"), ("_corrected", "corrected (estimate)"))
}
TO_TARGET = ("target_step", "target_seconds", "target_energy_j")
COMPARED = (*TOTALS, *BY_PHASE, *BILLED, "mean_power_w", "peak_memory_mib", *SCORES, *TO_TARGET)
FEW_RUNS = 3  # so few can be judged one by one
MAX_RUNS = 10  # that fit side by side, with a column and a colour each


def config_differences(configs: Sequence[Mapping[str, Any]]) -> list[str]:
    """Returns the keys whose values differ between the configurations, in order."""
    return differing_keys([{k: comparable(plain(v)) for k, v in it.items()} for it in configs])


class Comparison:
    """Some of a sweep's runs, with the further figures that need each one's timeline.

    Those are the energy by phase, and what it took to reach `target`. The sweep has chosen the
    metric and its unit. Pass `corrections` if the sensors' are known. A bad request raises
    ValueError.
    """

    def __init__(
        self,
        sweep: Sweep,
        timelines: Mapping[SweepRun, Timeline],
        baseline: int = 0,
        target: float | None = None,
        corrections: Sequence[Correction | NoCorrection] | None = None,
    ) -> None:
        if len(timelines) < 2:
            raise ValueError("Choose two runs or more to compare.")
        if not 0 <= baseline < len(timelines):
            raise ValueError("The baseline must be one of the runs.")
        if target is not None and not math.isfinite(target):
            raise ValueError("The target must be a number.")
        self.sweep, self.runs = sweep, list(map(copy, timelines))
        self.baseline, self._is_target_given = self.runs[baseline], target is not None
        self.target = self._reached_by_all() if target is None else target
        for number, timeline in enumerate(map(Timeline.without_unmatched_logs, timelines.values())):
            run, correction = self.runs[number], corrections and corrections[number]
            more = _energies(timeline, correction or correct(timeline))
            run.figures = run.figures | more | self._to_target(run, timeline)
            run.partial = run.partial.union(BY_PHASE if "energy_j" in run.partial else ())
            run.estimated = run.estimated.union(["target_seconds"] * timeline.estimated_clock)

    def _reached_by_all(self) -> float | None:
        """Return the worst of the runs' best scores. One that ended badly lowers no bar."""
        better = self.sweep.ranking.direction if self.sweep.ranking else 0
        bests = [
            (bool(run.left_out) and run.state not in ("running", "silent"), better * best, best)
            for run in self.runs
            if (best := run.figures["best"]) is not None
        ]
        return min(bests)[-1] if bests else None

    def _to_target(self, run: SweepRun, timeline: Timeline) -> Report:
        """Return the steps, time and energy that a run took to the target.

        They are unknown if its logs begin from another job's checkpoint.
        """
        reached, ranking, target = None, self.sweep.ranking, self.target
        scored = run.figures["best"] is not None
        if ranking and scored and target is not None:
            if "best_from_percent" in run.marks:
                target = 100 * target - 1e-9 * ranking.direction  # 0.57 * 100 is not quite 57
            if metric := pick_metric(timeline, *ranking.key):
                metric = replace(metric, chosen_direction=ranking.direction)
                reached = reach(timeline, metric, target)
        way, start = None if run.resumed_from else reached, timeline.span[0]
        known = way if way and way.energy_j is not None else None
        return {
            "target_reached": bool(reached) if scored else None,
            **{it: way and getattr(way, it.removeprefix("target_")) for it in TO_TARGET},
            "target_uncertainty_j": known and energy_uncertainty_j(timeline, start, known.at),
        }

    def _change(self, run: SweepRun, key: str) -> float | None:
        """Return a figure as a fraction above the baseline's, or a score's plain difference."""
        own, base = run.figures[key], self.baseline.figures[key]
        if own is None or base is None or key in run.partial | self.baseline.partial:
            return None
        return own - base if key in SCORES else own / base - 1 if base else None

    def differences(self) -> dict[str, list[Any]]:
        """Return each run's value of each setting that differs."""
        configs: list[Report] = [run.summary.config if run.summary else {} for run in self.runs]
        keys = config_differences(list(filter(None, configs)))
        return {key: [config.get(key) for config in configs] for key in keys}

    def verdict(self) -> list[str]:
        """Return the verdict's paragraphs, for the page and the terminal alike.

        Groups, and more than a few runs, are judged by their best score. Single runs are judged
        by the energy that they took to reach the target.
        """
        sweep = self.sweep
        many = sweep.ranking and (sweep.grouped or len(sweep.read) > FEW_RUNS)
        paragraphs = [verdict.sweep_verdict(sweep)] if many else []
        if self._is_target_given or not (many and sweep.grouped):
            paragraphs.append(self.target_verdict())
        return paragraphs + verdict.caveats(sweep)

    def target_verdict(self) -> str:
        if self.target is None or not (ranking := self.sweep.ranking):
            return verdict.NO_SCORE
        goal = f"{ranking.label} {units.format_value(self.target)}"
        return verdict.target_verdict(self.runs, goal + verdict.guess_remark(self.sweep))

    def to_json(self) -> Report:
        """Return what `wattline compare --json` prints."""
        result = {
            "baseline": self.runs.index(self.baseline),
            **self.sweep.ranked_by(),
            "remark": verdict.guess_remark(self.sweep),
            "target": self.target,
            "currency": self.sweep.tariff.currency,
            "metrics": list(self.sweep.rankings),
            "runs": list(map(self._record, self.runs)),
            "config": [{"key": key, "values": it} for key, it in self.differences().items()],
            "verdict": verdict.unmarked(" ".join(self.verdict())),
        }
        return {key: plain(value) for key, value in result.items()}

    def _record(self, run: SweepRun) -> Report:
        return {key: it for key, it in run.record().items() if key not in ("config", *OF_WORK)} | {
            "status": run.summary and run.summary.status.to_json(),
            "clock_estimated": "target_seconds" in run.estimated,
            "partial": sorted(run.partial),
            "estimated": sorted(run.estimated),
            "change": {key: self._change(run, key) for key in COMPARED},
        }

    def rows(self) -> list[tuple[str, list[tuple[str, str]]]]:
        """Return a row for each known figure: its title, and each run's value and change."""
        ranking = self.sweep.ranking
        goal = f"{ranking.label if ranking else ''} {units.format_value(self.target)}"
        columns = (DESCRIBED | BY_PHASE | self.sweep.columns()) | {
            "target_step": Figure(f"Steps to {goal}", units.format_count),
            "target_seconds": Figure(f"Time to {goal}", units.format_duration),
            "target_energy_j": Figure(f"Energy to {goal}", units.format_watt_hours),
        }
        statuses = [run.summary.status for run in self.runs if run.summary]
        starts = [(units.format_count(run.resumed_from), "") for run in self.runs]
        rows = [("Status", [(it.label, "") for it in statuses])]
        rows *= any(it.is_stated for it in statuses)
        rows.append(("Resumed at step or epoch", starts))
        for key in COMPARED:
            cells = [self._cell(run, key, columns[key]) for run in self.runs]
            rows.append((columns[key].title, cells))
        return [row for row in rows if any(value != units.DASH for value, _ in row[1])]

    def _cell(self, run: SweepRun, key: str, column: Figure) -> tuple[str, str]:
        is_missed = key in TO_TARGET and run.figures["target_reached"] is False
        value = "not reached" if is_missed else run.alone.text(key, column)
        if run is self.baseline or (change := self._change(run, key)) is None:
            return value, ""
        if not change or (key not in SCORES and abs(change) < 0.0005):
            return value, "same"
        write = units.format_value if key in SCORES else units.format_share
        return value, ("+" if change > 0 else "−") + write(abs(change))


def _energies(timeline: Timeline, correction: Correction | NoCorrection) -> Report:
    corrected = correction.by_kind(timeline)
    read, memory = timeline.by_kind(), timeline.peak("memory_mib")
    figures = {"mean_power_w": timeline.meter.between(*timeline.span)[1]}
    figures["peak_memory_mib"] = memory[1].value if memory else None
    for kind in KINDS:
        figures[f"{kind}_energy_j"] = read[kind].energy_j if timeline.phased else None
        figures[f"{kind}_corrected_energy_j"] = corrected[kind].energy_j if corrected else None
    return figures


def print_comparison(out: Terminal, comparison: Comparison) -> None:
    """Print the figures and the settings that differ, with a column for each run."""
    names = [run.name + " (baseline)" * (run is comparison.baseline) for run in comparison.runs]
    figures = [
        [title, *(f"{value} ({change})" if change else value for value, change in cells)]
        for title, cells in comparison.rows()
    ]
    out.table(["", *names], figures)
    differences = [
        [key, *(units.DASH if value is None else value for value in values)]
        for key, values in comparison.differences().items()
    ]
    out.table(["Configuration", *names], differences)
    out.paragraph(*map(verdict.unmarked, comparison.verdict()), style="bold")
    out.paragraph(*verdict.sweep_notes(comparison.sweep))
