"""The token that is made for a server that was given none."""

import secrets
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from wattline.store.documents import read_document, write_document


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
