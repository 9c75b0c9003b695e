"""The paginated lists of people and identities."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from reidkit.reports.journeys import Journey
from reidkit.store.rows import Sighting, TrackFilter
from reidkit.store.store import Store
from reidkit.web.services.workspace import NotFoundError, Workspace, require_identity

T = TypeVar("T")
PAGE_SIZE = 24
MAX_CARD_SIGHTINGS, MAX_OVERVIEW_SIGHTINGS, MAX_JOURNEY_SIGHTINGS = 20, 200, 2000
"""Of a person with more sightings, the latest are listed. A filter selects the others."""


@dataclass(frozen=True)
class Page(Generic[T]):
    items: list[T]
    total: int
    number: int

    @classmethod
    def from_items(cls, items: Sequence[T], number: int) -> "Page[T]":
        number = min(number, max(math.ceil(len(items) / PAGE_SIZE), 1))
        return cls(list(items[(number - 1) * PAGE_SIZE : number * PAGE_SIZE]), len(items), number)

    @property
    def has_next(self) -> bool:
        return self.number * PAGE_SIZE < self.total


@dataclass(frozen=True)
class PersonSummary:
    name: str
    sighting_count: int
    journey: Journey | None


def is_anonymous(store: Store) -> bool:
    """Return whether the run has identities to list, and no names."""
    return store.sources.any_keep_unknown() and not store.names.list_people()


def list_people(
    workspace: Workspace,
    store: Store,
    track_filter: TrackFilter,
    name_query: str,
    page_number: int,
    max_sightings: int = MAX_OVERVIEW_SIGHTINGS,
) -> Page[PersonSummary]:
    """Return the people whose names contain `name_query`, by descending sighting count."""

    def summarize_person(name: str) -> PersonSummary:
        if name not in counts:
            return PersonSummary(name, 0, None)
        sightings = store.sightings.list_for_person(name, track_filter, max_sightings)
        return PersonSummary(name, counts[name], Journey.from_sightings(sightings, timeline))

    counts, timeline = store.sightings.count_by_person(track_filter), workspace.get_sources(store)[1]
    names = [name for name in store.names.list_people() if name_query.casefold() in name.casefold()]
    page = Page.from_items(sorted(names, key=lambda name: -counts.get(name, 0)), page_number)
    return Page(list(map(summarize_person, page.items)), page.total, page.number)


def list_identities(workspace: Workspace, store: Store, track_filter: TrackFilter, page_number: int) -> Page[Journey]:
    """Return the identities by descending time in view."""

    def load_journey(identity: int) -> Journey:
        sightings = store.sightings.list_for_identity(identity, track_filter, MAX_OVERVIEW_SIGHTINGS)
        return Journey.from_sightings(sightings, timeline, identity)

    timeline = workspace.get_sources(store)[1]
    page = Page.from_items(store.identities.list_ranked(track_filter), page_number)
    return Page(list(map(load_journey, page.items)), page.total, page.number)


def get_journey(workspace: Workspace, store: Store, subject: str | int, track_filter: TrackFilter) -> Journey | None:
    """`subject` is a name or an identity. Return None if none of its tracks passes `track_filter`."""
    identity = subject if isinstance(subject, int) else None
    if isinstance(subject, int):
        require_identity(store, subject)
        sightings = store.sightings.list_for_identity(subject, track_filter, MAX_JOURNEY_SIGHTINGS)
    elif subject in store.names.list_people():
        sightings = store.sightings.list_for_person(subject, track_filter, MAX_JOURNEY_SIGHTINGS)
    else:
        raise NotFoundError("nobody of that name is in this run")
    return Journey.from_sightings(sightings, workspace.get_sources(store)[1], identity) if sightings else None


def load_sightings(store: Store, track_ids: Sequence[int]) -> list[Sighting]:
    sightings = store.sightings.get_by_ids(track_ids)
    return [sightings[track_id] for track_id in track_ids]
