"""Clients of a site in this process, and of a real server."""

import io
import os
import time
import zipfile

import requests
from flask import Flask

from wattline.server.routes import install
from wattline.server.settings import Settings
from wattline.server.site import Site

TOKEN = "a-test-token"
BEARER = {"Authorization": f"Bearer {TOKEN}"}
KEY = "0123456789abcdef" * 2


def bare_app(data_dir, **settings):
    """The guards and the API, with a catch-all page in the place of Dash's."""
    app, site = Flask(__name__, static_folder=None), Site(Settings(data_dir=data_dir, **settings))
    app.add_url_rule("/", "index", lambda: "page")
    app.add_url_rule("/<path:path>", "pages", lambda path: "page")
    install(app, site)
    return app, site


class Remote:
    """A real server, with the calls of Flask's test client."""

    def __init__(self, base, token=None):
        self.base, self.session = base, requests.Session()
        self.session.trust_env = False
        if token:
            self.session.headers["Authorization"] = f"Bearer {token}"

    def __getattr__(self, method):
        def call(path, **options):
            response = self.session.request(method, self.base + path, timeout=60, **options)
            response.data = response.content
            is_json = response.headers.get("Content-Type") == "application/json"
            response.json = response.json() if is_json else None
            return response

        return call


def ok(response):
    assert response.status_code == 200, response.text
    return response.json


def send(client, base, path, content, offset=0, piece_bytes=8 * 2**20):
    for at in range(offset, max(len(content), offset + 1), piece_bytes):
        piece = content[at : at + piece_bytes]
        ok(client.put(f"{base}/files/{path}?offset={at}", data=piece))


def upload(client, files, **fields):
    """The id of the run that these {path: content} went to."""
    base = begin(client, **fields)
    for path, content in files.items():
        send(client, base, path, content)
    return ok(client.post(f"{base}/commit"))["id"]


def energy_j(client, run_id):
    return ok(client.get(f"/api/runs/{run_id}/report"))["gpu"]["energy_j"]


def begin(client, **fields):
    return "/api/uploads/" + ok(client.post("/api/uploads", json=fields))["id"]


def age(folder, days):
    then = time.time() - days * 86_400
    for path in [folder, *folder.rglob("*")]:
        os.utime(path, (then, then))


def zipped(files):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()
