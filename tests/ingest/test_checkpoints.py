"""An interrupted run resumes from its checkpoints, which reveal nothing without the footage."""

import shutil
from dataclasses import replace
from datetime import datetime, timezone
from unittest.mock import patch

import numpy as np
import pytest
from footage import DEMO_GALLERY

import reidkit
from reidkit.ingest.checkpoints import CheckpointData, CheckpointError, CheckpointSet
from reidkit.ingest.extraction import ExtractionJob, FootageSummary
from reidkit.ingest.segments import join_summaries
from reidkit.media.content import Content
from reidkit.media.sources import describe_file
from reidkit.store.store import Store
from reidkit.tracking.track import Crop, Track, Visibility

START = datetime(2025, 3, 1, tzinfo=timezone.utc)
SUMMARY = FootageSummary(1.5, 15, 96, 64, ["a warning"], 2, 0.0, b"scene", START, Content(1, "v", "hash"))


def create_track(generator, number):
    crops = tuple(Crop(*generator.random(2), generator.bytes(size)) for size in generator.integers(1, 99, number % 4))
    vector = generator.random(8).astype(np.float16).astype(np.float32)
    view = Visibility(np.float32(0.5), np.bool_(number % 2), *generator.random(2))
    return Track(number, *generator.random(2), vector, 1.5, crops, generator.random((number, 6)), visibility=view)


@pytest.mark.parametrize("track_count", [0, 1, 9])
def test_checkpoint_round_trip(clip, tmp_path, track_count):
    tracks = [create_track(np.random.default_rng(number), number) for number in range(1, track_count + 1)]
    file = describe_file(clip, tmp_path)
    CheckpointSet(tmp_path, file, "fingerprint").save("label", CheckpointData(SUMMARY, tracks, ["segment"]))
    loaded = CheckpointSet(tmp_path, file, "fingerprint").load("label")
    assert (loaded.summary, loaded.segment_labels) == (SUMMARY, ["segment"])
    np.testing.assert_equal(list(map(vars, loaded.tracks)), list(map(vars, tracks)))


def test_checkpoint_cannot_be_decrypted_without_its_footage(clip, tmp_path):
    file, data = describe_file(clip, tmp_path), CheckpointData(SUMMARY, [], [])
    CheckpointSet(tmp_path / "original", file, "fingerprint").save("label", data)
    clip.write_bytes(bytes(file.size))
    (other_checkpoints := CheckpointSet(tmp_path / "other", file, "fingerprint")).save("label", data)
    shutil.copy(*tmp_path.glob("original/*"), *tmp_path.glob("other/*"))
    with pytest.raises(CheckpointError):
        other_checkpoints.load("label")


def test_interrupted_match_exposes_no_stranger_and_resumes(
    videos, reference, same_as_reference, extracted_names, tmp_path
):
    execute, directory = ExtractionJob.execute, tmp_path / "run"

    def execute_three_jobs(*arguments):
        if len(extracted_names) == 3:
            raise KeyboardInterrupt
        return execute(*arguments)

    with (
        patch.object(ExtractionJob, "execute", execute_three_jobs),
        pytest.raises(KeyboardInterrupt),
    ):
        reidkit.match(videos, DEMO_GALLERY, directory, save_tracks=True, workers=1)
    stored_bytes = b"".join(path.read_bytes() for path in directory.rglob("*") if path.is_file())
    with Store(reference.folder) as store:
        fingerprint = store.get_settings().model_fingerprint
        for track in (store.tracks.get(sighting.id, fingerprint) for sighting in store.sightings.iterate_all()):
            samples = [track.vector.astype("<f2").tobytes(), track.path.tobytes(), *(crop.jpeg for crop in track.crops)]
            assert not any(sample[-32:] in stored_bytes for sample in samples)

    corrupt_path, *valid_paths = directory.glob(".reidkit-work/*")
    corrupt_path.write_bytes(corrupt_path.read_bytes()[:-1])
    extracted_names.clear()
    reidkit.match(videos, out=directory, workers=1)
    assert len(extracted_names) == 4 - len(valid_paths) < 4 and same_as_reference(directory)
    assert not (directory / ".reidkit-work").exists()


def test_resumed_run_replaces_interim_names(videos, same_as_reference, extracted_names, tmp_path, monkeypatch):
    monkeypatch.setattr("reidkit.ingest.update.INTERIM_INTERVAL_S", 0)
    with patch("reidkit.ingest.session.refresh_run", side_effect=KeyboardInterrupt), pytest.raises(KeyboardInterrupt):
        reidkit.match(videos, DEMO_GALLERY, tmp_path, save_tracks=True, workers=1)
    extracted_names.clear()
    reidkit.match(videos, out=tmp_path, workers=1)
    assert len(extracted_names) == 3 and same_as_reference(tmp_path)


def test_segment_summaries_add_up():
    joined = join_summaries([SUMMARY, replace(SUMMARY, warnings=["another", "a warning"], damaged_frame_count=3)])
    assert (joined.frame_count, joined.damaged_frame_count, joined.warnings) == (30, 5, ["a warning", "another"])
