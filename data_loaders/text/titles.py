"""Finds lines such as `=== Baseline ===` or `Fold 2/5`, which may name the training below them."""

import re
from collections.abc import Sequence

import numpy as np

from wattline.data_loaders.text.block import Ints, LineBlock
from wattline.data_loaders.text.layout import LineLayout

_MAX_TITLES, _MAX_CHARS = 2_000, 120
_RULE = "=#*~>< -"
_TITLE = re.compile(
    r"(?:[=#*~>-]{2,} ?[a-z].*[=#*~<-]{2}"
    r"|(?:[=#*~>-]+ ?)?(?:(?:starting|running|training|begin|start) )?"
    r"(?:fold|trial|seed|run|experiment|stage|model)"
    r"(?: #?0(?: ?(?:of|/) ?0)?(?:[:,] .*)?| ?[:=] ?[\w.-]+))",
    re.IGNORECASE,
)
# These recur within one training.
_PART_OF_A_TRAINING = re.compile(
    r"epoch|eval|valid|test|result|summary|config|argum", re.IGNORECASE
)


def note_titles(
    titles: dict[int, str], block: LineBlock, layouts: Sequence[LineLayout], ids: Ints
) -> None:
    """Add a block's titles to `SourceInfo.titles`."""
    is_title = [_is_title(layout) for layout in layouts]
    if len(titles) < _MAX_TITLES and any(is_title):
        for row in np.flatnonzero(np.array(is_title)[ids])[: _MAX_TITLES - len(titles)].tolist():
            layout = layouts[ids[row]]
            text = block.text(row, layout.shape, (layout.body, len(layout.shape)))
            titles[int(block.lines[row])] = text.strip().strip(_RULE)


def _is_title(layout: LineLayout) -> bool:
    if layout.values or len(layout.shape) - layout.body > _MAX_CHARS:
        return False
    body = layout.shape[layout.body :].strip()
    return bool(_TITLE.fullmatch(body)) and not _PART_OF_A_TRAINING.search(body)
