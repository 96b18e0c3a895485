"""Opens the SQLite files that the server's processes and `wattline usage` share."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from wattline.store.errors import StoreError

LOCK_WAIT_S = 30.0


class Database:
    """A file that is created by the first write. Until then it reads as empty."""

    def __init__(self, path: Path, schema: str) -> None:
        self.path, self._schema = path, schema

    @contextmanager
    def transaction(self, write: bool = False) -> Iterator[sqlite3.Connection]:
        """Yields a connection whose changes are made whole or not at all."""
        new = not (self.path.exists() and self.path.stat().st_size)
        target = ":memory:" if new and not write else self.path
        try:
            # The default journal, unlike WAL, also works on a network disk.
            with closing(sqlite3.connect(target, LOCK_WAIT_S)) as connection:
                if new:
                    connection.executescript(f"BEGIN IMMEDIATE; {self._schema} COMMIT;")
                with connection:
                    yield connection
        except sqlite3.Error as error:
            raise StoreError(
                f"{self.path} cannot be used ({error}). Check its disk. If it is damaged, "
                "restore it from a backup, or move it away to start afresh."
            ) from error
