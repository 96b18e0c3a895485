"""Adds security headers, caching and compression to every response."""

from flask import Flask, Response, current_app, request
from flask_compress import Compress

STATIC_PATHS = ("/assets/", "/_dash-component-suites/", "/_favicon.ico")
SCRIPT_TYPES = ("text/javascript", "application/javascript")
YEAR_S = 365 * 86_400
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
    return (
        request.path.startswith(STATIC_PATHS)
        and request.url_rule is not None
        and (request.url_rule.rule.startswith(STATIC_PATHS))
    )


def _finish(response: Response) -> Response:
    hashes = (f"""'{each.strip("'")}'""" for each in current_app.config.get("SCRIPT_HASHES", ()))
    scripts = " ".join(["script-src 'self'", *hashes])
    response.headers.setdefault("Content-Security-Policy", "; ".join([*POLICY, scripts]))
    response.headers.update(HEADERS)
    if not is_static() or response.status_code >= 400:
        response.headers["Cache-Control"] = "no-store"
    elif response.status_code == 200:
        _finish_static(response)
    return response


def _finish_static(response: Response) -> None:
    # Dash puts a version in the name of a library's file, and ?m=TIME after one of ours.
    versioned = "m" in request.args or response.cache_control.max_age
    for_a_year = f"public, max-age={YEAR_S}, immutable"
    response.headers["Cache-Control"] = for_a_year if versioned else "no-cache"
    response.make_sequence()  # Flask-Compress passes over a stream, which is how files are sent
