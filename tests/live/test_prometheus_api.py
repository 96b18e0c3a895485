"""Replies that a healthy Prometheus does not give, from a small server on loopback."""

import json
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.live.helpers import report
from wattline.live.prometheus import importing
from wattline.live.prometheus.importing import Prometheus
from wattline.store.errors import StoreError

EMPTY = json.dumps({"status": "success", "data": {"resultType": "matrix", "result": []}})

POWER = "DCGM_FI_DEV_POWER_USAGE"


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.server.asked.append((self.path, self.headers["Authorization"]))
        if self.server.reply is None:
            self.server.done.wait()
            return
        status, body, headers = self.server.reply
        self.send_response(status)
        for name, value in ({"Content-Length": len(body)} | headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_):
        """Quiet."""


@pytest.fixture
def fake():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.asked, server.reply, server.done = [], None, threading.Event()
        server.url = f"http://me:secret@127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.done.set()
        server.shutdown()


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        ((503, '{"status": "error", "error": "query timed out"}', {}), "query timed out"),
        ((502, "<html>Bad Gateway</html>", {}), "HTTP 502"),
        ((401, "", {}), "denied access"),
        ((307, "", {"Location": "/elsewhere"}), "redirect"),
        ((200, "<html>Log in</html>", {}), "did not answer as Prometheus does"),
        ((200, "[]", {}), "did not answer as Prometheus does"),
        ((200, EMPTY.replace("[]", '[{"metric": {}, "values": [[1]]}]'), {}), "as Prometheus does"),
        ((200, EMPTY[:20], {"Content-Length": 999}), "broke off"),
    ],
)
def test_a_failure_is_one_sentence_without_the_password(fake, reply, message):
    fake.reply = reply
    with pytest.raises(StoreError, match=message) as caught:
        Prometheus(fake.url).query("up", 0, set())
    assert "secret" not in str(caught.value)
    assert len(fake.asked) == 1


def test_a_partial_answer_stays_a_warning_of_the_run(fake, library):
    labels = {"__name__": POWER, "UUID": "GPU-1", "gpu": "0"}
    result = [{"metric": labels, "values": [[1000, "100"], [1030, "100"]]}]
    warnings = ["remote_read: http://me:secret@store/read: timeout"]
    answer = {"status": "success", "data": {"result": result}, "warnings": warnings}
    fake.reply, run_id = (200, json.dumps(answer), {}), library.runs.create("Job", {}).id
    Prometheus(fake.url).gpus(1000, 1030, said := set())
    assert "remote_read" in Prometheus(fake.url).caveat(said)
    Prometheus(fake.url).import_into(library, run_id, 1000, 1030)
    assert report(library, run_id)["warnings"] == [
        "prometheus-gpus.csv: Prometheus warned that its answer may be incomplete: "
        "remote_read: http://***@store/read: timeout."
    ]


def test_silence_times_out(fake, monkeypatch):
    monkeypatch.setattr(importing, "ANSWER_S", 0.1)
    with pytest.raises(StoreError, match="did not answer within"):
        Prometheus(fake.url).query("up", 0, set())


def test_nobody_listens():
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        with pytest.raises(StoreError, match="cannot be reached"):
            Prometheus(f"http://127.0.0.1:{held.getsockname()[1]}").query("up", 0, set())


def test_the_url_is_used_as_given_and_a_proxy_is_not(fake, monkeypatch):
    fake.reply = 200, EMPTY, {}
    monkeypatch.setenv("http_proxy", fake.url)  # which would be asked for a whole URL
    monkeypatch.setenv("no_proxy", "none.invalid")
    assert Prometheus(fake.url + "/prom/").query("up", 0, set()) == []
    assert fake.asked == [("/prom/api/v1/query", "Basic bWU6c2VjcmV0")]


@pytest.mark.parametrize("url", ["", "host:9090", "file:///x", "http://h:port", "http://h/?q=1"])
def test_a_bad_url(url):
    with pytest.raises(StoreError, match="must look like"):
        Prometheus(url)
