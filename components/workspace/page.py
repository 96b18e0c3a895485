"""Lays the workspace out, and keeps it filled. The list and Compare are both this page."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from dash import Dash, Input, Output, State, dcc, html, no_update, set_props

from wattline.analysis.units import counted
from wattline.components import run_changes, timeline_panel, widgets
from wattline.components.chart.figure import Json
from wattline.components.chart.rows import metric_title
from wattline.components.chart.view import Query, use_energy_unit
from wattline.components.share_dialog import copy_dialog, share_button, share_dialog
from wattline.components.status import delivery_banners
from wattline.components.timeline_panel import BLANK, chart_answer, chart_controls, screen_from
from wattline.components.uploads import empty_page, upload_buttons
from wattline.components.widgets import Node, attrs, banner, button, choice, hint, menu, slot
from wattline.components.workspace.curves import SweepCurves
from wattline.components.workspace.exports import export_menu, statement_panel
from wattline.components.workspace.plots import SweepPlots
from wattline.components.workspace.projects import project_list
from wattline.components.workspace.side_by_side import compared, side_by_side, verdict_card
from wattline.components.workspace.state import Workspace
from wattline.components.workspace.table import RunsTable, TableColumns
from wattline.reports.compare import FEW_RUNS
from wattline.reports.verdict import sweep_notes
from wattline.server.access import require_owner, require_view
from wattline.server.site import current_site

REFRESH_S = 3  # runs also arrive from recorders, watched folders and other people
MAX_OFFERS = 3  # to merge runs; the next appear as these are taken
SLOTS = ("verdict", "run-list", "plots", "comparison", "list-end")
SEARCH_HELP = "A name, user, tag, script, date or setting, and conditions such as lr<0.01"
LOOSE = (
    "These runs are in no project, so they may be unrelated. For a verdict, tick those to "
    "compare, or move them to a project."
)


def layout(run_ids: list[str] | None, query: str, path: str) -> Node:
    """Returns the page at `path` for these runs, or with None for all of them."""
    for run_id in run_ids or ():
        require_view(run_id)
    site, editable, is_list = current_site(), not path.startswith("s/"), run_ids is None
    projects = site.catalog.projects() if is_list else []
    project = Query(query).text("project") if is_list else ""
    title = project or ("Compare" if path else "Projects" if projects[1:] else "Runs")
    if run_ids is not None:
        link = None if editable else site.links.find(path.removeprefix("s/"))
        title = (link and link.project) or f"{counted(len(run_ids), 'run')} compared"
    label = attrs(placeholder="Search runs", aria_label="Search runs", title=SEARCH_HELP)
    search = widgets.text_input("q", Query(query).text("q"), "search", **label)
    actions: list[Node] = [button("Compare", data_command="compare"), *upload_buttons()]
    if run_ids is not None:
        within = {it.project for it in site.catalog.listing(0, run_ids)}
        href = site.project_url(within.pop() if len(within) == 1 else "", run=run_ids)
        actions = [html.A("Change runs", href=href, className="button")] if editable else []
    back = html.A("Projects", href=site.url(), className="crumb")
    shared = project or (projects[0] if len(projects) == 1 else "")
    pencil = button("✎", "quiet", data_open="rename-project", aria_label="Rename", title="Rename")
    rename = pencil if project in projects else None
    heading = [back if project and {*projects} - {project} else None, html.H1(title), rename]
    head = [
        html.Div(heading, className="heading"),
        html.Div(search, className="list-controls", **attrs(data_controls="")),
        html.Div(actions, className="actions list-controls"),
    ]
    dialogs = [copy_dialog()]
    if editable:
        sharing = share_dialog(run_ids or [], "share-workspace", shared)
        dialogs = [sharing, run_changes.edit_dialog()]
    ticking = [run_changes.tick_bar(), *run_changes.tick_dialogs(project)] if is_list else []
    parts = [
        dcc.Store("compare-ids", data=run_ids),
        dcc.Store("workspace-path", data=path),
        dcc.Store("workspace-shown", data={}),
        html.Div(head, className="head runs-head"),
        slot("deliveries", "banners") if is_list else None,
        *map(slot, ("verdict", "run-list")),
        *ticking,
        *map(slot, ("plots", "curves", "comparison", "list-end")),
        *dialogs,
    ]
    about = attrs(data_title=title, data_drop="" if is_list else None)
    return html.Div(parts, className="workspace", **about)


def _toolbar(workspace: Workspace, columns: TableColumns) -> Node:
    sweep = workspace.sweep
    controls: list[Node] = []
    metrics = {row: f"{metric_title(it.name)}, {it.split}" for row, it in sweep.rankings.items()}
    if ranking := sweep.ranking:
        controls.append(widgets.field("Rank by", "metric", ranking.row, "beside", options=metrics))
    by = list(sweep.group_by or ())
    grouping: list[Node] = [
        choice("group", "config", "Same settings, any seed", sweep.group_by is None, "radio"),
        choice("group", "none", "No grouping", sweep.group_by is not None and not by, "radio"),
    ]
    if keys := {key: key for key in [*workspace.setting_keys, *by]}:
        grouping += [html.Hr(), hint("Or by these keys:"), widgets.checklist("by", keys, by)]
    grouped_by = "configuration" if sweep.group_by is None else counted(len(by), "key")
    titles = {name: it.title for name, it in columns.every.items() if name != "name"}
    label = f"Grouped by {grouped_by}" if by or sweep.group_by is None else "Group"
    boxes = widgets.checklist("col", titles, columns.shown)
    controls += [menu(label, grouping), menu("Columns", boxes)]
    count = counted(len(sweep.runs), "run")
    if len(sweep.runs) < len(workspace.everything):
        count = f"{len(sweep.runs):,} of {counted(len(workspace.everything), 'run')}"
    holders_share = button("Copy link", data_command="copy-address")
    ending = [
        widgets.badge("Simulated", "caution") if workspace.all_are("simulated") else None,
        html.Span(count + f" in {counted(len(sweep.groups), 'group')}" * sweep.grouped),
        export_menu(workspace),
        share_button("") if workspace.editable else holders_share,
    ]
    actions = html.Div(controls, className="actions", **attrs(data_controls=""))
    return html.Div([actions, html.Div(ending, className="legend")], className="toolbar")


def _progress(workspace: Workspace) -> Node:
    total, done = len(workspace.everything), len(workspace.everything) - workspace.pending
    if not workspace.pending or workspace.plain:
        return None
    text = f"Read {done:,} of {counted(total, 'run')}…"
    bar = widgets.native("progress", {"max": total, "value": done, "aria-label": "Runs read"})
    return html.Div([html.Span(text, role="status"), bar], className="reading-runs")


def _listing(workspace: Workspace) -> Node:
    """Returns the table of runs, or that of the projects."""
    refresh = attrs(data_refresh_s=1 if workspace.pending else REFRESH_S)
    undo = run_changes.undo_banner(workspace.query.text("undo")) if workspace.editable else None
    if workspace.lists_projects:
        return [undo, html.Div(project_list(workspace), className="card", **refresh)]
    if not workspace.everything and workspace.run_ids is None:
        return [undo, html.Div(empty_page(), **refresh)]
    columns, notes = TableColumns(workspace), sweep_notes(workspace.sweep)
    if not (workspace.analysed or workspace.sweep.grouped):  # then only its signs need a note
        notes = [note for note in notes if "†" in note or "≥" in note]
    if not (workspace.comparable or workspace.plain):
        notes.append(LOOSE)
    if gone := len(workspace.run_ids or workspace.everything) - len(workspace.everything):
        notes.append(f"Deleted or merged since this address was made: {counted(gone, 'run')}.")
    parts = [
        None if workspace.plain else _toolbar(workspace, columns),
        _progress(workspace),
        *(RunsTable(workspace, columns).draw() if workspace.everything else []),
        hint(" ".join(notes)) if notes else None,
    ]
    banners = [undo, _unchecked_banner(workspace), *_merge_offers(workspace)]
    return [*banners, html.Div(parts, className="card", **refresh)]


def _unchecked_banner(workspace: Workspace) -> Node:
    runs = [run for run in workspace.sweep.runs if "unchecked" in run.marks]
    if not (runs and workspace.editable):
        return None
    text, first = f"Read by a guess: {counted(len(runs), 'run')}.", workspace.run_url(runs[0].id)
    check = html.A("Check the reading", href=first)
    return banner(f"{text} One answer holds for all logs of a format.", check)


def _merge_offers(workspace: Workspace) -> Iterator[Node]:
    """Offers to merge each job that resumed a checkpoint with the run that probably wrote it."""
    offered = workspace.editable and not workspace.mixed
    resumed = (run for run in workspace.sweep.read if offered and run.state != "running")
    for run, earlier in [(it, it.resumes) for it in resumed if it.resumes][:MAX_OFFERS]:
        later, first = workspace.short(run.name), workspace.short(earlier.name)
        text = f"“{later}” starts from a checkpoint, so it holds only part of a training."
        merge = widgets.action_button("merge-runs", "Merge them", runs=f"{earlier.id},{run.id}")
        yield banner(f"{text} It may continue “{first}”.", merge)


def _ending(workspace: Workspace) -> list[Node]:
    if workspace.run_ids is not None:
        return []
    dropping = "Drop files or a folder anywhere on this page to add a run. "
    formats = html.A("Remembered formats", href=current_site().url("formats"))
    in_use = current_site().library.runs.formats.in_use()
    ending = hint(dropping * bool(workspace.everything), formats if in_use else None)
    return [ending, run_changes.deleted_runs(workspace.project or None)]


def _contents(workspace: Workspace) -> list[Node]:
    """Returns what goes into each of SLOTS."""
    if workspace.lists_projects:
        return [None, _listing(workspace), None, None, _ending(workspace)]
    comparison = compared(workspace)
    shown = SweepPlots(workspace).draw() if workspace.analysed else None
    few = len(workspace.sweep.read) <= FEW_RUNS  # then the curves say more, and come first
    return [
        verdict_card(workspace, comparison),
        _listing(workspace),
        None if few else shown,
        comparison and side_by_side(workspace, comparison),
        [shown if few else None, statement_panel(workspace), *_ending(workspace)],
    ]


def register(app: Dash) -> None:
    opening = [State(name, "data") for name in ("compare-ids", "query", "workspace-path")]

    @app.callback(Output("deliveries", "children"), Input("digest", "data"))
    def fill_deliveries(_digest: object) -> Node:
        require_owner()
        return delivery_banners()

    @app.callback(
        *(Output(name, "children") for name in (*SLOTS, "curves")),
        Output("workspace-shown", "data"),
        Input("lists", "data"),
        Input("digest", "data"),
        State("workspace-shown", "data"),
        *opening,
    )
    def fill(_lists: object, _digest: object, before: Json | None, *opened_with: Any) -> list[Node]:
        workspace, before = Workspace(*opened_with), before or {}
        use_energy_unit(workspace.query_text)
        now: Json = {"data": workspace.data_key, "query": workspace.query_text}
        if now.items() <= before.items():
            return [no_update] * (len(SLOTS) + 2)
        # While many runs are being read, the curves wait, so as not to slow that down.
        settled = workspace.pending <= FEW_RUNS
        now["curves"] = workspace.analysed and (settled or before.get("curves", False))
        curves: Node = no_update
        if now["curves"] != before.get("curves"):
            toolbar = slot("curves-toolbar", "toolbar", **attrs(data_controls=""))
            curves = timeline_panel.chart("compare-chart", toolbar) if now["curves"] else None
        elif now["curves"] and settled and now["data"] != before["data"]:
            set_props("revision", {"data": now["data"]})
        return [*_contents(workspace), curves, now]

    @app.callback(
        Output("compare-chart", "figure"),
        Output("curves-toolbar", "children"),
        Input("screen", "data"),
        Input("view", "data"),
        Input("revision", "data"),
        *opening,
    )
    def redraw(measured: Json, view: Json | None, _revision: object, *opened_with: Any) -> Any:
        run_ids, query, path = opened_with
        query = timeline_panel.asked_query(view, query)
        use_energy_unit(query)
        curves = SweepCurves(Workspace(run_ids, query, path), screen_from(measured))
        figure, (kinds, kind) = curves.figure(), curves.axes
        controls = chart_controls(replace(curves.view, axis=kind or ""), list(kinds), *curves.rows)
        controls += [html.Div([_legend_key(*it) for it in curves.legend], className="legend keys")]
        return [chart_answer(figure.to_json() if figure else BLANK, query), controls]


def _legend_key(label: str, color: str, dotted: bool) -> Node:
    mark = html.Span(className="key" + " dotted" * dotted, style={"borderColor": color})
    return html.Span([mark, label])
