"""Reads what `--set` and `wattline.read(set=...)` say about how files are read."""

from collections.abc import Callable, Iterable
from typing import Any

from wattline.data_loaders.choices import Choices
from wattline.data_loaders.corrections import SETTINGS, parse_correction
from wattline.data_loaders.errors import LoadError

ChoicesByGlob = dict[str, dict[str, Any]]

_CONVERTERS: dict[str, Callable[[str], object]] = {
    "interval_s": float,
    "gpu_count": int,
    "metrics": lambda text: text.split(","),
}


def merged(earlier: dict[str, Any], later: dict[str, Any]) -> dict[str, Any]:
    """Later choices replace earlier ones, except that corrections of series add up."""
    new = list(later.get("series", ()))
    series = [*(it for it in earlier.get("series", ()) if it not in new), *new]
    return earlier | later | {"series": series}


def parse_settings(settings: Iterable[str]) -> ChoicesByGlob:
    """Each setting is `KEY=VALUE` or `FILE:KEY=VALUE`. A bad one raises LoadError."""
    by_glob: ChoicesByGlob = {}
    for setting in settings:
        target, equals, value = setting.partition("=")
        glob, _, key = target.rpartition(":")
        try:
            if not equals:
                raise ValueError("Write it as KEY=VALUE or FILE:KEY=VALUE.")
            chosen = by_glob.setdefault(glob or "*", {})
            if key in SETTINGS:
                chosen["series"] = [*chosen.get("series", ()), parse_correction(key, value)]
            elif key in ("series", "plots"):
                raise ValueError(f"To change a series, use {', '.join(SETTINGS)}.")
            else:
                chosen[key] = _CONVERTERS.get(key, str)(value)
            Choices.from_json(chosen)
        except (ValueError, LoadError) as error:
            raise LoadError(f"{setting}: {error}") from error
    return by_glob
