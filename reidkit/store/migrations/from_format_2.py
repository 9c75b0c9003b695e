"""Format 2 keyed people by name, and stored reviews and pairs of tracks without a log."""

import json
import sqlite3
import uuid
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

from reidkit.gallery.layout import to_name_key
from reidkit.matching.table import compute_displacement
from reidkit.store.database import create_tables, execute_statements
from reidkit.store.decisions import DecisionLog
from reidkit.store.journal import Journal
from reidkit.store.migrations.source_options import migrate_sources
from reidkit.store.settings import State, save_settings
from reidkit.store.tracks import decode_path

_RENAMED_COLUMNS = {
    "sources": {
        "frames": "frame_count",
        "tracks": "track_count",
        "stamp": "extraction_fingerprint",
        "everyone": "keep_unknown",
        "boxes": "keep_boxes",
        "naming": "naming_fingerprint",
        "reading": "read_options",
        "obstacles": "quality_counts",
        "annotated": "annotated_name",
        "annotated_stamp": "annotation_fingerprint",
        "failure": "error_message",
    },
    "tracks": {"open": "is_open", "visible": "visible_fraction", "grey": "is_gray"},
}
_REPLACED_TABLES = ("photos", "people", "matches", "reviews", "links")
_ALTER_TABLES = """
ALTER TABLE tracks ADD COLUMN displacement REAL;
UPDATE tracks SET displacement = (SELECT compute_displacement(boxes) FROM paths WHERE track = id);
ALTER TABLE tracks ADD COLUMN view_index INTEGER NOT NULL DEFAULT 0;
ALTER TABLE identities ADD COLUMN confidence REAL;
ALTER TABLE identities ADD COLUMN revision INTEGER NOT NULL DEFAULT 0;
DROP INDEX matches_by_person
"""
# Spellings that differ only in letter case become one person, and the first in code point order is kept.
_COPY_NAMES = """
INSERT INTO people SELECT NULL, name, to_name_key(name), 1 FROM old_people WHERE 1 ORDER BY name ON CONFLICT DO NOTHING;
INSERT OR IGNORE INTO people SELECT NULL, person, to_name_key(person), 0 FROM (SELECT person FROM old_matches
    UNION SELECT rival FROM old_matches WHERE rival NOT NULL UNION SELECT person FROM old_reviews) ORDER BY person;
INSERT INTO thumbnails SELECT id, jpeg FROM old_photos JOIN people ON name_key = to_name_key(person);
INSERT INTO matches SELECT track, status, p.id, score, chance, nullif(r.id, p.id) FROM old_matches
    JOIN people p ON p.name_key = to_name_key(person) LEFT JOIN people r ON r.name_key = to_name_key(rival)
"""


def migrate_store(db: sqlite3.Connection, directory: Path) -> None:
    db.create_function("to_name_key", 1, lambda name: name and to_name_key(name), deterministic=True)
    db.create_function("compute_displacement", 1, lambda blob: float(compute_displacement(decode_path(blob))))
    for table, new_names in _RENAMED_COLUMNS.items():
        for name, new_name in new_names.items():
            db.execute(f"ALTER TABLE {table} RENAME COLUMN {name} TO {new_name}")
    execute_statements(db, _ALTER_TABLES)
    for table in _REPLACED_TABLES:
        db.execute(f"ALTER TABLE {table} RENAME TO old_{table}")
    create_tables(db)
    execute_statements(db, _COPY_NAMES)
    _copy_decisions(db)
    _copy_settings(db, directory)
    migrate_sources(db)
    for table in _REPLACED_TABLES:
        db.execute(f"DROP TABLE old_{table}")


def _copy_decisions(db: sqlite3.Connection) -> None:
    """Pairs that were stored as one person form a merge. Pairs that were stored as two form a split."""
    identities = dict(db.execute("SELECT track, identity FROM identities"))
    identity_sizes = Counter(identities.values())
    merges: dict[int, set[int]] = {}
    splits, times = defaultdict(set), dict[tuple[int, int], float]()
    links = db.execute("SELECT track, other, same, time FROM old_links ORDER BY time").fetchall()
    split_counts = Counter(track_id for *pair, is_same, _ in links if not is_same for track_id in pair)
    for *pair, is_same, epoch in links:
        if is_same:
            group, smaller = sorted((merges.get(track_id, {track_id}) for track_id in pair), key=len, reverse=True)
            group |= smaller
            merges |= dict.fromkeys([*smaller, *pair], group)
        else:  # the detached track was paired with each track of the identity that it left
            pair.sort(key=lambda track_id: (-split_counts[track_id], identity_sizes[identities.get(track_id)]))
            splits[pair[0]].add(pair[1])
        times |= {(is_same, track_id): epoch for track_id in pair}
    query = "SELECT time, verdict, track, id FROM old_reviews JOIN people ON name_key = to_name_key(person)"
    entries: list[tuple[float, str, int, Any]] = db.execute(query).fetchall()
    entries += [(times[1, key], "merged", key, group) for key, group in merges.items() if key == min(group)]
    entries += [(times[0, key], "detached", key, remaining_ids) for key, remaining_ids in splits.items()]
    log = DecisionLog(db)
    for epoch, role, track_id, argument in sorted(entries, key=lambda entry: entry[:3]):
        if role == "merged":
            log.add_tracks(log.add("merge", None, identities.get(track_id), epoch), "merged", argument)
        elif role == "detached":
            decision_id = log.add("split", None, identities.get(track_id), epoch)
            log.add_tracks(decision_id, "detached", [track_id])
            log.add_tracks(decision_id, "remaining", argument)
        else:
            decision_id = log.add("confirm" if role == "confirmed" else "reject", argument, epoch=epoch)
            log.add_review(decision_id, track_id, "confirmed" if role == "confirmed" else "rejected", argument)
    db.execute("UPDATE decision_tracks SET previous_identity = NULL WHERE role = 'merged'")  # it was not stored


def _copy_settings(db: sqlite3.Connection, directory: Path) -> None:
    settings = {key: json.loads(value) for key, value in db.execute("SELECT key, value FROM settings")}
    db.execute("DELETE FROM settings WHERE key IN ('linked', 'identities_given', 'erasing', 'mqtt')")
    save_settings(db, {"run_id": uuid.uuid4().hex})
    State(db).put("max_identity", settings.get("identities_given", 0))
    State(db).put("has_outdated_mot_files", True)
    if settings.get("mqtt"):
        db.execute("INSERT INTO mqtt_broker VALUES (?, ?, NULL)", (settings["mqtt"], directory.resolve().name))
    for erasure in settings.get("erasing", []):
        names = [erasure["person"]] if erasure["person"] else []
        Journal(db).add("erase", names=names, track_ids=erasure["tracks"], alias_ids=[], galleries=[], outputs=[])
