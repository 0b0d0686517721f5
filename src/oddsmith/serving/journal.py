"""Accepted events and their idempotency keys, in one SQLite file."""

import json
import sqlite3
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from oddsmith.errors import OddsmithError


class Journal:
    """A request's records are written in one transaction. Only one process may hold the file."""

    def __init__(self, path: Path) -> None:
        try:
            path.touch(0o600)
            self._database = sqlite3.connect(path, 1, isolation_level=None, check_same_thread=False)
            self._database.executescript(
                "PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = WAL;"
                "PRAGMA synchronous = FULL; BEGIN IMMEDIATE;"
                "CREATE TABLE IF NOT EXISTS requests"
                " (number INTEGER PRIMARY KEY, key TEXT UNIQUE, records TEXT NOT NULL); COMMIT;"
            )
        except (sqlite3.Error, OSError) as error:
            raise OddsmithError(
                f"Cannot keep events in {path} ({error}). Stop any other server that uses it, or "
                "name another file with --state."
            ) from None

    def requests(self) -> Iterator[tuple[str | None, list[Any]]]:
        rows = self._database.execute("SELECT key, records FROM requests ORDER BY number")
        return ((key, json.loads(records)) for key, records in rows)

    def under(self, key: str) -> list[Any] | None:
        found = self._database.execute(
            "SELECT records FROM requests WHERE key = ?", [key]
        ).fetchone()
        return found and json.loads(found[0])

    def add(self, key: str | None, records: list[Any]) -> None:
        insert = "INSERT INTO requests (key, records) VALUES (?, ?)"
        self._database.execute(insert, [key, json.dumps(records)])

    def close(self) -> None:
        self._database.close()
