"""Searching by an uploaded photo, a track, a point in a frame, or a description."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from reidkit.errors import ReidkitError, UsageError
from reidkit.gallery.photos import NoPersonError
from reidkit.matching.description.parsing import parse_description
from reidkit.media.excerpts import read_frame_at
from reidkit.media.overrides import VideoOverrides
from reidkit.reports.footage import find_footage
from reidkit.reports.journeys import Journey
from reidkit.runs.description_search import DescriptionRanking, rank_by_description
from reidkit.runs.queries import build_frame_query
from reidkit.runs.ranking import Query, Ranking, build_crop_query, build_track_query, rank_tracks
from reidkit.runs.recordings import embed_missing_vectors
from reidkit.runtime.runner import Runner
from reidkit.store.rows import TrackFilter
from reidkit.store.store import Store
from reidkit.tracking.track import Box, interpolate_boxes
from reidkit.web.services.uploads import UploadCache, detect_people, exclude_known_boxes
from reidkit.web.services.workspace import NotFoundError, Workspace, get_sighting, get_source

MAX_MERGE_EXAMPLES, MAX_MERGE_CANDIDATES = 4, 12


@dataclass(frozen=True)
class SearchExample:
    """One of: `track`; `person` in `upload`; or the point `x`, `y` (from 0 to 1) at `seconds` in `video`."""

    track: int | None = None
    upload: str | None = None
    person: int = 0
    video: str | None = None
    seconds: float = 0.0
    x: float = 0.5
    y: float = 0.5


@dataclass(frozen=True)
class VisiblePerson:
    """The fields of the API's `VisiblePersonResponse`."""

    box: Box
    track: int | None = None
    person: str | None = None


def search_by_example(
    workspace: Workspace,
    uploads: UploadCache,
    example: SearchExample,
    track_filter: TrackFilter,
    confirmed_ids: Sequence[int],
    rejected_ids: Sequence[int],
    top: int,
) -> tuple[Query, Ranking]:
    embedder = workspace.get_embedder()
    with workspace.open_for_search() as store:
        _check_filter(workspace, store, track_filter)
        if store.get_settings().model_fingerprint != embedder.fingerprint:
            embed_missing_vectors(store, embedder)
        query = _build_query(workspace, store, uploads, example, embedder)
        query = query.add_feedback(store, embedder, confirmed_ids, rejected_ids)
        return query, rank_tracks([store], embedder, query, track_filter, top)


def search_by_description(workspace: Workspace, text: str, track_filter: TrackFilter, top: int) -> DescriptionRanking:
    description = parse_description(text)
    with workspace.open_for_search() as store:
        _check_filter(workspace, store, track_filter)
        return rank_by_description([store], description, track_filter, top)


def find_similar_identities(workspace: Workspace, uploads: UploadCache, journey: Journey) -> list[int]:
    """Return the other identities, ordered by the similarity of their best track to `journey`'s tracks."""
    example_ids = [sighting.id for sighting in journey.select_best(MAX_MERGE_EXAMPLES)]
    other_ids = [sighting.id for sighting in journey.sightings if sighting.id not in example_ids]
    example, top = SearchExample(example_ids[0]), 10 * MAX_MERGE_CANDIDATES
    _, ranking = search_by_example(workspace, uploads, example, TrackFilter(), example_ids[1:], other_ids, top)
    identities = dict.fromkeys(result.sighting.identity for result in ranking.results)
    return [identity for identity in identities if identity and identity != journey.identity][:MAX_MERGE_CANDIDATES]


def list_visible_people(workspace: Workspace, video: str, seconds: float) -> list[VisiblePerson]:
    """Return the stored tracks in that frame, and the detector's other people if the run does not keep strangers."""
    with workspace.open_reader() as store:
        source, sightings = get_source(store, video), store.sightings.list_for_video(video, seconds)
        people = [
            VisiblePerson(
                tuple(interpolate_boxes(path, seconds).tolist()),
                sighting.id,
                sighting.person if sighting.status == "named" else None,
            )
            for sighting in sightings
            if store.tracks.get_crops(sighting.id, 1) and len(path := store.tracks.get_path(sighting.id))
        ]
    if not source.keep_unknown:
        with suppress(ReidkitError):  # without footage, only the stored tracks can be searched for
            file, start_s = find_footage(
                workspace.directory, source, [sighting.track for sighting in sightings], seconds
            )
            frame = read_frame_at(file, VideoOverrides.from_mapping(source.read_options), seconds - start_s)
            boxes = detect_people(frame, workspace.get_detector())
            people += map(VisiblePerson, exclude_known_boxes(boxes, [person.box for person in people]))
    width, height = max(source.width, 1), max(source.height, 1)
    return [
        VisiblePerson((left / width, top / height, right / width, bottom / height), person.track, person.person)
        for person in sorted(people, key=lambda person: person.box)
        for left, top, right, bottom in [person.box]
    ]


def _check_filter(workspace: Workspace, store: Store, track_filter: TrackFilter) -> None:
    """A filter that cannot apply would give an empty result, which reads as "not seen"."""
    sources = workspace.get_sources(store)[0].values()
    if unknown_cameras := set(track_filter.cameras) - {source.camera for source in sources}:
        raise UsageError(f"no camera is called {min(unknown_cameras)!r}")
    if track_filter.uses_clock and not any(source.start for source in sources):
        raise UsageError("these videos have no clock times; give a time into each video, such as 0:12")


def _build_query(
    workspace: Workspace, store: Store, uploads: UploadCache, example: SearchExample, embedder: Runner
) -> Query:
    if example.upload:
        return build_crop_query("your photo", uploads.get(example.upload).crop_person(example.person), embedder)
    if example.video:
        source = get_source(store, example.video)
        point = example.x * source.width, example.y * source.height
        try:
            return build_frame_query(store, source, example.seconds, point, embedder, workspace.get_detector)
        except NoPersonError:
            raise NotFoundError("nobody is at that point of the frame") from None
    sighting = get_sighting(store, example.track or 0)
    if not store.tracks.get_crops(sighting.id, 1):
        raise NotFoundError("no crops of this track were kept")
    return build_track_query(store, sighting, embedder)
