"""Videos, galleries and finished runs that tests of several packages share."""

import shutil
from unittest.mock import patch

import onnx
import pytest
from click.testing import CliRunner
from footage import DEMO_GALLERY, write_demo_excerpt

import reidkit
from reidkit.cli import main
from reidkit.files import ASSETS
from reidkit.ingest.extraction import ExtractionJob


@pytest.fixture(scope="session")
def videos(tmp_path_factory):
    """A directory of four short videos, two of them with the same file name. Read-only."""
    directory = tmp_path_factory.mktemp("videos")
    for index, name in enumerate(["a.mp4", "b.mkv", "door/a.mp4", "door/c.ts"]):
        write_demo_excerpt(directory / name, start_frame=12 * index, frame_count=16)
    return directory


@pytest.fixture(scope="session")
def reference(videos, tmp_path_factory):
    """An uninterrupted single-process run on `videos`, which keeps every track. Read-only."""
    directory = tmp_path_factory.mktemp("reference")
    run = reidkit.match(videos, DEMO_GALLERY, directory, keep_unknown=True, save_tracks=True, workers=1)
    assert run.sightings
    return run


@pytest.fixture
def gallery(tmp_path):
    return shutil.copytree(DEMO_GALLERY, tmp_path / "gallery")


@pytest.fixture
def clip(videos, tmp_path):
    (tmp_path / "clips").mkdir()
    return shutil.copy(videos / "door/a.mp4", tmp_path / "clips/a.mp4")


@pytest.fixture
def person(reference):
    """The name with the lowest false-match probability in `clip`."""
    sightings = [sighting for sighting in reference.sightings if sighting.video == "door/a.mp4"]
    return min(sightings, key=lambda sighting: sighting.chance).person


@pytest.fixture
def cli(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda *arguments: CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture
def extracted_names(monkeypatch):
    """The video name of each extraction job that this process has executed."""
    names, execute = [], ExtractionJob.execute

    def record_and_execute(job, *arguments):
        names.append(job.file.name)
        return execute(job, *arguments)

    monkeypatch.setattr(ExtractionJob, "execute", record_and_execute)
    return names


@pytest.fixture(scope="session")
def other_embedder(tmp_path_factory):
    """The bundled weights under another fingerprint."""
    graph = onnx.load(ASSETS / "embedder.onnx")
    graph.doc_string = "trained again"
    onnx.save(graph, path := tmp_path_factory.mktemp("model") / "other.onnx")
    return path


def read_outputs(directory):
    paths = [directory / "sightings.csv", *directory.rglob("*.txt")]
    return {path.relative_to(directory): path.read_bytes() for path in paths}


@pytest.fixture
def same_as_reference(reference):
    return lambda directory: read_outputs(directory) == read_outputs(reference.folder)


@pytest.fixture(scope="session")
def same_as_server_reference(videos, tmp_path_factory):
    """The reference runs in this process, and detects whole tiles as an inference server does."""
    with patch("reidkit.tracking.parameters.WHOLE_TILE_INTERVAL_S", 0):
        run = reidkit.match(videos, DEMO_GALLERY, tmp_path_factory.mktemp("whole"), save_tracks=True, workers=1)
    return lambda directory: read_outputs(directory) == read_outputs(run.folder)
