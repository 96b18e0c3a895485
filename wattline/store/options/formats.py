"""The remembered formats of a data folder, which all its runs are read by."""

import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

from filelock import FileLock

from wattline.data_loaders.mapping.formats import find_format, marks_of
from wattline.data_loaders.mapping.reading import FileReading
from wattline.data_loaders.mapping_rules import Format, Mapping, combined
from wattline.data_loaders.tables import Template
from wattline.store.documents import UNDO_S, file_mark, new_id, read_document, write_document
from wattline.store.errors import DamagedError, NotFoundError


@dataclass
class _Document:
    formats: list[Format]


class FormatStore:
    """Keeps what users said on the card, so that the next log of that format needs no answer."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._in_use = lru_cache(maxsize=1)(
            lambda *_stamp: tuple(it for it in self.listed() if not it.forgotten_at)
        )

    def listed(self) -> list[Format]:
        """Return all the formats, forgotten ones too. Raises DamagedError."""
        return read_document(self._path, _Document).formats if self._path.exists() else []

    def in_use(self) -> tuple[Format, ...]:
        """Return the formats that are not forgotten. If the file is damaged, there are none."""
        with suppress(OSError, DamagedError):
            status = self._path.stat()
            return self._in_use(status.st_ino, file_mark(status))
        return ()

    def remember(
        self, reading: FileReading, said: Mapping, about: Iterable[Template], name: str
    ) -> None:
        """Put what the user `said` about some templates on top of a log's format.

        If the log has no format yet, it gets a new one with this `name`.
        """
        with self._edit() as formats:
            in_use = {key: it for key, it in formats.items() if not it.forgotten_at}
            # Another edit may have made the format since the log was read.
            known = in_use.get(reading.format_id or "") or find_format([*in_use.values()], reading)
            marks = marks_of([*about, *(line.template for line in reading.drawn)])
            known = known or Format(new_id(), Mapping(), tuple(sorted(marks)), name)
            formats[known.id] = replace(known, mapping=combined([known.mapping, said]))

    def set_forgotten(self, format_id: str, forgotten: bool) -> None:
        with self._edit() as formats:
            if format_id not in formats:
                raise NotFoundError("There is no such format.")
            at = time.time() if forgotten else None
            formats[format_id] = replace(formats[format_id], forgotten_at=at)

    @contextmanager
    def _edit(self) -> Iterator[dict[str, Format]]:
        """Change the formats as they are now, so that two people's changes both hold."""
        with FileLock(self._path.with_suffix(".lock")):
            now = time.time()
            formats = {it.id: it for it in self.listed() if now - (it.forgotten_at or now) < UNDO_S}
            yield formats
            write_document(self._path, _Document(list(formats.values())))
