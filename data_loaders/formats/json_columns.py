"""One JSON object with a list for each metric, as Keras's `History.history` is saved."""

import json
import re
from collections.abc import Iterator
from itertools import zip_longest

from wattline.data_loaders import names
from wattline.data_loaders.errors import LoadError
from wattline.data_loaders.formats.json_lines import check_depth, flatten
from wattline.data_loaders.formats.records import RecordCutter, RecordParser
from wattline.data_loaders.limits import Limits
from wattline.data_loaders.parser import Parser, ReadContext
from wattline.data_loaders.tabular.cells import Record
from wattline.data_loaders.tabular.columns import names_curve

_FIRST_LIST = re.compile(r'\s*\{\s*"\w[^"\n]*"\s*:\s*\[\s*(?:-?\d|NaN)')
_LIST = re.compile(r'"([^"\n]{1,100})"\s*:\s*\[\s*([-\d.eE+]+|NaN)')


def open_json_columns(head: str, context: ReadContext) -> Parser | None:
    if not _FIRST_LIST.match(head) or re.search(r"\}\s*\{", head):
        return None
    has_curve = any(names_curve(key) and key != "lr" for key, _ in _LIST.findall(head))
    return RecordParser(JsonColumns, head, context) if has_curve else None


class JsonColumns(RecordCutter):
    """Reads the document whole, since no row is complete before the last list."""

    FORMAT = "JSON lists"

    def __init__(self, limits: Limits) -> None:
        super().__init__(limits)
        self._text = ""

    def first_records(self, head: str) -> Iterator[tuple[int, Record]]:
        yield 1, _with_epoch(dict(_LIST.findall(head)), 1)

    def records(self, text: str, first_line: int) -> Iterator[tuple[int, Record]]:
        self._text += text
        if len(self._text) > self.limits.line_bytes:
            raise LoadError(f"The JSON is over the limit of {self.limits.line_bytes:,} bytes.")
        return iter(())

    def last_records(self, tail: str, line: int) -> Iterator[tuple[int, Record]]:
        check_depth(text := self._text + tail, self.limits)
        try:
            document = json.loads(text)
        except (ValueError, RecursionError) as error:
            raise LoadError(f"The JSON is damaged: {error}.") from error
        lists = {key: items for key, items in document.items() if isinstance(items, list)}
        names.check_series_count(len(lists), self.limits)
        if len(set(map(len, lists.values())) - {0}) > 1:
            self.info.note("warning", "The lists differ in length, and were lined up at the start.")
        if not any(names.role_of(key) in ("step", "epoch") for key in lists):
            self.info.note("assumed", "The lists were taken to hold one value an epoch.")
        for place, row in enumerate(zip_longest(*lists.values()), 1):
            yield place, _with_epoch(flatten(dict(zip(lists, row, strict=True))), place)


def _with_epoch(record: Record, place: int) -> Record:
    if any(names.role_of(key) in ("step", "epoch") for key in record):
        return record
    return {"epoch": str(place), **record}
