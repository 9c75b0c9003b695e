"""The part of the migration to format 3 that recovers each source's options from what earlier formats stored."""

import glob
import json
import os
import sqlite3
from dataclasses import asdict
from pathlib import Path

from reidkit.files import compute_fingerprint
from reidkit.media.content import Content
from reidkit.store.settings import save_settings

_SOURCES = """SELECT id, name, path, start, tagged_start, frame_count, content, read_options FROM sources
    WHERE path NOT NULL"""
_FIRST_CROP = """SELECT jpeg FROM crops WHERE rank = 0
    AND track = (SELECT id FROM tracks WHERE source = ? ORDER BY abs(number) LIMIT 1)"""


def migrate_sources(db: sqlite3.Connection) -> None:
    """`min_height` and `ignore` were stored only as part of a hash, and cannot be recovered."""
    rows = db.execute(_SOURCES).fetchall()
    has_annotated_videos = db.execute("SELECT 1 FROM sources WHERE annotated_name != '' AND has_footage").fetchone()
    save_settings(db, {"file_options": {"save_video": bool(has_annotated_videos)}})
    has_one_camera = len({json.loads(row[-1]).get("camera", "") for row in rows}) == 1
    for source_id, name, path, start, tagged_start, frame_count, content_json, read_options_json in rows:
        content, read_options = asdict(Content(**json.loads(content_json))), json.loads(read_options_json)
        options = {key: read_options[key] for key in ("fps", "aspect", "rotate", "time_lapse") if read_options.get(key)}
        if read_options.get("keyframe_s"):
            options["skim"] = True
        if camera := read_options.get("camera"):
            options["camera"] = [camera if has_one_camera else f"{camera}={glob.escape(name)}"]
        if start and (start != tagged_start or not content["sha256"]):
            options["start_time"] = start
        if not content["sha256"]:  # Format 1 stored no hash. This stands for one when several runs are searched.
            crops = [jpeg for (jpeg,) in db.execute(_FIRST_CROP, (source_id,))]
            content["digest"] = compute_fingerprint(Path(os.fsdecode(path)), frame_count, crops)
        values = json.dumps(content), json.dumps(read_options | {"options": options}), source_id
        db.execute("UPDATE sources SET content = ?, read_options = ? WHERE id = ?", values)
