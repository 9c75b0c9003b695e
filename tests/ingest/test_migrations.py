"""Reruns of runs and harvests that earlier releases wrote. tests/data/README.md describes the archives."""

import json
import shutil
import tarfile
from pathlib import Path

import pytest
from footage import DEMO_GALLERY

import reidkit
from reidkit.files import compute_fingerprint


def extract_archive(version, directory):
    with tarfile.open(Path(__file__).parents[1] / f"data/format-{version}.tar.xz") as archive:
        archive.extractall(directory, filter="data")
    return directory


def describe_sources(run):
    return {source.path.name: (source.camera, source.start and source.start.minute) for source in run.sources.values()}


@pytest.mark.parametrize(
    ("run_name", "footage", "expected"),
    [
        ("indexed", "footage", {"door_20250301_143000.mp4": ("door", 30), "yard_20250301_143010.mp4": ("yard", 30)}),
        ("options", "sideways", {"gate.mp4": ("gate", 0)}),
    ],
)
def test_format_2_run_keeps_its_options(tmp_path, run_name, footage, expected):
    extract_archive(2, tmp_path)
    run = reidkit.match(tmp_path / footage, tmp_path / "people", tmp_path / run_name, workers=1)
    assert describe_sources(run) == expected and run.identities
    assert all(source.width > source.height for source in run.sources.values())
    assert (run.folder / "annotated/gate.mp4").exists() == (run_name == "options")


def test_killed_format_2_run_is_finished_and_its_work_store_deleted(tmp_path):
    extract_archive(2, tmp_path)
    run = reidkit.match(tmp_path / "footage", tmp_path / "people", tmp_path / "killed", workers=1)
    assert len(run.sources) == 2 and run.sightings and not (run.folder / ".reidkit-work").exists()


def test_format_1_run_keeps_its_start_time_and_is_searched_once(tmp_path):
    extract_archive(1, tmp_path)
    run = reidkit.match(tmp_path / "footage", DEMO_GALLERY, tmp_path / "default")
    assert [bool(source.start) for source in run.sources.values()] == [True]
    runs = [tmp_path / "keep-unknown", shutil.copytree(tmp_path / "keep-unknown", tmp_path / "copy")]
    assert list(reidkit.search(runs, DEMO_GALLERY, tmp_path / "result").sources) == ["door.mp4"]


def test_format_2_harvests_are_not_added_to_twice(tmp_path):
    extract_archive(2, tmp_path)
    assert reidkit.harvest(tmp_path / "sideways", tmp_path / "harvest-tracks", rotate=90).crops == 0
    index_path = tmp_path / "harvest/.reidkit-harvest.json"
    index = json.loads(index_path.read_text())
    [entry] = index["recordings"].values()  # Its key is a hash of the run's path when the archive was written.
    prefix = compute_fingerprint((tmp_path / "indexed").resolve())
    for directory in (tmp_path / "harvest").glob("*-identity*"):
        directory.rename(directory.with_name(f"sorted-{directory.name}"))
    index_path.write_text(json.dumps(index | {"recordings": {f"run {prefix}": entry}}))
    assert reidkit.harvest(tmp_path / "indexed", tmp_path / "harvest").crops == 0
    reidkit.erase(tmp_path / "indexed", track="door_20250301_143000.mp4#2")
    assert len(list(tmp_path.glob("harvest/*/*.jpg"))) == 13
