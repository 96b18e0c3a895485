"""The frame that every page shares, and the routing from an address to its page."""

from typing import Any
from urllib.parse import urlencode

from dash import ClientsideFunction, Dash, Input, Output, State, dcc, html, set_props

from wattline.components import formats_page, live_page, run_page, usage_page
from wattline.components.actions import explain, toast
from wattline.components.chart.view import Query, use_energy_unit
from wattline.components.help import help_dialog
from wattline.components.uploads import upload_panel
from wattline.components.widgets import Node, attrs, badge, button, dialog, hint, notice, slot
from wattline.components.workspace import page as workspace
from wattline.server.access import DeniedError, is_owner, needs_token, require_owner
from wattline.server.site import current_site
from wattline.store.errors import StoreError

# assets/view.js and assets/live.js set each of these when its part of the page is out of date.
SIGNALS = {
    "address": "the page was opened, or must be built again; holds the path",
    "query": "holds the address bar's current query",
    "view": "the chart must be drawn for another query; holds that query",
    "lists": "a query parameter that tabs and lists use has changed",
    "controls": "a query parameter that the chart's controls show has changed",
    "drawn": "the chart has been drawn for a new view or new data",
    "revision": "the run has new data",
    "digest": "it is time to refresh the slow panels (every 10 s while a run grows)",
    "outline": "the run was edited, or has new files, GPUs or series",
    "action": "a form was submitted",
    "outcome": "the server has answered that form",
}


def layout() -> Node:
    answers = [button("", "danger", data_agree=""), button("Cancel", data_close="")]
    return html.Div(
        [
            *(dcc.Store(name) for name in SIGNALS),
            html.Header([slot("navigation", "navigation"), _corner()], className="top"),
            html.Main(slot("page", "page", html.Div(className="spinner", title="Loading"))),
            upload_panel(),
            help_dialog(),
            dialog("confirm", "Are you sure?", [html.P(), html.Div(answers, className="actions")]),
            slot("toast", "toasts", role="status"),
            slot("trouble", "complaint trouble", role="alert"),
        ]
    )


def _corner() -> Node:
    unit = "Switch energy between watt-hours and joules"  # the stylesheet shows the one in use
    buttons = [
        button("", "quiet unit", data_command="unit", aria_label=unit, title=unit),
        button("◐", "quiet", data_command="theme", aria_label="Switch between light and dark"),
        button("?", "quiet", data_open="help", aria_label="Help and keys"),
    ]
    return html.Div(buttons, className="corner")


def _navigation(page: str, project: str, shared: bool) -> Node:
    site, within = current_site(), f"?{urlencode({'project': project})}" if project else ""
    if shared:
        return [html.Span("Wattline", className="brand"), badge("Read-only link")]
    tabs = [
        html.A(label, href=site.url(path), **attrs(aria_current="page" if page in pages else None))
        for label, path, pages in (
            ("Runs", "", ("", "runs")),
            ("Live", "live?x=clock&last=300", ("live",)),
            ("Compare", f"compare{within}", ("compare",)),
            ("Usage", "usage", ("usage",)),
        )
        if path != "usage" or site.host or page == "usage"
    ]
    brand = html.A("Wattline", href=site.url(""), className="brand")
    sign_out = html.Form(
        button("Sign out", "quiet"), action=site.url("logout"), method="post", className="sign-out"
    )
    return [brand, html.Nav(tabs, **attrs(aria_label="Pages")), sign_out if needs_token() else None]


def _page(page: str, rest: str, query: str) -> Node:
    if page == "s":
        shared = current_site().links.find(rest)
        if shared is None:
            raise StoreError("This link has expired or was revoked. Ask its sender for a new one.")
        if (only := Query(query).text("only")) in shared.run_ids:
            return run_page.layout(only, query, editable=False)
        if len(shared.run_ids) > 1 or shared.project:
            return workspace.layout(list(shared.run_ids), query, f"s/{rest}")
        return run_page.layout(shared.run_ids[0], query, editable=False)
    require_owner()
    if page == "runs":
        return run_page.layout(rest, query, editable=True)
    if page == "compare":
        ticked = list(Query(query).texts("run"))
        return workspace.layout(ticked if ticked[1:] else None, query, page)
    if page == "formats":
        return formats_page.layout()
    if page == "usage":
        return usage_page.layout(query)
    return live_page.layout() if page == "live" else workspace.layout(None, query, "")


def on_error(error: Exception) -> None:
    """Says what went wrong in a callback, and leaves the page as it is."""
    if isinstance(error, DeniedError) or not isinstance(error, StoreError | OSError):
        raise error
    set_props("toast", {"children": toast(explain(error))})


def register(app: Dash) -> None:
    start, settle = (ClientsideFunction("wattline", name) for name in ("start", "settle"))
    address_and_query = [Output("address", "data"), Output("query", "data")]
    app.clientside_callback(start, address_and_query, Input("page", "id"))
    app.clientside_callback(settle, Input("outcome", "data"), prevent_initial_call=True)

    @app.callback(
        Output("page", "children"),
        Output("navigation", "children"),
        Input("address", "data"),
        State("query", "data"),
    )
    def route(address: dict[str, Any], query: str) -> tuple[Node, Node]:
        use_energy_unit(query)
        page, _, rest = str(address["path"]).strip("/").partition("/")
        try:
            content = _page(page, rest, query)
        except DeniedError:
            raise
        except (StoreError, OSError) as error:
            back = html.A("See all runs", href=current_site().url("")) if is_owner() else None
            content = notice("This page cannot be shown", html.P(explain(error)), hint(back))
        return content, _navigation(page, Query(query).text("project"), shared=page == "s")
