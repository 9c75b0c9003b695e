import csv
from itertools import islice

import numpy as np
import pytest
from footage import DEMO_CLIP, DEMO_GALLERY, create_quadrant_image, write_video
from tracking.synthetic import CALIBRATION, UprightDetector, render_fisheye_frame

import reidkit
from reidkit.errors import UsageError
from reidkit.gallery.loading import open_gallery
from reidkit.ingest.extraction import FootageSummary
from reidkit.ingest.segments import join_tracks
from reidkit.live.site import read_site
from reidkit.matching.sightings import FramePipeline
from reidkit.media.content import Content
from reidkit.media.frame import Frame
from reidkit.media.video import Video
from reidkit.reports.clips import BystanderDetector
from reidkit.runtime.pipeline_models import Models
from reidkit.store.rows import Source
from reidkit.tracking.pipeline import TrackingOptions
from reidkit.tracking.track import Track


def test_person_in_both_lenses_has_one_name_and_one_identity(cli, tmp_path):
    images = [frame.to_rgb() for frame in islice(Video(DEMO_CLIP), 150, 185)]
    clip = write_video(tmp_path / "dual.mp4", [np.vstack([image, image[:, ::-1]]) for image in images])
    directory = tmp_path / "run"
    result = cli("match", clip, "--gallery", DEMO_GALLERY, "--out", directory, "--split", "1x2", "--keep-unknown")
    assert result.exit_code == 0
    run = reidkit.match(clip, out=directory, save_tracks=True)
    rows = np.array(list(csv.reader((directory / "tracks/dual.mp4.txt").read_text().splitlines())), float)
    is_lower = {int(row[1]): row[3] >= len(images[0]) for row in rows}
    upper, lower = (
        {(sighting.person, sighting.identity) for sighting in run.sightings if is_lower[sighting.track] == side}
        for side in (False, True)
    )
    assert len(upper & lower) >= 2
    assert not run.sources[clip.name].notes


def test_options_are_suggested_stored_and_reset(tmp_path, extracted_names):
    image = next(iter(Video(DEMO_CLIP))).to_rgb()
    clip, directory = write_video(tmp_path / "a.mp4", [np.hstack([image, image])]), tmp_path / "run"
    read_counts, suggestions = [], []
    for options in {}, {"split": "2x1"}, {}, {"reset": "split", "fisheye": True}, {}:
        notes = reidkit.index(clip, directory, **options).sources[clip.name].notes
        read_counts.append(len(extracted_names))
        suggestions.append(any("--split 2x1" in note for note in notes))
    assert read_counts == [1, 2, 2, 3, 3]
    assert suggestions == [True, False, False, False, False]


def test_invalid_split_is_rejected_before_a_run_is_created(tmp_path):
    with pytest.raises(UsageError, match="COLUMNSxROWS"):
        reidkit.index(write_video(tmp_path / "a.mp4", [create_quadrant_image()]), tmp_path / "run", split="two")
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(("view_index", "expected_count"), [(0, 1), (1, 2)])
def test_segments_are_joined_only_within_a_view(view_index, expected_count):
    summary = FootageSummary(10, 100, 640, 480, [], 0, 0, b"", None, Content())
    path = np.array([[0, 0, 0, 0, 40, 100], [99, 9.9, 0, 0, 40, 100]])
    segments = [(summary, [Track(1, 0, 9.9, np.ones(1), 5, (), path, view_index=index)]) for index in (0, view_index)]
    assert len(list(join_tracks(segments, CALIBRATION, 4))) == expected_count


def test_site_file_sets_the_views_of_each_camera(tmp_path):
    path = tmp_path / "site.yaml"
    path.write_text("keep_unknown: true\ncameras:\n  a: {url: '0', split: 1x2}\n  b: {url: '1', fisheye: true}\n")
    cameras = read_site([], path, {"rotate": 90}).cameras.values()
    assert [(camera.split, camera.fisheye) for camera in cameras] == [((1, 2), False), ((1, 1), True)]


def test_bystanders_are_detected_in_the_views_of_a_fisheye():
    frame, expected_box = render_fisheye_frame(0, np.pi / 2)
    assert not len(BystanderDetector(UprightDetector(), Source("a"))(frame))
    (box,) = BystanderDetector(UprightDetector(), Source("a", read_options={"options": {"fisheye": True}}))(frame)
    assert box == pytest.approx(expected_box, abs=8)


def test_live_person_in_both_lenses_is_named_in_each():
    models = Models.open(None, None, "cpu", 1)
    gallery = open_gallery(DEMO_GALLERY, models.embedder, models.detector)
    pipeline = FramePipeline(models, TrackingOptions(live=True, split=(1, 2)), gallery)
    for frame in islice(Video(DEMO_CLIP), 150, 180):
        pipeline.update(Frame.from_array(np.vstack([frame.to_rgb()] * 2), frame.index, frame.time))
    sightings = {(event.match.person, event.track.view_index) for event in pipeline.sightings.opened.values()}
    assert sightings and sightings == {(person, view_index) for person, _ in sightings for view_index in (0, 1)}
