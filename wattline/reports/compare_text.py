"""Formats a comparison for a terminal or a page."""

from collections.abc import Callable

from wattline.analysis.job.status import RunStatus
from wattline.analysis.kinds import KINDS
from wattline.analysis.metrics.names import spelled
from wattline.analysis.units import (
    DASH,
    format_count,
    format_duration,
    format_energy,
    format_memory,
    format_power,
    format_share,
    format_value,
)
from wattline.reports.report import Report
from wattline.reports.sweep import HOST_TOTALS, SCORES, TOTALS
from wattline.reports.terminal import Terminal

Writer = Callable[[float | None], str]


def comparison_rows(result: Report) -> list[tuple[str, list[tuple[str, str]]]]:
    """Returns a row for each known figure: its label, and each run's value and change."""
    runs = result["runs"]
    statuses = [RunStatus(**run["status"]) for run in runs]
    status_row = ("Status", [(status.label, "") for status in statuses])
    return [status_row] * any(status.is_stated for status in statuses) + [
        (label, [_cell(run, key, write, i == result["baseline"]) for i, run in enumerate(runs)])
        for label, key, write in _figures(result)
        if any(run[key] is not None or _missed(run, key) for run in runs)
    ]


def _figures(result: Report) -> list[tuple[str, str, Writer]]:
    figures: list[tuple[str, str, Writer]] = [
        ("Resumed at step or epoch", "resumed_from", format_count),
        ("Duration", "duration_s", format_duration),
        ("GPU energy", "energy_j", format_energy),
        ("CPU energy", "cpu_energy_j", format_energy),
        ("RAM energy", "ram_energy_j", format_energy),
    ]
    for kind in KINDS:
        figures += [
            (f"{kind.title()}, as read", f"{kind}_energy_j", format_energy),
            (f"{kind.title()}, corrected (estimate)", f"{kind}_corrected_energy_j", format_energy),
        ]
    metric = spelled(result["metric"] or "")
    goal = f"{metric} {format_value(result['target'])}"
    converted = any(run["best_from_percent"] for run in result["runs"])
    remarks = result["remark"] + " (percent as fractions)" * converted
    return [
        *figures,
        ("Cost", "cost", format_value),
        ("CO₂ (kg)", "co2_kg", format_value),
        ("Mean power", "mean_power_w", format_power),
        ("Peak memory", "peak_memory_mib", format_memory),
        (f"Best {result['split']} {metric}{remarks}", "best", format_value),
        ("On the test set", "test", format_value),
        (f"Steps to {goal}", "target_step", format_count),
        (f"Time to {goal}", "target_seconds", format_duration),
        (f"Energy to {goal}", "target_energy_j", format_energy),
    ]


def _missed(run: Report, key: str) -> bool:
    return key.startswith("target_") and run["target_reached"] is False


def _cell(run: Report, key: str, write: Writer, is_baseline: bool) -> tuple[str, str]:
    if _missed(run, key):
        return "not reached", ""
    value, change = write(run[key]), run["change"].get(key)
    if key in ("duration_s", "target_seconds") and run[key] is not None and run["clock_estimated"]:
        value = f"about {value}"
    if key in HOST_TOTALS and run[key] is not None and run["host_estimated"]:
        value = f"about {value}"
    if key in TOTALS and run["resumed_from"] and run[key] is not None:
        return f"≥ {value}", ""
    if is_baseline or change is None:
        return value, ""
    if not change or (key not in SCORES and abs(change) < 0.0005):
        return value, "same"
    size = format_value(abs(change)) if key in SCORES else format_share(abs(change))
    return value, ("+" if change > 0 else "−") + size


def print_comparison(out: Terminal, result: Report) -> None:
    """Print the figures and the settings that differ, with a column for each run."""
    names = [
        run["name"]
        + (" (simulated)" if run["simulated"] else "")
        + (" (unreadable)" if run["problem"] else "")
        + (" (baseline)" if i == result["baseline"] else "")
        for i, run in enumerate(result["runs"])
    ]
    figures = [
        [label, *(f"{value} ({change})" if change else value for value, change in cells)]
        for label, cells in comparison_rows(result)
    ]
    out.table(["", *names], figures)
    differences = [
        [entry["key"], *(DASH if value is None else value for value in entry["values"])]
        for entry in result["config"]
    ]
    out.table(["Configuration", *names], differences)
