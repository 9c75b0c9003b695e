"""Running the matcher on recordings."""

from collections.abc import Iterable

from reidkit.files import compute_fingerprint
from reidkit.gallery.loading import Gallery
from reidkit.matching import parameters
from reidkit.matching.matcher import Match, match_tracks
from reidkit.matching.reviews import ReviewConstraints
from reidkit.runs.linking import compute_tracks_fingerprint
from reidkit.runs.people import is_gallery_current
from reidkit.runs.recordings import Recording, group_by_camera, read_view_tables
from reidkit.store.store import Store

DEFAULT_FALSE_MATCH_RATE = 0.01


def match_recordings(
    recordings: Iterable[Recording],
    gallery: Gallery,
    model_fingerprint: str,
    false_match_rate: float,
    constraints: ReviewConstraints,
) -> dict[int, Match]:
    """By track key, the named and the unsure tracks. Each camera's recordings are matched together."""
    matches: dict[int, Match] = {}
    for camera_recordings in group_by_camera(recordings).values():
        for table in read_view_tables(camera_recordings, model_fingerprint, gallery.calibration):
            matches |= match_tracks(gallery, table, false_match_rate, constraints)
    return matches


def update_names(store: Store, gallery: Gallery, model_fingerprint: str) -> None:
    """Name the tracks of the recordings that keep everyone, unless the tracks, gallery and rate are unchanged.

    Other recordings keep their names, since the strangers with whom their tracks were compared are not stored.
    """
    with store.transaction(write=False):
        false_match_rate = store.get_settings().false_match_rate or DEFAULT_FALSE_MATCH_RATE
        sources = [source for source in store.sources.get_all().values() if source.status == "done"]
        inputs = parameters.VERSION, gallery.fingerprint, false_match_rate, compute_tracks_fingerprint(store, sources)
        if store.state.get("naming_fingerprint") == (fingerprint := compute_fingerprint(*inputs)):
            return
        constraints = store.reviews.get_constraints()
    cameras = {source.camera for source in sources if source.keep_unknown}
    recordings = [Recording.from_store(store, source) for source in sources if source.camera in cameras]
    matches = match_recordings(recordings, gallery, model_fingerprint, false_match_rate, constraints)
    with store.transaction():
        if is_gallery_current(store, gallery):
            for source in (source for source in sources if source.keep_unknown):
                store.names.put_matches(
                    source, {key: matches[key] for key in store.tracks.list_ids(source) if key in matches}
                )
            store.state.put("naming_fingerprint", fingerprint)
