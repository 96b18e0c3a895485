"""The energy statement for a paper: what all the runs used, beside what the best group did."""

from collections import Counter
from collections.abc import Callable, Iterator

from wattline.analysis.energy.cost import SENSOR_ERROR
from wattline.analysis.scores.spread import Spread
from wattline.analysis.units import DASH, counted, format_value, format_watt_hours, listed
from wattline.reports.figures import with_spread
from wattline.reports.sweep import PARTS, Sweep, simulated_remark
from wattline.reports.sweep_table import TextTable
from wattline.reports.total import Total
from wattline.reports.verdict import guess_remark

UNNAMED_MODEL = "GPUs of unrecorded model"


def statement_table(sweep: Sweep, with_best: bool = True) -> TextTable:
    """Return the statement as a table whose notes form its paragraph.

    Turn `with_best` off for runs that may be unrelated, among which none is the best.
    """
    total = Total(sweep.runs, sweep.tariff)
    columns = {"All runs": _figures(total, total)}
    sentences = [f"{remark}."] if (remark := simulated_remark(sweep)) else []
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
    doubts = {
        **{f"{part.upper()} energy is its source's estimate": n for part, n in estimated.items()},
        "The job's span or GPUs are guessed": sum(it.job_guessed for it in total.summaries),
        "Training before a checkpoint is missing": sum(
            bool(run.resumed_from and not run.resumes) for run in total.runs
        ),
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
