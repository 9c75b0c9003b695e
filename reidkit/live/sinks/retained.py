"""Which of a run's registered retained topics are stale. This reads the store only, and needs no broker."""

from reidkit.live.sinks.topics import Topics, get_person_slug, make_slug
from reidkit.store.rows import Sighting
from reidkit.store.store import Store


def list_known_slugs(store: Store) -> set[str]:
    return set(map(make_slug, {*store.names.list_people(), *store.names.list_assigned_names()}))


def find_sighting(store: Store, sighting_id: str) -> Sighting | None:
    """`sighting_id` is an event's `id`."""
    source_name, _, number = sighting_id.rpartition("/")
    source = store.sources.find_by_name(source_name)
    track_id = store.tracks.find_id(source, int(number)) if source and number.isdecimal() else None
    return store.sightings.get(track_id) if track_id else None


def list_stale_topics(store: Store, topics: Topics) -> list[str]:
    """Return the topics of an earlier prefix, of erased or renamed people, and of sightings that lost their name."""

    def is_current(topic: str, sighting_id: str | None) -> bool:
        if topic not in topics or (slug := get_person_slug(topic)) not in known_slugs:
            return False
        if sighting_id is None:
            return True
        sighting = find_sighting(store, sighting_id)
        return sighting is not None and sighting.status == "named" and make_slug(sighting.person or "") == slug

    with store.transaction(write=False):
        known_slugs = list_known_slugs(store)
        registry = store.outbox.broker.get_topics()
        return [topic for topic, sighting_id in registry.items() if not is_current(topic, sighting_id)]
