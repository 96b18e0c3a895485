"""Gets the workspace out of the page: its table and statement as files, and a read-only link."""

import json
from functools import partial
from urllib.parse import parse_qsl, urlencode

from dash import html
from flask import Flask, Response, request

from wattline.components.actions import ActionResult, Form, action
from wattline.components.chart.view import use_energy_unit
from wattline.components.share_dialog import make_link
from wattline.components.tabs.cost import rates_form
from wattline.components.timeline_panel import picture_buttons
from wattline.components.widgets import Node, attrs, menu, table
from wattline.components.workspace.columns import FIGURE_IDS, SETTING, TableColumns
from wattline.components.workspace.state import Workspace
from wattline.reports.statement import statement_table
from wattline.reports.sweep_table import (
    TextTable,
    as_csv,
    as_latex,
    as_markdown,
    groups_frame,
    runs_frame,
    sweep_json,
    text_table,
)
from wattline.server.access import DeniedError
from wattline.server.site import current_site
from wattline.store.errors import NotFoundError

TYPES = {"csv": "text/csv", "md": "text/markdown", "tex": "text/x-tex", "json": "application/json"}
NOT_SHARED = ("run", "q", "undo", "project", "list")  # a link holds its runs itself


def _download(workspace: Workspace, label: str, file_format: str, more: str = "") -> Node:
    # On the list, `run` in the address holds only the ticks.
    scope = "all=1" if workspace.run_ids is None else ""
    scope = f"link={workspace.link_secret}" if workspace.link_secret else scope
    href = current_site().url(f"api/sweep.{file_format}")
    view = attrs(data_with_view="&".join(filter(None, [scope, more])))
    return html.A(label, href=href, className="button", download="", **view)


def export_menu(workspace: Workspace) -> Node:
    download = partial(_download, workspace)
    items = [
        download("Table as CSV", "csv"),
        download("Table as Markdown", "md"),
        download("Table as LaTeX", "tex"),
        download("Every run as CSV", "csv", "each=1") if workspace.sweep.grouped else None,
        download("Figures as JSON", "json"),
    ]
    pictures = [html.Hr(), *picture_buttons("Curves")] if workspace.analysed else []
    return menu("Export", items + pictures, "right")


def _statement(workspace: Workspace) -> TextTable:
    return statement_table(workspace.sweep, workspace.tariff, with_best=workspace.judged)


def statement_card(workspace: Workspace) -> Node:
    """Returns the statement of the runs in view. It starts folded unless they are compared."""
    if not workspace.readable:
        return None
    statement = _statement(workspace)
    saving = [
        _download(workspace, f"Statement as {name}", file_format, "statement=1")
        for name, file_format in (("Markdown", "md"), ("LaTeX", "tex"))
    ]
    text = [
        html.P(" ".join(statement.notes)),
        html.Div(saving, className="actions"),
        *(rates_form() if workspace.editable else []),
    ]
    parts = [table("Totals", statement.header, statement.rows), html.Div(text, className="stack")]
    return html.Details(
        [html.Summary(html.H2("Energy statement")), html.Div(parts)],
        className="card statement",
        open=workspace.analysed,
    )


def sweep_table(file_format: str) -> Response:
    run_ids = None if request.args.get("all") else request.args.getlist("run") or None
    if secret := request.args.get("link"):
        if (link := current_site().links.find(secret)) is None:
            raise DeniedError("This link has expired or was revoked.")
        run_ids = list(link.run_ids)
    workspace = Workspace(run_ids, request.query_string.decode(errors="replace"))
    use_energy_unit(workspace.query_text)
    if workspace.project and not workspace.everything:
        raise NotFoundError("There is no such project.")
    sweep, columns = workspace.sweep, TableColumns(workspace)
    groups, name = columns.ordered(sweep.groups), "runs"
    write = as_markdown if file_format == "md" else as_latex
    if file_format == "json":
        no_verdict = {} if workspace.comparable else {"verdict": ""}
        text = json.dumps(sweep_json(sweep, workspace.tariff) | no_verdict)
    elif file_format != "csv" and request.args.get("statement"):
        use_energy_unit(workspace.query_text)
        text, name = write(_statement(workspace)), "statement"
    elif file_format != "csv":
        keys = [name.removeprefix(SETTING) for name in columns.shown if name.startswith(SETTING)]
        figures = [FIGURE_IDS[name] for name in columns.shown if name in FIGURE_IDS]
        text = write(text_table(sweep, groups, keys, figures))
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
    server.add_url_rule("/api/sweep.<any(json, csv, md, tex):file_format>", view_func=sweep_table)
