"""Reads lines by the user's own expression. RE2 runs it, in time linear in the line."""

import re
from typing import Any

from wattline.data_loaders.errors import LoadError
from wattline.data_loaders.text.block import LineBlock
from wattline.data_loaders.text.prefix import RECORDED, read_prefix

_ROLES = ("time", "step", "epoch", "rank", "split")
_NUMBER = re.compile(r"(?i) *+([-+]?(?:[\d.,]++(?:e[-+]?\d++)?|nan|inf(?:inity)?)) *+%?")


def compile_pattern(pattern: str) -> Any:
    import re2  # few files have a pattern

    options = re2.Options()
    options.log_errors = False
    try:
        compiled = re2.compile(pattern.encode(errors="replace").decode(), options)
    except re2.error as error:
        cause = error.args[0]
        cause = cause.decode(errors="replace") if isinstance(cause, bytes) else cause
        raise LoadError(f"The pattern is not a valid RE2 expression: {cause}.") from error
    if all(name in _ROLES for name in compiled.groupindex):
        raise LoadError(r"The pattern names no metric. Add a group such as (?P<loss>[\d.]+).")
    return compiled


def rewritten(pattern: str, block: LineBlock) -> LineBlock:
    """Write what the pattern finds in each row as plain `key=value` pairs, after its stamp."""
    compiled, rows = compile_pattern(pattern), []
    stamps = [read_prefix(shape).stamp for shape in block.shapes]
    for row, shape_id in enumerate(block.shape_ids.tolist()):
        text, stamp = block.text(row), stamps[shape_id]
        recorded = RECORDED.match(text)
        match = compiled.search(text[recorded.end() if recorded else 0 :])
        found = {name: it for name, it in (match.groupdict() if match else {}).items() if it}
        time = block.text(row, block.shapes[shape_id], stamp.span) if stamp else ""
        if "time" in compiled.groupindex and not recorded:
            is_seconds = _NUMBER.fullmatch(found.get("time", ""))
            time = "" if is_seconds else found.pop("time", "")
        numbers = {name: _NUMBER.fullmatch(it) for name, it in found.items() if name != "split"}
        pairs = [f"{name}={number[1]}" for name, number in numbers.items() if number]
        split = re.sub(r"[^A-Za-z]", " ", found.get("split", ""))
        rows.append(f"{time} | {split} | {', '.join(pairs)}\n" if pairs else f"{time}\n")
    plain = LineBlock("".join(rows).encode(), 1)
    plain.lines = block.lines
    return plain
