"""The one cache for small computed results, such as summaries, drawn charts and panels."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from cachetools import LRUCache, cachedmethod
from flask import Flask
from flask_caching import Cache

from wattline.store.cache.tables import beyond, cache_key
from wattline.store.errors import StoreError

KEPT_IN_MEMORY = 256
KEEP_S = 30 * 86_400
SUMMARY_BYTES = 12_288
RETRY_AFTER_S = 10.0
REDIS_TIMEOUT_S = 0.5

T = TypeVar("T")
Key = tuple[object, ...]


class ViewCache:
    """Keeps results in memory (cachetools), and lasting ones in files or Redis (Flask-Caching).

    A key is a tuple whose `repr` says all that the result depends on, such as a revision and a
    view. Nothing is stored until `init_app` is called. If storing fails, results are computed.
    """

    def __init__(self, folder: Path, redis_url: str | None = None) -> None:
        config: dict[str, Any] = {"CACHE_DEFAULT_TIMEOUT": KEEP_S}
        self._outages: tuple[type[Exception], ...] = ()
        if redis_url:
            import redis

            timeouts = dict.fromkeys(("socket_timeout", "socket_connect_timeout"), REDIS_TIMEOUT_S)
            try:
                client = redis.Redis.from_url(redis_url, **timeouts)  # such a client never retries
            except ValueError as error:
                raise StoreError("Give Redis as a URL, such as redis://host:6379/0.") from error
            self._outages = (redis.RedisError,)
            config |= {"CACHE_TYPE": "RedisCache", "CACHE_REDIS_HOST": client}
            config |= {"CACHE_KEY_PREFIX": "wattline:"}
        else:
            config |= {"CACHE_TYPE": "FileSystemCache", "CACHE_DIR": str(folder)}
            config |= {"CACHE_THRESHOLD": 0}  # it counts entries; `trim` counts bytes
        self._stored = Cache(config=config, with_jinja2_ext=False)
        self._retry_at = 0.0
        self._folder = folder
        self._recent = LRUCache[str, Any](KEPT_IN_MEMORY)
        self._computing = threading.Condition()

    def init_app(self, app: Flask) -> None:
        self._stored.init_app(app)

    def get(self, key: Key) -> Any:
        """Returns the stored result, or None."""
        return self._try(lambda: self._stored.get(cache_key(*key)))

    def set(self, key: Key, value: object) -> None:
        with suppress(OSError):  # the cache may be deleted at any time
            self._folder.mkdir(parents=True, exist_ok=True)
        self._try(lambda: self._stored.set(cache_key(*key), value))

    def stored(self, key: Key, compute: Callable[[], T]) -> T:
        """Returns the stored result, or else computes and stores it."""
        found: T | None = self.get(key)
        if found is None:
            self.set(key, found := compute())
        return found

    def in_memory(self, key: Key) -> Any:
        """Returns what `shared` has kept in memory, or None."""
        with self._computing:
            return self._recent.get(cache_key(*key))

    @cachedmethod(
        lambda self: self._recent,
        key=lambda _self, key, *_, **__: cache_key(*key),
        condition=lambda self: self._computing,  # other threads wait for the first one's result
    )
    def shared(self, key: Key, compute: Callable[[], T], lasting: bool = False) -> T:
        """Returns `compute()`, which runs once however many viewers ask for this key.

        A `lasting` result is also stored, for other processes and for after a restart.
        Callers all get the same object, so none may change it.
        """
        return self.stored(key, compute) if lasting else compute()

    def trim(self, limit_bytes: int) -> None:
        """Drop the oldest files until the rest fit. Summaries, small and slow to make, go last."""
        files = []
        for path in self._folder.glob("*"):
            with suppress(OSError):
                status = path.stat()
                worth = status.st_size <= SUMMARY_BYTES, status.st_mtime
                files.append((worth, status.st_size, path.name))
        for name in beyond(limit_bytes, files):
            (self._folder / name).unlink(missing_ok=True)

    def _try(self, call: Callable[[], Any]) -> Any:
        if time.monotonic() < self._retry_at:
            return None
        try:
            return call()
        except self._outages as error:
            logging.getLogger("wattline").warning("Redis is not answering: %s", error)
            self._retry_at = time.monotonic() + RETRY_AFTER_S
        except Exception:  # unpickling a damaged entry can raise anything; it is then replaced
            logging.getLogger("wattline").debug("Cannot use a cached result", exc_info=True)
        return None
