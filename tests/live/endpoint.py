"""A local HTTP server that takes Apprise's json:// messages."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Endpoint(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"json://127.0.0.1:{self.server_port}/hook"
        self.messages = []  # each has a title, a message and a type
        self.status = 200
        self.first_statuses = []  # are answered before that one
        self.answering = threading.Event()  # cleared, the endpoint hangs
        self.answering.set()

    @property
    def titles(self):
        return [message["title"] for message in self.messages]


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.messages.append(
            json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        )
        self.server.answering.wait()
        first = self.server.first_statuses
        self.send_response(first.pop(0) if first else self.server.status)
        self.end_headers()

    def log_message(self, *_):
        pass


@contextmanager
def receiving():
    with Endpoint() as endpoint:
        threading.Thread(target=endpoint.serve_forever, args=[0.02]).start()
        try:
            yield endpoint
        finally:
            endpoint.answering.set()
            endpoint.shutdown()
