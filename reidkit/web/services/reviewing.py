"""The review queue, and the edits that consist of more than one call to `reidkit.runs`."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass

from reidkit.errors import UsageError
from reidkit.gallery.layout import normalize_name
from reidkit.runs import decisions
from reidkit.runs.erasure import ErasurePlan, plan_track_erasure
from reidkit.store.rows import Sighting, TrackFilter
from reidkit.store.store import Store
from reidkit.web.services.browsing import PAGE_SIZE, load_sightings
from reidkit.web.services.workspace import Workspace, get_sighting, require_identity


class OverwriteError(UsageError):
    """The edit would replace a confirmation of another name."""


@dataclass(frozen=True)
class ReviewQueue:
    sightings: list[Sighting]
    total: int
    skipped_count: int
    next_cursor: str | None


def get_review_queue(
    store: Store, track_filter: TrackFilter, person: str | None, status: str | None, cursor: str
) -> ReviewQueue:
    """Return the page after `cursor`, a sort key. A page number would shift as tracks are decided, and skip some."""
    track_ids, start = store.sightings.list_unreviewed(track_filter, person, status), 0
    if cursor:
        try:
            key = float(cursor.partition("_")[0]), int(cursor.partition("_")[2])
        except ValueError:
            raise UsageError(f"invalid cursor {cursor!r}") from None
        start = bisect_right(track_ids, key, key=lambda track_id: (get_sighting(store, track_id).chance, track_id))
    sightings = load_sightings(store, track_ids[start : start + PAGE_SIZE])
    next_cursor = f"{sightings[-1].chance!r}_{sightings[-1].id}" if start + PAGE_SIZE < len(track_ids) else None
    return ReviewQueue(sightings, len(track_ids), start, next_cursor)


def review_tracks(
    store: Store,
    person: str,
    confirmed_ids: Sequence[int],
    rejected_ids: Sequence[int],
    allow_overwrite: bool,
    revision: int | None,
) -> None:
    """Call this inside a transaction."""
    if set(confirmed_ids) & set(rejected_ids):
        raise UsageError("a track cannot be both confirmed and rejected")
    verdicts = dict.fromkeys(confirmed_ids, True) | dict.fromkeys(rejected_ids, False)
    sightings = {track_id: get_sighting(store, track_id) for track_id in verdicts}
    name_key = normalize_name(person.strip()).casefold()
    conflicts = [
        f"{sighting.reference} is confirmed as {sighting.person}"
        for track_id, sighting in sightings.items()
        if sighting.confirmed and ((sighting.person or "").casefold() == name_key) != verdicts[track_id]
    ]
    if conflicts and not allow_overwrite:
        raise OverwriteError(", and ".join(conflicts[:3]) + (", among others" if len(conflicts) > 3 else ""))
    for track_id, is_confirmed in verdicts.items():
        decisions.review_track(store, track_id, person, is_confirmed, revision)


def plan_identity_erasure(workspace: Workspace, store: Store, identity: int) -> ErasurePlan:
    return plan_track_erasure(store, require_identity(store, identity), workspace.find_gallery(store.get_settings()))
