"""The store, and the files derived from it, on synthetic tracks."""

import csv
import sqlite3
from contextlib import closing
from datetime import timedelta
from html.parser import HTMLParser

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from synthetic_run import NOON, add_source, create_track, create_vector, read_store_bytes

from reidkit.errors import ReidkitError
from reidkit.reports import report
from reidkit.reports.mot import iterate_frame_boxes
from reidkit.reports.outputs import write_outputs
from reidkit.reports.timeline import Timeline
from reidkit.store.directory import choose_default_directory, claim_run
from reidkit.store.rows import Sighting, Source


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text = [], []
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text.append(data)


@pytest.mark.parametrize("name", ['"><b onclick=alert(1)>', "=1+1", "@a;-b", "Zoë, 李", "{{ 7 * 7 }}"])
def test_names_stay_text(tmp_path, name):
    with claim_run(tmp_path, "match") as store:
        add_source(store, [create_track(1, name, 1.5), create_track(2, name, 5, "unsure")], video=name)
        page = Page(write_outputs(store).report)
    assert name in page.text and not any("onclick" in attributes for _, attributes in page.tags)
    [row] = csv.DictReader((tmp_path / "sightings.csv").read_text("utf-8-sig").splitlines())
    assert row["person"] == row["video"] == {"=1+1": "'=1+1", "@a;-b": "'@a;'-b"}.get(name, name)
    assert (row["start_s"], row["start_time"]) == ("1.500", "2025-03-01 12:00:01.500+00:00")
    assert (tmp_path / "sightings.csv").read_bytes().startswith(b"\xef\xbb\xbf") != name.isascii()


def test_a_large_report_stores_its_images_separately_and_drops_old_ones(tmp_path, monkeypatch):
    monkeypatch.setattr(report, "MAX_INLINE_SIGHTINGS", 2)
    with claim_run(tmp_path, "live") as store:
        add_source(store, [create_track(number, "a", 10 * number) for number in range(5)])
        write_outputs(store)
        for path in (tmp_path / "report-pictures").iterdir():
            path.write_bytes(b"")
        with store.transaction():
            assert store.tracks.drop_before(NOON.timestamp() + 15) == 2
        store.purge_deleted(vacuum=False)
        image_paths = {
            tmp_path / attributes["data-src"]
            for tag, attributes in Page(write_outputs(store).report).tags
            if tag == "img"
        }
        assert image_paths == set((tmp_path / "report-pictures").iterdir()) and len(image_paths) == 3 + 1
        assert all(path.read_bytes() for path in image_paths)
        assert b"crop-0001-" not in read_store_bytes(tmp_path) and b"crop-0002-" in read_store_bytes(tmp_path)


@pytest.mark.parametrize(("keep_unknown", "keep_boxes"), [(False, False), (False, True), (True, True)])
def test_a_stranger_is_stored_only_to_the_requested_extent(tmp_path, keep_unknown, keep_boxes):
    with claim_run(tmp_path, "match") as store:
        (track_id,) = add_source(store, [create_track(1, None)], keep_unknown=keep_unknown, keep_boxes=keep_boxes)
    content = read_store_bytes(tmp_path)
    assert bool(track_id) == keep_boxes
    assert (b"crop-" in content) == (create_vector(1).astype("<f2").tobytes() in content) == keep_unknown


def test_a_failed_transaction_changes_nothing(tmp_path):
    with claim_run(tmp_path, "match") as store:
        (track_id,) = add_source(store, [create_track(1, "a")])
        with pytest.raises(KeyboardInterrupt), store.transaction():
            store.sources.drop(store.sources.find_by_name("door"))
            raise KeyboardInterrupt
        assert len(store.sightings.list_named()) == len(store.tracks.get_crops(track_id)) == 1


def test_only_run_directories_are_written_to(tmp_path):
    def assert_refused(directory, message, kind="match"):
        contents = {path: path.read_bytes() for path in directory.iterdir()}
        with pytest.raises(ReidkitError, match=message), claim_run(directory, kind):
            pass
        assert contents == {path: path.read_bytes() for path in directory.iterdir()}

    (tmp_path / "report.html").write_text("someone's own")
    assert_refused(tmp_path, "not a reidkit run")
    with closing(sqlite3.connect(tmp_path / "results.sqlite")) as other:
        other.execute("CREATE TABLE theirs (a)")
    assert_refused(tmp_path, "not a reidkit run")
    (tmp_path / "results.sqlite").write_text("not a database at all")
    assert_refused(tmp_path, "not a database")
    with claim_run(run := tmp_path / "run", "match"):
        assert_refused(run, "another reidkit is writing")
    assert_refused(run, "of a match run", "search")
    with closing(sqlite3.connect(run / "results.sqlite")) as db:
        db.execute("PRAGMA user_version = 99")
    assert_refused(run, "upgrade reidkit")


def test_the_default_directory_is_not_shared_by_different_inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with claim_run(first := choose_default_directory("videos", "/a/videos"), "match", "/a/videos"):
        assert choose_default_directory("videos", "/a/videos") == first
        assert choose_default_directory("videos", "/b/videos").name == "videos-2"


@settings(derandomize=True, database=None, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 30), st.integers(1, 10))))
def test_every_track_has_a_box_in_each_of_its_frames(spans):
    spans = list(enumerate(sorted(spans)))
    paths = [(n, np.array([[f, f / 10, f, 0, f + 1, 9] for f in (a, a + b)])) for n, (a, b) in spans]
    rows = [(frame, n, round(box[0])) for frame, boxes in iterate_frame_boxes(paths) for n, box in boxes]
    assert rows == sorted((f, n, f) for n, (a, b) in spans for f in range(a, a + b + 1))


def test_the_timeline_follows_the_clock_only_if_every_video_has_one():
    later = Source("a", duration=10, start=NOON + timedelta(seconds=90))
    sighting = Sighting("a", 1, 0, 2, "named", "x", 0.9, 0.001)
    assert Timeline([later, Source("b", duration=10, start=NOON)]).get_span(sighting) == (90, 92)
    assert Timeline([later, Source("b", duration=10)]).get_span(sighting) == (0, 2)


def test_cameras_that_show_a_person_at_once_count_once():
    sources = [Source(name, duration=60, camera=name) for name in "ab"]
    sighting = [Sighting(video, 1, *span, "unknown", None, 0, 1) for video, span in [("a", (0, 10)), ("b", (5, 12))]]
    assert Timeline(sources).compute_visible_seconds(sighting) == 12
