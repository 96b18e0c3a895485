"""Formats a comparison for a terminal or a page."""

from collections.abc import Callable
from typing import TYPE_CHECKING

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
from wattline.reports.compare import SCORES
from wattline.reports.report import Report
from wattline.reports.report_text import print_table, printable
from wattline.reports.verdict import guess_remark, target_verdict

if TYPE_CHECKING:
    from rich.console import Console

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
        ("Duration", "duration_s", format_duration),
        ("GPU energy", "energy_j", format_energy),
    ]
    for kind in KINDS:
        figures += [
            (f"{kind.title()}, as read", f"{kind}_energy_j", format_energy),
            (f"{kind.title()}, corrected (estimate)", f"{kind}_corrected_energy_j", format_energy),
        ]
    metric = spelled(result["metric"] or "")
    goal = f"{metric} {format_value(result['target'])}"
    converted = any(run["best_from_percent"] for run in result["runs"])
    remarks = guess_remark(result["runs"]) + " (percent as fractions)" * converted
    return [
        *figures,
        ("Mean power", "mean_power_w", format_power),
        ("Peak memory", "peak_memory_mib", format_memory),
        (f"Best {result['split']} {metric}{remarks}", "best", format_value),
        ("On the test set", "test", format_value),
        (f"Steps to {goal}", "target_step", format_count),
        (f"Time to {goal}", "target_seconds", format_duration),
        (f"Energy to {goal}", "target_energy_j", format_energy),
    ]


def _about(run: Report, key: str) -> str:
    """Returns the word to put before a time that is estimated."""
    timed = key in ("duration_s", "target_seconds") and run[key] is not None
    return "about " if timed and run["clock_estimated"] else ""


def _missed(run: Report, key: str) -> bool:
    return key.startswith("target_") and run["target_reached"] is False


def _cell(run: Report, key: str, write: Writer, is_baseline: bool) -> tuple[str, str]:
    if _missed(run, key):
        return "not reached", ""
    change = run["change"][key]
    if is_baseline or change is None:
        return _about(run, key) + write(run[key]), ""
    if not change or (key not in SCORES and abs(change) < 0.0005):
        return _about(run, key) + write(run[key]), "same"
    size = format_value(abs(change)) if key in SCORES else format_share(abs(change))
    return _about(run, key) + write(run[key]), ("+" if change > 0 else "−") + size


def print_comparison(console: "Console", result: Report) -> None:
    names = [
        run["name"]
        + (" (simulated)" if run["simulated"] else "")
        + (" (unreadable)" if run.get("problem") else "")
        + (" (baseline)" if i == result["baseline"] else "")
        for i, run in enumerate(result["runs"])
    ]
    figures = [
        [label, *(f"{value} ({change})" if change else value for value, change in cells)]
        for label, cells in comparison_rows(result)
    ]
    print_table(console, ["", *names], figures)
    differences = [
        [entry["key"], *(DASH if value is None else value for value in entry["values"])]
        for entry in result["config"]
    ]
    print_table(console, ["Configuration", *names], differences)
    print_target_verdict(console, result)


def print_target_verdict(console: "Console", result: Report) -> None:
    console.print()
    console.print(printable("".join(target_verdict(result))), style="bold", soft_wrap=True)
