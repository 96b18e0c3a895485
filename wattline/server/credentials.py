"""Identifies who sent a request: by their OS user, the token, or the cookie of a login or link."""

import hmac
import secrets
from urllib.parse import urlsplit

from flask import request
from werkzeug import Response

from wattline.server.access import Visitor
from wattline.server.peer import is_own_user
from wattline.server.site import current_site, is_loopback
from wattline.store.documents import write_atomically
from wattline.store.state.links import Link

LINK_COOKIE = "wattline-link-"
MAX_LINK_COOKIES = 40  # proxies refuse a Cookie header that is much longer
COOKIE_S = 180 * 86_400


def needs_token() -> bool:
    """Return whether this request must show the token, or a login, to count as the owner's."""
    site = current_site()
    return site.always_needs_token or not is_own_user(request.environ, site.address)


def host_is_loopback() -> bool:
    """Return whether the Host header is a loopback name. Under DNS rebinding it is not."""
    return is_loopback(urlsplit(f"//{request.host}").hostname or "")


def identify() -> Visitor:
    """Return who sent the request, from its login, its token, its OS user and its links."""
    scheme, _, bearer = request.headers.get("Authorization", "").partition(" ")
    if _login() or (scheme.lower() == "bearer" and is_token(bearer)) or not needs_token():
        return Visitor(owner=True)
    held = [request.cookies[name] for name in _link_cookies()[-MAX_LINK_COOKIES:]]
    return Visitor(links=tuple(filter(None, map(current_site().links.find, held))))


def is_token(text: str) -> bool:
    return _same(text.strip(), current_site().token)


def remember_owner(response: Response) -> None:
    """Start a login, unless this browser has one. Its cookie is its id, signed with the token."""
    login = _login() or secrets.token_hex(16)
    _set_cookie(response, _owner_cookie(), f"{login}.{_signed(login)}")


def remember_link(response: Response, link: Link) -> None:
    """Keep a link's secret in a cookie, so that the page's callbacks are let in too."""
    new_name = LINK_COOKIE + link.secret[:8]
    # Browsers send the oldest first.
    others = [name for name in _link_cookies() if name != new_name]
    for name in others[: 1 - MAX_LINK_COOKIES]:
        response.delete_cookie(name, path=current_site().prefix)
    _set_cookie(response, new_name, link.secret)


def forget_visitor(response: Response) -> None:
    """End this browser's login, so that no copy of its cookie works, and drop its links."""
    if login := _login():
        current_site().ended_logins.mkdir(exist_ok=True)
        write_atomically(current_site().ended_logins / login, b"")
    for name in (_owner_cookie(), *_link_cookies()):
        response.delete_cookie(name, path=current_site().prefix)


def _link_cookies() -> list[str]:
    return [name for name in request.cookies if name.startswith(LINK_COOKIE)]


def _login() -> str | None:
    """Return the id of the request's login, if it has one that has not ended."""
    login, _, signature = request.cookies.get(_owner_cookie(), "").partition(".")
    is_signed = login.isalnum() and _same(signature, _signed(login))
    return login if is_signed and not (current_site().ended_logins / login).exists() else None


def _owner_cookie() -> str:
    """Return the cookie's name. It depends on the token, since ports share cookies."""
    return f"wattline-{_signed('wattline owner')[:8]}"


def _signed(text: str) -> str:
    return hmac.digest(_bytes(current_site().token), _bytes(text), "sha256").hex()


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
