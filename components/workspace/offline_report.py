"""The workspace as one file that opens offline, and the parts that it shares with the page."""

from copy import copy

from dash import html

from wattline.analysis.units import counted
from wattline.components.chart.standalone import PAPER, zoomable
from wattline.components.offline import offline_page
from wattline.components.widgets import Node, hint, script_component, table
from wattline.components.workspace.columns import FIGURE_IDS, SETTING, TableColumns
from wattline.components.workspace.curves import SweepCurves
from wattline.components.workspace.plots import SweepPlots
from wattline.components.workspace.side_by_side import compared, side_by_side, verdict_card
from wattline.components.workspace.state import Workspace
from wattline.reports.statement import statement_table
from wattline.reports.sweep_table import TextTable, text_table


def shown_table(workspace: Workspace, columns: TableColumns) -> TextTable:
    """Returns all the rows of the page's table, in its order and with its columns."""
    keys = [name.removeprefix(SETTING) for name in columns.shown if name.startswith(SETTING)]
    figures = [FIGURE_IDS[name] for name in columns.shown if name in FIGURE_IDS]
    return text_table(workspace.sweep, columns.ordered(workspace.sweep.groups), keys, figures)


def shown_statement(workspace: Workspace) -> TextTable:
    with_best = workspace.judged or (workspace.comparable and workspace.sweep.grouped)
    return statement_table(workspace.sweep, with_best)


def statement_card(workspace: Workspace, is_open: bool, *controls: Node) -> Node:
    statement = shown_statement(workspace)
    text = html.Div([html.P(" ".join(statement.notes)), *controls], className="stack")
    body = html.Div([table("Totals", statement.header, statement.rows), text])
    title = html.Summary(html.H2("Energy statement"))
    return html.Details([title, body], className="card statement", open=is_open)


def offline_report(workspace: Workspace) -> str:
    projects = dict.fromkeys(workspace.listed[run.id].project for run in workspace.sweep.runs)
    title = ", ".join(filter(None, projects)) if workspace.editable else ""  # a link may not say
    title = title or "Runs"
    sweep, columns = workspace.sweep, TableColumns(workspace)
    runs = shown_table(workspace, columns)
    listing = [table("Runs", runs.header, runs.rows, runs.text_columns), hint(" ".join(runs.notes))]
    if sweep.grouped:
        (apart := copy(sweep)).regroup(())
        header, rows, text_columns, *_ = text_table(apart)
        every_run = table("Every run", header, rows, text_columns)
        listing.append(html.Details([html.Summary("Every run"), every_run]))
    count = html.Span(counted(len(sweep.runs), "run"), className="muted")
    parts: list[Node] = [html.Div([html.H1(title), count], className="heading")]
    parts.append(html.Div(listing, className="card pane runs-table"))
    if workspace.analysed:
        result = compared(workspace) if workspace.side_by_side else None
        parts.insert(1, verdict_card(workspace, result) if workspace.judged else None)
        parts.append(html.Div(SweepPlots(workspace, columns).draw(), className="plots"))
        if curves := SweepCurves(workspace, PAPER).figure():
            chart = script_component("Chart", figure=zoomable(curves))
            parts.append(html.Div(chart, className="card timeline"))
        parts.append(side_by_side(workspace, result) if result else None)
    return offline_page(title, [*parts, statement_card(workspace, is_open=True)])
