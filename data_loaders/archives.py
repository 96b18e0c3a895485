"""Recognises zip and tar archives, lists their files, and says why one cannot be unpacked."""

import bz2
import gzip
import lzma
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from io import FileIO
from pathlib import Path
from typing import IO, NamedTuple, Self

# What the libraries raise for an archive that is cut off, damaged or locked.
UNREADABLE = (
    *(zipfile.BadZipFile, tarfile.TarError, gzip.BadGzipFile, zlib.error, lzma.LZMAError),
    *(EOFError, RuntimeError, ValueError),
)
_ZIP = (b"PK\x03\x04", b"PK\x05\x06")  # the second starts an empty one
_DECOMPRESSORS = {b"\x1f\x8b": gzip.open, b"BZh": bz2.open, b"\xfd7zXZ": lzma.open}
_TAR_MAGIC = slice(257, 263)
_LONGEST_TAR_HEADER = 2**20


class ArchiveMember(NamedTuple):
    name: str
    size: int  # it yields no more than this
    open: Callable[[], IO[bytes] | None]
    is_file: bool
    must_pass: bool  # in a tar, its bytes must be unpacked even to skip it


class _BoundedTarInfo(tarfile.TarInfo):
    def _proc_member(self, archive: tarfile.TarFile) -> Self:
        """tarfile holds an extended header in memory, whatever size it declares."""
        if self.type in b"xXgLK" and self.size > _LONGEST_TAR_HEADER:
            raise tarfile.ReadError("a header is too long")
        return super()._proc_member(archive)  # type: ignore[misc,no-any-return]


def is_archive(path: Path) -> bool:
    """Whether this is a tar, or a zip of files and not a workbook or a PyTorch checkpoint."""
    names = _zip_names(path)
    is_checkpoint = all(any(it.endswith(end) for it in names) for end in ("/data.pkl", "/version"))
    return _is_tar(path) or (bool(names) and not is_checkpoint and not is_workbook(path))


def is_workbook(path: Path) -> bool:
    return "xl/workbook.xml" in _zip_names(path)


def members(path: Path) -> Iterator[ArchiveMember]:
    """Yield an archive's entries in order. Each can be opened until the next is asked for."""
    if _is_tar(path):
        with tarfile.open(path, tarinfo=_BoundedTarInfo) as tar:
            for entry in tar:
                opener = partial(tar.extractfile, entry)
                yield ArchiveMember(entry.name, entry.size, opener, entry.isfile(), True)
        return
    with zipfile.ZipFile(path) as archive:
        for it in archive.infolist():
            yield ArchiveMember(
                it.filename, it.file_size, partial(archive.open, it), not it.is_dir(), False
            )


def why_not_unpacked(path: Path) -> str | None:
    """Explain an archive that is still in a run as one file. None for any other file."""
    if _is_tar(path):
        return "The tar archive is cut off or damaged, or holds no logs."
    if not first_bytes(path).startswith(_ZIP):
        return None
    try:
        with zipfile.ZipFile(path) as archive:
            entries = archive.infolist()
    except UNREADABLE:
        return "The zip archive is cut off or damaged. Copy or download it again."
    if not entries:
        return "The zip archive is empty."
    if any(entry.flag_bits & 1 for entry in entries):
        return "The zip archive needs a password. Unpack it first."
    return "The zip archive is damaged, or holds no logs." if is_archive(path) else None


def first_bytes(path: Path) -> bytes:
    """Return enough of a file's start to recognise any packed format."""
    with FileIO(path) as file:
        return file.read(_TAR_MAGIC.stop)


def _is_tar(path: Path) -> bool:
    start = first_bytes(path)
    for magic in filter(start.startswith, _DECOMPRESSORS):
        try:
            with _DECOMPRESSORS[magic](path, "rb") as file:  # type: ignore[operator]
                start = file.read(_TAR_MAGIC.stop)
        except (OSError, *UNREADABLE):
            return False
    return start[_TAR_MAGIC] in (b"ustar\0", b"ustar ")


def _zip_names(path: Path) -> list[str]:
    if not first_bytes(path).startswith(_ZIP):
        return []
    try:
        with zipfile.ZipFile(path) as archive:
            return archive.namelist()
    except UNREADABLE:
        return []
