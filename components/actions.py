"""Every change that a page can make goes through one callback, which only the owner may call."""

import math
import secrets
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from dash import Dash, Input, Output, html

from wattline.components.chart.view import Query
from wattline.components.widgets import Node
from wattline.data_loaders.errors import LoadError
from wattline.server.access import require_owner
from wattline.store.errors import StoreError


class UnconfirmedError(Exception):
    """The user is to be asked first. It holds what they are told, and the label of their yes."""


class Form(Query):
    """The fields of a submitted form. The field `query` has the address of its page."""

    def __init__(self, fields: dict[str, list[str]]) -> None:
        self._values = {name: list(map(str, values)) for name, values in fields.items()}

    def confirm(self, text: str, yes: str) -> None:
        """Returns if the user has agreed. Otherwise they are asked, and the form is sent again."""
        if self.text("agreed") != text:
            raise UnconfirmedError(text, yes)

    def number(self, name: str, most: float = math.inf) -> float | None:
        """Returns the field as a number, or None if it is empty."""
        if (value := super().number(name, most)) is None and self.text(name).strip():
            raise StoreError(f"{self.text(name)[:40]!r} is not a number.")
        return value


@dataclass(frozen=True)
class ActionResult:
    """What the browser does next. By default it closes the dialog and draws the page again."""

    message: Node = None
    go: str | None = None
    reload: bool = False  # the page's whole layout may have changed
    view: dict[str, Any] = field(default_factory=dict)
    copy: str | None = None  # put in the share dialog, which stays open, and on the clipboard
    keep_open: bool = False


Handler = Callable[[Form], ActionResult | None]
ACTIONS: dict[str, Handler] = {}


def action(name: str) -> Callable[[Handler], Handler]:
    """Registers the function that handles `widgets.form(name, ...)` when the owner submits it."""

    def add(handler: Handler) -> Handler:
        ACTIONS[name] = handler
        return handler

    return add


def explain(error: Exception) -> str:
    if isinstance(error, OSError):
        return f"The server cannot use its disk: {error.strerror}. What was saved before is safe."
    return str(error)


def toast(message: Node) -> Node:
    return message and html.Div(message, className="toast", key=secrets.token_hex(4))


def register(app: Dash) -> None:
    @app.callback(
        Output("outcome", "data"),
        Output("toast", "children"),
        Input("action", "data"),
        prevent_initial_call=True,
    )
    def act(submitted: dict[str, Any]) -> tuple[dict[str, Any], Node]:
        require_owner()
        outcome: dict[str, Any] = {"token": secrets.token_hex(4)}
        try:
            done = ACTIONS[submitted["name"]](Form(submitted["fields"])) or ActionResult()
        except UnconfirmedError as question:
            return outcome | {"question": question.args, "about": submitted}, None
        except (StoreError, LoadError, OSError) as error:
            return outcome | {"error": explain(error)}, None
        return outcome | vars(done) | {"message": None}, toast(done.message)
