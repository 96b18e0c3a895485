"""The verdict, and up to ten runs with a column each, held against a baseline."""

from dash import html

from wattline.analysis.units import format_value
from wattline.components.run_in_view import RunInView
from wattline.components.tabs.config import differences_table
from wattline.components.widgets import Node, attrs, hint, labelled, select, table, text_input
from wattline.components.workspace.state import Workspace
from wattline.reports.compare import compare
from wattline.reports.compare_text import comparison_rows
from wattline.reports.report import Report
from wattline.reports.verdict import Winner, verdict


def compared(workspace: Workspace) -> Report:
    runs, query = [RunInView.open(run.id, "") for run in workspace.readable], workspace.query
    ids = [run.run_id for run in runs]
    timelines = dict(zip(workspace.readable, (run.timeline for run in runs), strict=True))
    baseline = ids.index(query.text("base")) if query.text("base") in ids else 0
    corrections = [run.correction for run in runs]
    ranking = workspace.sweep.ranking
    # A target in the address is of the metric there, which these runs may lack.
    same_metric = ranking and query.text("metric").lower() in ("", ranking.row)
    target = query.number("target") if same_metric else None
    return compare(workspace.sweep, timelines, baseline, target, corrections)


def verdict_card(workspace: Workspace, result: Report | None) -> Node:
    def bold(name: str) -> Node:
        return html.B(str(Winner(workspace.short(name))))

    paragraphs = [
        html.P([bold(it) if isinstance(it, Winner) else it for it in text])
        for text in verdict(workspace.sweep, result, bool(workspace.query.text("target")))
    ]
    field = _target_field(workspace, result) if result else None
    return html.Div([html.Div(paragraphs), field], className="card verdict")


def _target_field(workspace: Workspace, result: Report) -> Node:
    if not result["metric"]:
        return None
    given, usual = workspace.query.number("target"), format_value(result["target"])
    box = text_input("target", given, "number", placeholder=usual)
    return html.Div(labelled("Target", box, "short"), **attrs(data_controls=""))


def side_by_side(workspace: Workspace, result: Report) -> Node:
    runs = workspace.readable
    header: list[Node] = []
    for number, run in enumerate(runs):
        color = workspace.color(workspace.group_of[run])
        swatch = html.Span(className="swatch", style={"background": color})
        roles = ["baseline"] * (number == result["baseline"])
        roles += ["not final"] * (run.state in ("running", "silent"))
        name = html.A(workspace.short(run.name), href=workspace.run_url(run.id))
        header.append([swatch, name, html.Small(", ".join(roles))])
    rows = [
        [label, *([value, html.Small(change)] for value, change in cells)]
        for label, cells in comparison_rows(result)
    ]
    configs = [(workspace.short(it.name), workspace.sweep.read[it].config) for it in runs]
    same = hint("The logs show no difference in configuration.")
    baseline = select("base", {run.id: run.name for run in runs}, runs[result["baseline"]].id)
    heading = [html.H2("Side by side"), labelled("Baseline", baseline, "beside")]
    parts = [
        html.Div(heading, className="between", **attrs(data_controls="")),
        table("Figures", ["Figure", *header], rows),
        html.H2("Differences in configuration"),
        *(differences_table(configs) or [same]),
    ]
    return html.Div(parts, className="card pane")
