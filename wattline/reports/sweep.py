"""Sets many runs side by side: a row for each, their groups, and the best trade-offs."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from statistics import median
from typing import Any, NamedTuple

from wattline.analysis.scores.best import BestScore
from wattline.analysis.scores.ranking import Ranking, choose_ranking, divisors, rankings
from wattline.analysis.scores.settings import (
    GPU_MODEL,
    POWER_LIMIT,
    Settings,
    bookkeeping_keys,
    differing_keys,
    natural_order,
    written,
)
from wattline.reports.summary import Summary

FIGURES = ("best", "test", "energy_j", "duration_s", "throughput", "unit_energy_j")
UNITS = ("sample", "token", "step")
UNFINISHED = {"failed": "failed", "running": "still running", "silent": "silent"}
SHORT_SHARE = 0.6  # of the steps that the group's other runs did
MAX_LABEL_KEYS = 4


class NamedSummary(NamedTuple):
    name: str
    summary: Summary | None  # None if the run cannot be read, or has not been read yet
    problem: str | None = None  # why it cannot be read
    id: str = ""


@dataclass(eq=False)
class SweepRun:
    """One run among others. Its figures are in the metric and the units that the sweep chose."""

    name: str
    id: str
    summary: Summary | None
    problem: str | None
    settings: Settings
    figures: dict[str, float | None] = field(default_factory=lambda: dict.fromkeys(FIGURES))
    left_out: str | None = None  # why it counts in no mean and no verdict, such as "failed"
    short: bool = False  # it did far fewer steps than the others of its configuration
    split_guessed: bool = False
    work_guessed: bool = False  # its throughput or its energy per unit of work rests on a guess
    from_percent: bool = False  # its best was divided by 100, as other runs log fractions
    score: BestScore | None = None  # of the ranked metric, in the log's own unit

    @classmethod
    def of(cls, named: NamedSummary) -> "SweepRun":
        name, summary, problem, run_id = named
        problem = problem or (summary.problem if summary else None)
        left_out = "unreadable" if problem else "not read yet"
        return cls(name, run_id or name, summary, problem, {}, left_out=left_out)

    @property
    def unchecked(self) -> bool:
        return bool(self.summary and self.summary.unchecked)

    @property
    def state(self) -> str:
        return self.summary.status.state if self.summary else "unknown"

    def counted_figure(self, name: str) -> float | None:
        """Returns a figure if it may go into a mean."""
        partial = name == "energy_j" and self.summary and self.summary.energy_partial
        return None if self.left_out or partial else self.figures[name]


class Spread(NamedTuple):
    mean: float | None
    sd: float | None  # the sample standard deviation; None for fewer than two values
    n: int

    @classmethod
    def of(cls, figures: Iterable[float | None]) -> "Spread":
        values = [value for value in figures if value is not None]
        if len(values) < 2:
            return cls(values[0] if values else None, None, len(values))
        mean = math.fsum(values) / len(values)
        sd = math.hypot(*(value - mean for value in values)) / math.sqrt(len(values) - 1)
        return cls(mean, sd, len(values))


@dataclass(eq=False)
class RunGroup:
    """Runs that are averaged. Where runs are not grouped, each is a group of its own."""

    label: str
    settings: Settings  # those that set it apart from the other groups
    runs: list[SweepRun]
    _spreads: dict[str, Spread] = field(default_factory=dict)

    @cached_property
    def counted(self) -> list[SweepRun]:
        return [run for run in self.runs if not run.left_out]

    def spread(self, figure: str) -> Spread:
        if figure not in self._spreads:
            self._spreads[figure] = Spread.of(run.counted_figure(figure) for run in self.runs)
        return self._spreads[figure]

    @property
    def energy_uncertainty_j(self) -> float:
        """The mean of its runs'. More seeds do not shrink it, as they may share one sensor."""
        summaries = [run.summary for run in self.counted if run.summary]
        return Spread.of(summary.energy_uncertainty_j for summary in summaries).mean or 0.0


class Sweep:
    """Many runs' summaries, ranked by one metric and averaged in groups.

    The list of runs, `wattline runs` and every comparison are drawn from one of these, so they
    agree on the metric, its unit and which runs count. An unknown `metric` raises ValueError.

    `group_by` names the keys to group by. With None, a group is one configuration over its seeds.
    With no keys, each run stands alone.
    """

    def __init__(
        self,
        named: Iterable[NamedSummary],
        metric: str | None = None,
        group_by: Sequence[str] | None = None,
    ) -> None:
        self.runs = list(map(SweepRun.of, named))
        read = [(run, run.summary) for run in self.runs if run.summary and not run.problem]
        summaries = [summary for _, summary in read]
        self.rankings = rankings([summary.scores for summary in summaries])
        self.ranking: Ranking | None = choose_ranking(self.rankings, metric)
        self.rate_unit = _commonest_unit(summary.rates for summary in summaries)
        self.energy_unit = _commonest_unit(summary.unit_energy_j for summary in summaries)
        self._fill(read)

        configured = [run.settings for run in self.runs if run.settings]
        self.differing = [
            key
            for key in differing_keys(configured)
            if key not in (GPU_MODEL, POWER_LIMIT)  # a lost GPU log makes no new configuration
            or len({each[key] for each in configured if key in each}) > 1
        ]
        self.bookkeeping = bookkeeping_keys(configured, self.differing)
        ignored = set(self.bookkeeping)
        self.keys = [key for key in self.differing if key not in ignored]
        self.configurations = self._group(self.keys, only_configured=True)
        for group in self.configurations:
            _mark_short_runs(group.runs)
        self.regroup(group_by)

    def regroup(self, group_by: Sequence[str] | None) -> None:
        self.group_by = group_by
        for outdated in ("ranked", "best_tradeoffs"):
            vars(self).pop(outdated, None)
        if group_by is None:
            self.groups = self.configurations
        elif group_by:
            self.groups = self._group(group_by, only_configured=False)
        else:
            self.groups = [RunGroup(run.name, run.settings, [run]) for run in self.runs]

    def ranked_by(self) -> dict[str, Any]:
        """Return the metric that ranks the runs, as JSON has it."""
        ranking = self.ranking
        return {
            "metric": ranking.row if ranking else None,
            "split": ranking.split if ranking else None,
            "higher_is_better": ranking.direction > 0 if ranking else None,
        }

    @property
    def grouped(self) -> bool:
        return len(self.groups) < len(self.runs)

    def _fill(self, read: Sequence[tuple[SweepRun, Summary]]) -> None:
        ranking = self.ranking
        scores = [ranking.score_in(summary.scores) if ranking else None for _, summary in read]
        scales = divisors(ranking.row if ranking else "", scores, [s.config for _, s in read])
        for (run, summary), score, scale in zip(read, scores, scales, strict=True):
            run.settings = summary.settings
            if ranking and score and score.direction == ranking.direction:
                run.score = score.best
            run.figures = {
                "best": ranking.best(score) / scale if ranking and score else None,
                "test": run.score.test and run.score.test / scale if run.score else None,
                "energy_j": summary.energy_j,
                "duration_s": summary.duration_s,
                "throughput": summary.rates.get(self.rate_unit),
                "unit_energy_j": summary.unit_energy_j.get(self.energy_unit),
            }
            run.work_guessed = bool({self.rate_unit, self.energy_unit} & {*summary.guessed_units})
            run.left_out = "cut off" if summary.status.cut_off else UNFINISHED.get(run.state)
            run.left_out = summary.status.stopped or run.left_out
            run.split_guessed, run.from_percent = bool(score and score.split_guessed), scale > 1

    def _group(self, keys: Sequence[str], only_configured: bool) -> list[RunGroup]:
        members: dict[object, list[SweepRun]] = {}
        for run in self.runs:
            # Nothing says that runs with no configuration are repeats of one another.
            known = run.settings and run.summary and (run.summary.config or not only_configured)
            members.setdefault(tuple(map(run.settings.get, keys)) if known else run, []).append(run)
        groups, labelled = [], []
        for values, runs in members.items():
            held = runs[0].settings
            groups.append(RunGroup(runs[0].name, {k: held[k] for k in keys if k in held}, runs))
            if isinstance(values, tuple):
                labelled.append(groups[-1])
        if len(groups) < len(self.runs) or not only_configured:
            _label(labelled, keys)
        return groups

    @cached_property
    def ranked(self) -> list[RunGroup]:
        """The groups that have a score, the best first."""
        direction = self.ranking.direction if self.ranking else 0
        scored = [group for group in self.groups if group.spread("best").n]
        return sorted(scored, key=lambda group: -direction * (group.spread("best").mean or 0))

    @cached_property
    def best_tradeoffs(self) -> list[RunGroup]:
        """The groups that no other beats in both mean score and energy, the cheapest first."""
        front: list[RunGroup] = []
        least_j = math.inf
        for group in self.ranked:
            if (energy_j := group.spread("energy_j").mean) is not None and energy_j < least_j:
                if front and front[-1].spread("best").mean == group.spread("best").mean:
                    front.pop()
                front.append(group)
                least_j = energy_j
        return front[::-1]


def _commonest_unit(held: Iterable[dict[str, Any]]) -> str:
    counts = Counter(unit for units in held for unit in units)
    return next(unit for unit in UNITS if 2 * counts[unit] >= max(counts.values(), default=0))


def _mark_short_runs(runs: Sequence[SweepRun]) -> None:
    """Marks the runs that seem to have been killed. They are left out if the others finished."""
    if len(runs) < 2:
        return
    steps = {r: r.summary.last_step or 0 for r in runs if r.summary and not r.left_out}
    finished = [count for run, count in steps.items() if run.state == "finished"]
    usual = median(finished) if finished else sorted([*steps.values()] or [0])[len(steps) // 2]
    for run, count in steps.items():
        if run.state == "unknown" and 0 < count < SHORT_SHARE * usual:
            run.short, run.left_out = True, "stopped early" if finished else None


def _label(groups: Sequence[RunGroup], keys: Sequence[str]) -> None:
    """Names each group by the first few settings that tell the groups apart."""
    shown: list[str] = []
    distinct = 1
    for key in keys:
        if len(shown) == MAX_LABEL_KEYS or (shown and distinct == len(groups)):
            break
        count = len({tuple(map(group.settings.get, [*shown, key])) for group in groups})
        if count > distinct or len(groups) == 1:
            shown, distinct = [*shown, key], count
    seen: Counter[str] = Counter()
    for group in sorted(groups, key=lambda group: natural_order(group.runs[0].name)):
        label = describe_settings(group.settings, shown) or ("Other runs" if keys else "All runs")
        seen[label] += 1
        group.label = label if seen[label] == 1 else f"{label} ({seen[label]})"


def describe_settings(settings: Settings, keys: Sequence[str]) -> str:
    """Writes some of the settings, as in `lr=0.1, 250 W cap`."""
    values = {key: written(settings[key]) for key in keys if key in settings}
    return ", ".join(
        {GPU_MODEL: value, POWER_LIMIT: f"{value} W cap"}.get(key, f"{key}={value}")
        for key, value in values.items()
    )


def simulated_remark(sweep: Sweep) -> str:
    marks = [run.summary.simulated for run in sweep.runs if run.summary]
    return ("Simulated data" if all(marks) else "Partly simulated data") if any(marks) else ""
