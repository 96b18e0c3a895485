"""Gives all who follow a growing run in the same view the same bytes.

Dash's own work on a callback, and encoding its answer, would take a core for 100 viewers.
"""

import time
from collections.abc import Callable, Hashable
from typing import Any

from flask import Flask, Response, request

from wattline.components.chart.view import View
from wattline.server.access import is_owner, open_run
from wattline.server.responses import accepted_encoding, compress
from wattline.store.errors import StoreError
from wattline.store.recent import Recent

ROUTE = "/_dash-update-component"
FOLLOWING = {f"{signal}.data" for signal in ("revision", "drawn", "digest", "shape")}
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
        values = {it["id"]: it.get("value") for it in (*body["inputs"], *body.get("state", ()))}
        changed = set(body["changedPropIds"])
        if not changed or changed - FOLLOWING or "run-id" not in values:
            return None
        query = (values.get("view") or {}).get("query", values["query"])
        # This also refuses a visitor who may not see the run.
        opened = open_run(values["run-id"], View.parse(query).gpus, recent=True)
    except (StoreError, OSError, LookupError, TypeError, AttributeError):
        return None  # Dash and the callback say what is wrong
    if not opened.run.growing:
        return None
    held = revision.get("held") if isinstance(revision := values.get("revision"), dict) else None
    asked = (
        body.get("output"),
        values["run-id"],
        query,
        values.get("screen"),
        values.get("editable"),
    )
    moment = opened.revision, time.time() // FRESH_S
    return repr((asked, held, moment, request.args.get("unit"), is_owner()))
