"""Keeps apart the lines that differ only in a label, such as one line for each class."""

import re
from dataclasses import replace

import numpy as np

from wattline.data_loaders.errors import Reread
from wattline.data_loaders.names import SPLIT_WORDS, words
from wattline.data_loaders.parser import ReadContext
from wattline.data_loaders.tables import SourceInfo
from wattline.data_loaders.text.block import Ints, LineBlock, previous
from wattline.data_loaders.text.layout import LineLayout
from wattline.data_loaders.text.measures import CLASS_WORD

_MAX_LABELS = 200
_TOO_MANY = f"Lines for single classes were left out after the first {_MAX_LABELS} classes."
_NUMBERED = re.compile(rf"{CLASS_WORD.pattern}[\W_]{{0,3}}0|@0")
_WHOLE = {"all", "overall", "mean", "total", "avg", "average", "summary", "global", "macro"}
_FILLER = {*SPLIT_WORDS, "results", "result", "metrics", "set", "info"}


def _label_words(text: str) -> list[str]:
    return [word for word in words(text) if word not in _FILLER]


def _keys(layout: LineLayout) -> str:
    return "|".join(f"{value.split} {value.prefix}{value.key}" for value in layout.values)


class RowLabels:
    """Labels matter once two lines in a row have the same keys and different labels."""

    def __init__(self, context: ReadContext, info: SourceInfo) -> None:
        self._info = info
        self._labelled: set[str] = set(context.hints.get("labelled_keys", ()))
        self._labels: set[str] = set()
        self._last = ("", "")  # the keys and the label of the last line with any values

    def apply(self, block: LineBlock, layouts: list[LineLayout], ids: Ints) -> None:
        """Add each such line's label to its keys, in place. May raise Reread."""
        labels = [it.shape[slice(*it.label)] if it.label and it.values else "" for it in layouts]
        if not any(labels):
            self._last = ("", "") if len(self._with_values(layouts, ids)) else self._last
            return
        kinds = [
            (_keys(it), " ".join(_label_words(label))) if label else ("", "")
            for it, label in zip(layouts, labels, strict=True)
        ]
        self._watch(kinds, self._with_values(layouts, ids))
        marked = [keys in self._labelled or bool(_NUMBERED.search(label)) for keys, label in kinds]
        variants: dict[tuple[int, str], int] = {}
        for row in np.flatnonzero(np.array(marked)[ids]).tolist():
            layout = layouts[ids[row]]
            variant = (ids[row], block.text(row, layout.shape, layout.label))
            if variant not in variants:
                variants[variant] = len(layouts)
                layouts.append(self._with_label(layout, _label_words(variant[1])))
            ids[row] = variants[variant]

    @staticmethod
    def _with_values(layouts: list[LineLayout], ids: Ints) -> Ints:
        return ids[np.flatnonzero(np.array([bool(it.values) for it in layouts])[ids])]

    def _watch(self, kinds: list[tuple[str, str]], ids: Ints) -> None:
        kinds = [*kinds, self._last]
        before = previous(ids.astype(float), len(kinds) - 1).astype(np.int64)
        found = set()
        for pair in np.unique(before * len(kinds) + ids).tolist():
            (keys, label), (next_keys, next_label) = (kinds[at] for at in divmod(pair, len(kinds)))
            if keys == next_keys and label and next_label and label != next_label:
                found.add(keys)
        if not found <= self._labelled:
            raise Reread(labelled_keys=sorted(found | self._labelled))
        self._last = kinds[ids[-1]] if len(ids) else self._last

    def _with_label(self, layout: LineLayout, label: list[str]) -> LineLayout:
        if _WHOLE.issuperset(set(label) - {"class", "classes"}):
            return layout
        suffix = " " + " ".join(label)
        if len(self._labels) >= _MAX_LABELS and suffix not in self._labels:
            self._info.note("assumed", _TOO_MANY)
            return replace(layout, values=())
        self._labels.add(suffix)
        values = tuple(replace(value, suffix=value.suffix + suffix) for value in layout.values)
        return replace(layout, values=values)
