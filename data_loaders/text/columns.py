"""Tables printed to the console: a header, then a row of numbers for each epoch or step."""

import re
from dataclasses import replace

from wattline.data_loaders.names import role_of, split_of
from wattline.data_loaders.tables import Split
from wattline.data_loaders.text import vocabulary
from wattline.data_loaders.text.layout import LineLayout, Span, ValueSpan
from wattline.data_loaders.text.pairs import NUMBER, Bar

_MAX_CELLS = 60
_MAX_LIST = 10  # the later numbers of a list are left unread
_LEAD = re.compile(r"copypaste: ")
_EPOCH_CELL = re.compile(r"\| {1,9}(?:# (?=Epoch)|[Ee]poch (?=0 {1,9}\|))")  # `# Epoch`, `epoch 3`
_WIDE_CELL = re.compile(r"[^\s|,│┃](?: ?[^\s|,│┃])*+")
_LIST = rf"\[ *{NUMBER}(?:[ ,]+{NUMBER})* *\]"  # as of a score at several cut-offs
_CELL = re.compile(rf"{_LIST}|[^\s|,│┃]++")
_NUMBER_CELL = re.compile(rf"(?P<number>{NUMBER})(?:/0|[%sG])?")
_OTHER_CELL = re.compile(rf"0:0(?::0)?|No|log|-|all|{_LIST}")
_NAME_CELL = re.compile(r"[A-Za-z][\w@()/.% -]{0,40}")
_BOOKKEEPING = ("class", "images", "instances", "labels", "targets", "size", "img_size")
_MEMORY = "gpu_mem"
_SHORT = {"P": "precision", "R": "recall"}


def read_table_line(line: LineLayout, text: str, start: int, bar: Bar | None) -> LineLayout | None:
    """Return the line as a table's header or row, or None if it can be neither."""
    lead = _LEAD.match(text, start)
    if skipped := lead or _EPOCH_CELL.match(text, start):
        start = skipped.end()
    end = len(text[: bar.span[0]].rstrip(": ")) if bar else len(text)
    cells = list(_CELL.finditer(text, start, end))
    if not 2 <= len(cells) <= _MAX_CELLS:
        return None
    numbers = sum(bool(_NUMBER_CELL.fullmatch(cell[0])) for cell in cells)
    others = [cell[0] for cell in cells if _OTHER_CELL.fullmatch(cell[0])]
    has_list = any(cell.startswith("[") for cell in others)
    if numbers + has_list > 1 and numbers + len(others) == len(cells):
        spans = tuple(cell.span() for cell in cells if cell[0] != "log")  # `No log` is one cell
        line = replace(line, kind="row", cells=spans, last_draw_only=bool(bar))
        return replace(line, counter=bar.done, total=bar.total) if bar else line
    wide = list(_WIDE_CELL.finditer(text, start, end))
    cells = wide if len(wide) > 1 else cells
    names = [cell[0] for cell in cells]
    if not all(_NAME_CELL.fullmatch(name) and not re.search(r" 0", name) for name in names):
        return None
    placed = role_of(names[0]) in ("epoch", "step") or names[:2] == ["Class", "Images"] or lead
    if placed and any(vocabulary.is_metric(name) or name == "obj" for name in names):
        return replace(line, kind="header", cells=tuple(cell.span() for cell in cells))
    return None


def _numbers_in(shape: str, cell: Span) -> list[Span]:
    """Return where a cell's number is, or each number of a cell that is a list."""
    if shape[cell[0]] == "[":
        return [it.span("number") for it in _NUMBER_CELL.finditer(shape, *cell)][:_MAX_LIST]
    return [match.span("number")] if (match := _NUMBER_CELL.fullmatch(shape, *cell)) else []


def under_header(row: LineLayout, names: tuple[str, ...], task: str) -> LineLayout:
    """Name a row's cells by the header. `task` tells apart tables that share a header."""
    values: list[ValueSpan] = []
    positions: dict[str, Span] = {}
    placed = role_of(names[0]) in ("epoch", "step")
    if (names[0] == "Class") != row.shape.startswith("all", row.cells[0][0]):
        return replace(row, kind="noise")
    split: Split = "train" if placed else "eval"
    for name, cell in zip(names, row.cells, strict=True):
        if "(" in name and ")" not in name:  # as in `Box(P R mAP50) Mask(P R mAP50)`
            task, _, name = name.partition("(")
        key = name.rstrip(")") if "(" not in name else name
        match = _NUMBER_CELL.fullmatch(row.shape, *cell)
        role, numbers = role_of(key), _numbers_in(row.shape, cell)
        if match and role:
            positions.setdefault(role, match.span("number"))
        elif numbers and not role and key.lower() not in _BOOKKEEPING:
            suffix = " GB" if key.lower() == _MEMORY else ""
            prefix = f"{task} " if task and task != "Box" and not placed else ""
            # A metric after `Validation Loss` is of the validation set too.
            follows = vocabulary.is_metric(re.sub(r"\d+", "0", key)) or not placed
            split = split_of(key) or (split if follows else "train")
            for nth, span in enumerate(numbers, 1):
                value = ValueSpan(_SHORT.get(key, key), span, None, split, split == "eval")
                own_suffix = f" {nth}" if len(numbers) > 1 else suffix
                values.append(replace(value, prefix=prefix, suffix=own_suffix))
    line = replace(row, kind="metrics", values=tuple(values), epoch=positions.get("epoch"))
    if "step" in positions:
        return replace(line, counter=positions["step"], total=None, per="step")
    ultralytics = _MEMORY in map(str.lower, names)
    return replace(line, per="epoch", format="Ultralytics console" if ultralytics else None)
