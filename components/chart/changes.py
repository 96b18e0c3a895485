"""Leaves out of a figure what the browser already has from an earlier one.

assets/drawing.js puts it together again.
"""

from base64 import b64decode, b64encode
from typing import Any

import numpy as np

PROBE_BYTES = 48
SHORT_CHARS = 400


def changes(new: Any, held: Any, name: str = "") -> Any:
    """Returns `new`, with each long array or path as a stretch of the held one and two new ends."""
    if isinstance(new, dict) and isinstance(held, dict):
        return {key: changes(value, held.get(key), key) for key, value in new.items()}
    if isinstance(new, list) and isinstance(held, list):
        return [*map(changes, new, held), *new[len(held) :]]
    if not (isinstance(new, str) and isinstance(held, str) and len(new) > SHORT_CHARS):
        return new
    if name == "bdata" and (found := _splice(b64decode(new), b64decode(held))):
        head, start, end, tail = found
        ends = b64encode(head).decode(), b64encode(tail).decode()
        return {"reuse": [ends[0], start, end, ends[1]], "packed": True}
    if name == "path" and (found := _splice(new.encode(), held.encode())):
        head, start, end, tail = found
        return {"reuse": [head.decode(), start, end, tail.decode()]}
    return new


def _splice(new: bytes, held: bytes) -> tuple[bytes, int, int, bytes] | None:
    """Finds a stretch of `held` in the middle of `new`, and returns it with what surrounds it."""
    middle = len(new) // 2
    if (at := held.find(new[middle : middle + PROBE_BYTES])) < 0:
        return None
    before = _shared_length(new[:middle][::-1], held[:at][::-1])
    after = _shared_length(new[middle:], held[at:])
    return new[: middle - before], at - before, at + after, new[middle + after :]


def _shared_length(one: bytes, other: bytes) -> int:
    length = min(len(one), len(other))
    differs = np.frombuffer(one[:length], np.uint8) != np.frombuffer(other[:length], np.uint8)
    return int(np.append(differs, True).argmax())
