"""Builds a query from a photo, a time in a video, or a track."""

import os
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from reidkit.errors import ReidkitError, UsageError
from reidkit.gallery.photos import MultiplePeopleError, NoPersonError, find_person, select_box
from reidkit.media.excerpts import read_frame_at
from reidkit.media.frame import Frame
from reidkit.media.overrides import VideoOverrides
from reidkit.media.photo import read_photo
from reidkit.reports.footage import find_footage
from reidkit.runs.arguments import parse_seconds
from reidkit.runs.lookup import find_sources, find_track
from reidkit.runs.ranking import Query, build_crop_query, build_track_query
from reidkit.runtime.runner import Runner
from reidkit.store.rows import Sighting, Source
from reidkit.store.store import Store
from reidkit.tracking.boxes import crop_box
from reidkit.tracking.detector import TiledDetector
from reidkit.tracking.track import interpolate_boxes

Point = tuple[float, float] | None


def read_query(
    stores: Sequence[Store], text: str, point: Point, embedder: Runner, detector: Callable[[], Runner]
) -> Query:
    try:
        if os.path.isfile(text):  # noqa: PTH113  (accepts any text)
            return build_photo_query(read_photo(Path(text)), Path(text).name, point, embedder, detector())
        if not (parts := re.fullmatch(r"(.+)([#@])([^#@]+)", text.strip(), re.DOTALL)):
            raise UsageError(f"{text}: no such photo; a moment is VIDEO@TIME, and a track VIDEO#TRACK")
        store, source = _find_video(stores, parts[1], allow_external=parts[2] == "@")
        if parts[2] == "#" and store:
            return build_track_query(store, find_track(store, f"{source.name}#{parts[3]}"), embedder)
        if (seconds := parse_seconds(parts[3])) is None:
            raise UsageError(f"cannot read the time {parts[3]!r}; give seconds into the video, as in @12 or @0:12")
        return build_frame_query(store, source, seconds, point, embedder, detector)
    except (MultiplePeopleError, NoPersonError) as error:
        raise UsageError(f"{text}: {error}") from None


def build_photo_query(image: np.ndarray, title: str, point: Point, embedder: Runner, detector: Runner) -> Query:
    box = find_person(image, detector, point)
    return build_crop_query(title, crop_box(image, box) if box else image, embedder)


def build_frame_query(
    store: Store | None, source: Source, seconds: float, point: Point, embedder: Runner, detector: Callable[[], Runner]
) -> Query:
    """The stored track at `seconds` and `point`, or else the person that the detector finds there."""
    if store and seconds > source.duration + 0.5 and source.path:
        raise UsageError(f"{source.name} is only {source.duration:.1f} s long")
    visible_sightings = store.sightings.list_for_video(source.name, seconds) if store else []
    if store and (sighting := _find_stored_track(store, visible_sightings, source.keep_unknown, seconds, point)):
        return build_track_query(store, sighting, embedder)
    try:
        path, start = find_footage(
            store.directory if store else Path(), source, [sighting.track for sighting in visible_sightings], seconds
        )
        frame: Frame = read_frame_at(path, VideoOverrides.from_mapping(source.read_options), seconds - start)
    except ReidkitError as error:
        raise UsageError(f"nobody is stored there, and the frame cannot be read: {error}") from None
    detections = TiledDetector(detector(), frame.width, frame.height)(frame)
    boxes = detections.boxes[detections.is_confident]
    return build_crop_query(
        f"{source.name}@{seconds:g}", crop_box(frame.to_rgb(), boxes[select_box(boxes, point)]), embedder
    )


def _find_stored_track(
    store: Store, visible_sightings: list[Sighting], keeps_unknown: bool, seconds: float, point: Point
) -> Sighting | None:
    """If a visible person was not stored, a stored track is selected only by a `point` inside its box."""
    paths = {
        sighting: store.tracks.get_path(sighting.id)
        for sighting in visible_sightings
        if store.tracks.get_crops(sighting.id, 1)
    }
    stored = [sighting for sighting, path in paths.items() if len(path)]
    is_complete = keeps_unknown and len(stored) == len(visible_sightings)
    if stored and (is_complete or point):
        boxes = np.array([interpolate_boxes(paths[sighting], seconds) for sighting in stored])
        with suppress(NoPersonError):
            return stored[
                select_box(boxes, point, [f"track {sighting.track}" for sighting in stored], near=is_complete)
            ]
    return None


def _find_video(stores: Sequence[Store], name: str, allow_external: bool) -> tuple[Store | None, Source]:
    candidates = [(store, source) for store in stores for source in find_sources(store, name)]
    candidates = candidates or [
        (store, source)
        for store in stores
        if name.startswith(prefix := f"{store.directory}: ")
        for source in find_sources(store, name.removeprefix(prefix))
    ]
    if len({source.content.sha256 or id(source) for _, source in candidates}) > 1:
        names = [
            f"{store.directory}: {source.name}" if len(stores) > 1 else source.name for store, source in candidates
        ]
        raise UsageError(f"several videos fit {name!r}; give one of {', '.join(map(repr, names[:5]))}")
    if candidates:
        return candidates[0]
    if allow_external and os.path.exists(name):  # noqa: PTH110  (accepts any text)
        return None, Source(name, Path(name))
    names = [name for store in stores for name in store.sources.get_all()]
    raise UsageError(f"no video is called {name!r}; there are {', '.join(names[:5])}{', ...' * (len(names) > 5)}")
