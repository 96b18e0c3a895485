"""Sends instant queries to the Prometheus server that the operator named."""

import json
import os
import time
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

import numpy as np
import requests

from wattline.columns.column import Floats, Ints
from wattline.recorder.masking import mask
from wattline.store.errors import StoreError, TooLargeError

CONNECT_S = 5.0
ANSWER_S = 60.0
MAX_REPLY_BYTES = 64 * 2**20


@dataclass(frozen=True)
class PrometheusSeries:
    labels: dict[str, str]
    times_ms: Ints
    values: Floats


def quoted(text: str) -> str:
    """Returns a PromQL string literal. Its escapes are Go's, which include JSON's."""
    return json.dumps(text.encode(errors="replace").decode(), ensure_ascii=False)


class PrometheusApi:
    """Queries Prometheus. Every failure is a StoreError that leaves out the URL's password."""

    def __init__(self, url: str) -> None:
        try:
            parts = urlsplit(url)
            usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            usable = False
        if not usable or parts.query or parts.fragment:
            raise StoreError("The Prometheus URL must look like http://HOST:9090.")
        self._url = url.rstrip("/") + "/api/v1/query"
        self._name = f"Prometheus at {parts.netloc.rpartition('@')[2]}"

    def query(
        self, expression: str, at_ms: int, warnings: set[str] | None = None
    ) -> list[PrometheusSeries]:
        """Returns the matching series. Raises TooLargeError if a smaller query might succeed.

        The reply's warnings, which mean that data may be missing, are added to `warnings`.
        """
        status, body = self._post({"query": expression, "time": f"{at_ms / 1000:.3f}"})
        try:
            reply = json.loads(body)
            if reply["status"] != "success":
                reason = _clause(reply["error"])
                error_type = TooLargeError if "too many samples" in reason else StoreError
                raise error_type(f"{self._name} refused the query: {reason}.")
            if warnings is not None:
                warnings.update(map(_clause, reply.get("warnings") or ()))
            return [_series(result) for result in reply["data"]["result"]]
        except (ValueError, KeyError, TypeError, IndexError, AttributeError, RecursionError):
            raise StoreError(f"{self._name} {_explain_status(status)}") from None

    def _post(self, form: dict[str, str]) -> tuple[int, bytes]:
        deadline, body = time.monotonic() + ANSWER_S, bytearray()
        late = StoreError(f"{self._name} did not answer within {ANSWER_S:g} s.")
        try:
            with requests.Session() as session:
                session.trust_env = False  # no proxy, and no credentials from .netrc
                reply = session.post(
                    self._url,
                    form,
                    timeout=(CONNECT_S, ANSWER_S),
                    allow_redirects=False,
                    stream=True,
                    verify=os.environ.get("REQUESTS_CA_BUNDLE") or True,
                )
                with reply:
                    for chunk in reply.iter_content(2**16):
                        body += chunk
                        if len(body) > MAX_REPLY_BYTES:
                            raise TooLargeError(f"{self._name} sent too much. Pick fewer GPUs.")
                        if time.monotonic() > deadline:
                            raise late
                    return reply.status_code, bytes(body)
        except requests.ReadTimeout:
            raise late from None
        except requests.exceptions.SSLError:
            raise StoreError(
                f"No secure connection to {self._name}. If its certificate is from your own "
                "authority, name that in REQUESTS_CA_BUNDLE."
            ) from None
        except requests.exceptions.ChunkedEncodingError:
            raise StoreError(f"{self._name} broke off its reply. Try again.") from None
        except OSError:
            raise StoreError(f"{self._name} cannot be reached. Check that it is running.") from None


def _clause(message: object) -> str:
    """Returns a server's message on one line, without its secrets."""
    return mask(" ".join(str(message).split()))[:300].rstrip(".")


def _series(result: dict[str, Any]) -> PrometheusSeries:
    points = result["values"] if "values" in result else [result["value"]]
    times_ms = (np.array([point[0] for point in points], np.float64) * 1000).round()
    values = np.array([float(point[1]) for point in points])
    labels = {key: str(value) for key, value in result["metric"].items()}
    return PrometheusSeries(labels, times_ms.astype(np.int64), values)


def _explain_status(status: int) -> str:
    if 300 <= status < 400:
        return "answered with a redirect, which is not followed. Give --prometheus the final URL."
    if status in (401, 403):
        return f"denied access (HTTP {status}). Put a user and password in the --prometheus URL."
    if status >= 500:
        return f"failed (HTTP {status}). Try again later."
    return f"did not answer as Prometheus does (HTTP {status}). Check the --prometheus URL."
