"""The Share dialog: the view's own address, and read-only links that need no login."""

from datetime import UTC, datetime

from dash import Dash, Input, Output, State, html

from wattline.analysis.units import counted
from wattline.components.actions import ActionResult, Form, action
from wattline.components.widgets import (
    Node,
    Signal,
    action_button,
    attrs,
    button,
    dialog,
    form,
    hint,
    labelled,
    select,
    slot,
    table,
    text_input,
)
from wattline.server.access import require_owner
from wattline.server.credentials import needs_token
from wattline.server.site import current_site
from wattline.store.links import Link

TITLE = "Share this view"
A_WEEK = "604800"
EXPIRIES = {"3600": "In an hour", "86400": "In a day", A_WEEK: "In a week"}
EXPIRIES |= {"2592000": "In 30 days", "": "Never"}


def share_button(style: str = "primary") -> Node:
    """With a token, Share asks how long its link should last. Without, it copies the address."""
    if needs_token():
        return button("Share", style, data_open="share")
    return button("Share", style, data_command="copy-address")


def copy_dialog() -> Node:
    return dialog("share", TITLE, _address_field())


def _address_field() -> list[Node]:
    address = text_input("address", id="share-address", readOnly=True, **attrs(aria_label="Link"))
    row = html.Div([address, button("Copy", data_command="copy")], className="copy")
    return [row, slot("share-status", "hint", role="status")]


def share_dialog(run_ids: list[str], action_name: str = "share") -> Node:
    links = [Signal("shared-ids", run_ids), slot("share-links")]
    if not needs_token():
        return dialog("share", TITLE, [*_address_field(), *_open_server_notice(), *links])
    about = "Whoever has the link can zoom and export without signing in, and can change nothing."
    fields = [
        labelled("Expires", select("expires_s", EXPIRIES, A_WEEK)),
        button("Make a read-only link", "primary"),
    ]
    choice = form(action_name, fields, "fields", runs=",".join(run_ids))
    return dialog("share", TITLE, [hint(about), choice, *_address_field(), *links])


def _open_server_notice() -> list[Node]:
    reach = "The link works only on this machine, or through an SSH tunnel to it."
    risk = "This server has no token, so whoever opens a link can also change or delete every run."
    remedy = [
        "For read-only links, restart it with a token: ",
        html.Code("WATTLINE_TOKEN=your-secret wattline"),
        ". Add ",
        html.Code("--host 0.0.0.0"),
        " to let other machines reach it.",
    ]
    return [hint(reach), html.P(risk, className="risk"), hint(*remedy)]


def link_address(link: Link) -> str:
    return current_site().absolute_url(
        f"s/{link.secret}" + (f"?{link.query}" if link.query else "")
    )


def _when(epoch_s: float) -> str:
    return f"{datetime.fromtimestamp(epoch_s, UTC).astimezone():%d %b %Y, %H:%M}".removeprefix("0")


@action("share")
def _share(submitted: Form) -> ActionResult:
    run_ids, query = submitted.text("runs").split(","), submitted.text("query")
    link = current_site().links.create(run_ids, query, submitted.number("expires_s"))
    return ActionResult(copy=link_address(link), keep_open=True)


@action("revoke")
def _revoke(submitted: Form) -> ActionResult:
    current_site().links.revoke(submitted.text("secret"))
    return ActionResult(copy="", keep_open=True)


def register(app: Dash) -> None:
    @app.callback(
        Output("share-links", "children"), Input("outcome", "data"), State("shared-ids", "data")
    )
    def fill(_outcome: object, run_ids: list[str]) -> Node:
        require_owner()
        rows = [
            [
                html.A(_when(link.created_at), href=link_address(link)),
                "This run" if [*link.run_ids] == run_ids[:1] else counted(len(link.run_ids), "run"),
                _when(link.expires_at) if link.expires_at else "Never",
                action_button("revoke", "Revoke", "quiet danger", secret=link.secret),
            ]
            for link in current_site().links.listing()
            if set(run_ids) <= set(link.run_ids)
        ]
        header = ["Made", "Opens", "Expires", html.Span("Actions", className="unseen")]
        return table("Links", header, rows, 3) if rows else None
