"""The list of findings, each with a link to its evidence."""

import re

from dash import Dash, html

from wattline.analysis.findings import Finding, not_checked
from wattline.components.chart.rows import row_of, row_titles, shown_rows
from wattline.components.run_in_view import RunInView, panel
from wattline.components.widgets import Node, hint

BEFORE_A_UNIT = re.compile(r"(?<=\d) (?=([nµmkMG]?(J|Wh?|iB)|m?s|min|h)\b)")


def findings_panel(shown: RunInView) -> list[Node]:
    items = [_item(shown, finding) for finding in shown.findings]
    missed = not_checked(shown.timeline, shown.correction)
    nothing = "None, but not everything could be checked." if missed else "Nothing stands out."
    body = html.Ul(items, className="findings") if items else hint(nothing)
    summary = html.Summary(f"What could not be checked ({len(missed)})")
    listed = html.Ul([html.Li(text) for text in missed])
    details = html.Details([summary, listed], className="unchecked") if missed else None
    return [html.H2("Findings"), body, details]


def _item(shown: RunInView, finding: Finding) -> Node:
    text = BEFORE_A_UNIT.sub("\N{NO-BREAK SPACE}", finding.text)
    return html.Li([html.H3(finding.title), html.P([text, " ", _evidence(shown, finding)])])


def _evidence(shown: RunInView, finding: Finding) -> Node:
    if finding.start_s is None:
        return None
    timeline, more = shown.timeline, {}
    known, rows = row_titles(timeline), shown_rows(timeline, shown.view)
    wanted = [row if row in known else row_of(row) for row in finding.rows]
    if hidden := [row for row in wanted if row in known and row not in rows]:
        more["row"] = [*hidden, *rows]
    return shown.link_to("Show", finding.start_s, finding.end_s, **more)


def register(app: Dash) -> None:
    panel(app, ["findings"], "outline", "digest")(findings_panel)
