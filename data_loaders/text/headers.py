"""Tables printed to the console. A row gets the template of a line that spells out its header.

Under the header `Epoch  Loss`, the row `3  0.5` has the template `Epoch: {} | Loss: {}`.
"""

import re
from functools import lru_cache

from wattline.data_loaders import vocabulary

_MAX_CELLS = 60
_BORDERS = "|│┃"
_CELL = re.compile(r"\[[{} ,]+\]|No log|\{\} ?/ ?\{\}|[^\s,]+")
_WIDE_CELL = re.compile(r"[^\s,](?: ?[^\s,])*+")
_SPLIT_CELL = re.compile(r"(?i)(?:(?:train|val|valid|test) )?[^\s,]+")
_NAME = re.compile(r"(?:# )?[^\W\d][\w@()/.%:+ -]{0,40}")
_NUMBER_CELL = re.compile(r"(?i)(?:epoch )?[\[(]?\{\}[{} ,/\])±+-]*")
_NO_VALUE = ("No log", "-", "None", "N/A")
_SHORT = {"P": "precision", "R": "recall"}


class Headers:
    """Remembers the last header with each number of cells."""

    def __init__(self) -> None:
        self._by_length: dict[int, list[str]] = {}
        self._task = ""  # Detectron2 prints the same header for boxes and for masks

    def spelled_out(self, text: str) -> str:
        """Return a row's template with its header's names put in, and any other as it is."""
        if text.startswith("copypaste: Task: "):
            self._task = text.split()[-1]
        for header in header_names(text):
            self._by_length.pop(len(header), None)  # so that the latest comes last
            self._by_length[len(header)] = _with_tasks(header, self._task * ("copypaste" in text))
        if not (cells := row_cells(text)):
            return text
        # The header may have no name for the labels that start the rows.
        labels = [cell for cell in cells if "{}" not in cell and cell not in _NO_VALUE]
        bare = [cell for cell in cells if cell not in labels]
        fitting = (
            it for it in reversed(self._by_length.values()) if len(it) in (len(cells), len(bare))
        )
        if not (names := next(fitting, None)):
            return text
        cells = cells if len(cells) == len(names) else bare
        pairs = [f"{name}: {cell}" for name, cell in zip(names, cells, strict=True) if "{}" in cell]
        bar = text[text.index(" |bar|") :] if " |bar|" in text else ""
        return (
            " | ".join([" ".join(labels), *pairs] if labels else pairs).replace(
                ": epoch {}", ": {}"
            )
            + bar
        )


def may_be_in_table(text: str) -> bool:
    return bool(row_cells(text) or header_names(text)) or text.startswith("copypaste: ")


def _cells(text: str, cell: re.Pattern[str]) -> list[str]:
    text = text.partition(" |bar|")[0].removeprefix("copypaste: ").rstrip(": ")
    if sum(map(text.count, _BORDERS)) > 1:
        return [it.strip() for it in re.split(f"[{_BORDERS}]", text) if it.strip()]
    return cell.findall(text)


@lru_cache(maxsize=4096)
def row_cells(text: str) -> list[str]:
    """Return the cells of a line of bare numbers, which a word or two may label."""
    cells = _cells(text, _CELL) if text.count("{}") > 1 else []
    numbers = [bool(_NUMBER_CELL.fullmatch(cell)) or cell in _NO_VALUE for cell in cells]
    words = [cell for cell, is_number in zip(cells, numbers, strict=True) if not is_number]
    if len(words) > 2 or sum(numbers) <= max(len(words), 1) or len(cells) > _MAX_CELLS:
        return []
    has_keys = any(
        "{}" in it or it.endswith((":", "=")) or vocabulary.is_metric(it) for it in words
    )
    return [] if has_keys else cells


@lru_cache(maxsize=4096)
def header_names(text: str) -> list[list[str]]:
    """Return each way to cut a line into a header's names. `Val Loss` may be one name or two."""
    found = []
    for cell in (_CELL, _SPLIT_CELL, _WIDE_CELL) if "{}" not in text.partition(" |bar|")[0] else ():
        names = _cells(text, cell)
        if 2 <= len(names) <= _MAX_CELLS and all(map(_NAME.fullmatch, names)):
            known = sum(map(vocabulary.matters, names))
            if any(map(vocabulary.is_metric, names)) and 4 * known >= len(names):
                found.append([name.removeprefix("# ") for name in names])
    return found


def _with_tasks(names: list[str], task: str) -> list[str]:
    """Tell apart the names in `Box(P R mAP50) Mask(P R mAP50)`. Boxes keep the plain ones."""
    found = []
    for name in names:
        if "(" in name and ")" not in name:
            task, _, name = name.partition("(")
        name = name if "(" in name else name.rstrip(")")
        found.append(f"{task} " * (task not in ("", "Box")) + _SHORT.get(name, name))
    return found
