"""Keeps the data folder from the machine's other users, and holds the server's own token."""

import secrets
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from wattline.store.documents import read_document, write_document

PARTS = ("runs", "cache", "state")


def make_private(data_dir: Path) -> None:
    """Make the data folder, new or not, readable by its user alone."""
    for part in PARTS:
        (data_dir / part).mkdir(parents=True, exist_ok=True)
        (data_dir / part).chmod(0o700)
    # A folder that holds other things too, or that another user owns, is not ours to close.
    if all(path.name in PARTS for path in data_dir.iterdir()):
        with suppress(PermissionError):
            data_dir.chmod(0o700)


@dataclass(frozen=True)
class _StoredToken:
    token: str


def kept_token(state_dir: Path) -> str:
    """The stored token, made on first use. Every process that shares the folder gets it."""
    path = state_dir / "token.json"
    with FileLock(state_dir / ".lock"):
        if not path.exists():
            write_document(path, _StoredToken(secrets.token_hex(24)))
        return read_document(path, _StoredToken).token
