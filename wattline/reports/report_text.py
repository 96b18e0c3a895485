"""Prints a report in a terminal."""

from collections.abc import Iterable, Sequence

from wattline.analysis import units
from wattline.analysis.energy.cost import Tariff, measured_j
from wattline.analysis.energy.sensor import GAIN_NOTE
from wattline.analysis.forecast import Forecast
from wattline.analysis.job.extent import NO_GPUS
from wattline.analysis.job.status import RunStatus
from wattline.analysis.metrics.metric import spelled
from wattline.analysis.scores.ranking import BestScore
from wattline.analysis.units import counted, format_energy, format_value
from wattline.reports.figures import DATASET_KEYS, DESCRIBED, cells, forecast_figures, titles
from wattline.reports.report import Report
from wattline.reports.terminal import Terminal

MAX_ROWS = 20
CORRECTED = ("corrected_energy_j", "uncertainty_j", "corrected_power_w")
ENERGIES = ("energy_j", "cpu_energy_j", "ram_energy_j")


def print_report(out: Terminal, name: str, report: Report) -> None:
    """Print what `build_report` returned. A part that the run lacks is left out."""
    out.say(name + (" (simulated)" if report["simulated"] else ""), "bold")
    if (status := RunStatus(**report["status"])).is_stated:
        out.say(f"  Status: {status.label}", "red" if status.state == "failed" else None)
    for source in (it for it in report["sources"] if it["format"]):
        about = [source["format"]]
        about += [f"{counted(n, 'line')} skipped"] if (n := source["skipped_lines"]) else []
        about += ["reading unchecked (see `wattline explain`)"] * (source["reading"] == "unchecked")
        out.say(f"  {source['name']}: {', '.join(about)}")
        for note in (it for it in source["notes"] if it["kind"] == "assumed"):
            out.say(f"    {note['text']}", "dim")
    if report["alignment"]:
        out.say(f"  Aligned by: {report['alignment']}")
    _print_totals(out, report)
    tariff = Tariff(**report["rates"])
    figures = forecast_figures(Forecast(**report["forecast"]), tariff) if report["forecast"] else []
    _print_list(out, "Forecast", [f"{label}: {value} ({more})" for label, value, more in figures])
    rows = [it | {"lines": "{:,} to {:,}".format(*it["lines"])} for it in report["trainings"]]
    keys = ["lines", "seconds", "energy_j", "best"]
    _print_rows(out, "Separate trainings (estimated)", rows, keys)
    _print_phases(out, report)
    out.paragraph(*map(_cost_text, report["cost"]), *_bill_text(report["bill"], tariff))
    if report["score"]:
        out.paragraph(_score_text(BestScore(**report["score"])), style="bold")
    unchecked = {it["name"] for it in report["sources"] if it["reading"] == "unchecked"}
    rows = [_series_row(it, it["source"] in unchecked) for it in report["series"]]
    _print_rows(out, "Series", rows, ["count", "first", "last"])
    rows = [it | {"name": it["language"] or "all"} for it in report["datasets"]]
    _print_rows(out, "Dataset", rows, DATASET_KEYS)
    if report["configs"]:
        out.paragraph(f"{counted(len(report['configs']), 'configuration')}, listed by --json")
    _print_list(out, "Findings", [finding["text"] for finding in report["findings"]])
    _print_list(out, "Warnings", report["warnings"])
    if topics := ". ".join(text.partition(":")[0] for text in report["not_checked"]):
        out.paragraph(f"These files don't allow every check. Not checked: {topics}.", style="dim")


def _print_list(out: Terminal, title: str, texts: Sequence[str]) -> None:
    if texts:
        out.paragraph(title, style="bold")
    for text in texts:
        out.say(f"  {text}")


def _print_rows(out: Terminal, title: str, rows: Sequence[Report], keys: Iterable[str]) -> None:
    """Print each row's `name` and its figures. A figure that no row has gets no column."""
    keys = [key for key in keys if any(row.get(key) is not None for row in rows)]
    out.table([title, *titles(keys)], ([it["name"], *cells(it, keys)] for it in rows[:MAX_ROWS]))
    if len(rows) > MAX_ROWS:
        out.say(f"... and {len(rows) - MAX_ROWS:,} more, listed by --json")


def _print_totals(out: Terminal, report: Report) -> None:
    gpu, job, host = report["gpu"], report["job"], report["host"]
    title = counted(gpu["count"], "GPU") if gpu else ""
    if job and (job["attempts"] > 1 or (gpu and job["energy_j"] != gpu["energy_j"])):
        span = " to ".join(units.format_moment(job[end]) for end in ("start_s", "end_s"))
        rows = [["Span", span]] + [["Attempts", f"{job['attempts']:,}"]] * (job["attempts"] > 1)
        rows += [["GPUs", ", ".join(job["gpus"])]] * bool(job["gpus"])
        out.table(["The job", ""], rows + _known(job))
        out.say(job["basis"], "dim")
        title = f"The whole log, {title}"
    elif job and not gpu and NO_GPUS in job["basis"]:
        out.say(f"  {NO_GPUS}")
    if gpu:
        out.table([title, ""], _known(gpu | {"count": None}))
    if host:
        rows = [
            [label + ", estimated" * (label[:3].lower() in host["estimated"]), value]
            for label, value in _known(host)
        ]
        all_j = measured_j((job or gpu or {}).get("energy_j"), *map(host.get, ENERGIES))
        label = "Energy in all, partly estimated" if host["estimated"] else "Measured energy in all"
        out.table(["The host", ""], [*rows, [label, _in_both_units(all_j)]])
        out.say(host["basis"], "dim")


def _known(record: Report) -> list[list[str]]:
    """Return the title and the text of each figure that a part of the report has."""
    return [
        [figure.title, (_in_both_units if key in ENERGIES else figure.write)(record[key])]
        for key, figure in DESCRIBED.items()
        if record.get(key) is not None
    ]


def _in_both_units(energy_j: float | None) -> str:
    return f"{format_energy(energy_j)} ({units.format_watt_hours(energy_j)})"


def _print_phases(out: Terminal, report: Report) -> None:
    phases = report["phases"]
    if any(phase["kind"] != "other" for phase in phases):
        bases = (f" ({it})" for it in ("estimated", "inferred") if any(p[it] for p in phases))
        rows = [usage | {"name": kind} for kind, usage in report["kinds"].items()]
        keys = ["blocks", "seconds", ENERGIES[0], *CORRECTED, *ENERGIES[1:]]
        _print_rows(out, f"Phase{next(bases, '')}", rows, keys)
        if report["gpu"]:
            out.say(_about_sensor(report), "dim")
    # Names such as `train` and `eval` would only repeat the table above.
    if len(phases) > len({phase["kind"] for phase in phases} - {"other"}):
        longest = sorted(phases, key=lambda phase: -(phase["seconds"] or 0))
        _print_rows(out, "Named phase", longest, ["kind", "count", "seconds", *ENERGIES])
    if report["gpu"] and (short := list({it["name"]: 0 for it in phases if it["too_short"]})):
        names = ", ".join(short[:5])
        out.say(f"Single intervals are shorter than the sensor can resolve: {names}.", "dim")
    if (marks := report["evaluations"] - report["kinds"]["eval"]["blocks"]) > 0:
        out.paragraph(f"{counted(marks, 'evaluation')} of unknown length")


def _about_sensor(report: Report) -> str:
    if not (sensor := report["sensor"]):
        return f"Not corrected for the sensor's lag. {report['no_correction']}"
    window = f"a window of {units.format_duration(sensor['window_s'])}"
    model = f"{window if sensor['window_s'] else 'no window'} (fit {sensor['fit']:.2f})"
    return f"The corrected figures are estimates, for a sensor with {model}. {GAIN_NOTE}"


def _bill_text(bill: Report, tariff: Tariff) -> list[str]:
    cost, co2_kg = bill["cost"], bill["co2_kg"]
    amounts = [] if cost is None else [units.format_money(cost, tariff.currency)]
    amounts += [] if co2_kg is None else [f"{units.format_mass(1000 * co2_kg)} of CO₂"]
    return [f"{units.listed(amounts)} in all, at {tariff.describe()}"] if amounts else []


def _cost_text(cost: Report) -> str:
    count, work = units.work_per_figure(cost["per"], cost["energy_j"])
    each = "a" if count == 1 else "for"
    return f"{format_energy(count * cost['energy_j'])} {each} {work}: {cost['basis']}"


def _score_text(score: BestScore) -> str:
    text = f"Best {score.split} {spelled(score.name)}: {format_value(score.best)}"
    text += f" at {score.place}" * bool(score.place)
    return text if score.test is None else f"{text}; on the test set: {format_value(score.test)}"


def _series_row(series: Report, is_unchecked: bool) -> Report:
    name = f"{series['split']} {series['name']}"
    name += " (split guessed)" if series["split_guessed"] and not is_unchecked else ""
    name += " per epoch" if series["per"] == "epoch" else ""
    name += "" if series["rank"] is None else f", rank {series['rank']}"
    ends = "first", "last"
    first, last = ("NaN" if series[it] is None else format_value(series[it]) for it in ends)
    return series | {"name": name, "first": first, "last": last}
