"""Sets many runs side by side: a table of the runs, one of their groups' means, and a ranking."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from wattline.analysis.energy.cost import NO_RATES, Tariff, bill, measured_j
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
from wattline.analysis.scores.spread import Spread
from wattline.reports.report import Report, plain
from wattline.reports.siblings import (
    EXCLUDED,
    SHORT,
    predecessor,
    short_runs,
    usual_start,
    why_unfinished,
)
from wattline.reports.summary import Summary

SCORES = ("best", "test")
PARTS = {"energy_j": "GPU", "cpu_energy_j": "CPU", "ram_energy_j": "RAM"}
# Attributes of a Summary, which add up over a job's attempts.
TOTALS = (*PARTS, "duration_s")
OF_WORK = ("throughput", "unit_energy_j")
BILLED = ("cost", "co2_kg")  # of all the energy that was measured
FIGURES = (*SCORES, *TOTALS, *OF_WORK, *BILLED)
MEANS = [f"{figure}_{part}" for figure in FIGURES for part in Spread._fields]
SUMMARY_MARKS = ("simulated", "duration_estimated", "energy_partial", "job_guessed", "unchecked")
# A group has each of these that any of its runs has.
MARKS = (*SUMMARY_MARKS, "host_estimated", "split_guessed", "work_guessed")
UNITS = ("sample", "token", "step")
MAX_LABEL_KEYS = 4


class NamedSummary(NamedTuple):
    name: str
    summary: Summary | None  # None if the run cannot be read, or has not been read yet
    problem: str | None = None  # why it cannot be read
    id: str = ""
    counts: bool | None = None  # whether it is averaged and ranked, if the user has said so


@dataclass(eq=False)
class SweepRun:
    """One run among others. Its figures are in the metric and the units that the sweep chose."""

    name: str
    summary: Summary | None
    problem: str | None
    id: str
    counts: bool | None
    settings: Settings = field(default_factory=dict)
    figures: dict[str, float | None] = field(default_factory=lambda: dict.fromkeys(FIGURES))
    left_out: str | None = None  # why it counts in no mean and no verdict, such as "failed"
    short: bool = False  # it did far fewer steps than its siblings, perhaps by early stopping
    resumed_from: float | None = None  # the step at which it took over from another job
    resumes: "SweepRun | None" = None  # that job, as far as the logs suggest
    partial: set[str] = field(default_factory=set)  # figures that miss a part, so go into no mean
    estimated: set[str] = field(default_factory=set)  # figures that were not measured
    split_guessed: bool = False
    work_guessed: bool = False  # its throughput or its energy per unit of work rests on a guess
    from_percent: bool = False  # its best was divided by 100, as other runs log fractions
    score: BestScore | None = None  # of the ranked metric, in the log's own unit

    def __post_init__(self) -> None:
        self.problem = self.problem or (self.summary.problem if self.summary else None)
        self.id, self.left_out = (
            self.id or self.name,
            "unreadable" if self.problem else "not read yet",
        )

    @property
    def alone(self) -> "RunGroup":
        return RunGroup(self.name, self.settings, [self])

    @property
    def unchecked(self) -> bool:
        return bool(self.summary and self.summary.unchecked)

    @property
    def state(self) -> str:
        return self.summary.status.state if self.summary else "unknown"

    def record(self) -> Report:
        """Return its row of the table of runs. docs/outputs.md lists the columns."""
        summary = self.summary
        return {
            "name": self.name,
            "config": summary.config if summary else {},
            "status": self.state,
            **self.figures,
            "score": asdict(self.score) if self.score else None,
            "gpu_model": summary.gpu_model if summary else None,
            "power_limit_w": summary.power_limit_w if summary else None,
            "left_out": self.left_out,
            "resumed_from": self.resumed_from,
            "resumes": self.resumes.name if self.resumes else None,
            "host_estimated": bool(summary and summary.host_estimated),
            "work_guessed": self.work_guessed,
            "problem": self.problem,
            "split_guessed": self.split_guessed,
            "best_from_percent": self.from_percent,
        } | {mark: bool(summary and getattr(summary, mark)) for mark in SUMMARY_MARKS}


@dataclass(eq=False)
class RunGroup:
    """Runs that are averaged. Where runs are not grouped, each is a group of its own."""

    label: str
    settings: Settings  # those that set it apart from the other groups
    runs: list[SweepRun]
    means: Report = field(default_factory=dict)  # its row of `Sweep.average`, by figure

    @cached_property
    def counted(self) -> list[SweepRun]:
        return [run for run in self.runs if not run.left_out]

    def spread(self, figure: str) -> Spread:
        """Return a figure's mean over the runs that count."""
        mean, sd, count = self.means[figure]
        return Spread(plain(mean), plain(sd), int(count))

    def shown(self, figure: str) -> Spread:
        """Return the mean, or a lone run's own figure, even if that run is left out."""
        own = self.runs[0].figures[figure]
        return self.spread(figure) if self.runs[1:] else Spread(own, None, int(own is not None))


class Sweep:
    """Many runs' summaries, ranked by one metric and averaged in groups.

    `table` has a row for each of `runs`, and `means` one for each of `groups`. The page, the
    commands, the exports and the notebook are all drawn from these, so they agree on the metric,
    its unit and which runs count. An unknown `metric` raises ValueError.

    `group_by` names the keys to group by. With None, a group is one configuration over its seeds.
    With no keys, each run stands alone.
    """

    def __init__(
        self,
        named: Iterable[NamedSummary],
        metric: str | None = None,
        group_by: Sequence[str] | None = None,
        tariff: Tariff = NO_RATES,
    ) -> None:
        self.tariff = tariff
        self.runs = [SweepRun(*it) for it in named]
        self.read = {run: run.summary for run in self.runs if run.summary and not run.problem}
        summaries = self.read.values()
        self.rankings = rankings([summary.scores for summary in summaries])
        self.ranking: Ranking | None = choose_ranking(self.rankings, metric)
        self.rate_unit = _commonest_unit(summary.rates for summary in summaries)
        self.energy_unit = _commonest_unit(summary.unit_energy_j for summary in summaries)
        self._fill()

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
        self._leave_out()
        self._find_partial()

        # Its type is object, so that a whole number stays whole beside a missing one.
        columns = list(SweepRun(*NamedSummary("", None)).record())
        self.table = pd.DataFrame([it.record() for it in self.runs], self.runs, columns, object)
        figures = self.table[list(FIGURES)].astype(float)
        self.known = list(figures.dropna(axis=1, how="all").columns)
        marks = self.table.loc[list(self.read)][[*MARKS, "best_from_percent"]].astype(bool)
        marks["split_guessed"] &= ~marks["unchecked"]  # that says more
        self.marked = marks.sum().to_dict()  # how many runs have each mark
        excluded = [[it.left_out or f in it.partial for f in FIGURES] for it in self.runs]
        self._counted = figures.mask(np.array(excluded, bool).reshape(figures.shape))
        self.regroup(group_by)

    def regroup(self, group_by: Sequence[str] | None) -> None:
        """Set `groups`, their `means`, and `ranked`: those that have a score, the best first."""
        self.group_by = group_by
        if group_by is None:
            self.groups = self.configurations
        elif group_by:
            self.groups = self._group(group_by, only_configured=False)
        else:
            self.groups = [run.alone for run in self.runs]
        self.grouped = len(self.groups) < len(self.runs)
        self.means = self.average(self.groups)
        better = self.ranking.direction if self.ranking else 0
        score, energy_j = (self.means[f"{it}_mean"].to_numpy() for it in ("best", "energy_j"))
        order = np.lexsort([energy_j, -better * score])
        order = order[np.isfinite(score[order])]
        self.ranked = [self.groups[it] for it in order]
        # The groups that no other beats in both mean score and energy, the cheapest first.
        least_j = np.fmin.accumulate([np.inf, *energy_j[order]])
        self.best_tradeoffs = [self.groups[it] for it in order[least_j[1:] < least_j[:-1]][::-1]]

    def average(self, groups: Sequence[RunGroup]) -> pd.DataFrame:
        """Return a row for each group, with such columns as `best_mean`, `best_sd` and `best_n`.

        Each group is given its own row too.
        """
        numbers = np.repeat(range(len(groups)), [len(group.runs) for group in groups])
        figures = self._counted.loc[[run for it in groups for run in it.runs]].groupby(numbers)
        parts = np.dstack([figures.mean(), figures.std(), figures.count()])
        for group, spreads in zip(groups, parts.tolist(), strict=True):
            group.means = dict(zip(FIGURES, spreads, strict=True))
        return pd.DataFrame(parts.reshape(-1, len(MEANS)), np.array(groups, object), MEANS)

    def ranked_by(self) -> dict[str, Any]:
        """Return the metric that ranks the runs, as JSON has it."""
        ranking = self.ranking
        return {
            "metric": ranking.row if ranking else None,
            "split": ranking.split if ranking else None,
            "higher_is_better": ranking.direction > 0 if ranking else None,
        }

    def _fill(self) -> None:
        ranking, summaries = self.ranking, self.read.values()
        scores = [ranking.score_in(summary.scores) if ranking else None for summary in summaries]
        scales = divisors(ranking.row if ranking else "", scores, [it.config for it in summaries])
        start = usual_start(summaries)
        for (run, summary), score, scale in zip(self.read.items(), scores, scales, strict=True):
            run.settings = summary.settings
            if ranking and score and score.direction == ranking.direction:
                run.score = score.best
            parts_j = summary.energy_j, summary.cpu_energy_j, summary.ram_energy_j
            run.figures = {
                "best": ranking.best(score) / scale if ranking and score else None,
                "test": run.score.test and run.score.test / scale if run.score else None,
                **{name: getattr(summary, name) for name in TOTALS},
                "throughput": summary.rates.get(self.rate_unit),
                "unit_energy_j": summary.unit_energy_j.get(self.energy_unit),
                **bill(measured_j(*parts_j), self.tariff).to_json(),
            }
            run.work_guessed = bool({self.rate_unit, self.energy_unit} & {*summary.guessed_units})
            run.estimated = {f"{part}_energy_j" for part in summary.host_estimated}
            run.estimated.update(["duration_s"] * summary.duration_estimated)
            run.left_out = why_unfinished(summary)
            run.resumed_from = summary.start_step if summary.start_step > start else None
            run.split_guessed, run.from_percent = bool(score and score.split_guessed), scale > 1

    def _leave_out(self) -> None:
        """Leave out the seeds that were cut short. The user's word overrules any reason."""
        runs, summaries = list(self.read), list(self.read.values())
        for run in runs:
            if run.resumed_from and (found := predecessor(self.read[run], summaries)) is not None:
                run.resumes = runs[found]
        for group in self.configurations:
            for earlier in {it.resumes for it in group.runs if it.resumes}.intersection(group.runs):
                earlier.left_out = earlier.left_out or SHORT  # or its seed would count twice
            ended = [run for run in group.runs if not run.left_out]
            for number, was_cut in short_runs([self.read[run] for run in ended]):
                ended[number].short = True
                ended[number].left_out = SHORT if was_cut else None
        for run in runs:
            if run.counts is not None:
                run.left_out = None if run.counts else run.left_out or EXCLUDED

    def _find_partial(self) -> None:
        """Note the figures that miss a part. So does a bill that lacks what a sibling logged."""
        for group in self.configurations:
            read = {run: self.read[run] for run in group.runs if run in self.read}
            logged = {part for summary in read.values() for part in summary.logged}
            for run, summary in read.items():
                run.partial = {*TOTALS} if run.resumed_from else {*summary.unread}
                run.partial.update(BILLED if run.partial or logged - summary.logged else ())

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


def _commonest_unit(held: Iterable[dict[str, Any]]) -> str:
    counts = Counter(unit for units in held for unit in units)
    return next(unit for unit in UNITS if 2 * counts[unit] >= max(counts.values(), default=0))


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
    for group in sorted(groups, key=lambda group: natural_order(str(group.settings))):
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
