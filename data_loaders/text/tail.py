"""Tells whether a last line with no line end is whole or was cut off."""

import re
from collections.abc import Sequence

_DANGLING = re.compile(r"(?:[:=]|0[eE][-+]?|[:=] ?-?0\.|[:=] ?-)$")


def _shape(line: str) -> str:
    return re.sub(r"[0-9]+", "0", " ".join(line.split()))


def _decimals(line: str) -> int:
    """Count the digits that a line ends with."""
    return len(line) - len(line.rstrip("0123456789"))


def is_cut_off(tail: str, earlier: Sequence[str], fewest_alike: int = 2) -> bool:
    """Whether a last line, or a table's last cell, is shorter than those before it.

    It takes `fewest_alike` of them to show that every number has as many decimals.
    """
    shape = _shape(tail)
    shapes = [_shape(line) for line in earlier]
    same_shape = [line for line, other in zip(earlier, shapes, strict=True) if other == shape]
    if not same_shape:
        return bool(_DANGLING.search(shape[-8:])) or any(it.startswith(shape) for it in shapes)
    widths = {_decimals(line.rstrip()) for line in same_shape}
    is_fixed = len(widths) == 1 and shape.endswith((".0", "e-0", "E-0"))
    return is_fixed and len(same_shape) >= fewest_alike and _decimals(tail.rstrip()) < widths.pop()
