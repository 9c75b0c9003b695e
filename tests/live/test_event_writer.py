"""Storing and announcing synthetic camera events, while the gallery and the store change."""

import shutil
from datetime import datetime, timezone
from types import SimpleNamespace

import pytest
from live.helpers import CLOSED_TRACK, OPEN_TRACK, list_outbox

import reidkit
from reidkit.live.camera import CameraEvent
from reidkit.live.gallery import LiveGallery
from reidkit.live.writer import EventWriter
from reidkit.matching.matcher import UNKNOWN, Match
from reidkit.matching.sightings import TrackEvent
from reidkit.runtime.pipeline_models import Models
from reidkit.store.rows import Source
from reidkit.store.store import Store

BROWN, LONG = Match("named", "brown-jacket", 0.9, 1e-4), Match("named", "long-coat", 0.8, 1e-3)


@pytest.fixture(scope="module")
def models():
    return Models.open(None, None, "cpu", 1)


@pytest.fixture
def live_gallery(gallery, models):
    return LiveGallery(gallery, models)


def create_writer(store, live_gallery, announce):
    """Return a function that adds one event of one track, and flushes it."""
    with store.transaction():
        store.outbox.subscribe(["webhook"])
    source = Source("door", status="live", start=datetime.now(timezone.utc))
    writer = EventWriter(store, {"door": SimpleNamespace(get_source=lambda: source)}, live_gallery, announce)

    def write_event(kind, match):
        event = TrackEvent(kind, CLOSED_TRACK if kind in ("closed", "ended") else OPEN_TRACK, match)
        writer.add_event(CameraEvent("door", event, still=b"still" if kind == "opened" else None))
        writer.flush()

    return write_event


def describe_events(events):
    return [f"{event.event} {event.person}" for event in events]


def list_files_containing(directory, text):
    return [path.name for path in directory.rglob("*") if path.is_file() and text.encode() in path.read_bytes()]


@pytest.mark.parametrize(
    ("events", "expected_names"),
    [
        ([("opened", BROWN), ("renewed", BROWN), ("closed", BROWN)], ["brown-jacket"]),
        ([("opened", BROWN), ("retracted", BROWN), ("opened", LONG), ("closed", LONG)], ["long-coat"]),
        ([("opened", BROWN), ("retracted", BROWN), ("ended", UNKNOWN)], []),
        ([("ended", BROWN._replace(status="unsure"))], ["brown-jacket"]),
    ],
)
def test_events_are_stored_before_they_are_announced(store, live_gallery, events, expected_names):
    def announce(event):
        with Store(store.directory) as reader:
            assert event in list_outbox(reader)
        announced.append(event)

    announced, write_event = [], create_writer(store, live_gallery, announce)
    for kind, match in events:
        write_event(kind, match)
    expected_events = [f"{kind} {match.person}" for kind, match in events if kind not in ("renewed", "ended")]
    assert describe_events(announced) == expected_events
    stored = [(sighting.person, sighting.end_s, sighting.open) for sighting in store.sightings.list_named()]
    assert stored == [(name, 5, False) for name in expected_names]
    assert store.tracks.get_summary()[0] == len(expected_names)


@pytest.mark.parametrize("keep_unknown", [False, True])
@pytest.mark.parametrize("later_events", [[("retracted", BROWN), ("ended", UNKNOWN)], [("closed", BROWN)]])
def test_a_person_erased_while_in_view_is_not_written_again(store, gallery, live_gallery, keep_unknown, later_events):
    with store.transaction():
        store.put_settings(keep_unknown=keep_unknown)
    write_event = create_writer(store, live_gallery, (announced := []).append)
    write_event("opened", BROWN)
    reidkit.gallery_remove(gallery, "brown-jacket", store.directory)
    for kind, match in later_events:
        write_event(kind, match)
    assert describe_events(announced) == ["opened brown-jacket", "retracted brown-jacket"]
    assert describe_events(list_outbox(store)) == ["retracted None"]
    assert store.tracks.get_summary()[0] == 0 and not list_files_containing(store.directory, "brown-jacket")


def test_a_removed_person_makes_no_event_before_the_gallery_reloads(store, gallery, live_gallery):
    write_event = create_writer(store, live_gallery, (announced := []).append)
    shutil.rmtree(gallery / "brown-jacket")
    write_event("opened", BROWN)
    write_event("closed", BROWN)
    assert not (announced or list_outbox(store) or store.tracks.get_summary()[0])


@pytest.mark.parametrize("is_by_hand", [False, True])
@pytest.mark.parametrize("reloads_while_open", [False, True])
def test_a_rename_during_a_sighting_loses_nothing(store, gallery, live_gallery, is_by_hand, reloads_while_open):
    write_event, match = create_writer(store, live_gallery, (announced := []).append), BROWN
    write_event("opened", match)
    (before,) = store.sightings.list_named()
    if is_by_hand:
        (gallery / "brown-jacket").rename(gallery / "new-name")
    else:
        reidkit.gallery_rename(gallery, "brown-jacket", "new-name", store.directory)
    write_event("renewed", match)
    if reloads_while_open:
        live_gallery._reload(gallery, has_changed=True)
        write_event("retracted", match)
        write_event("opened", match := BROWN._replace(person="new-name"))
    write_event("closed", match)

    (after,) = store.sightings.list_named()
    assert (after.id, after.person, after.end_s) == (before.id, "new-name", 5)
    assert [path.read_bytes() for path in store.directory.glob("evidence/*")] == [b"still"]
    assert describe_events(announced)[-1] == describe_events(list_outbox(store))[-1] == "closed new-name"
    assert is_by_hand or {event.person for event in list_outbox(store)} == {"new-name"}
