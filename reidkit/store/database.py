"""The connection to a store, its errors, and the base class of its table groups."""

import json
import os
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from reidkit.errors import ReidkitError

STORE_FILE = "results.sqlite"
APPLICATION_ID = 0x52654944  # "ReID"
BUSY_TIMEOUT_S = 60.0
IN_JSON_ARRAY = "IN (SELECT value FROM json_each(?))"
"""An SQL operator that takes any number of values as one parameter, which `to_json_array` creates."""


class StoreError(ReidkitError):
    """The store cannot be read or written, for example because the disk is full."""


def to_json_array(values: Iterable[Any]) -> str:
    return json.dumps(list(values), default=int)


@contextmanager
def translate_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except sqlite3.DatabaseError as error:
        raise StoreError(f"{path}: {error}") from error


def connect(path: Path | str) -> sqlite3.Connection:
    """The connection may move between threads, but only one may use it at a time."""
    return sqlite3.connect(path, timeout=BUSY_TIMEOUT_S, isolation_level=None, check_same_thread=False)


def is_writable(directory: Path) -> bool:
    return os.access(directory, os.W_OK) and os.access(directory / STORE_FILE, os.W_OK)


def ensure_writable(db: sqlite3.Connection, directory: Path) -> sqlite3.Connection:
    """Return `db`, or a connection to a temporary copy if the run in `directory` is read-only."""
    if is_writable(directory) or _is_temporary(db):
        return db
    with closing(db):
        db.backup(copy := connect(""))
    return copy


def _is_temporary(db: sqlite3.Connection) -> bool:
    return not db.execute("SELECT length(file) FROM pragma_database_list WHERE name = 'main'").fetchone()[0]


def execute_statements(db: sqlite3.Connection, script: str, parameters: dict[str, Any] | None = None) -> None:
    """Unlike `executescript`, this does not commit the open transaction."""
    for statement in script.split(";"):
        db.execute(statement, parameters or {})


def create_tables(db: sqlite3.Connection) -> None:
    """Create the tables of the current format that do not exist yet."""
    execute_statements(db, Path(__file__).with_name("schema.sql").read_text())


class Tables:
    """The queries on one group of tables."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def _fetch_value(self, query: str, *values: Any) -> Any:
        row = self._db.execute(query, values).fetchone()
        return row and row[0]

    def _fetch_column(self, query: str, *values: Any) -> list[Any]:
        return [value for (value,) in self._db.execute(query, values)]
