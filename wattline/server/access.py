"""Decides who may see and change what. Dash callbacks share one route, so each checks here."""

from contextlib import AbstractContextManager
from dataclasses import dataclass

from flask import g, request

from wattline.live.host import LiveHost
from wattline.server.peer import is_own_user
from wattline.server.site import current_site
from wattline.store.errors import NotFoundError
from wattline.store.library import OpenedRun
from wattline.store.runs.stored_run import StoredRun
from wattline.store.state.links import Link

LIVE_ID = "live"


class DeniedError(Exception):
    """The visitor may not do this (403). It is not a StoreError, which pages catch and show."""


@dataclass(frozen=True)
class Visitor:
    """Who sent a request: the owner, who may do anything, or the holder of some links, or none."""

    owner: bool = False
    links: tuple[Link, ...] = ()

    def may_view(self, run_id: str, files: bool = False) -> bool:
        links = (link for link in self.links if link.files or not files)
        return self.owner or any(run_id in link.run_ids for link in links)


def needs_token() -> bool:
    """Return whether this request must show the token, or a login, to count as the owner's."""
    site = current_site()
    return site.always_needs_token or not is_own_user(request.environ, site.address)


def _visitor() -> Visitor:
    visitor: Visitor = g.get("visitor", Visitor())
    return visitor


def is_owner() -> bool:
    return _visitor().owner


def require_owner() -> None:
    if not is_owner():
        raise DeniedError("A shared link is read-only, and opens only the runs that it names.")


def require_view(run_id: str) -> None:
    if not _visitor().may_view(run_id):
        raise DeniedError("Your link does not open this run.")


def may_read_files(run_id: str) -> bool:
    """Whether the visitor may have the run's files and their text, where no secret is masked."""
    return _visitor().may_view(run_id, files=True)


def open_run(run_id: str, gpus: tuple[str, ...] = (), recent: bool = False) -> OpenedRun:
    """Open a run for a request, if the visitor may see it. Every route and page uses this.

    With `recent`, a growing run may lack its last moment, as Library.open_recent says.
    """
    require_view(run_id)
    if run_id == LIVE_ID:
        return live_host().open(tuple(gpus), recent)
    library = current_site().library
    return (library.open_recent if recent else library.open)(run_id, tuple(gpus))


def live_host() -> LiveHost:
    """Return this host's GPUs and jobs, which only the owner may see."""
    require_owner()
    if (host := current_site().host) is None:
        raise NotFoundError("This server samples no GPUs. Start it with --live.")
    return host


def edit_run(run_id: str) -> AbstractContextManager[StoredRun]:
    """Open a stored run for a change, which only the owner may make."""
    require_owner()
    return current_site().library.runs.edit(run_id)
