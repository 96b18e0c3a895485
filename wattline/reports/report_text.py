"""Prints a report in a terminal."""

from wattline.analysis.energy.cost import Tariff
from wattline.analysis.energy.sensor import GAIN_NOTE
from wattline.analysis.forecast import Forecast
from wattline.analysis.job.extent import NO_GPUS
from wattline.analysis.job.status import RunStatus
from wattline.analysis.metrics.names import spelled
from wattline.analysis.scores.best import BestScore
from wattline.analysis.units import (
    counted,
    format_count,
    format_duration,
    format_energy,
    format_mass,
    format_memory,
    format_moment,
    format_money,
    format_power,
    format_value,
    format_watt_hours,
    listed,
    work_per_figure,
)
from wattline.data_loaders.tables import HOST_PARTS
from wattline.reports.forecast_text import forecast_figures
from wattline.reports.report import Report
from wattline.reports.terminal import Terminal

MAX_ROWS = 20


def print_report(out: Terminal, name: str, report: Report) -> None:
    """Print what `build_report` returned. A part that the run lacks is left out."""
    out.say(name + (" (simulated)" if report["simulated"] else ""), "bold")
    if (status := RunStatus(**report["status"])).is_stated:
        out.say(f"  Status: {status.label}", "red" if status.state == "failed" else None)
    for source in report["sources"]:
        if source["format"]:
            skipped = source["skipped_lines"]
            tail = f", {counted(skipped, 'line')} skipped" if skipped else ""
            if source["reading"] == "unchecked":
                tail += ", reading unchecked (see `wattline explain`)"
            out.say(f"  {source['name']}: {source['format']}{tail}")
            for note in source["notes"]:
                if note["kind"] == "assumed":
                    out.say(f"    {note['text']}", "dim")
    if report["alignment"]:
        out.say(f"  Aligned by: {report['alignment']}")
    gpu, job = report["gpu"], report["job"]
    title = counted(gpu["count"], "GPU") if gpu else ""
    if job and (job["attempts"] > 1 or (gpu and job["energy_j"] != gpu["energy_j"])):
        out.table(["The job", ""], _job_rows(job))
        out.say(job["basis"], "dim")
        title = f"The whole log, {title}"
    elif job and not gpu and NO_GPUS in job["basis"]:
        out.say(f"  {NO_GPUS}")
    if gpu:
        out.table([title, ""], _gpu_rows(gpu))
    if host := report["host"]:
        out.table(["The host", ""], _host_rows(report))
        out.say(host["basis"], "dim")
    if report["forecast"]:
        figures = forecast_figures(Forecast(**report["forecast"]), Tariff(**report["rates"]))
        out.paragraph("Forecast", style="bold")
        for label, value, detail in figures:
            out.say(f"  {label}: {value} ({detail})")
    header = ["Separate trainings", "Lines", "Time, about", "Energy, about", "Best"]
    out.table(header, map(_training_row, report["trainings"]))
    _print_phases(out, report)
    if (marks := report["evaluations"] - report["kinds"]["eval"]["blocks"]) > 0:
        out.paragraph(f"{counted(marks, 'evaluation')} of unknown length")
    out.paragraph(*map(_cost_text, report["cost"]), *_bill_text(report))
    if report["score"]:
        out.paragraph(_score_text(BestScore(**report["score"])), style="bold")
    series = report["series"]
    unchecked = {it["name"] for it in report["sources"] if it["reading"] == "unchecked"}
    rows = [_series_row(it, it["source"] in unchecked) for it in series[:MAX_ROWS]]
    out.table(["Series", "Points", "First", "Last"], rows)
    _say_rest(out, series)
    header = ["Dataset", "Dictionary", "Sentences", "Tokens", "Unknown"]
    out.table(
        header, ([it["language"] or "all", *dataset_figures(it)] for it in report["datasets"])
    )
    if report["configs"]:
        out.paragraph(f"{counted(len(report['configs']), 'configuration')}, listed by --json")
    findings = [finding["text"] for finding in report["findings"]]
    for title, texts in (("Findings", findings), ("Warnings", report["warnings"])):
        if texts:
            out.paragraph(title, style="bold")
        for text in texts:
            out.say(f"  {text}")
    if topics := ". ".join(text.partition(":")[0] for text in report["not_checked"]):
        out.paragraph(f"These files don't allow every check. Not checked: {topics}.", style="dim")


def _print_phases(out: Terminal, report: Report) -> None:
    phases = report["phases"]
    if any(phase["kind"] != "other" for phase in phases):
        out.table(*_kind_table(report))
        if report["gpu"]:
            out.say(_about_sensor(report), "dim")
        kinds = [(kind, it) for kind, it in report["kinds"].items() if "cpu_energy_j" in it]
        rows = [
            [kind, *(format_energy(it[f"{p}_energy_j"]) for p in HOST_PARTS)] for kind, it in kinds
        ]
        out.table(["The host, by phase", *HOST_PARTS.values()], rows)
    # Names such as `train` and `eval` would only repeat the table above.
    if len(phases) > len({phase["kind"] for phase in phases} - {"other"}):
        longest = sorted(phases, key=lambda phase: -(phase["seconds"] or 0))
        rows = [[it["name"], it["kind"], *_usage(it, "count")] for it in longest[:MAX_ROWS]]
        out.table(["Named phase", "Kind", "Intervals", "Time", "Energy"], rows)
        _say_rest(out, phases)
    if report["gpu"] and (short := list({it["name"]: 0 for it in phases if it["too_short"]})):
        names = ", ".join(short[:5])
        out.say(f"Single intervals are shorter than the sensor can resolve: {names}.", "dim")


def _say_rest(out: Terminal, rows: list[Report]) -> None:
    if len(rows) > MAX_ROWS:
        out.say(f"... and {len(rows) - MAX_ROWS:,} more, listed by --json")


def _usage(usage: Report, count: str) -> list[str]:
    seconds, energy_j = usage["seconds"], usage["energy_j"]
    return [format_count(usage[count]), format_duration(seconds), format_energy(energy_j)]


def _bill_text(report: Report) -> list[str]:
    tariff, bill = Tariff(**report["rates"]), report["bill"]
    amounts = [] if bill["cost"] is None else [format_money(bill["cost"], tariff.currency)]
    amounts += [] if bill["co2_kg"] is None else [f"{format_mass(1000 * bill['co2_kg'])} of CO₂"]
    return [f"{listed(amounts)} in all, at {tariff.describe()}"] if amounts else []


def _cost_text(cost: Report) -> str:
    count, work = work_per_figure(cost["per"], cost["energy_j"])
    each = "a" if count == 1 else "for"
    return f"{format_energy(count * cost['energy_j'])} {each} {work}: {cost['basis']}"


def _energy(energy_j: float | None) -> str:
    watt_hours = "" if energy_j is None else f" ({format_watt_hours(energy_j)})"
    return format_energy(energy_j) + watt_hours


def _job_rows(job: Report) -> list[list[str]]:
    rows = [["Span", f"{format_moment(job['start_s'])} to {format_moment(job['end_s'])}"]]
    if job["attempts"] > 1:
        rows.append(["Attempts", format_count(job["attempts"])])
    if job["gpus"]:
        rows += [["GPUs", ", ".join(job["gpus"])], ["Energy", _energy(job["energy_j"])]]
    return rows


def _host_rows(report: Report) -> list[list[str]]:
    host, gpu_j = report["host"], (report["job"] or report["gpu"] or {}).get("energy_j")
    parts_j = {name: host[f"{part}_energy_j"] for part, name in HOST_PARTS.items()}
    rows = [
        [f"{name} energy" + ", estimated" * (name.lower() in host["estimated"]), _energy(energy_j)]
        for name, energy_j in parts_j.items()
    ]
    label = "Energy in all, partly estimated" if host["estimated"] else "Measured energy in all"
    return [*rows, [label, _energy(sum(filter(None, [gpu_j, *parts_j.values()])))]]


def _training_row(training: Report) -> list[str]:
    first, last = training["lines"]
    figures = format_duration(training["seconds"]), format_energy(training["energy_j"])
    return [training["name"], f"{first:,} to {last:,}", *figures, format_value(training["best"])]


def _gpu_rows(gpu: Report) -> list[list[str]]:
    rows = [["Duration", format_duration(gpu["duration_s"])], ["Energy", _energy(gpu["energy_j"])]]
    if gpu["counter_energy_j"] is not None:
        rows.append(["Energy by the counter", format_energy(gpu["counter_energy_j"])])
    if gpu["summed_peak_power_w"] is not None:
        rows.append(["Peak power, summed", format_power(gpu["summed_peak_power_w"])])
    peak = "Peak power of one GPU" if gpu["count"] > 1 else "Peak power"
    return [
        *rows,
        [peak, format_power(gpu["peak_power_w"])],
        ["Peak memory", format_memory(gpu["peak_memory_mib"])],
        ["Power readings", format_count(gpu["samples"])],
    ]


def _kind_table(report: Report) -> tuple[list[str], list[list[str]]]:
    inferred = any(phase["inferred"] for phase in report["phases"])
    estimated = any(phase["estimated"] for phase in report["phases"])
    basis = " (estimated)" if estimated else " (inferred)" if inferred else ""
    header = [f"Phase{basis}", "Blocks", "Time", "Energy"]
    rows = []
    for kind, usage in report["kinds"].items():
        row = [kind, *_usage(usage, "blocks")]
        if report["sensor"]:
            row += [format_energy(usage[key]) for key in ("corrected_energy_j", "uncertainty_j")]
            row.append(format_power(usage["corrected_power_w"]))
        rows.append(row)
    return [*header, "Corrected", "±", "Power"] if report["sensor"] else header, rows


def _about_sensor(report: Report) -> str:
    if not (sensor := report["sensor"]):
        return f"Not corrected for the sensor's lag. {report['no_correction']}"
    window = f"a window of {format_duration(sensor['window_s'])}"
    return (
        f"The corrected figures are estimates, for a sensor with "
        f"{window if sensor['window_s'] else 'no window'} (fit {sensor['fit']:.2f}). {GAIN_NOTE}"
    )


def _score_text(score: BestScore) -> str:
    text = f"Best {score.split} {spelled(score.name)}: {format_value(score.best)}"
    text += f" at {score.place}" * bool(score.place)
    return text if score.test is None else f"{text}; on the test set: {format_value(score.test)}"


def _series_row(series: Report, is_unchecked: bool) -> list[str]:
    label = f"{series['split']} {series['name']}"
    label += " (split guessed)" if series["split_guessed"] and not is_unchecked else ""
    label += " per epoch" if series["per"] == "epoch" else ""
    label += "" if series["rank"] is None else f", rank {series['rank']}"
    ends = ("NaN" if series[it] is None else format_value(series[it]) for it in ("first", "last"))
    return [label, format_count(series["count"]), *ends]


def dataset_figures(dataset: Report) -> list[str]:
    counts = (format_count(dataset[key]) for key in ("dictionary_types", "sentences", "tokens"))
    return [*counts, f"{format_value(dataset['unk_percent'])}%"]
