"""Reads a layout: templates such as `{model}/gpu-{seed}.csv`, which say whose a file is."""

import re
from collections.abc import Iterable
from functools import lru_cache

from wattline.data_loaders.errors import LoadError

Layout = tuple[str, ...]
MAX_WILDCARDS = 10  # with many more, trying every way to divide a long name could take hours
_WILDCARD = re.compile(r"(\{[^{}]*\}|\*\*/|\*+)")


def parse_layout(templates: Iterable[str] | str) -> Layout:
    """Return the templates in one spelling, without empty ones. A bad one raises LoadError."""
    lines = templates.splitlines() if isinstance(templates, str) else templates
    layout = tuple(it.strip().replace("\\", "/").removeprefix("./") for it in lines if it.strip())
    for template in layout:
        _pattern(template)
    return layout


def settings_of(name: str, layout: Layout) -> dict[str, str] | None:
    """Return the keys of the first template that matches a file or one of its folders."""
    for template in layout:
        pattern, keys = _pattern(template)
        if match := pattern.fullmatch(name):
            return dict(zip(keys, match.groups(), strict=True))
    return None


@lru_cache(maxsize=256)
def _pattern(template: str) -> tuple[re.Pattern[str], list[str]]:
    pieces, keys = _WILDCARD.split(template), list[str]()
    texts, wildcards = pieces[::2], pieces[1::2]
    between = [text or it == "**/" for it, text in zip(wildcards, texts[1:-1], strict=False)]
    for cause, holds in {
        "starts with /. Write it from inside the folder": template.startswith("/"),
        "has a brace with no partner": any("{" in text or "}" in text for text in texts),
        "needs some text between its keys, such as _ or /": not all(between),
        f"has more than {MAX_WILDCARDS} keys and stars": len(wildcards) > MAX_WILDCARDS,
    }.items():
        if holds:
            raise LoadError(f"The layout {template!r} {cause}.")
    regex = re.escape(texts[0])
    for wildcard, text in zip(wildcards, texts[1:], strict=True):
        if wildcard.startswith("*"):
            regex += "(?:.*/)?" if wildcard == "**/" else ".*"
        elif not re.fullmatch(r"\w[\w. -]*", key := wildcard[1:-1].strip()):
            raise LoadError(f"The layout {template!r} needs a name in braces, as in {{seed}}.")
        elif key in keys:
            regex += f"(?P=key{keys.index(key)})"
        else:
            regex += f"(?P<key{len(keys)}>[^/]+)"
            keys.append(key)
        regex += re.escape(text)
    return re.compile(regex + (".+" if template.endswith("/") else "(?:/.+)?")), keys
