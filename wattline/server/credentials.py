"""Identifies who sent a request, by the token or by the cookies set for the token and links."""

import hmac
from urllib.parse import urlsplit

from flask import request
from werkzeug import Response

from wattline.server.access import Visitor
from wattline.server.site import current_site, is_loopback
from wattline.store.links import Link

FORWARDING_HEADERS = ("forwarded", "x-forwarded-", "x-real-ip", "via")
LINK_COOKIE = "wattline-link-"
MAX_LINK_COOKIES = 40  # proxies refuse a Cookie header that is much longer
COOKIE_S = 180 * 86_400


def needs_token() -> bool:
    forwarded = any(name.lower().startswith(FORWARDING_HEADERS) for name, _ in request.headers)
    return current_site().always_needs_token or forwarded


def host_is_loopback() -> bool:
    """Return whether the Host header is a loopback name. Under DNS rebinding it is not."""
    return is_loopback(urlsplit(f"//{request.host}").hostname or "")


def identify() -> Visitor:
    if not needs_token():
        return Visitor(owner=True)
    name, value = _owner_cookie()
    scheme, _, bearer = request.headers.get("Authorization", "").partition(" ")
    if _same(request.cookies.get(name, ""), value) or (
        scheme.lower() == "bearer" and is_token(bearer)
    ):
        return Visitor(owner=True)
    held = [request.cookies[name] for name in _link_cookies()[-MAX_LINK_COOKIES:]]
    return Visitor(links=tuple(filter(None, map(current_site().links.find, held))))


def is_token(text: str) -> bool:
    return _same(text.strip(), current_site().token)


def remember_owner(response: Response) -> None:
    _set_cookie(response, *_owner_cookie())


def remember_link(response: Response, link: Link) -> None:
    new_name = LINK_COOKIE + link.secret[:8]
    others = [
        name for name in _link_cookies() if name != new_name
    ]  # browsers send the oldest first
    for name in others[: 1 - MAX_LINK_COOKIES]:
        response.delete_cookie(name, path=current_site().prefix)
    _set_cookie(response, new_name, link.secret)


def forget_visitor(response: Response) -> None:
    """Sign this browser out: of the owner's session, and of the links that it has opened."""
    for name in (_owner_cookie()[0], *_link_cookies()):
        response.delete_cookie(name, path=current_site().prefix)


def _link_cookies() -> list[str]:
    return [name for name in request.cookies if name.startswith(LINK_COOKIE)]


def _owner_cookie() -> tuple[str, str]:
    """Return the cookie's name and value. Both depend on the token, as ports share cookies."""
    digest = hmac.digest(_bytes(current_site().token), b"wattline owner", "sha256").hex()
    return f"wattline-{digest[:8]}", digest[8:]


def _set_cookie(response: Response, name: str, value: str) -> None:
    site = current_site()
    # The same server may also be reached directly, over plain HTTP.
    secure = request.headers.get("X-Forwarded-Proto", "").startswith("https")
    response.set_cookie(
        name, value, COOKIE_S, path=site.prefix, secure=secure, httponly=True, samesite="Lax"
    )


def _same(given: str, expected: str) -> bool:
    return hmac.compare_digest(_bytes(given), _bytes(expected))


def _bytes(text: str) -> bytes:
    return text.encode(errors="surrogatepass")
