"""Runs the dashboard under waitress until it is told to stop."""

import errno
import ipaddress
import logging
import os
import signal
import socket
import sys
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote
from wsgiref.types import WSGIApplication

from waitress.server import create_server

from wattline.server.routes import MAX_PIECE_BYTES
from wattline.server.settings import Settings
from wattline.server.site import Site
from wattline.store.errors import StoreError

DEFAULT_PORT = 8050
THREADS = 48  # many viewers may each be waiting for a run to be parsed
CONNECTIONS = 900  # a browser keeps up to six open; a process may often have 1,024 files
BUFFER_BYTES = 2 * MAX_PIECE_BYTES


def run_server(wsgi_app: WSGIApplication, site: Site, path: str = "") -> None:
    """Serve until interrupted, having printed the address of `path`."""
    listener = _listen(site.settings)
    site.address = listener.getsockname()[:2]
    site.local_origin = _origin(*site.address)
    link = f"{site.absolute_url(path)}?token={quote(site.token, safe='')}"
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)
    server = create_server(
        wsgi_app,
        sockets=[listener],
        ident="wattline",
        # Some proxies strip the prefix from a path, and waitress does so for the others.
        url_prefix=site.prefix.removesuffix("/"),
        threads=THREADS,
        connection_limit=CONNECTIONS,
        asyncore_use_poll=True,
        # By default waitress drops these, and a proxied request would pass for a local one.
        clear_untrusted_proxy_headers=False,
        # Nothing is spooled to disk, so that a full one can still be reported.
        max_request_body_size=BUFFER_BYTES,
        inbuf_overflow=BUFFER_BYTES,
        outbuf_overflow=2 * BUFFER_BYTES,
        recv_bytes=2**18,
    )
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    try:
        site.start()
        print(f"Wattline is at {link}", flush=True)
        server.run()
    finally:
        site.stop()
        server.close()


def _listen(settings: Settings) -> socket.socket:
    host, port = settings.host, settings.port or 0
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    if settings.port is None:
        with suppress(OSError):
            return socket.create_server((host, DEFAULT_PORT), family=family)
    try:
        return socket.create_server((host, port), family=family)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise StoreError(f"Port {port} is in use. Choose another with --port.") from error
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else "No such address"
        raise StoreError(f"Cannot listen on {host}, port {port}: {cause}.") from error


def _origin(address: str, port: int) -> str:
    if ipaddress.ip_address(address).is_unspecified:
        # Nobody outside a container knows it by its own name.
        contained = Path("/.dockerenv").exists() or Path("/run/.containerenv").exists()
        address = "localhost" if contained else socket.gethostname()
    return f"http://[{address}]:{port}" if ":" in address else f"http://{address}:{port}"
