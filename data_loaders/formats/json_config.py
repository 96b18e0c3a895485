"""One JSON object of settings, such as a `config.json`."""

import json
from collections.abc import Iterator
from typing import Any

from wattline.data_loaders import names, vocabulary
from wattline.data_loaders.errors import Reread
from wattline.data_loaders.formats.json_columns import histories
from wattline.data_loaders.formats.json_lines import check_depth
from wattline.data_loaders.parser import Parser, ReadContext
from wattline.data_loaders.tables import Fact, SourceInfo, Tables
from wattline.data_loaders.tabular.columns import match_reading
from wattline.data_loaders.text.configs import scalar


def open_json_config(head: str, context: ReadContext) -> Parser | None:
    if not head.lstrip().startswith("{") or context.hints.get("more_than_settings"):
        return None
    check_depth(head, context.limits)
    try:
        values = dict(_flatten(document := json.loads(head)))
    except (ValueError, RecursionError):
        return None
    has_settings = any(vocabulary.is_setting(key) for key in values)
    is_config = has_settings and not any(_is_measured(*item) for item in values.items())
    return JsonConfig(values, head) if is_config and not any(histories(document)) else None


def _flatten(entry: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in entry.items():
        if isinstance(value, dict):
            yield from _flatten(value, f"{prefix}{key}.")
        else:
            yield (prefix + key).encode(errors="replace").decode(), scalar(repr(value))


def _is_measured(key: str, value: object) -> bool:
    """Whether an entry is a result, a curve or a GPU reading, and so no setting."""
    first = value[0] if isinstance(value, list) and value else value
    if isinstance(value, str) and value.startswith("[{"):  # a list of records
        return names.names_curve(value[:500].replace("lr", ""))
    is_metric = names.metric_of(key) and vocabulary.is_bare_metric(key)
    return isinstance(first, float) and bool(is_metric or match_reading(key))


class JsonConfig(Parser):
    def __init__(self, values: dict[str, Any], text: str) -> None:
        self.info = SourceInfo("JSON configuration")
        self._facts = [Fact("config", "Configuration", values, 1)]
        self._bytes_left = len(b"".join(text.encode().split()))

    def feed(self, block: bytes, first_line: int) -> Tables:
        self._bytes_left -= len(b"".join(block.split()))
        if self._bytes_left < 0:  # the object was only the first line of a growing log
            raise Reread(more_than_settings=True)
        facts, self._facts = self._facts, []
        return Tables(facts=facts)

    def finish(self, tail: bytes, line: int) -> Tables:
        return self.feed(tail, line)
