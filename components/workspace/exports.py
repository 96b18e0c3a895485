"""Gets the workspace out of the page: its table and statement as files, an offline page, a link."""

from copy import copy
from urllib.parse import parse_qsl, urlencode

from dash import html
from flask import Flask, Response, jsonify, request

from wattline.analysis.units import counted
from wattline.components.actions import ActionResult, Form, action
from wattline.components.chart.run_figure import PAPER, picture, zoomable
from wattline.components.chart.view import use_energy_unit
from wattline.components.offline import offline_page
from wattline.components.share_dialog import make_link
from wattline.components.tabs.cost import rates_form
from wattline.components.timeline_panel import BLANK, picture_buttons
from wattline.components.widgets import Node, attrs, hint, menu, script_component, table
from wattline.components.workspace.curves import SweepCurves
from wattline.components.workspace.plots import SweepPlots
from wattline.components.workspace.side_by_side import compared, side_by_side, verdict_card
from wattline.components.workspace.state import Workspace
from wattline.components.workspace.table import FIGURE_IDS, SETTING, TableColumns
from wattline.reports.markup import TextTable, as_latex, as_markdown
from wattline.reports.statement import statement_table
from wattline.reports.sweep_table import as_csv, groups_frame, runs_frame, sweep_json, text_table
from wattline.reports.verdict import caveats, unmarked
from wattline.server.access import DeniedError
from wattline.server.site import current_site
from wattline.store.errors import NotFoundError

TYPES = {"csv": "text/csv", "md": "text/markdown", "tex": "text/x-tex", "html": "text/html"}
MARKUPS = {"Markdown": "md", "LaTeX": "tex"}
NOT_SHARED = ("run", "q", "undo", "project", "list")  # a link holds its runs itself


def _scope(workspace: Workspace, more: str) -> str:
    """Returns the API's query for these runs. The page adds the view's parameters to it."""
    # On the list, `run` in the address holds only the ticks.
    scope = "all=1" if workspace.run_ids is None else ""
    scope = f"link={workspace.link_secret}" if workspace.link_secret else scope
    return "&".join(filter(None, [scope, "compare=1" * workspace.comparing, more]))


def _download(workspace: Workspace, label: str, file_format: str, more: str = "") -> Node:
    href = current_site().url(f"api/sweep.{file_format}")
    name = "runs.json" * (file_format == "json")  # the server names the others
    view = attrs(data_with_view=_scope(workspace, more))
    return html.A(label, href=href, className="button", download=name, **view)


def export_menu(workspace: Workspace) -> Node:
    grouped = workspace.sweep.grouped
    items = [
        _download(workspace, "Offline HTML report", "html"),
        _download(workspace, "Table as CSV", "csv"),
        *(_download(workspace, f"Table as {name}", it) for name, it in MARKUPS.items()),
        _download(workspace, "Every run as CSV", "csv", "each=1") if grouped else None,
        _download(workspace, "Figures as JSON", "json"),
    ]
    pictures = picture_buttons("Curves", "sweep.json?" + _scope(workspace, "picture=1"))
    return menu("Export", items + ([html.Hr(), *pictures] if workspace.analysed else []), "right")


def _table(workspace: Workspace) -> TextTable:
    """Returns all the rows of the page's table, in its order and with its columns."""
    columns = TableColumns(workspace)
    keys = [name.removeprefix(SETTING) for name in columns.shown if name.startswith(SETTING)]
    figures = [FIGURE_IDS[name] for name in columns.shown if name in FIGURE_IDS]
    return text_table(workspace.sweep, columns.ordered(workspace.sweep.groups), keys, figures)


def _statement(workspace: Workspace) -> TextTable:
    with_best = workspace.judged or (workspace.comparable and workspace.sweep.grouped)
    return statement_table(workspace.sweep, with_best)


def statement_panel(workspace: Workspace, offline: bool = False) -> Node:
    """Returns the statement of the runs in view. It starts folded unless they are compared."""
    if not (offline or any(it.energy_j or it.cpu_energy_j for it in workspace.sweep.read.values())):
        return None
    statement = _statement(workspace)
    saving = [
        _download(workspace, f"Statement as {name}", file_format, "statement=1")
        for name, file_format in MARKUPS.items()
    ]
    rates = rates_form() if workspace.editable else []
    controls = [html.Div(saving, className="actions"), *rates]
    text = [html.P(" ".join(statement.notes)), *controls * (not offline)]
    body = [table("Totals", statement.header, statement.rows), html.Div(text, className="stack")]
    parts = [html.Summary(html.H2("Energy statement")), html.Div(body)]
    return html.Details(parts, className="card statement", open=offline or workspace.analysed)


def offline_report(workspace: Workspace) -> str:
    """Returns the workspace as one file that opens with no server."""
    sweep, runs, comparison = workspace.sweep, _table(workspace), compared(workspace)
    projects = dict.fromkeys(workspace.listed[run.id].project for run in sweep.runs)
    title = ", ".join(filter(None, projects)) * workspace.editable or "Runs"  # a link may not say
    in_verdict = set(map(unmarked, caveats(sweep))) if workspace.judged else set()
    notes = hint(" ".join(note for note in runs.notes if note not in in_verdict))
    listing = [table("Runs", runs.header, runs.rows, runs.text_columns), notes]
    if sweep.grouped:
        (apart := copy(sweep)).regroup(())
        header, rows, text_columns, *_ = text_table(apart)
        every_run = table("Every run", header, rows, text_columns)
        listing.append(html.Details([html.Summary("Every run"), every_run]))
    count = html.Span(counted(len(sweep.runs), "run"), className="muted")
    curves = SweepCurves(workspace, PAPER).figure() if workspace.analysed else None
    chart = curves and script_component("Chart", figure=zoomable(curves))
    parts = [
        html.Div([html.H1(title), count], className="heading"),
        verdict_card(workspace, comparison),
        html.Div(listing, className="card pane runs-table"),
        SweepPlots(workspace).draw() if workspace.analysed else None,
        chart and html.Div(chart, className="card timeline"),
        comparison and side_by_side(workspace, comparison),
    ]
    return offline_page(title, [*parts, statement_panel(workspace, offline=True)])


def sweep_table(file_format: str) -> Response:
    run_ids = None if request.args.get("all") else request.args.getlist("run") or None
    if secret := request.args.get("link"):
        if (link := current_site().links.find(secret)) is None:
            raise DeniedError("This link has expired or was revoked.")
        run_ids = list(link.run_ids)
    page = "compare" if request.args.get("compare") or file_format == "html" else None
    workspace = Workspace(run_ids, request.query_string.decode(errors="replace"), page)
    use_energy_unit(workspace.query_text)
    if workspace.project and not workspace.everything:
        raise NotFoundError("There is no such project.")
    sweep = workspace.sweep
    if file_format == "json" and request.args.get("picture"):
        curves = SweepCurves(workspace, PAPER).figure()
        return jsonify(picture(curves) if curves else BLANK)
    if file_format == "json":
        return jsonify(sweep_json(sweep) | ({} if workspace.comparable else {"verdict": ""}))
    groups, name = TableColumns(workspace).ordered(sweep.groups), "runs"
    write = as_markdown if file_format == "md" else as_latex
    if file_format == "html":
        text = offline_report(workspace)
    elif file_format != "csv" and request.args.get("statement"):
        text, name = write(_statement(workspace)), "statement"
    elif file_format != "csv":
        text = write(_table(workspace))
    elif sweep.grouped and not request.args.get("each"):
        text = as_csv(groups_frame(sweep, groups))
    else:
        text = as_csv(runs_frame(sweep, [run for group in groups for run in group.runs]))
    headers = {"Content-Disposition": f'attachment; filename="{name}.{file_format}"'}
    return Response(text, mimetype=TYPES[file_format], headers=headers)


@action("share-workspace")
def _share(submitted: Form) -> ActionResult:
    """Makes a link to just the runs in view. Its address stays short however many they are."""
    run_ids, query = submitted.text("runs"), submitted.text("query")
    workspace = Workspace(run_ids.split(",") if run_ids else None, query)
    in_view = [run.id for run in workspace.sweep.runs if workspace.listed[run.id].run]
    view = [pair for pair in parse_qsl(query, keep_blank_values=True) if pair[0] not in NOT_SHARED]
    return make_link(in_view, urlencode(view), submitted)


def install(server: Flask) -> None:
    route = "/api/sweep.<any(json, csv, md, tex, html):file_format>"
    server.add_url_rule(route, view_func=sweep_table)
