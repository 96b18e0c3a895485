"""The Share dialog: the view's own address, and read-only links that need no login."""

from urllib.parse import urlsplit

from dash import Dash, Input, Output, State, dcc, html

from wattline.analysis.units import counted
from wattline.components.actions import ActionResult, Form, action
from wattline.components.widgets import (
    Node,
    action_button,
    button,
    choice,
    date_text,
    dialog,
    field,
    form,
    hint,
    slot,
    table,
    text_input,
)
from wattline.server.access import require_owner
from wattline.server.site import current_site, is_loopback
from wattline.store.runs.stored_run import DEFAULT_PROJECT
from wattline.store.state.links import Link

TITLE = "Share this view"
A_WEEK = "604800"
EXPIRIES = {"3600": "In an hour", "86400": "In a day", A_WEEK: "In a week"}
EXPIRIES |= {"2592000": "In 30 days", "": "Never"}


def share_button(style: str = "primary") -> Node:
    return button("Share", style, data_open="share")


def copy_dialog() -> Node:
    return dialog("share", TITLE, _address_field())


def _address_field() -> list[Node]:
    address = text_input("address", id="share-address", readOnly=True, aria_label="Link")
    row = html.Div([address, button("Copy", data_command="copy")], className="copy")
    return [row, slot("share-status", "hint", role="status")]


def share_dialog(run_ids: list[str], action_name: str = "share", project: str = "") -> Node:
    about = "Whoever has the link can zoom and export without signing in, and can change nothing."
    if is_loopback(urlsplit(current_site().absolute_url()).hostname or ""):
        about += " At this address it works only on this machine, or through a tunnel to it."
    whole = f"Share all of “{project}”, with the runs that are added to it later"
    fields = [
        choice("project", project, whole, False) if project not in ("", DEFAULT_PROJECT) else None,
        choice("files", "1", "Also give the logs' text and the original files, unmasked", False),
        field("Expires", "expires_s", A_WEEK, options=EXPIRIES),
        button("Make a read-only link", "primary"),
    ]
    making = form(action_name, fields, "fields", runs=",".join(run_ids))
    links = [dcc.Store("shared-ids", data=run_ids), slot("share-links")]
    return dialog("share", TITLE, [hint(about), making, *_address_field(), *links])


def make_link(run_ids: list[str], query: str, submitted: Form) -> ActionResult:
    """Makes the link that the dialog's form asks for, and has it copied."""
    site, files = current_site(), bool(submitted.text("files"))
    expires_s, project = submitted.number("expires_s"), submitted.text("project") or None
    link = site.links.create(run_ids, query, expires_s, files, project)
    return ActionResult(copy=site.link_url(link))


def _opens(link: Link, run_ids: list[str]) -> str:
    if link.project:
        return f"All of “{link.project}”"
    return "This run" if [*link.run_ids] == run_ids[:1] else counted(len(link.run_ids), "run")


@action("share")
def _share(submitted: Form) -> ActionResult:
    return make_link(submitted.text("runs").split(","), submitted.text("query"), submitted)


@action("revoke")
def _revoke(submitted: Form) -> ActionResult:
    current_site().links.revoke(submitted.text("secret"))
    return ActionResult(copy="")


def register(app: Dash) -> None:
    @app.callback(
        Output("share-links", "children"), Input("outcome", "data"), State("shared-ids", "data")
    )
    def fill(_outcome: object, run_ids: list[str]) -> Node:
        require_owner()
        rows = [
            [
                html.A(date_text(link.created_at), href=current_site().link_url(link)),
                _opens(link, run_ids),
                "Yes" if link.files else "No",
                date_text(link.expires_at) if link.expires_at else "Never",
                action_button("revoke", "Revoke", "quiet danger", secret=link.secret),
            ]
            for link in current_site().links.listing()
            if set(run_ids) <= set(link.run_ids)
        ]
        header = ["Made", "Opens", "Files", "Expires", None]
        return table("Links", header, rows, 4) if rows else None
