"""Tells whether a request comes straight from the OS user who runs the server."""

import os
import re
import socket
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
    """Whether a request comes from this OS user, with no proxy or tunnel between.

    It is False wherever that cannot be told, as on any system but Linux. `server` is the address at
    which the request arrived.
    """
    # No browser speaks HTTP/1.0 any more, but nginx does by default.
    if environ["SERVER_PROTOCOL"] == "HTTP/1.0" or any(
        name.startswith(FORWARDING_HEADERS) for name in environ
    ):
        return False
    if connection := environ.get("waitress.client_disconnected"):
        peer = environ["REMOTE_ADDR"], int(environ["REMOTE_PORT"])
        with suppress(OSError):  # which is not remembered, so the next request asks again
            return _is_own_connection(connection, peer, server)
        return False
    # With no server and no socket, this very process has called the app.
    return environ.keys().isdisjoint(("SERVER_SOFTWARE", "REMOTE_PORT"))


@lru_cache(maxsize=1024)
def _is_own_connection(_connection: object, peer: Address, server: Address) -> bool:
    """Whether the socket at `peer` is this user's, and is held by a program that is no relay.

    The answer is kept for the `_connection`, not for the port, which another user may have next.
    """
    # The kernel's table changes while it is read, so one pass can skip a row.
    found = _find_socket(peer, server) or _find_socket(peer, server)
    if found is None:
        raise OSError("The kernel does not list the socket.")
    uid, inode = found
    if uid != os.geteuid():
        return False
    # The client is most likely among the newest processes.
    processes = [each for each in Path("/proc").iterdir() if each.name.isdecimal()]
    return any(_is_direct_holder(process, inode) for process in reversed(processes))


def _find_socket(local: Address, remote: Address) -> tuple[int, int] | None:
    """Returns the owner's uid and the inode of the TCP socket with these two ends."""
    for table in sorted(Path("/proc/net").glob("tcp*")):  # tcp6 is there only with IPv6
        for line in table.read_text().splitlines():
            if f":{local[1]:04X} " in line:
                cells = line.split()
                if (_address(cells[1]), _address(cells[2])) == (local, remote):
                    return int(cells[7]), int(cells[9])
    return None


def _address(cell: str) -> Address:
    """Reads an end of a socket as /proc/net/tcp has it: `0100007F:1F72` is 127.0.0.1:8050."""
    host, port = cell.split(":")
    packed = b"".join(int(word, 16).to_bytes(4, sys.byteorder) for word in re.findall(".{8}", host))
    text = socket.inet_ntop(socket.AF_INET if len(packed) == 4 else socket.AF_INET6, packed)
    return text.removeprefix("::ffff:"), int(port, 16)


def _is_direct_holder(process: Path, inode: int) -> bool:
    """Whether a process has the socket open, and is not a known proxy or tunnel.

    Several processes can hold one socket, as a child does until it starts its own program. So one
    that has just closed it, or has ended, proves nothing, and the caller goes on to the next.
    A socket that all have closed has no holder, though the kernel lists it as root's.
    """
    with suppress(OSError):
        name = (process / "comm").read_text(errors="replace").strip()
        if not RELAYS.fullmatch(name):
            for descriptor in (process / "fd").iterdir():
                with suppress(FileNotFoundError):
                    if descriptor.readlink().name == f"socket:[{inode}]":
                        return True
    return False
