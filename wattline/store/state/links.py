"""Read-only share links, a file each, so that every process sees a revocation at once."""

import hashlib
import math
import secrets
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from wattline.store.documents import find_document, remove_leftovers, sync, write_document
from wattline.store.errors import StoreError
from wattline.store.runs.run_store import RunStore
from wattline.store.runs.stored_run import DEFAULT_PROJECT

MAX_QUERY_CHARS = 16_000


@dataclass(frozen=True)
class Link:
    secret: str
    run_ids: tuple[str, ...]  # one is a run, several are a comparison
    query: str  # the view that it opens at
    created_at: float
    expires_at: float | None = None
    files: bool = True  # it gives the logs' text and the files, as every link did before 0.3
    project: str | None = None  # it opens the runs that are in this project at the time
    earlier_names: tuple[str, ...] = ()  # of the project, to which Undo may take it back

    @property
    def expired(self) -> bool:
        return self.expires_at is not None and self.expires_at <= time.time()


class Links:
    """Makes, finds and revokes share links. Whoever has a link's secret may see its runs."""

    def __init__(self, folder: Path, runs: RunStore, ids_in: Callable[[str], list[str]]) -> None:
        self._folder, self._runs, self._ids_in = folder, runs, ids_in

    def create(
        self,
        run_ids: Sequence[str],
        query: str,
        expires_in_s: float | None,
        files: bool = False,
        project: str | None = None,
    ) -> Link:
        """Make a link to some runs, or to a `project` and whatever is added to it."""
        if project == DEFAULT_PROJECT:
            raise StoreError("Anything may arrive among the loose runs. Share just those in view.")
        run_ids = self._ids_in(project) if project else run_ids
        if not run_ids:
            raise StoreError("Choose a run to share.")
        if len(query) > MAX_QUERY_CHARS:
            raise StoreError("The view's address is too long to share.")
        if expires_in_s is not None and not 0 < expires_in_s < math.inf:
            raise StoreError("A link must expire at some time in the future, or never.")
        stored = tuple(self._runs.get(run_id).id for run_id in dict.fromkeys(run_ids))
        now = time.time()
        expires_at = None if expires_in_s is None else now + expires_in_s
        link = Link(secrets.token_hex(16), stored, query, now, expires_at, files, project)
        self._folder.mkdir(exist_ok=True)
        write_document(self._path(link.secret), link)
        return link

    def find(self, secret: str) -> Link | None:
        """The link with this secret; None if it never existed, has expired or was revoked.

        A project's link comes with the runs that are in it now. It ends when none is left that it
        was made with, as a later project of that name may be somebody else's.
        """
        link = find_document(self._path(secret), Link)
        if link and link.project:
            made_with, names = set(link.run_ids), (link.project, *link.earlier_names)
            name = max(names, key=lambda it: len(made_with.intersection(self._ids_in(it))))
            now = tuple(self._ids_in(name))
            link = None if made_with.isdisjoint(now) else replace(link, run_ids=now, project=name)
        return None if link is None or link.expired else link

    def follow(self, project: str, new_name: str) -> None:
        """Keep a project's links working when it is renamed."""
        for link in self._all():
            if (found := self.find(link.secret)) and found.project == project:
                renamed = replace(found, project=new_name, earlier_names=(project,))
                write_document(self._path(link.secret), renamed)

    def listing(self) -> list[Link]:
        """The links that work, newest first."""
        valid = filter(None, (self.find(link.secret) for link in self._all()))
        return sorted(valid, key=lambda link: -link.created_at)

    def revoke(self, secret: str) -> None:
        with suppress(FileNotFoundError):
            self._path(secret).unlink()
            sync(self._folder)

    def tidy(self) -> None:
        remove_leftovers(self._folder)
        for link in self._all():
            if link.expired:
                self.revoke(link.secret)

    def _all(self) -> Iterator[Link]:
        return filter(None, (find_document(path, Link) for path in self._folder.glob("*.json")))

    def _path(self, secret: str) -> Path:
        # Hashed, so that what a visitor types never becomes a path.
        return self._folder / f"{hashlib.sha256(secret.encode(errors='replace')).hexdigest()}.json"
