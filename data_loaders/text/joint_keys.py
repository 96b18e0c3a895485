"""Gives each number its own key where one key names several, as in `loss/acc: 0.5/0.9`."""

import re
from collections.abc import Iterable
from dataclasses import replace

from wattline.data_loaders.text import vocabulary
from wattline.data_loaders.text.pairs import KeyedNumber

_WORD = r"[\w@.-]{1,30}+"
_JOINT = re.compile(rf"(?<![\w@.-]){_WORD}(?:(?: ?/ ?| and ){_WORD})+")
_PART = re.compile(rf"(?!and )(?<![\w@.-]){_WORD}")
_SHORT = {"P": "precision", "R": "recall"}


def part_joint_keys(found: Iterable[KeyedNumber]) -> list[KeyedNumber]:
    pairs = list(found)
    for at, pair in enumerate(pairs):
        end = at + 1
        while pair.key and end < len(pairs) and _is_next_in_list(pairs[end]):
            end += 1
        if end > at + 1:
            pairs[at:end] = _with_own_keys(pairs[at:end])
    return pairs


def _is_next_in_list(pair: KeyedNumber) -> bool:
    return not (pair.key or pair.opener) and pair.label.strip() in ("", ",", "/")


def _with_own_keys(pairs: list[KeyedNumber]) -> list[KeyedNumber]:
    """The words around the joint part, as in `train/val loss`, belong to each of the keys."""
    key, start = pairs[0].key, pairs[0].key_span[0]
    joint = _JOINT.search(key)
    parts = list(_PART.finditer(key, *joint.span())) if joint else []
    if not joint or len(parts) != len(pairs):
        return pairs
    before, after = key[: joint.start()], key[joint.end() :]
    named: list[KeyedNumber] = []
    for pair, part in zip(pairs, parts, strict=True):
        own, label = before + _SHORT.get(part[0], part[0]) + after, pairs[0].label * (not named)
        span = (start + part.start(), start + part.end())
        if "0" in part[0]:  # its digits are read from each line, so the key must lie in one piece
            own, label = part[0], label + before
        elif "0" in own:
            own, label, span = (
                after.strip(),
                label + part[0],
                (start + joint.end(), start + len(key)),
            )
        named.append(replace(pair, key=own, key_span=span, label=label, explicit=True))
    # Without a slash between the numbers, `train/loss 0.5 0.6` is one key.
    has_slashes = all(pair.label.strip() == "/" for pair in pairs[1:])
    return named if has_slashes or all(vocabulary.is_metric(it.key) for it in named) else pairs
