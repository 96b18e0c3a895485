"""Checks every request before it reaches a route. Anything not allowed here is refused.

A visitor is known by their OS user, the token, or the cookie of a login or of a link.
"""

import hmac
import re
import secrets
from dataclasses import replace
from urllib.parse import quote, unquote_plus, urlsplit

from flask import Flask, abort, after_this_request, g, redirect, request
from werkzeug import Response

from wattline.server.access import DeniedError, Visitor, needs_token, require_owner, require_view
from wattline.server.responses import ask_for_token, is_static
from wattline.server.site import current_site, is_loopback, request_origin
from wattline.store.documents import write_atomically

LINK_COOKIE = "wattline-link-"
MAX_LINK_COOKIES = 40  # proxies refuse a Cookie header that is much longer
COOKIE_S = 180 * 86_400
OWNERS_PAGE = re.compile(r"/(runs/[^/]+|compare|live|usage|formats)?")
SHARED_PAGE = re.compile(r"/s/([^/]+)")
DASH_CATCH_ALL = "/<path:path>"
# Of these, only the callbacks return a run's data, and each checks with server.access.
DASH_ROUTES = ("/_dash-layout", "/_dash-dependencies", "/_dash-update-component")
RUN_ROUTE = re.compile(r"/api/runs/([^/]+)/")
READING = ("GET", "HEAD")
URL_SAFE = "/?&=%+:@,;~!$'()*[]"


def install(app: Flask) -> None:
    app.before_request_funcs.setdefault(None, []).insert(0, _guard)
    app.add_url_rule("/login", "login", _log_in, methods=["POST"])
    app.add_url_rule("/logout", "logout", _log_out, methods=["POST"])


def _guard() -> Response | None:
    """Identify the visitor, and return None to let the request through, or else its answer.

    The owner reaches everything. A link's holder reaches its page, Dash's routes, and the reading
    routes of its own runs. Anyone reaches the static files, the login and the health check.
    """
    _refuse_other_sites()
    if not request.environ["PATH_INFO"]:  # the prefix without its last slash
        query = quote(request.query_string, URL_SAFE)
        return redirect(current_site().url(f"?{query}" if query else ""), 308)
    if request.endpoint in ("api.health", "login", "logout") or is_static():
        return None
    g.visitor = _identify()
    if request.method in READING and "token" in request.args:
        return _accept_token(request.args["token"], _address_without_token())
    if shared := SHARED_PAGE.fullmatch(request.path):
        _accept_link(shared[1])
        return None
    is_page = OWNERS_PAGE.fullmatch(request.path)
    if not g.visitor.owner and (is_page or not g.visitor.links):
        return ask_for_token(_address_without_token())
    if is_page:
        return None
    if request.url_rule and request.url_rule.rule == DASH_CATCH_ALL:
        abort(404)
    if request.method in READING and (route := RUN_ROUTE.match(request.path)):
        require_view(route[1])
    elif request.path not in DASH_ROUTES and request.endpoint != "sweep_table":  # it checks too
        require_owner()
    return None


def _identify() -> Visitor:
    """Return who sent the request, from its login, its token, its OS user and its links."""
    scheme, _, bearer = request.headers.get("Authorization", "").partition(" ")
    has_token = scheme.lower() == "bearer" and _same(bearer.strip(), current_site().token)
    if has_token or _login() or not needs_token():
        return Visitor(owner=True)
    held = [request.cookies[name] for name in _link_cookies()[-MAX_LINK_COOKIES:]]
    return Visitor(links=tuple(filter(None, map(current_site().links.find, held))))


def _refuse_other_sites() -> None:
    """Refuse a request that another website has made the visitor's browser send."""
    # Under DNS rebinding, the Host header is no loopback name.
    if not is_loopback(urlsplit(f"//{request.host}").hostname or "") and not needs_token():
        raise DeniedError(
            "With no token, this server answers only as localhost. "
            "To reach it by another name, start it with --token or --public-url."
        )
    origin, relation = request.headers.get("Origin"), request.headers.get("Sec-Fetch-Site")
    if origin is None:
        followed_link = request.headers.get("Sec-Fetch-Mode") == "navigate"
        allowed = relation in (None, "none") or (followed_link and request.method in READING)
    else:
        allowed = _is_this_server(origin)
    if not allowed and relation != "same-origin":
        raise DeniedError(
            "The request comes from another website. If this server is behind a proxy, "
            "start it with --public-url, or have the proxy pass the Host header on."
        )


def _is_this_server(origin: str) -> bool:
    if origin == current_site().public_origin:
        return True
    host, own = (url.lower().partition("://")[2] for url in (origin, request_origin()))
    # A proxy may pass the host on without its port, as nginx's $host does.
    return host == own or (needs_token() and host.rpartition(":")[0] == own != "")


def _accept_link(secret: str) -> None:
    if (link := current_site().links.find(secret)) is None:
        abort(410, "This link has expired or was revoked. Ask whoever sent it for a new one.")
    g.visitor = replace(g.visitor, links=(*g.visitor.links, link))
    new_name = LINK_COOKIE + link.secret[:8]

    @after_this_request
    def remember(response: Response) -> Response:
        """Keep the link's secret in a cookie, so that the page's callbacks are let in too."""
        others = [name for name in _link_cookies() if name != new_name]  # the oldest come first
        for name in others[: 1 - MAX_LINK_COOKIES]:
            response.delete_cookie(name, path=current_site().prefix)
        _set_cookie(response, new_name, link.secret)
        return response


def _log_in() -> Response:
    g.visitor = _identify()
    return _accept_token(request.form.get("token", ""), request.form.get("next", ""))


def _log_out() -> Response:
    """End this browser's login, so that no copy of its cookie works, and drop its links."""
    site = current_site()
    if login := _login():
        site.ended_logins.mkdir(exist_ok=True)
        write_atomically(site.ended_logins / login, b"")
    response = redirect(site.url(), 303)
    for name in (_owner_cookie(), *_link_cookies()):
        response.delete_cookie(name, path=site.prefix)
    return response


def _accept_token(token: str, address: str) -> Response:
    """Start a login, unless this browser has one, and redirect to the address without the token."""
    response = redirect(current_site().url(quote(address, URL_SAFE).lstrip("/")), 303)
    if needs_token() and _same(token.strip(), current_site().token):
        login = _login() or secrets.token_hex(16)
        _set_cookie(response, _owner_cookie(), f"{login}.{_signed(login)}")
    elif not g.visitor.owner:
        return ask_for_token(address, wrong=True)
    return response


def _address_without_token() -> str:
    pairs = quote(request.query_string, URL_SAFE).split("&")
    query = "&".join(pair for pair in pairs if unquote_plus(pair.partition("=")[0]) != "token")
    return quote(request.path) + (f"?{query}" if query else "")


def _link_cookies() -> list[str]:
    return [name for name in request.cookies if name.startswith(LINK_COOKIE)]


def _login() -> str | None:
    """Return the id of the request's login, if it has one that has not ended.

    Its cookie is that id, signed with the token.
    """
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
