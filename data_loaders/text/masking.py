"""Masks text that holds no number, and that would give each line a shape of its own.

That is random ids, and sentences with no number. Each becomes `x000…` of the same length, so that
lines which differ only there share a shape, and a span of that shape still finds the real text.
"""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from wattline.data_loaders.names import EPOCH_KEYS, SPLIT_WORDS, STEP_KEYS

Bytes = NDArray[np.uint8]

# A UUID, or eight or more hexadecimal digits with two letters, which no number has.
_ID = re.compile(
    r"(?<![0-9A-Za-z])(?=[\da-fx]{8})(?<!\d\.)"
    r"(?:[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}"
    r"|(?:\dx)?(?=\d*+[a-f]\d*+[a-f])(?=[a-f]*+\d)[\da-f]{8,}+)(?![0-9A-Za-z]|\.\d)",
    re.A,
)
# The patterns below are RE2's, and see lines in which every digit is 0.
_MAY_HAVE_ID = r"[a-f][0a-f]{4}|[0a-f]{3}[a-f][0a-f]|-[0a-f]{4}-[0a-f]{4}-"
_STAMP = r"[IWEF]?(?:0+[-/.T ])*0+:0+:0+(?:[.,]0+)?(?:Z|[-+]0+:?0*)?"
_LEVEL = r"INFO|DEBUG|WARNING|WARN|ERROR"
_LOGGER = r"(?:0+ [\w/]+\.py:0+|[A-Za-z_][\w.]*(?::[\w<>]+)*)(?:[:\]]| +[-|])"
_PREFIX = rf"(?:\[?(?:{_STAMP}|{_LEVEL}|{_LOGGER})\]?(?: *[-|:])? ?){{0,6}}"
_WORD = r"[(\"']?[A-Za-z](?:[-A-Za-z_.,;!?/'\")]|[A-Za-z_]0+[A-Za-z_])*(?:[A-Za-z_]0+)?"
_PATH = r"[.~]{0,2}/[A-Za-z_.][-\w./]*"
_SENTENCE = rf"^{_PREFIX}\b(?P<words>{_WORD}(?: (?:{_WORD}|[A-Za-z]0+|{_PATH})){{4,}}) ?\n$"
_POSITIONS = "|".join([*STEP_KEYS, *EPOCH_KEYS, "class"]).replace("_", "[ _]")
# With one of these a sentence may be an event, a heading or a table's header. A new rule for
# lines that have no number needs its word here.
_MEANINGFUL = (
    r"Error|Exception|Interrupt|Killed|CANCELLED|Namespace|\w\("
    r"|(?i:memory|exhausted|\boom|segmentation|dumped|resum|\bsav(?:e|ing)|complete|finished|done"
    r"|\b(?:begin|start|running|evaluat[ei]|validat[ei]|testing|result|metrics|summary|performance)"
    r"|scores|config|arguments|\bargs\b|options|hyper.?param|settings|environment|hparams"
    r"|\b(?:nan|inf|infinity)\b|(?:epoch|step|iter|\bep)0|simulated|copypaste|\bbest|stopp|\bfinal)"
    rf"|(?:^|[^a-z] |[\]:])(?i:(?:(?:{'|'.join(SPLIT_WORDS)})[ _/]?)?(?:{_POSITIONS})[^a-z])"
)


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


def mask_sentences(lines: pa.Array) -> Bytes | None:
    """Return the lines' bytes with their plain sentences masked, or None if they have none."""
    rows = np.flatnonzero(pc.match_substring_regex(lines, _SENTENCE))
    if len(rows):
        rows = rows[~np.asarray(pc.match_substring_regex(lines.take(rows), _MEANINGFUL))]
    if not len(rows):
        return None
    text, offsets = bytes_and_offsets(lines)
    spans = pc.extract_regex_span(lines.take(rows), _SENTENCE).field("words")
    starts = offsets[rows] + np.asarray(spans.flatten())[::2]
    edges = np.zeros(len(text), np.int8)
    edges[starts], edges[offsets[rows + 1] - 1] = 1, -1
    text = np.where(np.cumsum(edges, dtype=np.int8), np.uint8(ord("0")), text)
    text[starts] = ord("x")
    return text


def bytes_and_offsets(lines: pa.Array) -> tuple[Bytes, NDArray[np.int64]]:
    offsets = np.frombuffer(lines.buffers()[1], np.int64, len(lines) + 1)
    return np.frombuffer(lines.buffers()[2], np.uint8, offsets[-1]), offsets
