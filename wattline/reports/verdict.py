"""Says in a few sentences which runs did best, how sure that is, and what was left out.

In these sentences a run's or a group's name stands between two NAME_MARKs, so that a page can
shorten it and set it in bold. `unmarked` gives the plain text.
"""

import math
from collections.abc import Sequence
from itertools import takewhile
from statistics import fmean

from wattline.analysis.units import counted, format_value, format_watt_hours
from wattline.reports.figures import format_figure, with_spread
from wattline.reports.siblings import BY_CHOICE, UNFINISHED
from wattline.reports.sweep import BILLED, RunGroup, Sweep, SweepRun

NAME_MARK = "\0"
MAX_NAMED = 3
MAX_NAMED_LEFT_OUT = 10  # for each reason; the table marks them all
LIVE = UNFINISHED["running"]
NO_SCORE = "These runs have no loss or score to hold their energy against."
# The notes under a table, by the mark of the runs that they count.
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


def called(name: str) -> str:
    return f"Run {name}" if name.isdigit() else name  # as Slurm's jobs


def unmarked(text: str) -> str:
    return text.replace(NAME_MARK, "")


def _name(name: str) -> str:
    return NAME_MARK + called(unmarked(name)) + NAME_MARK


def _names(names: Sequence[str], most: int = MAX_NAMED) -> str:
    *first, last = map(_name, names[:most])
    last = f"{len(names) - most + 1} more" if len(names) > most else last
    comma = "; " if any("," in name for name in names) else ", "
    return f"{comma.join(first)} and {last}" if first else last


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


def sweep_verdict(sweep: Sweep) -> str:
    """Say which group scores best, by how much, and which is nearly as good on less energy."""
    if sweep.ranking is None:
        return NO_SCORE
    metric = sweep.ranking.label + guess_remark(sweep)
    if not sweep.ranked:
        return f"No run with {metric} has finished, so there is no verdict."
    top, *others = sweep.ranked
    figures = _score(top) + (f", on {_energy(top)}" if top.spread("energy_j").n else "")
    if (test := top.spread("test")).n and test != top.spread("best"):
        figures += f". On the test set it scores {with_spread(test, format_figure)}"
    if not others:
        return f"{_name(top.label)} reached {metric} {figures}."
    text = f"{_name(top.label)} has the best {'mean ' * sweep.grouped}{metric}: {figures}."
    text += _lead(top, others[0])
    # A noisy group is no rival if it lies below one that is clearly beaten.
    if not (rivals := list(takewhile(lambda group: _tie("best", top, group), others))):
        return text + _cheaper_choice(sweep, top)
    varied = "seeds" if sweep.group_by is None else "runs"  # chosen keys may mix configurations
    text += f" There are too few {varied} to tell it from {_names([it.label for it in rivals])}."
    return text + _cheapest_of([top, *rivals])


def _lead(top: RunGroup, second: RunGroup) -> str:
    """Say how far the best group is ahead of the next, with the interval that the seeds give."""
    if not (gap := top.spread("best").minus(second.spread("best"))):
        lone = "It" if top.spread("best").n < 2 else _name(second.label)
        return f" {lone} has one seed, which is too few to tell: another seed may change the order."
    margin = gap.high - gap.mean
    digits = max(2 - math.floor(math.log10(abs(gap.mean) + margin or 1)), 0)
    lead, low, high = (f"{abs(gap.mean) + it:,.{digits}f}" for it in (0, -margin, margin))
    return f" It leads {_name(second.label)} by {lead} (95% confidence interval {low} to {high})."


def _cheapest_of(tied: Sequence[RunGroup]) -> str:
    """Say which of the best group, which comes first, and its rivals takes the least energy."""
    measured = [group for group in tied if group.spread("energy_j").n]
    measured.sort(key=lambda group: group.spread("energy_j").mean or 0)
    if len(measured) < 2:
        return ""
    least = measured[0]
    cheapest = [group for group in measured if _tie("energy_j", least, group)]
    among = "those with a known energy" if len(measured) < len(tied) else "these"
    if len(cheapest) == len(measured):
        return f" The energy of {among} is a tie too; the least is {_energy(least)}."
    names = _names([it.label for it in cheapest]).replace(_name(tied[0].label), "the best")
    verb = "takes" if len(cheapest) == 1 else "tie for"
    against = next(group for group in measured if group not in cheapest)
    figures = f"{_energy(least)} for a score of {_score(least)}, against {_energy(against)}"
    return f" Of {among}, {names} {verb} the least energy: {figures}."


def _cheaper_choice(sweep: Sweep, top: RunGroup) -> str:
    top_j = top.spread("energy_j").mean
    for choice in reversed(sweep.best_tradeoffs):
        if top_j and not _tie("energy_j", top, choice):
            saved = 1 - (choice.spread("energy_j").mean or 0) / top_j
            return f" {_name(choice.label)} scores {_score(choice)} on {saved:.0%} less energy."
    return ""


def caveats(sweep: Sweep) -> list[str]:
    """Name the runs that are left out, and those that count though they differ from the rest."""
    names: dict[str, list[str]] = {}
    for run in (run for run in sweep.runs if run.summary or run.problem):
        if why := run.left_out:
            what = why.capitalize() if why == BY_CHOICE else f"Left out ({why})"
        elif run.resumed_from:
            what = "Resumed from another job's checkpoint, so not ranked on energy"
        elif run.counts:
            what = "Counted by choice"
        elif "short" in run.marks:
            what = "Counted, as it seems to have stopped early once its score stalled"
        else:
            continue
        names.setdefault(what, []).append(run.name)
    return [f"{what}: {_names(it, MAX_NAMED_LEFT_OUT)}." for what, it in names.items()]


def sweep_notes(sweep: Sweep) -> list[str]:
    """Return what a reader must know about how the figures were made."""
    notes = [f"{remark}."] if (remark := sweep.simulated_remark) else []
    if sweep.grouped:
        ignored = sweep.bookkeeping if sweep.group_by is None else []
        more = f" and {len(ignored) - 4} more" if len(ignored) > 4 else ""
        over = f", over runs that differ in {', '.join(ignored[:4])}{more}" if ignored else ""
        notes.append(f"Figures are mean ± sample standard deviation{over}.")
    if set(BILLED) & set(sweep.known):
        notes.append(f"The measured energy is counted at {sweep.tariff.describe()}.")
    found = {text: sweep.marked[mark] for mark, text in MARK_NOTES.items()}
    return notes + [f"{text}: {counted(n, 'run')}." for text, n in found.items() if n]


def guess_remark(sweep: Sweep) -> str:
    """Say in how many runs the reading, or else the score's split, is a guess."""
    for key, words in (("unchecked", "reading unchecked"), ("split_guessed", "split guessed")):
        if count := sweep.marked[key]:
            share = f" in {count} of {len(sweep.read)} runs" * (count < len(sweep.read))
            return f" ({words}{share})"
    return ""


def target_verdict(runs: Sequence[SweepRun], goal: str) -> str:
    """Say which run of a comparison reached the goal on the least energy, and which never did."""
    if not (reached := [run for run in runs if run.figures["target_reached"]]):
        return f"No run reached {goal}."
    text = _least_energy(reached, goal)
    missed = [run for run in runs if run.figures["target_reached"] is False]
    for is_live, words in ((False, "Never reached by"), (True, "Not reached so far by")):
        if names := [it.name for it in missed if (it.left_out == LIVE) == is_live]:
            text += f" {words} {_names(names, MAX_NAMED_LEFT_OUT)}."
    return text


def _least_energy(reached: Sequence[SweepRun], goal: str) -> str:
    used_j = {run: it for run in reached if (it := run.figures["target_energy_j"]) is not None}
    if not used_j:
        why = "the energy is unknown, as no power readings cover their logs from the start"
        return f"{len(reached)} of these runs reached {goal}; {why}."
    # A run that is left out wins only if no other can. A live one's way to the target is final.
    eligible = [run for run in used_j if run.left_out in (None, LIVE)] or list(used_j)
    first, *others = sorted(eligible, key=used_j.__getitem__)
    error_j = {run: run.figures["target_uncertainty_j"] or 0 for run in eligible}
    gaps_j = {run: used_j[run] - used_j[first] for run in others}
    tied = [it.name for it in others if gaps_j[it] <= math.hypot(error_j[it], error_j[first])]
    text, least = _names([first.name, *tied]), format_watt_hours(used_j[first])
    if tied:
        text += f" tie: they reached {goal} on about {least}, "
        text += "and differ by less than the energy's uncertainty"
    else:
        text += f" reached {goal} on the least energy: {least}"
        for run in others[:1]:
            text += f", against {format_watt_hours(used_j[run])} for {_name(run.name)}"
    unknown = len(reached) - len(used_j)
    return text + f" ({unknown} more reached it on unknown energy)" * bool(unknown) + "."
