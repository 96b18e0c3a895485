"""Formats a comparison for a terminal or a page."""

from wattline.analysis.job.status import RunStatus
from wattline.analysis.metrics.names import spelled
from wattline.analysis.units import DASH, format_count, format_energy, format_share, format_value
from wattline.reports.compare import BY_PHASE
from wattline.reports.figures import DESCRIBED, Figure, Writer, cost_figure
from wattline.reports.report import Report
from wattline.reports.sweep import SCORES, TOTALS
from wattline.reports.terminal import Terminal

MARKS = {"simulated": "simulated", "problem": "unreadable", "job_guessed": "job guessed"}


def comparison_rows(result: Report) -> list[tuple[str, list[tuple[str, str]]]]:
    """Return a row for each known figure: its label, and each run's value and change."""
    runs = result["runs"]
    statuses = [RunStatus(**run["status"]) for run in runs]
    status_row = ("Status", [(status.label, "") for status in statuses])
    return [status_row] * any(status.is_stated for status in statuses) + [
        (label, [_cell(run, key, write, i == result["baseline"]) for i, run in enumerate(runs)])
        for key, (label, write, _) in _figures(result).items()
        if any(run[key] is not None or _missed(run, key) for run in runs)
    ]


def _figures(result: Report) -> dict[str, Figure]:
    metric = spelled(result["metric"] or "")
    goal = f"{metric} {format_value(result['target'])}"
    converted = any(run["best_from_percent"] for run in result["runs"])
    remarks = result["remark"] + " (percent as fractions)" * converted
    return {
        **{key: DESCRIBED[key] for key in ("resumed_from", *TOTALS)},
        **{key: Figure(title, format_energy) for key, title in BY_PHASE.items()},
        "cost": cost_figure(result["currency"]),
        **{key: DESCRIBED[key] for key in ("co2_kg", "mean_power_w", "peak_memory_mib")},
        "best": DESCRIBED["best"]._replace(title=f"Best {result['split']} {metric}{remarks}"),
        "test": DESCRIBED["test"],
        "target_step": Figure(f"Steps to {goal}", format_count),
        "target_seconds": DESCRIBED["seconds"]._replace(title=f"Time to {goal}"),
        "target_energy_j": Figure(f"Energy to {goal}", format_energy),
    }


def _missed(run: Report, key: str) -> bool:
    return key.startswith("target_") and run["target_reached"] is False


def _cell(run: Report, key: str, write: Writer, is_baseline: bool) -> tuple[str, str]:
    if run[key] is None:
        return "not reached" if _missed(run, key) else DASH, ""
    value = "≥ " * (key in run["partial"]) + "about " * (key in run["estimated"]) + write(run[key])
    if is_baseline or (change := run["change"].get(key)) is None:
        return value, ""
    if not change or (key not in SCORES and abs(change) < 0.0005):
        return value, "same"
    size = format_value(abs(change)) if key in SCORES else format_share(abs(change))
    return value, ("+" if change > 0 else "−") + size


def print_comparison(out: Terminal, result: Report) -> None:
    """Print the figures and the settings that differ, with a column for each run."""
    names = [
        run["name"] + "".join(f" ({words})" for key, words in MARKS.items() if run[key])
        for run in result["runs"]
    ]
    names[result["baseline"]] += " (baseline)"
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
