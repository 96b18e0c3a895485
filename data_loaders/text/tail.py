"""Tells whether a last line with no line end is whole or was cut off."""

import re
from collections.abc import Sequence

_DANGLING = re.compile(r"(?:[:=]|0[eE][-+]?|[:=] ?-?0\.|[:=] ?-)$")


def _shape(line: str) -> str:
    return re.sub(r"[0-9]+", "0", " ".join(line.split()))


def _decimals(line: str) -> int:
    """Count the digits that a line ends with."""
    return len(line) - len(line.rstrip("0123456789"))


def is_cut_off(tail: str, earlier: Sequence[str]) -> bool:
    """Whether a last line is shorter than the metric lines before it."""
    shape = _shape(tail)
    shapes = [_shape(line) for line in earlier]
    same_shape = [line for line, other in zip(earlier, shapes, strict=True) if other == shape]
    if not same_shape:
        return bool(_DANGLING.search(shape[-8:])) or any(it.startswith(shape) for it in shapes)
    widths = {_decimals(line.rstrip()) for line in same_shape}
    fixed_width = len(same_shape) > 1 and len(widths) == 1 and shape.endswith((".0", "e-0", "E-0"))
    return fixed_width and _decimals(tail.rstrip()) < widths.pop()
