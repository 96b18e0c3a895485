"""Makes the requests of a run page, without a browser."""

import json
import random
import time
import zlib
from http.client import HTTPConnection
from typing import Any
from urllib.parse import urlsplit

from tests.server.callbacks import callbacks, request_body
from tests.server.clients import Remote

SLOW_PANELS = ("heading.children", "findings.children", "tabs.children")


class Viewer:
    """It uses `http.client`, since `requests` would take time from the server that it measures."""

    def __init__(self, origin: str, run_id: str = "", width_px: int = 1_000) -> None:
        self.client, self.run_id = Remote(origin), run_id
        self.received_bytes = 0
        self._callbacks = callbacks(self.client)
        self._connection = HTTPConnection(urlsplit(origin).netloc, timeout=60)
        self._screen, self._held = {"width": width_px}, None

    def ask(self, output: str, query: str = "", trigger: str | None = None) -> Any:
        """What the server gives for an output such as `chart.figure`."""
        callback = next(c for c in self._callbacks if output in c["output"].strip(".").split("..."))
        values = {"screen": self._screen, "query": query, "run-id": self.run_id, "editable": True}
        body = request_body(callback, values | {"revision": {"held": self._held}}, trigger)
        answer = self._request("POST", "/_dash-update-component", json.dumps(body).encode())
        name, _, prop = output.partition(".")
        assert name in answer["response"], answer  # a failure comes as a toast, with status 200
        return answer["response"][name][prop]

    def api(self, path: str) -> Any:
        return self._request("GET", f"/api/runs/{self.run_id}/{path}")

    def _request(self, method: str, path: str, body: bytes | None = None) -> Any:
        headers = {"Content-Type": "application/json", "Accept-Encoding": "gzip"}
        self._connection.request(method, path, body, headers)
        response = self._connection.getresponse()
        content = response.read()
        assert response.status == 200, content
        self.received_bytes += len(content)
        is_packed = response.getheader("Content-Encoding")
        return json.loads(zlib.decompress(content, wbits=31) if is_packed else content)

    def view_s(self, query: str, trigger: str | None = None) -> float:
        """The time for the chart, and for the tiles and the energy table of its range."""
        since_s = time.perf_counter()
        figure = self.ask("chart.figure", query, trigger)
        if "operations" in figure:  # a Patch, which assigns the new key among other things
            steps = figure["operations"]
            self._held = next(it["params"]["value"] for it in steps if it["location"] == ["key"])
        else:
            assert figure["data"]
            self._held = figure.get("key")
        self.ask("tiles.children", query)
        return time.perf_counter() - since_s


def some_range(chance: random.Random, duration_s: float, share: float) -> tuple[float, float]:
    """A range never asked for before, so that no cache holds its view."""
    start_s = chance.uniform(0, duration_s * (1 - share))
    return round(start_s, 3), round(start_s + duration_s * share, 3)


def zoomed(start_s: float, end_s: float) -> str:
    return f"from={start_s}&to={end_s}"
