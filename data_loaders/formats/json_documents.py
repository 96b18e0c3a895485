"""A training's history as one JSON document: a list of rows, or a list for each metric.

Hugging Face's trainer_state.json has rows. Keras's `History.history` has lists, which may lie at
any depth, with settings beside them: `{"small": {"val_loss": [...]}}` gives `small/val_loss`.
"""

import json
import re
from collections.abc import Iterator
from itertools import zip_longest
from typing import Any

from wattline.data_loaders import names
from wattline.data_loaders.errors import LoadError
from wattline.data_loaders.formats import json_lines
from wattline.data_loaders.formats.delimited import TENSORBOARD_HEADER, download_names
from wattline.data_loaders.formats.json_lines import STRING, JsonLines, check_depth, flatten
from wattline.data_loaders.formats.records import Records
from wattline.data_loaders.parser import Parser, ReadContext
from wattline.data_loaders.tabular.cells import Record, quantity
from wattline.data_loaders.tabular.columns import names_time
from wattline.data_loaders.tabular.rows import UnknownColumnsError

_ROWS = re.compile(
    r"\A\s*(?:(?://|```)[^\n]*\n\s*)?"
    r'(?:\{(?:.*?[,\s])??"(?P<key>log_history|history|logs?|samples|records|metrics)"\s*:\s*)?'
    r"\[(?=\s*(?:[{\]]|\[\s*\d{10}\.\d+,\s*\d+,))",  # objects, or TensorBoard's lists
    re.S,
)
_JSON_TOKENS = re.compile(r'\s*+[\[{](?:[][{}\s,:\d.]++|"[^"\n]*+"|true|false|null)*+')
_FIRST_OF_SEVERAL_LINES = re.compile(r"\s*\{[^\n]*\}\s*\n\s*\S")
_BETWEEN = re.compile(r"[\s,]*")
_Lists = dict[str, list[Any]]
_WRAPPERS = ("history", "histories", "metrics", "results", "logs")  # these add nothing to a name
# What people leave in JSON: a line of comment, a Markdown fence, a comma after the last item.
_NOT_JSON = re.compile(r"^(?://|```).*|,(?=\s*+[}\]])", re.M)
_GOES_ON = re.compile(r"\}\s*+[^,}\]]")
# Even alone, a line of JSON Lines has its own step, and a line end.
_ROW = re.compile(r'(?=.*"(?:epoch|step)": ?\d).*\}\n')


def open_json_array(head: str, context: ReadContext) -> Parser | None:
    if opening := _JSON_TOKENS.match(head):  # whichever format takes it, or none
        check_depth(opening[0], context.limits)
    found = _ROWS.match(head)
    if not found or _FIRST_OF_SEVERAL_LINES.match(head):
        return None
    try:
        return JsonArray.open(head, context)
    except UnknownColumnsError as error:
        if found["key"] == "log_history":
            raise LoadError("The trainer state has no metrics in its log_history.") from error
        return None


class JsonArray(JsonLines):
    """Reads the rows one by one, so that a long or cut-off document needs no more memory."""

    FORMAT = "JSON"
    _text, _line = "", 1  # what has not been read yet, and the line that it starts on
    _in_list = _ended = False

    def records(self, text: str, first_line: int) -> Records:
        if self._ended:
            return
        text, at = self._text + text, 0
        if not self._in_list and (found := _ROWS.match(text)):
            self._in_list, at = True, found.end()
            if found["key"] == "log_history":
                self.info.format = "Hugging Face trainer state"
        check_depth(text[at:], self.limits)
        counted, decoder = 0, json.JSONDecoder()
        header = download_names(TENSORBOARD_HEADER, self.context)  # for rows that are lists
        while self._in_list and (gap := _BETWEEN.match(text, at)):
            at = gap.end()
            self._line, counted = self._line + text.count("\n", counted, at), at
            self._ended = text.startswith("]", at)
            try:
                entry, at = decoder.raw_decode(text, at)
            except (ValueError, RecursionError):
                break
            if isinstance(entry, list) and len(entry) == len(header):
                entry = dict(zip(header, entry, strict=True))
            if isinstance(entry, dict) and (record := self.record(entry, self._line)):
                yield self._line, record
        self._text = "" if self._ended else text[at:]
        if len(self._text) > self.limits.line_bytes:
            raise LoadError(f"The JSON is damaged near line {self._line:,}.")

    def last_records(self, tail: str, line: int) -> Records:
        yield from self.records(tail, line)
        if not self._ended:
            text = "The JSON is cut off or damaged here, and the rest of it cannot be read."
            self.info.note("warning", text, [self._line])


def open_json_columns(head: str, context: ReadContext) -> Parser | None:
    head = _as_json(head) if "{" in head else ""
    if not head.lstrip().startswith("{") or _ROW.match(head):
        return None
    try:
        is_alone = any(histories(_cut_json(head))) and not _GOES_ON.search(STRING.sub("", head))
    except ValueError:
        return None
    return JsonColumns.open(head, context) if is_alone else None


def _as_json(text: str) -> str:
    """Mend what people leave in JSON, and the quotes of a dictionary that Python printed."""
    return _NOT_JSON.sub("", text.replace("'", '"') if text.startswith("{'") else text)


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
        if isinstance(inner, dict) and key not in json_lines.CONFIG_KEYS:
            yield from histories(inner, prefix + f"{key}/" * (key not in _WRAPPERS), places)


class JsonColumns(JsonLines):
    """Reads the document whole, since no row is complete before the last list."""

    FORMAT = "JSON lists"
    _text = ""

    def first_records(self, head: str) -> Records:
        return self._joined(_cut_json(head))

    def records(self, text: str, first_line: int) -> Records:
        self._text += text
        if len(self._text) > self.limits.line_bytes:
            raise LoadError(f"The JSON is over the limit of {self.limits.line_bytes:,} bytes.")
        return iter(())

    def last_records(self, tail: str, line: int) -> Records:
        document = json_lines.load_json(_as_json(self._text + tail), self.limits)
        scalars = flatten(document).items()
        self._store_settings("Settings", {k: v for k, v in scalars if not names.direction(k)}, 1)
        return self._joined(document)

    def _joined(self, document: dict[str, Any]) -> Records:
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
