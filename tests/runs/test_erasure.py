"""An erasure deletes exactly what it previewed, from every file that holds it."""

import os
import shutil
import sqlite3
import sys
import time
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from synthetic_run import (
    NOON,
    add_source,
    create_track,
    create_vector,
    find_files_containing,
    get_crop_bytes,
    read_store_bytes,
)

import reidkit
from reidkit.api.gallery import enrol_track
from reidkit.errors import ReidkitError, UsageError
from reidkit.files import PARTIAL_PREFIX
from reidkit.live.maintenance import open_run
from reidkit.reports.outputs import write_outputs
from reidkit.reports.ranking import write_ranking
from reidkit.reports.registered import write_registered
from reidkit.runs.decisions import StaleRevisionError, merge_identities, review_track
from reidkit.runs.erasure import plan_person_erasure, plan_track_erasure
from reidkit.runs.tombstones import is_erased
from reidkit.store import store as store_module
from reidkit.store.database import StoreError
from reidkit.store.directory import lock_run
from reidkit.store.tombstones import Tombstone


@pytest.fixture
def store(create_store):
    """Tracks 1 and 2 are alice, 3 is bob, and 4 and 5 are unknown. Each is an identity of its own."""
    store = create_store()
    names = ["alice", "alice", "bob", None, None]
    track_ids = add_source(store, [create_track(*pair) for pair in enumerate(names, 1)], keep_unknown=True)
    store.identities.put({track_id: track_id for track_id in track_ids})
    write_outputs(store)
    return store


def add_photo(gallery, name, content=b"photo"):
    (gallery / name).mkdir(parents=True, exist_ok=True)
    (path := gallery / name / f"{len(list((gallery / name).iterdir()))}.jpg").write_bytes(content + name.encode())
    return path


@pytest.mark.parametrize("kind", ["match", "live"])
def test_nothing_remains_in_the_database_file(create_store, kind):
    store = create_store(kind=kind)
    tracks = [create_track(number, "leaving" if number % 2 else "staying") for number in range(200)]
    add_source(store, [*tracks, create_track(201, "staying", status="unsure", runner_up="leaving")])
    assert reidkit.gallery_remove(None, "LEAVING", store.directory, unsure=True).tracks == 101
    content = read_store_bytes(store.directory)
    assert len(store.sightings.list_named()) == 100 and b"leaving" not in content.lower()
    for number in range(202):
        is_expected = number % 2 == 0 and number < 200
        assert (create_vector(number).astype("<f2").tobytes() in content) == is_expected
        assert (get_crop_bytes(number)[:10] in content) == is_expected


def test_a_reader_that_blocks_the_checkpoint_fails_the_erasure_until_it_leaves(create_store, monkeypatch):
    monkeypatch.setattr(store_module.Store.purge_deleted, "__defaults__", (True, 0.1))
    add_source(store := create_store(kind="live"), [create_track(1, "alice")])
    with closing(sqlite3.connect(store.directory / "results.sqlite", isolation_level=None)) as reader:
        reader.execute("BEGIN")
        reader.execute("SELECT * FROM crops").fetchall()
        with pytest.raises(StoreError, match="write-ahead log"):
            reidkit.gallery_remove(None, "alice", store.directory)
    reidkit.gallery_remove(None, "alice", store.directory)
    assert not find_files_containing(store.directory, b"alice", get_crop_bytes(1)[:30])


@pytest.mark.parametrize("subject", ["person", "track"])
def test_packs_search_pages_partial_files_and_enrolled_photos_are_deleted(store, create_store, tmp_path, subject):
    other_store, gallery = create_store("other"), tmp_path / "people"
    reidkit.pack(store.directory, tmp_path / "a.zip", person="alice")
    reidkit.pack(store.directory, tmp_path / "b.zip", person="bob")
    write_ranking([(store, store.sightings.get(1), 1.0)], 1, "query", [], [other_store, store], None)
    (photo,) = enrol_track(store, gallery, "courier", 1)
    retained_photo = add_photo(gallery, "staff")
    photo.rename(gallery / "staff/renamed.jpg")
    for directory in ("", "evidence", "annotated", ".reidkit-work", ".reidkit-packs"):
        (store.directory / directory).mkdir(exist_ok=True)
        (store.directory / directory / f"{PARTIAL_PREFIX}1.jpg").write_bytes(get_crop_bytes(1))
    assert len(find_files_containing(tmp_path, get_crop_bytes(1)[:30])) == 10
    if subject == "person":
        assert reidkit.gallery_remove(None, "alice", store.directory).photos == 1
    else:
        reidkit.erase(store.directory, track="door#1")
    assert not find_files_containing(tmp_path, get_crop_bytes(1)[:30], *[b"alice"] * (subject == "person"))
    assert (tmp_path / "b.zip").exists() and retained_photo.exists()


def test_a_file_that_has_replaced_a_pack_is_not_deleted(store, tmp_path, caplog):
    reidkit.pack(store.directory, path := tmp_path / "a.zip", person="alice")
    path.write_bytes(b"another file")
    reidkit.gallery_remove(None, "alice", store.directory)
    assert path.exists() and "delete any copy of it yourself" in caplog.text


def test_a_pack_that_is_being_written_does_not_survive(store, tmp_path):
    sightings = {store: [store.sightings.get(1)]}
    with pytest.raises(ReidkitError, match="erased"), write_registered(tmp_path / "a.zip", "pack", sightings) as path:
        path.write_bytes(get_crop_bytes(1))
        reidkit.erase(store.directory, track="door#1")
        assert not path.exists()
    with pytest.raises(ReidkitError, match="erased"), write_registered(tmp_path / "a.zip", "pack", sightings):
        pass
    assert not list(tmp_path.glob("*.zip"))


def test_a_search_run_and_a_harvest_lose_their_copies(reference, gallery, tmp_path):
    run_directory = shutil.copytree(reference.folder, tmp_path / "run")
    search_run = reidkit.search(run_directory, gallery, tmp_path / "found")
    reidkit.harvest(run_directory, tmp_path / "harvest")
    sighting = next(sighting for sighting in reference.sightings if sighting.person == search_run.sightings[0].person)
    with open_run(run_directory) as store:
        crops = [crop.jpeg for crop in store.tracks.get_crops(sighting.id)]
    assert {path.split("/")[0] for path in find_files_containing(tmp_path, *crops)} == {"run", "found", "harvest"}
    reidkit.erase(run_directory.rename(tmp_path / "moved"), track=sighting.reference)
    assert not find_files_containing(tmp_path, *crops)
    reidkit.gallery_rename(gallery, sighting.person, "renamed", tmp_path / "moved")
    reidkit.gallery_remove(gallery, "renamed", tmp_path / "moved")
    assert not find_files_containing(tmp_path, sighting.person.encode(), b"/renamed", b"renamed,")


def test_tracks_that_were_merged_into_the_person_are_erased(store):
    merge_identities(store, 1, 4)
    review_track(store, 3, "bob", confirmed=True)
    merge_identities(store, 3, 2)
    merge_identities(store, 3, 5)
    assert reidkit.gallery_remove(None, "alice", store.directory).tracks == 3
    assert store.identities.get_all() == {3: 3, 5: 3}


def test_unsure_and_rejected_tracks_keep_no_crops_in_a_run_without_strangers(create_store):
    store = create_store()
    tracks = [create_track(1, "alice", status="unsure"), create_track(2, "alice"), create_track(3, "bob")]
    add_source(store, [*tracks, create_track(4, "alice", status="unsure", runner_up="bob")])
    review_track(store, 2, "alice", confirmed=False)
    reidkit.gallery_remove(None, "alice", store.directory)
    assert [(sighting.id, sighting.person) for sighting in store.sightings.iterate_all()] == [(3, "bob"), (4, "bob")]
    assert not find_files_containing(store.directory, get_crop_bytes(1)[:30], get_crop_bytes(2)[:30])


def test_an_erasure_that_differs_from_its_preview_is_refused(store, tmp_path):
    add_photo(gallery := tmp_path / "people", "alice")
    digest, identity_digest = plan_person_erasure(store, "alice", gallery).digest, plan_track_erasure(store, [1]).digest
    merge_identities(store, 1, 4)
    with pytest.raises(StaleRevisionError):
        reidkit.gallery_remove(gallery, "alice", store.directory, expected_digest=digest)
    with pytest.raises(StaleRevisionError):
        reidkit.erase(store.directory, identity=1, expected_digest=identity_digest)
    assert store.tracks.get_summary()[0] == 5 and (gallery / "alice").exists()
    plan = plan_person_erasure(store, "alice", gallery)
    removed = reidkit.gallery_remove(gallery, "alice", store.directory, expected_digest=plan.digest)
    assert (removed.photos, removed.tracks) == (plan.photo_count, len(plan.tracks)) == (1, 3)


def test_erasing_a_track_twice_succeeds(store):
    assert [reidkit.erase(store.directory, track="door#1") for _ in range(2)] == [1, 0]
    with pytest.raises(UsageError, match="no crops of track 9"):
        reidkit.erase(store.directory, track="door#9")


def test_a_photo_that_is_enrolled_after_a_kill_survives_the_recovery(store, tmp_path, monkeypatch):
    old_photo = add_photo(gallery := tmp_path / "people", "alice")
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr("reidkit.runs.erasure.delete_gallery_files", lambda deletion: sys.exit(9))
        reidkit.gallery_remove(gallery, "alice", store.directory)
    new_photo = add_photo(gallery, "alice")
    reidkit.list_decisions(store.directory)
    assert new_photo.exists() and not old_photo.exists() and not find_files_containing(store.directory, b"alice")


def test_a_read_only_gallery_is_refused_before_anything_changes(store, tmp_path, monkeypatch):
    photo = add_photo(gallery := tmp_path / "people", "alice")
    monkeypatch.setattr(os, "access", lambda path, mode: not Path(path).is_relative_to(gallery))
    with pytest.raises(UsageError, match="is read-only, so nothing was changed"):
        reidkit.gallery_remove(gallery, "alice", store.directory)
    with pytest.raises(UsageError, match="is read-only, so nothing was changed"):
        reidkit.gallery_rename(gallery, "alice", "alicia", store.directory)
    assert photo.exists() and store.sightings.list_for_person("alice") and not store.journal.list_pending()


def test_a_busy_search_run_fails_the_erasure_until_it_is_free(store, create_store):
    add_source(search_store := create_store("found", "search"), [create_track(1, "alice")])
    store.outputs.register_directory("search", search_store.directory)
    with lock_run(search_store.directory), pytest.raises(UsageError, match="another reidkit is writing"):
        reidkit.gallery_remove(None, "alice", store.directory)
    assert "alice" not in (store.directory / "report.html").read_text() and search_store.names.find_id("alice")
    reidkit.list_decisions(store.directory)
    assert not find_files_containing(store.directory.parent, b"alice")


def test_a_group_is_not_erased_as_a_person(store, tmp_path):
    photos = [add_photo(tmp_path / "people", f"alice/{view}") for view in ("front", "back")]
    with pytest.raises(UsageError, match="nothing was erased; erase each of alice/back, alice/front"):
        reidkit.gallery_remove(tmp_path / "people", "alice", store.directory)
    assert all(photo.exists() for photo in photos) and store.sightings.list_for_person("alice")


@pytest.mark.parametrize(
    ("start_s", "end_s", "offset", "expected"),
    [
        (10, 20, 3, True),
        (12, 13, 0, True),
        (0, 60, 0, True),
        (10, 20, 40, False),
        (19, 30, 0, False),
        (21, 22, 0, False),
    ],
)
def test_a_tombstone_matches_by_time_and_position(start_s, end_s, offset, expected):
    def create_path(times, offset=0):
        return np.array(
            [[10 * time_s, time_s, 5 * time_s + offset, 0, 5 * time_s + offset + 40, 100] for time_s in times]
        )

    track = replace(create_track(1)[0], start=start_s, end=end_s, path=create_path([start_s, end_s], offset))
    assert is_erased(track, [Tombstone(7, 10, 20, create_path([10, 20]))]) == expected


def test_a_stopped_live_run_expires_when_it_is_opened(create_store):
    store = create_store(kind="live", keep_days=(time.time() - NOON.timestamp() - 500) / 86_400)
    add_source(store, [create_track(1, "alice"), create_track(100, "bob")])
    (store.directory / "evidence").mkdir()
    (store.directory / "evidence/1-1.jpg").write_bytes(get_crop_bytes(1))
    write_outputs(store)
    with open_run(store.directory) as reopened:
        assert [sighting.person for sighting in reopened.sightings.list_named()] == ["bob"]
    assert not find_files_containing(store.directory, get_crop_bytes(1)[:30])
