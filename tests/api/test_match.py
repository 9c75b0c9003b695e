"""The real pipeline, with the bundled models, on the demo clip and parts of it."""

import csv
import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from itertools import combinations

import numpy as np
import onnx
import pytest
from footage import DEMO_GALLERY, write_demo_excerpt

import reidkit
from reidkit.files import ASSETS
from reidkit.media.video import Video
from reidkit.reports.mot import write_mot

# Seconds of the demo clip, model-labelled. The gallery's fifth person never appears.
EXPECTED_SPANS = {
    "brown-jacket": [(0, 22)],
    "leather-jacket": [(8, 20)],
    "long-coat": [(11, 22)],
    "red-and-navy": [(8, 22)],
}


def read_sightings_csv(directory):
    return list(csv.DictReader((directory / "sightings.csv").read_text("utf-8-sig").splitlines()))


def test_demo_names_the_people_in_the_clip(cli, tmp_path):
    result = cli("demo")
    rows = read_sightings_csv(tmp_path / "runs/demo")
    people = {row["person"] for row in rows}
    assert result.exit_code == 0 and all(person in result.stdout for person in people)
    assert any(f"on {device}" in result.stderr for device in ("cpu", "cuda", "tensorrt"))
    assert {"brown-jacket", "leather-jacket", "red-and-navy"} <= people <= EXPECTED_SPANS.keys()
    spans = [(row["person"], float(row["start_s"]), float(row["end_s"])) for row in rows]
    assert all(
        any(first - 1 <= start and end <= last + 1 for first, last in EXPECTED_SPANS[person])
        for person, start, end in spans
    )
    assert not any(a[0] == b[0] and a[1] <= b[2] and b[1] <= a[2] for a, b in combinations(spans, 2))
    copy = Video(tmp_path / "runs/demo/annotated/demo.mp4")
    assert [frame.time for frame in copy] == pytest.approx(np.arange(220) / 10)
    assert 'href="annotated/demo.mp4#t=' in (tmp_path / "runs/demo/report.html").read_text("utf-8")


def test_tracks_are_written_for_every_frame(reference):
    assert list(reference.sources) == ["a.mp4", "b.mkv", "door/a.mp4", "door/c.ts"]
    for sighting in reference.sightings:
        table = np.loadtxt(reference.folder / f"tracks/{sighting.video}.txt", delimiter=",")
        frames = table[table[:, 1] == sighting.track, 0]
        assert frames.tolist() == list(range(round(sighting.start_s * 10) + 1, round(sighting.end_s * 10) + 2))
        assert len(set(table[:, 1])) == reference.sources[sighting.video].track_count


def test_mot_pixels_count_from_1(tmp_path):
    write_mot(tmp_path / "tracks.txt", [(7, np.array([[0, 0.0, 0, 0, 10, 20]]))])
    assert (tmp_path / "tracks.txt").read_text() == "1,7,1.0,1.0,10.0,20.0,1,-1,-1,-1\n"


def test_strangers_are_not_stored(clip, gallery, person, tmp_path):
    for other in set(gallery.iterdir()) - {gallery / person}:
        shutil.rmtree(other)
    run = reidkit.match(clip, gallery, tmp_path / "run", save_tracks=True, start_time="2025-03-01 14:30:00")
    with closing(sqlite3.connect(run.folder / "results.sqlite")) as db:
        kept_tracks = db.execute("SELECT track FROM vectors UNION SELECT track FROM crops")
        assert {track for (track,) in kept_tracks} == {sighting.id for sighting in run.sightings + run.unsure}
    assert all(path.name.startswith(".reidkit-lock") for path in run.folder.glob(".*"))
    assert 0 < len(run.sightings + run.unsure) < run.sources["a.mp4"].track_count
    assert read_sightings_csv(run.folder)[0]["start_time"].startswith("2025-03-01 14:30:0")


def test_invalid_files_are_reported_and_the_others_are_read(cli, clip, gallery, tmp_path):
    (clip.parent / "empty.mp4").touch()
    (gallery / "long-coat/broken.jpg").write_text("text")
    renamed = clip.rename(clip.with_name(os.fsdecode(b"caf\xe9 [red]#1.mp4")))
    result = cli("match", renamed.parent, "--gallery", gallery, "--out", "run", "--save-tracks", "--workers", 1)
    assert result.exit_code == 1 and "empty.mp4: the file is empty" in result.stderr
    assert {row["video"] for row in read_sightings_csv(tmp_path / "run")} == {r"caf\xe9 [red]#1.mp4"}
    page = (tmp_path / "run/report.html").read_text("utf-8")
    assert all(part in page for part in ("the file is empty", "broken.jpg", "caf%E9%20%5Bred%5D%231.mp4#t="))


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        (["missing.mp4"], "no such file"),
        (["--gallery", "clips"], "no usable photos"),
        (["--model", ASSETS / "detector.onnx"], "this is a detector"),
        (["--out", "clips"], "not a reidkit run"),
        (["--out", "gallery/run"], "inside the gallery"),
        (["--false-match-rate", "nan"], "false-match rate"),
        (["--fps", "0"], "frame rate"),
        (["--start-time", "noon"], "start time"),
        (["--reset", "speed"], "cannot reset 'speed'"),
    ],
)
def test_usage_error_prints_one_line_and_writes_nothing(cli, clip, gallery, tmp_path, arguments, expected_message):
    before = set(tmp_path.rglob("*"))
    result = cli("match", clip, "--gallery", gallery, *arguments)
    assert result.exit_code == 2 and expected_message in result.stderr and len(result.stderr.splitlines()) == 1
    assert set(tmp_path.rglob("*")) == before


@pytest.mark.parametrize("option", ["model", "detector"])
def test_changed_model_changes_the_extraction_fingerprint(tmp_path, option):
    clip = write_demo_excerpt(tmp_path / "a.mp4", frame_count=2)
    model = shutil.copy(ASSETS / f"{option.replace('model', 'embedder')}.onnx", tmp_path / "own.onnx")
    before = (
        reidkit.match(clip, DEMO_GALLERY, tmp_path / "run", **{option: model}).sources["a.mp4"].extraction_fingerprint
    )
    graph = onnx.load(model)
    graph.doc_string = "trained again"
    onnx.save(graph, model)
    assert (
        reidkit.match(clip, DEMO_GALLERY, tmp_path / "run", **{option: model}).sources["a.mp4"].extraction_fingerprint
        != before
    )


def test_match_imports_no_optional_package(clip, tmp_path):
    script = "import reidkit, sys; reidkit.match(*sys.argv[1:]); print(*{'torch', 'onnx', 'ray'} & set(sys.modules))"
    command = [sys.executable, "-c", script, clip, DEMO_GALLERY, tmp_path / "run"]
    assert subprocess.check_output(command, text=True).strip() == ""
