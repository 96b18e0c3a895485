"""Results kept in memory for a moment, so that the viewers of a live run share them."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from concurrent.futures import Future
from typing import Generic, TypeVar

T = TypeVar("T")


class Recent(Generic[T]):
    """The last `size` results. Unlike with `lru_cache`, those who ask at once share one call."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._results: OrderedDict[Hashable, Future[T]] = OrderedDict()
        self._lock = threading.Lock()

    def get(self, key: Hashable) -> T | None:
        result = self._results.get(key)
        return result.result() if result and result.done() and not result.exception() else None

    def remember(self, key: Hashable, compute: Callable[[], T]) -> T:
        own: Future[T] = Future()
        with self._lock:
            result = self._results.setdefault(key, own)
            self._results.move_to_end(key)
            if len(self._results) > self._size:
                self._results.popitem(last=False)
        if result is own:
            try:
                own.set_result(compute())
            except BaseException as error:  # those who wait get it too, and the next one tries anew
                own.set_exception(error)
                with self._lock:
                    self._results.pop(key, None)
        return result.result()
