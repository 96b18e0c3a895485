"""Says in a few sentences which runs did best, how sure that is, and what was left out."""

import math
from collections.abc import Sequence
from itertools import takewhile
from statistics import fmean

from wattline.analysis.metrics.names import spelled
from wattline.analysis.units import counted, format_energy, format_value, format_watt_hours
from wattline.reports.figures import format_figure, with_spread
from wattline.reports.report import Report
from wattline.reports.siblings import UNFINISHED
from wattline.reports.sweep import BILLED, RunGroup, Sweep, simulated_remark

FEW_RUNS = 3  # so few can be judged one by one
MAX_NAMED = 3
MAX_NAMED_LEFT_OUT = 10  # for each reason; the table marks them all
LIVE = UNFINISHED["running"]
NO_SCORE = "These runs have no loss or score to hold their energy against."
# The notes under a table, by the column of `Sweep.table` that marks the runs which they count.
MARK_NOTES = {
    "best_from_percent": "Score converted from percent",
    "unchecked": "Reading of the log unchecked",
    "split_guessed": "Split of the score guessed",
    "unranked": "Score only from the test set or single batches, and not ranked",
    "partial": "Energy or cost known only in part (≥), and not averaged",
    "untimed": "No GPU energy, as its log has no times (give them as in --set interval_s=1)",
    "job_guessed": "Job's span or GPUs guessed (†)",
    "work_guessed": "Meaning of a logged rate or count guessed (‡)",
    "duration_estimated": "Duration estimated",
}


class Winner(str):
    """The name of a run or a group in a verdict. A page sets it in bold."""

    def __new__(cls, name: str) -> "Winner":
        return super().__new__(cls, f"Run {name}" if name.isdigit() else name)  # as Slurm's jobs


Verdict = list[str]  # pieces of text, to be joined


def _names(names: Sequence[str], most: int = MAX_NAMED) -> Verdict:
    shown: list[str] = [Winner(name) for name in names[:most]]
    if len(names) > most:
        shown[-1] = f"{len(names) - most + 1} more"
    comma = "; " if any("," in name for name in names) else ", "
    pieces = [piece for name in shown for piece in (name, comma)][:-1]
    if len(shown) > 1:
        pieces[-2] = " and "
    return pieces


def _tie(figure: str, first: RunGroup, second: RunGroup) -> bool:
    """Whether two means look the same, or differ by no more than chance or the sensor explains."""
    one, other = first.spread(figure), second.spread(figure)
    margin = gap.high - gap.mean if (gap := one.minus(other)) else 0.0
    if figure == "energy_j":
        margin = max(margin, math.hypot(_uncertainty_j(first), _uncertainty_j(second)))
    same_as_shown = format_value(one.mean) == format_value(other.mean)
    return same_as_shown or abs((one.mean or 0) - (other.mean or 0)) <= margin


def _uncertainty_j(group: RunGroup) -> float:
    """Return the mean of its runs'. More seeds do not shrink it, as they may share one sensor."""
    return fmean(run.summary.energy_uncertainty_j or 0 for run in group.counted if run.summary)


def _score(group: RunGroup) -> str:
    return with_spread(group.spread("best"), format_figure)


def _energy(group: RunGroup) -> str:
    return with_spread(group.spread("energy_j"), format_watt_hours)


def verdict(sweep: Sweep, comparison: Report | None, target_given: bool = False) -> list[Verdict]:
    """Return the verdict's paragraphs, for the page and the terminal alike.

    Groups, and more than a few runs, are judged by their best score. Single runs that are
    compared are judged by the energy that they took to reach the target.
    """
    many = sweep.grouped or len(sweep.read) > FEW_RUNS
    paragraphs = [sweep_verdict(sweep)] if not comparison or (sweep.ranking and many) else []
    if comparison and (target_given or not (paragraphs and sweep.grouped)):
        paragraphs.append(target_verdict(comparison))
    return paragraphs + caveats(sweep)


def sweep_verdict(sweep: Sweep) -> Verdict:
    """Say which group scores best, by how much, and which is nearly as good on less energy."""
    if sweep.ranking is None:
        return [NO_SCORE]
    metric = sweep.ranking.label + guess_remark(sweep)
    if not sweep.ranked:
        return [f"No run with {metric} has finished, so there is no verdict."]
    top, *others = sweep.ranked
    figures = _score(top) + (f", on {_energy(top)}" if top.spread("energy_j").n else "")
    if (test := top.spread("test")).n and test != top.spread("best"):
        figures += f". On the test set it scores {with_spread(test, format_figure)}"
    if not others:
        return [Winner(top.label), f" reached {metric} {figures}."]
    # A noisy group is no rival if it lies below one that is clearly beaten.
    tied = [top, *takewhile(lambda group: _tie("best", top, group), others)]
    pieces = [Winner(top.label), f" has the best {'mean ' * sweep.grouped}{metric}: {figures}."]
    pieces += _lead(top, others[0])
    if len(tied) == 1:
        return pieces + _cheaper_choice(sweep, top)
    varied = "seeds" if sweep.group_by is None else "runs"  # chosen keys may mix configurations
    pieces += [f" There are too few {varied} to tell ", *_names([it.label for it in tied])]
    return [*pieces, " apart.", *_cheapest_of(tied)]


def _lead(top: RunGroup, second: RunGroup) -> Verdict:
    """Say how far the best group is ahead of the next, with the interval that the seeds give."""
    if not (gap := top.spread("best").minus(second.spread("best"))):
        lone = "It" if top.spread("best").n < 2 else Winner(second.label)
        text = " has one seed, which is too few to tell: another seed may change the order."
        return [" ", lone, text]
    margin = gap.high - gap.mean
    digits = max(2 - math.floor(math.log10(abs(gap.mean) + margin or 1)), 0)
    lead, low, high = (f"{abs(gap.mean) + it:,.{digits}f}" for it in (0, -margin, margin))
    interval = f" by {lead} (95% confidence interval {low} to {high})."
    return [" It leads ", Winner(second.label), interval]


def _cheapest_of(tied: Sequence[RunGroup]) -> Verdict:
    measured = [group for group in tied if group.spread("energy_j").n]
    measured.sort(key=lambda group: group.spread("energy_j").mean or 0)
    if len(measured) < 2:
        return []
    least = measured[0]
    cheapest = [group for group in measured if _tie("energy_j", least, group)]
    among = "those with a known energy" if len(measured) < len(tied) else "these"
    if len(cheapest) == len(measured):
        return [f" The energy of {among} is a tie too; the least is {_energy(least)}."]
    verb = "takes" if len(cheapest) == 1 else "tie for"
    against = next(group for group in measured if group not in cheapest)
    text = f" {verb} the least energy: {_energy(least)} for a score of {_score(least)}"
    names = _names([group.label for group in cheapest])
    return [f" Of {among}, ", *names, f"{text}, against {_energy(against)}."]


def _cheaper_choice(sweep: Sweep, top: RunGroup) -> Verdict:
    top_j = top.spread("energy_j").mean
    for choice in reversed(sweep.best_tradeoffs):
        if top_j and not _tie("energy_j", top, choice):
            saved = 1 - (choice.spread("energy_j").mean or 0) / top_j
            text = f" scores {_score(choice)} on {saved:.0%} less energy."
            return [" ", Winner(choice.label), text]
    return []


def caveats(sweep: Sweep) -> list[Verdict]:
    """Name the runs that are left out, and those that count though they differ from the rest."""
    names: dict[str, list[str]] = {}
    for run in (run for run in sweep.runs if run.summary or run.problem):
        if run.left_out:
            what = f"Left out ({run.left_out})"
        elif run.resumed_from:
            what = "Resumed from another job's checkpoint, so not ranked on energy"
        elif run.counts:
            what = "Counted by choice"
        elif run.short:
            what = "Counted, as it seems to have stopped early once its score stalled"
        else:
            continue
        names.setdefault(what, []).append(run.name)
    return [[f"{what}: ", *_names(it, MAX_NAMED_LEFT_OUT), "."] for what, it in names.items()]


def sweep_notes(sweep: Sweep) -> list[str]:
    """Return what a reader must know about how the figures were made."""
    notes = [f"{remark}."] if (remark := simulated_remark(sweep)) else []
    if sweep.grouped:
        ignored = sweep.bookkeeping if sweep.group_by is None else []
        more = f" and {len(ignored) - 4} more" if len(ignored) > 4 else ""
        over = f", over runs that differ in {', '.join(ignored[:4])}{more}" if ignored else ""
        notes.append(f"Figures are mean ± sample standard deviation{over}.")
    if set(BILLED) & set(sweep.known):
        notes.append(f"The measured energy is counted at {sweep.tariff.describe()}.")
    key = sweep.ranking and sweep.ranking.key
    unranked = (key in it.scores for run, it in sweep.read.items() if run.figures["best"] is None)
    untimed = (it.duration_s is None and "power_w" in it.quantities for it in sweep.read.values())
    partial = (any(run.figures[it] is not None for it in run.partial) for run in sweep.runs)
    counts = {"unranked": sum(unranked), "untimed": sum(untimed), "partial": sum(partial)}
    found = {text: (sweep.marked | counts)[mark] for mark, text in MARK_NOTES.items()}
    return notes + [f"{text}: {counted(n, 'run')}." for text, n in found.items() if n]


def guess_remark(sweep: Sweep) -> str:
    """Say in how many runs the reading, or else the score's split, is a guess."""
    for key, words in (("unchecked", "reading unchecked"), ("split_guessed", "split guessed")):
        if count := sweep.marked[key]:
            share = f" in {count} of {len(sweep.read)} runs" * (count < len(sweep.read))
            return f" ({words}{share})"
    return ""


def target_verdict(result: Report) -> Verdict:
    """Say which run of a comparison reached the target on the least energy, and which never did."""
    if result["target"] is None:
        return [NO_SCORE]
    goal = f"{result['split']} {spelled(result['metric'])} {format_value(result['target'])}"
    goal += result["remark"]
    reached = [run for run in result["runs"] if run["target_reached"]]
    if not reached:
        return [f"No run reached {goal}."]
    pieces = _least_energy(reached, goal)
    missed = [run for run in result["runs"] if run["target_reached"] is False]
    for is_live, words in ((False, "Never reached by"), (True, "Not reached so far by")):
        if names := [it["name"] for it in missed if (it["left_out"] == LIVE) == is_live]:
            pieces += [f" {words} ", *_names(names, MAX_NAMED_LEFT_OUT), "."]
    return pieces


def _least_energy(reached: Sequence[Report], goal: str) -> Verdict:
    known = [run for run in reached if run["target_energy_j"] is not None]
    # A run that is left out wins only if no other can. A live one's way to the target is final.
    known = [run for run in known if run["left_out"] in (None, LIVE)] or known
    known.sort(key=lambda run: run["target_energy_j"])
    if not known:
        why = "the energy is unknown, as no power readings cover their logs from the start"
        return [f"{len(reached)} of these runs reached {goal}; {why}."]
    least_j = known[0]["target_energy_j"]
    tied = [
        run
        for run in known
        if run["target_energy_j"] - least_j
        <= math.hypot(*(each["target_uncertainty_j"] or 0 for each in (run, known[0])))
    ]
    pieces, least = _names([run["name"] for run in tied]), format_energy(least_j)
    if len(tied) > 1:
        within = "and differ by less than the energy's uncertainty"
        pieces.append(f" tie: they reached {goal} on about {least}, {within}")
    else:
        pieces.append(f" reached {goal} on the least energy: {least}")
        for run in known[1:2]:
            pieces += [
                f", against {format_energy(run['target_energy_j'])} for ",
                Winner(run["name"]),
            ]
    if unknown := sum(run["target_energy_j"] is None for run in reached):
        pieces.append(f" ({unknown} more reached it on unknown energy)")
    return [*pieces, "."]
