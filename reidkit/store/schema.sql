-- JSON values by name: the fields of RunSettings, and the counters and cache keys of derived state.
CREATE TABLE IF NOT EXISTS settings (key TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS state (key TEXT PRIMARY KEY, value TEXT NOT NULL);

-- Facts: recordings and tracks.
-- A source is a recording or a live camera. extraction_fingerprint covers the models and options that read it.
CREATE TABLE IF NOT EXISTS sources (
    id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT NOT NULL, path BLOB, status TEXT NOT NULL, notes TEXT NOT NULL,
    start TEXT, duration REAL, frame_count INTEGER, width INTEGER, height INTEGER, track_count INTEGER,
    extraction_fingerprint TEXT, camera TEXT, has_footage INTEGER, keep_unknown INTEGER, keep_boxes INTEGER,
    naming_fingerprint TEXT, content TEXT, scene BLOB, tagged_start TEXT, read_options TEXT, quality_counts TEXT,
    annotated_name TEXT, annotation_fingerprint TEXT, error_message TEXT, epoch REAL);
CREATE INDEX IF NOT EXISTS sources_by_name ON sources (name);
CREATE TABLE IF NOT EXISTS tracks (
    id INTEGER PRIMARY KEY AUTOINCREMENT, source INTEGER NOT NULL REFERENCES sources ON DELETE CASCADE,
    number INTEGER NOT NULL, start_s REAL NOT NULL, end_s REAL NOT NULL, weight REAL NOT NULL,
    is_open INTEGER NOT NULL, visible_fraction REAL NOT NULL, is_gray INTEGER NOT NULL, height REAL NOT NULL,
    noise REAL NOT NULL, displacement REAL, view_index INTEGER NOT NULL DEFAULT 0, UNIQUE (source, number));
-- boxes holds little-endian float64 rows of frame (from 0), seconds, left, top, right and bottom.
CREATE TABLE IF NOT EXISTS paths (track INTEGER PRIMARY KEY REFERENCES tracks ON DELETE CASCADE, boxes BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS crops (
    track INTEGER NOT NULL REFERENCES tracks ON DELETE CASCADE, rank INTEGER NOT NULL, time_s REAL NOT NULL,
    quality REAL NOT NULL, jpeg BLOB NOT NULL, PRIMARY KEY (track, rank));
-- The ids of the tracks that a track has replaced, under which outputs may have been registered.
CREATE TABLE IF NOT EXISTS track_aliases (
    track INTEGER NOT NULL REFERENCES tracks ON DELETE CASCADE, alias INTEGER NOT NULL, PRIMARY KEY (track, alias));

-- People. Other tables refer to the id, and the photo digests identify a person whose directory was renamed.
CREATE TABLE IF NOT EXISTS people (
    id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT NOT NULL, name_key TEXT NOT NULL UNIQUE,
    is_enrolled INTEGER NOT NULL);
CREATE TABLE IF NOT EXISTS photo_digests (
    person INTEGER NOT NULL REFERENCES people ON DELETE CASCADE, sha256 TEXT NOT NULL, PRIMARY KEY (person, sha256));
CREATE TABLE IF NOT EXISTS thumbnails (person INTEGER NOT NULL REFERENCES people ON DELETE CASCADE, jpeg BLOB NOT NULL);
CREATE INDEX IF NOT EXISTS thumbnails_by_person ON thumbnails (person);

-- Facts: the decision log. A decision's id is the revision that it created.
CREATE TABLE IF NOT EXISTS decisions (
    id INTEGER PRIMARY KEY, kind TEXT NOT NULL, time REAL NOT NULL,
    person INTEGER REFERENCES people ON DELETE SET NULL, identity INTEGER, undone_by INTEGER);
CREATE INDEX IF NOT EXISTS decisions_by_person ON decisions (person) WHERE person NOT NULL;
-- What a decision states about each track. A row is in effect while superseded_by is NULL.
CREATE TABLE IF NOT EXISTS decision_tracks (
    decision INTEGER NOT NULL REFERENCES decisions, track INTEGER NOT NULL REFERENCES tracks ON DELETE CASCADE,
    role TEXT NOT NULL, person INTEGER REFERENCES people ON DELETE CASCADE, previous_identity INTEGER,
    superseded_by INTEGER, PRIMARY KEY (track, decision, role));
CREATE INDEX IF NOT EXISTS decision_tracks_by_decision ON decision_tracks (decision);
CREATE INDEX IF NOT EXISTS decision_tracks_by_person ON decision_tracks (person) WHERE person NOT NULL;
CREATE TABLE IF NOT EXISTS renames (
    decision INTEGER PRIMARY KEY REFERENCES decisions, person INTEGER NOT NULL REFERENCES people ON DELETE CASCADE,
    previous_name TEXT NOT NULL, gallery BLOB);
-- A cut, or a dropped crop if detached_part is NULL. It holds no appearance, and outlasts its tracks as a tombstone does.
CREATE TABLE IF NOT EXISTS track_edits (
    decision INTEGER PRIMARY KEY REFERENCES decisions, source INTEGER NOT NULL REFERENCES sources ON DELETE CASCADE,
    time_s REAL NOT NULL, detached_part TEXT, boxes BLOB NOT NULL);
-- Kept only for undo.
CREATE TABLE IF NOT EXISTS dropped_crops (
    decision INTEGER PRIMARY KEY REFERENCES decisions, track INTEGER NOT NULL REFERENCES tracks ON DELETE CASCADE,
    time_s REAL NOT NULL, quality REAL NOT NULL, jpeg BLOB NOT NULL);
CREATE INDEX IF NOT EXISTS dropped_crops_by_track ON dropped_crops (track);
-- The verdicts that are in effect.
CREATE VIEW IF NOT EXISTS reviews AS SELECT track, name AS person, role AS verdict, time
    FROM decision_tracks t JOIN decisions d ON d.id = decision JOIN people p ON p.id = t.person
    WHERE superseded_by IS NULL;
-- The recording, time span and boxes of each erased track, so that reading the footage again does not restore it.
CREATE TABLE IF NOT EXISTS tombstones (
    source INTEGER REFERENCES sources ON DELETE SET NULL, sha256 TEXT NOT NULL, number INTEGER NOT NULL,
    start_s REAL NOT NULL, end_s REAL NOT NULL, boxes BLOB);
CREATE INDEX IF NOT EXISTS tombstones_by_source ON tombstones (source);

-- Unfinished operations that span the store, the gallery and the outputs: erasures, renames and expiries.
CREATE TABLE IF NOT EXISTS journal (id INTEGER PRIMARY KEY AUTOINCREMENT, kind TEXT NOT NULL, payload TEXT NOT NULL);

-- The registry of files outside the store that hold its names or crops.
CREATE TABLE IF NOT EXISTS outputs (
    id INTEGER PRIMARY KEY AUTOINCREMENT, kind TEXT NOT NULL, path BLOB NOT NULL, partial_path BLOB,
    digest TEXT NOT NULL, size INTEGER NOT NULL);
CREATE TABLE IF NOT EXISTS output_tracks (
    output INTEGER NOT NULL REFERENCES outputs ON DELETE CASCADE, track INTEGER NOT NULL, PRIMARY KEY (output, track));
CREATE TABLE IF NOT EXISTS output_people (
    output INTEGER NOT NULL REFERENCES outputs ON DELETE CASCADE, person INTEGER NOT NULL,
    PRIMARY KEY (output, person));

-- Derived from the facts, the models and the gallery.
-- vector is little-endian float16, for each track and embedder.
CREATE TABLE IF NOT EXISTS vectors (
    track INTEGER NOT NULL REFERENCES tracks ON DELETE CASCADE, model TEXT NOT NULL, vector BLOB NOT NULL,
    PRIMARY KEY (track, model)) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS matches (
    track INTEGER PRIMARY KEY REFERENCES tracks ON DELETE CASCADE, status TEXT NOT NULL,
    person INTEGER NOT NULL REFERENCES people, score REAL NOT NULL, chance REAL NOT NULL,
    runner_up INTEGER REFERENCES people);
CREATE INDEX IF NOT EXISTS matches_by_person ON matches (person);
CREATE INDEX IF NOT EXISTS matches_by_runner_up ON matches (runner_up) WHERE runner_up NOT NULL;
-- revision is the one at which the track last moved between identities.
CREATE TABLE IF NOT EXISTS identities (
    track INTEGER PRIMARY KEY REFERENCES tracks ON DELETE CASCADE, identity INTEGER NOT NULL, confidence REAL,
    revision INTEGER NOT NULL DEFAULT 0);
CREATE INDEX IF NOT EXISTS identities_by_identity ON identities (identity);

-- Pending events, each sink's cursor, and the messages that an MQTT broker retains.
CREATE TABLE IF NOT EXISTS outbox (
    id INTEGER PRIMARY KEY AUTOINCREMENT, person TEXT, time REAL NOT NULL, event TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS sinks (name TEXT PRIMARY KEY, cursor INTEGER NOT NULL);
-- What the sinks have been told of a run on files.
CREATE TABLE IF NOT EXISTS announced (sighting TEXT PRIMARY KEY, person TEXT NOT NULL, event TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS rejected_events (
    event INTEGER NOT NULL REFERENCES outbox ON DELETE CASCADE, sink TEXT NOT NULL, PRIMARY KEY (event, sink));
CREATE TABLE IF NOT EXISTS mqtt_broker (url TEXT NOT NULL, run_name TEXT NOT NULL, prefix TEXT);
CREATE TABLE IF NOT EXISTS retained_topics (topic TEXT PRIMARY KEY, sighting TEXT);
