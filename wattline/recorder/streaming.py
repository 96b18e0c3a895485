"""Keeps a server's copy of a recording up to date."""

import threading
import time

from wattline.recorder.client import PIECE_BYTES, ServerApi, ServerError
from wattline.recorder.console import say
from wattline.recorder.folder import RecordingFiles

SEND_INTERVAL_S = 0.5
MAX_RETRY_INTERVAL_S = 5.0


class Streamer:
    """Sends a recording's files as they grow, from the offsets that the server reports.

    So an outage of any length costs no memory, and a lost answer cannot double a row.
    """

    def __init__(self, files: RecordingFiles, server: str, token: str | None) -> None:
        self.url: str | None = None
        self.finished = False
        self.last_progress_s = time.monotonic()
        self._api = ServerApi(server, token)
        self._files = files
        self._prefix: str | None = None
        self._sizes: dict[str, int] = {}
        self._behind = False
        self._ending = threading.Event()
        threading.Thread(target=self._run, daemon=True).start()

    def end(self) -> None:
        """Declare the files complete. `finished` turns true when the server has them."""
        self.last_progress_s = time.monotonic()
        self._ending.set()

    def _run(self) -> None:
        wait_s = SEND_INTERVAL_S
        while not self.finished:
            last = self._ending.is_set()
            try:
                self._catch_up(last)
                wait_s = SEND_INTERVAL_S
            except (ServerError, OSError) as error:
                if not self._behind:
                    say(f"{error} The recording goes on, and will be sent when that is possible.")
                self._behind, self._prefix = True, None
                wait_s = min(2 * wait_s, MAX_RETRY_INTERVAL_S)
            if last:
                time.sleep(SEND_INTERVAL_S)
            else:
                self._ending.wait(wait_s)

    def _catch_up(self, last: bool) -> None:
        names = self._files.with_rows()
        prefix = self._prefix or self._open()
        # A piece of each in turn, so that a long backlog in one file does not hold up the others.
        while names := [name for name in names if self._send_piece(prefix, name, last)]:
            self.last_progress_s = time.monotonic()
        if self._behind:
            self._behind = False
            say("The server has caught up.")
        if last:
            self._api.call("POST", f"{prefix}/finish")
            self.finished = True

    def _open(self) -> str:
        body = {"key": self._files.identity.id, "name": self._files.folder.name}
        stream, url, self._sizes = self._api.call(
            "POST", "/api/streams", "id", "url", "sizes", json=body
        )
        if url != self.url:
            self.url = url
            say(f"Watch this run at {url}")
        self._prefix = f"/api/streams/{stream}"
        return self._prefix

    def _send_piece(self, prefix: str, name: str, last: bool) -> bool:
        """Send the file's next piece. Return False if there was nothing to send."""
        offset = self._sizes.get(name, 0)
        with self._files.path(name).open("rb") as file:
            file.seek(offset)
            piece = file.read(PIECE_BYTES)
        if not last and len(piece) < PIECE_BYTES:
            piece = piece[: piece.rfind(b"\n") + 1]
        if piece:
            self._sizes[name] = self._api.put(prefix, name, offset, piece)
        return bool(piece)
