"""One running dashboard: its stores, its addresses and its background work."""

import ipaddress
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlencode, urlsplit

from flask import current_app, has_request_context, request

from wattline.live.background import Repeater
from wattline.live.host import LiveHost
from wattline.live.notifications import RunNotifications
from wattline.live.watched.watcher import Watcher
from wattline.recorder.notifier import Notifier
from wattline.server.settings import Settings
from wattline.store.catalog import Catalog
from wattline.store.documents import remove_leftovers
from wattline.store.errors import StoreError
from wattline.store.incoming.streams import Streams
from wattline.store.incoming.uploads import Uploads
from wattline.store.library import Library
from wattline.store.paths.one_run import store_laid_out, store_paths
from wattline.store.state.changes import Changes
from wattline.store.state.data_folder import kept_token, make_private
from wattline.store.state.links import Link, Links

TIDY_EVERY_S = 3_600.0
TRIM_EVERY_S = 60.0


class Site:
    """All that one server process holds: its stores, its token and its background work.

    It is made from the Settings, and a request finds it with `current_site`. Nothing runs in the
    background between its construction and `start`.
    """

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.public_origin = _public_origin(settings.public_url)
        self.prefix = _prefix(settings)
        self.local_origin = "http://127.0.0.1"  # with the port, once there is one
        self.address = (settings.host, 0)  # where it listens, once it does
        self.always_needs_token = bool(
            settings.token or settings.public_url or settings.prefix
        ) or not is_loopback(settings.host)
        make_private(data_dir := settings.data_dir.absolute())
        limits = settings.answers.limits
        self.library = Library(data_dir, limits, settings.max_cache_size, settings.redis)
        self.catalog = Catalog(self.library)
        self._state_dir = state = data_dir / "state"
        self.token = settings.token or kept_token(state)
        self.ended_logins = state / "signed-out"  # an empty file for each
        self.links = Links(state / "links", self.library.runs, self.catalog.ids_in)
        self.changes = Changes(state / "changes", self.library.runs)
        self.uploads = Uploads(state / "uploads", self.library.runs)
        self.streams = Streams(self.library.runs)
        self.prometheus = self.notifications = self.host = None
        if settings.prometheus:
            from wattline.live.prometheus import importing  # it loads pandas, which is slow

            self.prometheus = importing.Prometheus(settings.prometheus)
        self._services: list[Repeater | LiveHost] = [
            Repeater("tidying", self.tidy, TIDY_EVERY_S),
            Repeater("cache trimming", self.library.trim, TRIM_EVERY_S),
        ]
        if settings.notify:
            notifier = Notifier(settings.notify, settings.notify_on, state / "notified", self.token)
            self.notifications = RunNotifications(self.library, notifier, self.absolute_url)
            self._services.append(self.notifications)
        if settings.live or settings.simulate:
            self.host = LiveHost(
                self.library, settings.simulate, settings.sample_ms, self.notifications
            )
            self._services.append(self.host)
        if settings.watch:
            self._services.append(
                Watcher(self.library, settings.watch, self.host, settings.answers)
            )

    def url(self, path: str = "") -> str:
        """Return a page's path as the browser needs it, with the server's prefix."""
        return self.prefix + path

    def project_url(self, project: str, **view: object) -> str:
        """Return the path of a project's page."""
        return self.url("?" + urlencode({"project": project, **view}, doseq=True))

    def absolute_url(self, path: str = "") -> str:
        """Return a page's full address: the public one, or else as the visitor reached it."""
        origin = request_origin() if has_request_context() else self.local_origin
        return (self.public_origin or origin) + self.url(path)

    def page_of(self, run_ids: Sequence[str]) -> str:
        """Return the page that shows runs that were just stored, without the server's prefix."""
        runs = [self.library.runs.get(run_id, deleted_too=True) for run_id in run_ids]
        if len(runs) == 1:
            return f"runs/{runs[0].id}"
        project, *others = {run.project for run in runs}
        return "" if others else self.project_url(project).removeprefix(self.prefix)

    def link_url(self, link: Link) -> str:
        return self.absolute_url(f"s/{link.secret}" + (f"?{link.query}" if link.query else ""))

    def store_command_line_files(self, paths: Sequence[Path]) -> str:
        """Store the command line's files as a run, and begin to parse them. Returns its page."""
        if not paths:
            return ""
        if ids := store_laid_out(self.library.runs, paths, self.settings.answers):
            return self.page_of(ids)
        watches = bool(self.settings.watch)
        run = store_paths(self.library.runs, paths, self.settings.answers, watches)
        with suppress(StoreError):  # the run's page meets the same failure, and shows it
            self.library.progress(run.id, 0)
        return f"runs/{run.id}"

    def start(self) -> None:
        for service in self._services:
            service.start()

    def stop(self) -> None:
        for service in reversed(self._services):
            service.stop()

    def tidy(self) -> None:
        """Remove what crashes left behind, and what has expired."""
        remove_leftovers(self._state_dir)
        self.catalog.projects()  # so that runs from before projects get theirs at the start
        for store in (self.library.runs, self.uploads, self.streams, self.links, self.changes):
            store.tidy()


def current_site() -> Site:
    site: Site = current_app.extensions["wattline"]
    return site


def request_origin() -> str:
    """Return the scheme and host that the visitor typed, using the headers of any proxy."""
    scheme = _first_in_header("X-Forwarded-Proto") or request.scheme
    return f"{scheme}://{_first_in_header('X-Forwarded-Host') or request.host}"


def _first_in_header(header: str) -> str:
    return request.headers.get(header, "").partition(",")[0].strip()


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def _public_origin(public_url: str | None) -> str | None:
    if not public_url:
        return None
    if not (match := re.match(r"https?://[\w.:\[\]-]+(?=/|$)", public_url, re.IGNORECASE)):
        raise StoreError("Give the public URL in full, as in https://lab.example/wattline.")
    origin = match[0].lower()
    return origin.removesuffix(":443" if origin.startswith("https:") else ":80")


def _prefix(settings: Settings) -> str:
    path = (settings.prefix or urlsplit(settings.public_url or "").path).strip("/")
    if path and not all(re.fullmatch(r"(?!\.+$)[\w.~@:+-]+", p, re.ASCII) for p in path.split("/")):
        raise StoreError(f"{path!r} is not a usable prefix. Give a path such as /lab/wattline.")
    return f"/{path}/" if path else "/"
