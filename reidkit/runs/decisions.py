"""Validating decisions and applying them. Each takes effect at once and moves only the tracks that it concerns.

`revision` is the store's revision that the author saw. If the decision's subject has changed since, it is refused.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace

from reidkit.errors import UsageError
from reidkit.gallery.layout import normalize_name
from reidkit.runs import track_edits
from reidkit.runs.constraints import build_components, enforce_constraints, find_majority
from reidkit.store.decisions import Decision
from reidkit.store.rows import Sighting, Source
from reidkit.store.store import Store
from reidkit.store.track_edits import TrackEdit, TrackPart
from reidkit.tracking.track import Track

MAX_NAME_LENGTH = 200
MAX_ID = 2**62
FIRST_LIVE_PART_NUMBER = 1_000_000_001
"""A running camera numbers its own tracks, so the parts that are cut from them are numbered beyond its range."""


class StaleRevisionError(UsageError):
    """The subject of a decision has changed since its author saw it."""


class OverlapError(UsageError):
    """Two identities are on screen together, so they are probably two people."""


def review_track(store: Store, track_id: int, person: str, confirmed: bool, revision: int | None = None) -> Decision:
    """A new name may be confirmed. Only a known one may be rejected, since a misspelled one would have no effect."""
    name = normalize_name(person.strip())
    if not 0 < len(name) <= MAX_NAME_LENGTH or not name.replace("\u200d", "").replace("\u200c", "").isprintable():
        raise UsageError(f"a name has 1 to {MAX_NAME_LENGTH} printable characters")
    with store.transaction():
        sighting = _get_sighting(store, track_id)
        check_name_is_current(store, name, revision)
        _check_tracks_are_current(store, [track_id], revision)
        if not confirmed and not store.names.find_id(name):
            known_names = ", ".join(store.names.list_people()[:8]) or "no names"
            raise UsageError(f"nobody called {name!r} is in this run, which has {known_names}")
        person_id = store.names.get_or_create_id(name, is_enrolled=False)
        decision_id = store.decisions.add("confirm" if confirmed else "reject", person_id)
        store.decisions.add_review(decision_id, track_id, "confirmed" if confirmed else "rejected", person_id)
        if confirmed:
            component = build_components(store.reviews.get_constraints())[track_id]
            store.decisions.supersede_splits(decision_id, component.track_ids)
            if sighting.identity is None and _get_source(store, sighting).keep_unknown:
                store.identities.put({track_id: store.identities.allocate_id()})
        _apply_constraints(store, decision_id, _list_merged_ids(store, track_id), "take the track out of its identity")
        return _get_decision(store, decision_id)


def clear_track(store: Store, track_id: int, person: str | None = None, revision: int | None = None) -> Decision:
    """Withdraw the track's verdict on `person`, or with None all of its verdicts, merges and splits."""
    with store.transaction():
        _get_sighting(store, track_id)
        _check_tracks_are_current(store, [track_id], revision)
        if person is not None and not store.names.find_id(person):
            raise UsageError(f"nobody called {person!r} is in this run")
        person_id = None if person is None else store.names.find_id(person)
        decision_id = store.decisions.add("clear", person_id)
        store.decisions.add_tracks(decision_id, "affected", [track_id])
        previous_identities = store.decisions.supersede_track(decision_id, track_id, person_id)
        if previous_identities and previous_identities[0] and _list_merged_ids(store, track_id) == {track_id}:
            _restore_identities(store, {track_id: previous_identities[0]}, decision_id)
        _apply_constraints(store, decision_id, [track_id], None)
        return _get_decision(store, decision_id)


def merge_identities(
    store: Store, identity: int, other: int, revision: int | None = None, allow_overlap: bool = False
) -> Decision:
    """Store that two identities are one person, who keeps the id `identity`."""
    if identity == other:
        raise UsageError("choose two different identities")
    with store.transaction():
        track_ids, other_ids = (get_identity_members(store, value, revision) for value in (identity, other))
        _check_tracks_are_current(store, track_ids + other_ids, revision, with_identities=True)
        decision_id = store.decisions.add("merge", identity=identity)
        store.decisions.add_tracks(decision_id, "merged", track_ids + other_ids)
        store.decisions.supersede_splits(decision_id, track_ids + other_ids)
        store.identities.put(dict.fromkeys(other_ids, identity), decision_id)
        _apply_constraints(store, decision_id, other_ids, "undo one of those reviews")
        if not allow_overlap and (pair := _find_overlap(store, track_ids, other_ids)):
            raise OverlapError(
                f"{pair[0].reference} and {pair[1].reference} are on screen together, so they are probably two people"
            )
        return _get_decision(store, decision_id)


def split_track(store: Store, track_id: int, revision: int | None = None) -> Decision:
    """Store that a track is not the person of its identity. It gets an identity of its own, and loses their name."""
    with store.transaction():
        sighting = _get_sighting(store, track_id)
        _check_tracks_are_current(store, [track_id], revision, with_identities=True)
        remaining_ids = set(store.identities.get_members(sighting.identity or 0)) - {track_id}
        if not remaining_ids:
            raise UsageError("this track is an identity of its own already")
        name = find_majority_name(store.sightings.get_by_ids(remaining_ids).values())
        person_id, identity = store.names.find_id(name) if name else None, store.identities.allocate_id()
        decision_id = store.decisions.add("split", person_id, identity)
        _split_merges(store, decision_id, track_id)
        store.decisions.add_tracks(decision_id, "detached", [track_id])
        store.decisions.add_tracks(decision_id, "remaining", remaining_ids)
        if person_id:
            store.decisions.add_review(decision_id, track_id, "rejected", person_id)
        store.identities.put({track_id: identity}, decision_id)
        store.identities.put_confidences({track_id: None})
        return _get_decision(store, decision_id)


def cut_track(
    store: Store, track_id: int, time_s: float, detached_part: TrackPart, revision: int | None = None
) -> Decision:
    """Store that one side of `time_s` shows somebody else. That part becomes a new track, without name or reviews.

    As for `drop_crop` and the undo of either, the caller excludes reruns, and then embeds the missing vectors.
    """
    with store.transaction():
        sighting, source, track = _get_editable_track(store, track_id, revision)
        if not (parts := track_edits.cut_in_two(track, time_s, detached_part)):
            raise UsageError(f"choose a time at which both parts of the track last {track_edits.MIN_PART_S} s or more")
        retained, detached = (track_edits.ensure_crop(store.directory, source, part, track) for part in parts)
        if not (retained.crops and detached.crops):
            raise UsageError("one part would have no crop, and its footage cannot be read")
        first_number = source.track_count + 1 if source.path else FIRST_LIVE_PART_NUMBER
        number = max(first_number, store.tracks.get_max_number(source) + 1)
        track_edits.put_edited_track(store, source, retained, track_id)
        detached_id = track_edits.put_edited_track(store, source, replace(detached, number=number))
        person_id = store.names.find_id(sighting.person or "") if sighting.status == "named" else None
        identity = store.identities.allocate_id() if source.keep_unknown else None
        decision_id = store.decisions.add("cut", person_id, identity)
        store.track_edits.add(decision_id, source, TrackEdit(time_s, detached_part, track.path))
        store.decisions.inherit_files(track_id, detached_id)
        store.decisions.add_tracks(decision_id, "detached", [detached_id])
        store.decisions.add_tracks(decision_id, "remaining", [track_id])
        store.decisions.add_tracks(decision_id, "affected", [track_id])
        if person_id:
            store.decisions.add_review(decision_id, detached_id, "rejected", person_id)
        if identity:
            store.identities.put({detached_id: identity})
        return _get_decision(store, decision_id)


def drop_crop(store: Store, track_id: int, rank: int, revision: int | None = None) -> Decision:
    """Store that the track's crop with index `rank` must not be shown or compared."""
    with store.transaction():
        _, source, track = _get_editable_track(store, track_id, revision)
        crops = list(track.crops)
        if not 0 <= rank < len(crops):
            raise UsageError(f"the crop's rank must be from 0 to {len(crops) - 1}, got {rank}")
        if len(crops) == 1:
            raise UsageError("this is the track's only crop; reject its name, or erase the track")
        crop, decision_id = crops.pop(rank), store.decisions.add("drop")
        track_edits.put_edited_track(store, source, track_edits.replace_crops(track, crops), track_id)
        store.track_edits.add(decision_id, source, TrackEdit(crop.time, None, track.path))
        store.track_edits.add_dropped_crop(decision_id, track_id, crop)
        store.decisions.add_tracks(decision_id, "affected", [track_id])
        return _get_decision(store, decision_id)


def undo_decision(store: Store, decision_id: int, revision: int | None = None) -> Decision:
    """Restore the constraints and the identities from before a decision. `people.begin_rename` undoes a rename."""
    with store.transaction():
        decision = get_reversible_decision(store, decision_id)
        if decision.kind == "rename":
            raise UsageError(f"decision {decision_id} is a rename; 'reidkit undo' reverses it in the gallery too")
        _check_tracks_are_current(store, decision.track_ids, revision)
        for later in store.decisions.list_since(decision_id, decision.track_ids):
            if later.kind != "undo" and not later.is_undone:
                raise UsageError(f"decision {later.id} ({later.kind}) changed the same tracks later; undo it first")
        previous_identities = store.decisions.get_previous_identities(decision_id)
        if decision.kind == "split" and (remaining_ids := store.decisions.get_groups("remaining").get(decision_id)):
            identity = find_majority(store.identities.get_by_track_ids(remaining_ids).values())
            previous_identities = dict.fromkeys(previous_identities, identity)
        if decision.kind == "merge" and None in previous_identities.values():  # format 2 did not record them
            store.state.put("link_fingerprint", None)
        undo_id = store.decisions.add("undo")
        store.decisions.add_tracks(undo_id, "affected", decision.track_ids)
        store.decisions.revert(decision_id, undo_id)
        if decision.kind == "cut":
            _rejoin_track(store, decision)
        elif decision.kind == "drop":
            _restore_crop(store, decision)
        else:
            _restore_identities(store, previous_identities, undo_id)
        _apply_constraints(store, undo_id, decision.track_ids, "undo the later decision")
        return _get_decision(store, undo_id)


def get_reversible_decision(store: Store, decision_id: int) -> Decision:
    if not (0 < decision_id < MAX_ID and (decision := store.decisions.get(decision_id))):
        raise UsageError(f"{store.directory}: has no decision {decision_id}")
    if decision.kind in ("erase", "undo"):
        noun = "erasure" if decision.kind == "erase" else "undo"
        raise UsageError(f"decision {decision_id} is an {noun}, which is final")
    if decision.is_undone:
        raise UsageError(f"decision {decision_id} has been undone already")
    if not (decision.track_ids or decision.previous_name):
        raise UsageError(f"the tracks or the person of decision {decision_id} are no longer in this run")
    return decision


def get_identity_members(store: Store, identity: int, revision: int | None = None) -> list[int]:
    if 0 < identity < MAX_ID and (track_ids := store.identities.get_members(identity)):
        return track_ids
    if revision is not None and revision < store.decisions.get_revision():
        raise StaleRevisionError(f"identity {identity} no longer exists; reload the page")
    raise UsageError(f"{store.directory}: has no identity {identity}; identities.csv lists them")


def check_name_is_current(store: Store, name: str, revision: int | None) -> None:
    """Refuse a name that may have been renamed or erased since `revision`. Erased names are not stored."""
    if revision is not None and store.decisions.has_name_changed_since(revision, store.names.find_id(name)):
        raise StaleRevisionError("somebody has been renamed or erased since this page was loaded; reload it")


def find_majority_name(sightings: Iterable[Sighting]) -> str | None:
    """The name that most of the confirmed tracks have, or else most of the named ones."""
    votes = Counter((sighting.confirmed, sighting.person) for sighting in sightings if sighting.status == "named")
    return max(votes, key=lambda vote: (vote[0], votes[vote]), default=(False, None))[1]


def _get_sighting(store: Store, track_id: int) -> Sighting:
    if not (0 < track_id < MAX_ID and (sighting := store.sightings.get(track_id))):
        raise UsageError(f"there is no track with the id {track_id}; it may have been erased, or have expired")
    return sighting


def _get_source(store: Store, sighting: Sighting) -> Source:
    source = store.sources.find_by_name(sighting.video)
    assert source
    return source


def _get_editable_track(store: Store, track_id: int, revision: int | None) -> tuple[Sighting, Source, Track]:
    sighting = _get_sighting(store, track_id)
    _check_tracks_are_current(store, [track_id], revision)
    if sighting.open:
        raise UsageError("this person is still in view; edit the track once they have left")
    if not (track := store.tracks.get(track_id)).crops:
        raise UsageError("no crops of this track were kept")
    return sighting, _get_source(store, sighting), track


def _rejoin_track(store: Store, cut: Decision) -> None:
    """After a rerun, either part may consist of several tracks. The two that are nearest to the cut are joined."""
    time_s, detached_ids = cut.at_s or 0, store.decisions.list_detached_ids(cut.id)
    sightings = sorted(
        store.sightings.get_by_ids(cut.track_ids).values(),
        key=lambda sighting: min(abs(sighting.start_s - time_s), abs(sighting.end_s - time_s)),
    )
    retained = next((sighting for sighting in sightings if sighting.id not in detached_ids), None)
    detached = next((sighting for sighting in sightings if sighting.id in detached_ids), None)
    if detached and detached.start_s < time_s < detached.end_s:  # a rerun did not find the cut
        return
    if not (retained and detached):
        raise UsageError(f"decision {cut.id} cannot be undone, since one part of its track is no longer in this run")
    if min(retained.end_s, detached.end_s) <= max(retained.start_s, detached.start_s):
        track = track_edits.join_parts(store.tracks.get(retained.id), store.tracks.get(detached.id))
        track_edits.put_edited_track(store, _get_source(store, retained), track, retained.id)
        store.decisions.inherit_files(detached.id, retained.id)
        store.tracks.drop([detached.id])


def _restore_crop(store: Store, drop: Decision) -> None:
    if dropped := store.track_edits.find_dropped_crop(drop.id):
        track_id, crop = dropped
        track, source = store.tracks.get(track_id), _get_source(store, _get_sighting(store, track_id))
        track_edits.put_edited_track(store, source, track_edits.replace_crops(track, {*track.crops, crop}), track_id)
        store.track_edits.remove_dropped_crop(drop.id)


def _get_decision(store: Store, decision_id: int) -> Decision:
    decision = store.decisions.get(decision_id)
    assert decision
    return decision


def _check_tracks_are_current(
    store: Store, track_ids: list[int], revision: int | None, with_identities: bool = False
) -> None:
    if revision is None:
        return
    has_moved = with_identities and store.identities.has_moved_since(revision, track_ids)
    if has_moved or store.decisions.list_since(revision, track_ids):
        raise StaleRevisionError("these tracks have changed since this page was loaded; reload it")


def _list_merged_ids(store: Store, track_id: int) -> set[int]:
    """`track_id`, and the tracks that merges alone connect with it."""
    track_ids, groups = {track_id}, list(store.decisions.get_groups("merged").values())
    while added_ids := {member for group in groups if track_ids.intersection(group) for member in group} - track_ids:
        track_ids |= added_ids
    return track_ids


def _split_merges(store: Store, decision_id: int, track_id: int) -> None:
    """Remove a track from its merges. If it was all that connected some of them, the split keeps those connected."""
    merged_ids = _list_merged_ids(store, track_id) - {track_id}
    store.decisions.supersede_merges(decision_id, track_id)
    if merged_ids and _list_merged_ids(store, min(merged_ids)) != merged_ids:
        store.decisions.add_tracks(decision_id, "merged", merged_ids)


def _restore_identities(store: Store, identities: Mapping[int, int | None], revision: int) -> None:
    """Tracks that have no identity, because the run has stopped keeping everyone, do not get one."""
    current_ids = store.identities.get_by_track_ids(identities).keys()
    store.identities.drop(track_id for track_id in current_ids if identities[track_id] is None)
    store.identities.put({key: identity for key in current_ids if (identity := identities[key])}, revision)


def _apply_constraints(store: Store, decision_id: int, edited_ids: Collection[int], remedy: str | None) -> None:
    """Move the tracks that must move. Given a `remedy`, refuse contradictory decisions on `edited_ids`."""
    components = build_components(store.reviews.get_constraints())
    for component in {components[track_id] for track_id in edited_ids if track_id in components} if remedy else ():
        if conflict := component.describe_conflict():
            raise UsageError(f"{conflict}; {remedy} first")
    identities = store.identities.get_by_track_ids(components)
    moves = enforce_constraints(identities, components, store.identities.allocate_id, edited_ids)
    recorded_ids = store.decisions.get_previous_identities(decision_id).keys()
    store.decisions.add_tracks(decision_id, "affected", moves.keys() - recorded_ids)
    store.identities.put(moves, decision_id)


def _find_overlap(store: Store, track_ids: list[int], other_ids: list[int]) -> tuple[Sighting, Sighting] | None:
    by_video = defaultdict(list)
    for sighting in store.sightings.get_by_ids(track_ids).values():
        by_video[sighting.video].append(sighting)
    for other in store.sightings.get_by_ids(other_ids).values():
        for sighting in by_video[other.video]:
            if sighting.start_s < other.end_s and other.start_s < sighting.end_s:
                return sighting, other
    return None
