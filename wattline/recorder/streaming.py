"""Keeps a server's copy of a recording up to date."""

import threading
import time
from dataclasses import asdict

from wattline.recorder.console import say
from wattline.recorder.folder import FILES, HOST, RecordingFiles, numbered
from wattline.recorder.server_api import PIECE_BYTES, OutageError, ServerApi, ServerError

SEND_INTERVAL_S = 0.5
MAX_RETRY_INTERVAL_S = 5.0
MIN_HOST_BYTES = 640  # requests are most of a recorder's work, so host.csv waits for a few rows


class RecordingSender:
    """Sends a recording's files from the offsets that the server reports.

    So an outage of any length costs no memory, and a lost answer cannot double a row.
    """

    def __init__(self, api: ServerApi, files: RecordingFiles) -> None:
        self.run_id = self.url = ""
        self.sizes: dict[str, int] = {}  # of the run's files on the server
        self._api = api
        self._files = files
        self._number = 1  # among the run's recorders on the server, which need not share a folder

    def open(self) -> None:
        """Create the run, join the job's, or find it again."""
        identity = self._files.identity
        body: dict[str, object] = {"key": identity.id, "name": self._files.folder.name}
        if identity.job:
            body["recorder"] = asdict(identity)
        self.run_id, self.url, self.sizes, self._number = self._api.call(
            "POST", "/api/streams", "id", "url", "sizes", "number", json=body
        )

    def send_pieces(self, last: bool) -> bool:
        """Send a piece of each file, so that none holds up the others. Return whether to go on."""
        return sum(self._send_piece(name, last) for name in self._files.with_rows()) > 0

    def finish(self) -> None:
        files = [numbered(name, self._number) for name in FILES]
        self._api.call("POST", f"/api/streams/{self.run_id}/finish", json={"files": files})

    def _send_piece(self, name: str, last: bool) -> bool:
        remote = numbered(name, self._number)
        offset = self.sizes.get(remote, 0)
        with self._files.path(name).open("rb") as file:
            file.seek(offset)
            piece = file.read(PIECE_BYTES)
        if is_up_to_date := not last and len(piece) < PIECE_BYTES:
            waits = name == HOST and len(piece) < MIN_HOST_BYTES
            piece = b"" if waits else piece[: piece.rfind(b"\n") + 1]
        if piece:
            self.sizes[remote] = self._api.put(f"/api/streams/{self.run_id}", remote, offset, piece)
        return bool(piece) and not is_up_to_date


class Streamer:
    """Sends a recording in the background as it grows, and tries again after any outage."""

    def __init__(self, files: RecordingFiles, server: str, token: str | None) -> None:
        api = ServerApi(server, token)
        self.server = api.server
        self.finished = False
        self.token_refused = False
        self._sender = RecordingSender(api, files)
        self._is_open = False
        self._problem: type[Exception] | None = None
        self._ending = threading.Event()
        threading.Thread(target=self._run, daemon=True).start()

    @property
    def url(self) -> str:
        """The run's address; empty until the server has answered."""
        return self._sender.url

    @property
    def stopped(self) -> bool:
        return self.finished or self.token_refused

    def end(self) -> None:
        """Declare the files complete. `finished` turns true when the server has them."""
        self._ending.set()

    def _run(self) -> None:
        wait_s = SEND_INTERVAL_S
        while not self.stopped:
            last = self._ending.is_set()
            try:
                self._catch_up(last)
                wait_s = SEND_INTERVAL_S
            except (ServerError, OSError) as error:
                self._report(error)
                self._is_open = False
                wait_s = min(2 * wait_s, MAX_RETRY_INTERVAL_S)
            if last:
                time.sleep(SEND_INTERVAL_S)
            else:
                self._ending.wait(wait_s)

    def _report(self, error: ServerError | OSError) -> None:
        if isinstance(error, ServerError) and error.status == 401:
            say(f"{error} The recording goes on in its folder, but is not streamed.")
            self.token_refused = True
        elif type(error) is not self._problem:
            outlook = "will be sent when the server is back"
            if not isinstance(error, OutageError):
                outlook = "cannot be streamed until that is put right"
            say(f"{error} The recording goes on, and {outlook}.")
        self._problem = type(error)

    def _catch_up(self, last: bool) -> None:
        if not self._is_open:
            known_url = self.url
            self._sender.open()
            self._is_open = True
            if self.url != known_url:
                say(f"Watch this run at {self.url}")
        while self._sender.send_pieces(last):
            pass
        if self._problem:
            self._problem = None
            say("The server has caught up.")
        if last:
            self._sender.finish()
            self.finished = True
