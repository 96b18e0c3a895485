"""Tells whether a request comes straight from the OS user who runs the server."""

import os
import re
import sys
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from wsgiref.types import WSGIEnvironment

FORWARDING_HEADERS = ("HTTP_FORWARDED", "HTTP_X_FORWARDED_", "HTTP_X_REAL_IP", "HTTP_VIA")
# These pass on other people's requests, and need not say so in a header.
RELAYS = re.compile(
    r"nginx|openresty|angie|apache2|httpd|lighttpd|caddy|haproxy|traefik|envoy|stunnel\d?|socat"
    r"|ssh|sshd(-session)?|ngrok|cloudflared|frpc|tailscaled|docker-proxy|systemd-socket-.*"
)
Address = tuple[str, int]


def is_own_user(environ: WSGIEnvironment, server: Address) -> bool:
    """False for anyone else, through a proxy, and wherever it cannot be told.

    `server` is the address at which the request arrived.
    """
    # No browser speaks HTTP/1.0 any more, but nginx does by default.
    if environ["SERVER_PROTOCOL"] == "HTTP/1.0" or any(
        name.startswith(FORWARDING_HEADERS) for name in environ
    ):
        return False
    if connection := environ.get("waitress.client_disconnected"):
        peer = environ["REMOTE_ADDR"], int(environ["REMOTE_PORT"])
        return _holds_socket(connection, peer, server)
    # With no server and no socket, this very process has called the app.
    return environ.keys().isdisjoint(("SERVER_SOFTWARE", "REMOTE_PORT"))


@lru_cache(maxsize=1024)
def _holds_socket(_connection: object, peer: Address, server: Address) -> bool:
    """Whether the socket at `peer` is this user's, and is held by a program that is no relay.

    The answer is kept for the `_connection`, not for the port, which another user may have next.
    A socket that was closed has no holder, though the kernel lists it as root's.
    """
    import psutil  # slow to import

    with suppress(OSError, psutil.Error):
        for each in psutil.net_connections("tcp") if sys.platform == "linux" else ():
            ends = [
                (it.ip.removeprefix("::ffff:"), it.port) for it in (each.laddr, each.raddr) if it
            ]
            if each.pid and ends == [peer, server]:
                uid = Path(f"/proc/{each.pid}/fd/{each.fd}").stat().st_uid
                return uid == os.geteuid() and not RELAYS.fullmatch(psutil.Process(each.pid).name())
    return False
