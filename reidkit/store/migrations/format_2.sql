CREATE TABLE IF NOT EXISTS settings (key TEXT PRIMARY KEY, value TEXT NOT NULL);

CREATE TABLE sources (
    id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT NOT NULL, path BLOB, status TEXT NOT NULL, notes TEXT NOT NULL,
    start TEXT, duration REAL, frames INTEGER, width INTEGER, height INTEGER, tracks INTEGER, stamp TEXT,
    camera TEXT, has_footage INTEGER, everyone INTEGER, boxes INTEGER, naming TEXT, content TEXT, scene BLOB,
    tagged_start TEXT, reading TEXT, obstacles TEXT, annotated TEXT, annotated_stamp TEXT, failure TEXT, epoch REAL);
CREATE INDEX sources_by_name ON sources (name);
CREATE TABLE tracks (
    id INTEGER PRIMARY KEY AUTOINCREMENT, source INTEGER NOT NULL REFERENCES sources ON DELETE CASCADE,
    number INTEGER NOT NULL, start_s REAL NOT NULL, end_s REAL NOT NULL, weight REAL NOT NULL, open INTEGER NOT NULL,
    visible REAL NOT NULL, grey INTEGER NOT NULL, height REAL NOT NULL, noise REAL NOT NULL, UNIQUE (source, number));
CREATE TABLE paths (track INTEGER PRIMARY KEY REFERENCES tracks ON DELETE CASCADE, boxes BLOB NOT NULL);
CREATE TABLE crops (
    track INTEGER NOT NULL REFERENCES tracks ON DELETE CASCADE, rank INTEGER NOT NULL, time_s REAL NOT NULL,
    quality REAL NOT NULL, jpeg BLOB NOT NULL, PRIMARY KEY (track, rank));

CREATE TABLE reviews (
    track INTEGER NOT NULL REFERENCES tracks ON DELETE CASCADE, person TEXT NOT NULL, verdict TEXT NOT NULL,
    time REAL NOT NULL, PRIMARY KEY (track, person));
CREATE TABLE links (
    track INTEGER NOT NULL REFERENCES tracks ON DELETE CASCADE, other INTEGER NOT NULL REFERENCES tracks ON DELETE CASCADE,
    same INTEGER NOT NULL, time REAL NOT NULL, PRIMARY KEY (track, other));
CREATE INDEX links_by_other ON links (other);

CREATE TABLE vectors (
    track INTEGER NOT NULL REFERENCES tracks ON DELETE CASCADE, model TEXT NOT NULL, vector BLOB NOT NULL,
    PRIMARY KEY (track, model)) WITHOUT ROWID;
CREATE TABLE matches (
    track INTEGER PRIMARY KEY REFERENCES tracks ON DELETE CASCADE, status TEXT NOT NULL, person TEXT NOT NULL,
    score REAL NOT NULL, chance REAL NOT NULL, rival TEXT);
CREATE INDEX matches_by_person ON matches (person);
CREATE INDEX matches_by_rival ON matches (rival) WHERE rival NOT NULL;
CREATE TABLE identities (track INTEGER PRIMARY KEY REFERENCES tracks ON DELETE CASCADE, identity INTEGER NOT NULL);
CREATE INDEX identities_by_identity ON identities (identity);
CREATE TABLE IF NOT EXISTS people (name TEXT PRIMARY KEY);
CREATE TABLE IF NOT EXISTS photos (person TEXT NOT NULL REFERENCES people ON DELETE CASCADE, jpeg BLOB NOT NULL);
CREATE INDEX IF NOT EXISTS photos_of ON photos (person);

CREATE TABLE outbox (id INTEGER PRIMARY KEY AUTOINCREMENT, person TEXT, time REAL NOT NULL, event TEXT NOT NULL);
CREATE TABLE sinks (name TEXT PRIMARY KEY, cursor INTEGER NOT NULL);
CREATE TABLE announced (sighting TEXT PRIMARY KEY, person TEXT NOT NULL, event TEXT NOT NULL);
