"""One JSON object with a list for each metric, as Keras's `History.history` is saved.

The lists may lie at any depth, with settings beside them: `{"small": {"val_loss": [...]}}` gives
the column `small/val_loss`.
"""

import re
from collections.abc import Iterator
from itertools import zip_longest
from typing import Any

from wattline.data_loaders import names
from wattline.data_loaders.errors import LoadError
from wattline.data_loaders.formats.json_lines import (
    CONFIG_KEYS,
    STRING,
    JsonLines,
    flatten,
    load_json,
)
from wattline.data_loaders.formats.records import RecordParser
from wattline.data_loaders.parser import Parser, ReadContext
from wattline.data_loaders.tabular.cells import Record, quantity
from wattline.data_loaders.tabular.columns import names_time

_Lists = dict[str, list[Any]]
_WRAPPERS = ("history", "histories", "metrics", "results", "logs")  # these add nothing to a name
# What people leave in JSON: a line of comment, a Markdown fence, a comma after the last item.
_NOT_JSON = re.compile(r"^(?://|```).*|,(?=\s*+[}\]])", re.M)
_GOES_ON = re.compile(r"\}\s*+[^,}\]]")
# Even alone, a line of JSON Lines has its own step, and a line end.
_ROW = re.compile(r'(?=.*"(?:epoch|step)": ?\d).*\}\n')


def open_json_columns(head: str, context: ReadContext) -> Parser | None:
    head = _NOT_JSON.sub("", head) if "{" in head else ""
    if not head.lstrip().startswith("{") or _ROW.match(head):
        return None
    try:
        found = any(histories(_cut_json(head)))
    except ValueError:
        return None
    is_alone = found and not _GOES_ON.search(STRING.sub("", head))
    return RecordParser(JsonColumns, head, context) if is_alone else None


def _cut_json(head: str) -> Any:
    from pydantic_core import from_json  # slow to import

    return from_json(head, allow_partial=True)


def histories(
    entry: dict[str, Any], prefix: str = "", outer: _Lists | None = None
) -> Iterator[tuple[_Lists, _Lists]]:
    """Yield two sets of lists for each object that has a curve: the x values, and the curves.

    The x values are steps, epochs or times. An object with none uses those of the one around it.
    """
    lists = {key: items for key, items in entry.items() if isinstance(items, list) and items}
    places = {key: lists[key] for key in lists if _is_counter(key) or names_time(key)}
    curves = {prefix + key: items for key, items in lists.items() if key not in places}
    places = places or outer or {}
    if any(_is_curve(*item) for item in curves.items()):
        yield places, curves
    for key, inner in entry.items():
        if isinstance(inner, dict) and key not in CONFIG_KEYS:
            yield from histories(inner, prefix + f"{key}/" * (key not in _WRAPPERS), places)


class JsonColumns(JsonLines):
    """Reads the document whole, since no row is complete before the last list."""

    FORMAT = "JSON lists"
    _text = ""

    def first_records(self, head: str) -> Iterator[tuple[int, Record]]:
        return self._rows(_cut_json(head))

    def records(self, text: str, first_line: int) -> Iterator[tuple[int, Record]]:
        self._text += text
        if len(self._text) > self.limits.line_bytes:
            raise LoadError(f"The JSON is over the limit of {self.limits.line_bytes:,} bytes.")
        return iter(())

    def last_records(self, tail: str, line: int) -> Iterator[tuple[int, Record]]:
        document = load_json(_NOT_JSON.sub("", self._text + tail), self.limits)
        scalars = flatten(document).items()
        self._store_settings("Settings", {k: v for k, v in scalars if not names.direction(k)}, 1)
        return self._rows(document)

    def _rows(self, document: dict[str, Any]) -> Iterator[tuple[int, Record]]:
        """Make one table of all histories. Those with the same steps share their rows."""
        rows: dict[tuple[int, str], Record] = {}
        found = list(histories(document))
        names.check_series_count(sum(len(curves) for _, curves in found), self.limits)
        for places, curves in found:
            lists = places | curves
            if len(set(map(len, lists.values()))) > 1:
                text = "The lists differ in length, and were lined up at the start."
                self.info.note("warning", text)
            if not any(map(_is_counter, places)):
                self.info.note("assumed", "The lists were taken to hold one value an epoch.")
                lists = {"epoch": [*range(1, max(map(len, lists.values())) + 1)], **lists}
            for at, cells in enumerate(zip_longest(*lists.values())):
                row = flatten(dict(zip(lists, cells, strict=True)))
                rows.setdefault((at, str([*map(row.get, places)])), {}).update(row)
        return enumerate(rows.values(), 1)


def _is_counter(key: str) -> bool:
    return names.role_of(key) in ("step", "epoch")


def _is_curve(key: str, items: list[Any]) -> bool:
    """Whether a list is a metric's values. `loss_weights` and `lr` may well be settings."""
    is_metric = names.names_curve(key) and not re.search(r"(?:\b|_)(?:lr|rate|weights?)$", key)
    return is_metric and any(quantity(str(item)) for item in items if not isinstance(item, list))
