"""Talks to a Wattline server's HTTP API."""

from typing import Any
from urllib.parse import quote, urlsplit

import requests

# Under the 1 MB that nginx allows a request by default.
PIECE_BYTES = 960 * 1024
TIMEOUT_S = (5, 60)

_TRY_AGAIN = (408, 429, 502, 503, 504)


class ServerError(Exception):
    """A request failed. The message is a sentence for the user."""

    status: int | None = None  # the HTTP status, if the server answered


class OutageError(ServerError):
    """The server did not answer, but may later."""


class ServerApi:
    """A session with one server. Every failure is a ServerError that says what to do."""

    def __init__(self, server: str, token: str | None) -> None:
        self.server = _checked_address(server)
        self._session = requests.Session()
        # The proxy, certificates and netrc are looked up once: that costs as much as a request.
        self._settings = self._session.merge_environment_settings(self.server, {}, None, None, None)
        self._session.trust_env, self._has_token = False, bool(token)
        self._session.auth = requests.utils.get_netrc_auth(self.server)
        if token:
            header = f"Bearer {token.strip()}"
            if not (header.isascii() and header.isprintable()):
                raise ServerError("The token has characters that no Wattline token has.")
            self._session.auth, self._session.headers["Authorization"] = None, header

    def call(self, method: str, path: str, *fields: str, **options: Any) -> list[Any]:
        """Send a request, and return the named fields of the server's JSON answer."""
        options |= self._settings
        try:
            response = self._session.request(
                method, self.server + path, timeout=TIMEOUT_S, allow_redirects=False, **options
            )
        except requests.exceptions.SSLError as error:
            raise ServerError(
                f"No secure connection to {self.server}: {_root_cause(error)}. For a private "
                "certificate authority, set REQUESTS_CA_BUNDLE."
            ) from error
        except OSError as error:  # Every error of requests is an OSError.
            raise OutageError(f"Cannot reach {self.server}: {_root_cause(error)}.") from error
        answer = _json_object(response)
        complete = all(field in answer for field in fields)
        # With a 409, the server gives the offset from which to continue.
        gave_size = response.status_code == 409 and fields == ("size",)
        if complete and (200 <= response.status_code < 300 or gave_size):
            return [answer[field] for field in fields]
        refusal = self._refusal(response, answer)
        refusal.status = response.status_code
        raise refusal

    def put(self, prefix: str, name: str, offset: int, piece: bytes) -> int:
        """Send a piece of a file, and return how many of the file's bytes the server now holds."""
        path = f"{prefix}/files/{quote(name, errors='replace')}?offset={offset}"
        headers = {"Content-Type": "application/octet-stream"}
        (size,) = self.call("PUT", path, "size", data=piece, headers=headers)
        if not isinstance(size, int) or size < 0 or (piece and size == offset):
            raise ServerError(f"{self.server} did not take the next piece of {name}.")
        return size

    def _refusal(self, response: requests.Response, answer: dict[str, Any]) -> ServerError:
        status = response.status_code
        error_type = OutageError if status in _TRY_AGAIN else ServerError
        if status == 401:
            what = "refused the token as wrong" if self._has_token else "needs its token"
            return error_type(f"{self.server} {what}. Give it with --token or WATTLINE_TOKEN.")
        if "error" in answer:
            return error_type(f"{self.server} refused: {answer['error']}")
        if response.is_redirect:
            return error_type(
                f"{self.server} redirects to {response.headers['Location']}. "
                "Give the server's own address."
            )
        return error_type(
            f"{self.server} did not answer as a Wattline server does (HTTP {status})."
        )


def _checked_address(server: str) -> str:
    """Return the address without its query, which may hold a token that must not be printed."""
    server = server.strip()
    try:
        parts = urlsplit(server if "://" in server else f"http://{server}")
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            parts.hostname.encode("idna")
            return f"{parts.scheme}://{parts.netloc}{parts.path.rstrip('/')}"
    except ValueError:
        pass
    raise ServerError(f"{server!r} is not a server's address, such as http://lab:8050.")


def _json_object(response: requests.Response) -> dict[str, Any]:
    try:
        answer = response.json()
    except ValueError:
        return {}
    return answer if isinstance(answer, dict) else {}


def _root_cause(error: BaseException) -> str:
    while deeper := error.__cause__ or error.__context__:
        error = deeper
    return getattr(error, "strerror", None) or str(error)
