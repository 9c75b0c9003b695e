"""Cuts and dropped crops: each can be undone, holds through a rerun, and leaves nothing that an erasure misses."""

from dataclasses import replace

import numpy as np
import pytest
from footage import write_demo_excerpt
from synthetic_run import add_source, create_track, find_files_containing, get_crop_bytes

import reidkit
from reidkit.api.gallery import enrol_track
from reidkit.errors import UsageError
from reidkit.runs import track_edits
from reidkit.runs.decisions import StaleRevisionError, cut_track, drop_crop, review_track, undo_decision
from reidkit.runs.linking import compute_link_fingerprint
from reidkit.runs.recordings import embed_missing_vectors
from reidkit.runtime.models import open_model
from reidkit.store.store import Store
from reidkit.store.track_edits import TrackEdit
from reidkit.tracking.track import Crop

CROP_TIMES_S = (1, 3, 7, 9)


def create_long_track(number=1, later_left=0):
    """Return a track of 10 s that is named `ann`. From second 5 on, its box is at `later_left`."""
    track, match = create_track(number, "ann")
    lefts = {time_s: later_left * (time_s >= 5) for time_s in range(11)}
    path = np.array([[10 * time_s, time_s, left, 0, left + 40, 100] for time_s, left in lefts.items()], float)
    crops = tuple(Crop(time_s, 1 - time_s / 100, get_crop_bytes(time_s)) for time_s in CROP_TIMES_S)
    return replace(track, start=0, end=10, path=path, crops=crops), match


@pytest.fixture
def store(create_store):
    """Track 1 is the long track, and has identity 1."""
    add_source(store := create_store(), [create_long_track()], keep_unknown=True, path=store.directory / "gone.mp4")
    store.identities.put({1: 1})
    return store


def describe_tracks(store):
    return [
        (sighting.start_s, sighting.end_s, sighting.person, [crop.time for crop in store.tracks.get_crops(sighting.id)])
        for sighting in store.sightings.iterate_all()
    ]


@pytest.mark.parametrize(
    ("detached_part", "expected"),
    [
        ("later", [(0, 4, "ann", [1, 3]), (5, 10, None, [7, 9])]),
        ("earlier", [(5, 10, "ann", [7, 9]), (0, 4, None, [1, 3])]),
    ],
)
def test_a_cut_detaches_one_part_and_its_undo_restores_the_track(store, detached_part, expected):
    review_track(store, 1, "ann", True)
    sighting, track, fingerprint = store.sightings.get(1), store.tracks.get(1), compute_link_fingerprint(store)
    decision = cut_track(store, 1, 4.5, detached_part)
    assert describe_tracks(store) == expected and (decision.at_s, decision.track_ids) == (4.5, [1, 2])
    assert store.identities.get_all() == {1: 1, 2: 2} and store.sightings.get(1).confirmed
    assert compute_link_fingerprint(store) == fingerprint  # so no other track is linked again
    undo_decision(store, decision.id)
    assert list(store.sightings.iterate_all()) == [sighting]
    assert store.tracks.get(1).crops == track.crops and np.array_equal(store.tracks.get_path(1), track.path)


def test_invalid_edits_are_refused(store):
    for time_s in (-1, 0, 0.2, 9.9, 11):
        with pytest.raises(UsageError, match="both parts"):
            cut_track(store, 1, time_s, "later")
    with pytest.raises(UsageError, match="rank must be from 0 to 3"):
        drop_crop(store, 1, -1)
    first_drop = drop_crop(store, 1, 3)
    with pytest.raises(StaleRevisionError):
        drop_crop(store, 1, 0, revision=0)
    for _ in range(2):
        drop_crop(store, 1, 1)
    with pytest.raises(UsageError, match="only crop"):
        drop_crop(store, 1, 0)
    with pytest.raises(UsageError, match="no crop, and its footage"):
        cut_track(store, 1, 5, "later")
    with pytest.raises(UsageError, match="undo it first"):
        undo_decision(store, first_drop.id)
    assert describe_tracks(store) == [(0, 10, "ann", [1])]


def test_a_live_track_is_cut_only_once_it_is_closed_and_takes_no_number_of_the_camera(create_store):
    open_track, match = create_long_track(2)
    add_source(store := create_store(kind="live"), [create_long_track(), (replace(open_track, closed=False), match)])
    with pytest.raises(UsageError, match="still in view"):
        cut_track(store, 2, 5, "later")
    cut_track(store, 1, 5, "later")
    assert [sighting.track for sighting in store.sightings.iterate_all()] == [1, 2, 1_000_000_001]


def test_a_dropped_crop_follows_its_part_and_is_restored(store):
    drop = drop_crop(store, 1, 3)
    cut = cut_track(store, 1, 5, "later")
    assert describe_tracks(store)[1] == (5, 10, None, [7])
    for decision in (cut, drop):
        undo_decision(store, decision.id)
    assert describe_tracks(store) == [(0, 10, "ann", [1, 3, 7, 9])] and not store.track_edits.list_dropped_crops(1)


def test_erasing_one_part_deletes_its_crops_and_photos_and_none_of_the_other(store, tmp_path):
    (gallery := tmp_path / "people").mkdir()
    enrol_track(store, gallery, "ann", 1)
    drop_crop(store, 1, 3)
    cut = cut_track(store, 1, 5, "later")
    reidkit.erase(store.directory, track="door#2")
    assert not find_files_containing(tmp_path, get_crop_bytes(7), get_crop_bytes(9))
    assert {path.read_bytes() for path in gallery.glob("ann/*")} == {get_crop_bytes(1), get_crop_bytes(3)}
    with pytest.raises(UsageError, match="no longer in this run"):
        undo_decision(store, cut.id)
    reidkit.erase(store.directory, track="door#1")
    assert not find_files_containing(tmp_path, *map(get_crop_bytes, CROP_TIMES_S))


def test_a_new_track_that_follows_one_person_is_not_cut():
    switched, straight = (create_long_track(later_left=left)[0] for left in (200, 0))
    edit = TrackEdit(4.5, "later", switched.path)
    assert track_edits._find_edited_track({1: straight}, edit) is None
    assert track_edits._find_edited_track({1: straight, 2: switched}, edit) == 2


@pytest.mark.parametrize("keep_unknown", [False, True])
def test_edits_and_the_erasure_of_one_part_hold_through_reruns(tmp_path, gallery, extracted_names, keep_unknown):
    def read_again(corner):
        """Another ignore zone, in which nobody stands, forces an extraction that gives the same tracks."""
        extracted_names.clear()
        run = reidkit.match(video, gallery, tmp_path / "run", keep_unknown=keep_unknown, ignore=f"0,0,{corner},0.01")
        assert extracted_names
        return run

    def read_parts():
        with Store(run.folder) as store:
            assert not store.vectors.list_missing(store.get_settings().model_fingerprint)
            return {
                key: (part.start_s, part.end_s, part.person, store.tracks.get_crops(key))
                for key, part in store.sightings.get_by_ids(cut.track_ids).items()
            }

    video = write_demo_excerpt(tmp_path / "door.mp4", frame_count=25)
    run = read_again(0.01)
    sighting = max(run.sightings, key=lambda sighting: sighting.end_s - sighting.start_s)
    with Store(run.folder) as store:
        review_track(store, sighting.id, sighting.person, True)
        time_s = (sighting.start_s + sighting.end_s) / 2
        drops = []
        while ranks := [rank for rank, crop in enumerate(store.tracks.get_crops(sighting.id)) if crop.time >= time_s]:
            drops.append(drop_crop(store, sighting.id, ranks[0]))
        cut = cut_track(store, sighting.id, time_s, "later")  # its later part needs a crop from the footage
        embed_missing_vectors(store, open_model(None, "embedder", "cpu"))
    parts = read_parts()
    assert drops and [(person, bool(crops)) for *_, person, crops in parts.values()] == [
        (sighting.person, True),
        (None, True),
    ]
    read_again(0.02)
    assert [(*span, crops) for *span, _, crops in read_parts().values()] == [
        (*span, crops) for *span, _, crops in parts.values()
    ]

    reidkit.undo(run.folder, cut.id)
    assert [part[:3] for part in read_parts().values()] == [(sighting.start_s, sighting.end_s, sighting.person)]
    with Store(run.folder) as store:
        cut = cut_track(store, sighting.id, time_s, "later")
        detached = store.sightings.get(cut.track_ids[1])
    reidkit.erase(run.folder, track=detached.reference)
    track_count = len(read_again(0.03).sightings)
    assert [part[:3] for part in read_parts().values()] == [parts[sighting.id][:3]]
    assert track_count == len(run.sightings)
