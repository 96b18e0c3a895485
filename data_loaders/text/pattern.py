"""Reads lines by the user's own expression. RE2 runs it, in time linear in the line."""

import re
from dataclasses import replace
from typing import Any

import numpy as np

from wattline.data_loaders.errors import LoadError
from wattline.data_loaders.names import split_of
from wattline.data_loaders.text.block import Ints, LineBlock
from wattline.data_loaders.text.layout import LineLayout, Span, StampSpans, ValueSpan
from wattline.data_loaders.text.splits import split_word, with_split
from wattline.data_loaders.text.stamps import RECORDED, find_stamp, to_stamp

_ROLES = ("time", "step", "epoch", "rank", "split")
_NUMBER = re.compile(rb"(?i) *+([-+]?(?:[\d.,]++(?:e[-+]?\d++)?|nan|inf(?:inity)?)) *+%?")


def compile_pattern(pattern: str) -> Any:
    import re2  # few files have a pattern

    options = re2.Options()
    options.log_errors = False
    try:
        compiled = re2.compile(pattern.encode(errors="replace"), options)
    except re2.error as error:
        cause = error.args[0]
        cause = cause.decode(errors="replace") if isinstance(cause, bytes) else cause
        raise LoadError(f"The pattern is not a valid RE2 expression: {cause}.") from error
    if all(name in _ROLES for name in _groups(compiled)):
        raise LoadError(r"The pattern names no metric. Add a group such as (?P<loss>[\d.]+).")
    return compiled


def _groups(compiled: Any) -> dict[str, int]:
    return {name.decode(): index for name, index in compiled.groupindex.items()}


def match_rows(pattern: str, block: LineBlock) -> tuple[list[LineLayout], Ints]:
    """Return the layouts of a block's rows, in the same form as the grammar does."""
    compiled = compile_pattern(pattern)
    groups = _groups(compiled)
    layouts: list[LineLayout] = []
    known: dict[object, int] = {}
    ids = np.empty(len(block), np.int64)
    for row in range(len(block)):
        raw = block.raw(row)
        head = raw[:400].decode("latin-1")  # a character for each byte, so that spans agree
        recorded = RECORDED.match(head)
        start = recorded.end() if recorded else 0
        spans: dict[str, Span] = {}
        if match := compiled.search(raw[start:]):
            found = {name: match.span(index) for name, index in groups.items()}
            spans = {name: (a + start, b + start) for name, (a, b) in found.items() if b > a}
        stamp = to_stamp(recorded, "recorded") if recorded else _stamp(raw, head, spans.get("time"))
        word = (
            split_word(raw[slice(*spans["split"])].decode("latin-1")) if "split" in spans else None
        )
        numbers = {name: _NUMBER.fullmatch(raw, *span) for name, span in spans.items()}
        spans = {name: number.span(1) for name, number in numbers.items() if number}
        key = (stamp, word, *spans.items())
        if key not in known:
            known[key] = len(layouts)
            layouts.append(_layout(spans, stamp, word))
        ids[row] = known[key]
    return layouts, ids


def _stamp(raw: bytes, head: str, span: Span | None) -> StampSpans | None:
    if span is None:
        return find_stamp(head)
    if number := _NUMBER.fullmatch(raw, *span):
        return StampSpans("seconds", number.span(1))
    return find_stamp(raw[: span[1]].decode("latin-1"), span[0])


def _layout(spans: dict[str, Span], stamp: StampSpans | None, word: str | None) -> LineLayout:
    values = tuple(
        with_split(ValueSpan(name, span, split=split_of(name)), word)
        for name, span in spans.items()
        if name not in _ROLES
    )
    line = LineLayout(stamp=stamp, epoch=spans.get("epoch"), rank=spans.get("rank"))
    per_epoch = "epoch" in spans and "step" not in spans
    return replace(
        line,
        kind="metrics" if values else "noise",
        values=values,
        counter=spans.get("step"),
        per="epoch" if per_epoch else "step",
    )
