"""Gets the workspace out of the page: its table as a file, and a read-only link to it."""

from urllib.parse import parse_qsl, urlencode

from dash import html
from flask import Flask, Response, jsonify, request

from wattline.components.actions import ActionResult, Form, action
from wattline.components.share_dialog import make_link
from wattline.components.timeline_panel import picture_buttons
from wattline.components.widgets import Node, attrs, menu
from wattline.components.workspace.columns import FIGURE_IDS, SETTING, TableColumns
from wattline.components.workspace.state import Workspace
from wattline.reports.sweep_table import (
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

TYPES = {"csv": "text/csv", "md": "text/markdown", "tex": "text/x-tex"}
NOT_SHARED = ("run", "q", "deleted")  # a link holds its runs itself


def export_menu(workspace: Workspace) -> Node:
    # On the list, `run` in the address holds only the ticks.
    scope = "all=1" if workspace.run_ids is None else ""
    scope = f"link={workspace.link_secret}" if workspace.link_secret else scope

    def download(label: str, file_format: str, more: str = "") -> Node:
        href = current_site().url(f"api/sweep.{file_format}")
        view = attrs(data_with_view="&".join(filter(None, [scope, more])))
        return html.A(label, href=href, className="button", download=f"runs.{file_format}", **view)

    items = [
        download("Table as CSV", "csv"),
        download("Table as Markdown", "md"),
        download("Table as LaTeX", "tex"),
        download("Every run as CSV", "csv", "each=1") if workspace.sweep.grouped else None,
        download("Figures as JSON", "json"),
    ]
    pictures = [html.Hr(), *picture_buttons("Curves")] if workspace.analysed else []
    return menu("Export", items + pictures, "right")


def sweep_table(file_format: str) -> Response:
    run_ids = None if request.args.get("all") else request.args.getlist("run") or None
    if secret := request.args.get("link"):
        if (link := current_site().links.find(secret)) is None:
            raise DeniedError("This link has expired or was revoked.")
        run_ids = list(link.run_ids)
    workspace = Workspace(run_ids, request.query_string.decode(errors="replace"))
    sweep, columns = workspace.sweep, TableColumns(workspace)
    if file_format == "json":
        return jsonify(sweep_json(sweep))
    groups = columns.ordered(sweep.groups)
    if file_format != "csv":
        keys = [name.removeprefix(SETTING) for name in columns.shown if name.startswith(SETTING)]
        figures = [FIGURE_IDS[name] for name in columns.shown if name in FIGURE_IDS]
        text = (as_markdown if file_format == "md" else as_latex)(
            text_table(sweep, groups, keys, figures)
        )
    elif sweep.grouped and not request.args.get("each"):
        text = as_csv(groups_frame(sweep, groups))
    else:
        text = as_csv(runs_frame(sweep, [run for group in groups for run in group.runs]))
    headers = {"Content-Disposition": f'attachment; filename="runs.{file_format}"'}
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
