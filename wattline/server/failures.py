"""Turns errors into responses: JSON for programs, and a small page for people."""

import logging
from pathlib import Path

from flask import Flask, jsonify, make_response, render_template_string, request
from werkzeug import Response
from werkzeug.exceptions import HTTPException
from werkzeug.http import HTTP_STATUS_CODES

from wattline.data_loaders.errors import LoadError
from wattline.server.access import DeniedError
from wattline.server.site import current_site
from wattline.store import errors

NOTICE = (Path(__file__).parent / "templates" / "notice.html").read_text(encoding="utf-8")
TITLES = {401: "This Wattline needs its token", 410: "This link no longer works"}
STATUSES: dict[type[Exception], int] = {
    errors.NotFoundError: 404,
    errors.TooLargeError: 413,
    errors.DamagedError: 422,
    errors.DiskFullError: 507,
    errors.StoreError: 400,
    LoadError: 400,
    DeniedError: 403,
}


def install(app: Flask) -> None:
    for error_type in STATUSES:
        app.register_error_handler(error_type, _refused)
    app.register_error_handler(errors.OffsetError, _wrong_offset)
    app.register_error_handler(OSError, _system_failed)
    app.register_error_handler(HTTPException, _http_failed)


def ask_for_token(address: str, wrong: bool = False) -> Response:
    """Return a 401 that asks for the token. `address` is the page wanted, without the prefix."""
    if wrong:
        text = "That is not this server's token."
    elif _wants_json():
        text = "This server needs its token, as 'Authorization: Bearer TOKEN', or a working link."
    else:
        text = "Open the link that the server printed when it started, or enter the token here."
    response = _answer(401, text, address)
    response.headers["WWW-Authenticate"] = "Bearer"
    return response


def _refused(error: Exception) -> Response:
    status = next(STATUSES[each] for each in STATUSES if isinstance(error, each))
    return _answer(status, str(error))


def _wrong_offset(error: errors.OffsetError) -> Response:
    return make_response(jsonify(error=str(error), size=error.size), 409)


def _system_failed(error: OSError) -> Response:
    logging.getLogger("wattline").error("Cannot answer %s: %s", request.endpoint, error)
    if errors.is_disk_full(error):
        return _refused(errors.DiskFullError())
    return _answer(500, f"The server cannot use its data folder: {error.strerror}.")


def _http_failed(error: HTTPException) -> Response:
    response = _answer(error.code or 500, error.description or error.name)
    response.headers.extend(pair for pair in error.get_headers() if pair[0] != "Content-Type")
    return response


def _wants_json() -> bool:
    return request.path.startswith(("/api/", "/_dash-", "/healthz"))


def _answer(status: int, text: str, address: str | None = None) -> Response:
    if _wants_json():
        return make_response(jsonify(error=text), status)
    title = TITLES.get(status, HTTP_STATUS_CODES[status])
    page = render_template_string(
        NOTICE, site=current_site(), status=status, title=title, text=text, address=address
    )
    return make_response(page, status)
