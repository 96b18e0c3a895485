"""The verdict, and up to ten runs with a column each, held against a baseline."""

from dash import html

from wattline.analysis.units import format_value
from wattline.components.run_in_view import RunInView
from wattline.components.tabs.config import differences_table
from wattline.components.widgets import Node, attrs, field, hint, table
from wattline.components.workspace.state import Workspace
from wattline.reports.compare import MAX_RUNS, Comparison
from wattline.reports.verdict import NAME_MARK, called, caveats, sweep_verdict


def compared(workspace: Workspace) -> Comparison | None:
    sweep, query = workspace.sweep, workspace.query
    if not (workspace.analysed and 2 <= len(sweep.read) <= MAX_RUNS):
        return None
    shown = {run: RunInView.open(run.id, "") for run in sweep.read}
    baseline = next((at for at, run in enumerate(shown) if run.id == query.text("base")), 0)
    # A target in the address is of the metric there, which these runs may lack.
    same_metric = sweep.ranking and query.text("metric").lower() in ("", sweep.ranking.row)
    target = query.number("target") if same_metric else None
    timelines = {run: it.timeline for run, it in shown.items()}
    return Comparison(sweep, timelines, baseline, target, [it.correction for it in shown.values()])


def verdict_card(workspace: Workspace, comparison: Comparison | None) -> Node:
    def paragraph(text: str) -> Node:
        pieces: list[Node] = text.split(NAME_MARK)
        pieces[1::2] = [html.B(called(workspace.short(name))) for name in pieces[1::2]]
        return html.P(pieces)

    if not workspace.judged:
        return None
    sweep, target = workspace.sweep, None
    texts = comparison.verdict() if comparison else [sweep_verdict(sweep), *caveats(sweep)]
    if comparison and sweep.ranking:
        given, usual = workspace.query.number("target"), format_value(comparison.target)
        box = field("Target", "target", given, "short", kind="number", placeholder=usual)
        target = html.Div(box, **attrs(data_controls=""))
    return html.Div([html.Div(list(map(paragraph, texts))), target], className="card verdict")


def side_by_side(workspace: Workspace, comparison: Comparison) -> Node:
    runs = workspace.sweep.read
    header: list[Node] = []
    for run in runs:
        color = workspace.color(workspace.group_of[run])
        swatch = html.Span(className="swatch", style={"background": color})
        roles = ["baseline"] * (run.id == comparison.baseline.id)
        roles += ["not final"] * (run.state in ("running", "silent"))
        name = html.A(workspace.short(run.name), href=workspace.run_url(run.id))
        header.append([swatch, name, html.Small(", ".join(roles))])
    rows = [
        [label, *([value, html.Small(change)] for value, change in cells)]
        for label, cells in comparison.rows()
    ]
    configs = [(workspace.short(it.name), summary.config) for it, summary in runs.items()]
    same = hint("The logs show no difference in configuration.")
    names = {run.id: run.name for run in runs}
    baseline = field("Baseline", "base", comparison.baseline.id, "beside", options=names)
    heading = [html.H2("Side by side"), baseline]
    parts = [
        html.Div(heading, className="between", **attrs(data_controls="")),
        table("Figures", ["Figure", *header], rows),
        html.H2("Differences in configuration"),
        *(differences_table(configs) or [same]),
    ]
    return html.Div(parts, className="card pane")
