"""Looks into an open file, without parsing it."""

import gzip
import io
import zlib
from contextlib import suppress
from typing import BinaryIO

GZIP, ZIP = b"\x1f\x8b", b"PK"
_LONGEST_LINE_BYTES = 2**20


def read_at(file: BinaryIO, offset: int, size: int) -> bytes:
    file.seek(offset)
    return file.read(size)


def size_of(file: BinaryIO) -> int:
    return file.seek(0, io.SEEK_END)


def is_compressed(file: BinaryIO) -> bool:
    return read_at(file, 0, 2) in (GZIP, ZIP)


def is_document(file: BinaryIO, name: str) -> bool:
    """Whether a file can only be read whole: it is compressed, YAML or one JSON document."""
    if not name.lower().endswith(".json"):
        return name.lower().endswith((".yaml", ".yml")) or is_compressed(file)
    first_line, ended, _ = read_at(file, 0, _LONGEST_LINE_BYTES).lstrip().partition(b"\n")
    return is_compressed(file) or not (ended and first_line.rstrip().endswith(b"}"))


def unpacked_head(file: BinaryIO, size: int) -> bytes:
    """Return a gzip file's first bytes; none if it is no such file, damaged or unfinished."""
    file.seek(0)
    with suppress(EOFError, gzip.BadGzipFile, zlib.error):
        return gzip.GzipFile(fileobj=file, mode="rb").read(size)
    return b""
