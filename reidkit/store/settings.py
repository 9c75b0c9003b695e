"""A run's settings, and the counters and cache keys of its derived state."""

import json
import sqlite3
from dataclasses import dataclass, field, fields
from typing import Any, Literal

from reidkit.store.database import Tables

RunKind = Literal["match", "search", "live"]
StateKey = Literal[
    "revision",
    "max_identity",
    "link_fingerprint",
    "naming_fingerprint",
    "people_fingerprint",
    "thumbnail_fingerprint",
    "has_outdated_mot_files",
]


@dataclass(frozen=True)
class RunSettings:
    """Another process may change these, so read them from the store for each operation."""

    kind: RunKind
    run_id: str = ""
    """32 hexadecimal digits that stay the same when the directory is moved. Empty before migration to format 3."""
    origin: str = ""
    """Identifies the inputs, so that other inputs get another default directory."""
    root: str | None = None
    """The directory to which the names of recordings are relative."""
    indexed: bool = False
    keep_unknown: bool = False
    save_tracks: bool = False
    keep_days: float | None = None
    gallery: str | None = None
    false_match_rate: float | None = None
    model: str | None = None
    detector: str | None = None
    """The paths of the embedder and the detector. None selects the bundled detector or the small bundled embedder.
    `model` may also be a bundled embedder's name."""
    inspector: str | None = None
    """The same for the crop inspector, or `none`."""
    model_terms: list[dict[str, str]] = field(default_factory=list)
    """The `kind`, `name` and `terms` of each model that has been used for the run, latest first."""
    model_name: str = ""
    model_fingerprint: str = ""
    calibration: dict[str, Any] = field(default_factory=dict)
    file_options: dict[str, Any] = field(default_factory=dict)
    """The options with which files are read, for a rerun that omits them."""
    unread: list[int] = field(default_factory=lambda: [0, 0])
    """The number of files that an unfinished command has still to read, and their total."""
    gallery_failures: list[list[str]] = field(default_factory=list)
    """The path and the error message of each unusable gallery photo."""
    visit_gap_s: float | None = None
    """None until visits have been counted."""
    visit_zones: list[list[Any]] = field(default_factory=list)
    site_zones: list[list[Any]] = field(default_factory=list)
    """The camera, the name and the corners of each zone that was given afterwards, and of each in site.yaml."""

    @property
    def counts_visits(self) -> bool:
        return self.visit_gap_s is not None or bool(self.site_zones)


_FIELD_NAMES = {setting.name for setting in fields(RunSettings)}


def load_settings(db: sqlite3.Connection) -> RunSettings:
    """This works on every format. Keys of earlier formats are ignored."""
    rows = db.execute("SELECT key, value FROM settings")
    return RunSettings(**{key: json.loads(value) for key, value in rows if key in _FIELD_NAMES})


def save_settings(db: sqlite3.Connection, changes: dict[str, Any]) -> None:
    if unknown_names := changes.keys() - _FIELD_NAMES:
        raise TypeError(f"RunSettings has no field {sorted(unknown_names)}")
    db.executemany("REPLACE INTO settings VALUES (?, ?)", [(key, json.dumps(value)) for key, value in changes.items()])


class State(Tables):
    def get(self, key: StateKey, default: Any = None) -> Any:
        value = self._fetch_value("SELECT value FROM state WHERE key = ?", key)
        return default if value is None else json.loads(value)

    def put(self, key: StateKey, value: object) -> None:
        self._db.execute("REPLACE INTO state VALUES (?, ?)", (key, json.dumps(value)))

    def increment(self, key: StateKey) -> int:
        self.put(key, value := self.get(key, 0) + 1)
        return value
