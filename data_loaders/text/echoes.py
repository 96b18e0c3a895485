"""Drops the values that a sentence only repeats, as in `Saving the model, val loss 0.25`."""

from dataclasses import replace

import numpy as np

from wattline.data_loaders.errors import Reread
from wattline.data_loaders.names import tidy
from wattline.data_loaders.parser import ReadContext
from wattline.data_loaders.text.block import Ints
from wattline.data_loaders.text.layout import LineLayout, ValueSpan

_Identity = tuple[str, str]  # a metric's name and its split, which is empty if the line has none


def _identity(value: ValueSpan) -> _Identity:
    return tidy(value.key).name, value.split or ""


class EchoFilter:
    """A value in such a sentence is drawn only if no plain line gives that metric."""

    def __init__(self, context: ReadContext) -> None:
        self._plain: set[_Identity] = set(map(tuple, context.hints.get("plain_metrics", ())))
        self._kept: set[_Identity] = set()

    def apply(self, layouts: list[LineLayout], ids: Ints) -> None:
        """Edit `layouts` in place. Raises Reread if values that were kept turn out to be echoes."""
        used = [at for at in np.flatnonzero(np.bincount(ids)).tolist() if layouts[at].values]
        values = [value for at in used for value in layouts[at].values]
        self._plain |= {_identity(value) for value in values if not value.may_echo}
        if any(map(self._is_echo, self._kept)):
            raise Reread(plain_metrics=sorted(self._plain))
        for at in used:
            layout = layouts[at]
            kept = [v for v in layout.values if not (v.may_echo and self._is_echo(_identity(v)))]
            self._kept |= {_identity(value) for value in kept if value.may_echo}
            if not kept:
                layouts[at] = replace(layout, kind="noise", values=(), epoch=None, counter=None)
            elif len(kept) < len(layout.values):
                layouts[at] = replace(layout, values=tuple(kept))

    def _is_echo(self, identity: _Identity) -> bool:
        name, split = identity
        # An unlabelled loss is the training loss, but an unlabelled score may be of either split.
        same = {split, ""} if split == "train" or "loss" not in name else {split}
        return any((name, it) in self._plain for it in (same if split else ("", "train", "eval")))
