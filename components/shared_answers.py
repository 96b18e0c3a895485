"""Gives all who follow a growing run in the same view the same bytes.

Dash's own work on a callback, and encoding its answer, would take a core for 100 viewers.
"""

import time
from collections.abc import Callable, Hashable
from typing import Any

from flask import Flask, Response, request

from wattline.components.chart.view import View
from wattline.server.access import is_owner, may_read_files, open_run
from wattline.server.responses import accepted_encoding, compress
from wattline.store.errors import StoreError
from wattline.store.recent import Recent

ROUTE = "/_dash-update-component"
FOLLOWING = {f"{signal}.data" for signal in ("revision", "drawn", "digest", "outline")}
# The signals that a callback does not read, or of which it reads just one field.
TRIGGERS = dict.fromkeys(("drawn", "digest", "outline", "lists"), "")
TRIGGERS |= {"view": "query", "revision": "held"}
FRESH_S = 5  # some panels say how long ago something was


def install(server: Flask) -> None:
    call_back: Callable[[], Any] = server.view_functions[ROUTE]
    answers: Recent[tuple[bytes, int]] = Recent(256)

    def answer() -> Any:
        if (key := _key()) is None:
            return call_back()
        encoding = accepted_encoding()

        def encoded() -> tuple[bytes, int]:
            response = server.make_response(call_back())
            content = response.get_data()
            return compress(content, encoding) if encoding else content, response.status_code

        response = Response(
            *answers.remember((key, encoding), encoded), mimetype="application/json"
        )
        response.content_encoding = encoding  # type: ignore[assignment]
        return response

    server.view_functions[ROUTE] = answer


def _key() -> Hashable | None:
    """All that the answer depends on; None unless the page only asks because its run has grown."""
    try:
        body = request.get_json()
        # In order, since Dash passes them to the callback by their place and not by their name.
        given = [(it["id"], _telling_part(it)) for it in (*body["inputs"], *body.get("state", ()))]
        values, changed = dict(given), set(body["changedPropIds"])
        if not changed or changed - FOLLOWING or "run-id" not in values:
            return None
        query = values["query"] if values.get("view") is None else values["view"]
        # This also refuses a visitor who may not see the run.
        opened = open_run(values["run-id"], View.parse(query).gpus, recent=True)
    except (StoreError, OSError, LookupError, TypeError, AttributeError):
        return None  # Dash and the callback say what is wrong
    if not opened.run.growing:
        return None
    asked = body.get("output"), body.get("outputs"), given, request.args.get("unit")
    rights = is_owner(), may_read_files(values["run-id"])
    return repr((asked, opened.revision, time.time() // FRESH_S, rights))


def _telling_part(given: dict[str, Any]) -> Any:
    """An input's value, without what a page puts in a signal only to make it change."""
    name, value = given["id"], given.get("value")
    if name not in TRIGGERS:
        return value
    return value.get(TRIGGERS[name]) if isinstance(value, dict) else None
