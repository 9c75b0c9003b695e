"""Runs of synthetic tracks, for tests that need no video and no model."""

import base64
from datetime import datetime, timezone

import numpy as np

from reidkit.matching.matcher import UNKNOWN, Match
from reidkit.store.rows import Source
from reidkit.tracking.track import Crop, Track
from reidkit.vectors import l2_normalize

NOON = datetime(2025, 3, 1, 12, tzinfo=timezone.utc)
MODEL = "model"


def create_vector(seed):
    return l2_normalize(np.random.default_rng(seed).standard_normal((1, 64), np.float32))[0]


def get_crop_bytes(number):
    return f"crop-{number:04}--- ".encode() * 300


def create_track(number, person=None, start_s=None, status="named", runner_up=None):
    """Return a track of two seconds and its match. By default, no two tracks overlap."""
    start_s = 10.0 * number if start_s is None else start_s
    path = np.array([[10 * time_s, time_s, 50 * number, 0, 50 * number + 40, 100] for time_s in (start_s, start_s + 2)])
    crops = (Crop(start_s, 1, get_crop_bytes(number)),)
    match = Match(status, person, 0.9, 0.001, runner_up) if person else UNKNOWN
    return Track(number, start_s, start_s + 2, create_vector(number), 4.0, crops, path.astype(float)), match


def add_source(store, tracks, video="door", **source_fields):
    """Store pairs from `create_track`, and return their ids."""
    with store.transaction():
        store.sources.put(source := Source(video, start=NOON, duration=10_000, camera=video, **source_fields))
        names = {*store.names.list_people(), *(match.person for _, match in tracks if match.person)}
        store.names.put_people({name: [b"thumbnail"] for name in names})
        store.put_settings(model_fingerprint=MODEL)
        return [store.tracks.put(source, track, MODEL, match) for track, match in tracks]


def read_store_bytes(directory):
    return b"".join(path.read_bytes() for path in directory.glob("results.sqlite*"))


def find_files_containing(directory, *contents):
    """The files below `directory` that hold any of `contents`, in their name, as bytes or in base64."""
    needles = [*contents, *(base64.b64encode(content[: len(content) // 3 * 3]) for content in contents)]
    haystacks = (
        (path, bytes(path.relative_to(directory)) + path.read_bytes())
        for path in directory.rglob("*")
        if path.is_file()
    )
    return sorted(
        str(path.relative_to(directory)) for path, data in haystacks if any(needle in data for needle in needles)
    )
