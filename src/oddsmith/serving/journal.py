"""Accepted events and their idempotency keys, in one SQLite file."""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

from oddsmith.errors import OddsmithError

_ENDING = ".events.sqlite"


def _mark(fingerprint: str) -> int:
    return int(fingerprint, 16) % (2**31 - 1) + 1


def usual_state(model_file: Path, fingerprint: str) -> Path:
    """The file beside the model. If the model was renamed, its events now follow it."""
    state = model_file.with_name(model_file.name + _ENDING)
    for other in [] if state.exists() else sorted(model_file.parent.glob(f"*{_ENDING}")):
        if other.with_name(other.name.removesuffix(_ENDING)).exists():
            continue
        try:  # Closing also moves the write-ahead log into the file.
            with closing(sqlite3.connect(other, timeout=1)) as database:
                (mark,) = database.execute("PRAGMA application_id").fetchone()
        except sqlite3.Error:
            mark = 0
        if mark == _mark(fingerprint):
            return other.rename(state)
        if not mark:
            raise OddsmithError(
                f"{other} holds the events of a model that is no longer there. If this is that "
                f"model, add --state {other}. If not, add --state {state}."
            )
    return state


class Journal:
    """A request's records are written in one transaction. Only one process may hold the file.

    The file is marked with the `fingerprint` of the model that last used it.
    """

    def __init__(self, path: Path, fingerprint: str) -> None:
        try:
            path.touch(0o600)
            self._database = sqlite3.connect(
                path, timeout=1, isolation_level=None, check_same_thread=False
            )
            self._database.executescript(
                "PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = WAL;"
                "PRAGMA synchronous = FULL; BEGIN IMMEDIATE;"
                "CREATE TABLE IF NOT EXISTS requests"
                " (number INTEGER PRIMARY KEY, key TEXT UNIQUE, records TEXT NOT NULL);"
                f"PRAGMA application_id = {_mark(fingerprint)}; COMMIT;"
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
