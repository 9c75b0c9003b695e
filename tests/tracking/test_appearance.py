"""Partial bodies, grayscale images, shadows and static objects."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from footage import DEMO_CLIP, DEMO_GALLERY

import reidkit
from reidkit.media.frame import Frame
from reidkit.media.photo import read_photo, to_jpeg
from reidkit.media.video import Video
from reidkit.runtime.models import open_model
from reidkit.tracking.color import are_gray, estimate_noise, is_shadow, to_gray
from reidkit.tracking.inspector import estimate_extents
from reidkit.tracking.occlusion import FrameLayout
from reidkit.tracking.static_objects import is_static_object
from reidkit.tracking.track import Crop, Track

PEOPLE = [read_photo(path) for path in sorted(DEMO_GALLERY.glob("*/*"))]
INSPECTOR = open_model(None, "inspector", "cpu", threads=1)
STREET = next(iter(Video(DEMO_CLIP))).to_rgb()


@pytest.mark.parametrize("fraction", [0.45, 0.6, 1])
def test_extent_is_estimated_from_the_crop(fraction):
    extents, _ = estimate_extents(INSPECTOR, [person[: round(fraction * len(person))] for person in PEOPLE])
    assert np.median(extents, axis=0) == pytest.approx([0, fraction], abs=0.08)


def test_half_body_is_nearest_to_other_photos_of_the_same_person():
    embedder = reidkit.Embedder(channels="rgb")
    cosines = embedder([person[: len(person) * 55 // 100] for person in PEOPLE]) @ embedder(PEOPLE).T
    np.fill_diagonal(cosines, -1)
    assert (cosines.argmax(axis=1) // 4 == np.arange(len(PEOPLE)) // 4).mean() >= 0.85


def test_crop_is_trimmed_at_the_shoulders_of_an_occluder():
    behind, in_front, beside = [100, 0, 140, 100], [105, 47, 145, 147], [135, 30, 175, 130]

    def get_bottoms(*boxes, score=0.9):
        layout = FrameLayout(boxes, [score] * len(boxes), 640, 480)
        return [layout.trim_occluded(index)[3] for index in range(len(boxes))]

    assert get_bottoms(behind, in_front) == [60, 147]
    assert get_bottoms(behind, in_front, score=0.2) == [100, 147]
    assert get_bottoms(behind, beside) == [100, 130]
    assert get_bottoms(behind, [105, 5, 145, 110]) == [100, 110]  # less than MIN_UNOCCLUDED would remain


@pytest.mark.parametrize(("tint", "has_clock"), [((1, 1, 1), False), ((1, 0.88, 0.97), False), ((1, 1, 1), True)])
def test_night_frame_is_gray_despite_a_tint_or_a_colored_clock(tint, has_clock):
    night = (to_gray(STREET) * tint).astype(np.uint8)
    if has_clock:
        cv2.putText(night, "12:30:00", (9, 30), 0, 1, (255, 255, 0), 2)
    assert are_gray(Frame.from_array(night), [night[200:300, 400:440]])


def test_gray_crop_in_a_color_frame_is_not_gray():
    assert not are_gray(Frame.from_array(STREET), [to_gray(PEOPLE[0])])
    assert not are_gray(Frame.from_array(np.full((90, 160, 3), (120, 140, 130), np.uint8)), [to_gray(PEOPLE[0])])


def test_shadow_is_distinguished_from_people():
    outline = cv2.ellipse(np.zeros((100, 44), np.float32), (22, 55), (13, 42), 0, 0, 360, 1, -1)
    assert is_shadow(((1 - 0.3 * cv2.blur(outline, (7, 7)))[..., None] * (235, 228, 205)).astype(np.uint8))
    assert not any(is_shadow(np.uint8(np.minimum(person * gain, 255))) for person in PEOPLE for gain in (0.3, 1.0, 1.8))


def test_noise_is_relative_to_contrast():
    noisy = (PEOPLE[0] * 0.3 + np.random.default_rng(0).normal(40, 9, (*PEOPLE[0].shape[:2], 1))).astype(np.uint8)
    assert estimate_noise(PEOPLE[0]) < 0.15 and estimate_noise(noisy) > 0.3


def test_static_object_requires_long_duration_without_movement_or_change():
    crops = tuple(Crop(0, 1, to_jpeg(PEOPLE[0][shift:])) for shift in (0, 1))
    path = np.array([[0, 0, 100, 100, 140, 200], [9, 400, 101, 100, 141, 200.0]])
    track = Track(1, 0, 400, np.ones(1), 9, crops, path)
    assert is_static_object(track) and not is_static_object(replace(track, end=100))
    assert not is_static_object(replace(track, path=np.vstack([[0, 0, 0, 100, 40, 200], path])))
    assert not is_static_object(replace(track, crops=(*crops, Crop(9, 1, to_jpeg(PEOPLE[1])))))
