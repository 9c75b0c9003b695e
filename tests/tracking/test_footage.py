"""Camera motion, falls, and the switch to night mode."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from footage import DEMO_CLIP, DEMO_GALLERY
from tracking.synthetic import (
    FakeDetector,
    FakeEmbedder,
    UprightDetector,
    generate_frames,
    get_color,
    render_scene,
    track_frames,
)

from reidkit.media.frame import Frame
from reidkit.media.photo import from_jpeg, read_photo, resize_image
from reidkit.media.video import Video
from reidkit.runtime.models import open_model
from reidkit.tracking.color import is_gray, to_gray
from reidkit.tracking.pipeline import TrackingOptions, TrackingPipeline
from reidkit.tracking.track import Crop, Track, Visibility, interpolate_frames, merge_tracks

TEXTURE = cv2.resize(np.random.default_rng(0).integers(70, 180, (36, 60), np.uint8), (480, 288))[..., None]


def generate_textured_frames(get_offset, duration_s=8, fps=10):
    """A person walks right at 30 pixels per second, and the whole scene is displaced by `get_offset(index)`."""
    for index in range(duration_s * fps):
        image = render_scene([("red", 100 + 30 * index / fps, 200, 60)])
        image = np.roll(np.where(image == 120, TEXTURE, image), get_offset(index), axis=(1, 0))
        yield Frame.from_array(image, index, index / fps)


def get_shake_offset(index):
    return round(12 * np.sin(1.3 * index)), round(12 * np.sin(1.9 * index))


def get_pan_offset(index):
    return -4 * index + 120, 0


@pytest.mark.parametrize("get_offset", [get_shake_offset, get_pan_offset])
def test_boxes_follow_camera_motion_between_detections(get_offset):
    detector = FakeDetector()
    track = max(track_frames(generate_textured_frames(get_offset), detector), key=lambda track: track.weight)
    rows = interpolate_frames(track.path)
    expected = [np.add((88 + 3 * index, 140), get_offset(index)) for index in range(20, 80)]
    assert rows[rows[:, 0] >= 20, 1:3] == pytest.approx(np.array(expected), abs=4)
    assert detector.image_count < 30


def test_live_boxes_follow_camera_motion():
    pipeline = TrackingPipeline(FakeDetector(), FakeEmbedder(), TrackingOptions(live=True))
    for frame in generate_textured_frames(get_shake_offset):
        pipeline.update(frame)
        if frame.index >= 50:
            (box,) = pipeline.get_visible_boxes().values()
            assert box[:2] == pytest.approx(np.add((88 + 3 * frame.index, 140), get_shake_offset(frame.index)), abs=5)


def test_frames_between_detections_are_not_read_once_the_camera_is_still():
    frames = list(generate_textured_frames(lambda index: get_shake_offset(min(index, 15))))
    track_frames(frames)
    assert all(frame.is_converted for frame in frames[10:20])
    assert np.mean([frame.is_converted for frame in frames[55:]]) < 0.4


def generate_fall_frames(lying_color):
    """From 3 s to 9 s, the red person is absent, and a person of `lying_color` lies there."""
    for frame in generate_frames(lambda time: [] if 3 <= time < 9 else [("red", 110 + 30 * min(time, 3), 200, 80)], 11):
        if 3 <= frame.time < 9:
            frame.to_rgb()[170:202, 190:270] = lying_color
        yield frame


@pytest.mark.parametrize("detector_class", [UprightDetector, FakeDetector])
def test_fallen_person_keeps_a_box_and_their_track(detector_class):
    (track,) = track_frames(generate_fall_frames((250, 0, 0)), detector_class())
    assert (track.start, track.end, get_color(track)) == (0, 10.9, "red")
    assert interpolate_frames(track.path)[45:85, 1:] == pytest.approx(np.tile([190, 170, 270, 202], (40, 1)), abs=4)


def test_lying_person_with_another_appearance_does_not_continue_a_track():
    first, second = track_frames(generate_fall_frames((0, 0, 250)), UprightDetector())
    assert first.end < 3 and second.start >= 9


@pytest.mark.parametrize("quarter_turns", [1, -1])
def test_bundled_models_track_a_person_who_falls_to_either_side(quarter_turns):
    person = resize_image(read_photo(sorted(DEMO_GALLERY.glob("*/*"))[0]), 120, 48)
    frames = []
    for index in range(16):
        image = np.tile(np.uint8([130, 150, 110]), (288, 480, 1))
        if index < 6:
            image[80:200, 150 + 10 * index : 198 + 10 * index] = person
        else:
            image[155:203, 170:290] = np.rot90(person, quarter_turns)
        frames.append(Frame.from_array(image, index, index / 2))
    (track,) = track_frames(frames, *(open_model(None, kind, "cpu", 1) for kind in ("detector", "embedder")))
    assert track.end == 7.5 and track.path[-1, 2:] == pytest.approx([170, 155, 290, 203], abs=15)


def test_track_across_a_switch_to_night_mode_has_one_kind_of_crops():
    frames = [frame for frame in Video(DEMO_CLIP) if frame.time < 7]
    frames = [Frame.from_array(to_gray(x.to_rgb()), x.index, x.time) if x.time >= 3.5 else x for x in frames]
    tracks = track_frames(frames, *(open_model(None, kind, "cpu", 1) for kind in ("detector", "embedder")))
    assert any(track.start < 1 and track.end > 6 and not track.visibility.is_gray for track in tracks)
    for track in tracks:
        assert all((crop.time >= 3.5) == track.visibility.is_gray for crop in track.crops)
        assert not track.visibility.is_gray or is_gray(from_jpeg(track.crops[0].jpeg))


@pytest.mark.parametrize(("color_weight", "expected_vector"), [(5, [1, 0]), (1, [0, 1])])
def test_merged_segments_do_not_average_color_and_gray_vectors(color_weight, expected_vector):
    color = Track(1, 0, 1, np.float32([1, 0]), color_weight, (Crop(0, 1, b""),), np.zeros((1, 6)))
    gray = replace(color, start=1, end=2, vector=np.float32([0, 1]), weight=20, visibility=Visibility(is_gray=True))
    merged = merge_tracks(color, gray, 4)
    assert (merged.vector.tolist(), merged.visibility.is_gray) == (expected_vector, bool(expected_vector[1]))
    assert (merged.start, merged.end, len(merged.crops), len(merged.path)) == (0, 2, 1, 2)
