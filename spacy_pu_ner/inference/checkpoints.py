"""The finished chunks of a run, kept beside its output so that a later run can resume."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from ..errors import InputError

# The lock keeps out a second run. With a write-ahead log, a chunk is whole or absent even after
# a power cut, and adding one does not wait for the disk.
_SETUP = """
    PRAGMA locking_mode = EXCLUSIVE;
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = NORMAL;
    CREATE TABLE IF NOT EXISTS chunks (key TEXT PRIMARY KEY, chunk BLOB);
"""


class CheckpointStore:
    """Pieces of output by the key of their batch."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._execute = connection.execute

    def __bool__(self) -> bool:
        return bool(self._execute("SELECT 1 FROM chunks").fetchone())

    def __contains__(self, key: str) -> bool:
        return bool(self._execute("SELECT 1 FROM chunks WHERE key = ?", [key]).fetchone())

    def __getitem__(self, key: str) -> bytes:
        return self._execute("SELECT chunk FROM chunks WHERE key = ?", [key]).fetchone()[0]

    def __setitem__(self, key: str, chunk: bytes) -> None:
        self._execute("INSERT INTO chunks VALUES (?, ?)", [key, chunk])


@contextmanager
def open_checkpoint_store(path: Path) -> Iterator[CheckpointStore]:
    """Open or start a store. It is deleted afterwards, unless the run fails with work done."""
    is_needed = True
    path.touch(mode=0o600)  # It holds the text, whatever the output's permissions are.
    try:
        with closing(sqlite3.connect(path, timeout=0, isolation_level=None)) as connection:
            connection.executescript(_SETUP)
            store = CheckpointStore(connection)
            try:
                yield store
            except BaseException:
                is_needed = bool(store)
                raise
            is_needed = False
    except sqlite3.Error as error:
        if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
            raise InputError(f"Another run is using {path}. Let it finish first.") from None
        hint = "If the disk is full, free some space. Otherwise remove that file."
        raise InputError(f"Cannot keep the progress in {path} ({error}). {hint}") from None
    finally:
        if not is_needed:
            path.unlink()
