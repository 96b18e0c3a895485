"""`phase` and `log`, for use in a training script."""

import functools
import re
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from typing import Any, TypeVar, cast

from wattline.recorder.journal import journal
from wattline.recorder.split_words import SPLIT_WORDS

_Function = TypeVar("_Function", bound=Callable[..., Any])

_POSITIONS = ("step", "epoch", "rank")

# Per thread and per task, so that evaluating in the background leaves training's values alone.
_open_phases: ContextVar[tuple[str, ...]] = ContextVar("wattline_phases", default=())


class phase:  # noqa: N801 - used like a function, as contextlib.suppress is
    """Marks a phase of the job, as `with phase("eval"):` or as a decorator.

    With `sync`, each edge first waits for queued CUDA work, if the job already uses torch on a
    GPU. Outside `wattline record` nothing happens.
    """

    def __init__(self, name: str, *, sync: bool = False) -> None:
        self._name = str(name)
        self._sync = sync

    def __enter__(self) -> None:
        if journal:
            _open_phases.set((*_open_phases.get(), self._name))
            journal.begin(self._name, self._sync)

    def __exit__(self, *exception: object) -> None:
        if journal:
            journal.end(self._name, self._sync)
            names = _open_phases.get()
            if self._name in names:  # Generators and callbacks need not end phases in order.
                at = len(names) - 1 - names[::-1].index(self._name)
                _open_phases.set(names[:at] + names[at + 1 :])

    def __call__(self, function: _Function) -> _Function:
        if not journal:
            return function
        import inspect  # Slow to import, and only decorating needs it.

        def call(*args: Any, **kwargs: Any) -> Any:
            with self:
                return function(*args, **kwargs)

        def iterate(*args: Any, **kwargs: Any) -> Any:
            with self:
                return (yield from function(*args, **kwargs))

        async def wait(*args: Any, **kwargs: Any) -> Any:
            with self:
                return await function(*args, **kwargs)

        wrapper: Callable[..., Any] = call
        if inspect.isgeneratorfunction(function):
            wrapper = iterate
        elif inspect.iscoroutinefunction(function):
            wrapper = wait
        return cast(_Function, functools.wraps(function)(wrapper))


def log(values: Mapping[str, object] | None = None, /, **more: object) -> None:
    """Records numbers: `log(step=5, loss=0.3)` or `log({"eval/auc": 0.8}, step=5)`.

    Inside an eval phase they count as eval. Outside `wattline record` nothing happens.
    """
    if not journal:
        return
    if isinstance(values, Mapping):
        more = {**values, **more}
    elif values is not None:
        more = {"value": values, **more}
    splits = filter(None, map(split_named_by, reversed(_open_phases.get())))
    journal.write(under_split(more, next(splits, "train")))


def under_split(values: Mapping[str, object], split: str) -> dict[str, object]:
    """Return the values with `split/` before each key that does not name a split itself."""
    return {_key_under(str(key), split): value for key, value in values.items()}


def _key_under(key: str, split: str) -> str:
    return key if split == "train" or key in _POSITIONS or split_named_by(key) else f"{split}/{key}"


@functools.lru_cache(maxsize=1024)
def split_named_by(name: str) -> str | None:
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)
    return next(filter(None, (SPLIT_WORDS.get(word.lower()) for word in words)), None)


class OpenPhases:
    """Tracks a callback's open phases, since the hook that begins or ends one may be skipped."""

    def __init__(self) -> None:
        self.names: list[str] = []

    def begin(self, name: str) -> None:
        if name not in self.names:
            self.names.append(name)
            phase(name, sync=True).__enter__()

    def end(self, *names: str) -> None:
        for name in names:
            if name in self.names:
                self.names.remove(name)
                phase(name, sync=True).__exit__()
