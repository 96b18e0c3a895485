"""Sets many runs side by side: a table of the runs, one of their groups' means, and a ranking."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from wattline.analysis import units
from wattline.analysis.energy.cost import NO_RATES, Tariff, bill, measured_j
from wattline.analysis.scores import settings
from wattline.analysis.scores.ranking import BestScore, Ranking, choose_ranking, divisors, rankings
from wattline.analysis.scores.settings import GPU_MODEL, POWER_LIMIT, Settings, natural_order
from wattline.analysis.scores.spread import Spread
from wattline.reports import siblings
from wattline.reports.figures import DESCRIBED, Figure, format_figure, with_spread
from wattline.reports.report import Report, plain
from wattline.reports.summary import Summary

SCORES = ("best", "test")
PARTS = {"energy_j": "GPU", "cpu_energy_j": "CPU", "ram_energy_j": "RAM"}
# Attributes of a Summary, which add up over a job's attempts.
TOTALS = (*PARTS, "duration_s")
OF_WORK = ("throughput", "unit_energy_j")
BILLED = ("cost", "co2_kg")  # of all the energy that was measured
FIGURES = (*SCORES, *TOTALS, *OF_WORK, *BILLED)
SUMMARY_MARKS = ("simulated", "duration_estimated", "energy_partial", "job_guessed", "unchecked")
# The marks that JSON and CSV give as flags.
FLAGS = ("host_estimated", "work_guessed", "split_guessed", "best_from_percent", *SUMMARY_MARKS)
UNITS = ("sample", "token", "step")
MAX_LABEL_KEYS = 4


class NamedSummary(NamedTuple):
    name: str
    summary: Summary | None  # None if the run cannot be read, or has not been read yet
    problem: str | None = None  # why it cannot be read
    id: str = ""
    counts: bool | None = None  # whether it is averaged and ranked, if the user has said so


class SweepRun:
    """One run among others. Its figures are in the metric and the units that the sweep chose."""

    def __init__(self, named: NamedSummary) -> None:
        self.name, self.summary, self.counts = named.name, named.summary, named.counts
        self.id = named.id or named.name
        self.problem = named.problem or (self.summary.problem if self.summary else None)
        self.state = self.summary.status.state if self.summary else "unknown"
        self.settings: Settings = self.summary.settings if self.summary and not self.problem else {}
        self.figures: dict[str, float | None] = dict.fromkeys(FIGURES)
        self.score: BestScore | None = None  # of the ranked metric, in the log's own unit
        # Why it counts in no mean and no verdict, such as "failed".
        self.left_out: str | None = "unreadable" if self.problem else "not read yet"
        self.resumed_from: float | None = None  # the step at which it took over from another job
        self.resumes: SweepRun | None = None  # that job, as far as the logs suggest
        self.partial: set[str] = set()  # figures that miss a part, so go into no mean
        self.estimated: set[str] = set()  # figures that were not measured
        # What a reader must be told of it: any of FLAGS and of `verdict.MARK_NOTES`, and "short"
        # if it did far fewer steps than its siblings.
        self.marks = {it for it in (*SUMMARY_MARKS, "host_estimated") if self._own(it)}

    def _own(self, name: str) -> Any:
        return getattr(self.summary, name) if self.summary else None

    @property
    def alone(self) -> "RunGroup":
        return RunGroup(self.name, self.settings, [self])

    def record(self) -> Report:
        """Return its row of the table of runs. docs/outputs.md lists the columns."""
        return {
            "name": self.name,
            "config": self._own("config") or {},
            "status": self.state,
            **self.figures,
            "score": asdict(self.score) if self.score else None,
            **{name: self._own(name) for name in ("gpu_model", "power_limit_w")},
            "left_out": self.left_out,
            "resumed_from": self.resumed_from,
            "resumes": self.resumes.name if self.resumes else None,
            "problem": self.problem,
            **{flag: flag in self.marks for flag in FLAGS},
        }


@dataclass(eq=False)
class RunGroup:
    """Runs that are averaged. Where runs are not grouped, each is a group of its own."""

    label: str
    settings: Settings  # those that set it apart from the other groups
    runs: list[SweepRun]
    means: Report = field(default_factory=dict)  # by figure: its mean, deviation and count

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

    def has(self, mark: str) -> bool:
        return any(mark in run.marks for run in self.runs)

    def text(self, figure: str, column: Figure) -> str:
        """Write a lone run's own figure, or the mean and standard deviation, with its marks."""
        spread, runs = self.shown(figure), self.counted if self.runs[1:] else self.runs
        if not spread.n:
            return units.DASH
        marks = {mark for run in runs for mark in run.marks}
        text = "≥ " * all(figure in run.partial for run in runs)
        text += "about " * any(figure in run.estimated for run in runs)
        text += with_spread(spread, column.write) + f" (of {spread.n})" * (spread.n < len(runs))
        text += " †" * (figure == "energy_j" and "job_guessed" in marks)
        return text + " ‡" * (figure in OF_WORK and "work_guessed" in marks)


class Sweep:
    """Many runs' summaries, ranked by one metric and averaged in groups.

    The page, the commands, the exports and the notebook are all drawn from its `runs` and `groups`,
    so they agree on the metric, its unit and which runs count. An unknown `metric` raises
    ValueError.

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
        self.runs = list(map(SweepRun, named))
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
            for key in settings.differing_keys(configured)
            if key not in (GPU_MODEL, POWER_LIMIT)  # a lost GPU log makes no new configuration
            or len({each[key] for each in configured if key in each}) > 1
        ]
        self.bookkeeping = settings.bookkeeping_keys(configured, self.differing)
        ignored = set(self.bookkeeping)
        self.keys = [key for key in self.differing if key not in ignored]
        self.configurations = self._group(self.keys, only_configured=True)
        self._leave_out()
        self._find_partial()
        self.marked = Counter(mark for run in self.read for mark in run.marks)
        # "Unchecked" says more than that a split is guessed.
        both = {"split_guessed", "unchecked"}
        self.marked["split_guessed"] -= sum(both <= run.marks for run in self.read)
        figures = pd.DataFrame([it.figures for it in self.runs], self.runs, FIGURES, float)
        self.known = list(figures.dropna(axis=1, how="all").columns)
        excluded = [[it.left_out or f in it.partial for f in FIGURES] for it in self.runs]
        self._counted = figures.mask(np.array(excluded, bool).reshape(figures.shape))
        self.regroup(group_by)

    def regroup(self, group_by: Sequence[str] | None) -> None:
        """Set `groups` with their means, and `ranked`: those that have a score, the best first."""
        self.group_by = group_by
        if group_by is None:
            self.groups = self.configurations
        elif group_by:
            self.groups = self._group(group_by, only_configured=False)
        else:
            self.groups = [run.alone for run in self.runs]
        self.grouped = len(self.groups) < len(self.runs)
        score, energy_j = self.average(self.groups)[["best", "energy_j"]].to_numpy().T
        order = np.lexsort([energy_j, -(self.ranking.direction if self.ranking else 0) * score])
        order = order[np.isfinite(score[order])]
        self.ranked = [self.groups[it] for it in order]
        self.best_first = list(dict.fromkeys([*self.ranked, *self.groups]))
        # The groups that no other beats in both mean score and energy, the cheapest first.
        least_j = np.fmin.accumulate([np.inf, *energy_j[order]])
        self.best_tradeoffs = [self.groups[it] for it in order[least_j[1:] < least_j[:-1]][::-1]]

    def average(self, groups: Sequence[RunGroup]) -> pd.DataFrame:
        """Give each group its `means`, and return a table of the means alone."""
        numbers = np.repeat(range(len(groups)), [len(group.runs) for group in groups])
        figures = self._counted.loc[[run for it in groups for run in it.runs]].groupby(numbers)
        parts = np.dstack([means := figures.mean(), figures.std(), figures.count()])
        for group, spreads in zip(groups, parts.tolist(), strict=True):
            group.means = dict(zip(FIGURES, spreads, strict=True))
        return means

    def columns(self) -> dict[str, Figure]:
        """Return each of FIGURES' title and format, for every table, plot and comparison."""
        ranking, currency = self.ranking, self.tariff.currency
        per_unit = Figure(f"J/{self.energy_unit}", format_figure)
        if units.PAGE_ENERGY_UNIT.get():
            each_j = filter(None, (run.figures["unit_energy_j"] for run in self.runs))
            n, work = units.work_per_figure(self.energy_unit, min(each_j, default=0.0))
            per_unit = Figure(f"Energy/{work}", lambda it: units.format_energy(n * it), n)
        return {
            "best": Figure(f"Best {ranking.label if ranking else 'metric'}", format_figure),
            "test": Figure("On the test set", format_figure),
            **{it: Figure(f"{name} energy", units.format_watt_hours) for it, name in PARTS.items()},
            "duration_s": DESCRIBED["duration_s"],
            "throughput": Figure(f"{self.rate_unit.title()}s/s", format_figure),
            "unit_energy_j": per_unit,
            "cost": Figure(f"Cost ({currency})" if currency else "Cost", format_figure),
            "co2_kg": Figure("CO₂", lambda it: units.format_mass(1000 * it)),
        }

    @property
    def simulated_remark(self) -> str:
        marks = ["simulated" in run.marks for run in self.runs if run.summary]
        return ("Simulated data" if all(marks) else "Partly simulated data") if any(marks) else ""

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
        start = siblings.usual_start(summaries)
        for (run, summary), score, scale in zip(self.read.items(), scores, scales, strict=True):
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
            run.estimated = {f"{part}_energy_j" for part in summary.host_estimated}
            run.estimated.update(["duration_s"] * summary.duration_estimated)
            run.left_out = siblings.why_unfinished(summary)
            run.resumed_from = summary.start_step if summary.start_step > start else None
            marks = {
                "work_guessed": {self.rate_unit, self.energy_unit} & summary.guessed_units,
                "split_guessed": score and score.split_guessed,
                "best_from_percent": scale > 1,
                "unranked": ranking and not score and ranking.key in summary.scores,
                "untimed": summary.duration_s is None and "power_w" in summary.quantities,
            }
            run.marks.update(mark for mark, holds in marks.items() if holds)

    def _leave_out(self) -> None:
        """Leave out the seeds that were cut short. The user's word overrules any reason."""
        runs, summaries = list(self.read), list(self.read.values())
        for run in (run for run in runs if run.resumed_from):
            if (found := siblings.predecessor(self.read[run], summaries)) is not None:
                run.resumes = runs[found]
        for group in self.configurations:
            for earlier in {it.resumes for it in group.runs if it.resumes}.intersection(group.runs):
                earlier.left_out = earlier.left_out or siblings.SHORT  # or its seed counts twice
            ended = [run for run in group.runs if not run.left_out]
            for number, was_cut in siblings.short_runs([self.read[run] for run in ended]):
                ended[number].marks.add("short")
                ended[number].left_out = siblings.SHORT if was_cut else None
        for run in runs:
            if run.counts is not None:
                run.left_out = None if run.counts else run.left_out or siblings.BY_CHOICE

    def _find_partial(self) -> None:
        """Note the figures that miss a part. So does a bill that lacks what a sibling logged."""
        for group in self.configurations:
            read = {run: self.read[run] for run in group.runs if run in self.read}
            logged = {part for summary in read.values() for part in summary.logged}
            for run, summary in read.items():
                run.partial = {*TOTALS} if run.resumed_from else {*summary.unread}
                run.partial.update(BILLED if run.partial or logged - summary.logged else ())
                if any(run.figures[figure] is not None for figure in run.partial):
                    run.marks.add("partial")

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


def describe_settings(held: Settings, keys: Sequence[str]) -> str:
    """Writes some of the settings, as in `lr=0.1, 250 W cap`."""
    values = {key: settings.written(held[key]) for key in keys if key in held}
    forms = {GPU_MODEL: "{1}", POWER_LIMIT: "{1} W cap"}
    return ", ".join(forms.get(key, "{0}={1}").format(key, value) for key, value in values.items())
