"""The parser for any format whose lines can be turned into records of named cells."""

from collections.abc import Callable, Iterator
from typing import ClassVar

from wattline.data_loaders.limits import Limits
from wattline.data_loaders.lines import whole_lines
from wattline.data_loaders.parser import Parser, ReadContext
from wattline.data_loaders.tables import Fact, SourceInfo, Tables
from wattline.data_loaders.tabular.cells import Cells, Record
from wattline.data_loaders.tabular.rows import CUT_OFF, RowReader


class RecordCutter:
    """Cuts one format's lines into records, under names that the column matcher knows."""

    FORMAT: ClassVar[str]

    def __init__(self, limits: Limits) -> None:
        self.limits = limits
        self.info = SourceInfo(self.FORMAT)
        self.facts: list[Fact] = []

    def cut(self, text: str, line: int) -> Record | None:
        """The record that this line completes, if any. A whole document overrides `records`."""
        raise NotImplementedError

    def is_whole(self, tail: str) -> bool:
        """Whether a last line with no line end can be trusted."""
        return False

    def records(self, text: str, first_line: int) -> Iterator[tuple[int, Record]]:
        for line, one in enumerate(text.split("\n"), first_line):
            if one.strip() and (record := self.cut(one, line)):
                yield line, record

    def first_records(self, head: str) -> Iterator[tuple[int, Record]]:
        """Return the records of the file's head, which decide what each column is."""
        return self.records("\n".join(whole_lines(head)), 1)

    def last_records(self, tail: str, line: int) -> Iterator[tuple[int, Record]]:
        if self.is_whole(tail):
            yield from self.records(tail, line)
        elif tail.strip():
            self.info.note("skipped", CUT_OFF, [line])


class RecordParser(Parser):
    """Runs a `RecordCutter` over a file, and turns its records into tables with a `RowReader`."""

    def __init__(
        self, cutter: Callable[[Limits], RecordCutter], head: str, context: ReadContext
    ) -> None:
        self._cutter = cutter(context.limits)
        self.info = self._cutter.info
        first = Cells.of_records(cutter(context.limits).first_records(head))
        self._rows = RowReader(first, self.info, context, any_metrics=True)

    def feed(self, block: bytes, first_line: int) -> Tables:
        return self._read(self._cutter.records(block.decode(), first_line))

    def finish(self, tail: bytes, line: int) -> Tables:
        return self._rows.finish(self._read(self._cutter.last_records(tail.decode(), line)))

    def _read(self, records: Iterator[tuple[int, Record]]) -> Tables:
        found = self._rows.read(Cells.of_records(records))
        found.facts, self._cutter.facts = self._cutter.facts + found.facts, []
        found.facts.sort(key=lambda fact: fact.line)
        return found
