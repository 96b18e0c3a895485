"""Finds the word that names a split, and gives that split to a line's values."""

import re
from dataclasses import replace

from wattline.data_loaders.names import SPLIT_WORDS
from wattline.data_loaders.text import vocabulary
from wattline.data_loaders.text.layout import LineLayout, ValueSpan

_SAME_WORD = {"验证": "val", "测试": "test", "testing": "test"}


def split_word(text: str) -> str | None:
    """Return the last word in a text that names a split, or `test` if that is among them."""
    found = [word.lower() for word in vocabulary.SPLIT_WORD.findall(vocabulary.hide_hosts(text))]
    found = [_SAME_WORD.get(word, re.sub("[- ]", "", word)) for word in found]
    return "test" if "test" in found else found[-1] if found else None


def with_split(value: ValueSpan, word: str | None) -> ValueSpan:
    """Give a value the split that a word such as `Validation` names, unless it has its own."""
    if value.split or not word:
        return value
    split = SPLIT_WORDS[word]
    return replace(value, split=split, prefix=f"{word} " if split == "eval" else "")


def all_with_split(layout: LineLayout, word: str | None, stated: bool = True) -> LineLayout:
    """Give a heading's split to all of a line's values, except a learning rate."""
    values = (
        it if vocabulary.is_learning_rate(it.key) else with_split(it, word) for it in layout.values
    )
    return replace(
        layout, values=tuple(it if stated else replace(it, split_stated=False) for it in values)
    )
