"""The first screen when there are several projects: a row for each."""

from collections.abc import Sequence
from urllib.parse import urlencode

from dash import html

from wattline.analysis.units import counted, format_value, format_watt_hours
from wattline.components.widgets import Node, badge, date_text, link, paged, table
from wattline.components.workspace.state import Workspace
from wattline.reports.statement import Total
from wattline.reports.sweep import Sweep
from wattline.server.site import current_site
from wattline.store.catalog import ListedRun
from wattline.store.runs.stored_run import DEFAULT_PROJECT

PAGE_PROJECTS = 30
HEADER = ("Project", "Best score", "Runs", "GPU energy", "Last activity")


def project_list(workspace: Workspace) -> list[Node]:
    by_name: dict[str, list[ListedRun]] = {}
    active_at = {listed.id: _active_at(listed) for listed in workspace.everything}
    for listed in sorted(workspace.everything, key=lambda it: -active_at[it.id]):
        by_name.setdefault(listed.project or DEFAULT_PROJECT, []).append(listed)
    shown, pager = paged(list(by_name.items()), workspace.query, PAGE_PROJECTS)
    page = current_site().url("compare" if workspace.comparing else "")
    rows = [[*_cells(name, runs, page), date_text(active_at[runs[0].id])] for name, runs in shown]
    every = link(f"List all {counted(len(active_at), 'run')}", "?list=1&page=")
    listing = html.Div(table("Projects", HEADER, rows, 2), className="projects")
    return [listing, pager, html.P(every, className="hint")]


def _active_at(listed: ListedRun) -> float:
    """When the run was added, or a file of it was last written."""
    marks = listed.marks or (current_site().library.runs.marks(listed.run) if listed.run else {})
    return max([listed.created_at, *(mtime_ns / 1e9 for _, mtime_ns, _ in marks.values())])


def _cells(name: str, runs: Sequence[ListedRun], page: str) -> list[Node]:
    query = urlencode({"project": name})
    summaries = [listed.summary for listed in runs if listed.summary]
    live = sum(summary.status.state == "running" for summary in summaries)
    heading = [
        html.A(name, href=f"{page}?{query}", className="run-name"),
        badge(f"{live:,} live", "live") if live else None,
        badge("Simulated", "caution") if any(it.simulated for it in summaries) else None,
    ]
    if any(listed.pending for listed in runs):
        return [heading, badge("Reading…", "pending"), counted(len(runs), "run"), None]
    sweep = Workspace(None, query, listed=runs).sweep
    total = Total(sweep.runs, sweep.tariff)
    energy: Node = format_watt_hours(total.energy_j)
    if total.energy_j is not None and total.lacking["energy_j"]:
        energy = html.Span(f"≥ {energy}", title="Power was not read for all of every run.")
    return [heading, _best(name, sweep), counted(len(runs), "run"), energy]


def _best(name: str, sweep: Sweep) -> Node:
    """The score at the top of the project's page. Loose runs are not held against each other."""
    if name == DEFAULT_PROJECT or not (sweep.ranking and sweep.ranked):
        return None
    best = sweep.ranked[0].spread("best")
    guessed = badge("unchecked", "caution") if sweep.marked["unchecked"] else None
    about = f" {sweep.ranking.label}" + f", mean of {best.n}" * (best.n > 1)
    return [format_value(best.mean), html.Span(about, className="muted"), guessed]
