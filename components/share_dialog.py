"""The Share dialog: the view's own address, and read-only links that need no login."""

from datetime import UTC, datetime

from dash import Dash, Input, Output, State, dcc, html

from wattline.components.actions import ActionResult, Form, action
from wattline.components.widgets import (
    Node,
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

EXPIRIES = {"": "Never", "3600": "In an hour", "86400": "In a day", "604800": "In a week"}
EXPIRIES["2592000"] = "In 30 days"


def share_button(run_ids: list[str]) -> Node:
    """Returns the Share button. On a server with a token, it makes a read-only link."""
    if not needs_token():
        return button("Share", "primary", data_command="copy-address")
    return action_button("share", "Share", "primary", runs=",".join(run_ids))


def copy_dialog(*more: Node) -> Node:
    address = text_input("address", id="share-address", readOnly=True, **attrs(aria_label="Link"))
    row = html.Div([address, button("Copy", data_command="copy")], className="copy")
    return dialog(
        "share", "Share this view", [row, slot("share-status", "hint", role="status"), *more]
    )


def share_dialog(run_ids: list[str]) -> Node:
    fields = [labelled("Expires", select("expires_s", EXPIRIES)), button("Make a read-only link")]
    about = "Whoever has one can zoom and export without logging in, and can change nothing."
    local = (
        "This server answers only on this machine. For others to open a link, they need an SSH "
        "tunnel, or start it with --host 0.0.0.0."
    )
    return copy_dialog(
        None if needs_token() else hint(local),
        html.H3("Read-only links"),
        hint(about),
        form("share", fields, "fields", runs=",".join(run_ids)),
        dcc.Store("shared-ids", data=run_ids),
        slot("share-links"),
    )


def _address(link: Link) -> str:
    return current_site().absolute_url(
        f"s/{link.secret}" + (f"?{link.query}" if link.query else "")
    )


def _when(epoch_s: float) -> str:
    return f"{datetime.fromtimestamp(epoch_s, UTC).astimezone():%d %b %Y, %H:%M}".removeprefix("0")


@action("share")
def _share(submitted: Form) -> ActionResult:
    links, run_ids = current_site().links, tuple(submitted.text("runs").split(","))
    query, expires_s = submitted.text("query"), submitted.number("expires_s")
    # Pressing Share again gives the same link; the dialog's form always makes a new one.
    same = (each for each in links.listing() if (each.run_ids, each.query) == (run_ids, query))
    link = (
        None if submitted.texts("expires_s") else next((e for e in same if not e.expires_at), None)
    )
    return ActionResult(
        copy=_address(link or links.create(run_ids, query, expires_s)), keep_open=True
    )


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
                html.A(_when(link.created_at), href=_address(link)),
                "This run" if len(link.run_ids) == 1 else f"{len(link.run_ids)} runs",
                _when(link.expires_at) if link.expires_at else "Never",
                action_button("revoke", "Revoke", "quiet danger", secret=link.secret),
            ]
            for link in current_site().links.listing()
            if set(run_ids) <= set(link.run_ids)
        ]
        header = ["Made", "Opens", "Expires", html.Span("Actions", className="unseen")]
        return table("Read-only links", header, rows, 3) if rows else None
