"""Masks random ids, which would give each line a shape of its own.

Each becomes `x000…` of the same length, so that lines which differ only there share a shape, and
a span of that shape still finds the real text.
"""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

Bytes = NDArray[np.uint8]

# A UUID, or eight or more hexadecimal digits with two letters, which no number has.
_ID = re.compile(
    r"(?<![0-9A-Za-z])(?=[\da-fx]{8})(?<!\d\.)"
    r"(?:[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}"
    r"|(?:\dx)?(?=\d*+[a-f]\d*+[a-f])(?=[a-f]*+\d)[\da-f]{8,}+)(?![0-9A-Za-z]|\.\d)",
    re.A,
)
# This pattern is RE2's, and sees lines in which every digit is 0.
_MAY_HAVE_ID = r"[a-f][0a-f]{4}|[0a-f]{3}[a-f][0a-f]|-[0a-f]{4}-[0a-f]{4}-"


def without_ids(text: str) -> str:
    return _ID.sub(lambda found: "x".ljust(len(found[0]), "0"), text)


def mask_ids(lines: pa.Array) -> Bytes | None:
    """Return the lines' bytes with their ids masked, or None if they have none."""
    chosen = np.asarray(pc.match_substring_regex(lines, _MAY_HAVE_ID))
    if not chosen.any():
        return None
    text, offsets = bytes_and_offsets(lines)
    text, in_chosen = text.copy(), np.repeat(chosen, np.diff(offsets))
    masked = without_ids(text[in_chosen].tobytes().decode("latin-1"))
    text[in_chosen] = np.frombuffer(masked.encode("latin-1"), np.uint8)
    return text


def bytes_and_offsets(lines: pa.Array) -> tuple[Bytes, NDArray[np.int64]]:
    offsets = np.frombuffer(lines.buffers()[1], np.int64, len(lines) + 1)
    return np.frombuffer(lines.buffers()[2], np.uint8, offsets[-1]), offsets
