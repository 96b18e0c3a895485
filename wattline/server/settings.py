"""The server's settings. Each field is an option of `wattline serve`."""

from dataclasses import dataclass, field
from pathlib import Path

from platformdirs import user_data_path

from wattline.recorder.notifier import EVENTS
from wattline.store.options.given import NO_ANSWERS, Answers


def default_data_dir() -> Path:
    return user_data_path("wattline", appauthor=False)


@dataclass(frozen=True)
class Settings:
    data_dir: Path = field(default_factory=default_data_dir)
    host: str = "127.0.0.1"
    port: int | None = None  # None: 8050 if it is free, else any
    token: str | None = None
    live: bool = False
    simulate: bool = False
    sample_ms: int = 100
    watch: tuple[Path, ...] = ()
    public_url: str | None = None
    prefix: str | None = None
    redis: str | None = None
    prometheus: str | None = None
    notify: tuple[str, ...] = ()  # Apprise URLs
    notify_on: tuple[str, ...] = EVENTS
    max_cache_size: int = 50 * 2**30
    answers: Answers = NO_ANSWERS  # the limits, and how PATHs and watched folders are read
