"""Recognises zip and tar archives, lists their files, and says why one cannot be unpacked."""

import bz2
import gzip
import lzma
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import IO, Any, Literal, NamedTuple, Self

# What the libraries raise for an archive that is cut off, damaged or locked.
UNREADABLE = (
    *(zipfile.BadZipFile, tarfile.TarError, gzip.BadGzipFile, zlib.error, lzma.LZMAError),
    *(EOFError, RuntimeError, ValueError),
)
_ZIP = (b"PK\x03\x04", b"PK\x05\x06")  # the second starts an empty one
_GZIP = b"\x1f\x8b"
_DECOMPRESSORS: dict[bytes, Any] = {_GZIP: gzip.open, b"BZh": bz2.open, b"\xfd7zXZ": lzma.open}
_TAR_MAGIC = slice(257, 263)
_LONGEST_TAR_HEADER = 2**20

Packing = Literal["tar", "zip", "locked zip", "empty zip", "damaged zip", "workbook", "gzip"]
# What to say of an archive that is still in a run as one file.
NOT_UNPACKED: dict[Packing | None, str] = {
    "tar": "The tar archive is cut off or damaged, or holds no logs.",
    "zip": "The zip archive is damaged, or holds no logs.",
    "locked zip": "The zip archive needs a password. Unpack it first.",
    "empty zip": "The zip archive is empty.",
    "damaged zip": "The zip archive is cut off or damaged. Copy or download it again.",
}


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


def packing_of(path: Path) -> Packing | None:
    """Return how a file is packed, by its content. A PyTorch checkpoint does not count."""
    with path.open("rb", buffering=0) as file:
        start = inner = file.read(_TAR_MAGIC.stop)
    if start.startswith(_ZIP):
        return _packing_of_zip(path)
    for magic in filter(start.startswith, _DECOMPRESSORS):
        with suppress(OSError, *UNREADABLE), _DECOMPRESSORS[magic](path, "rb") as unpacked:
            inner = unpacked.read(_TAR_MAGIC.stop)
    if inner[_TAR_MAGIC] in (b"ustar\0", b"ustar "):
        return "tar"
    return "gzip" if start.startswith(_GZIP) else None


def _packing_of_zip(path: Path) -> Packing | None:
    try:
        with zipfile.ZipFile(path) as archive:
            names, is_locked = archive.namelist(), any(it.flag_bits & 1 for it in archive.filelist)
    except UNREADABLE:
        return "damaged zip"
    if "xl/workbook.xml" in names:
        return "workbook"
    if all(any(name.endswith(end) for name in names) for end in ("/data.pkl", "/version")):
        return None
    return "locked zip" if is_locked else "zip" if names else "empty zip"


def is_archive(path: Path) -> bool:
    return packing_of(path) in ("tar", "zip", "locked zip")


def why_not_unpacked(path: Path) -> str | None:
    return NOT_UNPACKED.get(packing_of(path))


def members(path: Path) -> Iterator[ArchiveMember]:
    """Yield an archive's entries in order. Each can be opened until the next is asked for."""
    if packing_of(path) == "tar":
        with tarfile.open(path, tarinfo=_BoundedTarInfo) as tar:
            for entry in tar:
                extract = partial(tar.extractfile, entry)
                yield ArchiveMember(entry.name, entry.size, extract, entry.isfile(), True)
        return
    with zipfile.ZipFile(path) as archive:
        for it in archive.infolist():
            opener = partial(archive.open, it)
            yield ArchiveMember(it.filename, it.file_size, opener, not it.is_dir(), False)
