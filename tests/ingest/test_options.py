"""An option that a rerun omits keeps its stored value."""

import csv
import inspect
import shutil
from unittest.mock import patch

import pytest
from footage import DEMO_GALLERY, create_quadrant_image, write_demo_excerpt, write_video

import reidkit
from reidkit.errors import UsageError
from reidkit.files import ASSETS
from reidkit.ingest.options import get_stored_options
from reidkit.store.store import Store

FOOTAGE_OPTIONS = {
    "min_height": 70,
    "ignore": "0,0,0.1,0.1",
    "skim": True,
    "split": "1x1",
    "fisheye": False,
    "fps": 5,
    "aspect": 1.3,
    "rotate": 360,
    "time_lapse": 8,
    "start_time": "%Y%m%d_%H%M%S",
    "timezone": "Asia/Tokyo",
    "camera": "door",
}
RUN_OPTIONS = {"false_match_rate": 0.05, "keep_unknown": True, "save_tracks": True, "save_video": True}
RUN_OPTIONS["inspector"] = "none"
UNSTORED_PARAMETERS = {"sources", "out", "device", "workers", "ray", "prune", "reset", "webhook", "mqtt"}


def read_outputs(directory):
    paths = [*directory.glob("*.csv"), *directory.glob("*/*")]
    return {path.relative_to(directory): path.read_bytes() for path in paths}


def write_empty_video(path, width=96):
    return write_video(path, [create_quadrant_image(width)] * 2)


def test_every_option_is_stored_until_it_is_reset(cli, tmp_path, extracted_names, other_embedder):
    clip, directory = write_demo_excerpt(tmp_path / "in/20250301_143000.mp4", frame_count=10), tmp_path / "run"
    detector = shutil.copy(ASSETS / "detector.onnx", tmp_path)
    options = FOOTAGE_OPTIONS | RUN_OPTIONS | {"gallery": DEMO_GALLERY, "model": other_embedder, "detector": detector}
    assert options.keys() == inspect.signature(reidkit.match).parameters.keys() - UNSTORED_PARAMETERS - {"tracks"}
    first = reidkit.match(clip, out=directory, **options)
    outputs = read_outputs(directory)
    assert reidkit.match(clip, out=directory) == first
    assert cli("match", clip, "--out", directory).exit_code == cli("index", clip, "--out", directory).exit_code == 0
    assert len(extracted_names) == 1 and read_outputs(directory) == outputs

    assert cli("match", clip, "--out", directory, "--reset", "start-time,camera", "--no-save-video").exit_code == 0
    source = reidkit.match(clip, out=directory).sources[clip.name]
    assert len(extracted_names) == 1 and not (directory / "annotated").exists()
    assert get_stored_options(source).keys() == FOOTAGE_OPTIONS.keys() - {"start_time", "camera", "split", "fisheye"}
    assert (source.start, source.camera) == (None, clip.stem)

    source = reidkit.match(clip, out=directory, reset="all").sources[clip.name]
    with Store(directory) as store:
        settings = store.get_settings()
    assert not get_stored_options(source) and list(map(str, read_outputs(directory))) == ["sightings.csv"]
    assert (settings.model, settings.detector, settings.inspector, settings.false_match_rate) == (
        None,
        None,
        None,
        0.01,
    )


def test_no_keep_unknown_drops_strangers_without_decoding(cli, clip, gallery, person, extracted_names):
    for directory in set(gallery.iterdir()) - {gallery / person}:
        shutil.rmtree(directory)
    missing = write_demo_excerpt(clip.with_name("missing.mp4"), frame_count=8)
    first = reidkit.match(clip.parent, gallery, "run", keep_unknown=True, workers=1)
    missing.unlink()
    assert cli("match", clip.parent, "--out", "run", "--no-keep-unknown").exit_code == 0
    with Store(first.folder) as store:
        stored_ids = {sighting.id for sighting in store.sightings.iterate_all()}
    assert len(extracted_names) == 2 and stored_ids == {sighting.id for sighting in first.sightings + first.unsure}
    assert not reidkit.match(clip.parent, out="run").identities


def test_new_file_inherits_from_its_directory_except_a_literal_start_time(tmp_path):
    directory = tmp_path / "run"
    for name, rotation in (("door", 90), ("yard", 0)):
        write_empty_video(tmp_path / name / "1.mp4", 96 + rotation * 2)
        reidkit.index(tmp_path / name, directory, rotate=rotation or None, camera=name, start_time="2025-03-01 14:30")
    write_empty_video(tmp_path / "door/2.mp4", 100)
    sources = reidkit.index([tmp_path / "door", tmp_path / "yard"], directory, workers=1).sources
    assert {name: (source.camera, source.width, bool(source.start)) for name, source in sources.items()} == {
        "door/1.mp4": ("door", 64, True),
        "door/2.mp4": ("door", 64, False),
        "yard/1.mp4": ("yard", 96, True),
    }


def test_options_of_an_interrupted_command_apply_when_it_resumes(clip, tmp_path):
    with (
        patch("reidkit.ingest.extraction.ExtractionJob.execute", side_effect=KeyboardInterrupt),
        pytest.raises(KeyboardInterrupt),
    ):
        reidkit.index(clip, tmp_path / "run", start_time="2025-03-01 14:30", camera="door")
    reidkit.index(clip, tmp_path / "run")
    row = next(csv.DictReader((tmp_path / "run/tracks.csv").read_text().splitlines()))
    assert row["camera"] == "door" and row["start_time"].startswith("2025-03-01 14:30")


def test_missing_gallery_or_stored_model_is_reported(tmp_path, other_embedder):
    clip, model = write_empty_video(tmp_path / "a.mp4"), tmp_path / "model.onnx"
    with pytest.raises(UsageError, match="give --gallery"):
        reidkit.match(clip, out=tmp_path / "run")
    reidkit.index(clip, tmp_path / "run", model=shutil.copy(other_embedder, model))
    model.unlink()
    with pytest.raises(UsageError, match="--reset model"):
        reidkit.index(clip, tmp_path / "run")
    assert not reidkit.index(clip, tmp_path / "run", reset="model").failures
