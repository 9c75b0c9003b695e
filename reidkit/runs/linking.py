"""Running the linker on a run's tracks, and giving its groups stable identity ids."""

import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping

import numpy as np

from reidkit.files import compute_fingerprint
from reidkit.matching import parameters
from reidkit.matching.linking import assign_identities
from reidkit.matching.reviews import ReviewConstraints
from reidkit.runs.constraints import build_components, enforce_constraints
from reidkit.runs.recordings import Recording, group_by_camera, read_view_tables
from reidkit.store.rows import Source
from reidkit.store.settings import RunSettings
from reidkit.store.store import Store


def compute_tracks_fingerprint(store: Store, sources: Iterable[Source]) -> str:
    """Identifies the input of the matcher and the linker.

    Decisions and erasures do not change it, since running either again could change tracks that nobody named.
    """
    facts = [
        (
            source.id,
            source.camera,
            source.start,
            source.keep_unknown,
            source.extraction_fingerprint,
            source.content.sha256,
        )
        for source in sources
    ]
    return compute_fingerprint(facts, store.tracks.get_insert_version(), store.get_settings().model_fingerprint)


def compute_link_fingerprint(store: Store, final: bool = True) -> str:
    sources = [source for source in store.sources.get_all().values() if source.keep_unknown]
    return compute_fingerprint(parameters.VERSION, compute_tracks_fingerprint(store, sources), final)


def update_identities(store: Store, final: bool = True) -> None:
    """Link the tracks of the sources that keep everyone, unless they are unchanged.

    Ids that are assigned while `final` is false are assigned again at the end, so they do not depend on timing.
    """
    with store.transaction(write=False):
        if not store.sources.any_keep_unknown() and not store.state.get("link_fingerprint"):
            return
        if store.state.get("link_fingerprint") == (fingerprint := compute_link_fingerprint(store, final)):
            return
        settings, constraints = store.get_settings(), store.reviews.get_constraints()
        if store.vectors.list_missing(settings.model_fingerprint):  # those tracks would lose their identities
            return
        sources = [source for source in store.sources.get_all().values() if source.keep_unknown]
    labels, confidences = _link_sources(store, sources, settings, constraints)
    store.copy_if_read_only()
    with store.transaction():  # decisions may have been made meanwhile
        _enforce_decisions(store, labels, confidences)
        previous, max_identity = store.identities.get_all(), store.state.get("max_identity", 0)
        stable = {
            track_id: identity for track_id, identity in previous.items() if identity <= max_identity or not final
        }
        identities = assign_stable_ids(labels, stable, max([max_identity, *stable.values()]))
        changes = {
            track_id: identity for track_id, identity in identities.items() if previous.get(track_id) != identity
        }
        store.identities.drop(previous.keys() - identities.keys())
        store.identities.put(changes, store.state.increment("revision") if changes.keys() & previous.keys() else 0)
        store.identities.put_confidences(confidences)
        store.state.put("link_fingerprint", fingerprint)
        if final:
            store.state.put("max_identity", max([max_identity, *identities.values()]))


def _link_sources(
    store: Store, sources: list[Source], settings: RunSettings, constraints: ReviewConstraints
) -> tuple[dict[int, int], dict[int, float | None]]:
    """Return each track's label, which is -1 if it is unassigned, in order of start time, and its confidence."""
    cameras = group_by_camera(Recording.from_store(store, source) for source in sources).values()
    tables = [
        table
        for camera in cameras
        for table in read_view_tables(camera, settings.model_fingerprint, settings.calibration)
    ]
    if not tables:
        return {}, {}
    result = assign_identities(tables, settings.calibration, constraints)
    keys, starts, clocks = (
        np.concatenate([getattr(table, column) for table in tables]) for column in ("keys", "starts", "clocks")
    )
    order = np.argsort(starts if np.isnan(clocks).any() else clocks, kind="stable")
    confidences = [None if math.isnan(value) else value for value in result.confidences.tolist()]
    labels = dict(zip(keys[order].tolist(), result.labels[order].tolist(), strict=True))
    return labels, dict(zip(keys.tolist(), confidences, strict=True))


def _enforce_decisions(store: Store, labels: dict[int, int], confidences: dict[int, float | None]) -> None:
    """A detached track stays alone until a merge or a confirmation joins it with another."""
    new_labels, constraints = itertools.count(max(labels.values(), default=0) + 1), store.reviews.get_constraints()
    components = build_components(constraints)
    for track_id in {*constraints.confirmed, *itertools.chain(*constraints.same)}:
        if labels.get(track_id) == -1:
            labels[track_id] = next(new_labels)
    for track_id in itertools.chain(*store.decisions.get_groups("detached").values()):
        if track_id in labels and (track_id not in components or len(components[track_id].track_ids) == 1):
            labels[track_id], confidences[track_id] = next(new_labels), None
    for track_id in [track_id for track_id, label in labels.items() if label == -1]:
        del labels[track_id]
    labels |= enforce_constraints(labels, components, lambda: next(new_labels))


def assign_stable_ids(labels: Mapping[int, int], previous: Mapping[int, int], max_identity: int) -> dict[int, int]:
    """An id stays with the label that has most of its tracks. Other labels get unused ids, in order of appearance."""
    overlaps = Counter((label, previous[track_id]) for track_id, label in labels.items() if track_id in previous)
    ids: dict[int, int] = defaultdict(itertools.count(max_identity + 1).__next__)
    used_ids = set()
    for label, identity in sorted(overlaps, key=lambda pair: (-overlaps[pair], pair[1])):
        if label not in ids and identity not in used_ids:
            ids[label] = identity
            used_ids.add(identity)
    return {track_id: ids[label] for track_id, label in labels.items()}
