"""The parser for any format whose lines can be turned into records of named cells."""

from collections.abc import Iterable, Iterator
from typing import ClassVar, Self

from wattline.data_loaders.lines import whole_lines
from wattline.data_loaders.parser import Parser, ReadContext
from wattline.data_loaders.tables import Fact, SourceInfo, Tables
from wattline.data_loaders.tabular.cells import Cells, Record
from wattline.data_loaders.tabular.rows import CUT_OFF, RowReader

Records = Iterator[tuple[int, Record]]  # each with its line


class RecordParser(Parser):
    """Cuts one format's lines into records, under names that the column matcher knows."""

    FORMAT: ClassVar[str]
    _rows: RowReader

    def __init__(self, context: ReadContext) -> None:
        self.info, self.context, self.limits = SourceInfo(self.FORMAT), context, context.limits
        self.facts: list[Fact] = []

    @classmethod
    def open(cls, head: str, context: ReadContext) -> Self:
        """Return a parser. The records of the file's head decide what each column is."""
        parser, first = cls(context), Cells.of_records(cls(context).first_records(head))
        parser._rows = RowReader(first, parser.info, context, any_metrics=True)
        return parser

    def cut(self, text: str, line: int) -> Iterable[Record]:
        """Yield the records that this line completes. A whole document overrides `records`."""
        raise NotImplementedError

    def is_whole(self, tail: str) -> bool:
        """Whether a last line with no line end can be trusted."""
        return False

    def records(self, text: str, first_line: int) -> Records:
        for line, one in enumerate(text.split("\n"), first_line):
            for record in self.cut(one, line) if one.strip() else ():
                if record:
                    yield line, record

    def first_records(self, head: str) -> Records:
        return self.records("\n".join(whole_lines(head)), 1)

    def last_records(self, tail: str, line: int) -> Records:
        if self.is_whole(tail):
            yield from self.records(tail, line)
        elif tail.strip():
            self.info.note("skipped", CUT_OFF, [line])

    def feed(self, block: bytes, first_line: int) -> Tables:
        return self._read(self.records(block.decode(), first_line))

    def finish(self, tail: bytes, line: int) -> Tables:
        return self._rows.finish(self._read(self.last_records(tail.decode(), line)))

    def _read(self, records: Records) -> Tables:
        found = self._rows.read(Cells.of_records(records))
        found.facts, self.facts = sorted(self.facts + found.facts, key=lambda it: it.line), []
        return found
