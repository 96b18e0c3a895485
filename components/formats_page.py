"""The page that lists the remembered formats, to download or forget them."""

from dash import Dash, html
from flask import Response

from wattline.analysis.units import counted
from wattline.components.actions import ActionResult, Form, action
from wattline.components.widgets import Node, action_button, attrs, head, hint
from wattline.data_loaders.mapping.yaml_form import to_yaml
from wattline.data_loaders.mapping_rules import Format
from wattline.server.access import require_owner
from wattline.server.site import current_site
from wattline.store.errors import NotFoundError

ABOUT = "What you said on a log's card holds for all logs with such lines, now and later."


def layout() -> Node:
    formats = list(map(_format, reversed(current_site().library.runs.formats.listed())))
    title = html.H1("Remembered formats", **attrs(data_title="Formats"))
    listing = html.Div(formats or hint("There are none yet."), className="card pane")
    return html.Div([head([title, hint(ABOUT)]), listing])


def _format(known: Format) -> Node:
    name = html.H3(f"As in {known.name}")
    if known.forgotten_at:
        undo = action_button("forget-format", "Undo", format=known.id, undo="1")
        gone = hint("Forgotten, and kept for a week.")
        return html.Div(head([name, gone], undo), className="file")
    href = current_site().url(f"api/formats/{known.id}.yaml")
    save = html.A("Download", href=href, className="button")
    forget = action_button("forget-format", "Forget", "danger", format=known.id)
    summary = html.Summary(counted(len(known.mapping.lines), "rule"))
    rules = html.Details([summary, html.Pre(to_yaml(known.mapping), tabIndex=0)])
    return html.Div([head(name, [save, forget]), rules], className="file")


@action("forget-format")
def _forget(submitted: Form) -> ActionResult:
    formats = current_site().library.runs.formats
    formats.set_forgotten(submitted.text("format"), not submitted.text("undo"))
    return ActionResult(reload=True)


def download(format_id: str) -> Response:
    require_owner()
    for known in current_site().library.runs.formats.in_use():
        if known.id == format_id:
            headers = {"Content-Disposition": 'attachment; filename="mapping.yaml"'}
            return Response(to_yaml(known.mapping), mimetype="application/yaml", headers=headers)
    raise NotFoundError("There is no such format.")


def register(app: Dash) -> None:
    app.server.add_url_rule("/api/formats/<format_id>.yaml", "format", download)
