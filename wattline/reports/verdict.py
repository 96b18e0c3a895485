"""Says in a sentence or two which runs did best. A difference that may be chance is a tie."""

import math
from collections import Counter
from collections.abc import Callable, Sequence

from wattline.analysis.metrics.names import spelled
from wattline.analysis.units import (
    J_PER_WH,
    counted,
    format_energy,
    format_value,
    format_watt_hours,
)
from wattline.reports.report import Report
from wattline.reports.sweep import UNFINISHED, RunGroup, Spread, Sweep, SweepRun, simulated_remark

FEW_RUNS = 3  # so few can be judged one by one
MAX_NAMED = 3
NO_SCORE = "These runs have no loss or score to hold their energy against."


class Winner(str):
    """The name of a run or a group in a verdict. A page sets it in bold."""


Verdict = list[str]  # pieces of text, to be joined


def format_figure(value: float | None) -> str:
    """Writes four significant digits, and keeps trailing zeros so that a column lines up."""
    if not value or not 1e-4 <= abs(value) < 1e12:
        return format_value(value)
    return f"{value:,.{max(3 - math.floor(math.log10(abs(value))), 0)}f}"


def with_spread(spread: Spread, write: Callable[[float | None], str]) -> str:
    """Writes a mean and its standard deviation in one unit, to the same decimals."""
    text = write(spread.mean)
    number, _, unit = text.partition(" ")
    if spread.sd is None or spread.mean is None:
        return text
    if " " in unit or unit in ("min", "h") or "e" in number or not spread.mean:
        return f"{text} ± {write(spread.sd)}"
    # The mean was scaled by a power of ten, and for watt-hours by 3600 too.
    base = J_PER_WH if unit.endswith("Wh") else 1.0
    ratio = float(number.replace(",", "")) / (spread.mean / base) or 1.0
    sd = spread.sd / base * 10.0 ** round(math.log10(ratio))
    return f"{number} ± {sd:,.{len(number.partition('.')[2])}f} {unit}".strip()


def _names(names: Sequence[str]) -> Verdict:
    shown: list[str] = [Winner(name) for name in names[:MAX_NAMED]]
    if len(names) > MAX_NAMED:
        shown[-1] = f"{len(names) - MAX_NAMED + 1} more"
    comma = "; " if any("," in name for name in names) else ", "
    pieces = [piece for name in shown for piece in (name, comma)][:-1]
    if len(shown) > 1:
        pieces[-2] = " and "
    return pieces


def _tie_test(sweep: Sweep, figure: str) -> Callable[[RunGroup, RunGroup], bool]:
    """Returns a test of whether two groups' means are too close to call.

    A group of one run is given the spread that the repeated configurations have.
    """
    known = [sd for group in sweep.configurations if (sd := group.spread(figure).sd) is not None]
    usual_sd = math.hypot(*known) / math.sqrt(len(known) or 1)

    def ties(*pair: RunGroup) -> bool:
        first, second = (group.spread(figure) for group in pair)
        margin = math.hypot(*(usual_sd if it.sd is None else it.sd for it in (first, second)))
        if figure == "energy_j":
            margin = max(margin, math.hypot(*(group.energy_uncertainty_j for group in pair)))
        same_as_shown = format_value(first.mean) == format_value(second.mean)
        return same_as_shown or abs((first.mean or 0) - (second.mean or 0)) <= margin

    return ties


def _score(group: RunGroup) -> str:
    return with_spread(group.spread("best"), format_figure)


def _energy(group: RunGroup) -> str:
    return with_spread(group.spread("energy_j"), format_watt_hours)


def verdict(sweep: Sweep, comparison: Report | None, target_given: bool = False) -> list[Verdict]:
    """Return the verdict's paragraphs, for the page and the terminal alike.

    Groups, and more than a few runs, are judged by their best score. Single runs that are
    compared are judged by the energy that they took to reach the target.
    """
    many = sweep.grouped or sum(not run.problem for run in sweep.runs if run.summary) > FEW_RUNS
    paragraphs = [sweep_verdict(sweep)] if not comparison or (sweep.ranking and many) else []
    if comparison and (target_given or not (paragraphs and sweep.grouped)):
        paragraphs.append(target_verdict(comparison))
    return paragraphs


def sweep_verdict(sweep: Sweep) -> Verdict:
    """Says which group scores best, and which one is nearly as good on less energy."""
    if sweep.ranking is None:
        return [NO_SCORE]
    metric = sweep.ranking.label + guess_remark([run for run in sweep.runs if run.summary])
    if not sweep.ranked:
        return [f"No run with {metric} has finished, so there is no verdict."]
    top, ties = sweep.ranked[0], _tie_test(sweep, "best")
    tied = [group for group in sweep.ranked if ties(top, group)]
    energy = f", on {_energy(top)}" if top.spread("energy_j").n else ""
    if len(sweep.ranked) == 1:
        return [Winner(top.label), f" reached {metric} {_score(top)}{energy}."]
    repeated = any(group.spread("best").n > 1 for group in sweep.configurations)
    if len(tied) > 1:
        varied = "runs" if sweep.group_by else "seeds"  # chosen keys may mix configurations
        why = f", within the {varied}' spread" if repeated else ""
        pieces = [*_names([group.label for group in tied]), f" tie for the best {metric}"]
        return [*pieces, f" ({_score(top)}){why}.", *_cheapest_of(sweep, tied)]
    pieces = [Winner(top.label), f" has the best {metric}: {_score(top)}{energy}."]
    if not repeated:
        pieces.append(" No configuration was repeated, so another seed may change the order.")
    return pieces + _cheaper_choice(sweep, top)


def _cheapest_of(sweep: Sweep, tied: Sequence[RunGroup]) -> Verdict:
    measured = [group for group in tied if group.spread("energy_j").n]
    measured.sort(key=lambda group: group.spread("energy_j").mean or 0)
    if len(measured) < 2:
        return []
    ties = _tie_test(sweep, "energy_j")
    cheapest = [group for group in measured if ties(measured[0], group)]
    among = "those with a known energy" if len(measured) < len(tied) else "these"
    if len(cheapest) == len(measured):
        return [f" The energy of {among} is a tie too; the least is {_energy(measured[0])}."]
    verb = "takes" if len(cheapest) == 1 else "tie for"
    against = next(group for group in measured if group not in cheapest)
    return [
        f" Of {among}, ",
        *_names([group.label for group in cheapest]),
        f" {verb} the least energy: {_energy(measured[0])}, against {_energy(against)}.",
    ]


def _cheaper_choice(sweep: Sweep, top: RunGroup) -> Verdict:
    ties, top_j = _tie_test(sweep, "energy_j"), top.spread("energy_j").mean
    cheaper = [group for group in sweep.best_tradeoffs if top_j and not ties(top, group)]
    if not (cheaper and top_j):
        return []
    saved = 1 - (cheaper[-1].spread("energy_j").mean or 0) / top_j
    choice = cheaper[-1]
    return [" ", Winner(choice.label), f" scores {_score(choice)} on {saved:.0%} less energy."]


def sweep_notes(sweep: Sweep) -> list[str]:
    """Returns what a reader must know about how the figures were made."""
    summaries = [run.summary for run in sweep.runs if run.summary]
    reasons = Counter(run.left_out for run in sweep.runs if run.left_out)
    left_out = ", ".join(f"{counted(n, 'run')} {reason}" for reason, n in reasons.items())
    notes = [f"{remark}."] if (remark := simulated_remark(sweep)) else []
    if sweep.grouped:
        ignored = sweep.bookkeeping if sweep.group_by is None else []
        more = f" and {len(ignored) - 4} more" if len(ignored) > 4 else ""
        over = f", over runs that differ in {', '.join(ignored[:4])}{more}" if ignored else ""
        notes.append(f"Figures are mean ± sample standard deviation{over}.")
    if left_out:
        notes.append(f"Not averaged or ranked: {left_out}.")
    counts = {
        "Far fewer steps than the other seeds, yet averaged": sum(
            run.short and not run.left_out for run in sweep.runs
        ),
        "Score converted from percent": sum(run.from_percent for run in sweep.runs),
        "Reading of the log unchecked": sum(run.unchecked for run in sweep.runs),
        "Split of the score guessed": sum(
            run.split_guessed and not run.unchecked for run in sweep.runs
        ),
        "Score only from the test set or single batches, and not ranked": sum(
            run.figures["best"] is None and sweep.ranking.key in run.summary.scores
            for run in sweep.runs
            if run.summary and sweep.ranking
        ),
        "Energy only partly read, and not averaged": sum(s.energy_partial for s in summaries),
        "Job's span or GPUs guessed (†)": sum(s.job_guessed for s in summaries),
        "Meaning of a logged rate or count guessed (‡)": sum(
            run.work_guessed for run in sweep.runs
        ),
        "Duration estimated": sum(s.duration_estimated for s in summaries),
    }
    return notes + [f"{what}: {counted(n, 'run')}." for what, n in counts.items() if n]


def guess_remark(runs: Sequence[SweepRun | Report]) -> str:
    """Says in how many runs the reading, or else the score's split, is a guess."""
    for key, words in (("unchecked", "reading unchecked"), ("split_guessed", "split guessed")):
        if count := sum(it[key] if isinstance(it, dict) else getattr(it, key) for it in runs):
            return f" ({words}{f' in {count} of {len(runs)} runs' * (count < len(runs))})"
    return ""


def target_verdict(result: Report) -> Verdict:
    """Says which run of a comparison reached the target on the least energy."""
    if result["target"] is None:
        return [NO_SCORE]
    goal = f"{result['split']} {spelled(result['metric'])} {format_value(result['target'])}"
    goal += guess_remark(result["runs"])
    reached = [run for run in result["runs"] if run["target_reached"]]
    known = [run for run in reached if run["target_energy_j"] is not None]
    known.sort(key=lambda run: run["target_energy_j"])
    if not reached:
        return [f"No run reached {goal}."]
    if not known:
        why = "the energy is unknown, as no power readings are tied to their logs"
        return [f"{len(reached)} of these runs reached {goal}; {why}."]
    least_j = known[0]["target_energy_j"]
    tied = [
        run
        for run in known
        if run["target_energy_j"] - least_j
        <= math.hypot(*(each["target_uncertainty_j"] or 0 for each in (run, known[0])))
    ]
    if len(tied) > 1:
        text = f" tie: they reached {goal} on about {format_energy(least_j)}"
        text += ", and differ by less than the energy's uncertainty"
    else:
        text = f" reached {goal} on the least energy: {format_energy(least_j)}"
        if len(known) > 1:
            text += f", against {format_energy(known[1]['target_energy_j'])}"
            text += f" for {known[1]['name']}"
    if unknown := len(reached) - len(known):
        text += f" ({unknown} more reached it on unknown energy)"
    states = {run["name"]: UNFINISHED.get(run["status"]["state"]) for run in tied}
    names = [f"{name} ({state})" if state else name for name, state in states.items()]
    return [*_names(names), f"{text}."]
