"""One JSON document with a list of rows: Hugging Face's trainer_state.json, or a bare list."""

import json
import re
from collections.abc import Iterator
from functools import partial

from wattline.data_loaders.errors import LoadError
from wattline.data_loaders.formats.json_lines import JsonLines, check_depth
from wattline.data_loaders.formats.records import RecordParser
from wattline.data_loaders.formats.tensorboard_download import HEADER, download_names
from wattline.data_loaders.limits import Limits
from wattline.data_loaders.parser import Parser, ReadContext
from wattline.data_loaders.tabular.cells import Record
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


def open_json_array(head: str, context: ReadContext) -> Parser | None:
    if opening := _JSON_TOKENS.match(head):  # whichever format takes it, or none
        check_depth(opening[0], context.limits)
    found = _ROWS.match(head)
    if not found or _FIRST_OF_SEVERAL_LINES.match(head):
        return None
    try:
        return RecordParser(
            partial(JsonArray, header=download_names(HEADER, context)), head, context
        )
    except UnknownColumnsError as error:
        if found["key"] == "log_history":
            raise LoadError("The trainer state has no metrics in its log_history.") from error
        return None


class JsonArray(JsonLines):
    """Reads the rows one by one, so that a long or cut-off document needs no more memory."""

    FORMAT = "JSON"

    def __init__(self, limits: Limits, header: list[str]) -> None:
        super().__init__(limits)
        self._header = header  # for rows that are lists
        self._text = ""
        self._line = 1  # at the start of the text
        self._in_list = self._ended = False

    def records(self, text: str, first_line: int) -> Iterator[tuple[int, Record]]:
        if self._ended:
            return
        text, at = self._text + text, 0
        if not self._in_list and (found := _ROWS.match(text)):
            self._in_list, at = True, found.end()
            if found["key"] == "log_history":
                self.info.format = "Hugging Face trainer state"
        check_depth(text[at:], self.limits)
        counted, decoder = 0, json.JSONDecoder()
        while self._in_list and (gap := _BETWEEN.match(text, at)):
            at = gap.end()
            self._line, counted = self._line + text.count("\n", counted, at), at
            self._ended = text.startswith("]", at)
            try:
                entry, at = decoder.raw_decode(text, at)
            except (ValueError, RecursionError):
                break
            if isinstance(entry, list) and len(entry) == len(self._header):
                entry = dict(zip(self._header, entry, strict=True))
            if isinstance(entry, dict) and (record := self.record(entry, self._line)):
                yield self._line, record
        self._text = "" if self._ended else text[at:]
        if len(self._text) > self.limits.line_bytes:
            raise LoadError(f"The JSON is damaged near line {self._line:,}.")

    def last_records(self, tail: str, line: int) -> Iterator[tuple[int, Record]]:
        yield from self.records(tail, line)
        if not self._ended:
            text = "The JSON is cut off or damaged here, and the rest of it cannot be read."
            self.info.note("warning", text, [self._line])
