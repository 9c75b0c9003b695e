"""Format 1 keyed everything by file name, and stored a track's name, vector and path in the track's row."""

import json
import os
import sqlite3
from datetime import datetime
from pathlib import Path

import numpy as np

from reidkit.store.database import execute_statements

_COPY_ROWS = """
INSERT INTO sources SELECT rowid, name, path, status, notes, start, duration, frames, width, height, tracks, '', name,
    path NOT NULL, :keep_unknown, :keep_boxes OR find_annotated(name) != '', '', '{}', x'', start, '{}', '{}',
    find_annotated(name), '', '', to_epoch(start) FROM old_sources WHERE status != 'waiting';
INSERT INTO tracks SELECT t.rowid, s.rowid, track, start_s, end_s, weight, open, 1, 0, 0, 0
    FROM old_tracks t JOIN old_sources s ON name = video;
INSERT INTO paths SELECT rowid, insert_times(path, start_s, end_s) FROM old_tracks WHERE path NOT NULL;
INSERT INTO vectors SELECT rowid, :model, to_float16(vector) FROM old_tracks WHERE vector NOT NULL;
INSERT INTO matches SELECT rowid, status, person, score, chance, rival FROM old_tracks WHERE status != 'unknown';
INSERT INTO crops SELECT t.rowid, rank, time_s, 1, jpeg FROM old_crops JOIN old_tracks t USING (video, track);
INSERT INTO outbox SELECT id, person, time, event FROM old_outbox;
INSERT INTO sinks SELECT 'webhook', 0 FROM old_outbox LIMIT 1;
DROP TABLE old_crops; DROP TABLE old_tracks; DROP TABLE old_sources; DROP TABLE old_outbox
"""


def migrate_store(db: sqlite3.Connection, directory: Path) -> None:
    def find_annotated(name: str) -> str:
        return f"{name}.mp4" if os.path.isfile(directory / f"annotated/{name}.mp4") else ""  # noqa: PTH113  (accepts any name)

    settings = {key: json.loads(value) for key, value in db.execute("SELECT key, value FROM settings")}
    for table in ("sources", "tracks", "crops", "outbox"):
        db.execute(f"ALTER TABLE {table} RENAME TO old_{table}")
    execute_statements(db, Path(__file__).with_name("format_2.sql").read_text())
    db.create_function("to_epoch", 1, lambda start: start and datetime.fromisoformat(start).timestamp())
    db.create_function("to_float16", 1, lambda vector: np.frombuffer(vector, "<f4").astype("<f2").tobytes())
    db.create_function("insert_times", 3, _insert_times)
    db.create_function("find_annotated", 1, find_annotated)
    parameters = {
        "keep_unknown": bool(settings.get("keep_unknown")),
        "keep_boxes": bool(settings.get("save_tracks")),
        "model": settings.get("model_fingerprint", "unknown")[:12],
    }
    execute_statements(db, _COPY_ROWS, parameters)


def _insert_times(path: bytes, start_s: float, end_s: float) -> bytes:
    rows = np.frombuffer(path, "<f8").reshape(-1, 5)
    return np.insert(rows, 1, np.interp(rows[:, 0], rows[[0, -1], 0], [start_s, end_s]), axis=1).tobytes()
