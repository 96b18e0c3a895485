"""Small computed results, such as summaries and drawn views, kept by Flask-Caching."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar
from weakref import WeakValueDictionary

from flask import Flask
from flask_caching import Cache

from wattline.store.cache import cache_key
from wattline.store.errors import StoreError

KEEP_S = 30 * 86_400
SUMMARY_BYTES = 12_288
RETRY_AFTER_S = 10.0
REDIS_TIMEOUT_S = 0.5

T = TypeVar("T")


class ViewCache:
    """Keeps results in files, or in Redis if a URL is given. A failure only costs time."""

    def __init__(self, folder: Path, redis_url: str | None = None) -> None:
        config: dict[str, Any] = {"CACHE_DEFAULT_TIMEOUT": KEEP_S}
        self._outages: tuple[type[Exception], ...] = ()
        if redis_url:
            import redis
            from redis.backoff import NoBackoff
            from redis.retry import Retry

            try:
                client = redis.Redis.from_url(
                    redis_url,
                    socket_timeout=REDIS_TIMEOUT_S,
                    socket_connect_timeout=REDIS_TIMEOUT_S,
                    retry=Retry(NoBackoff(), 0),
                )
            except ValueError as error:
                raise StoreError("Give Redis as a URL, such as redis://host:6379/0.") from error
            self._outages = (redis.RedisError,)
            config |= {"CACHE_TYPE": "RedisCache", "CACHE_REDIS_HOST": client}
            config |= {"CACHE_KEY_PREFIX": "wattline:"}
        else:
            config |= {"CACHE_TYPE": "FileSystemCache", "CACHE_DIR": str(folder)}
            config |= {"CACHE_THRESHOLD": 0}  # it counts entries; `trim` counts bytes
        # The backend itself, since `Cache` looks it up on whichever app is handling a request.
        with (app := Flask(__name__, static_folder=None)).app_context():
            self._cache = Cache(app, config=config).cache
        self._retry_at = 0.0
        self._folder = folder
        self._lock = threading.Lock()
        self._computing: WeakValueDictionary[str, threading.RLock] = WeakValueDictionary()

    def get(self, key: tuple[object, ...]) -> Any:
        """The stored result, or None. A key holds only scalars, such as a revision and a view."""
        return self._try(lambda: self._cache.get(cache_key(*key)))

    def set(self, key: tuple[object, ...], value: object) -> None:
        with suppress(OSError):  # the cache may be deleted at any time
            self._folder.mkdir(parents=True, exist_ok=True)
        self._try(lambda: self._cache.set(cache_key(*key), value))

    def remember(self, key: tuple[object, ...], compute: Callable[[], T]) -> T:
        """The stored result, or else a new one. Viewers who ask at once share one computation."""
        with self._lock:
            computing = self._computing.setdefault(cache_key(*key), threading.RLock())
        with computing:
            found: T | None = self.get(key)
            if found is None:
                found = compute()
                self.set(key, found)
            return found

    def trim(self, limit_bytes: int) -> None:
        """Drop the oldest files until the rest fit. Summaries, small and slow to make, go last."""
        files = []
        for path in self._folder.glob("*"):
            with suppress(OSError):
                status = path.stat()
                size = status.st_size
                files.append((size <= SUMMARY_BYTES, status.st_mtime, size, path))
        excess = sum(size for _, _, size, _ in files) - limit_bytes
        for _, _, size, path in sorted(files):
            if excess <= 0:
                break
            path.unlink(missing_ok=True)
            excess -= size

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
