"""A live run, fed to a server as a recorder on another machine would feed it."""

import secrets
from collections.abc import Callable

from benchmarks.traces import PIECE_TICKS, Trace, loss_log
from tests.server.clients import Remote, ok

TICKS_A_SECOND = 10
Log = Callable[[int, int], bytes]  # what a job prints between two ticks


class Stream:
    """Eight GPUs, step markers, and a log with a loss for each step."""

    def __init__(self, origin: str, seconds: int, log: Log = loss_log) -> None:
        self._log = log
        self._client, self._trace, self.ticks = Remote(origin), Trace(0), 0
        begun = self._client.post("/api/streams", json={"key": secrets.token_hex(16)})
        self.run_id: str = ok(begun)["id"]
        self._sizes = {"power.csv": 0, "train.log": 0}
        self._append("power.csv", self._trace.header)
        while left := seconds * TICKS_A_SECOND - self.ticks:
            self.advance(min(left, PIECE_TICKS // 4))

    def advance(self, ticks: int = TICKS_A_SECOND) -> None:
        self._append("power.csv", self._trace.rows(self.ticks, self.ticks + ticks))
        self._append("train.log", self._log(self.ticks, self.ticks + ticks))
        self.ticks += ticks

    def _append(self, name: str, data: bytes) -> None:
        path = f"/api/streams/{self.run_id}/files/{name}?offset={self._sizes[name]}"
        self._sizes[name] = ok(self._client.put(path, data=data))["size"]
