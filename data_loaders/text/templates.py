"""Gives each line of a text log its template, and reads the numbers of all the lines at once."""

import numpy as np
import pyarrow.compute as pc

from wattline.columns.arrays import Floats, Ints, factorize, rows_by_code
from wattline.data_loaders.durations import UNIT_S
from wattline.data_loaders.mapping_rules import template_key
from wattline.data_loaders.tables import Number, SourceInfo, Template
from wattline.data_loaders.tabular.columns import MEMORY_UNITS
from wattline.data_loaders.text.block import LineBlock, place, places, to_numbers, to_seconds
from wattline.data_loaders.text.headers import Headers, may_be_in_table
from wattline.data_loaders.text.prose import MAX_OTHER_KINDS, OTHERS_LEFT_OUT
from wattline.data_loaders.text.wording import NAME_DIGITS, Wording

MAX_TEMPLATES = 5_000  # whose words name a metric, a position or a split
MAX_NUMBERS = 200  # on one line
OTHER = 0  # the template of the lines that have none of their own
_TOO_MANY = f"The log has over {MAX_TEMPLATES:,} kinds of metric line. Later kinds were not read."
_TOO_LONG = f"Lines with over {MAX_NUMBERS} numbers were not searched for metrics."


class TemplateFinder:
    def __init__(self, info: SourceInfo, is_stated: bool) -> None:
        self.templates = [Template("")]
        self._info, self._is_stated = info, is_stated
        self._ids: dict[str, int] = {}
        self._others = 0
        self._headers = Headers()

    @property
    def takes_any(self) -> bool:
        return self._others < MAX_OTHER_KINDS

    def read(
        self, block: LineBlock, wordings: list[Wording]
    ) -> tuple[Ints, dict[tuple[int, int], Ints], dict[tuple[int, int], Floats]]:
        """Return each row's template, and `Extracted.rows` and `Extracted.values`."""
        variants, texts, shape_ids = self._variants(block, wordings)
        firsts = np.full(len(texts), len(block))
        firsts[variants[::-1]] = np.arange(len(block))[::-1]
        ids = np.full(len(texts), OTHER)
        for at in np.argsort(firsts).tolist():
            if texts[at] and firsts[at] < len(block):
                ids[at] = self._id_of(texts[at], wordings[shape_ids[at]], block, firsts[at])
        of_row = ids[variants]
        rows = {(int(of_row[own[0]]), -1): own for own in rows_by_code(of_row)}
        rows.pop((OTHER, -1), None)
        used = [wordings[at] for at in shape_ids]
        numbers, starts = self._numbers(block, used, ids, variants)
        values = {
            (template, at): numbers[firsts + at]
            for (template, _), own in rows.items()
            for firsts in [starts[own]]
            for at in range(len(self.templates[template].numbers))
        }
        return of_row, rows, values

    def _variants(
        self, block: LineBlock, wordings: list[Wording]
    ) -> tuple[Ints, list[str], list[int]]:
        """Part the rows of a shape by the digits of their names, and by their table's header.

        Returns each row's variant, and each variant's template text and shape.
        """
        variants = block.shape_ids.copy()
        texts, shape_ids = [it.text for it in wordings], list(range(len(wordings)))
        named = np.flatnonzero(np.array([bool(it.names) for it in wordings])[variants])
        for members in rows_by_code(variants[named]):
            rows = named[members]
            wording = wordings[shape_id := int(variants[rows[0]])]
            digits = [
                block.texts(rows, places([place(wording.shape, it)]), 0 * rows)
                for it in wording.names
            ]
            separator = pc.cast(b" ", digits[0].type)
            codes, spellings = factorize(pc.binary_join_element_wise(*digits, separator))
            variants[rows] = codes + len(texts)
            first, *pieces = wording.text.split(NAME_DIGITS)
            for spelling in spellings:
                # A long number in a name is an id, and would give each line a template.
                own = [it if len(it) < 4 else "*" for it in spelling.decode().split()]
                texts.append(first + "".join(map(str.__add__, own, pieces)))
            shape_ids += [shape_id] * len(spellings)
        known: dict[tuple[int, str], int] = {}
        in_table = np.array([NAME_DIGITS not in it and may_be_in_table(it) for it in texts])
        for row in np.flatnonzero(in_table[variants]).tolist():
            at = int(variants[row])
            if (text := self._headers.spelled_out(texts[at])) != texts[at]:
                variants[row] = known.setdefault((at, text), len(texts))
                if variants[row] == len(texts):
                    texts.append(text)
                    shape_ids.append(shape_ids[at])
        return variants, texts, shape_ids

    def _id_of(self, text: str, wording: Wording, block: LineBlock, row: int) -> int:
        """Return a template's id. A new one is added, with this row as its example."""
        if (key := template_key(text)) not in self._ids:
            matters = wording.matters or text != wording.text
            is_full = len(self._ids) - self._others >= MAX_TEMPLATES
            if matters and (is_full or len(wording.numbers) > MAX_NUMBERS):
                if wording.measures:
                    kind, note = ("warning", _TOO_MANY) if is_full else ("assumed", _TOO_LONG)
                    self._info.note(kind, note, [int(block.lines[row])], 0)  # type: ignore[arg-type]
                return OTHER
            if not matters and not (self.takes_any and 0 < len(wording.numbers) <= MAX_NUMBERS):
                return OTHER
            self._others += not matters
            if not self.takes_any:
                self._info.note("assumed", OTHERS_LEFT_OUT)
            self._ids[key] = len(self.templates)
            self.templates.append(_new_template(text, wording, block, row, self._is_stated))
        numbers = self.templates[self._ids[key]].numbers
        for number, own in zip(numbers, wording.numbers, strict=True):
            spelled = wording.shape[slice(*own.span)].lstrip("+-")
            number.has_decimals |= not own.is_clock and bool(spelled.strip("0,_"))
        return self._ids[key]

    def _numbers(
        self, block: LineBlock, wordings: list[Wording], ids: Ints, variants: Ints
    ) -> tuple[Floats, Ints]:
        """Return all the rows' numbers one after another, and where those of each row start."""
        slots = [
            (wording.shape, own, first.unit)
            for wording, template in zip(wordings, ids.tolist(), strict=True)
            for own, first in zip(wording.numbers, self.templates[template].numbers, strict=False)
        ]
        sizes = np.array([len(self.templates[template].numbers) for template in ids.tolist()])
        counts = sizes[variants]
        starts = np.cumsum(counts) - counts
        rows = np.repeat(np.arange(len(block)), counts)
        which = ((np.cumsum(sizes) - sizes)[variants] - starts)[rows] + np.arange(len(rows))
        texts = block.texts(rows, places([place(shape, it.span) for shape, it, _ in slots]), which)
        if any(is_clock := [it.is_clock for _, it, _ in slots]):
            numbers, clocks = np.empty(len(rows)), np.array(is_clock)[which]
            numbers[clocks] = to_seconds(texts.filter(clocks))
            numbers[~clocks] = to_numbers(texts.filter(~clocks))
        else:
            numbers = to_numbers(texts)
        scales = np.array([it.scale * _ratio(it.unit, unit) for _, it, unit in slots])
        return numbers * scales[which] if (scales != 1).any() else numbers, starts


def _ratio(unit: str, wanted: str) -> float:
    """Return what converts one unit to another, so that 900ms and 1.2s are one curve."""
    for sizes in (UNIT_S, MEMORY_UNITS):
        if unit.lower() in sizes and wanted.lower() in sizes:
            return sizes[unit.lower()] / sizes[wanted.lower()]
    return 1.0


def _new_template(
    text: str, wording: Wording, block: LineBlock, row: int, is_stated: bool
) -> Template:
    shape, start = wording.shape, wording.prefix.end
    numbers = []
    for at, number in enumerate(wording.numbers, 1):
        left, right = (len(block.text(row, shape, (start, end))) for end in number.span)
        numbers.append(Number(str(at), number.unit, span=(left, right)))
    example = block.text(row, shape, (start, len(shape)))
    stamp = block.text(row, shape, wording.prefix.stamp.span) if wording.prefix.stamp else ""
    return Template(text, numbers, example, is_stated=is_stated, stamp=stamp)
