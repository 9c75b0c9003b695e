"""Format 3 had no tables for cuts and dropped crops."""

import sqlite3
from pathlib import Path

from reidkit.store.database import create_tables


def migrate_store(db: sqlite3.Connection, _directory: Path) -> None:
    create_tables(db)
