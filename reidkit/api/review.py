"""Reviewing tracks, undoing decisions, and erasing tracks and identities."""

import logging
from pathlib import Path

from reidkit.api.gallery import rename_person
from reidkit.errors import UsageError
from reidkit.live.delivery import clear_broker
from reidkit.live.maintenance import expire_stopped_run, open_run
from reidkit.reports.outputs import write_outputs
from reidkit.runs import decisions
from reidkit.runs.arguments import Texts, to_list, to_path
from reidkit.runs.erasure import begin_erasure, plan_track_erasure
from reidkit.runs.journal import complete_operations
from reidkit.runs.lookup import find_track, open_for_writing, parse_track_reference
from reidkit.runs.refresh import refresh_run
from reidkit.runtime.deferred import open_deferred_model
from reidkit.runtime.models import attach_inspector, find_stored_model
from reidkit.store.decisions import Decision
from reidkit.store.directory import is_busy
from reidkit.store.rows import Sighting
from reidkit.store.store import Store

log = logging.getLogger(__name__)


def review(
    run: str | Path, track: str, *, is_: str | None = None, not_: str | None = None, clear: bool = False
) -> Sighting:
    """Confirm the name of a `track`, given as `VIDEO#TRACK`, reject a name for it, or withdraw its decisions.

    Return the updated track. The run's CSV files and report are rewritten.
    """
    if (is_ is not None) + (not_ is not None) + clear != 1:
        raise UsageError("give one of --is NAME, --not NAME and --clear")
    with open_run(Path(run)) as store:
        sighting = find_track(store, track)
        if clear:
            decisions.clear_track(store, sighting.id)
        else:
            decisions.review_track(store, sighting.id, is_ or not_ or "", confirmed=is_ is not None)
        write_outputs(store)
        return store.sightings.get(sighting.id) or sighting


def list_decisions(run: str | Path) -> list[Decision]:
    """The run's decision log, newest first."""
    with open_run(Path(run)) as store:
        return store.decisions.list_recent()


def undo(run: str | Path, decision: int | None = None) -> Decision:
    """Undo the `decision` with this id, or else the latest one that can be undone. Return that decision."""
    with open_run(Path(run)) as store:
        if decision is None:
            if not (latest := store.decisions.find_last_reversible()):
                raise UsageError(f"{store.directory}: has no decision to undo")
            decision = latest.id
        entry = decisions.get_reversible_decision(store, decision)
        if entry.kind not in ("rename", "cut", "drop"):
            decisions.undo_decision(store, entry.id)
            needs_linking = not store.state.get("link_fingerprint") and not is_busy(store.directory)
            (refresh_run if needs_linking else write_outputs)(store)
            return entry
        gallery = store.decisions.get_rename_gallery(entry.id) or to_path(store.get_settings().gallery)
    with open_run(Path(run), exclusive=True) as store:
        if not (entry.person and entry.previous_name):
            _undo_track_edit(store, entry.id)
        elif store.decisions.has_later_rename(entry.id):
            raise UsageError(f"{entry.person} was renamed again later; undo that first")
        else:
            rename_person(gallery, entry.person, entry.previous_name, [store], entry.id)
    return entry


def _undo_track_edit(store: Store, decision_id: int) -> None:
    settings = store.get_settings()
    embedder = open_deferred_model(find_stored_model(settings.model, "embedder"), "embedder")
    embedder = attach_inspector(embedder, find_stored_model(settings.inspector, "inspector"))
    decisions.undo_decision(store, decision_id)
    refresh_run(store, embedder)


def erase(
    run: str | Path,
    *,
    identity: int | None = None,
    track: Texts = (),
    mqtt: str | None = None,
    gallery: str | Path | None = None,
    expected_digest: str | None = None,
) -> int:
    """Erase an `identity`, or tracks given as `VIDEO#TRACK`, with everything derived from them. Return how many.

    With neither, this only completes an interrupted erasure, and clears the MQTT broker at `mqtt`. `gallery` is
    searched for photos that were enrolled from the tracks, in addition to the run's own. With `expected_digest`, an
    erasure that differs from its preview is refused.
    """
    with open_for_writing(Path(run)) as store:
        was_interrupted = complete_operations(store)
        expire_stopped_run(store)
        if identity is None and not (track or was_interrupted or mqtt):
            raise UsageError("give --identity or --track")
        with store.transaction():
            track_ids = [find_track(store, text).id for text in to_list(track) if not _is_erased(store, text)]
            if identity is not None and not (was_interrupted and not store.identities.get_members(identity)):
                track_ids += decisions.get_identity_members(store, identity)
            plan = plan_track_erasure(store, track_ids, to_path(gallery))
            plan.check_digest(expected_digest)
            if plan.tracks:
                begin_erasure(store, plan)
        complete_operations(store)
        if plan.photo_count:
            log.info("Deleted %d gallery photo(s) that were enrolled from these tracks", plan.photo_count)
        clear_broker(store, mqtt)
    return len(plan.tracks)


def _is_erased(store: Store, reference: str) -> bool:
    source, number = parse_track_reference(store, reference)
    tombstones = store.tombstones.list_for_source(source)
    return not store.tracks.find_id(source, number) and any(tombstone.number == number for tombstone in tombstones)
