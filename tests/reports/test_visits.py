"""Visits, on runs of synthetic tracks."""

import csv
import json
from datetime import datetime, timedelta, timezone

import cv2
import numpy as np
import pytest
from synthetic_run import MODEL, NOON, create_vector, find_files_containing

import reidkit
from reidkit.errors import UsageError
from reidkit.live.site import read_site
from reidkit.matching.matcher import UNKNOWN, Match
from reidkit.reports.outputs import remove_outputs, write_outputs
from reidkit.reports.visits.charts import build_stay_histogram
from reidkit.reports.visits.trajectories import are_points_in_polygon
from reidkit.store.directory import BACKGROUNDS, claim_run
from reidkit.store.rows import Source
from reidkit.store.store import Store
from reidkit.tracking.track import Crop, Track

WIDTH, HEIGHT = 200, 100
HALVES = ["left=0,0,0.5,1", "right=0.5,0,1,1"]


def add_camera(directory, camera, rows, start=NOON, name=None, person=None, keep_unknown=True):
    """Each row is an identity, a start, an end, and the first and the last x of the feet, from 0 to 1."""
    with claim_run(directory, "match") as store, store.transaction():
        source = Source(name or camera, directory / "gone.mp4", start=start, duration=10_000, camera=camera)
        source.width, source.height, source.keep_unknown = WIDTH, HEIGHT, keep_unknown
        store.sources.put(source)
        store.names.put_people({person: [b"thumbnail"]} if person else {})
        for number, (identity, start_s, end_s, *xs) in enumerate(rows, 1):
            points = zip((start_s, end_s), xs or (0.25, 0.25), strict=True)
            path = np.array([[10 * time_s, time_s, x * WIDTH - 9, 40, x * WIDTH + 9, HEIGHT] for time_s, x in points])
            track = Track(number, start_s, end_s, create_vector(number), 4.0, (Crop(start_s, 1, b"crop"),), path)
            match = Match("named", person, 0.9, 0.001) if person and identity == 1 else UNKNOWN
            if (track_id := store.tracks.put(source, track, MODEL, match)) and identity:
                store.identities.put({track_id: identity})


def read_rows(directory):
    return list(csv.DictReader((directory / "visits.csv").read_text("utf-8-sig").splitlines()))


def test_a_visit_spans_cameras_and_ends_after_the_gap(tmp_path):
    add_camera(tmp_path, "door", [(1, 10, 20), (1, 1000, 1010), (2, 15, 30), (None, 40, 41)])
    add_camera(tmp_path, "till", [(1, 260, 300)], start=NOON + timedelta(seconds=60))
    summary = reidkit.count_visits(tmp_path)
    spans = [(visit.identity, visit.number, visit.start_s, visit.end_s, visit.cameras) for visit in summary.visits]
    assert spans == [(1, 1, 10, 360, ["door", "till"]), (2, 1, 15, 30, ["door"]), (1, 2, 1000, 1010, ["door"])]
    assert (summary.visitors, summary.returning_visitors, summary.unassigned_tracks) == (2, 1, 1)
    assert (summary.min_visitors, summary.peak_occupancy, summary.median_stay_s) == (2, 2, 15)
    assert summary.visits[0].seconds_in_view == 50 and summary.visits[0].end_time == NOON + timedelta(minutes=6)
    assert build_stay_histogram(summary.visits)[0] == ("10 s to 20 s", 2)
    assert len(reidkit.count_visits(tmp_path, gap_s=299).visits) == 4


def test_zone_times_count_overlapping_cameras_once_and_bridge_an_occlusion(tmp_path):
    add_camera(tmp_path, "a", [(1, 10, 20, 0, 1), (1, 24, 30, 1, 1), (1, 50, 60, 0.1, 0.1)])
    add_camera(tmp_path, "b", [(1, 12, 17, 0.1, 0.1)])
    summary = reidkit.count_visits(tmp_path, zones=[*HALVES, "b:shelf=0,0,0.2,1", "a:ceiling=0,0,1,0.5"])
    assert summary.visits[0].zones == {"left": 17, "right": 15, "shelf": 5, "ceiling": 0}
    assert summary.visits[0].route == ["left", "shelf", "right", "left"]
    assert [zone.visitors for zone in summary.zones] == [1, 1, 1, 0] and len(summary.moves) == 3
    assert summary.heat_maps["a"].sum() == pytest.approx(30)


def test_jitter_at_the_edge_of_a_zone_is_not_a_move(tmp_path):
    add_camera(tmp_path, "a", [(1, 10, 20, 0.3, 0.51), (1, 20, 30, 0.51, 0.3)])
    assert reidkit.count_visits(tmp_path, zones=HALVES).visits[0].route == ["left"]


def test_hours_and_days_follow_the_offset_of_each_recording(tmp_path):
    winter, summer = (timezone(timedelta(hours=hours, minutes=30)) for hours in (1, 2))
    add_camera(tmp_path, "a", [(1, 0, 700), (2, 650, 660)], datetime(2025, 3, 29, 23, 50, tzinfo=winter), "1.mp4")
    add_camera(tmp_path, "a", [(1, 5, 9)], datetime(2025, 3, 30, 9, tzinfo=summer), "2.mp4")
    summary = reidkit.count_visits(tmp_path)
    assert summary.hours == [
        ("2025-03-29T23:00:00+01:30", 1, 1),
        ("2025-03-30T00:00:00+01:30", 2, 1),
        ("2025-03-30T09:00:00+02:30", 1, 1),
    ]
    assert summary.days == [("2025-03-29", 1, 1), ("2025-03-30", 2, 2)]
    assert [visit.is_truncated for visit in summary.visits] == [True, False, False]


@pytest.mark.parametrize("seed", range(5))
def test_visits_partition_random_tracks(tmp_path, seed):
    rng, start = np.random.default_rng(seed), NOON if seed % 2 else None
    gap_s, starts = int(rng.integers(400)), rng.integers(9000, size=60).tolist()
    rows = [(int(rng.integers(1, 6)), first, first + int(rng.integers(1, 90)), *rng.random(2)) for first in starts]
    add_camera(tmp_path, "a", rows[:30], start)
    add_camera(tmp_path, "b", rows[30:], start)
    summary = reidkit.count_visits(tmp_path, zones=[*HALVES, "all=0,0,1,1"], gap_s=gap_s)
    for identity, start_s, end_s, *_ in rows:
        visits = [visit for visit in summary.visits if visit.identity == identity]
        assert sum(visit.start_s <= start_s and end_s <= visit.end_s for visit in visits) == 1
        assert all(visits[index].start_s - visits[index - 1].end_s > gap_s for index in range(1, len(visits)))
    for visit in summary.visits:
        assert visit.seconds_in_view - 0.1 <= visit.zones["all"] <= visit.duration_s + 0.1
        assert visit.zones["left"] + visit.zones["right"] >= visit.zones["all"] - 0.2
    for periods in (summary.hours, summary.days):
        assert sum(period.visits for period in periods) == len(summary.visits) == len(read_rows(tmp_path))
    assert summary.min_visitors <= summary.peak_occupancy <= summary.visitors
    assert bool(summary.warnings) == (start is None)


@pytest.mark.parametrize("seed", range(5))
def test_point_in_polygon_agrees_with_opencv(seed):
    polygon, points = np.split(np.random.default_rng(seed).random((207, 2), np.float32), [7])
    expected = [cv2.pointPolygonTest(polygon, point, False) > 0 for point in points.tolist()]
    assert are_points_in_polygon(*points.T, tuple(polygon.tolist())).tolist() == expected


def test_the_command_stores_its_options(tmp_path, cli):
    add_camera(run := tmp_path / "run", "door", [(1, 10, 20), (1, 100, 110)], name="ch1.mp4")
    result = cli("visits", run, "--zone", "ch1.mp4:till=0,0,0.5,1", "--gap", 60)
    assert result.exit_code == 0 and "1 visitor, 2 visits, 1 came back" in result.stdout
    assert "other clothes" in result.stdout and "other clothes" in (run / "visits.html").read_text("utf-8")
    printed = json.loads(cli("visits", run, "--json").stdout)
    assert printed["visitors"] == 1 and [visit["zones"] for visit in printed["visits"]] == [{"till": 10}] * 2
    assert read_rows(run)[1]["seconds_in_zone:till"] == "10.0"
    assert json.loads(cli("visits", run, "--no-zones", "--json").stdout)["zones"] == []


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--zone", "0,0,1,1"], "NAME=CORNERS"),
        (["--zone", "=0,0,1,1"], "a zone's name"),
        (["--zone", "till=0,0,640,480"], "not pixels"),
        (["--zone", "yard:till=0,0,1,1"], "no camera 'yard'; it has door"),
        (["--zone", "till=0,0,1,1", "--no-zones"], "either"),
        (["--gap", "-1"], ">= 0"),
        (["--gap", "nan"], ">= 0"),
    ],
)
def test_invalid_options_are_refused_and_not_stored(tmp_path, cli, arguments, message):
    add_camera(run := tmp_path / "run", "door", [(1, 10, 20)])
    result = cli("visits", run, *arguments)
    assert result.exit_code == 2 and message in result.stderr
    with Store(run) as store:
        assert not store.get_settings().counts_visits


def test_a_run_without_strangers_is_refused_and_an_empty_run_is_not(tmp_path):
    add_camera(tmp_path / "enrolled", "door", [], keep_unknown=False)
    with pytest.raises(UsageError, match="--keep-unknown"):
        reidkit.count_visits(tmp_path / "enrolled")
    add_camera(tmp_path / "empty", "door", [])
    summary = reidkit.count_visits(tmp_path / "empty", zones=HALVES)
    assert summary.visitors == 0 and "No visits" in summary.report.read_text("utf-8")


def test_erasure_rewrites_the_files(tmp_path):
    add_camera(tmp_path, "door", [(1, 10, 20), (2, 30, 40)], person="Ada Lovelace")
    reidkit.count_visits(tmp_path)
    (tmp_path / BACKGROUNDS).mkdir(exist_ok=True)
    assert {"visits.csv", "visits.html"} <= set(find_files_containing(tmp_path, b"Ada Lovelace"))
    reidkit.erase(tmp_path, identity=1)
    assert not (tmp_path / BACKGROUNDS).exists()
    assert not {"visits.csv", "visits.html"} & set(find_files_containing(tmp_path, b"Ada Lovelace"))
    assert [row["identity"] for row in read_rows(tmp_path)] == ["2"]
    remove_outputs(tmp_path)
    assert not list(tmp_path.glob("visits.*"))


def test_names_stay_text(tmp_path):
    add_camera(tmp_path, "<img src>", [(1, 10, 20)], person="=cmd()")
    page = reidkit.count_visits(tmp_path, zones="+<script>x=0,0,1,1").report.read_text("utf-8")
    assert "<script>x" not in page and "<img src>" not in page
    assert (read_rows(tmp_path)[0]["person"], read_rows(tmp_path)[0]["route"]) == ("'=cmd()", "'+<script>x")


def test_zones_of_a_site_file_turn_the_outputs_on(tmp_path):
    text = "gallery: people\ncameras:\n  door:\n    url: rtsp://192.0.2.1/\n    zones: {till: [[0, 0], [0.5, 1]]}\n"
    (config := tmp_path / "site.yaml").write_text(text)
    with pytest.raises(UsageError, match="keep_unknown"):
        read_site([], config)
    add_camera(run := tmp_path / "run", "door", [(1, 10, 20)])
    with Store(run) as store:
        write_outputs(store)
        assert not (run / "visits.csv").exists()
        with store.transaction():
            store.put_settings(site_zones=read_site([], config, keep_unknown=True).list_zones())
        write_outputs(store)
    assert read_rows(run)[0]["seconds_in_zone:till"] == "10.0"
    config.write_text(text.replace("till", "'a=b'"))
    with pytest.raises(UsageError, match="a zone's name"):
        read_site([], config, keep_unknown=True)
