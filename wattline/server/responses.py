"""Gives every response its security headers, caching and compression, and answers errors.

An error is JSON for programs, and a small page for people.
"""

import logging
import mimetypes
from pathlib import Path

from flask import Flask, current_app, make_response, render_template_string, request
from flask_compress import Compress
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
STATIC_PATHS = ("/assets/", "/_dash-component-suites/", "/_favicon.ico")
SCRIPT_TYPES = ("text/javascript", "application/javascript")
FOR_A_YEAR = f"public, max-age={365 * 86_400}, immutable"
POLICY = (
    "default-src 'self'",
    "style-src 'self' 'unsafe-inline'",
    "img-src 'self' data: blob:",
    "object-src 'none'",
    "base-uri 'none'",
    "form-action 'self'",
    "frame-ancestors 'self'",
)
HEADERS = {
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",  # a shared page's address is its secret
    "Cross-Origin-Resource-Policy": "same-origin",
}


def install(app: Flask) -> None:
    # Windows' registry may call these text/plain, which browsers refuse under `nosniff`.
    mimetypes.add_type("text/javascript", ".js")
    mimetypes.add_type("text/css", ".css")
    for error_type in (*STATUSES, OSError, HTTPException):
        app.register_error_handler(error_type, _failed)
    app.config.update(
        COMPRESS_ALGORITHM=["zstd", "gzip"],
        COMPRESS_MIMETYPES=["application/json", "text/html", "text/css", *SCRIPT_TYPES],
        COMPRESS_LEVEL=1,
        COMPRESS_ZSTD_LEVEL=1,
        COMPRESS_STREAMS=False,
    )
    Compress(app)
    app.after_request(_finish)


def is_static() -> bool:
    rule = request.url_rule.rule if request.url_rule else ""
    return request.path.startswith(STATIC_PATHS) and rule.startswith(STATIC_PATHS)


def _finish(response: Response) -> Response:
    hashes = (f"""'{each.strip("'")}'""" for each in current_app.config.get("SCRIPT_HASHES", ()))
    scripts = " ".join(["script-src 'self'", *hashes])
    response.headers.setdefault("Content-Security-Policy", "; ".join([*POLICY, scripts]))
    response.headers.update(HEADERS)
    if not is_static() or response.status_code >= 400:
        response.headers["Cache-Control"] = "no-store"
    elif response.status_code == 200:
        # Dash puts a version in the name of a library's file, and ?m=TIME after one of ours.
        versioned = "m" in request.args or response.cache_control.max_age
        response.headers["Cache-Control"] = FOR_A_YEAR if versioned else "no-cache"
        response.make_sequence()  # Flask-Compress passes over a stream, which is how files are sent
    return response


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


def _failed(error: Exception) -> Response:
    if isinstance(error, HTTPException):
        response = _answer(error.code or 500, error.description or error.name)
        response.headers.extend(pair for pair in error.get_headers() if pair[0] != "Content-Type")
        return response
    if isinstance(error, errors.OffsetError):
        return make_response({"error": str(error), "size": error.size}, 409)
    if isinstance(error, OSError):
        logging.getLogger("wattline").error("Cannot answer %s: %s", request.endpoint, error)
        if not errors.is_disk_full(error):
            return _answer(500, f"The server cannot use its data folder: {error.strerror}.")
        error = errors.DiskFullError()
    return _answer(next(STATUSES[it] for it in STATUSES if isinstance(error, it)), str(error))


def _wants_json() -> bool:
    return request.path.startswith(("/api/", "/_dash-", "/healthz"))


def _answer(status: int, text: str, address: str | None = None) -> Response:
    if _wants_json():
        return make_response({"error": text}, status)
    title = TITLES.get(status, HTTP_STATUS_CODES[status])
    page = render_template_string(
        NOTICE, site=current_site(), status=status, title=title, text=text, address=address
    )
    return make_response(page, status)
