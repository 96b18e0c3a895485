"""The server's side of streaming and pushing, in memory, with faults to order."""

import threading
from contextlib import contextmanager

from flask import Flask, request
from werkzeug.serving import make_server

TOKEN = "secret"


class FakeServer:
    def __init__(self):
        self.url = None
        self.files = {}
        self.keys = set()
        self.name = None
        self.finished = False
        self.down = False
        self.refused = 0
        self.answers_to_lose = 0
        self.problems = []
        self.app = Flask(__name__)
        self.app.before_request(self.admit)
        self.app.post("/lab/api/streams")(self.open_stream)
        self.app.post("/lab/api/uploads")(self.open_upload)
        self.app.put("/lab/api/<kind>/7/files/<path:name>")(self.put)
        self.app.post("/lab/api/<kind>/7/<any(finish, commit):verb>")(self.finish)
        self.app.get("/lab/api/runs/7/progress")(self.progress)

    def admit(self):
        if self.down:
            self.refused += 1
            return "Bad Gateway", 502
        if request.headers.get("Authorization") != f"Bearer {TOKEN}":
            return {"error": "A token is needed."}, 401
        return None

    def open_stream(self):
        self.keys.add(request.json["key"])
        return self.open_upload() | {
            "number": 1,
            "sizes": {name: len(held) for name, held in self.files.items()},
        }

    def open_upload(self):
        self.name = request.json["name"]
        return {"id": "7", "url": f"{self.url}/runs/7"}

    def put(self, kind, name):
        held = self.files.setdefault(name, b"")
        if int(request.args["offset"]) != len(held):
            return {"size": len(held)}, 409
        self.files[name] += request.get_data()
        if self.answers_to_lose:
            self.answers_to_lose -= 1
            return "Gateway Timeout", 504
        return {"size": len(self.files[name])}

    def finish(self, kind, verb):
        self.finished = True
        return {"id": "7", "url": f"{self.url}/runs/7"}

    def progress(self):
        return {"done": True, "fraction": 1, "problems": self.problems}


@contextmanager
def serving():
    fake = FakeServer()
    server = make_server("127.0.0.1", 0, fake.app)
    fake.url = f"http://127.0.0.1:{server.port}/lab"
    threading.Thread(target=server.serve_forever, args=[0.02]).start()
    try:
        yield fake
    finally:
        server.shutdown()
