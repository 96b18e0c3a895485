"""Makes the requests of a run page, without a browser."""

import random
import time
from typing import Any

from tests.server.callbacks import callbacks, fire
from tests.server.clients import Remote, ok

SCREEN = {"width": 1_000, "dark": False}


class Viewer:
    def __init__(self, origin: str, run_id: str = "") -> None:
        self.client, self.run_id = Remote(origin), run_id
        self._callbacks = callbacks(self.client)

    def ask(self, output: str, query: str = "") -> Any:
        """What the server gives for an output such as `chart.figure`."""
        callback = next(c for c in self._callbacks if output in c["output"].strip(".").split("..."))
        values = {"screen": SCREEN, "query": query, "run-id": self.run_id, "editable": True}
        answer = ok(fire(self.client, callback, values))
        name, _, prop = output.partition(".")
        assert name in answer["response"], answer  # a failure comes as a toast, with status 200
        return answer["response"][name][prop]

    def api(self, path: str) -> Any:
        return ok(self.client.get(f"/api/runs/{self.run_id}/{path}"))

    def view_s(self, query: str) -> float:
        """The time for the chart, and for the tiles and the energy table of its range."""
        since_s = time.perf_counter()
        assert self.ask("chart.figure", query)["data"]
        self.ask("tiles.children", query)
        return time.perf_counter() - since_s


def some_range(chance: random.Random, duration_s: float, share: float) -> tuple[float, float]:
    """A range never asked for before, so that no cache holds its view."""
    start_s = chance.uniform(0, duration_s * (1 - share))
    return round(start_s, 3), round(start_s + duration_s * share, 3)


def zoomed(start_s: float, end_s: float) -> str:
    return f"from={start_s}&to={end_s}"
