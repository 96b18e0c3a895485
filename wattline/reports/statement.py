"""The energy statement for a paper: what all the runs used, beside what the best group did."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from wattline.analysis.energy.cost import SENSOR_ERROR, Tariff, bill, measured_j
from wattline.analysis.scores.spread import Spread
from wattline.analysis.units import DASH, counted, format_value, format_watt_hours, listed
from wattline.reports.figures import with_spread
from wattline.reports.markup import TextTable
from wattline.reports.stretches import counted_once
from wattline.reports.sweep import PARTS, Sweep, SweepRun
from wattline.reports.verdict import guess_remark

UNNAMED_MODEL = "GPUs of unrecorded model"


class Total:
    """The sums over some runs, with what they shared counted once.

    A sum is None if no run has that figure. `lacking` says for each figure how many runs lack it,
    or have only a part of it. Where that is more than none, the sum is a lower bound. `parts` are
    those of PARTS that some run has logged.
    """

    def __init__(self, runs: Sequence[SweepRun], tariff: Tariff) -> None:
        self.runs, self.tariff = runs, tariff
        self.summaries = read = [run.summary for run in runs if run.summary]
        used = counted_once(stretch for summary in read for stretch in summary.stretches)
        hours = used[used["part"] == "gpu"].groupby("model")["seconds"].sum() / 3600
        self.hours_by_model = {str(k): it for k, it in hours.sort_values(ascending=False).items()}
        self.gpu_hours = sum(self.hours_by_model.values()) or None
        parts_j = used.groupby("part")["energy_j"].sum().to_dict()
        own_j = [summary.energy_j for summary in read if summary.energy_j is not None]
        self.energy_j = parts_j.get("gpu") if own_j else None
        self.cpu_energy_j, self.ram_energy_j = parts_j.get("cpu"), parts_j.get("ram")
        self.shared_gpus = not math.isclose(self.energy_j or 0, sum(own_j), rel_tol=1e-6)
        # The runs may share one sensor's error, so theirs add up and do not average out.
        uncertainty_j = sum(summary.energy_uncertainty_j or 0 for summary in read)
        self.uncertainty_j = self.energy_j and uncertainty_j * self.energy_j / sum(own_j)
        self.measured_j = measured_j(self.energy_j, self.cpu_energy_j, self.ram_energy_j)
        self.bill = bill(self.measured_j, tariff)
        self.parts = [part for part in PARTS if any(part in it.logged for it in read)]
        whole = {"gpu_hours": sum(any(s.part == "gpu" for s in it.stretches) for it in read)}
        whole |= {part: sum(part in it.logged - it.unread for it in read) for part in PARTS}
        self.lacking = {figure: len(runs) - count for figure, count in whole.items()}

    def to_json(self) -> dict[str, object]:
        figures = {figure: getattr(self, figure) for figure in self.lacking}
        return {"runs": len(self.runs), **figures, **self.bill.to_json()}


def statement_table(sweep: Sweep, with_best: bool = True) -> TextTable:
    """Return the statement as a table whose notes form its paragraph.

    Turn `with_best` off for runs that may be unrelated, among which none is the best.
    """
    total = Total(sweep.runs, sweep.tariff)
    columns = {"All runs": _figures(total, total)}
    sentences = [f"{remark}."] if (remark := sweep.simulated_remark) else []
    sentences += _used(total, columns["All runs"])
    if with_best and sweep.ranking and sweep.ranked and len(sweep.groups) > 1:
        best, noun = sweep.ranked[0], "group" if sweep.grouped else "run"
        own = columns[f"Best {noun}"] = _figures(Total(best.runs, sweep.tariff), total)
        metric = "mean " * sweep.grouped + sweep.ranking.label + guess_remark(sweep)
        used = _hours_and_energy(own, "Measured" if "Measured energy" in own else "GPU")
        sentences.append(f"The {noun} with the best {metric}, {best.label}, took {used}.")
    sentences += [*_method(total), *_not_measured(total)]
    rows = [[name, *(it[name] for it in columns.values())] for name in columns["All runs"]]
    return TextTable(["Total", *columns], rows, 1, sentences, notes_lead=True)


def _figures(total: Total, everything: Total) -> dict[str, str]:
    """Write a column of the table. It has the rows for which `everything` has a figure."""
    parts = everything.parts

    def cell(value: float | None, write: Callable[[float], str], *summed: str) -> str:
        is_bound = any(total.lacking[figure] for figure in summed)
        return DASH if value is None else "≥ " * is_bound + write(value)

    def with_uncertainty(energy_j: float) -> str:
        return with_spread(Spread(energy_j, total.uncertainty_j, 1), format_watt_hours)

    cells = {"Runs": f"{len(total.runs):,}"}
    cells["GPU-hours"] = cell(total.gpu_hours, format_value, "gpu_hours")
    for model in everything.hours_by_model if len(everything.hours_by_model) > 1 else ():
        cells[f"… on {model or UNNAMED_MODEL}"] = format_value(total.hours_by_model.get(model))
    cells["GPU energy"] = cell(total.energy_j, with_uncertainty, "energy_j")
    if host_parts := [part for part in parts if part != "energy_j"]:
        for part in host_parts:
            cells[f"{PARTS[part]} energy"] = cell(getattr(total, part), format_watt_hours, part)
        cells["Measured energy"] = cell(total.measured_j, format_watt_hours, *parts)
    for title, text in total.bill.written(total.tariff).items():
        cells[title] = "≥ " * (text != DASH and any(map(total.lacking.get, parts))) + text
    return cells


def _in_words(cell: str) -> str:
    return cell.replace("≥", "at least")


def _hours_and_energy(cells: dict[str, str], whose: str) -> str:
    energy = "of GPU energy" if whose == "GPU" else "of measured energy"
    amounts = {"GPU-hours": cells["GPU-hours"], energy: cells[f"{whose} energy"]}
    known = [f"{_in_words(cell)} {what}" for what, cell in amounts.items() if cell != DASH]
    return listed(known or ["an unknown amount of GPU time and energy"])


def _used(total: Total, cells: dict[str, str]) -> Iterator[str]:
    reasons = Counter(run.left_out for run in total.runs if run.left_out)
    left_out = ", ".join(f"{count:,} {reason}" for reason, count in reasons.items())
    including = f", including those left out of the ranking ({left_out})," if reasons else ""
    models = [model or UNNAMED_MODEL for model in total.hours_by_model]
    hardware = f", on {listed(models)}" if models else ""
    runs = counted(len(total.runs), "run")
    yield f"In all, {runs}{including} took {_hours_and_energy(cells, 'GPU')}{hardware}."
    if host := [name for name in ("CPU", "RAM") if f"{name} energy" in cells]:
        used = listed([f"{_in_words(cells[f'{name} energy'])} for the {name}" for name in host])
        yield f"With {used}, the measured energy is {_in_words(cells['Measured energy'])}."
    amounts = {"cost {}": cells.get("Cost", DASH), "emitted {} of CO₂": cells.get("CO₂", DASH)}
    if known := [text.format(_in_words(cell)) for text, cell in amounts.items() if cell != DASH]:
        yield f"At {total.tariff.describe()}, that {listed(known)}."


def _method(total: Total) -> Iterator[str]:
    if total.energy_j is not None:
        yield (
            "GPU energy is the integral of the whole GPUs' logged power over each job, computed "
            f"with Wattline; its ± allows {SENSOR_ERROR:.0%} for the sensor, and for unread time."
        )
    if total.shared_gpus:
        yield "Time in which several runs held one GPU is counted once."
    if total.cpu_energy_j is not None or total.ram_energy_j is not None:
        yield "CPU and RAM figures are the whole host's, counted once where runs overlapped."
    estimated = Counter(part for it in total.summaries for part in it.host_estimated)
    cut_off = sum(bool(run.resumed_from and not run.resumes) for run in total.runs)
    doubts = {
        **{f"{part.upper()} energy is its source's estimate": n for part, n in estimated.items()},
        "The job's span or GPUs are guessed": sum(it.job_guessed for it in total.summaries),
        "Training before a checkpoint is missing": cut_off,
        "The reading of a log is unchecked": sum(it.unchecked for it in total.summaries),
    }
    yield from (f"{what} for {counted(count, 'run')}." for what, count in doubts.items() if count)


def _not_measured(total: Total) -> Iterator[str]:
    absent = []
    for part, name in PARTS.items():
        if part not in total.parts:
            absent.append(f"the {name}")
        elif count := total.lacking[part]:
            runs = f"{count:,} of {counted(len(total.runs), 'run')}"
            yield f"{name} energy is missing or incomplete for {runs}, so totals are minimums."
    absent += ["the rest of the machine", *["cooling"] * (total.tariff.pue is None)]
    yield f"Not measured: {listed([*absent, 'the making of the hardware'])}."
