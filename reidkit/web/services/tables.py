"""The CSV downloads. They are built from the store, so they include every decision and can be filtered."""

from collections.abc import Iterable
from datetime import datetime

from reidkit.reports import tables
from reidkit.reports.journeys import build_journeys
from reidkit.store.rows import Sighting, TrackFilter
from reidkit.store.store import Store
from reidkit.web.services.workspace import NotFoundError, Workspace


def export_table(workspace: Workspace, store: Store, name: str, track_filter: TrackFilter) -> bytes:
    def apply_filter(sightings: Iterable[Sighting]) -> list[Sighting]:
        return [sighting for sighting in sightings if selected_ids is None or sighting.id in selected_ids]

    selected_ids = None if track_filter == TrackFilter() else set(store.sightings.list_ids(track_filter))
    (sources, timeline), reviews = workspace.get_sources(store), store.reviews.list_all()
    if name == "sightings":
        named = [sighting for sighting in apply_filter(store.sightings.list_named()) if sighting.status == "named"]
        return tables.to_csv(tables.build_sightings_table(named, sources, reviews))
    if name == "decisions":
        return tables.to_csv(_build_decisions_table(store, selected_ids))
    if name == "reviews":
        reviews = [review for review in reviews if selected_ids is None or review.track_id in selected_ids]
        reviewed = store.sightings.get_by_ids(review.track_id for review in reviews)
        return tables.to_csv(tables.build_reviews_table(reviews, reviewed))
    if not (store.get_settings().keep_unknown or store.sources.any_keep_unknown()):
        raise NotFoundError(f"this run keeps only enrolled people, so it has no table of {name}")
    tracks = apply_filter(store.sightings.iterate_all())
    if name == "tracks":
        return tables.to_csv(tables.build_tracks_table(tracks, sources, reviews))
    journeys = build_journeys(tracks, timeline)
    return tables.to_csv(tables.build_identities_table(journeys, sources, store.identities.get_confidences()))


def _build_decisions_table(store: Store, selected_ids: set[int] | None) -> tables.Table:
    yield ["id", "time", "decision", "person", "previous_name", "identity", "tracks", "undone", "at_s"]
    for decision in reversed(store.decisions.list_recent()):
        if selected_ids is None or selected_ids.intersection(decision.track_ids):
            references = [sighting.reference for sighting in store.sightings.get_by_ids(decision.track_ids).values()]
            yield [
                decision.id,
                datetime.fromtimestamp(decision.time).astimezone().isoformat(" ", "seconds"),
                decision.kind,
                tables.escape_cell(decision.person),
                tables.escape_cell(decision.previous_name),
                decision.identity,
                tables.escape_cell(" | ".join(references)),
                str(decision.is_undone).lower(),
                "" if decision.at_s is None else f"{decision.at_s:.3f}",
            ]
