"""What earlier releases stored opens whole. tests/data/README.md describes the archives."""

import csv
import json
import os
import sqlite3
import subprocess
import sys
import tarfile
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from footage import DEMO_GALLERY
from live_rig import WebServer, find_free_port, wait_until
from synthetic_run import find_files_containing

import reidkit
from reidkit.datasets.layouts import open_dataset
from reidkit.errors import UsageError
from reidkit.ingest import fingerprints
from reidkit.reports.outputs import write_outputs
from reidkit.runs.refresh import refresh_store
from reidkit.runtime.pipeline_models import Models
from reidkit.store.directory import lock_run
from reidkit.store.store import Store

FORMAT_2_RUNS = ["reviewed", "indexed", "options", "search", "live", "killed"]
FORMAT_2_MODEL_FINGERPRINTS = (
    "49ef6eeeaa5740f7b92f6b3ecc995de1074be011c5525ae9abda13501bed5eb1",
    "f3f35f8406aaf915a60e7111e2fc7976bdd332fef603befcff9041b4d25771dc",
)


def extract_archive(version, directory):
    with tarfile.open(Path(__file__).parents[1] / f"data/format-{version}.tar.xz") as archive:
        archive.extractall(directory, filter="data")
    return directory


@pytest.fixture
def format_1(tmp_path):
    return extract_archive(1, tmp_path / "1")


@pytest.fixture
def format_2(tmp_path):
    return extract_archive(2, tmp_path / "2")


def query_store(run_directory, query, *parameters):
    with closing(sqlite3.connect(run_directory / "results.sqlite")) as db, db:
        return db.execute(query, parameters).fetchall()


def read_csv_files(run_directory):
    return {
        path.name: list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))
        for path in run_directory.glob("*.csv")
    }


def assert_csv_files_are_rewritten_unchanged(run_directory):
    """New columns are allowed, and review times are shown in the local time zone."""
    expected = read_csv_files(run_directory)
    with Store(run_directory) as store:
        write_outputs(store)
    actual = read_csv_files(run_directory)
    for name, rows in expected.items():
        columns = [column for row in rows[:1] for column in row if column != "review_time"]
        assert [[row[column] for column in columns] for row in actual[name]] == [
            [row[column] for column in columns] for row in rows
        ]


def read_schema(run_directory):
    names = query_store(run_directory, "SELECT type, name FROM sqlite_master WHERE name NOT LIKE 'sqlite_%'")
    queries = ["SELECT * FROM pragma_table_info(?)", "SELECT * FROM pragma_foreign_key_list(?)"]
    return {entry: [query_store(run_directory, query, entry[1]) for query in queries] for entry in names}


def test_a_migrated_store_has_the_schema_of_a_new_one(format_1, format_2, tmp_path):
    Store.create(tmp_path / "new", kind="match")
    for run_directory in (format_1 / "default", format_2 / "indexed"):
        with Store(run_directory) as store:
            assert len(store.get_settings().run_id) == 32
        assert read_schema(run_directory) == read_schema(tmp_path / "new")
        assert not query_store(run_directory, "PRAGMA foreign_key_check")


def test_format_3_keeps_every_row_and_its_checkpoints(format_2):
    """Format 3 is the current one without two tables."""
    run_directory = format_2 / "indexed"
    with Store(run_directory) as store:
        schema, decisions = read_schema(run_directory), store.decisions.list_recent()
    for statement in ("DROP TABLE track_edits", "DROP TABLE dropped_crops", "PRAGMA user_version = 3"):
        query_store(run_directory, statement)
    (run_directory / ".reidkit-work").mkdir()
    assert_csv_files_are_rewritten_unchanged(run_directory)
    assert read_schema(run_directory) == schema and reidkit.list_decisions(run_directory) == decisions != []
    assert (run_directory / ".reidkit-work").is_dir()


@pytest.mark.parametrize("name", ["default", "keep-unknown", "search", "live"])
def test_format_1_keeps_every_track_crop_vector_and_name(format_1, name):
    run_directory = format_1 / name
    tracks = query_store(run_directory, "SELECT video, track, status, person, vector FROM tracks")
    crops = sorted(query_store(run_directory, "SELECT jpeg FROM crops"))
    mot_rows = {path: np.loadtxt(path, delimiter=",") for path in run_directory.glob("tracks/*")}
    assert_csv_files_are_rewritten_unchanged(run_directory)
    with Store(run_directory) as store:
        sightings = {(sighting.video, sighting.track): sighting for sighting in store.sightings.iterate_all()}
        for video, number, status, person, vector in tracks:
            sighting = sightings[video, number]
            assert (sighting.status, sighting.person) == (status, person)
            stored_vector = store.tracks.get(sighting.id, store.get_settings().model_fingerprint or "unknown").vector
            assert stored_vector == pytest.approx(np.frombuffer(vector or b"", "<f4"), abs=1e-3)
    assert tracks and sorted(query_store(run_directory, "SELECT jpeg FROM crops")) == crops
    for path, rows in mot_rows.items():  # earlier releases counted pixels from 0
        assert np.loadtxt(path, delimiter=",") == pytest.approx(rows, abs=1.01)


@pytest.mark.parametrize("name", FORMAT_2_RUNS)
def test_format_2_keeps_every_row(format_2, name):
    run_directory = format_2 / name
    tables = ["crops", "paths", "vectors", "reviews", "outbox", "sinks", "announced"]
    queries = [*(f"SELECT * FROM {table}" for table in tables), "SELECT track, identity FROM identities"]
    expected = [sorted(query_store(run_directory, query)) for query in queries]
    thumbnails = sorted(query_store(run_directory, "SELECT jpeg FROM photos"))
    assert_csv_files_are_rewritten_unchanged(run_directory)
    assert [sorted(query_store(run_directory, query)) for query in queries] == expected
    assert sorted(query_store(run_directory, "SELECT jpeg FROM thumbnails")) == thumbnails
    assert not (run_directory / ".reidkit-work").exists()


@pytest.mark.parametrize("name", ["indexed", "options"])
def test_format_2_merges_and_splits_hold_after_linking(format_2, name):
    links = query_store(format_2 / name, "SELECT track, other, same FROM links")
    with Store(format_2 / name) as store:
        refresh_store(store)
        identities, kinds = store.identities.get_all(), [decision.kind for decision in store.decisions.list_recent()]
    assert links and all((identities[first] == identities[second]) == is_same for first, second, is_same in links)
    assert sorted(kinds) == {"indexed": ["confirm", "merge", "split", "split"], "options": ["merge"]}[name]


def test_the_migration_does_not_make_a_run_read_its_footage_again(format_2, monkeypatch, extracted_names):
    """A new tracker or a new bundled model does, so this poses as those of the release that wrote the archive."""
    monkeypatch.setattr(fingerprints, "VERSION", 4)
    monkeypatch.setattr(Models, "fingerprints", FORMAT_2_MODEL_FINGERPRINTS)
    run = reidkit.index(format_2 / "footage", format_2 / "indexed", workers=1)
    assert not extracted_names and len(run.sources) == 2 and "visitor" in run.people


def test_a_format_2_merge_is_undone(format_2):
    ((first, second),) = query_store(format_2 / "options", "SELECT track, other FROM links")
    reidkit.undo(format_2 / "options")
    identities = dict(query_store(format_2 / "options", "SELECT track, identity FROM identities"))
    assert identities[first] != identities[second]


def test_format_2_names_that_differ_in_letter_case_become_one_person(format_2):
    query_store(format_2 / "reviewed", "UPDATE reviews SET person = upper(person)")
    with Store(format_2 / "reviewed") as store:
        assert {review.person for review in store.reviews.list_all()} < set(store.names.list_people())
        assert all(name.islower() for name in store.names.list_people())


def test_an_interrupted_format_2_erasure_is_completed(format_2):
    track_ids = [
        row[0] for row in query_store(format_2 / "reviewed", "SELECT track FROM matches WHERE person = 'brown-jacket'")
    ]
    entry = {"person": "brown-jacket", "with_unsure": False, "tracks": track_ids}
    query_store(format_2 / "reviewed", "REPLACE INTO settings VALUES ('erasing', ?)", json.dumps([entry]))
    reidkit.list_decisions(format_2 / "reviewed")
    assert track_ids and not find_files_containing(format_2 / "reviewed", b"brown-jacket")


def test_a_photo_that_format_2_enrolled_from_a_track_is_erased_with_it(format_2):
    reidkit.erase(format_2 / "indexed", track="door_20250301_143000.mp4#2", gallery=format_2 / "enrolled")
    assert not (format_2 / "enrolled/courier").exists()


def test_a_run_that_an_older_release_is_writing_is_not_migrated(format_2):
    with lock_run(format_2 / "live"), pytest.raises(UsageError, match="an older reidkit is writing"):
        Store(format_2 / "live")
    assert query_store(format_2 / "live", "PRAGMA user_version") == [(2,)]


@pytest.mark.parametrize("version", [1, 2])
def test_a_kill_during_the_migration_leaves_the_old_store(tmp_path, version):
    script = """if True:
        import os, sys, pathlib
        from reidkit.store import migrations, store
        def migrate_and_exit(db, directory, migrate=migrations.STEPS[2]):
            db.execute("PRAGMA cache_size = 1")  # so that changed pages reach the file
            migrate(db, directory)
            os._exit(9)
        migrations.STEPS[2] = migrate_and_exit
        store.Store(pathlib.Path(sys.argv[1]))"""
    run_directory = extract_archive(version, tmp_path) / {1: "keep-unknown", 2: "indexed"}[version]
    tracks = query_store(run_directory, "SELECT * FROM tracks")
    assert subprocess.run([sys.executable, "-c", script, run_directory]).returncode == 9
    assert query_store(run_directory, "PRAGMA user_version") == [(version,)]
    assert query_store(run_directory, "SELECT * FROM tracks") == tracks
    with Store(run_directory) as store:
        assert store.tracks.get_summary()[0] == len(tracks)


def test_a_format_1_run_is_searched_with_the_current_embedder(format_1):
    expected = {row["person"] for row in read_csv_files(format_1 / "search")["sightings.csv"]}
    run = reidkit.search(format_1 / "keep-unknown", DEMO_GALLERY, format_1 / "found")
    assert expected <= {sighting.person for sighting in run.sightings + run.unsure}
    results = reidkit.search(format_1 / "keep-unknown", like="door.mp4#1").results
    assert results[0].sighting.track == 1 and len({result.sighting.identity for result in results}) > 2


def test_a_rerun_replaces_format_1_results_without_duplicates(format_1):
    run = reidkit.match(format_1 / "footage", DEMO_GALLERY, format_1 / "default")
    assert list(run.sources) == ["door.mp4"] and run.sightings


def test_pending_format_1_events_are_delivered_and_its_vectors_are_kept(format_1):
    event_ids = query_store(format_1 / "live", "SELECT json_extract(event, '$.event_id') FROM outbox ORDER BY id")
    vector_count, stop = query_store(format_1 / "live", "SELECT count(vector) FROM tracks")[0], threading.Event()
    with closing(WebServer()) as receiver, ThreadPoolExecutor(1) as executor:
        executor.submit(wait_until, lambda: len(receiver.events) == 2).add_done_callback(lambda _: stop.set())
        options = {"webhook": f"http://{receiver.host}/", "model": format_1 / "model.onnx", "keep_days": 3650}
        reidkit.match_live(
            f"rtsp://127.0.0.1:{find_free_port()}/", DEMO_GALLERY, format_1 / "live", stop=stop, **options
        )
    assert [(event["event_id"],) for event in receiver.events] == event_ids
    assert set(query_store(format_1 / "live", "SELECT count(*) FROM vectors GROUP BY model")) == {vector_count}


def test_a_format_1_harvest_is_read_and_gets_no_duplicates(format_1):
    paths = sorted((format_1 / "harvest").glob("*/*"))
    assert reidkit.harvest(format_1 / "footage", format_1 / "harvest").crops == 0
    assert sorted((format_1 / "harvest").glob("*/*")) == paths
    assert len(open_dataset(f"{format_1 / 'harvest'}:train").train) == len(paths)


def test_a_format_1_model_file_runs(format_1):
    vectors = reidkit.Embedder(model=format_1 / "model.onnx")(sorted(DEMO_GALLERY.glob("long-coat/*")))
    assert np.linalg.norm(vectors, axis=1) == pytest.approx(1, abs=1e-3)


@pytest.mark.skipif(os.geteuid() == 0, reason="root may write anywhere")
def test_a_read_only_run_is_searched_and_left_unchanged(format_1):
    for path in (format_1 / "keep-unknown/results.sqlite", format_1 / "keep-unknown"):
        path.chmod(0o500)
    assert reidkit.search(format_1 / "keep-unknown", DEMO_GALLERY, format_1 / "found").sightings
    assert reidkit.search(format_1 / "keep-unknown", like="door.mp4#1").results[0].sighting.identity
    assert query_store(format_1 / "keep-unknown", "PRAGMA user_version") == [(1,)]
