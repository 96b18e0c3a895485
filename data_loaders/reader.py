"""Feeds a source's bytes, in chunks of any size, to the parser for its format."""

import codecs
import gzip
import zlib
from collections.abc import Iterator
from pathlib import Path

from charset_normalizer import from_bytes

from data_loaders import registry
from data_loaders.errors import LoadError
from data_loaders.limits import Limits
from data_loaders.parser import Context, Parser
from data_loaders.tables import SourceInfo, Tables

HEAD_BYTES = 64 * 2**10  # the format is told from this much, however the bytes arrive
CHUNK_BYTES = 8 * 2**20


class Reader:
    """One source being read. It pickles between calls; any call may raise LoadError or Reread."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._parser: Parser | None = None
        self._decoder: codecs.IncrementalDecoder | None = None
        self._pending = b""
        self._line = 1

    @property
    def info(self) -> SourceInfo | None:
        """None until the format has been told."""
        return self._parser.info if self._parser else None

    def feed(self, chunk: bytes) -> list[Tables]:
        if self._parser:
            return self._parse(self._parser, chunk)
        self._pending += chunk
        return self.settle() if len(self._pending) >= HEAD_BYTES else []

    def settle(self) -> list[Tables]:
        """Tell the format from what has come so far, for a file that is short and still grows."""
        if self._parser:
            return []
        data, self._pending = self._pending, b""
        if not data.strip():
            raise LoadError("The file is empty.")
        match = from_bytes(data[:HEAD_BYTES], cp_isolation=["utf_8", "utf_16", "cp1252"]).best()
        if match is None:
            raise LoadError("The file is binary, not a log.")
        self._decoder = codecs.getincrementaldecoder(match.encoding)("replace")
        self._parser = registry.open_parser(str(match), self._context)
        return self._parse(self._parser, data)

    def finish(self) -> list[Tables]:
        found = self.settle()
        assert self._parser
        return [*found, self._parser.finish(self._pending, self._line)]

    def _parse(self, parser: Parser, chunk: bytes) -> list[Tables]:
        assert self._decoder
        data = (self._pending + self._decoder.decode(chunk).encode()).replace(b"\r\n", b"\n")
        block, end, self._pending = data.rpartition(b"\n")
        if not end:
            return []
        first_line, self._line = self._line, self._line + block.count(b"\n") + 1
        return [parser.feed(block + end, first_line)]


def is_compressed(path: Path) -> bool:
    """Whether `read_chunks` unpacks this file, so that it can only be read from its start."""
    with path.open("rb") as file:
        return file.read(2) == b"\x1f\x8b"


def read_chunks(path: Path, limits: Limits, offset: int = 0) -> Iterator[tuple[bytes, int]]:
    """Each chunk of a file's content from `offset`, with the position reached in the file."""
    with path.open("rb") as raw:
        raw.seek(offset)
        file = gzip.GzipFile(fileobj=raw) if is_compressed(path) else raw
        size = offset
        try:
            while chunk := file.read(CHUNK_BYTES):
                size += len(chunk)
                if size > limits.file_bytes:
                    raise LoadError(f"The file is over the limit of {limits.file_bytes:,} bytes.")
                yield chunk, raw.tell()
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise LoadError(f"The gzip data is damaged: {error}.") from error
