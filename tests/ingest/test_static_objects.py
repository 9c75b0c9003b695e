"""A poster is recognized across a camera's short files."""

from itertools import islice

import cv2
import numpy as np
import pytest
from footage import DEMO_CLIP, DEMO_GALLERY, write_video

import reidkit
from reidkit.media.photo import read_photo
from reidkit.media.video import Video
from reidkit.runs.static_objects import StationaryTrack, select_static_tracks

NO_BOXES = np.empty((0, 4))
BOX = np.array([10.0, 10, 50, 110])


def create_track(index, seeds=(0, 0, 0, 0), duration_s=10.0):
    thumbnails = [np.random.default_rng(seed).integers(0, 256, (64, 32, 3), np.uint8) for seed in seeds]
    return StationaryTrack(index, index, duration_s, BOX, thumbnails)


@pytest.mark.parametrize(
    ("tracks", "recording_count", "known_boxes", "expected_count"),
    [
        ([create_track(0), create_track(1, (0, 0, 0, 5)), create_track(2)], 3, NO_BOXES, 3),
        ([create_track(0), create_track(1)], 2, NO_BOXES, 0),  # too few files
        (list(map(create_track, range(3))), 10, NO_BOXES, 0),  # somebody who waited for a while
        (list(map(create_track, range(30))), 100, NO_BOXES, 30),  # a poster that was put up later
        ([create_track(index, [index] * 4) for index in range(3)], 3, NO_BOXES, 0),  # different people at a counter
        ([create_track(index, range(4)) for index in range(3)], 3, NO_BOXES, 0),  # somebody who moves on the spot
        ([create_track(3)], 4, BOX[None], 1),
        ([create_track(3, duration_s=2.0)], 4, BOX[None], 0),  # somebody who stopped in front of it
    ],
)
def test_selection(tracks, recording_count, known_boxes, expected_count):
    assert len(select_static_tracks(tracks, [10.0] * recording_count, known_boxes)) == expected_count


def test_poster_is_not_named_and_is_remembered_for_later_files(tmp_path, monkeypatch):
    monkeypatch.setattr("reidkit.runs.static_objects.MIN_DURATION_S", 4)
    frames = [frame.to_rgb().copy() for frame in islice(Video(DEMO_CLIP), 100)]
    photo = read_photo(min(DEMO_GALLERY.glob("long-coat/*")))
    poster = cv2.resize(photo, (110 * photo.shape[1] // photo.shape[0], 110))
    for frame in frames:
        frame[440:550, 40 : 40 + poster.shape[1]] = poster

    def add_file_and_match(index):
        write_video(tmp_path / f"in/ch1_{index}.mp4", frames[20 * index : 20 * index + 20])
        return lambda name: reidkit.match(tmp_path / "in", DEMO_GALLERY, tmp_path / name, workers=1)

    assert "long-coat" in {sighting.person for sighting in add_file_and_match(0)("single").sightings}
    add_file_and_match(1)
    for index in (2, 3):
        run = add_file_and_match(index)("run")
        assert {sighting.person for sighting in run.sightings} == {"brown-jacket"}
