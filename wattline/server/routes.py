"""Joins the parts of the server to a Flask app."""

import mimetypes

from flask import Flask

from wattline.server import api, failures, guard, jobs_api, responses, sending
from wattline.server.site import Site


def install(app: Flask, site: Site) -> None:
    """Give a Flask app Wattline's guards, routes, headers and error pages."""
    # Windows' registry may call these text/plain, which browsers refuse under `nosniff`.
    mimetypes.add_type("text/javascript", ".js")
    mimetypes.add_type("text/css", ".css")
    app.extensions["wattline"] = site
    site.library.view_cache.init_app(app)
    for part in (guard, responses, failures):
        part.install(app)
    app.register_blueprint(api.routes)
    app.register_blueprint(jobs_api.routes)
    app.register_blueprint(sending.routes)
