"""Migrating a store to the current format.

To change the format, edit schema.sql and add a step. The steps from format 2 on create their tables from schema.sql,
so before an existing table changes, give them a copy of that file, as `from_format_1` has. All steps run in one
transaction, so a kill leaves the old store intact.
"""

import logging
import os
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

from filelock import FileLock, Timeout

from reidkit.errors import UsageError
from reidkit.store.database import ensure_writable
from reidkit.store.migrations import from_format_1, from_format_2, from_format_3

log = logging.getLogger(__name__)

STEPS = {1: from_format_1.migrate_store, 2: from_format_2.migrate_store, 3: from_format_3.migrate_store}
"""By format, the migration to the next one."""
FORMAT = len(STEPS) + 1


def migrate(db: sqlite3.Connection, directory: Path) -> sqlite3.Connection:
    """Return a connection to the store in the current format, which for a read-only run is a temporary copy."""
    if _get_format(db) == FORMAT:
        return db
    db = ensure_writable(db, directory)
    try:
        db.execute("PRAGMA secure_delete = ON")
        with db:
            db.execute("BEGIN IMMEDIATE")
            for version in range(_get_format(db), FORMAT):  # empty if another process has just migrated it
                _check_not_in_use(directory)
                log.info("Migrating %s from format %d to %d", directory, version, version + 1)
                STEPS[version](db, directory)
                if version < 3:  # a kill left strangers' crops there, and not encrypted checkpoints
                    shutil.rmtree(directory / ".reidkit-work", ignore_errors=True)
            db.execute(f"PRAGMA user_version = {FORMAT}")
    except BaseException:
        db.close()
        raise
    return db


def _get_format(db: sqlite3.Connection) -> int:
    return db.execute("PRAGMA user_version").fetchone()[0]


def _check_not_in_use(directory: Path) -> None:
    """A writer of format 1 holds an SQLite lock on the lock file, and a later one holds a file lock."""
    if not (lock_path := directory / ".reidkit-lock").exists():
        return
    try:
        with closing(sqlite3.connect(f"{lock_path.absolute().as_uri()}?mode=ro", uri=True, timeout=0)) as probe:
            probe.execute("PRAGMA schema_version")
        if os.access(lock_path, os.W_OK):
            FileLock(lock_path, timeout=0.3).acquire().lock.release()
    except (sqlite3.OperationalError, Timeout):
        raise UsageError(f"{directory}: an older reidkit is writing to this directory; stop it first") from None
