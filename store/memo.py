"""Small computed results, such as summaries and drawn views, kept by Flask-Caching."""

import logging
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from flask import Flask
from flask_caching import Cache

from store.cache import cache_key

KEEP_S = 30 * 86_400
MAX_ENTRIES = 5_000
RETRY_AFTER_S = 10.0
REDIS_TIMEOUT_S = 0.5

T = TypeVar("T")


class Memo:
    """In files, or in Redis if given. A failing cache only makes things slower."""

    def __init__(self, folder: Path, redis_url: str | None = None) -> None:
        config: dict[str, Any] = {"CACHE_DEFAULT_TIMEOUT": KEEP_S}
        if redis_url:
            import redis
            from redis.backoff import NoBackoff
            from redis.retry import Retry

            client = redis.Redis.from_url(
                redis_url,
                socket_timeout=REDIS_TIMEOUT_S,
                socket_connect_timeout=REDIS_TIMEOUT_S,
                retry=Retry(NoBackoff(), 0),
            )
            config |= {"CACHE_TYPE": "RedisCache", "CACHE_REDIS_HOST": client}
            config |= {"CACHE_KEY_PREFIX": "wattline:"}
        else:
            config |= {"CACHE_TYPE": "FileSystemCache", "CACHE_DIR": str(folder)}
            config |= {"CACHE_THRESHOLD": MAX_ENTRIES}
        self._cache = Cache(Flask(__name__, static_folder=None), config=config)
        self._resting_until = 0.0
        self._computing = [threading.RLock() for _ in range(64)]

    def get(self, key: tuple[object, ...]) -> Any:
        """Keys hold only scalars: a run's id, its revision, and what is asked of it."""
        return self._try(lambda: self._cache.get(cache_key(*key)))

    def set(self, key: tuple[object, ...], value: object) -> None:
        self._try(lambda: self._cache.set(cache_key(*key), value))

    def remember(self, key: tuple[object, ...], compute: Callable[[], T]) -> T:
        """Viewers who ask at the same time share one computation."""
        with self._computing[hash(key) % len(self._computing)]:
            found: T | None = self.get(key)
            if found is None:
                found = compute()
                self.set(key, found)
            return found

    def _try(self, call: Callable[[], Any]) -> Any:
        if time.monotonic() < self._resting_until:
            return None
        try:
            return call()
        except Exception as error:  # whatever is wrong with it, the answer can be computed
            logging.getLogger("wattline").warning("The cache is not answering: %s", error)
            self._resting_until = time.monotonic() + RETRY_AFTER_S
            return None
