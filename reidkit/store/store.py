"""Opening, creating and purging a store. The queries are in the other modules of this package."""

from __future__ import annotations

import sqlite3
import time
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

from filelock import BaseFileLock, FileLock

from reidkit.errors import UsageError
from reidkit.files import check_format, write_atomically
from reidkit.store.database import (
    APPLICATION_ID,
    BUSY_TIMEOUT_S,
    STORE_FILE,
    StoreError,
    connect,
    create_tables,
    ensure_writable,
    translate_errors,
)
from reidkit.store.decisions import DecisionLog
from reidkit.store.identities import Identities
from reidkit.store.journal import Journal
from reidkit.store.migrations import FORMAT, migrate
from reidkit.store.names import Names
from reidkit.store.outbox import Outbox
from reidkit.store.registry import OutputRegistry
from reidkit.store.reviews import ReviewTables
from reidkit.store.settings import RunSettings, State, load_settings, save_settings
from reidkit.store.sightings import SightingQueries
from reidkit.store.sources import Sources
from reidkit.store.tombstones import Tombstones
from reidkit.store.track_edits import TrackEdits
from reidkit.store.tracks import Tracks
from reidkit.store.vectors import Vectors

OUTPUT_LOCK = ".reidkit-lock-outputs"
CHECKPOINT_ATTEMPT_S = 0.2
"""A checkpoint blocks writers while it waits for readers, so it waits this long at a time."""


def _open_connection(directory: Path) -> sqlite3.Connection:
    if not (directory / STORE_FILE).is_file():
        raise UsageError(f"{directory}: not a reidkit run (there is no {STORE_FILE})")
    with translate_errors(directory / STORE_FILE), ExitStack() as on_failure:
        db = on_failure.enter_context(closing(connect(directory / STORE_FILE)))
        if db.execute("PRAGMA application_id").fetchone()[0] != APPLICATION_ID:
            raise UsageError(f"{directory}: not a reidkit run")
        check_format(directory, db.execute("PRAGMA user_version").fetchone()[0], FORMAT)
        on_failure.pop_all()
    return db


def read_settings(directory: Path) -> RunSettings:
    """Read a run's settings without migrating it."""
    with closing(_open_connection(directory)) as db, translate_errors(directory / STORE_FILE):
        return load_settings(db)


class Store:
    """Use as a context manager, from one thread at a time. Make changes inside `transaction()`."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        with translate_errors(directory / STORE_FILE):
            self._attach(migrate(_open_connection(directory), directory))

    def _attach(self, db: sqlite3.Connection) -> None:
        self._db = db
        db.execute("PRAGMA foreign_keys = ON")
        db.execute("PRAGMA secure_delete = ON")
        self.sources, self.tracks, self.vectors = Sources(db), Tracks(db), Vectors(db)
        self.names, self.identities, self.sightings = Names(db), Identities(db), SightingQueries(db)
        self.decisions, self.reviews, self.tombstones = DecisionLog(db), ReviewTables(db), Tombstones(db)
        self.journal, self.outputs, self.track_edits = Journal(db), OutputRegistry(db), TrackEdits(db)
        self.state, self.outbox = State(db), Outbox(db)

    @staticmethod
    def create(directory: Path, **settings: Any) -> None:
        with (
            translate_errors(directory / STORE_FILE),
            write_atomically(directory / STORE_FILE) as partial_path,
            closing(connect(partial_path)) as db,
        ):
            db.executescript(
                f"""PRAGMA synchronous = OFF; PRAGMA journal_mode = MEMORY; PRAGMA page_size = 16384;
                PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {FORMAT}; BEGIN"""
            )
            create_tables(db)
            save_settings(db, settings | {"run_id": uuid.uuid4().hex})
            db.commit()
            # Readers must not block cameras. Other runs may be on a network drive, where WAL does not work.
            if settings["kind"] == "live":
                db.execute("PRAGMA journal_mode = WAL")

    def __enter__(self) -> Store:
        return self

    def __exit__(self, _error_type: object, error: BaseException | None, _traceback: object) -> None:
        self._db.close()
        if isinstance(error, sqlite3.DatabaseError):
            raise StoreError(f"{self.directory / STORE_FILE}: {error}") from error

    @contextmanager
    def transaction(self, write: bool = True) -> Iterator[None]:
        """An atomic change, or with `write=False` a consistent snapshot. A nested one is part of the outer one."""
        if self._db.in_transaction:
            yield
            return
        with translate_errors(self.directory / STORE_FILE), self._db:
            self._db.execute("BEGIN IMMEDIATE" if write else "BEGIN")
            yield

    @cached_property
    def output_lock(self) -> BaseFileLock:
        """Held while outputs are written, so that an older snapshot never replaces a newer one. It is reentrant.

        Acquire it outside transactions.
        """
        return FileLock(self.directory / OUTPUT_LOCK, thread_local=False)

    def copy_if_read_only(self) -> None:
        """Allow writes. In a read-only run, they go to a temporary copy that lasts until the store is closed."""
        with translate_errors(self.directory / STORE_FILE):
            self._attach(ensure_writable(self._db, self.directory))

    def set_busy_timeout(self, seconds: float) -> None:
        """Set how long to wait for another connection before raising `StoreError`."""
        self._db.execute(f"PRAGMA busy_timeout = {round(1000 * seconds)}")

    def get_data_version(self) -> int:
        """Return a number that changes whenever another connection has committed."""
        with translate_errors(self.directory / STORE_FILE):
            return self._db.execute("PRAGMA data_version").fetchone()[0]

    def get_settings(self) -> RunSettings:
        return load_settings(self._db)

    def put_settings(self, **changes: Any) -> None:
        save_settings(self._db, changes)

    def purge_deleted(self, vacuum: bool = True, timeout_s: float = BUSY_TIMEOUT_S) -> None:
        """Remove the copies of deleted rows, or raise `StoreError` if a reader prevents that for `timeout_s`.

        Page splits leave some copies that only a rebuild removes, which `vacuum` selects.
        """
        with translate_errors(self.directory / STORE_FILE):
            if vacuum:
                self._db.execute("VACUUM")
            deadline, busy_timeout_ms = time.monotonic() + timeout_s, self._db.execute("PRAGMA busy_timeout").fetchone()
            self.set_busy_timeout(CHECKPOINT_ATTEMPT_S)
            try:
                while self._db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:  # 1 if it was blocked
                    if time.monotonic() >= deadline:
                        raise StoreError(
                            f"{self.directory / STORE_FILE}: another program is reading it, so its write-ahead log "
                            "still holds deleted data; close that program and run the command again"
                        )
                    time.sleep(CHECKPOINT_ATTEMPT_S)
            finally:
                self.set_busy_timeout(busy_timeout_ms[0] / 1000)
